"""Redo's containers: change vectors in records, records in log writes, log writes in the blocks of a file."""

import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from random import Random

V11, V12_1, V12_2, V19, V23 = 0x0B200400, 0x0C100200, 0x0C200100, 0x13000000, 0x17060000
BLOCK_HEADER, RECORD_HEADER, LWN_HEADER = 16, 24, 68
HAS_CHANGES, TO_SKIP, OPENS_LWN = 0x01, 0x02, 0x04
NO_BLOCK, ENCRYPTED = 6, 0x80  # of a vector's type

_JUNK = bytes(byte or 1 for byte in Random(0).randbytes(1 << 14))


@cache
def _compiled(layout: str, filler: bytes) -> tuple[struct.Struct, int]:
    """With the bytes that fill its gaps, as a number."""
    gaps = b""
    for count, code in re.findall(r"(\d*)([A-Za-z])", layout):
        size = struct.calcsize(f"<{count}{code}")
        gaps += filler[len(gaps) : len(gaps) + size] if code == "x" else bytes(size)
    return struct.Struct(layout), int.from_bytes(gaps)


@dataclass(frozen=True)
class Format:
    version: int = V19
    order: str = "<"  # or ">"
    block_size: int = 512
    filler: bytes = field(default=_JUNK, repr=False)  # for every byte that has no known meaning

    def pack(self, layout: str, *values: int | bytes) -> bytes:
        """As `struct.pack`, with junk for each `x`."""
        packer, gaps = _compiled(self.order + layout, self.filler)
        packed = packer.pack(*values)
        return (int.from_bytes(packed) | gaps).to_bytes(packer.size) if gaps else packed

    def shorts(self, values: Sequence[int]) -> bytes:
        return struct.pack(f"{self.order}{len(values)}H", *values)

    def junk(self, size: int) -> bytes:
        return self.filler[size % 61 : size % 61 + size]

    def scn(self, value: int | None) -> bytes:
        if value is None:
            return self.pack("IHH", 0xFFFFFFFF, 0xFFFF, 0xFFFF if self.version >= V12_2 else 0)
        if self.version >= V12_2:
            return self.pack("IHH", value & 0xFFFFFFFF, 0x8000 | value >> 48, value >> 32 & 0xFFFF)
        return self.short_scn(value)

    def short_scn(self, value: int) -> bytes:
        return self.pack("IH2x", value & 0xFFFFFFFF, value >> 32)


def packed_time(time: datetime) -> int:
    days = ((time.year - 1988) * 12 + time.month - 1) * 31 + time.day - 1
    return ((days * 24 + time.hour) * 60 + time.minute) * 60 + time.second


@dataclass(slots=True)
class Vector:
    layer: int
    code: int
    fields: list[bytes]
    block_class: int = 0
    dba: int = 0
    data_object: int = 0
    type: int = 0
    container: int = 0

    def packed(self, form: Format) -> bytes:
        high, low = divmod(self.data_object, 1 << 16)
        header = (self.layer, self.code, self.block_class, high, self.dba, self.type, low)
        parts = [form.pack("BBH2xHI9xBH", *header)]
        if form.version >= V12_1:
            parts.append(form.pack("H6x", self.container))
        lengths = form.shorts([2 + 2 * len(self.fields), *map(len, self.fields)])
        for part in (lengths, *self.fields):
            parts += part, form.filler[: -len(part) % 4]
        return b"".join(parts)


@dataclass(slots=True)
class Record:
    scn: int
    sub_scn: int
    body: bytes  # its vectors
    container_uid: int = 0
    flags: int = HAS_CHANGES

    def packed(self, form: Format, lwn_header: bytes = b"") -> bytes:
        size = RECORD_HEADER + len(lwn_header) + len(self.body)
        flags = self.flags | (OPENS_LWN if lwn_header else 0)
        start = form.pack("IBxHIH2x", size, flags, self.scn >> 32, self.scn & 0xFFFFFFFF, self.sub_scn)
        container = form.pack("I4x", self.container_uid) if form.version >= V12_1 else form.junk(8)
        return b"".join((start, container, lwn_header, self.body))


def sealed(form: Format, block: bytes, at: int = 14) -> bytes:
    """With the checksum that makes the XOR of its words zero."""
    value, bits = int.from_bytes(block[:at] + bytes(2) + block[at + 2 :]), 8 * form.block_size
    while bits > 16:
        bits //= 2
        value = value >> bits ^ value & ((1 << bits) - 1)
    return block[:at] + value.to_bytes(2) + block[at + 2 :]


