"""The errors that a user can mend. The commands print them as one message."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coffea_pu.credentials import public_text


class UserError(ValueError):
    """A setting or an input that cannot be used. The message says what was found, where, and what to do.

    Example:
        >>> pu.Puppi(cone=5)
        Traceback (most recent call last):
        coffea_pu.errors.UserError: PUPPI needs a cone from 0.01 to 2 ...
    """

    def __init__(self, message: str = "", *details: object) -> None:
        super().__init__(public_text(message), *details)


class InputError(UserError):
    """An event file that cannot be read, or holds no usable particles.

    Example:
        >>> try:
        ...     pu.read("missing.root")
        ... except pu.InputError as error:
        ...     print(error)
        missing.root: no such file
    """


class MissingFile(InputError):
    """An event file that is not there."""


class RefusedFile(InputError):
    """A fault of a whole file, although only some of its chunks may show it."""


class PassingError(UserError):
    """A fault of a server, a network or a worker. The input is not to blame, so it is never skipped."""


class EventError(InputError):
    """One event that a method refuses. Whoever knows the chunk's file turns `event`, its index, into an entry."""

    def __init__(self, message: str, event: int = 0) -> None:
        super().__init__(message, event)
        self.message, self.event = message, event

    def __str__(self) -> str:
        return f"event {self.event}: {self.message}"


@contextmanager
def within_memory(where: Callable[[], str]) -> Iterator[None]:
    """Turn running out of memory into one message. `where` names the file and the entries."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:  # torch raises the second
        if not (isinstance(error, MemoryError) or re.search("DefaultCPUAllocator|bad_alloc", str(error))):
            raise
        traceback.clear_frames(error.__traceback__)  # which hold the arrays
        raise UserError(f"{where()}: out of memory. Give each worker 2 GB or more, or lower the chunk size.") from None
