"""A transaction of the model database. It changes the tables, and logs as Oracle would."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Flag, auto
from itertools import batched, groupby
from random import Random

from tests.system.support.oracle import lobs, pieces, vectors
from tests.system.support.oracle.journal import Journal
from tests.system.support.oracle.pieces import Operations, Step
from tests.system.support.oracle.tables import Cells, Column, Logging, Piece, Row, Segment, Table, Values
from tests.system.support.oracle.values import RowId, stored
from tests.system.support.oracle.vectors import Xid


class Style(Flag):
    """Ways in which Oracle may log one and the same change. A change ignores those that do not fit it."""

    PLAIN = 0
    OMITS_NULLS = auto()  # the NULLs at the end of a list have no fields
    PACKED = auto()  # an update's values are in one field
    SPLIT_UNDO = auto()
    LOCKS_FIRST = auto()  # 11.4 opens an update
    EXTRAS_FIRST = auto()  # the supplemental columns are in an 11.16 before the change
    EXTRAS_LAST = auto()  # or in one after it, or in two
    SPLIT_EXTRA = auto()  # with EXTRAS_LAST: one value lies in both
    OVERWRITES = auto()  # an update writes the whole row again
    MIGRATES = auto()  # and moves it, leaving its head
    LOBS_LATER = auto()  # an insert has empty LOBs, which an update fills


@dataclass(frozen=True, slots=True)
class Change:
    """With whole rows. `logged` names the columns of an update whose old values the log holds."""

    op: str
    table: str
    before: Values | None = None
    after: Values | None = None
    logged: frozenset[str] = frozenset()
    columns: Sequence[Column] = ()


@dataclass(frozen=True)
class Commit:
    scn: int
    xid: Xid
    time: datetime  # UTC
    changes: list[Change]


@dataclass(frozen=True, slots=True)
class _Edit:
    table: Table
    rowid: RowId
    old: Row | None
    new: Row | None
    logged: frozenset[str] = frozenset()
    only_lobs: bool = False


@dataclass(eq=False)
class Transaction:
    """A `style` of None is drawn at random, if the database is untidy. Values that are left out are NULL."""

    xid: Xid
    journal: Journal
    charset: int
    pick: Random
    on_end: Callable[["Transaction", Commit | None], None]
    _edits: list[_Edit] = field(default_factory=list)
    _locked: list[tuple[Table, RowId]] = field(default_factory=list)

    def insert(
        self, table: Table, values: Values, style: Style | None = None, partition: int | None = None
    ) -> RowId:
        style, segment = self._style(style), self._segment(table, partition)
        values = {column.name: None for column in table.visible()} | values
        later = {
            c.name: values[c.name] for c in table.visible() if c.type.is_lob and Style.LOBS_LATER in style
        }
        rowid, row = self._new_row(table, segment, values | dict.fromkeys(later, b""))
        if table.cluster_columns and table.name == "TAB$":
            key = Piece(
                segment.new_address(), pieces.CLUSTER_KEY | 0x2C, 0, row.cells[: table.cluster_columns]
            )
            steps = self._operations(table, style).insert([key])
            self.journal.row_change(segment, vectors.CHANGES_CLUSTER_KEY, steps, None)
        steps = self._operations(table, style).insert(row.pieces)
        steps[-1].extras = dict(enumerate(row.cells[: table.cluster_columns]))
        # Where it is given, the address is that of the piece that is written first.
        address = row.pieces[-1].address if len(steps) > 1 else None
        self._log(table, segment, vectors.INSERTS, steps, address, style)
        self._apply(_Edit(table, rowid, None, row))
        if later:
            self.update(table, rowid, later, Style.PLAIN)
        return rowid

    def update(self, table: Table, rowid: RowId, values: Values, style: Style | None = None) -> None:
        style, old = self._style(style), table.live[rowid]
        operations, head = self._operations(table, style), old.pieces[0].address
        cells, changed = self._cells(table, old.segment, values, old.cells, has_markers=not style)
        moves = bool(style & (Style.OVERWRITES | Style.MIGRATES)) and not table.cluster_columns
        if not moves and (layout := _changed_in_place(table, old, cells, changed)):
            steps = [
                operations.update(before, after, mine)
                for before, after in zip(old.pieces, layout, strict=True)
                if (mine := [position for position in changed if _holds(before, position)])
            ]
        else:
            is_migrated = Style.MIGRATES in style or old.pieces[0].flags == pieces.HEAD
            layout = (pieces.migrated if is_migrated else pieces.laid_out)(table, old.segment, cells, head)
            steps = operations.rewrite(old.pieces, layout)

        logged = _logged_columns(table)
        extras = {column.position - 1: old.cells[column.position - 1] for column in logged}
        for position in {position for step in steps for position in step.in_undo}:
            extras.pop(position, None)
        steps = _with_extras(steps, dict(sorted(extras.items())), style, lambda: operations.no_change(head))
        if Style.LOCKS_FIRST in style:
            steps.insert(0, operations.lock(head))
        has_address = len(old.pieces) > 1 or len(steps) > 1 or bool(extras)
        self._log(table, old.segment, vectors.UPDATES, steps, head if has_address else None, style)
        known = {position for step in steps for position in (*step.in_undo, *step.extras)}
        wanted = {*values, *(column.name for column in logged)}
        names = frozenset(c.name for c in table.visible() if c.name in wanted and c.position - 1 in known)
        only_lobs = all(table.column(name).type.is_lob for name in values)
        self._apply(
            _Edit(table, rowid, old, Row(old.segment, old.values | values, cells, layout), names, only_lobs)
        )

    def delete(self, table: Table, rowid: RowId, style: Style | None = None) -> None:
        style, old = self._style(style), table.live[rowid]
        operations, head = self._operations(table, style), old.pieces[0].address
        steps = operations.delete(old.pieces)
        steps[-1].extras = dict(enumerate(old.cells[: table.cluster_columns]))
        if Style.EXTRAS_LAST in style and table.key:
            steps.append(operations.no_change(head))
            position = table.column(table.key[0]).position - 1
            steps[-1].extras = {position: old.cells[position]}
        self._log(table, old.segment, vectors.DELETES, steps, head if len(steps) > 1 else None, style)
        self._apply(_Edit(table, rowid, old, None))

    def lock(self, table: Table, rowid: RowId) -> None:
        """SELECT FOR UPDATE"""
        row = table.live[rowid]
        step = self._operations(table, Style.PLAIN).lock(row.pieces[0].address)
        self._log(table, row.segment, vectors.UPDATES, [step], None, Style.PLAIN)
        self._hold(table, rowid)

    def insert_many(self, table: Table, rows: Iterable[Values], partition: int | None = None) -> list[RowId]:
        """By 11.11. Each row must fit one piece."""
        segment = self._segment(table, partition)
        made = [self._new_row(table, segment, values) for values in rows]
        self._log_many(table, pieces.INSERT_MANY, vectors.INSERTS, made)
        for rowid, row in made:
            self._apply(_Edit(table, rowid, None, row))
        return [rowid for rowid, _ in made]

    def delete_many(self, table: Table, rowids: Iterable[RowId]) -> None:
        """By 11.12. Each row must be in one piece."""
        rows = [(rowid, table.live[rowid]) for rowid in rowids]
        self._log_many(table, pieces.DELETE_MANY, vectors.DELETES, rows)
        for rowid, row in rows:
            self._apply(_Edit(table, rowid, row, None))

    def load(
        self, table: Table, rows: Iterable[Values], *, is_logged: bool = True, partition: int | None = None
    ) -> None:
        """By direct path, which no savepoint can undo. Each row must fit a tenth of a block."""
        segment, operations = self._segment(table, partition), self._operations(table, Style.PLAIN)
        for batch in batched(rows, 10):
            dba = segment.new_block()
            made = [self._new_row(table, segment, values) for values in batch]
            segment.new_block()
            packed = [operations.packed_row(_only(row.pieces)) for _, row in made]
            block = self.journal.vectors.table_block(segment, dba, packed, has_gap=self.pick.random() < 0.5)
            self.journal.write(block if is_logged else self.journal.vectors.unlogged(segment, dba))
            for rowid, row in made:
                self._apply(_Edit(table, rowid, None, row), has_indexes=False)

    def savepoint(self) -> tuple[int, int]:
        return len(self._edits), len(self.journal.undos)

    def roll_back_to(self, savepoint: tuple[int, int]) -> None:
        self.journal.roll_back_to(savepoint[1])
        while len(self._edits) > savepoint[0]:
            edit = self._edits.pop()
            _put(edit.table, edit.rowid, edit.old)

    def rollback(self) -> None:
        self.roll_back_to((0, 0))
        self._end(None, is_rollback=True)
        self.on_end(self, None)

    def commit(self, *, flush: bool = True, scn: int | None = None) -> Commit:
        """`scn` may be that of the commit just before, if that was on a lower thread and was not flushed."""
        self.journal.begin()
        time = self.journal.thread.next_write_time()
        commit = Commit(self._end(scn, is_rollback=False), self.xid, time, _changes(self._edits))
        for edit in self._edits:
            edit.table.history.append((commit.scn, edit.rowid, edit.new))
        self.on_end(self, commit)
        if flush:
            self.journal.thread.flush()
        return commit

    def _end(self, scn: int | None, *, is_rollback: bool) -> int:
        scn = scn or self.journal.thread.clock.tick()
        if self.journal.start_scn is not None:
            self.journal.end(scn, is_rollback=is_rollback)
        for table, rowid in self._locked:
            del table.locks[rowid]
        return scn

    def _style(self, style: Style | None) -> Style:
        if style is None and self.journal.thread.storage.is_untidy:
            return Style(sum(each.value for each in Style if self.pick.random() < 0.2))
        return style or Style.PLAIN

    def _segment(self, table: Table, partition: int | None) -> Segment:
        return self.pick.choice(table.segments) if partition is None else table.segments[partition]

    def _operations(self, table: Table, style: Style) -> Operations:
        omits_nulls, packs = Style.OMITS_NULLS in style, Style.PACKED in style
        return Operations(self.journal.form, table, omits_nulls=omits_nulls, packs=packs)

    def _new_row(self, table: Table, segment: Segment, values: Values) -> tuple[RowId, Row]:
        values = {column.name: None for column in table.visible()} | values
        cells, _ = self._cells(table, segment, values, (None,) * max(c.position for c in table.columns))
        layout = pieces.laid_out(table, segment, cells)
        return RowId(segment.data_object, *layout[0].address), Row(segment, values, cells, layout)

    def _cells(
        self, table: Table, segment: Segment, values: Values, old: Cells, *, has_markers: bool = False
    ) -> tuple[Cells, list[int]]:
        """With the positions that were set. Markers frame a LOB write that one plain update follows."""
        cells, changed = list(old), set()
        for column in table.columns:
            if column.name not in values:
                continue
            cell = stored(column.type, values[column.name], self.charset)
            assert cell != b"" or column.type.is_lob, "an empty value is NULL"
            if cell is not None and column.type.is_lob:
                cell = lobs.written(self.journal, segment, column, cell, self.pick, has_markers=has_markers)
            cells[column.position - 1] = cell
            changed.add(column.position - 1)
            if column.guard_bit is not None:
                at = next(each.position - 1 for each in table.columns if each.is_guard)
                bits = int.from_bytes(cells[at] or b"", "little") | 1 << column.guard_bit
                cells[at] = bits.to_bytes((bits.bit_length() + 7) // 8, "little")
                changed.add(at)
        return tuple(cells), sorted(changed)

    def _log(
        self,
        table: Table,
        segment: Segment,
        statement: int,
        steps: list[Step],
        row: tuple[int, int] | None,
        style: Style,
    ) -> None:
        splits = Style.SPLIT_UNDO in style
        self.journal.row_change(
            segment, statement, steps, row, splits_undo=splits, is_encrypted=table.is_encrypted
        )

    def _log_many(self, table: Table, code: int, statement: int, rows: list[tuple[RowId, Row]]) -> None:
        operations = self._operations(table, Style.PLAIN)
        for _, of_block in groupby(rows, lambda item: (item[0].data_object, item[0].dba)):
            for batch in batched((row for _, row in of_block), 8):
                step = operations.many(code, [_only(row.pieces) for row in batch])
                self.journal.row_change(batch[0].segment, self.pick.choice((statement, None)), [step], None)

    def _apply(self, edit: _Edit, *, has_indexes: bool = True) -> None:
        table = edit.table
        self._hold(table, edit.rowid)
        _put(table, edit.rowid, edit.new)
        self._edits.append(edit)
        is_whole = not (edit.old and edit.new)
        for number in range(bool(table.key) + table.indexes if has_indexes and is_whole else 0):
            index = 1_000_000 + 10 * table.object + number
            entry = self.journal.form.junk(12)
            self.journal.index_change(Segment(index, index), entry, is_insert=bool(edit.new))

    def _hold(self, table: Table, rowid: RowId) -> None:
        if rowid not in table.locks:
            table.locks[rowid] = self
            self._locked.append((table, rowid))
        assert table.locks[rowid] is self, "another transaction holds the row"


def _only(layout: Sequence[Piece]) -> Piece:
    [piece] = layout
    return piece


def _put(table: Table, rowid: RowId, row: Row | None) -> None:
    if row:
        table.live[rowid] = row
    else:
        del table.live[rowid]


def _logged_columns(table: Table) -> list[Column]:
    """No LOB or LONG is ever logged as an extra."""
    if table.logging is Logging.ALL or (table.logging is Logging.KEY and not table.key):
        return [
            c for c in table.columns if c.position and not (c.is_unused or c.type.is_lob or c.type.is_long)
        ]
    keys = table.key if table.logging is Logging.KEY else ()
    return [c for c in table.columns if c.name in keys or 0 < c.position <= table.cluster_columns]


def _holds(piece: Piece, position: int) -> bool:
    return piece.start <= position and (
        position < piece.start + len(piece.cells) or bool(piece.flags & pieces.LAST)
    )


def _changed_in_place(table: Table, old: Row, cells: Cells, changed: list[int]) -> tuple[Piece, ...] | None:
    """None if a piece would overflow or be left empty, or a changed value lies in two."""
    layout = []
    for piece in old.pieces:
        part = list(piece.cells)
        for position in (position for position in changed if _holds(piece, position)):
            if sum(_holds(each, position) for each in old.pieces) > 1:
                return None
            part += [None] * (position - piece.start + 1 - len(part))
            part[position - piece.start] = cells[position]
        if len(part) > pieces.MOST_COLUMNS:
            return None
        new = pieces.trimmed(tuple(part)) if piece.flags & pieces.LAST else tuple(part)
        if pieces.size_of(new) > table.piece_bytes + 3 or (piece.cells and not new):
            return None
        layout.append(replace(piece, cells=new))
    return tuple(layout)


def _with_extras(
    steps: list[Step], extras: dict[int, bytes | None], style: Style, no_change: Callable[[], Step]
) -> list[Step]:
    if not extras or (
        len(extras) <= pieces.MOST_COLUMNS and not style & (Style.EXTRAS_FIRST | Style.EXTRAS_LAST)
    ):
        steps[-1].extras = extras
        return steps
    size = min(pieces.MOST_COLUMNS, (len(extras) + 1) // 2 if Style.EXTRAS_LAST in style else len(extras))
    carriers = [replace(no_change(), extras=dict(batch)) for batch in batched(extras.items(), size)]
    position, cell = next(reversed(carriers[0].extras.items()))
    if Style.SPLIT_EXTRA in style and len(carriers) > 1 and cell and len(cell) > 1:
        carriers[0].extras[position], carriers[0].flags = cell[:1], pieces.CONTINUES
        carriers[1].extras, carriers[1].flags = {position: cell[1:]} | carriers[1].extras, pieces.CONTINUED
    return [*carriers, *steps] if Style.EXTRAS_FIRST in style else [*steps, *carriers]


def _changes(edits: list[_Edit]) -> list[Change]:
    """Of the users' tables. An update of only the LOBs of the row just inserted is part of that insert."""
    changes: list[Change] = []
    inserted = None
    for edit in edits:
        if edit.table.owner == "SYS":
            continue
        before, after = (row.values if row else None for row in (edit.old, edit.new))
        if edit.only_lobs and inserted == edit.rowid:
            changes[-1] = replace(changes[-1], after=after)
            continue
        op = "insert" if not edit.old else "update" if edit.new else "delete"
        changes.append(Change(op, edit.table.full_name, before, after, edit.logged, edit.table.columns))
        inserted = edit.rowid if op == "insert" else None
    return changes
