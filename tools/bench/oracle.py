"""How fast one core decodes Oracle's redo. The logs are generated: it needs no server or corpus.

`twincommit changes` reads them from the page cache. The time covers checksums, records, rows, values and the
transaction buffer. Only the bytes of records count, and not the headers or padding of blocks. As in real
redo, each change has its undo, an insert has the records of two indexes, and an update logs all columns. The
time to start is measured alone, and taken off.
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

from tests.system.support.oracle.database import Database
from tests.system.support.oracle.tables import Column, Table, Values
from tests.system.support.oracle.values import DATE, char, number, varchar2
from tools.bench.decoding import decoding_seconds, figures, table_of
from tools.bench.workloads import scaled

NAME = "oracle"
SOURCE = json.dumps({"type": "oracle", "files": ["archive/*/*.arc"], "dictionary": "dictionary.json"})
ROWS = 40_000
COMMITS_IN_A_WRITE = 20
ACCOUNTS = [
    Column("ID", number(9)),
    Column("BRANCH", number(9)),
    Column("BALANCE", number(18, 2)),
    Column("UPDATED_AT", DATE),
    Column("IS_OPEN", char(1)),
    Column("NAME", varchar2(200)),
    Column("EMAIL", varchar2(100)),
]


def _payment(count: int) -> Values:
    return {
        "BALANCE": Decimal(count * 7919 % 10**8).scaleb(-2),
        "UPDATED_AT": datetime(2026, 1, 1) + timedelta(seconds=count),
    }


def _account(key: int) -> Values:
    names = {"NAME": f"Zoë Customer-Number {key}", "EMAIL": f"customer.{key}@example.com"}
    return {"ID": key, "BRANCH": key % 100, "IS_OPEN": "Y", **names, **_payment(key)}


def _inserts(database: Database, table: Table, rows: int) -> None:
    for keys in batched(range(rows, 4 * rows), 10_000):
        transaction = database.begin()
        for key in keys:
            transaction.insert(table, _account(key))
        transaction.commit()


def _updates(database: Database, table: Table, rows: int) -> None:
    for turn in range(1, 4):
        transaction = database.begin()
        for count, rowid in enumerate(list(table.live), turn * rows):
            transaction.update(table, rowid, _payment(count))
        transaction.commit()


def _small(database: Database, table: Table, rows: int) -> None:
    rowids, pick = list(table.live), Random(1)
    for count in range(rows, 2 * rows):
        transaction = database.begin(pick.choice(list(database.threads)))
        for side in range(2):
            transaction.update(table, pick.choice(rowids), _payment(2 * count + side))
        transaction.insert(table, _account(count))
        transaction.commit(flush=count % COMMITS_IN_A_WRITE == 0)


# With the number of threads.
WORK: dict[str, tuple[Callable[[Database, Table, int], None], int]] = {
    "Inserts, 10,000 to a transaction": (_inserts, 1),
    "Updates of every row, three times": (_updates, 1),
    "Transactions of two updates and an insert": (_small, 1),
    "The same on four threads": (_small, 4),
}


def _measure(directory: Path, title: str, rows: int, rounds: int) -> list[str]:
    work, count = WORK[title]
    database = Database(directory, threads=count, groups=2, log_bytes=32 << 20, is_untidy=False)
    table = database.ddl.create_table(
        "ACCOUNTS", ACCOUNTS, ["ID"], indexes=1, rows=map(_account, range(rows))
    )
    database.switch()
    for path in directory.glob("archive/*/*.arc"):
        path.unlink()
    database.write_dictionary()
    database.switch()
    starting = statistics.median(decoding_seconds(directory, SOURCE, 0) for _ in range(rounds))

    threads = database.threads.values()
    earlier = sum(thread.record_bytes for thread in threads)
    database.commits.clear()
    gc.disable()  # it would take longer than the work
    work(database, table, rows)
    gc.enable()
    database.switch()
    megabytes = (sum(thread.record_bytes for thread in threads) - earlier) / 1e6
    changes = sum(len(commit.changes) for commit in database.commits)
    times = [max(decoding_seconds(directory, SOURCE, changes) - starting, 1e-3) for _ in range(rounds)]
    return figures(megabytes, changes, times)


def _rows(scale: float, rounds: int) -> Iterator[list[str]]:
    for title in WORK:
        print(f"{NAME}: {title}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="twincommit-bench-") as scratch:
            yield [title, *_measure(Path(scratch), title, scaled(ROWS, scale), rounds)]


def report(scale: float, rounds: int) -> str:
    return table_of("Oracle's redo", list(_rows(scale, rounds)))
