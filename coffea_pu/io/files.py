"""Opening a ROOT file, and finding its tree and branches."""

import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import translate
from functools import partial
from pathlib import Path
from typing import Any

import uproot
from uproot.model import UnknownClass

from coffea_pu import private
from coffea_pu.credentials import public_address
from coffea_pu.errors import InputError, MissingFile, PassingError, UserError
from coffea_pu.io.damage import is_damage
from coffea_pu.io.remote import RemoteSource, passing
from coffea_pu.io.servers import may_pass

TREE_NAMES = ("Events", "Delphes")


@contextmanager
def reading(source: str, what: str) -> Iterator[None]:
    """Say so if the file is damaged, or if its server or disk fails. A library's or our own fault is left as it is."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error.__cause__, UserError):  # uproot wraps what a remote read raises
            raise error.__cause__ from None
        if may_pass(error):
            raise passing(source, error) from None  # whose text may hold a token
        if is_damage(error):
            raise _damaged(source, what, (str(error).strip().splitlines() or [type(error).__name__])[0]) from error
        if isinstance(error, OSError) and error.strerror:  # no permission, or too many open files
            raise PassingError(f"{source}: cannot read {what} ({error}); the file itself may be sound.") from error
        error.add_note(f"While reading {what} of {public_address(source)}. The software looks at fault, not the file.")
        raise


def _damaged(source: str, what: str, cause: str) -> InputError:
    return InputError(f"{source}: cannot read {what}; the file may be damaged or cut short ({cause})")


def split_tree(name: str) -> tuple[str, str | None]:
    """`f.root:Events` as its file and its tree, unless a file has that whole name."""
    path, colon, tree = name.rpartition(".root:")
    if not colon or tree.startswith(":") or tree.endswith(".root") or Path(name).exists():
        return name, None
    return f"{path}.root", tree or None


def _require_root_file(source: str) -> None:
    try:
        mode = Path(source).stat().st_mode  # not `is_file`, which takes a folder without access for a missing file
    except FileNotFoundError, NotADirectoryError:
        mode = 0
    if not stat.S_ISREG(mode):
        raise MissingFile(f"{source}: {'is a folder, not a file' if stat.S_ISDIR(mode) else 'no such file'}")
    with Path(source).open("rb") as stream:
        if stream.read(4) != b"root":
            raise InputError(f"{source}: not a ROOT file. Give a MiniAOD, PFNano, Delphes or simulated .root file.")


def open_file(source: str) -> Any:
    """Open a ROOT file, by its path or by a `root://` or `https://` address."""
    with reading(source, "it"):
        options: dict[str, type] = {}
        if "://" in source:
            options["handler"] = RemoteSource
        else:
            _require_root_file(source)
            if "::" in source:  # which fsspec, the default, takes for a chain of addresses
                options["handler"] = uproot.MemmapSource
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
                return name, _prepared(file[name], source)
    raise InputError(f"{source}: no tree named {' or '.join(wanted)}; it has {', '.join(trees) or 'no tree'}")


def _prepared(tree: Any, source: str) -> Any:
    if isinstance(tree, UnknownClass):
        raise _damaged(source, "its tree", f"its class is {tree.classname!r}")
    if tree.num_entries < 0:  # to count them, an RNTuple reads its footer and page lists, which may be damaged too
        raise _damaged(source, "its tree", f"it claims {tree.num_entries} entries")
    if not isinstance(tree, uproot.TTree):
        private.link_subfields(tree)
    return tree


def leaves_named(patterns: Iterable[str]) -> Callable[[Any], bool]:
    """uproot's `filter_branch` for the branches that match one of these globs and hold no others. It pickles."""
    return partial(_is_leaf_named, re.compile("|".join(map(translate, patterns))))


def _is_leaf_named(names: re.Pattern[str], branch: Any) -> bool:
    return not getattr(branch, "branches", None) and names.match(branch.name) is not None
