"""How fast one core decodes Db2's log. It is generated, and comes from the tests' stand-in for libdb2.

`twincommit changes` reads it twice, first only for DDL. The time covers both readings, with the stand-in's
copying of each buffer, and records, rows, values and the transaction buffer. Only the bytes of records count,
and not the 56 that db2ReadLog puts before each. The time to start is measured alone, and taken off.
"""

import gc
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import batched
from pathlib import Path
from random import Random

from tests.system.support.db2.database import Database
from tests.system.support.db2.log import PREFIX_BYTES
from tests.system.support.db2.tables import Column, Table, Values
from tests.system.support.db2.values import BOOLEAN, INTEGER, decimal, timestamp, varchar
from tests.system.support.db2_live.server import CLIENT, PASSWORD, Db2Server
from tools.bench.decoding import decoding_seconds, figures, table_of
from tools.bench.workloads import scaled

NAME = "db2"
ROWS = 60_000
ACCOUNTS = [
    Column("ID", INTEGER),
    Column("BRANCH", INTEGER),
    Column("BALANCE", decimal(18, 2)),
    Column("UPDATED_AT", timestamp()),
    Column("IS_OPEN", BOOLEAN),
    Column("NAME", varchar(200)),
    Column("EMAIL", varchar(100)),
]


def _payment(count: int) -> Values:
    return {
        "BALANCE": Decimal(count * 7919 % 10**8).scaleb(-2),
        "UPDATED_AT": str(datetime(2026, 1, 1) + timedelta(seconds=count)),
    }


def _account(key: int) -> Values:
    names = {"NAME": f"Zoë Customer-Number {key}", "EMAIL": f"customer.{key}@example.com"}
    return {"ID": key, "BRANCH": key % 100, "IS_OPEN": True, **names, **_payment(key)}


def _inserts(database: Database, table: Table, rows: int) -> None:
    for keys in batched(range(rows, 4 * rows), 10_000):
        with database.begin() as transaction:
            for key in keys:
                transaction.insert(table, _account(key))


def _updates(database: Database, table: Table, rows: int) -> None:
    for turn in range(1, 4):
        with database.begin() as transaction:
            for count, row in enumerate(table.scan(), turn * rows):
                transaction.update(table, row, _payment(count))


def _small(database: Database, table: Table, rows: int) -> None:
    places, pick = list(table.current), Random(1)
    for count in range(rows, 2 * rows):
        with database.begin() as transaction:
            for side in range(2):
                transaction.update(table, table.current[pick.choice(places)], _payment(2 * count + side))
            transaction.insert(table, _account(count))


WORK: dict[str, Callable[[Database, Table, int], None]] = {
    "Inserts, 10,000 to a transaction": _inserts,
    "Updates of every row, three times": _updates,
    "Transactions of two updates and an insert": _small,
}


def _measure(directory: Path, title: str, rows: int, rounds: int) -> list[str]:
    database = Database(variety=0)
    table, log = database.ddl.create_table("ACCOUNTS", ACCOUNTS, ["ID"]), database.log
    database.ddl.load(table, map(_account, range(rows)))
    log.entries.clear()
    with Db2Server(database) as server:
        settings = {"type": "db2", "url": server.url, "password": PASSWORD, "client_library": str(CLIENT)}
        source = json.dumps(settings)
        starting = statistics.median(decoding_seconds(directory, source, 0) for _ in range(rounds))

        gc.disable()  # it would take longer than the work
        WORK[title](database, table, rows)
        gc.enable()
        megabytes = sum(len(entry.data) - PREFIX_BYTES for entry in log.entries) / 1e6
        changes = sum(len(commit.changes) for commit in database.commits)
        # The server itself gives only the last commit.
        server.prepared_log = directory / "log"
        server.prepared_log.write_bytes(b"".join(entry.data for entry in log.entries[:-1]))
        del log.entries[:-1]
        times = [max(decoding_seconds(directory, source, changes) - starting, 1e-3) for _ in range(rounds)]
    return figures(megabytes, changes, times)


def _rows(scale: float, rounds: int) -> Iterator[list[str]]:
    for title in WORK:
        print(f"{NAME}: {title}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="twincommit-bench-") as scratch:
            yield [title, *_measure(Path(scratch), title, scaled(ROWS, scale), rounds)]


def report(scale: float, rounds: int) -> str:
    return table_of("Db2's log", list(_rows(scale, rounds)))
