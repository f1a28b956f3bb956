"""A transaction of the model database: it changes rows, and writes the log as it goes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from tests.system.support.db2 import records
from tests.system.support.db2.log import Lri
from tests.system.support.db2.records import Record
from tests.system.support.db2.tables import Column, Place, Row, Table, Values

if TYPE_CHECKING:
    from tests.system.support.db2.database import Database


class Locked(Exception):
    """A real writer would wait here. Nothing has been changed."""


@dataclass(frozen=True)
class Change:
    """`unlogged` names the values of `before`, and those kept in `after`, that are out of the row."""

    op: str
    table: str
    columns: Sequence[Column]
    before: Values | None = None
    after: Values | None = None
    unlogged: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Commit:
    lri: Lri
    transaction: int
    seconds: int | None
    changes: list[Change]


@dataclass(frozen=True)
class _Statement:
    compensations: list[tuple[int, bytes]]  # with the LSO of what each undoes
    is_shown: bool
    changes: Sequence[Change]
    revert: Callable[[], None]


class Transaction:
    """As a context manager it commits at the end. A Row stands for the row as `table.current` has it."""

    def __init__(self, database: "Database", number: int) -> None:
        self.number, self.has_ddl = number, False
        self.tables: set[Table] = set()  # that it has written
        self.unlogged: set[Table] = set()  # NOT LOGGED INITIALLY
        self._database, self._storage = database, database.storage
        self._id = number.to_bytes(6, "big")
        self._previous, self._is_shown = 0, False
        self._statements: list[_Statement] = []
        self._held: list[tuple[Table, Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.rollback() if kind else self.commit()

    def may_write(self, table: Table) -> bool:
        if any(other.has_ddl and table in other.tables for other in self._database.open if other is not self):
            return False
        return table in self.tables or not table.sharers

    def may_hold(self, table: Table, place_or_key: Any) -> bool:
        return table.owners.get(place_or_key, self) is self

    def find(self, table: Table, **values: Any) -> Row:
        """The first row that has these values."""
        return next(row for row in table.current.values() if values.items() <= table.named(row).items())

    def insert(self, table: Table, values: Values) -> Row:
        """A column that is not named takes its default."""
        row = self._new_row(table, values)
        self._apply(table, [(None, row)], self._storage.insert(table, row))
        return row

    def insert_many(self, table: Table, many: Iterable[Values]) -> None:
        """In one record, so the rows must be of one partition and have nothing out of the row."""
        rows = [self._new_row(table, values) for values in many]
        assert not any(row.descriptors or row.place.part != rows[0].place.part for row in rows)
        record = self._database.records.insert_many([(row.place, row.image) for row in rows])
        self._apply(table, [(None, row) for row in rows], [record])

    def update(self, table: Table, row: Row, values: Values, *, move: str = "", appends: bool = False) -> Row:
        """`move` takes the row "away" to a new overflow slot, or "home". A LOB that `appends` has grown."""
        self.enter(table)
        new_values = self._ordered(table, table.named(row) | values)
        if (part := table.part_of(new_values)) != row.place.part:
            new = self._storage.row(table, table.allocate(part), new_values)
            steps = self._storage.delete(table, row, records.MOVED)
            self._apply(
                table, [(row, None), (None, new)], steps + self._storage.insert(table, new, records.MOVED)
            )
            return new
        away = table.allocate(part) if move == "away" else None if move == "home" else row.away
        new = self._storage.row(table, row.place, new_values, row, away)
        appended = [at for at, column in enumerate(table.columns) if appends and column.name in values]
        self._apply(table, [(row, new)], self._storage.update(table, row, new, appended))
        return new

    def delete(self, table: Table, row: Row) -> None:
        self.enter(table)
        self._apply(table, [(row, None)], self._storage.delete(table, row))

    @contextmanager
    def subtransaction(self, *, is_named_first: bool) -> Iterator[None]:
        """What is written meanwhile has an id of its own, which a record of the parent names."""
        parent, child = self._id, self._database.new_number().to_bytes(6, "big")
        if is_named_first:
            self._write(records.SUBTRANSACTION, child)
        self._id = child
        try:
            yield
        finally:
            self._id = parent
            if not is_named_first:
                self._write(records.SUBTRANSACTION, child)

    def savepoint(self) -> int:
        return len(self._statements)

    def rollback_to(self, savepoint: int) -> None:
        while len(self._statements) > savepoint:
            statement = self._statements.pop()
            for lso, body in reversed(statement.compensations):
                self._write(records.COMPENSATION, body, undone=lso, is_shown=statement.is_shown)
            statement.revert()

    def prepare(self, kind: int = records.PREPARES[1]) -> None:
        self._write(kind, self._database.records.commit(self._database.seconds), is_shown=self._is_shown)

    def rollback(self, kind: int = records.ABORTS[0]) -> None:
        self.rollback_to(0)
        self._end(kind, self._database.records.user())

    def commit(self, kind: int = records.COMMITS[0]) -> Commit:
        database = self._database
        seconds = None if kind == records.UNTIMED_COMMIT else database.seconds
        changes = [change for statement in self._statements for change in statement.changes]
        commit = Commit(database.log.end, self.number, seconds, changes)
        database.commits.append(commit)
        for table, place in self._held:
            if isinstance(place, Place) and place in table.current:
                table.committed[place] = table.current[place]
            elif isinstance(place, Place):
                table.committed.pop(place, None)
        self._end(kind, database.records.commit(seconds) if seconds else bytes(16))
        return commit

    def enter(self, table: Table) -> None:
        """Becomes one of the table's writers."""
        if not self.may_write(table):
            raise Locked(table.full_name)
        self.tables.add(table)
        table.writers.add(self)

    def log(
        self,
        table: Table,
        steps: Iterable[Record],
        changes: Sequence[Change] = (),
        revert: Callable[[], None] = lambda: None,
    ) -> None:
        """Writes a statement's records. The filter hides those of a table without DATA CAPTURE."""
        is_shown, compensations = table.is_captured and table not in self.unlogged, []
        for step in steps:
            lso = self._write(
                step.type, step.body, is_shown=is_shown, is_compressed=table.has_row_compression
            )
            if step.undo:
                compensations.append((lso, step.undo))
        self._statements.append(_Statement(compensations, is_shown, changes if is_shown else (), revert))

    def _write(self, kind: int, body: bytes, *, is_shown: bool = True, **options: Any) -> int:
        log = self._database.log
        self._previous = log.write(kind, self._id, body, self._previous, is_shown=is_shown, **options)
        self._is_shown |= is_shown
        return self._previous

    def _end(self, kind: int, body: bytes) -> None:
        if self._previous:
            self._write(kind, body, is_shown=self._is_shown)
            self._database.log.flush()
        for table, held in self._held:
            del table.owners[held]
            if isinstance(held, Place) and held not in table.current and held.part in table.parts:
                table.free.append(held)
        for table in self.tables:
            table.writers.remove(self)
        self._database.open.remove(self)
        self._database.seconds += self.number % 2

    @staticmethod
    def _ordered(table: Table, values: Values) -> tuple[Any, ...]:
        assert values.keys() <= {column.name for column in table.columns}
        return tuple(column.type.padded(values.get(column.name, column.default)) for column in table.columns)

    def _new_row(self, table: Table, values: Values) -> Row:
        self.enter(table)
        ordered = self._ordered(table, values)
        return self._storage.row(table, table.allocate(table.part_of(ordered)), ordered)

    def _apply(self, table: Table, pairs: list[tuple[Row | None, Row | None]], steps: list[Record]) -> None:
        rows = [row for pair in pairs for row in pair if row]
        needed = [row.place for row in rows] + [table.key_of(table.named(row)) for row in rows if table.key]
        if not all(self.may_hold(table, held) for held in needed):
            raise Locked(f"a row of {table.full_name}")
        for held in needed:
            if held not in table.owners:
                table.owners[held] = self
                self._held.append((table, held))

        def replace(old: Row | None, new: Row | None) -> None:
            if new:
                table.current[new.place] = new
            elif old:
                del table.current[old.place]

        def revert() -> None:
            for old, new in reversed(pairs):
                replace(new, old)

        for old, new in pairs:
            assert not old or table.current[old.place] == old, "the row has changed since"
            replace(old, new)
        self.log(table, steps, [_change_of(table, old, new) for old, new in pairs], revert)


def _change_of(table: Table, old: Row | None, new: Row | None) -> Change:
    before, after = (table.named(row) if row else None for row in (old, new))
    unlogged = frozenset(table.columns[at].name for at in (old.descriptors if old else ()))
    op = "update" if old and new else "insert" if new else "delete"
    return Change(op, table.full_name, table.columns, before, after, unlogged)
