"""The exchange with the stand-in for a client library. It is our own, and like no server's protocol.

A message is its length and its fields. A field is its length, which is -1 for NULL, and its bytes. An answer
starts with "ok", or is the code and the text of an error.
"""

import socket
import socketserver
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Self

type Fields = Sequence[bytes | None]
type Answer = Callable[[Fields], Fields]


class ServerError(Exception):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(code, text)
        self.code, self.text = code, text


class HangUpError(Exception):
    pass


def _fields(body: bytes) -> Fields:
    fields, at = [], 0
    while at < len(body):
        [size] = struct.unpack_from(">i", body, at)
        fields.append(body[at + 4 : at + 4 + size])
        at += 4 + size
    return fields


def _message(fields: Fields) -> bytes:
    body = b"".join(b"\xff" * 4 if field is None else len(field).to_bytes(4) + field for field in fields)
    return len(body).to_bytes(4) + body


class Listener:
    """On loopback. `connect` gives what answers one connection's requests, for as long as it lasts."""

    def __init__(self, connect: Callable[[], AbstractContextManager[Answer]]) -> None:
        sockets = self._sockets = set[socket.socket]()

        class Handler(socketserver.StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self) -> None:
                sockets.add(self.connection)
                with connect() as answer, suppress(HangUpError, OSError):
                    while size := int.from_bytes(self.rfile.read(4)):
                        try:
                            fields = [b"ok", *answer(_fields(self.rfile.read(size)))]
                        except ServerError as error:
                            fields = [str(error.code).encode(), error.text.encode()]
                        self.wfile.write(_message(fields))
                sockets.discard(self.connection)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self._server.socket.listen(64)
        self.port: int = self._server.server_address[1]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()

    def hang_up(self) -> None:
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
