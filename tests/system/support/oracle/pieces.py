"""How a row lies in pieces, and the row operations (layer 11) that insert, change and delete them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from tests.system.support.oracle.framing import V12_2, Format
from tests.system.support.oracle.tables import Address, Cells, Piece, Segment, Table

CLUSTER_KEY, MEMBER, HEAD, FIRST, LAST, CONTINUED, CONTINUES = 0x80, 0x40, 0x20, 0x08, 0x04, 0x02, 0x01
INSERT, DELETE, LOCK, UPDATE, OVERWRITE, REPOINT = 2, 3, 4, 5, 6, 8
INSERT_MANY, DELETE_MANY, NO_CHANGE = 11, 12, 16
MOST_COLUMNS = 255


@dataclass(slots=True)
class Operation:
    code: int
    dba: int
    fields: list[bytes]  # the row header, and what follows it


@dataclass(slots=True)
class Step:
    """One record of a row change. Positions count from 1, and 0 is none."""

    redo: Operation
    undo: Operation
    undo_start: int = 0
    redo_start: int = 0
    in_undo: Collection[int] = ()  # positions from 0
    extras: dict[int, bytes | None] = field(default_factory=dict)  # by position from 0
    flags: int = 0  # of the supplemental data


def trimmed(cells: Cells) -> Cells:
    """A row does not store the NULLs at its end."""
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell is not None), default=0)]


def size_of(cells: Cells) -> int:
    return 3 + sum(1 if cell is None else len(cell) + (1 if len(cell) <= 250 else 3) for cell in cells)


def laid_out(table: Table, segment: Segment, cells: Cells, head: Address | None = None) -> tuple[Piece, ...]:
    """Pieces are filled from the row's end, so the head has what is left over."""
    cells = trimmed(cells)[table.cluster_columns :]
    parts: list[tuple[int, int, Cells]] = [(0, 0, cells)]
    if len(cells) > MOST_COLUMNS or size_of(cells) > table.piece_bytes:
        parts = _chained(cells, table.piece_bytes)
    pieces = []
    for index, (flags, start, part) in enumerate(parts):
        flags |= (HEAD | FIRST if index == 0 else 0) | (LAST if index == len(parts) - 1 else 0)
        address = head if head and index == 0 else segment.new_address()
        member = MEMBER if table.cluster_columns else 0
        pieces.append(Piece(address, flags | member, start + table.cluster_columns, part))
    return tuple(pieces)


def _chained(cells: Cells, limit: int) -> list[tuple[int, int, Cells]]:
    rest, flags = list(cells), 0
    parts: list[tuple[int, int, Cells]] = []
    while rest:
        part: list[bytes | None] = []
        room = limit
        while rest and len(part) < MOST_COLUMNS and len(rest[-1] or b"") + 3 <= room:
            room -= len(rest[-1] or b"") + 3
            part.insert(0, rest.pop())
        is_split = bool(rest) and len(part) < MOST_COLUMNS and room > limit // 4 + 3
        if is_split:
            cell = rest[-1] or b""
            part.insert(0, cell[3 - room :])
            rest[-1] = cell[: 3 - room]
        parts.insert(0, (flags | (CONTINUED if is_split else 0), len(rest) - is_split, tuple(part)))
        flags = CONTINUES if is_split else 0
    return parts


def migrated(table: Table, segment: Segment, cells: Cells, head: Address) -> tuple[Piece, ...]:
    first, *others = laid_out(table, segment, cells)
    return Piece(head, HEAD, 0, ()), replace(first, flags=first.flags & ~HEAD), *others


def _positions(piece: Piece) -> range:
    return range(piece.start, piece.start + len(piece.cells))


def _start(piece: Piece) -> int:
    return 0 if piece.flags == HEAD else piece.start + 1


