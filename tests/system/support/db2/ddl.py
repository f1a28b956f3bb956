"""DDL and utilities on the model database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any

from tests.system.support.db2.records import Record
from tests.system.support.db2.tables import Column, Table, TableId, Values
from tests.system.support.db2.transaction import Change, Locked, Transaction

if TYPE_CHECKING:
    from tests.system.support.db2.database import Database

_SPACE, _PARTITIONED_SPACE = 2, -6
_DATA_CAPTURE, _VALUE_COMPRESSION = 0x1, 0x800


class Ddl:
    """Each statement commits, unless it is made `within` a transaction. It raises Locked if it would wait."""

    def __init__(self, database: "Database") -> None:
        self._database, self._make = database, database.records
        self._transaction: Transaction | None = None

    @contextmanager
    def within(self, transaction: Transaction) -> Iterator[None]:
        self._transaction = transaction
        try:
            yield
        finally:
            self._transaction = None

    def create_table(
        self,
        name: str,
        columns: Iterable[Column],
        key: Sequence[str] = (),
        *,
        schema: str = "APP",
        partitions: int = 0,
        **options: Any,
    ) -> Table:
        """It takes the lowest id that is free. `options` are Table's, such as `is_captured`."""
        assert name not in self._database.tables
        parts = self._free_ids(_SPACE, 4, partitions or 1)
        own = self._free_ids(_PARTITIONED_SPACE, -32768, 1)[0] if partitions else parts[0]
        columns = [replace(column, is_nullable=False) if column.name in key else column for column in columns]
        table = Table(schema, name, own, self._database.timestamp(), columns, list(key), parts, **options)
        steps = self._on_objects(table, 101, 130) + self._on_parts(table, 128)
        with self._statement(table, "CREATE TABLE {} (...)", steps):
            self._database.tables[name] = table
        return table

    def drop_table(self, table: Table) -> None:
        with self._statement(table, "DROP TABLE {}", self._on_objects(table, 4, 5)):
            del self._database.tables[table.name]

    def rename_table(self, table: Table, name: str) -> None:
        with self._statement(table, f"RENAME TABLE {{}} TO {name}", self._on_parts(table, 122, 123)):
            self._database.tables[name] = self._database.tables.pop(table.name)
            table.name = name

    def add_column(self, table: Table, column: Column) -> None:
        """Rows keep their images."""
        text = f"ALTER TABLE {{}} ADD COLUMN {column.name} {column.type.name}"
        with self._statement(table, text, self._on_parts(table, 102, 104)):
            table.columns = [*table.columns, replace(column, is_added=True)]
            value = column.type.padded(column.default)
            for rows in (table.current, table.committed):
                rows.update({at: replace(row, values=(*row.values, value)) for at, row in rows.items()})

    def rename_column(self, table: Table, old: str, new: str) -> None:
        text = f"ALTER TABLE {{}} RENAME COLUMN {old} TO {new}"
        with self._statement(table, text, self._on_parts(table, 122, 123)):
            table.columns = [replace(each, name=new) if each.name == old else each for each in table.columns]
            table.key = [new if name == old else name for name in table.key]

    def alter_column(self, table: Table, name: str, **changes: Any) -> None:
        """`changes` are Column's. All but a longer varying type is followed by the REORG that it needs."""
        old = next(column for column in table.columns if column.name == name)
        new = replace(old, **changes)
        is_longer = old.type.is_varying and new == replace(
            old, type=replace(old.type, length=new.type.length)
        )
        steps = self._on_parts(table, *((116, 119) if old.type.is_lob else (113, 115)))
        steps += [] if is_longer else self._on_parts(table, 171, 172)
        rows = table.rows()
        with self._statement(table, f"ALTER TABLE {{}} ALTER COLUMN {name} SET ...", steps):
            table.columns = [new if column is old else column for column in table.columns]
        if not is_longer:
            self._reorganize(table, rows)

    def drop_column(self, table: Table, name: str) -> None:
        """With the REORG that it needs."""
        steps, rows = self._on_parts(table, 169, 170) + self._on_parts(table, 171, 172), table.rows()
        with self._statement(table, f"ALTER TABLE {{}} DROP COLUMN {name}", steps):
            table.columns = [column for column in table.columns if column.name != name]
        self._reorganize(table, rows)

    def set_key(self, table: Table, key: Sequence[str]) -> None:
        """The log shows only an index that is dropped, and one that is made."""
        steps = self._on_objects(table, 3) * bool(table.key) + self._on_objects(table, 2) * bool(key)
        with self._statement(table, "ALTER TABLE {} ... PRIMARY KEY", steps):
            table.key = list(key)
            table.keys_made += 1

    def create_index(self, table: Table) -> None:
        with self._statement(table, "CREATE INDEX I ON {} (...)", self._on_objects(table, 2)):
            pass

    def set_capture(self, table: Table, *, is_on: bool) -> None:
        steps = [self._make.attribute(part, _DATA_CAPTURE, is_on=is_on) for part in table.parts]
        text = f"ALTER TABLE {{}} DATA CAPTURE {'CHANGES' if is_on else 'NONE'}"
        with self._statement(table, text, steps, is_shown=True):
            table.is_captured = is_on

    def set_value_compression(self, table: Table, *, is_on: bool) -> None:
        """Rows keep their images."""
        steps = [self._make.attribute(part, _VALUE_COMPRESSION, is_on=is_on) for part in table.parts]
        with self._statement(table, "ALTER TABLE {} ... VALUE COMPRESSION", steps):
            table.has_value_compression = is_on

    def truncate(self, table: Table) -> None:
        change = Change("truncate", table.full_name, table.columns)
        with self._statement(table, "TRUNCATE TABLE {} IMMEDIATE", self._on_objects(table, 11), [change]):
            self._store(table, [])

    def reorg(self, table: Table) -> None:
        """Rows get new RIDs, and images with every column. A row change timestamp gets a value."""
        stamps = {
            column.name: self._database.timestamp() for column in table.columns if column.is_change_time
        }
        self._reorganize(table, [row | stamps for row in table.rows()])

    def load(self, table: Table, rows: Iterable[Values]) -> None:
        """Adds rows that are not logged."""
        with self._statement(table, "", [self._make.load(part) for part in table.parts]):
            self._store(table, [*table.rows(), *rows])

    def not_logged_initially(self, table: Table, transaction: Transaction) -> None:
        """What the transaction goes on to do to the table is not logged."""
        text = "ALTER TABLE {} ACTIVATE NOT LOGGED INITIALLY"
        with self.within(transaction), self._statement(table, text, self._on_objects(table, 12)):
            transaction.unlogged.add(table)

    def attach_partition(self, table: Table, rows: Iterable[Values] = ()) -> None:
        part = self._free_ids(_SPACE, 4, 1)[0]
        steps = [self._make.table_change(part, 137, 108)]
        with self._statement(table, "ALTER TABLE {} ATTACH PARTITION ...", steps):
            table.parts = [*table.parts, part]
            self._store(table, [*table.rows(), *rows])

    def detach_partition(self, table: Table) -> None:
        """The last, with its rows."""
        *rest, last = table.parts
        steps = [self._make.table_change(last, 137, 108)]
        with self._statement(table, "ALTER TABLE {} DETACH PARTITION ...", steps):
            table.parts = rest
            self._store(table, [table.named(row) for row in table.scan() if row.place.part != last])

    def _free_ids(self, space: int, first: int, wanted: int) -> list[TableId]:
        used = {each for table in self._database.tables.values() for each in (table.id, *table.parts)}
        free = (TableId(space, number) for number in count(first) if (space, number) not in used)
        return [next(free) for _ in range(wanted)]

    def _on_parts(self, table: Table, function: int, undo: int | None = None) -> list[Record]:
        return [self._make.table_change(part, function, undo) for part in table.parts]

    def _on_objects(self, table: Table, function: int, undo: int | None = None) -> list[Record]:
        return [self._make.object_change(part, function, undo) for part in table.parts]

    def _reorganize(self, table: Table, rows: list[Values]) -> None:
        with self._statement(table, "", self._on_objects(table, 35)):
            table.reorgs += 1
            self._store(table, rows)

    def _store(self, table: Table, rows: list[Values]) -> None:
        table.current, table.free, table.last_rid = {}, [], 3
        for named in rows:
            values = tuple(
                column.type.padded(named.get(column.name, column.default)) for column in table.columns
            )
            place = table.allocate(table.part_of(values))
            table.current[place] = self._database.storage.row(table, place, values)
        table.committed = dict(table.current)

    @contextmanager
    def _statement(
        self,
        table: Table,
        text: str,
        steps: list[Record],
        changes: Sequence[Change] = (),
        *,
        is_shown: bool = False,
    ) -> Iterator[None]:
        database = self._database
        if table.sharers or table.writers - {self._transaction}:
            raise Locked(table.full_name)
        transaction = self._transaction or database.begin()
        transaction.enter(table)
        transaction.has_ddl = True
        lasting = ("writers", "owners", "sharers", "free", "last_rid")
        saved = {name: copy(value) for name, value in vars(table).items() if name not in lasting}
        was_there = table.name in database.tables

        def revert() -> None:
            database.tables.pop(table.name, None)
            vars(table).update(saved)
            if was_there:
                database.tables[table.name] = table

        if text and database.logs_ddl:
            steps = [self._make.statement(table.id, table.schema, text.format(table.full_name)), *steps]
        table.is_captured |= is_shown
        transaction.log(table, steps, changes, revert)
        yield
        if text:
            table.altered = database.timestamp()
        if not self._transaction:
            transaction.commit()
