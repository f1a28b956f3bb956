"""The tests' redo writer makes the bytes that real servers made, wherever their meaning is known."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import pytest

from tests.system.support.oracle import corpus, pieces, vectors
from tests.system.support.oracle.framing import (
    HAS_CHANGES,
    LWN_HEADER,
    OPENS_LWN,
    RECORD_HEADER,
    Format,
    Record,
    Vector,
    file_block,
    sealed,
)
from tests.system.support.oracle.pieces import Operations
from tests.system.support.oracle.tables import Cells, Piece, Segment, Table
from tests.system.support.oracle.values import DATE, NUMBER, RowId, stored
from tests.system.support.oracle.vectors import UndoPlace, Vectors, Xid

LOGS = ["arch1_15_1224959854.dbf", "arch1_16_1224959854.dbf"]
TABLE = Table("APP", "T", 1, [])


def assert_writes(real: bytes, form: Format, write: Callable[[Format], bytes]) -> float:
    """Junk is what changes with the filler. Returns the share of the bytes that are not junk."""
    one, other = (write(replace(form, filler=filler * (1 << 14))) for filler in (b"\0", b"\xff"))
    assert len(one) == len(real)
    known = [at for at in range(len(real)) if one[at] == other[at]]
    assert [at for at in known if one[at] != real[at]] == []
    return len(known) / len(real)


def rewritten(form: Format, record: Record) -> Record:
    if not record.flags & HAS_CHANGES:
        return record
    return replace(
        record, body=b"".join(each.packed(form) for each in corpus.parse_vectors(form, record.body))
    )


def vectors_of(name: str) -> tuple[Format, list[list[Vector]]]:
    form, records = corpus.single_records(name)
    return form, [list(corpus.parse_vectors(form, corpus.parse_record(form, data).body)) for data in records]


@pytest.mark.parametrize("name", LOGS)
def test_a_real_log_is_written_again(name: str) -> None:
    data = (corpus.folder("logs", "free23-insert") / name).read_bytes()
    form, identity, header, lwns = corpus.parse_log(data)

    def without_checksums(blocks: list[bytes]) -> bytes:
        return b"".join([blocks[0][:16], blocks[0][18:], *(block[:14] + block[16:] for block in blocks[1:])])

    def write(form: Format) -> bytes:
        blocks = [file_block(form, header.blocks), header.block(form, identity)]
        for lwn in lwns:
            again = replace(lwn, parts=[[rewritten(form, record) for record in part] for part in lwn.parts])
            blocks += again.blocks(form, header.sequence, len(blocks))
        return without_checksums(blocks)

    blocks = [data[at : at + form.block_size] for at in range(0, len(data), form.block_size)]
    assert assert_writes(without_checksums(blocks), form, write) > 0.4
    assert [sealed(form, block, 14 if number else 16) for number, block in enumerate(blocks)] == blocks


@pytest.mark.parametrize("name", corpus.names_in("records"))
def test_real_records_are_written_again(name: str) -> None:
    form, records = corpus.single_records(name)
    for data in records:
        record = corpus.parse_record(form, data)
        lwn_header = data[RECORD_HEADER:LWN_HEADER] if data[4] & OPENS_LWN else b""
        share = assert_writes(data, form, lambda form: rewritten(form, record).packed(form, lwn_header))  # noqa: B023
        assert share > 0.6


def test_the_real_insert_is_written_again() -> None:
    form, _, _, lwns = corpus.parse_log((corpus.folder("logs", "free23-insert") / LOGS[0]).read_bytes())
    record = next(record for lwn in lwns for record in lwn.parts[0] if b"hello world" in record.body)
    begin, undo, insert, _ = corpus.parse_vectors(form, record.body)
    piece = Piece((insert.dba, 0), 0x2C, 0, (stored(NUMBER, 1), b"hello world"))

    def write(form: Format) -> bytes:
        [step] = Operations(form, TABLE).insert([piece])
        made = Vectors(form, Xid(10, 12, 572), 3)
        fields = [*vectors.as_undo(step.undo), *vectors.supplemental(form, vectors.INSERTS, 0x1C, step, None)]
        place, flags = UndoPlace(undo.dba, 0x23, 0), 0xC00 | vectors.UNDO_BEGINS
        own = made.undo(vectors.ROW, Segment(72726, 72726), place, flags, fields)
        assert (made.begin().block_class, own.block_class) == (begin.block_class, undo.block_class)
        first, second, *others = own.fields
        header, *values = step.redo.fields
        return b"".join([*made.begin().fields, first, second[:8], second[12:], *others, header[:45], *values])

    first, second, _, *others = undo.fields
    _, header, *values = insert.fields
    assert_writes(
        b"".join([begin.fields[0], first, second[:8], second[12:], *others, header[:45], *values]),
        form,
        write,
    )


def test_a_wide_row_is_cut_into_the_real_pieces() -> None:
    form, records = vectors_of("insert-two-pieces")
    last, head = (insert for _, insert in records)
    cells: Cells = tuple(field or None for field in head.fields[2:] + last.fields[2:])
    layout = pieces.laid_out(TABLE, Segment(1, 1), cells)
    layout = replace(layout[0], address=(head.dba, 1)), replace(layout[1], address=(last.dba, 0))
    steps = Operations(form, TABLE).insert(layout)
    for step, (undo, insert) in zip(steps, records, strict=True):
        assert step.redo.fields[1:] == insert.fields[2:]
        assert form.shorts([step.redo_start]) == undo.fields[4][8:10]
        # The flags and the count, and then the size, the slot and the null bitmap.
        ours, real = step.redo.fields[0], insert.fields[1]
        end = 45 + (len(insert.fields) - 2) // 8
        assert (ours[16], ours[18], ours[40:44], ours[45:end]) == (
            real[16],
            real[18],
            real[40:44],
            real[45:end],
        )


def test_values_have_their_known_bytes() -> None:
    numbers = {0: "80", 1: "c102", 7521: "c24c16", -1: "3e6466", 72726: "c3081c1b", Decimal("0.5"): "c033"}
    assert {number: stored(NUMBER, number).hex() for number in numbers} == numbers
    assert stored(DATE, datetime(1981, 2, 22)).hex() == "77b50216010101"
    assert RowId.parse("AAAqrLABaAAKF+wAAG") == RowId(174795, 0x16A85FB0, 6)
    assert str(RowId(174795, 0x16A85FB0, 6)) == "AAAqrLABaAAKF+wAAG"
