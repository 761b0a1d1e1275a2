"""One request to a file server, and whether its failure may pass."""

import errno
import math
import os
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, Protocol

import fsspec

from coffea_pu.errors import InputError, MissingFile, PassingError, UserError

_NETWORK_ERRNOS = (errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETUNREACH)
_XROOTD_MISSING, _XROOTD_FOLDER, _XROOTD_DENIED = 3011, 3016, (3010, 3030)  # kXR_ numbers, from XProtocol.hh


def may_pass(error: BaseException) -> bool:
    """Whether a server, a network or a network's file system failed, and not the file."""
    aiohttp = sys.modules.get("aiohttp")
    if aiohttp and isinstance(error, aiohttp.ClientResponseError):
        return error.status >= 500 or error.status in (408, 425, 429)
    if aiohttp and isinstance(error, aiohttp.ClientError):
        return not isinstance(error, aiohttp.InvalidURL)
    if isinstance(error, ConnectionError | TimeoutError) or getattr(error, "errno", None) in _NETWORK_ERRNOS:
        return True
    return error.__cause__ is not None and may_pass(error.__cause__)


class Timeout(NamedTuple):
    """The seconds until a request counts as stalled."""

    read: float
    open: float
    """Longer, since a redirector first has to find a server with the file."""


class Server(Protocol):
    """A remote file. A request that gets no answer in time raises `TimeoutError`."""

    def size(self, timeout: Timeout) -> int: ...

    def read(self, start: int, stop: int, timeout: Timeout) -> bytes: ...

    def close(self) -> None: ...


def server(address: str) -> Server:
    place, mark, query = address.partition("?")
    address = place + mark + query.replace(" ", "%20")  # as in `authz=Bearer …`
    return _XRootD(address) if address.startswith(("root://", "roots://")) else _Fsspec(address)


def _denied(address: str, cause: object) -> PassingError:
    return PassingError(f"{address}: the server denies access ({cause}). Renew the grid proxy or the token.")


class _Fsspec:
    def __init__(self, address: str) -> None:
        self._address = address

    def _request(self, name: str, timeout: float, **options: Any) -> Any:
        settings = {}
        if self._address.startswith(("http://", "https://")):
            import aiohttp

            settings["timeout"] = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
        try:
            system, path = fsspec.url_to_fs(self._address, **settings)  # fsspec keeps one for each setting
        except (ValueError, ImportError) as error:
            raise UserError(f"{self._address}: cannot be opened ({error}). Use root:// or https://.") from None
        if settings:
            system.retries = 0  # the caller retries, and fsspec would log the address with its token each time
        try:
            return getattr(system, name)(path, **options)
        except Exception as error:
            cause = error.__cause__ or error  # fsspec's `info` reports every failure as a missing file
            status = getattr(cause, "status", None)
            if may_pass(cause):
                raise cause from None
            if status in (401, 403) or isinstance(cause, PermissionError):
                raise _denied(self._address, status or cause) from None  # whose text holds the token
            if isinstance(error, FileNotFoundError):
                raise MissingFile(f"{self._address}: no such file") from None
            raise

    def size(self, timeout: Timeout) -> int:
        size = self._request("info", timeout.open)["size"]
        if size is None:
            raise InputError(f"{self._address}: the server does not tell the file's size. Copy the file first.")
        return size

    def read(self, start: int, stop: int, timeout: Timeout) -> bytes:
        return self._request("cat_file", timeout.read, start=start, end=stop)

    def close(self) -> None:
        pass


def _interruptibly[T](call: Callable[[], T]) -> T:
    """Make a long call of a C library on another thread, so that Ctrl-C need not wait for its end."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


class _XRootD:
    """By XRootD's own client: fsspec-xrootd keeps a broken handle, and has no way to leave a stalled connection."""

    connection = 0
    """Counts this process's failures. The client shares one connection to a server, unless their intents differ."""

    def __init__(self, address: str) -> None:
        try:
            from XRootD import client
        except ImportError as error:
            raise UserError(
                f'{address}: reading over XRootD needs an extra. In the source folder: pip install ".[xrootd]"'
            ) from error
        client.EnvPutInt("TimeoutResolution", 1)  # or it looks for expired requests every 15 s
        # At exit it looks at every object, and so at one of torch's that warns when looked at.
        warnings.filterwarnings("ignore", ".*reduce_op", FutureWarning, "XRootD")
        self._address, self._new_file = address, client.File
        self._file: Any = None

    def _open(self, seconds: float) -> Any:
        file = self._new_file()
        separator = "&" if "?" in self._address else "?"
        address = f"{self._address}{separator}xrdcl.intent=coffeapu{os.getpid()}x{_XRootD.connection}"
        status, _ = _interruptibly(partial(file.open, address, timeout=math.ceil(seconds)))
        self._check(status)
        return file

    def _request(self, name: str, timeout: Timeout, *arguments: Any) -> Any:
        file = self._file  # another thread may drop it
        if file is None:
            file = self._file = self._open(timeout.open)
        status, answer = getattr(file, name)(*arguments, timeout=math.ceil(timeout.read))
        self._check(status)
        return answer

    def _check(self, status: Any) -> None:
        if status.ok:
            return
        cause = status.message.strip()
        if status.code == status.errErrorResponse and status.errno in (_XROOTD_MISSING, _XROOTD_FOLDER):
            raise MissingFile(f"{self._address}: no such file")
        if status.code == status.errAuthFailed or status.errno in _XROOTD_DENIED:
            raise _denied(self._address, cause)
        _XRootD.connection += 1
        self.close()
        late = status.code in (status.errOperationExpired, status.errSocketTimeout)
        raise (TimeoutError if late else ConnectionError)(cause)

    def size(self, timeout: Timeout) -> int:
        return self._request("stat", timeout, False).size

    def read(self, start: int, stop: int, timeout: Timeout) -> bytes:
        return self._request("read", timeout, start, stop - start)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close(timeout=1)  # its destructor would wait half an hour for a stalled server
