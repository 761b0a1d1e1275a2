"""File servers on loopback that fail as they are told to."""

import itertools
import os
import shutil
import socket
import socketserver
import struct
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def one_in_twenty():
    return itertools.cycle([fault for kind in (503, "cut", "stall") for fault in (*[None] * 19, kind)])


class Faulty:
    """`faults` gives each request's fate: None, an HTTP status, "cut" or "stall". It may be changed at any time."""

    daemon_threads = True

    def __init__(self, handler, faults):
        super().__init__(("127.0.0.1", 0), handler)
        self.faults, self.dealt, self.ending = iter(faults), Counter(), threading.Event()
        self.port = self.server_address[1]

    def fate(self):
        fault = next(self.faults, None)
        self.dealt[fault] += 1
        return fault

    def handle_error(self, *request):
        pass  # a client that has left

    @contextmanager
    def running(self):
        with self:
            threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield self
            finally:
                self.ending.set()
                self.shutdown()


class _Ranges(BaseHTTPRequestHandler):
    def do_GET(self):
        fault, path = self.server.fate(), self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if fault == "stall":
            return self.server.ending.wait()
        if isinstance(fault, int) or not path.is_file():
            return self.send_error(fault if isinstance(fault, int) else 404)
        data = path.read_bytes()
        first, last = map(int, self.headers.get("Range", f"bytes=0-{len(data)}").removeprefix("bytes=").split("-"))
        part = data[first : last + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", len(part))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part[: len(part) // 2] if fault else part)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class _Http(Faulty, ThreadingHTTPServer):
    pass


def http(folder, faults=()):
    server = _Http(_Ranges, faults)
    server.folder, server.address = folder, f"http://127.0.0.1:{server.port}"
    return server.running()


class _Relay(socketserver.StreamRequestHandler):
    """Passes XRootD's requests on, one by one. After a handshake of 20 bytes, each has a header of 24."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.behind)) as behind:
            self.sending = threading.Lock()
            threading.Thread(target=self.answers, args=[behind.makefile("rb")], daemon=True).start()
            behind.sendall(self.rfile.read(20))
            while len(header := self.rfile.read(24)) == 24:
                request, fault = header + self.rfile.read(int.from_bytes(header[20:])), self.server.fate()
                if fault == "stall":
                    self.server.ending.wait()
                if fault in ("cut", "stall"):
                    break
                if fault:  # kXR_error, with kXR_ServerError
                    self.send(header[:2] + struct.pack(">HII", 4003, 9, 3012) + b"busy\0")
                else:
                    behind.sendall(request)
            behind.shutdown(socket.SHUT_RDWR)

    def send(self, answer):
        with self.sending:
            self.request.sendall(answer)

    def answers(self, stream):
        with stream, suppress(OSError):
            while len(header := stream.read(8)) == 8:
                self.send(header + stream.read(int.from_bytes(header[4:])))


class _Tcp(Faulty, socketserver.ThreadingTCPServer):
    pass


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def xrootd(folder, faults=()):
    """A real server, which reads `folder` and writes beside it, behind a relay that deals the faults."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    state = folder.with_name(f"{folder.name}-xrootd")
    state.mkdir(mode=0o777)
    state.chmod(0o777)
    places = f"oss.localroot {folder}\nall.adminpath {state}\nall.pidpath {state}\n"
    (state / "config").write_text(f"all.export / r/o\nxrd.allow host localhost\n{places}")
    user = ["-R", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    command = [shutil.which("xrootd"), "-p", str(port), "-c", state / "config", "-l", state / "log", *user]
    with subprocess.Popen(command, cwd=state) as daemon:
        try:
            while not _listens(port):
                assert daemon.poll() is None, (state / "log").read_text()
                time.sleep(0.1)
            relay = _Tcp(_Relay, faults)
            relay.behind, relay.address = port, f"root://127.0.0.1:{relay.port}/"
            with relay.running():
                yield relay
        finally:
            daemon.kill()
