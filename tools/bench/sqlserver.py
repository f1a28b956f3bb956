"""How fast one core decodes SQL Server's log. The backups are generated: it needs no server or corpus.

`twincommit changes` reads them from the page cache. Its first thread only prints, and the time is the CPU
of all others: checksums, records, the row store, values and the transaction buffer. Only the bytes of records
count, and not the padding of blocks. The time to load the full backup is measured alone, and taken off.
"""

import gc
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import batched
from pathlib import Path
from random import Random

from tests.system.support.sqlserver.backup import Backup
from tests.system.support.sqlserver.log import records_of
from tests.system.support.sqlserver.made_up import made_up_backup
from tests.system.support.sqlserver.model import Model
from tests.system.support.sqlserver.rows import (
    BIT,
    DATETIME,
    INT,
    MONEY,
    NVARCHAR,
    VARCHAR,
    Column,
    Layout,
    Values,
)
from tools.bench.decoding import decoding_seconds, figures, table_of
from tools.bench.workloads import scaled

NAME = "sqlserver"
SOURCE = "{type: sqlserver, files: ['*.bak', '*.trn']}"
ROWS = 100_000
COMMITS_IN_A_BLOCK = 20
ACCOUNTS = Layout(
    "accounts",
    1 << 56 | 100 << 16,
    (
        Column("id", INT, 4, 4, 1, key_ordinal=1),
        Column("branch", INT, 4, 8, 2),
        Column("balance", MONEY, 8, 12, 3),
        Column("updated_at", DATETIME, 8, 20, 4),
        Column("is_open", BIT, 1, 28, 5),
        Column("name", NVARCHAR, 200, -1, 6),
        Column("email", VARCHAR, 100, -2, 7),
    ),
)


def _payment(number: int) -> Values:
    return {
        "balance": Decimal(number * 7919 % 10**8).scaleb(-2),
        "updated_at": datetime(2026, 1, 1) + timedelta(seconds=number),
    }


def _account(key: int) -> Values:
    names = {"name": f"Zoë Customer-Number {key}", "email": f"customer.{key}@example.com"}
    return {"id": key, "branch": key % 100, "is_open": True, **names, **_payment(key)}


def _inserts(model: Model, rows: int) -> None:
    for keys in batched(range(rows, 4 * rows), 10_000):
        transaction = model.begin()
        for key in keys:
            transaction.insert(model.tables["accounts"], _account(key))
        transaction.commit()


def _updates(model: Model, rows: int) -> None:
    table = model.tables["accounts"]
    for turn in range(1, 4):
        transaction = model.begin()
        for number, home in enumerate(list(table.rows), turn * rows):
            transaction.update(table, home, _payment(number))
        transaction.commit()


def _small(model: Model, rows: int) -> None:
    table = model.tables["accounts"]
    homes, pick = list(table.rows), Random(1)
    for number in range(rows, 2 * rows):
        transaction = model.begin()
        for side in range(2):
            transaction.update(table, pick.choice(homes), _payment(2 * number + side))
        transaction.insert(table, _account(number))
        transaction.commit()
        if number % COMMITS_IN_A_BLOCK == 0:
            model.log.flush()


WORK: dict[str, Callable[[Model, int], None]] = {
    "Inserts, 10,000 to a transaction": _inserts,
    "Updates of every row, three times": _updates,
    "Transactions of two updates and an insert": _small,
}


def _rows(scale: float, rounds: int) -> Iterator[list[str]]:
    rows = scaled(ROWS, min(scale, 3))  # the most that a made-up backup holds
    full = made_up_backup({ACCOUNTS: map(_account, range(rows))})
    for title, work in WORK.items():
        print(f"{NAME}: {title}", file=sys.stderr)
        model = Model(full, [ACCOUNTS])
        gc.disable()  # it would take longer than the work
        work(model, rows)
        gc.enable()
        log = model.back_up_log()
        megabytes = sum(len(record.data) for record in records_of(Backup.parse(log).blocks)) / 1e6
        changes = sum(len(commit.changes) for commit in model.commits)
        with tempfile.TemporaryDirectory(prefix="twincommit-bench-") as scratch:
            directory = Path(scratch)
            (directory / "full.bak").write_bytes(bytes(full))
            loading = statistics.median(decoding_seconds(directory, SOURCE, 0) for _ in range(rounds))
            (directory / "log.trn").write_bytes(log)
            times = [max(decoding_seconds(directory, SOURCE, changes) - loading, 1e-3) for _ in range(rounds)]
        yield [title, *figures(megabytes, changes, times)]


def report(scale: float, rounds: int) -> str:
    return table_of("SQL Server's log", list(_rows(scale, rounds)))
