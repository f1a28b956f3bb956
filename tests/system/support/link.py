"""A network link to a test's database, which can be slowed and cut."""

import socket
import threading
import time
from contextlib import suppress
from typing import Self

from tests.system.support.database import Database

_CHUNK_BYTES = 64 * 1024
_SLOW_BYTES_PER_SECOND = 2_000_000


class Link:
    """Relays loopback connections. While `slow`, a copy lasts long enough to be caught in the act."""

    def __init__(self, database: Database, *, slow: bool = False) -> None:
        self.slow = slow
        self._server_port = database.server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: set[socket.socket] = set()
        self.url = database.url.replace(f":{self._server_port}/", f":{self._listener.getsockname()[1]}/")

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def cut(self) -> None:
        """Breaks every connection, losing the bytes under way. New connections are still taken."""
        _hang_up(*self._sockets.copy())

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket() as server, suppress(OSError):
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * _CHUNK_BYTES)
            server.connect(("127.0.0.1", self._server_port))
            self._sockets.update((client, server))
            requests = threading.Thread(target=self._relay, args=(client, server), daemon=True)
            requests.start()
            self._relay(server, client)
            requests.join()
            self._sockets.difference_update((client, server))

    def _relay(self, origin: socket.socket, destination: socket.socket) -> None:
        with suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := origin.recv(_CHUNK_BYTES):
                destination.sendall(chunk)
                if self.slow:
                    time.sleep(len(chunk) / _SLOW_BYTES_PER_SECOND)
        _hang_up(origin, destination)


def _hang_up(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