def _kind(form: Format) -> int:
    return 0x82 if form.block_size == 4096 else 0x22


def _block(form: Format, sequence: int, number: int, first_record: int, body: bytes) -> bytes:
    header = form.pack("BBHIIHH", 1, _kind(form), 0, number, sequence, 0x8000 | first_record, 0)
    return sealed(form, header + body)


def _bodies(form: Format, records: Iterable[bytes]) -> list[tuple[int, bytes]]:
    """Of each block: where a record first starts or would start, and what follows its header."""
    room = form.block_size - BLOCK_HEADER
    stream, starts = bytearray(), {0: 0}
    for record in records:
        if (left := -len(stream) % room) < RECORD_HEADER:
            stream += form.junk(left)
        starts.setdefault(*divmod(len(stream), room))
        stream += record
        starts.setdefault(*divmod(len(stream), room))
    left = -len(stream) % room
    stream += form.junk(left) if left < RECORD_HEADER else bytes(4) + form.junk(left - 4)
    return [
        (BLOCK_HEADER + starts[index] if index in starts else 0, bytes(stream[at : at + room]))
        for index, at in enumerate(range(0, len(stream), room))
    ]


@dataclass
class Lwn:
    """One write of the log writer. Its records have SCNs from `scn` to below `next_scn`."""

    parts: list[list[Record]]
    scn: int
    next_scn: int
    time: datetime

    def sizes(self, form: Format) -> list[int]:
        """In blocks, of each part."""
        room, sizes = form.block_size - BLOCK_HEADER, []
        for part in self.parts:
            end = LWN_HEADER - RECORD_HEADER
            for record in part:
                left = -end % room
                end += (left if left < RECORD_HEADER else 0) + RECORD_HEADER + len(record.body)
            sizes.append(-(-end // room))
        return sizes

    def blocks(self, form: Format, sequence: int, first_block: int) -> list[bytes]:
        sizes = self.sizes(form)
        blocks: list[bytes] = []
        times = form.short_scn(self.scn), form.short_scn(self.next_scn), packed_time(self.time)
        for number, (first, *others) in enumerate(self.parts):
            header = form.pack("HHII4x8s8x8sI", number, len(sizes), sizes[number], sum(sizes), *times)
            records = [first.packed(form, header), *(record.packed(form) for record in others)]
            for start, body in _bodies(form, records):
                blocks.append(_block(form, sequence, first_block + len(blocks), start, body))
        return blocks


@dataclass(frozen=True)
class Identity:
    """Of a database and its incarnation."""

    database_id: int = 1_500_000_001
    name: str = "MODEL"
    activation: int = 1_500_000_777
    resetlogs: int = 1_200_000_000
    resetlogs_scn: int = 1000


@dataclass
class LogHeader:
    thread: int
    sequence: int
    first_scn: int
    first_time: datetime
    next_scn: int | None = None  # these three are set when the log is finished
    next_time: datetime | None = None
    blocks: int = 0

    def block(self, form: Format, identity: Identity) -> bytes:
        scns = f"0x{self.first_scn:016x}-0x{self.next_scn or 2**64 - 1:016x}"
        body = form.pack(
            "4xII8s16xI36x64sII8s4xH2x8sI8sI",
            form.version,
            identity.database_id,
            identity.name.encode(),
            identity.activation,
            f"T {self.thread:04}, S {self.sequence:010}, SCN {scns}".encode(),
            self.blocks or 0xFFFFFFFF,
            identity.resetlogs,
            form.scn(identity.resetlogs_scn),
            self.thread,
            form.scn(self.first_scn),
            packed_time(self.first_time),
            form.scn(self.next_scn),
            packed_time(self.next_time) if self.next_time else 0,
        )
        return _block(form, self.sequence, 1, 0, body + form.junk(form.block_size - BLOCK_HEADER - len(body)))


def unused_log_block(form: Format) -> bytes:
    return _block(form, 0, 1, 0, bytes(form.block_size - BLOCK_HEADER))


def file_block(form: Format, blocks: int) -> bytes:
    """Block 0 of a file of that many blocks."""
    start = form.pack("BB18xIII", 0, _kind(form), form.block_size, blocks - 1, 0x7A7B7C7D)
    return sealed(form, start + form.junk(form.block_size - len(start)), at=16)
