"""Opening a ROOT file, and finding its tree and branches."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import translate
from functools import partial
from pathlib import Path
from typing import Any

import uproot

from coffea_pu import private
from coffea_pu.errors import InputError, MissingFile, UserError
from coffea_pu.io.remote import RemoteSource, passing
from coffea_pu.io.servers import may_pass

TREE_NAMES = ("Events", "Delphes")


@contextmanager
def reading(source: str, what: str) -> Iterator[None]:
    """Turn whatever a library raises on damaged input into an error that names the file."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except Exception as error:
        if may_pass(error):
            raise passing(source, error) from error
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"{source}: cannot read {what}; the file may be damaged or cut short ({cause})") from error


def split_tree(name: str) -> tuple[str, str | None]:
    """`f.root:Events` as its file and its tree, unless a file has that whole name."""
    path, colon, tree = name.rpartition(".root:")
    if not colon or tree.startswith(":") or tree.endswith(".root") or Path(name).exists():
        return name, None
    return f"{path}.root", tree or None


def open_file(source: str) -> Any:
    """Open a ROOT file, by its path or by a `root://` or `https://` address."""
    options: dict[str, type] = {"handler": RemoteSource} if "://" in source else {}
    if "://" not in source:
        with reading(source, "it"):
            if not Path(source).is_file():
                raise MissingFile(f"{source}: {'is a folder, not a file' if Path(source).is_dir() else 'no such file'}")
        with reading(source, "it"), Path(source).open("rb") as stream:
            if stream.read(4) != b"root":
                raise InputError(f"{source}: not a ROOT file. Give a MiniAOD, PFNano, Delphes or simulated .root file.")
        if "::" in source:  # which fsspec, the default, takes for a chain of addresses
            options = {"handler": uproot.MemmapSource}
    with reading(source, "it"):
        # As a dict, so that a colon in the name is not taken for an object path.
        file = uproot.open({source: None}, **options)
        if file.file.source.num_bytes < file.file.fEND:
            size = f"{file.file.source.num_bytes} of {file.file.fEND} bytes"
            file.close()
            raise InputError(f"{source}: the file is cut short ({size}). Copy or produce it again.")
        return file


def find_tree(file: Any, source: str, treename: str | None = None) -> tuple[str, Any]:
    """The name of the file's TTree or RNTuple of events, and the tree itself."""
    with reading(source, "its tree"):
        trees = file.keys(filter_classname=["TTree", "*RNTuple"], cycle=False)
        wanted = [treename.strip("/")] if treename else TREE_NAMES
        for name in wanted:
            if name.partition(";")[0] in trees:
                tree = file[name]
                if not isinstance(tree, uproot.TTree):
                    private.link_subfields(tree)
                return name, tree
    raise InputError(f"{source}: no tree named {' or '.join(wanted)}; it has {', '.join(trees) or 'no tree'}")


def leaves_named(patterns: Iterable[str]) -> Callable[[Any], bool]:
    """uproot's `filter_branch` for the branches that match one of these globs and hold no others. It pickles."""
    return partial(_is_leaf_named, re.compile("|".join(map(translate, patterns))))


def _is_leaf_named(names: re.Pattern[str], branch: Any) -> bool:
    return not getattr(branch, "branches", None) and names.match(branch.name) is not None
