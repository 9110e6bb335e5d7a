"""HTTP on bare sockets, so that a figure is the server's and not a client library's."""

import re
import selectors
import socket
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def post(path: str, body: bytes, headers: Mapping[str, str] | None = None) -> bytes:
    fields = {"Host": "127.0.0.1", "Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body


class Connection:
    """To a port of this machine, with one request open at a time. Any status but 200 is an error."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self._received = bytearray()
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        self.socket.close()

    def receive(self) -> bytearray | None:
        """Read once, and give the answer's body if it is now whole."""
        if not (piece := self.socket.recv(2**18)):
            raise ConnectionError("The server closed the connection.")
        received = self._received
        received += piece
        start = received.find(b"\r\n\r\n") + 4
        if start < 4 or not (length := _LENGTH.search(received, 0, start)) or len(received) < start + int(length[1]):
            return None
        if not received.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(received[:1000].decode(errors="replace"))
        self._received = bytearray()
        return received[start:]

    def ask(self, request: bytes) -> bytearray:
        self.socket.sendall(request)
        while (body := self.receive()) is None:
            pass
        return body


def ask_once(port: int, request: bytes) -> bytearray:
    with closing(Connection(port)) as connection:
        return connection.ask(request)


def crowd(port: int, requests: Iterable[bytes], *, clients: int) -> float:
    """The seconds that all requests take, where each client sends its next one as soon as it has an answer."""
    waiting = iter(requests)
    with ExitStack() as opened, selectors.DefaultSelector() as selector:
        connections = [opened.enter_context(closing(Connection(port))) for _ in range(clients)]
        began = time.perf_counter()
        for connection, first in zip(connections, waiting, strict=False):
            connection.socket.sendall(first)
            selector.register(connection.socket, selectors.EVENT_READ, connection)
        while selector.get_map():
            for key, _ in selector.select():
                if key.data.receive() is None:
                    continue
                if (request := next(waiting, None)) is None:
                    selector.unregister(key.fileobj)
                else:
                    key.data.socket.sendall(request)
        return time.perf_counter() - began
