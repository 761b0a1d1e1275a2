"""Keeping the last file open for the next chunk: uproot takes a second to open a MiniAOD's tree."""

import atexit
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from coffea_pu.errors import UserError
from coffea_pu.io.files import open_file

_HEADER_BYTES = 100  # with the file's size and UUID


class _Handle(NamedTuple):
    path: str
    directory: Any
    state: Any


_idle: deque[_Handle] = deque()


def _state(path: str, directory: Any) -> Any:
    """What changes when the file does. If that cannot be told, it equals nothing."""
    with suppress(OSError, UserError):
        if "://" in path:
            return bytes(directory.file.source.chunk(0, _HEADER_BYTES).raw_data)
        status = Path(path).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return object()


def _take(path: str | None) -> _Handle | None:
    """The idle handle of this file, if it is still good. The others are closed."""
    with suppress(IndexError):  # not `while _idle`, which another thread may empty
        while True:
            handle = _idle.pop()
            if handle.path == path and _state(handle.path, handle.directory) == handle.state:
                return handle
            handle.directory.close()
    return None


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """The file's top directory, for this thread alone. After an error it is opened anew."""
    if (handle := _take(path)) is None:
        directory = open_file(path)
        handle = _Handle(path, directory, _state(path, directory))
    try:
        yield handle.directory
    except BaseException:
        handle.directory.close()
        raise
    handle.directory.file.array_cache.clear()
    _idle.append(handle)


@atexit.register
def close() -> None:
    _take(None)
