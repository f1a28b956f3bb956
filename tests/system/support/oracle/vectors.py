"""The change vectors of one transaction, but for the content of row operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate, batched

from tests.system.support.oracle.framing import NO_BLOCK, V19, Format, Vector
from tests.system.support.oracle.pieces import Operation, Step
from tests.system.support.oracle.tables import Address, Segment

ROW, INDEX, BARE_BEGIN = (11, 1), (10, 22), (5, 7)  # kinds of undo
UNDO_HEAD, UNDO_TAIL, UNDO_MIDDLE, UNDO_FIELD_GOES_ON, UNDO_BEGINS, UNDO_APPLIED = 1, 2, 0x100, 4, 8, 0x10
UPDATES, INSERTS, DELETES, CHANGES_CLUSTER_KEY = 1, 2, 4, 8  # statements
BLOCK_IMAGE = 8168
_NO_OBJECT = 0xFFFFFFFF


@dataclass(frozen=True, slots=True)
class Xid:
    segment: int
    slot: int
    sequence: int

    def __int__(self) -> int:
        return self.segment << 48 | self.slot << 32 | self.sequence


@dataclass(frozen=True, slots=True)
class UndoPlace:
    dba: int
    index: int  # in its block, from 1
    previous: int  # the index of the transaction's previous record there, or 0


def supplemental(form: Format, statement: int, flags: int, step: Step, row: Address | None) -> list[bytes]:
    extras = step.extras
    first = form.pack("BBH2xHH10x", statement, flags, len(extras), step.undo_start, step.redo_start)
    fields = [first + (form.pack("IH2x", *row) if row else b"")]
    if extras:
        fields.append(form.shorts([position + 1 for position in extras]))
        fields.append(form.shorts([0xFFFF if cell is None else len(cell) for cell in extras.values()]))
    return fields + [cell or b"" for cell in extras.values()]


def as_undo(operation: Operation) -> list[bytes]:
    header, *others = operation.fields
    return [header[:10] + bytes([header[10] | 0x20]) + header[11:], *others]


class Vectors:
    def __init__(self, form: Format, xid: Xid, container: int) -> None:
        self._form, self._xid, self._container = form, xid, container
        self._packed_xid = form.pack("HHI", xid.segment, xid.slot, xid.sequence)
        self._header_class = 15 + 2 * xid.segment
        self._header_dba = 3 << 22 | 128 + 16 * xid.segment
        self.block_data = b"\x01\x0d" + form.junk(6) + self._packed_xid + form.junk(8)

    def begin(self, *, is_link: bool = False) -> Vector:
        """A link only adds a block to the undo."""
        first = self._form.pack("H2xI24x", self._xid.slot, 0 if is_link else self._xid.sequence)
        return self._on_undo_header(2, [first])

    def login(self, user: str) -> Vector:
        fields = [self._form.junk(size) for size in (8, 0, 6, 4, 8, 0, 0)]
        return self._on_no_block(5, 20, [*fields, user.encode()])

    def end(self, time: datetime, *, is_rollback: bool) -> Vector:
        form, xid = self._form, self._xid
        fields = [
            form.pack("H2xI8xB3x", xid.slot, xid.sequence, 0x16 if is_rollback else 0x12),
            form.junk(16),
        ]
        if form.version >= V19:
            fields += form.junk(24), form.pack("I", int(time.replace(tzinfo=UTC).timestamp()))
        return self._on_undo_header(4, fields)

    def undo(
        self, kind: tuple[int, int], of: Segment, place: UndoPlace, flags: int, fields: list[bytes]
    ) -> Vector:
        """`fields` start with F3."""
        first = self._form.pack("8x8s2xBx", self._packed_xid, place.index)
        second = self._undo_header(kind, of, place, flags) + self._form.junk(52 if flags & UNDO_BEGINS else 0)
        return self._on_undo_block(1, [first, second, *fields], place.dba)

    def undo_applied(self, kind: tuple[int, int], of: Segment, place: UndoPlace) -> Vector:
        fields = [self._undo_header(kind, of, place, UNDO_APPLIED) + self._form.junk(4), self._form.junk(8)]
        return (
            self._on_undo_block(6, fields, place.dba) if place.previous else self._on_undo_header(11, fields)
        )

    def row(self, operation: Operation, of: Segment, fields: list[bytes]) -> Vector:
        return self._on_data(11, operation.code, [self.block_data, *fields], operation.dba, of)

    def index(self, of: Segment, entry: bytes, *, is_insert: bool) -> Vector:
        fields = [self.block_data, self._form.junk(6), *([entry, self._form.junk(6)] if is_insert else [])]
        return self._on_data(10, 2 if is_insert else 4, fields, 6 << 22 | 77, of)

    def ddl(self, command: int, owner: str, statement: str, of: int, kind: int = 1) -> list[Vector]:
        """A long statement comes in fragments."""
        form = self._form
        first, *others = (bytes(part) for part in batched(statement.encode(), 2000))

        def header(number: int) -> bytes:
            return form.pack("4x8sH2xHHH2x", self._packed_xid, command, kind, number, 1 + len(others))

        name, junk = owner.encode(), form.junk
        opening = [
            header(1),
            name,
            name,
            junk(12),
            junk(4),
            junk(2),
            junk(2),
            first + b"\0",
            name,
            junk(8),
            b"",
        ]
        fragments = [[*opening, form.pack("I8x", of)]]
        fragments += [[header(number), part + b"\0"] for number, part in enumerate(others, 2)]
        return [self._on_no_block(24, 1, fields) for fields in fragments]

    def table_block(self, of: Segment, dba: int, rows: Sequence[bytes], *, has_gap: bool) -> Vector:
        """Of a direct-path load. `rows` are packed."""
        form = self._form
        image = form.pack("B3xI8xHB5x8s64x", 1, of.data_object, 3, 0x32 if has_gap else 2, self._packed_xid)
        image += form.junk(8 if has_gap else 0)
        offsets = [BLOCK_IMAGE - len(image) - end for end in accumulate(map(len, rows))]
        image += form.pack("BBH10xHH", 0, 1, len(rows), 0, len(rows)) + form.shorts(offsets)
        content = b"".join(reversed(rows))
        assert len(image) + len(content) <= BLOCK_IMAGE
        image += form.junk(BLOCK_IMAGE - len(image) - len(content)) + content
        return self._on_data(19, 1, [image, b"\x06"], dba, of)

    def unlogged(self, of: Segment, dba: int) -> Vector:
        return self._on_data(19, 2, [self._form.pack("II", dba, 8)], dba, of)

    def lob_page(self, of: Segment, dba: int, lob_id: bytes, page: int, data: bytes) -> Vector:
        """Of a BasicFile."""
        image = self._form.pack("I10s10xI8x", of.data_object, lob_id, page) + data
        return self._on_data(19, 1, [image + self._form.junk(BLOCK_IMAGE - len(image)), b"\x28"], dba, of)

    def lob_block(self, of: Segment, dba: int, lob_id: bytes, owner: tuple[int, int], data: bytes) -> Vector:
        """Of a SecureFile. `owner` is the table's object and the column."""
        form, xid = self._form, self._packed_xid
        fields = [form.junk(12), form.pack("16x8sI4x", xid, of.data_object), form.pack("12x10s10x", lob_id)]
        return self._on_data(26, 6, [*fields, data, form.pack("4x8sI2xH20x", xid, *owner)], dba, of)

    def lob_write(self, lob_id: bytes, owner: tuple[int, int], amount: int) -> tuple[Vector, Vector]:
        """The markers that open and close it."""
        form, xid, (table, column) = self._form, self._packed_xid, owner
        opening = form.pack("I8s10sH8xII40x", 2, xid, lob_id, column, amount, table)
        closing = form.pack("8sI28x", xid, table)
        return (
            self._on_no_block(11, 17, [form.junk(16), b"\x01", opening, form.junk(8)]),
            self._on_no_block(11, 17, [form.junk(16), b"\x03", closing]),
        )

    def _undo_header(self, kind: tuple[int, int], of: Segment, place: UndoPlace, flags: int) -> bytes:
        where = of.object, of.data_object, 4
        return self._form.pack("III4xBBBBH2x", *where, *kind, self._xid.slot, place.previous, flags)

    def _on_undo_header(self, code: int, fields: list[bytes]) -> Vector:
        return Vector(5, code, fields, self._header_class, self._header_dba, _NO_OBJECT, 0, self._container)

    def _on_undo_block(self, code: int, fields: list[bytes], dba: int) -> Vector:
        return Vector(5, code, fields, self._header_class + 1, dba, _NO_OBJECT, 0, self._container)

    def _on_data(self, layer: int, code: int, fields: list[bytes], dba: int, of: Segment) -> Vector:
        return Vector(layer, code, fields, 1, dba, of.data_object, int(layer == 19), self._container)

    def _on_no_block(self, layer: int, code: int, fields: list[bytes]) -> Vector:
        return Vector(layer, code, fields, type=NO_BLOCK, container=self._container)
