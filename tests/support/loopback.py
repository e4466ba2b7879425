"""An HTTP server on 127.0.0.1 that serves files and misbehaves on request.

with loopback.serve({"a.jpg": data}, {"a.jpg": [loopback.Drop(), loopback.throttle(1)]}) as server:
    fetch(server.url("a.jpg"))  # the third attempt succeeds
"""

import hashlib
import re
import select
import socket
import ssl
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class Drop:
    """Close the connection without an answer."""


@dataclass(frozen=True)
class Stall:
    """Say nothing until the server stops."""


@dataclass(frozen=True)
class Cut:
    """Promise the whole body, and close after this share of it."""

    share: float = 0.5


@dataclass(frozen=True)
class Endless:
    """Send a body that has no length and no end."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""


Fault = Drop | Stall | Cut | Endless | Reply
# Each path's first answers, or a function of the path and of how often it has been asked for before.
Faults = Mapping[str, Sequence[Fault]] | Callable[[str, int], Fault | None]


def throttle(retry_after: int | str = 0) -> Reply:
    return Reply(429, {"Retry-After": str(retry_after)})


def redirect(url: str) -> Reply:
    return Reply(302, {"Location": url})


class Request(NamedTuple):
    path: str  # unescaped, without the first slash and the query
    target: str  # as it was sent
    headers: dict[str, str]


class Server(ThreadingHTTPServer):
    host = "127.0.0.1"
    request_queue_size = 128

    def __init__(self, files: Mapping[str, bytes] | Path, faults: Faults, ranges: bool, tls: Path | None) -> None:
        super().__init__((self.host, 0), _Handler)
        self.scheme = "https" if tls else "http"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls, tls.with_suffix(".key"))
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.connections = 0
        self.files = files
        self.faults = faults
        self.ranges = ranges
        self.requests: list[Request] = []
        self.hits: Counter[str] = Counter()
        self.stopping = threading.Event()
        self._lock = threading.Lock()

    def url(self, path: str = "") -> str:
        return f"{self.scheme}://{self.host}:{self.server_port}/{path}"

    def verify_request(self, *_: object) -> bool:
        self.connections += 1
        return True

    def fault_for(self, request: Request) -> Fault | None:
        with self._lock:
            earlier = self.hits[request.path]
            self.hits[request.path] += 1
            self.requests.append(request)
        if callable(self.faults):
            return self.faults(request.path, earlier)
        script = self.faults.get(request.path, ())
        return script[earlier] if earlier < len(script) else None

    def content(self, path: str) -> bytes | None:
        if not isinstance(self.files, Path):
            return self.files.get(path)
        file = self.files / path.lstrip("/")
        return file.read_bytes() if ".." not in file.parts[len(self.files.parts) :] and file.is_file() else None


def certificate(folder: Path, name: str = "IP:127.0.0.1", *, expired: bool = False) -> Path:
    """A self-signed one for `serve`, with its key beside it."""
    path = folder / "server.pem"
    (folder / "index").write_text("")
    (folder / "ca.cnf").write_text(
        "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\nserial=serial\n"
        f"default_md=sha256\npolicy=any\nx509_extensions=names\n[any]\nCN=supplied\n[names]\nsubjectAltName={name}\n"
    )
    for command in (
        "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -subj /CN=test -out request",
        "ca -batch -config ca.cnf -selfsign -keyfile server.key -in request -notext -out server.pem "
        f"-startdate 20200101000000Z -enddate {2021 if expired else 2099}0101000000Z",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return path


@contextmanager
def serve(
    files: Mapping[str, bytes] | Path, faults: Faults | None = None, *, ranges: bool = True, tls: Path | None = None
) -> Iterator[Server]:
    """Serve a folder or a dict of bytes. With `ranges` off, the server ignores Range headers.

    As a proxy, it answers for any http URL itself, and tunnels https to other ports of this machine.
    """
    with Server(files, faults or {}, ranges, tls) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError, ssl.SSLError):  # clients hang up on purpose
            super().handle()

    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path).removeprefix("/")
        fault = self.server.fault_for(Request(path, self.path, dict(self.headers)))
        if fault is not None and not isinstance(fault, Reply):
            self.close_connection = True
        match fault:
            case None:
                self._send(self._file(path))
            case Reply():
                self._send(fault)
            case Cut(share):
                self._send(self._file(path), share)
            case Stall():
                self.server.stopping.wait()
            case Endless():
                self.send_response(200)
                self.end_headers()
                while not self.server.stopping.is_set():
                    self.wfile.write(bytes(1 << 16))

    def do_HEAD(self) -> None:
        self.close_connection = True  # so that the body is not taken for the next answer
        self.do_GET()

    def do_CONNECT(self) -> None:
        self.close_connection = True
        if isinstance(fault := self.server.fault_for(Request(self.path, self.path, dict(self.headers))), Reply):
            self._send(fault)
            return
        with socket.create_connection((self.server.host, int(self.path.rpartition(":")[2]))) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {upstream: self.connection, self.connection: upstream}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[end].sendall(data)

    def _file(self, path: str) -> Reply:
        content = self.server.content(path)
        if content is None:
            return Reply(404)
        tag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if not (wanted and self.server.ranges and self.headers.get("If-Range", tag) == tag):
            return Reply(200, {"ETag": tag}, content)
        start, size = int(wanted[1]), len(content)
        if start >= size:
            return Reply(416, {"Content-Range": f"bytes */{size}"})
        return Reply(206, {"ETag": tag, "Content-Range": f"bytes {start}-{size - 1}/{size}"}, content[start:])

    def _send(self, reply: Reply, share: float = 1) -> None:
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: int(len(reply.body) * share)])

    def log_message(self, format: str, *args: object) -> None:
        pass
