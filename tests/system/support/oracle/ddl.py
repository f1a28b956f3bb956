"""Schema changes of the model database. Each is one transaction: a 24.1 vector, and changes to SYS rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

from tests.system.support.oracle import pieces
from tests.system.support.oracle.catalog import KEYS, Catalog, Description
from tests.system.support.oracle.tables import Cells, Column, Logging, Row, Segment, Table, Values
from tests.system.support.oracle.transaction import Change, Style, Transaction
from tests.system.support.oracle.values import RowId, Type, raw

CREATE, DROP, ALTER, TRUNCATE = 1, 12, 15, 85


class Ddl:
    """No transaction may be open on the table. `thread` is where the next statements run."""

    def __init__(self, catalog: Catalog, begin: Callable[[int], Transaction]) -> None:
        self.thread = 1
        self.tables: list[Table] = list(catalog.described)  # dropped ones too
        self._catalog, self._begin = catalog, begin
        self._objects = count(80_000)

    def create_table(
        self,
        name: str,
        columns: Sequence[Column],
        key: Sequence[str] = (),
        *,
        owner: str = "APP",
        partitions: int = 0,
        subpartitions: int = 0,
        rows: Iterable[Values] = (),
        segment: Segment | None = None,
        **options: Any,
    ) -> Table:
        """`options` are fields of Table. With `rows` it is CREATE TABLE AS SELECT. `segment` sets its ids."""
        if owner not in self._catalog.users:
            self._create_user(owner)
        stored = sorted((c for c in columns if not c.is_virtual), key=lambda column: column.type.is_long)
        placed = [c if c.is_virtual else replace(c, position=stored.index(c) + 1) for c in columns]
        segment = segment or self._new_segment()
        table = Table(owner, name, segment.object, placed, tuple(key), is_dropped=True, **options)
        with self._statement(table, CREATE, f"CREATE TABLE {name} (...)") as transaction:
            table.is_dropped, table.key_constraint = False, next(self._objects)
            for _ in range(partitions):
                parent = next(self._objects) if subpartitions else None
                table.segments += [self._new_segment(parent) for _ in range(subpartitions or 1)]
            table.segments = table.segments or [segment]
            self._add_lob_segments(table)
            transaction.load(table, rows)
        self.tables.append(table)
        return table

    def drop_table(self, table: Table, *, purge: bool = True) -> None:
        with self._statement(table, DROP, f"DROP TABLE {table.name}" + " PURGE" * purge):
            table.is_dropped = purge
            table.name = table.name if purge else f"BIN${table.object}==$0"
        table.is_dropped = True

    def rename_table(self, table: Table, name: str) -> None:
        with self._alter(table, f"RENAME TO {name}"):
            table.name = name

    def add_column(self, table: Table, column: Column, default: Any = None) -> None:
        """The rows that are there do not store the default."""
        with self._alter(table, f"ADD ({column.name} ...)"):
            added = [replace(column, implied=default)]
            if default is not None and column.nullable:
                added[0] = replace(added[0], guard_bit=sum(c.guard_bit is not None for c in table.columns))
                if not any(each.is_guard for each in table.columns):
                    added.insert(0, Column(f"SYS_NC{len(table.columns) + 1:05}$", raw(126), is_guard=True))
            width = max(each.position for each in table.columns)
            table.columns = table.columns + [replace(c, position=at) for at, c in enumerate(added, width + 1)]
            self._add_lob_segments(table)
            _restate(
                table,
                lambda values: values | {column.name: default},
                lambda cells: cells + (None,) * len(added),
            )

    def rename_column(self, table: Table, old: str, new: str) -> None:
        with self._alter(table, f"RENAME COLUMN {old} TO {new}"):
            table.alter(old, name=new)
            table.key = tuple(new if name == old else name for name in table.key)
            _restate(table, lambda values: {new if name == old else name: v for name, v in values.items()})

    def modify_column(self, table: Table, name: str, to: Type) -> None:
        with self._alter(table, f"MODIFY ({name} ...)"):
            table.alter(name, type=to)

    def set_unused(self, table: Table, name: str) -> None:
        with self._alter(table, f"SET UNUSED ({name})"):
            hidden = f"SYS_C{table.column(name).position:05}_26010100:00:00$"
            table.alter(name, name=hidden, is_unused=True, nullable=True, implied=None)
            _restate(table, lambda values: _without(values, name))

    def drop_column(self, table: Table, name: str) -> None:
        """The later columns move up. The work on the rows is not logged, since its form is not known."""
        with self._alter(table, f"DROP COLUMN {name}"):
            at = table.column(name).position
            table.columns = [
                replace(c, position=c.position - (c.position > at)) for c in table.columns if c.name != name
            ]
            _restate(table, lambda values: _without(values, name), lambda cells: cells[: at - 1] + cells[at:])
            for rowid, row in table.live.items():
                layout = pieces.laid_out(table, row.segment, row.cells, row.pieces[0].address)
                table.live[rowid] = replace(row, pieces=layout)

    def set_key(self, table: Table, key: Sequence[str]) -> None:
        with self._alter(table, f"ADD PRIMARY KEY ({', '.join(key)})"):
            table.key, table.key_constraint = tuple(key), next(self._objects)

    def add_foreign_key(self, table: Table) -> int:
        """Only its row of CDEF$. Returns the constraint's number."""
        number = next(self._objects)
        values = {"OBJ#": table.object, "CON#": number, "COLS": 1, "TYPE#": 4, "ENABLED": 1, "DEFER": 4}
        with self._alter(table, "ADD FOREIGN KEY ...") as transaction:
            transaction.insert(self._catalog.tables["CDEF$"], values, Style.PLAIN)
        return number

    def switch_key(self, table: Table, *, is_enabled: bool, constraint: int | None = None) -> None:
        """By name, and by default the primary key. No other statement may come while it is disabled."""
        cdef = self._catalog.tables["CDEF$"]
        values = {"ENABLED": 1, "DEFER": 4} if is_enabled else {"ENABLED": None, "DEFER": 0}
        with self._alter(table, f"{'ENABLE' if is_enabled else 'DISABLE'} CONSTRAINT C") as transaction:
            transaction.update(
                cdef, cdef.find({"CON#": constraint or table.key_constraint}), values, Style.PLAIN
            )

    def set_logging(self, table: Table, logging: Logging) -> None:
        with self._alter(table, f"ADD SUPPLEMENTAL LOG DATA ({logging}) COLUMNS"):
            table.logging = logging

    def add_partition(self, table: Table) -> None:
        with self._alter(table, "ADD PARTITION ..."):
            table.segments.append(self._new_segment(table.segments[0].parent and next(self._objects)))
            self._add_lob_segments(table)

    def drop_partition(self, table: Table, index: int) -> None:
        with self._alter(table, f"DROP PARTITION P{table.segments[index].object}"):
            _take_rows(table, table.segments.pop(index))

    def truncate_partition(self, table: Table, index: int) -> None:
        with self._alter(table, f"TRUNCATE PARTITION P{table.segments[index].object}"):
            self._renew(table, table.segments[index])

    def split_partition(self, table: Table, index: int) -> None:
        """All rows fall on one side, which takes the segment."""
        old = table.segments[index]
        with self._alter(table, f"SPLIT PARTITION P{old.object} AT (...)"):
            table.segments[index] = new = replace(old, object=next(self._objects))
            table.segments.append(self._new_segment())
            table.live |= {
                at: replace(row, segment=new) for at, row in table.live.items() if row.segment is old
            }

    def exchange_partition(self, table: Table, index: int, other: Table) -> None:
        """`other` has the same columns, none of them a LOB."""
        mine, theirs = table.segments[index], other.segments[0]
        with self._alter(table, f"EXCHANGE PARTITION P{mine.object} WITH TABLE {other.name}", other):
            leaving, coming = _take_rows(table, mine), _take_rows(other, theirs)
            table.segments[index] = replace(theirs, object=mine.object, parent=mine.parent)
            other.segments[0] = replace(mine, object=theirs.object, parent=None)
            table.live |= {at: replace(row, segment=table.segments[index]) for at, row in coming.items()}
            other.live |= {at: replace(row, segment=other.segments[0]) for at, row in leaving.items()}

    def truncate(self, table: Table) -> None:
        with self._statement(table, TRUNCATE, f"TRUNCATE TABLE {table.name}"):
            for segment in table.segments:
                self._renew(table, segment)

    def move(self, table: Table) -> None:
        """The rows get new ROWIDs. The new segment is logged as a direct-path load, where they are small."""
        with self._alter(table, "MOVE") as transaction:
            for segment in table.segments:
                operations = pieces.Operations(transaction.journal.form, table)
                for row in self._renew(table, segment, with_lobs=False).values():
                    dba = segment.new_block()
                    layout = pieces.laid_out(table, segment, row.cells)
                    table.live[RowId(segment.data_object, *layout[0].address)] = replace(row, pieces=layout)
                    if len(layout) == 1 and pieces.size_of(row.cells) < 4000:
                        packed = [operations.packed_row(layout[0])]
                        journal = transaction.journal
                        journal.write(journal.vectors.table_block(segment, dba, packed, has_gap=True))

    def gather_statistics(self, table: Table, blocks: int) -> None:
        """No DDL, but a change to TAB$."""
        transaction, tab = self._begin(self.thread), self._catalog.tables["TAB$"]
        transaction.update(tab, tab.find({"OBJ#": table.object}), {"BLKCNT": blocks}, Style.PLAIN)
        transaction.commit()

    def _create_user(self, name: str) -> None:
        number = self._catalog.users[name] = 200 + len(self._catalog.users)
        transaction = self._begin(self.thread)
        values = {"USER#": number, "NAME": name, "TYPE#": 1, "SPARE1": 0}
        transaction.insert(self._catalog.tables["USER$"], values, Style.PLAIN)
        transaction.commit()

    def _new_segment(self, parent: int | None = None) -> Segment:
        number = next(self._objects)
        return Segment(number, number, parent)

    def _add_lob_segments(self, table: Table) -> None:
        for column in (column for column in table.columns if column.type.is_lob):
            lob = table.lob_objects.setdefault(column.id, next(self._objects))
            parents = {s.parent: next(self._objects) for s in table.segments if s.parent}
            for segment in (segment for segment in table.segments if column.id not in segment.lobs):
                part = self._new_segment(parents.get(segment.parent or 0))
                segment.lobs[column.id] = part if table.is_partitioned else Segment(lob, lob)

    def _renew(self, table: Table, segment: Segment, *, with_lobs: bool = True) -> dict[RowId, Row]:
        for each in (segment, *(segment.lobs.values() if with_lobs else ())):
            each.data_object = next(self._objects)
        return _take_rows(table, segment)

    def _alter(self, table: Table, clause: str, *others: Table) -> Any:
        return self._statement(table, ALTER, f"ALTER TABLE {table.name} {clause}", *others)

    @contextmanager
    def _statement(self, table: Table, command: int, text: str, *others: Table) -> Iterator[Transaction]:
        """Logs the difference that the body makes to the description of the tables."""
        tables = [table, *others]
        assert not any(each.locks for each in tables), "a transaction is open on the table"

        def description() -> Description:
            return {key: row for each in tables for key, row in self._catalog.describe(each).items()}

        transaction = self._begin(self.thread)
        before, rows_before = description(), [dict(each.live) for each in tables]
        yield transaction
        fragments = transaction.journal.vectors.ddl(command, table.owner, text, table.object)
        comes_first = transaction.pick.random() < 0.5
        for fragment in fragments if comes_first else ():
            transaction.journal.write(fragment)
        self._write_difference(transaction, before, description())
        for fragment in () if comes_first else fragments:
            transaction.journal.write(fragment)
        commit = transaction.commit()
        if command == TRUNCATE:
            commit.changes.append(Change("truncate", table.full_name))
        for each, old in zip(tables, rows_before, strict=True):
            each.shapes.append((commit.scn, each.columns))
            for rowid in old | each.live:
                if old.get(rowid) is not each.live.get(rowid):
                    each.history.append((commit.scn, rowid, each.live.get(rowid)))

    def _write_difference(self, transaction: Transaction, before: Description, after: Description) -> None:
        tables = self._catalog.tables
        rowids = {
            key: tables[key[0]].find({name: row[name] for name in KEYS.get(key[0], ("OBJ#",))})
            for key, row in before.items()
            if after.get(key) != row
        }
        for key, rowid in rowids.items():
            table = tables[key[0]]
            if key not in after:
                transaction.delete(table, rowid, Style.PLAIN)
                continue
            values = {name: value for name, value in after[key].items() if value != before[key][name]}
            if transaction.pick.random() < 0.5:  # Oracle often sets every column
                whole = table.live[rowid].values | values
                values = {c.name: whole[c.name] for c in table.columns if c.position > table.cluster_columns}
            transaction.update(table, rowid, values, Style.PLAIN)
        for key, values in after.items():
            if key not in before:
                transaction.insert(tables[key[0]], values, Style.PLAIN)


def _without(values: Values, name: str) -> Values:
    return {each: value for each, value in values.items() if each != name}


def _take_rows(table: Table, segment: Segment) -> dict[RowId, Row]:
    return {rowid: table.live.pop(rowid) for rowid, row in list(table.live.items()) if row.segment is segment}


def _restate(
    table: Table, values: Callable[[Values], Values], cells: Callable[[Cells], Cells] = lambda cells: cells
) -> None:
    """Changes how every row reads, with no redo."""
    for rowid, row in table.live.items():
        table.live[rowid] = replace(row, values=values(row.values), cells=cells(row.cells))
