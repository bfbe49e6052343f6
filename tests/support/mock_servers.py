"""Scripted HTTP/1.1 servers and a proxy on loopback, for replies that no honest server gives."""

import base64
import json
import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

from .ports import reserve_port
from .waiting import wait_for


def event(text: str, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


LAST_EVENTS = event("!", "stop") + b"data: [DONE]\n\n"
ANSWER = event("Hello") + LAST_EVENTS


def wait_until_read(client: socket.socket) -> None:
    """Until the IPv4 client has read all that was sent, so that what follows cannot share a read with it."""
    ours, theirs = (f"0100007F:{port:04X}" for _, port in (client.getsockname(), client.getpeername()))

    def queues_are_empty() -> bool:
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        return all(row[4] == "00000000:00000000" for row in rows if {row[1], row[2]} == {ours, theirs})

    wait_for(queues_are_empty, "the client to read")


class Listener:
    """Serves each connection on a thread of its own. A fault in a script fails the test at `close`."""

    def __init__(self, tls: ssl.SSLContext | None = None, host: str = "127.0.0.1") -> None:
        self._tls = tls
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, reserve_port(host)), family=family)
        self._faults: list[Exception] = []
        self.lock = threading.RLock()
        self.port: int = self._socket.getsockname()[1]
        self.url = f"https://localhost:{self.port}/v1" if tls else f"http://127.0.0.1:{self.port}/v1"
        self.connections = 0
        self.resumed: list[bool] = []  # For each TLS handshake.
        threading.Thread(target=self._accept, daemon=True).start()

    def serve(self, client: socket.socket, number: int) -> None:
        raise NotImplementedError

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._socket.accept()
                self.connections += 1
                threading.Thread(target=self._run, args=(client, self.connections - 1), daemon=True).start()

    def _run(self, client: socket.socket, number: int) -> None:
        try:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                client = self._tls.wrap_socket(client, server_side=True)
                self.resumed.append(bool(client.session_reused))
            self.serve(client, number)
        except OSError:
            pass  # The client may leave whenever it likes.
        except Exception as fault:
            self._faults.append(fault)
        finally:
            client.close()

    def close(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        if self._faults:
            raise self._faults[0]


@dataclass
class Request:
    line: str
    headers: dict[str, str]  # Names are in lower case.
    body: bytes
    client: socket.socket
    connection: int
    number: int = 0  # Among all that the server got.

    def send(self, raw: bytes) -> None:
        self.client.sendall(raw)

    def begin(self, *headers: str, status: int = 200) -> None:
        lines = [f"HTTP/1.1 {status} X", "Content-Type: text/event-stream", "Transfer-Encoding: chunked", *headers]
        self.send("".join(f"{line}\r\n" for line in [*lines, ""]).encode())

    def chunk(self, *pieces: bytes) -> None:
        """An empty piece ends the reply."""
        self.send(b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces))

    def answer(self, *headers: str, body: bytes = ANSWER, status: int = 200) -> None:
        self.begin(*headers, status=status)
        self.chunk(body, b"")

    def hang_up(self) -> None:
        self.client.shutdown(socket.SHUT_RDWR)


def read_request(reader: BufferedReader, client: socket.socket, connection: int) -> Request | None:
    line = reader.readline().decode("latin-1").strip()
    if not line.endswith(" HTTP/1.1"):
        return None
    headers = {}
    while header := reader.readline().decode().strip():
        name, _, value = header.partition(":")
        headers[name.lower()] = value.strip()
    return Request(line, headers, reader.read(int(headers.get("content-length", 0))), client, connection)


class Http1Server(Listener):
    """`script` gets each call to a model; anything else gets a 404."""

    def __init__(self, script: Callable[[Request], object] = Request.answer, **listener: Any) -> None:
        self._script = script
        self.requests: list[Request] = []
        super().__init__(**listener)

    def serve(self, client: socket.socket, number: int) -> None:
        with client.makefile("rb") as reader:
            while request := read_request(reader, client, number):
                if "/chat/completions" not in request.line:
                    request.answer(body=b"{}", status=404)
                    continue
                with self.lock:
                    request.number = len(self.requests)
                    self.requests.append(request)
                self._script(request)
        client.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")


class Proxy(Listener):
    """Knows one made-up host, which stands for a server on loopback. `refusal` answers everything, if it is set."""

    HOST = "model.tailgate.invalid"

    def __init__(self, upstream: Listener, credentials: str = "", refusal: bytes = b"") -> None:
        self._upstream = upstream
        self._wanted = credentials and "Basic " + base64.b64encode(credentials.encode()).decode()
        self._refusal = refusal
        self.requests: list[Request] = []
        super().__init__()

    def serve(self, client: socket.socket, number: int) -> None:
        with client.makefile("rb") as reader:
            request = read_request(reader, client, number)
        if not request:
            return
        self.requests.append(request)
        if self._refusal:
            request.send(self._refusal)
        elif request.headers.pop("proxy-authorization", "") != self._wanted:
            request.send(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 2\r\n\r\nno")
        else:
            assert self.HOST in request.line
            with socket.create_connection(("127.0.0.1", self._upstream.port)) as upstream:
                self._begin(request, upstream)
                self._relay(client, upstream)

    def _begin(self, request: Request, upstream: socket.socket) -> None:
        if request.line.startswith("CONNECT "):
            # An HTTP/2 server speaks first, and its greeting can share a packet with our answer.
            greeting = upstream.recv(65536) if getattr(self._upstream, "speaks_first", False) else b""
            request.send(b"HTTP/1.1 200 Connection established\r\n\r\n" + greeting)
            return
        lines = [request.line, *(f"{name}: {value}" for name, value in request.headers.items()), ""]
        upstream.sendall("".join(f"{line}\r\n" for line in lines).encode() + request.body)

    @staticmethod
    def _relay(client: socket.socket, upstream: socket.socket) -> None:
        while True:
            for source in select.select([client, upstream], [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                (upstream if source is client else client).sendall(data)
