"""Reading a remote file through stalls, cut connections and a busy server."""

import logging
import math
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import Queue
from typing import Any

from uproot.source.chunk import Chunk, Source
from uproot.source.coalesce import CoalesceConfig, coalesce_requests
from uproot.source.futures import TrivialFuture

from coffea_pu.credentials import public_address
from coffea_pu.errors import InputError, PassingError, UserError
from coffea_pu.io.servers import Timeout, may_pass, server

TIMEOUT = "COFFEA_PU_TIMEOUT"
"""The variable that sets the seconds until a read first counts as stalled. Every other wait scales with it."""

# These three are in units of the first timeout, 5 s. An open gets coffea's 60 s at first, and CMSSW's 180 s at last.
_TIMEOUTS = (Timeout(read=1, open=12), Timeout(read=2, open=24), Timeout(read=6, open=36))
_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_SILENCE = 3  # after which a stall is reported
_REQUEST_BYTES = 4 << 20  # XRootD's timeout is for a whole request, so none may be long
_SEPARATE = CoalesceConfig(max_request_ranges=1)


def _first_timeout() -> float:
    try:
        if 0 < (seconds := float(os.environ.get(TIMEOUT, 5))) < math.inf:
            return seconds
    except ValueError:
        pass
    raise UserError(f"{TIMEOUT} must be a positive number of seconds, got {os.environ[TIMEOUT]!r}")


def passing(source: str, error: BaseException) -> PassingError:
    cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
    return PassingError(f"{source}: its server or the network keeps failing ({cause}); the file itself may be sound.")


def _patiently[T](address: str, request: Callable[[Timeout], T]) -> T:
    """Repeat a request, with longer pauses after each failure and a longer timeout after each stall."""
    unit = _first_timeout()
    timeouts = [Timeout(read=unit * each.read, open=unit * each.open) for each in _TIMEOUTS]
    pauses = list(_PAUSES)
    start = time.monotonic()
    while True:
        try:
            return request(timeouts[0])
        except Exception as error:
            if isinstance(error, UserError) or not may_pass(error):
                raise
            if stalled := isinstance(error, TimeoutError):
                timeouts.pop(0)
            if not timeouts or not pauses:
                raise passing(address, error) from None  # whose text may hold the token
            if stalled and time.monotonic() - start >= unit * _SILENCE:
                logging.getLogger(__name__).warning(
                    "%s: the server does not answer. Trying again.", public_address(address)
                )
        time.sleep(unit * pauses.pop(0) * random.uniform(0.75, 1.25))  # so that workers do not return all at once


class RemoteSource(Source):
    """uproot's `handler` for an address."""

    def __init__(self, file_path: str, **options: Any) -> None:
        super().__init__()
        self._address = file_path
        self._server = server(file_path)
        self._threads = ThreadPoolExecutor(4)
        self._closed = False
        self._requests = self._bytes_read = 0
        self._size = _patiently(file_path, self._server.size)

    @property
    def file_path(self) -> str:
        return self._address

    @property
    def num_requests(self) -> int:
        return self._requests

    @property
    def num_requested_bytes(self) -> int:
        return self._bytes_read

    @property
    def num_bytes(self) -> int:
        return self._size

    @property
    def closed(self) -> bool:
        return self._closed

    def __enter__(self) -> RemoteSource:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._server.close()

    def _request(self, start: int, stop: int, timeout: Timeout) -> bytes:
        if self._closed:
            raise UserError(f"{self._address} is closed")
        data = self._server.read(start, stop, timeout)
        if len(data) == self._size > stop - start:
            raise InputError(f"{self._address}: the server sends only whole files. Copy the file first.")
        if len(data) != stop - start:
            raise ConnectionError(f"got {len(data)} of {stop - start} bytes")
        return data

    def _read(self, start: int, stop: int) -> bytes:
        stop = min(stop, self._size)
        self._requests += 1
        self._bytes_read += max(stop - start, 0)
        parts = ((first, min(first + _REQUEST_BYTES, stop)) for first in range(start, stop, _REQUEST_BYTES))
        return b"".join(_patiently(self._address, partial(self._request, *part)) for part in parts)

    def chunk(self, start: int, stop: int) -> Chunk:
        return Chunk(self, start, stop, TrivialFuture(self._read(start, stop)))

    def chunks(self, ranges: list[tuple[int, int]], notifications: Queue[Chunk], **options: Any) -> list[Chunk]:
        def submit(joined: list[tuple[int, int]]) -> Future[list[bytes]]:
            return self._threads.submit(lambda: [self._read(*span) for span in joined])

        return coalesce_requests(ranges, submit, self, notifications, config=_SEPARATE)
