"""The answers of db2ReadLog, from the model's log."""

import struct
from random import Random

from tests.system.support.db2.database import Database
from tests.system.support.db2.log import Lri
from tests.system.support.db2.values import pack
from tests.system.support.db2_live.errors import SqlError, bad_parameter
from tests.system.support.stand_in.wire import Fields

_REUSED, _READ_TO_END = 2653, 2654


class LogApi:
    """`batch_bytes` are the sizes that a reading stops at, one of which is picked for each."""

    def __init__(self, database: Database) -> None:
        self.batch_bytes = [1, 500, 5000, 50_000, 1 << 30]
        self.oldest = Lri(0, 0)  # the files before it are lost
        self.reuse: tuple[Lri, int] | None = None  # the first LRI that a restore has used again, and when
        self._database, self._pick = database, Random(0)
        self._given: set[Lri] = set()

    def query(self) -> Fields:
        log = self._database.log
        self._given.add(log.activation)
        return self._answer(0, log.end, [])

    def read(self, raw_start: bytes, raw_end: bytes, size: int, *, follows_file: bool) -> Fields:
        """With `follows_file`, the library has given what comes before the model's entries."""
        log = self._database.log
        kind, *parts = struct.unpack("<3Q" if log.order == "little" else ">3Q", raw_start)
        assert kind == 1 and raw_end == self._raw(Lri(2**64 - 1, 2**64 - 1)), "LRIs are in the server's order"
        start = Lri(*parts)
        # Older releases refuse the very end too.
        if start > log.end or (start == log.end and self._pick.random() < 0.2):
            raise bad_parameter(2)
        if start < self.oldest:
            raise SqlError(-2657, message="S0000007.LOG|0")
        at = log.index(start)
        is_record = [entry.lri for entry in log.entries[at : at + 1]] == [start]
        if not (is_record or start in self._given or (follows_file and at == 0)):
            raise bad_parameter(4)
        taken, used, wanted = [], 0, self._pick.choice(self.batch_bytes)
        while at < len(log.entries) and used < wanted and used + len(log.entries[at].data) <= size:
            taken.append(log.entries[at].data)
            used, at = used + len(taken[-1]), at + 1
        if at == len(log.entries):
            return self._answer(_READ_TO_END, log.end, taken)
        if not taken:
            raise bad_parameter(8)
        return self._answer(_REUSED if self.reuse else 0, log.entries[at].lri, taken)

    def _raw(self, lri: Lri) -> bytes:
        return pack(self._database.order, "3Q", 1, *lri)

    def _answer(self, code: int, next_start: Lri, entries: list[bytes]) -> Fields:
        self._given.add(next_start)
        database, data = self._database, b"".join(entries)
        reused, when = (self._raw(self.reuse[0]), self.reuse[1]) if self.reuse else (bytes(24), 0)
        first = entries[0][:24] if entries else b""
        info = self._raw(database.log.activation) + first.ljust(24, b"\0") + self._raw(next_start) + reused
        info += pack(database.order, "6IQ", len(entries), len(data), when, database.seconds, 0, 0, 0)
        return [str(code).encode(), info + self._raw(database.log.end), data]
