"""Random transactions on the model database, the same for the same seed."""

import struct
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from random import Random
from typing import Any

from tests.system.support.db2 import records
from tests.system.support.db2 import values as types
from tests.system.support.db2.database import Database
from tests.system.support.db2.storage import INLINE_BYTES, STRING_BYTES
from tests.system.support.db2.tables import Column, Row, Table, Values
from tests.system.support.db2.transaction import Locked, Transaction
from tests.system.support.db2.values import INTEGER, SMALLINT, Type, char, decimal, timestamp, varchar

_ID = Column("ID", INTEGER)
_EVERY_TYPE = {
    "SMALL": SMALLINT,
    "BIG": types.BIGINT,
    "SINGLE": types.REAL,
    "TWICE": types.DOUBLE,
    "ODD": decimal(31, 7),
    "EVEN": decimal(4),
    "SHORT_FLOAT": types.DECFLOAT16,
    "LONG_FLOAT": types.DECFLOAT34,
    "DAY": types.DATE,
    "CLOCK": types.TIME,
    "SECOND": timestamp(0),
    "MILLI": timestamp(3),
    "PICO": timestamp(12),
    "FLAG": types.BOOLEAN,
    "FIXED": char(12),
    "TEXT": varchar(40),
    "BITS": char(3, 0),
    "MORE_BITS": varchar(9, 0),
    "WIDE": types.graphic(6),
    "MORE_WIDE": types.vargraphic(20),
    "BYTES": types.binary(4),
    "MORE_BYTES": types.varbinary(20),
}
_TYPES = [_ID, *(Column(name, of) for name, of in _EVERY_TYPE.items())]
_DOCUMENTS = [
    _ID,
    Column("BODY", types.CLOB),
    Column("TITLE", varchar(9000)),
    Column("SCAN", types.BLOB),
    Column("NOTES", varchar(9000)),
    Column("WIDE", types.DBCLOB),
    Column("TREE", types.XML),
]
_SHAPES: dict[str, tuple[list[Column], list[str], dict[str, Any]]] = {
    "ACCOUNTS": (
        [
            _ID,
            Column("NAME", varchar(60)),
            Column("BALANCE", decimal(14, 2), is_nullable=False, default=0),
            Column("OPENED", types.DATE),
            Column("SEEN", timestamp()),
        ],
        ["ID"],
        {},
    ),
    "ORDERS": (
        [_ID, Column("NOTE", varchar(60)), Column("LINE", char(4)), Column("TOTAL", types.DOUBLE)],
        ["LINE", "ID"],
        {"partitions": 3, "has_row_compression": True},
    ),
    "TYPES": (_TYPES, ["ID"], {}),
    "PACKED": (_TYPES, ["ID"], {"has_value_compression": True}),
    "DOCUMENTS": (_DOCUMENTS, ["ID"], {}),
    "PACKED_DOCUMENTS": (_DOCUMENTS, ["ID"], {"has_value_compression": True, "partitions": 2}),
    "EVENTS": ([Column("KIND", types.BOOLEAN), Column("TAG", varchar(1))], [], {}),
    "UNCAPTURED": ([_ID], ["ID"], {"is_captured": False, "schema": "OTHER"}),
}
TABLES = [name for name in _SHAPES if name != "UNCAPTURED"]


def create_tables(database: Database, names: Iterable[str] = TABLES) -> list[Table]:
    """EVENTS has no key, and many equal rows."""
    return [
        database.ddl.create_table(name, columns, key, **options)
        for name in names
        for columns, key, options in [_SHAPES[name]]
    ]


def random_value(random: Random, of: Type) -> Any:
    def digits(count: int) -> str:
        return f"{random.randrange(10**count):0{count}}" if count else ""

    day = f"{random.randint(1900, 2200)}-{random.randint(1, 12):02}-{random.randint(1, 28):02}"
    time = f"{random.randrange(24):02}:{random.randrange(60):02}:{random.randrange(60):02}"
    sign = random.choice("+-")
    match of.name:
        case "SMALLINT" | "INTEGER" | "BIGINT":
            return int.from_bytes(random.randbytes(of.length), signed=True)
        case "REAL":
            return struct.unpack("f", struct.pack("f", random.uniform(-1e6, 1e6)))[0]
        case "DOUBLE":
            return random.uniform(-1e9, 1e9)
        case "DECIMAL":
            return Decimal(f"{sign}{digits(random.randint(1, of.length))}E-{of.scale}")
        case "DECFLOAT":
            return Decimal(f"{sign}{digits(16 if of.length == 8 else 34)}E{random.randint(-30, 9)}")
        case "BOOLEAN":
            return random.random() < 0.5
        case "DATE":
            return day
        case "TIME":
            return time
        case "TIMESTAMP":
            return f"{day} {time}.{digits(of.scale)}".rstrip(".")
        case "XML":
            return f"<n>{digits(random.randint(1, 300))}é</n>"
    return _random_string(random, of)


