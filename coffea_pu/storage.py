"""Writes that leave either the whole new file or the old one."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from coffea_pu.errors import UserError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn a failed write into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror or error})") from error


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and rename it to `path` if the block succeeds."""
    path = Path(path)
    scratch = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            scratch.replace(path)
    finally:
        if scratch.exists():
            scratch.unlink()


def require_new(path: str | Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any long work, an output file that exists, is one of the `inputs`, or has no place to go."""
    path = Path(path)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name the file to write.")
    if path.exists() and any(Path(each).is_file() and path.samefile(each) for each in inputs):
        raise UserError(f"{path} is an input too, and would be destroyed. Choose another name for the output.")
    if path.exists() and not overwrite:
        raise UserError(f"{path} exists. Choose another name, or replace it with --overwrite (overwrite=True).")
    probe = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