class Operations:
    """For one table. With `omits_nulls`, the NULLs at the end of a list of values have no fields."""

    def __init__(self, form: Format, table: Table, *, omits_nulls: bool = False, packs: bool = False) -> None:
        self._form, self._table, self._omits_nulls, self._packs = form, table, omits_nulls, packs

    def insert(self, pieces: Sequence[Piece]) -> list[Step]:
        return [self._insert(pieces, index) for index in reversed(range(len(pieces)))]

    def delete(self, pieces: Sequence[Piece]) -> list[Step]:
        return [self._delete(pieces, index) for index in range(len(pieces))]

    def rewrite(self, old: Sequence[Piece], new: Sequence[Piece]) -> list[Step]:
        """Every piece but the head moves."""
        if old[0].flags == new[0].flags == HEAD:
            redo, undo = (self._repoint(old[0].address, pieces[1].address) for pieces in (new, old))
            return [*self.insert(new)[:-1], *self.delete(old)[1:], Step(redo, undo)]
        redo, undo = (self._whole(OVERWRITE, pieces, 0) for pieces in (new, old))
        head = Step(redo, undo, _start(old[0]), _start(new[0]), _positions(old[0]))
        return [*self.insert(new)[:-1], head, *self.delete(old)[1:]]

    def update(self, old: Piece, new: Piece, changed: Iterable[int]) -> Step:
        """`changed` has positions from 0. Where the piece gets shorter, the undo lists all that goes."""
        in_redo = in_undo = sorted(changed)
        if len(new.cells) < len(old.cells):
            in_undo = sorted({*in_redo, *_positions(old)[len(new.cells) :]}, reverse=True)
            in_redo = in_redo[::-1]
        redo, undo = self._update(new, old, in_redo), self._update(old, new, in_undo)
        return Step(redo, undo, in_undo[0] + 1, in_redo[0] + 1, in_undo)

    def lock(self, address: Address) -> Step:
        operation = self._operation(LOCK, address[0], self._form.pack("H2x", address[1]))
        return Step(operation, operation)

    def no_change(self, address: Address) -> Step:
        operation = self._operation(NO_CHANGE, address[0], b"")
        return Step(operation, operation)

    def many(self, code: int, pieces: Sequence[Piece]) -> Step:
        """Whole rows of one block."""
        form, dba, rows = self._form, pieces[0].address[0], [self.packed_row(piece) for piece in pieces]
        header = form.pack("2xBx", len(rows)) + form.shorts([piece.address[1] for piece in pieces])
        content = [form.shorts([len(row) for row in rows]), b"".join(rows)]
        insert = self._operation(INSERT_MANY, dba, header + form.junk(2), content)
        delete = self._operation(DELETE_MANY, dba, header + form.junk(2))
        return Step(insert, delete, 0, 1) if code == INSERT_MANY else Step(delete, insert, 1, 0)

    def packed_row(self, piece: Piece) -> bytes:
        scn = self._form.junk(8 if self._form.version >= V12_2 else 6) * self._table.row_dependencies
        return bytes([piece.flags, 1, len(piece.cells)]) + scn + self._packed(piece.cells)

    def _packed(self, cells: Cells) -> bytes:
        def length(cell: bytes) -> bytes:
            return bytes([len(cell)]) if len(cell) <= 250 else self._form.pack("BH", 0xFE, len(cell))

        return b"".join(b"\xff" if cell is None else length(cell) + cell for cell in cells)

    def _insert(self, pieces: Sequence[Piece], index: int) -> Step:
        piece = pieces[index]
        return Step(self._whole(INSERT, pieces, index), self._removal(piece), 0, _start(piece))

    def _delete(self, pieces: Sequence[Piece], index: int) -> Step:
        piece = pieces[index]
        return Step(
            self._removal(piece), self._whole(INSERT, pieces, index), _start(piece), 0, _positions(piece)
        )

    def _operation(
        self, code: int, dba: int, rest: bytes, after: Iterable[bytes] = (), flags: int = 1
    ) -> Operation:
        has_scn = self._table.row_dependencies and code <= OVERWRITE
        marks = 0x40 if has_scn or (self._table.row_dependencies and code == INSERT_MANY) else 0
        fields = [self._form.pack("I6xBB4x", dba, code | marks, flags) + rest, *after]
        return Operation(code, dba, [*fields, self._form.junk(8)] if has_scn else fields)

    def _values(self, cells: Cells) -> tuple[bytes, list[bytes]]:
        """The null bitmap, which has junk past its end, and the fields."""
        size = (len(cells) + 7) // 8
        nulls = sum(1 << at for at, cell in enumerate(cells) if cell is None) | 0xA5 << len(cells)
        fields = [cell or b"" for cell in (trimmed(cells) if self._omits_nulls else cells)]
        return (nulls & (1 << 8 * size) - 1).to_bytes(size, "little"), fields

    def _whole(self, code: int, pieces: Sequence[Piece], index: int) -> Operation:
        piece, (dba, slot) = pieces[index], pieces[index].address
        form, is_migrated = self._form, piece.flags & (HEAD | FIRST) == FIRST
        head = form.pack("IH", *pieces[0].address) if is_migrated else form.junk(6)
        following = form.junk(6) if piece.flags & LAST else form.pack("IH", *pieces[index + 1].address)
        nulls, values = self._values(piece.cells)
        size = size_of(piece.cells) + 6 * is_migrated + 6 * (not piece.flags & LAST)
        rest = form.pack("BxBx6s2x6s6xHHx", piece.flags, len(piece.cells), head, following, size, slot)
        return self._operation(code, dba, rest + nulls + form.junk(3), values)

    def _removal(self, piece: Piece) -> Operation:
        return self._operation(DELETE, piece.address[0], self._form.pack("H2x", piece.address[1]))

    def _repoint(self, address: Address, to: Address) -> Operation:
        return self._operation(REPOINT, address[0], self._form.pack("IH2xH6x", *to, address[1]))

    def _update(self, piece: Piece, other: Piece, positions: list[int]) -> Operation:
        numbers = [position - piece.start for position in positions]
        cells = tuple(piece.cells[number] if number < len(piece.cells) else None for number in numbers)
        nulls, values = self._values(cells)
        is_packed = self._packs and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        rest = self._form.pack("B3xHBB2x", piece.flags, piece.address[1], len(other.cells), len(numbers))
        after = [self._form.shorts(numbers), *([self._packed(cells)] if is_packed else values)]
        header = rest + nulls + self._form.junk(2)
        return self._operation(UPDATE, piece.address[0], header, after, 0x81 if is_packed else 1)