def _random_string(random: Random, of: Type) -> str | bytes:
    size = random.randint(0, min(of.length, 30))
    if of.length > STRING_BYTES and random.random() < 0.4:
        size = random.choice([INLINE_BYTES + 1, 3000, 3000, 40_000 if of.is_lob else 8000])
    if of.is_binary:
        return (random.randbytes(min(size, 251)) * (size // 251 + 1))[:size]
    word = "".join(random.choices("ab 'é\\\"日😀" if of.length > 4 else "ab", k=min(size, 37)))
    unit, codec = (2, "utf-16-be") if of.code_page == types.UTF16 else (1, "utf-8")
    return (word * (size // 37 + 1)).encode(codec)[: size * unit].decode(codec, "ignore")


@dataclass
class _Session:
    transaction: Transaction
    savepoints: list[int] = field(default_factory=list)


class Workload:
    """Keeps up to three transactions open, and leaves a share-locked table alone.

    A table with a key starts with a unique integer ID, and IDs are used again. `tables` can be changed.
    """

    def __init__(self, database: Database, tables: Iterable[Table], seed: int = 0, ids: int = 200) -> None:
        self.tables, self.ids = list(tables), ids
        self._database, self._random = database, Random(seed)
        self._sessions: list[_Session] = []

    def run(self, steps: int) -> None:
        for _ in range(steps):
            if not self._sessions or (len(self._sessions) < 3 and self._random.random() < 0.15):
                self._sessions.append(_Session(self._database.begin()))
            self._step(self._random.choice(self._sessions))

    def finish(self) -> None:
        while self._sessions:
            self._sessions.pop().transaction.commit()

    def fill(self, table: Table, rows: int) -> None:
        """Commits so many rows, with the IDs after the highest."""
        first = max((table.named(row).get("ID", 0) for row in table.current.values()), default=0) + 1
        self.ids = max(self.ids, first + rows)
        with self._database.begin() as transaction:
            for number in range(first, first + rows):
                transaction.insert(table, self.values(table, number))

    def values(self, table: Table, number: int) -> Values:
        """A random row with this ID."""
        values = {column.name: self._value(column) for column in table.columns}
        return values | ({"ID": number} if "ID" in values else {})

    def _value(self, column: Column) -> Any:
        chance = self._random.random()
        if chance < 0.15 and column.is_nullable:
            return None
        if chance < 0.3 and column.type.system_default is not None:
            return column.type.system_default
        return random_value(self._random, column.type)

    def _step(self, session: _Session) -> None:
        random, transaction = self._random, session.transaction
        chance = random.random()
        if chance < 0.14:
            self._sessions.remove(session)
            if random.random() < 0.1:
                transaction.prepare(random.choice(records.PREPARES))
            if chance < 0.03:
                transaction.rollback(random.choice(records.ABORTS))
            else:
                transaction.commit(random.choice([*records.COMMITS, records.UNTIMED_COMMIT]))
        elif chance < 0.2:
            session.savepoints.append(transaction.savepoint())
        elif chance < 0.26 and session.savepoints:
            del session.savepoints[random.randrange(len(session.savepoints)) + 1 :]
            transaction.rollback_to(session.savepoints[-1])
        elif 0.26 <= chance < 0.27:
            self._database.keep_books(random.choice(records.BOOKKEEPING))
        elif 0.27 <= chance < 0.3:
            with transaction.subtransaction(is_named_first=random.random() < 0.5):
                self._statement(transaction)
        else:
            self._statement(transaction)

    def _statement(self, transaction: Transaction) -> None:
        """One that meets a lock, or makes a key twice, fails and is undone."""
        table, start = self._random.choice(self.tables), transaction.savepoint()
        with suppress(Locked):
            self._write(transaction, table)
            if not table.key or len({row.values[0] for row in table.current.values()}) == len(table.current):
                return
        transaction.rollback_to(start)

    def _write(self, transaction: Transaction, table: Table) -> None:
        random = self._random
        chance, rows = random.random(), list(table.current.values())
        number = random.randrange(self.ids)
        if chance < 0.05 and all(column.type.length and column.type.length < 99 for column in table.columns):
            numbers = [number + len(table.parts) * at for at in range(random.randint(1, 5))]
            transaction.insert_many(table, [self._claimed(transaction, table, each) for each in numbers])
        elif chance < 0.35 or not rows:
            transaction.insert(table, self._claimed(transaction, table, number))
        elif chance < 0.5:
            transaction.delete(table, random.choice(rows))
        elif chance < 0.54 and table.key and not table.is_partitioned:
            self._shift(transaction, table, [row for row in rows if number <= row.values[0] < number + 12])
        else:
            names = [column.name for column in table.columns if column.name not in table.key]
            changed = {name: value for name, value in self.values(table, 0).items() if name in names}
            changed = dict(random.sample(list(changed.items()), random.randint(0, len(changed))))
            if chance < 0.62 and table.key:
                changed["ID"] = self._claimed(transaction, table, number)["ID"]
            move = random.choice(["", "", "", "away", "away", "home"])
            transaction.update(table, random.choice(rows), changed, move=move)

    def _shift(self, transaction: Transaction, table: Table, rows: list[Row]) -> None:
        """SET ID = ID + 1, during which keys stand twice."""
        for row in rows:
            transaction.update(table, row, {"ID": self._claimed(transaction, table, row.values[0] + 1)["ID"]})

    def _claimed(self, transaction: Transaction, table: Table, number: int) -> Values:
        """A new row. Another transaction's rollback could bring back an ID that it has held."""
        others = (held for held, owner in table.owners.items() if owner is not transaction)
        if table.key and any(number in held for held in others if type(held) is tuple):
            raise Locked(table.full_name)
        return self.values(table, number)
