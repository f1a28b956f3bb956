"""A model of a Db2 LUW database that writes its log, made from the format's description alone.

    database = Database(order="big")
    table = database.ddl.create_table("T", [Column("ID", INTEGER), Column("NAME", varchar(9))], ["ID"])
    with database.begin() as transaction:
        row = transaction.insert(table, {"ID": 1})
        transaction.update(table, row, {"NAME": "x"})

A server answers from `tables` (Table has the catalog's rows, `scan` and the share lock) and from `log`.
"""

from datetime import UTC, datetime
from itertools import count
from random import Random
from threading import RLock

from tests.system.support.db2.ddl import Ddl
from tests.system.support.db2.log import Log, Lri
from tests.system.support.db2.records import Records
from tests.system.support.db2.storage import Storage
from tests.system.support.db2.tables import Table
from tests.system.support.db2.transaction import Commit, Transaction
from tests.system.support.db2.values import ByteOrder


class Database:
    """Threads hold `lock` for every use. `variety` is Storage's, and `logs_ddl` is LOG_DDL_STMTS."""

    def __init__(
        self, order: ByteOrder = "little", seed: int = 0, variety: float = 0.2, *, logs_ddl: bool = False
    ) -> None:
        self.order, self.logs_ddl = order, logs_ddl
        self.lock = RLock()
        self.log = Log(order, Lri(0x163C, 0x5148B), 87233495)
        self.records = Records(order)
        self.storage = Storage(self.records, Random(seed), variety)
        self.tables: dict[str, Table] = {}  # by name, without the schema
        self.open: list[Transaction] = []
        self.commits: list[Commit] = []
        self.seconds = 1_790_000_000
        self.ddl = Ddl(self)
        self._numbers, self._microseconds = count(0x598), count(1)

    @property
    def is_catalog_locked(self) -> bool:
        """While it is, `tables` shows DDL that is not committed."""
        return any(transaction.has_ddl for transaction in self.open)

    def new_number(self) -> int:
        return next(self._numbers)

    def begin(self) -> Transaction:
        self.open.append(Transaction(self, self.new_number()))
        return self.open[-1]

    def timestamp(self) -> str:
        """Another at each call."""
        return f"{datetime.fromtimestamp(self.seconds, UTC):%Y-%m-%d %H:%M:%S}.{next(self._microseconds):06}"

    def keep_books(self, kind: int) -> None:
        """Writes a record that holds no rows and belongs to no transaction."""
        self.log.write(kind, bytes(6), bytes(range(1, 17)))
