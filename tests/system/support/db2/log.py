"""The log as db2ReadLog gives it with the filter on: propagatable records, each behind its prefix."""

from bisect import bisect_left
from typing import NamedTuple

from tests.system.support.db2.records import COMPENSATION
from tests.system.support.db2.values import ByteOrder, pack

PREFIX_BYTES = 56
PROPAGATABLE, RUNTIME_ROLLBACK = 0x0002, 0x0200


class Lri(NamedTuple):
    lfs: int
    lsn: int

    def __str__(self) -> str:
        return f"{self.lfs:016X}:{self.lsn:016X}"


class Entry(NamedTuple):
    lri: Lri
    data: bytes


class Log:
    """`end` is where the next record will be, or before that. Records that the filter hides move it too."""

    def __init__(self, order: ByteOrder, start: Lri, lso: int) -> None:
        self.order, self.activation, self.end, self.lso = order, start, start, lso
        self.entries: list[Entry] = []

    def index(self, lri: Lri) -> int:
        """Of the first entry at or after `lri`."""
        return bisect_left(self.entries, lri, key=lambda entry: entry.lri)

    def write(
        self,
        kind: int,
        transaction: bytes,
        body: bytes,
        previous: int = 0,
        *,
        undone: int = 0,
        is_shown: bool = True,
        is_compressed: bool = False,
    ) -> int:
        """Returns the record's LSO. `previous` and `undone` are LSOs too."""
        lri, lso, flags = self.end, self.lso, PROPAGATABLE
        if kind == COMPENSATION:
            body, flags = pack(self.order, "H6xQQ", 0, undone - 1, undone) + body, flags | RUNTIME_ROLLBACK
        length = 40 + len(body)
        on_disk = 40 + len(body) // 2 if is_compressed else length
        if is_shown:
            prefix = pack(self.order, "6QIi", 1, *lri, 2, 0, lso, on_disk, 0)
            header = pack(
                self.order, "IHHQQQ6s2x", length, kind, flags, lri.lsn, lri.lfs, previous, transaction
            )
            self.entries.append(Entry(lri, prefix + header + body))
        self.end, self.lso = Lri(lri.lfs, lri.lsn + 1), lso + on_disk
        return lso

    def flush(self) -> None:
        self.end = Lri(self.end.lfs + 1, self.end.lsn)

    def overwrite(self, index: int, offset: int, data: bytes) -> None:
        """Damages an entry. `offset` counts from the start of its prefix."""
        lri, old = self.entries[index]
        self.entries[index] = Entry(lri, old[:offset] + data + old[offset + len(data) :])

    def set_sqlcode(self, index: int, sqlcode: int) -> None:
        self.overwrite(index, 52, pack(self.order, "i", sqlcode))
