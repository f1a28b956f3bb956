"""Random transactions on the model database, the same for the same seed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import count
from random import Random
from typing import Any

from tests.system.support.oracle.database import Database
from tests.system.support.oracle.tables import Column, Logging, Table, Values
from tests.system.support.oracle.transaction import Transaction
from tests.system.support.oracle.values import (
    BINARY_DOUBLE,
    BLOB,
    CLOB,
    DATE,
    NUMBER,
    RowId,
    number,
    raw,
    timestamp,
    varchar2,
)

_ID = Column("ID", number(12))
_SHAPES: dict[str, tuple[list[Column], list[str], dict[str, Any]]] = {
    "ACCOUNTS": (
        [
            _ID,
            Column("NAME", varchar2(400)),
            Column("BALANCE", number(14, 2)),
            Column("OPENED", DATE),
            Column("SEEN", timestamp()),
            Column("RATE", BINARY_DOUBLE),
            Column("TOKEN", raw(16)),
        ],
        ["ID"],
        {"indexes": 1},
    ),
    "ORDERS": (
        [
            Column("NOTE", varchar2(60, national=True)),
            _ID,
            Column("LINE", number(9)),
            Column("TOTAL", NUMBER),
        ],
        ["ID", "LINE"],
        {"partitions": 3, "row_dependencies": True},
    ),
    "CHAINED": ([_ID, *(Column(f"T{at}", varchar2(900)) for at in range(4))], ["ID"], {"piece_bytes": 500}),
    "WIDE": ([_ID, *(Column(f"C{at}", number(9)) for at in range(299))], ["ID"], {}),
    "DOCUMENTS": (
        [_ID, Column("BODY", CLOB), Column("TITLE", varchar2(40)), Column("SCAN", BLOB, is_basic_file=True)],
        ["ID"],
        {},
    ),
    "EVENTS": ([Column("KIND", number(1)), Column("TAG", varchar2(1))], [], {}),
}
TABLES = list(_SHAPES)
_SMALL = ("ACCOUNTS", "ORDERS", "EVENTS")  # a new row of these is one small piece


def create_tables(
    database: Database, names: Iterable[str] = TABLES, logging: Logging = Logging.ALL
) -> list[Table]:
    """EVENTS has no key, and many equal rows."""
    return [
        database.ddl.create_table(name, columns, key, logging=logging if key else Logging.ALL, **options)
        for name in names
        for columns, key, options in [_SHAPES[name]]
    ]


@dataclass
class _Session:
    transaction: Transaction
    savepoints: list[tuple[int, int]] = field(default_factory=list)


class Workload:
    """Several transactions are open at once, on the open threads. `tables` may be changed between steps."""

    def __init__(self, database: Database, tables: Iterable[Table], seed: int = 0, sessions: int = 4) -> None:
        self.database = database
        self.tables = list(tables)
        self.pick = Random(seed)
        self._most_sessions = sessions
        self._sessions: list[_Session] = []
        self._keys = count(seed * 1_000_000 + 1)

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.step()

    def step(self) -> None:
        pick, threads = self.pick, [thread for thread in self.database.threads.values() if thread.is_open]
        if not self._sessions or (len(self._sessions) < self._most_sessions and pick.random() < 0.3):
            self._sessions.append(_Session(self.database.begin(pick.choice(threads).number)))
        session, table = pick.choice(self._sessions), pick.choice(self.tables)
        transaction = session.transaction
        weights = {"insert": 30, "update": 32, "delete": 9, "many": 4, "lock": 2, "elsewhere": 2, "save": 5}
        weights |= {"back": 4, "commit": 10, "rollback": 2, "flush": 3}
        [action] = pick.choices(list(weights), list(weights.values()))
        free = self._free_rows(transaction, table) if action in ("update", "delete", "many", "lock") else []
        match action:
            case "update" if free:
                rowid = pick.choice(free)
                transaction.update(table, rowid, self._changes(table, table.live[rowid].values))
            case "delete" if free:
                transaction.delete(table, pick.choice(free))
            case "lock" if free:
                transaction.lock(table, pick.choice(free))
            case "many" if table.name in _SMALL:
                self._many(session, table, free)
            case "elsewhere" if self.database.container:
                other, twin = self.database.begin_elsewhere(transaction, table)
                other.insert(twin, self.row(table))
                other.commit(flush=False) if pick.random() < 0.5 else other.rollback()
            case "save":
                session.savepoints.append(transaction.savepoint())
            case "back" if session.savepoints:
                del session.savepoints[pick.randrange(len(session.savepoints)) + 1 :]
                transaction.roll_back_to(session.savepoints[-1])
            case "commit":
                self._sessions.remove(session)
                transaction.commit()
            case "rollback":
                self._sessions.remove(session)
                transaction.rollback()
            case "flush":
                pick.choice(threads).heartbeat()
            case _:
                transaction.insert(table, self.row(table))

    def finish(self, thread: int | None = None) -> None:
        """Commits what is open, on one thread or on all."""
        for session in list(self._sessions):
            if thread in (None, session.transaction.journal.thread.number):
                self._sessions.remove(session)
                session.transaction.commit()

    def row(self, table: Table) -> Values:
        """With a new key."""
        columns = table.visible()
        filled = len(columns) if self.pick.random() < 0.6 else self.pick.randint(1, len(columns))
        return {
            column.name: self._value(table, column)
            if at < filled or not _may_be_null(table, column)
            else None
            for at, column in enumerate(columns)
        }

    def _changes(self, table: Table, old: Values) -> Values:
        """Never of LOBs alone, which right after an insert would be part of it."""
        columns = [column for column in table.visible() if column.name not in table.key]
        chosen = self.pick.sample(columns, self.pick.randint(1, min(len(columns), 4)))
        values = {column.name: self._value(table, column) for column in chosen}
        only_lobs = any(column.type.is_lob for column in table.columns) and all(
            column.type.is_lob or values[column.name] == old[column.name] for column in chosen
        )
        if table.key and (only_lobs or self.pick.random() < 0.05):
            values[table.key[0]] = next(self._keys)
        return values

    def _many(self, session: _Session, table: Table, free: list[RowId]) -> None:
        rows, chance = [self.row(table) for _ in range(self.pick.randint(1, 12))], self.pick.random()
        if chance < 0.3:
            session.transaction.delete_many(
                table, [at for at in free[-6:] if len(table.live[at].pieces) == 1]
            )
        elif chance < 0.5:  # Oracle lets it do little else
            session.transaction.load(table, rows)
            session.transaction.commit()
            self._sessions.remove(session)
        else:
            session.transaction.insert_many(table, rows)

    def _free_rows(self, transaction: Transaction, table: Table) -> list[RowId]:
        return [rowid for rowid in table.live if table.locks.get(rowid, transaction) is transaction]

    def _value(self, table: Table, column: Column) -> Any:
        pick, of = self.pick, column.type
        if column.name in table.key:
            return next(self._keys)
        if _may_be_null(table, column) and pick.random() < 0.2:
            return None
        if of.is_lob:
            size = pick.choice((0, 5, 200, 200, 900, 9000, 30_000))
            return self._text(size // 2) if of.charset_form else pick.randbytes(size)
        if of.charset_form:
            return self._text(pick.randint(1, of.length // 3)) if of.length > 3 else pick.choice("ab")
        if of.id == NUMBER.id:
            limit = 10 ** (of.precision or 30) - 1 if of.precision != 1 else 1
            return Decimal(
                f"{pick.randint(-limit, limit)}e{-(of.scale if of.precision else pick.randrange(20))}"
            )
        if of.id == BINARY_DOUBLE.id:
            return pick.uniform(-1e6, 1e6)
        if of.id in (DATE.id, timestamp().id):
            fraction = pick.choice((0, pick.randrange(10**6))) if of.scale else 0
            return datetime(1990, 1, 1) + timedelta(seconds=pick.randrange(2 * 10**9), microseconds=fraction)
        return pick.randbytes(pick.randint(1, of.length))

    def _text(self, length: int) -> str:
        return "".join(self.pick.choices("abcdefghij klmnop'\"\\éß日", k=length))


def _may_be_null(table: Table, column: Column) -> bool:
    return column.nullable and column.name not in table.key
