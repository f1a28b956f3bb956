"""Redo that real servers wrote, taken apart. It is not in the repository."""

import json
import struct
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from tests.system.support.corpus import ROOT, corpus_folder
from tests.system.support.instance import Json
from tests.system.support.oracle.framing import (
    BLOCK_HEADER,
    LWN_HEADER,
    OPENS_LWN,
    RECORD_HEADER,
    V11,
    V12_1,
    V19,
    Format,
    Identity,
    LogHeader,
    Lwn,
    Record,
    Vector,
)


def folder(*names: str) -> Path:
    return corpus_folder("oracle", *names)


def names_in(kind: str) -> list[str]:
    """For the parameters of a test. Without a corpus there is one, which is skipped."""
    return sorted(path.name for path in folder(kind).iterdir()) if ROOT else ["absent"]


def json_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines() if line.startswith("{")]


def single_records(name: str) -> tuple[Format, list[bytes]]:
    scenario = json.loads((folder("records", name) / "records.json").read_text())
    version = V19 if scenario["vector_header_bytes"] == 32 else V11
    form = Format(version, "<" if scenario["byte_order"] == "little" else ">")
    return form, [bytes.fromhex(record["hex"]) for record in scenario["records"]]


def parse_record(form: Format, data: bytes) -> Record:
    """Leaves out the header of an LWN that it opens."""
    flags, high, low, sub_scn, uid = struct.unpack_from(form.order + "4xBxHIH2xI", data)
    body = data[LWN_HEADER if flags & OPENS_LWN else RECORD_HEADER :]
    return Record(high << 32 | low, sub_scn, body, uid, flags & ~OPENS_LWN)


def parse_vectors(form: Format, body: bytes) -> Iterator[Vector]:
    def shorts(count: int, at: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{form.order}{count}H", body, at)

    at, is_long = 0, form.version >= V12_1
    while at < len(body):
        layer, code, block_class, high, dba, kind, low = struct.unpack_from(
            form.order + "BBH2xHI9xBH", body, at
        )
        container = shorts(1, at + 24)[0] if is_long else 0
        at += 32 if is_long else 24
        [size] = shorts(1, at)
        lengths, fields = shorts(size // 2 - 1, at + 2), []
        at += size + -size % 4
        for length in lengths:
            fields.append(body[at : at + length])
            at += length + -length % 4
        yield Vector(layer, code, fields, block_class, dba, high << 16 | low, kind, container)
    assert at == len(body)


def _time(packed: int) -> datetime:
    parts = []
    for unit in (60, 60, 24, 31, 12):
        packed, part = divmod(packed, unit)
        parts.append(part)
    second, minute, hour, day, month = parts
    return datetime(1988 + packed, month + 1, day + 1, hour, minute, second)


def parse_log(data: bytes) -> tuple[Format, Identity, LogHeader, list[Lwn]]:
    """A little-endian one, with SCNs below 2^32 and LWNs of one part."""
    [size] = struct.unpack_from("<I", data, 20)
    sequence, version, database, name, activation, blocks, resetlogs, resetlogs_scn = struct.unpack_from(
        "<8xI8xII8s16xI100xIII", data, size
    )
    thread, first, first_time, after, next_time = struct.unpack_from("<H2xI4xII4xI", data, size + 176)
    form, lwns, block = Format(version, "<", size), [], 2
    while block < blocks:
        count, scn, next_scn, time = struct.unpack_from("<28xI8xI12xI4xI", data, block * size + BLOCK_HEADER)
        bodies = (data[at * size + BLOCK_HEADER : (at + 1) * size] for at in range(block, block + count))
        lwns.append(Lwn([list(_records(form, b"".join(bodies)))], scn, next_scn, _time(time)))
        block += count
    identity = Identity(database, name.rstrip(b"\0").decode(), activation, resetlogs, resetlogs_scn)
    header = LogHeader(thread, sequence, first, _time(first_time), after, _time(next_time), blocks)
    return form, identity, header, lwns


def _records(form: Format, stream: bytes) -> Iterator[Record]:
    at, room = 0, form.block_size - BLOCK_HEADER
    while at < len(stream):
        left = room - at % room
        length = int.from_bytes(stream[at : at + 4], "little") if left >= RECORD_HEADER else 0
        if length:
            yield parse_record(form, stream[at : at + length])
        at += length or left
