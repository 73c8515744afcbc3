"""A JWT user of a gateway on loopback, over HTTP or over a WebSocket that can be slow."""

import http.client
import socket
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import jwt
import orjson

from benchmarks.corpus import Json, WrongAnswer

SECRET = "the benchmark's secret, which guards nothing"
_PATIENCE_SECONDS = 600
_TEXT, _CLOSE, _PING, _PONG, _LAST = 1, 8, 9, 10, 0x80


class Overloaded(WrongAnswer):
    """The gateway asked to be called again later."""


def request(method: str, **params: Any) -> bytes:
    return orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def result_of(reply: Json) -> Any:
    if error := reply.get("error"):
        raise (Overloaded if error.get("data", {}).get("kind") == "overloaded" else WrongAnswer)(f"{error!r:.300}")
    return reply["result"]


@dataclass
class User:
    """Each call makes a connection of its own, so a user can be shared by threads and sent to a process."""

    port: int
    name: str

    @property
    def authorization(self) -> str:
        return f"Bearer {jwt.encode({'sub': self.name}, SECRET, 'HS256')}"

    def post(self, path: str, body: bytes) -> tuple[int, Any]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=_PATIENCE_SECONDS)) as connection:
            headers = {"Content-Type": "application/json", "Authorization": self.authorization}
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            return response.status, orjson.loads(response.read())

    def call(self, method: str, **params: Any) -> Any:
        """A call that gets `overloaded` is made again, so the wait counts against the gateway."""
        body, deadline = request(method, **params), time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return result_of(self.post("/rpc", body)[1])
            except Overloaded:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def newest(self, session: str, count: int = 1) -> list[Json]:
        """The last messages of a history, asked for until the page is ready."""
        while (page := self.call("history.page", sessionId=session, limit=count))["status"] == "preparing":
            pass
        return [item["message"] for item in page["items"]]

    def drain(self) -> None:
        while self.call("gateway.status")["pending"]:
            time.sleep(0.05)


class SlowSocket:
    """A WebSocket that sends and reads only when told to. A library's would read ahead, and send a message whole."""

    def __init__(self, user: User) -> None:
        self._socket = socket.create_connection(("127.0.0.1", user.port), _PATIENCE_SECONDS)
        self._file = self._socket.makefile("rb")
        self._socket.sendall(
            f"GET /rpc HTTP/1.1\r\nHost: localhost\r\nAuthorization: {user.authorization}\r\nUpgrade: websocket\r\n"
            f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
        )
        if b" 101 " not in (status := self._file.readline()):
            raise WrongAnswer(f"the WebSocket was refused: {status!r}")
        while self._file.readline().strip():
            pass

    def close(self) -> None:
        self._file.close()
        self._socket.close()

    def send(self, text: bytes, *, seconds: float = 0, pieces: int = 1) -> None:
        data = _frame(_TEXT, text)
        step = -(-len(data) // pieces)
        for start in range(0, len(data), step):
            self._socket.sendall(data[start : start + step])
            time.sleep(seconds / pieces)

    def receive(self) -> Json:
        """Raises ConnectionError if the gateway has hung up."""
        message = b""
        while True:
            head, length = self._read(2)
            payload = self._read(length if length < 126 else int.from_bytes(self._read(2 if length == 126 else 8)))
            if head == _LAST | _CLOSE:
                raise ConnectionResetError("the gateway closed the WebSocket")
            if head == _LAST | _PING:
                self._socket.sendall(_frame(_PONG, payload))
            else:
                message += payload
                if head & _LAST:
                    return dict(orjson.loads(message))

    def _read(self, size: int) -> bytes:
        if len(data := self._file.read(size)) < size:
            raise ConnectionResetError("the gateway dropped the WebSocket")
        return data


def _frame(opcode: int, payload: bytes) -> bytes:
    """A client must mask what it sends. A mask of zeros leaves the payload as it is."""
    size = len(payload)
    code, length = (size, b"") if size < 126 else (126, size.to_bytes(2)) if size < 2**16 else (127, size.to_bytes(8))
    return bytes([_LAST | opcode, 0x80 | code]) + length + bytes(4) + payload
