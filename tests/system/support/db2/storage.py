"""Lays rows out, and gives the records that put them on pages and take them off."""

from collections.abc import Sequence
from random import Random
from typing import Any

from tests.system.support.db2 import records, rows
from tests.system.support.db2.records import Record, Records
from tests.system.support.db2.tables import Place, Row, Table, TableId
from tests.system.support.db2.values import XML

INLINE_BYTES = 200  # a longer LOB is out of the row
STRING_BYTES = 2000  # and so is a longer VARCHAR
_PIECE_BYTES = 32768


class Storage:
    """`variety` is the chance of each form of record that is not the usual one."""

    def __init__(self, make: Records, random: Random, variety: float) -> None:
        self._make, self._order, self._random, self._variety = make, make.order, random, variety

    def row(
        self,
        table: Table,
        place: Place,
        values: tuple[Any, ...],
        old: Row | None = None,
        away: Place | None = None,
    ) -> Row:
        """A value that is out of the row keeps the descriptor that it has in `old` if it has not changed."""
        descriptors = {}
        for number, (column, value) in enumerate(zip(table.columns, values, strict=True)):
            assert value is not None or column.is_nullable, f"{column.name} is NOT NULL"
            if value is None or not column.type.is_varying:
                continue
            if old and number in old.descriptors and old.values[number] == value:
                descriptors[number] = old.descriptors[number]
            elif column.type.is_lob:
                if len(column.type.encode(value)) > INLINE_BYTES:
                    descriptors[number] = self._descriptor(0x49, 60)
            elif column.type == XML or column.type.is_long:
                descriptors[number] = self._descriptor(0x58, 80 if column.type == XML else 34)
            elif len(column.type.encode(value)) > STRING_BYTES:
                descriptors[number] = self._descriptor(0x12, 24)
        if table.has_value_compression:
            base = 8 * (table.id.number % 2)
            image = rows.compressed(self._order, table.columns, values, descriptors, base)
        else:
            image = rows.standard(self._order, table.columns, values, descriptors)
        outer = (0xC4 if away else 0) | 0x10 * self._is_unusual()
        return Row(place, values, rows.with_outer_type(image, outer), descriptors, away)

    def insert(self, table: Table, row: Row, flags: int = 0) -> list[Record]:
        return [*self._out_of_row(table, row.place.part, None, row), self._put(table, row, flags)]

    def delete(self, table: Table, row: Row, flags: int = 0) -> list[Record]:
        steps = [self._take(table, row, flags)]
        if row.away:
            steps.append(self._make.delete(row.place, self._home(row), flags))
        return self._out_of_row(table, row.place.part, row, None) + self._in_any_order(steps)

    def update(self, table: Table, old: Row, new: Row, appended: Sequence[int] = ()) -> list[Record]:
        flags = 3 * table.has_row_compression
        if old.away == new.away:
            steps = [self._make.update(new.away or new.place, old.image, new.image, flags)]
        else:
            steps = [self._put(table, new)] if new.away else []
            steps.append(self._make.update(new.place, self._home(old), self._home(new), flags))
            steps += [self._take(table, old)] if old.away else []
        return self._out_of_row(table, new.place.part, old, new, appended) + self._in_any_order(steps)

    def _is_unusual(self) -> bool:
        return self._random.random() < self._variety

    def _in_any_order(self, steps: list[Record]) -> list[Record]:
        return self._random.sample(steps, len(steps)) if self._variety else steps

    def _descriptor(self, first: int, size: int) -> bytes:
        return bytes([first]) + self._random.randbytes(size - 1)

    def _home(self, row: Row) -> bytes:
        return rows.pointer(self._order, 0x42 | row.image[0] & 0x10, row.away.rid) if row.away else row.image

    def _put(self, table: Table, row: Row, flags: int = 0) -> Record:
        flags |= 2 * table.has_row_compression
        return self._make.insert(row.away or row.place, row.image, flags, on_empty_page=self._is_unusual())

    def _take(self, table: Table, row: Row, flags: int = 0) -> Record:
        flags |= table.has_row_compression
        return self._make.delete(row.away or row.place, row.image, flags, on_empty_page=self._is_unusual())

    def _pieces(self, data: bytes) -> list[bytes]:
        size = self._random.randint(len(data) // 5 + 1, len(data)) if self._is_unusual() else _PIECE_BYTES
        size = min(size, _PIECE_BYTES)
        return [data[at : at + size] for at in range(0, len(data), size)]

    def _out_of_row(
        self, table: Table, part: TableId, old: Row | None, new: Row | None, appended: Sequence[int] = ()
    ) -> list[Record]:
        before, after = (row.descriptors if row else {} for row in (old, new))
        if not before and not after:
            return []
        cause = records.BY_UPDATE if old and new else records.BY_INSERT if new else records.BY_DELETE
        old_data, new_data = (
            {at: table.columns[at].type.encode(row.values[at]) for at in row.descriptors} if row else {}
            for row in (old, new)
        )
        make, steps = self._make, []
        strings = [at for at in after if table.columns[at].type.name.startswith("VAR")]
        for number, column in enumerate(table.columns):
            is_kept = before.get(number) == after.get(number)
            data = b"" if is_kept else new_data.get(number, b"")
            if column.type == XML:
                steps += [make.xml(part, number, piece) for piece in self._pieces(data)] if data else []
            elif column.type.is_long:
                steps += [make.long_field(part, data)] if data else []
            elif column.type.is_lob and number in appended and number in before:
                added = data[len(old_data[number]) :]
                steps.append(make.lob(part, records.LOB_DATA, records.BY_APPEND, number, added))
            elif column.type.is_lob:
                if number in before:
                    operation = records.LOB_KEPT if is_kept else records.LOB_DELETED
                    steps.append(make.lob(part, operation, cause, number, old_data[number]))
                operation = records.LOB_DATA if column.is_logged else records.LOB_LENGTH_ONLY
                if data:
                    steps += [make.lob(part, operation, cause, number, piece) for piece in self._pieces(data)]
        if strings and all(before.get(at) == after[at] for at in strings) and self._is_unusual():
            steps.append(make.lob(part, records.LOB_KEPT, cause, records.ALL_STRINGS))
        elif strings:
            whole = make.strings([new_data[at] if at in strings else b"" for at in range(len(table.columns))])
            steps += [
                make.lob(part, records.LOB_DATA, cause, records.ALL_STRINGS, piece)
                for piece in self._pieces(whole)
            ]
        return [make.out_of_row_start(part), *steps] if steps else []
