"""An output folder: whose it is, and the finished work that a rerun can take from it."""

import fcntl
import hashlib
import json
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from coffea_pu.errors import UserError
from coffea_pu.jobs.addresses import location
from coffea_pu.jobs.chunks import File
from coffea_pu.jobs.fileset import Input
from coffea_pu.methods.gnn import GNN
from coffea_pu.methods.hybrid import Hybrid
from coffea_pu.methods.identity import identity
from coffea_pu.methods.names import CLASSES
from coffea_pu.storage import PARTIAL_SUFFIX, atomic

SUMMARY = "summary.json"
_STATE = ".coffea-pu"
_PACKAGES = ("coffea-pu", "coffea", "awkward", "uproot", "hist", "numba", "numpy", "torch")

# What runs before or after the chunks, or only decides where they run. Any other file counts, a new one too.
_NOT_IN_A_CHUNK = (
    *("__init__.py", "extend.py", "cli/", "executors/", "plots/", "simulation/", "training/", "nn/export/"),
    *(f"scoring/{name}.py" for name in ("archive", "results", "run_tables", "scores", "sums", "tables")),
    *("io/remote.py", "io/servers.py", "jobs/addresses.py", "jobs/ledger.py"),
)


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES}


@cache
def _code() -> str:
    """The source that a chunk's output depends on, which can change without the package's version."""
    package = Path(__file__).parents[1]
    names = sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py"))
    return digest([(package / name).read_text("utf-8") for name in names if not name.startswith(_NOT_IN_A_CHUNK)])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:24]


def fully_described(function: Any) -> bool:
    """Whether its `repr` says all that it does. That of a user's own function does not: its code may have changed."""
    if isinstance(function, Hybrid):
        return type(function) is Hybrid and fully_described(function.gnn) and fully_described(function.puppi)
    if isinstance(function, Mapping):
        return all(map(fully_described, function.values()))
    if isinstance(function, GNN) and not all(map(_is_ours, function.stored.definitions)):
        return False
    return function is None or _is_ours(type(function))


def _is_ours(definition: Any) -> bool:
    return definition.__module__.startswith("coffea_pu.")


def check(path: str | Path, product: str) -> None:
    """Refuse a folder that holds anything but an earlier output of this product."""
    path = Path(path)
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file. Name a folder for the output.")
    if path.is_dir() and not (path / _STATE / product).is_dir() and any(path.iterdir()):
        raise UserError(
            f"{path} already holds something other than {product} of coffea-pu. Name a new or empty folder."
        )


@contextmanager
def alone_in(path: str | Path, product: str) -> Iterator[None]:
    """Keep other jobs out of the folder while the block runs."""
    check(path, product)
    try:
        (Path(path) / _STATE / product).mkdir(parents=True, exist_ok=True)
        lock = (Path(path) / _STATE / "lock").open("a")
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror})") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"Another job is writing to {path}. Wait for it, or name another folder.") from error
        except OSError:  # some cluster file systems have no locks
            pass
        yield


def _is_method(value: Any) -> bool:
    return type(value) in CLASSES.values()


def _name(item: Input) -> str:
    return digest([item.dataset, location(item.path), repr(item.metadata)])


@dataclass(frozen=True)
class Folder:
    """Finished work lies under a name made of the settings, the code and the input file, so it never goes stale."""

    path: Path
    product: str
    job: str

    @classmethod
    def of(cls, path: str | Path, product: str, settings: Mapping[str, Any], resumable: bool) -> Folder:
        """Methods among the settings count by their identity."""
        ordered = json.dumps(settings, default=lambda value: identity(value) if _is_method(value) else repr(value))
        return cls(Path(path), product, digest([ordered, versions(), _code()]) if resumable else uuid.uuid4().hex)

    @property
    def staging(self) -> Path:
        return self.path / _STATE / self.product / self.job

    def place(self, file: File) -> Path:
        """Where the finished work on this input goes."""
        return self.staging / f"{_name(file.input)}-{digest([file.treename, file.uuid.hex(), file.stamp, file.drawn])}"

    @property
    def forms(self) -> Path:
        """For the axes of the finished work's histograms."""
        return self.path / _STATE / "forms"

    @cached_property
    def _places(self) -> dict[str, list[Path]]:
        places = defaultdict(list)
        for path in self.staging.glob("*-*"):
            places[path.name.partition("-")[0]].append(path)
        return places

    def earlier(self, item: Input) -> list[Path]:
        """The places of each version of this input that was worked on, the latest first."""
        return sorted(self._places.get(_name(item), []), key=lambda path: -path.stat().st_mtime_ns)

    def tidy(self) -> None:
        """After a job has succeeded, drop the work of other settings and what killed writes left behind."""
        for job in self.staging.parent.iterdir():
            if job != self.staging:
                shutil.rmtree(job, ignore_errors=True)
        for scratch in list(self.path.rglob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}")):
            scratch.unlink(missing_ok=True)


def summary_bytes(summary: Mapping[str, Any]) -> bytes:
    return json.dumps(summary, indent=1).encode() + b"\n"


def publish(folder: Path, files: Mapping[str, bytes | Path], replace: bool = True) -> None:
    """Put files into the folder. If one cannot be written, none changes.

    A `Path` is a finished file on the same disk, which is linked. With `replace`, the files that were published
    before and are not among these are removed; those that a user added are left alone.
    """
    record = folder / _STATE / "published.json"
    before = json.loads(record.read_text()) if record.is_file() else []
    after = sorted({*files, *([] if replace else before)})
    with ExitStack() as stack:
        for name, content in {f"{_STATE}/{record.name}": json.dumps(after).encode(), **files}.items():
            scratch = stack.enter_context(atomic(folder / name))
            if isinstance(content, bytes):
                scratch.write_bytes(content)
            else:
                _link(content, scratch)
    for name in set(before) - set(after):
        if (stale := (folder / name).resolve()).is_relative_to(folder.resolve()):
            stale.unlink(missing_ok=True)


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # AFS and EOS have no links between folders
        shutil.copyfile(source, target)
