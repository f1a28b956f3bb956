"""Archived logs of the model database reach each kind of target, and the model knows the answers."""

import random
import shutil
import time
from collections import defaultdict
from pathlib import Path

import pytest

from tests.system.support.files import POSTGRES, TARGETS
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.lake_content import in_order
from tests.system.support.oracle.answers import assert_same_rows, multiset, plain
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.replica import Archive, Replica
from tests.system.support.oracle.tables import Column, Logging
from tests.system.support.oracle.values import number, varchar2
from tests.system.support.oracle.workload import Workload, create_tables
from tests.system.support.waiting import wait_until

DELTA, ICEBERG = TARGETS[1:]
NOTES = [Column("ID", number(9)), Column("TEXT", varchar2(4000))]


def kill_at_random(replica: Replica, work: Workload, rounds: int) -> None:
    """Logs arrive, thread by thread, while `run` starts, works and is killed."""
    database, pick = work.database, random.Random(rounds)
    database.switch()  # a thread is known only by its files
    for _ in range(rounds):
        instance = replica.pipeline.start()
        for _ in range(3):
            work.run(50)
            pick.choice(list(database.threads.values())).switch()
        if pick.random() < 0.7:
            database.switch()
        time.sleep(pick.uniform(0, 0.5))
        instance.assert_alive()
        instance.kill()
        if pick.random() < 0.3:  # it holds only caches
            shutil.rmtree(replica.pipeline.spill_dir)
            replica.pipeline.spill_dir.mkdir()


@pytest.mark.parametrize(
    ("target", "threads", "logging"),
    [
        (POSTGRES, 1, Logging.ALL),
        (POSTGRES, 4, Logging.KEY),
        (DELTA, 2, Logging.KEY),
        (ICEBERG, 3, Logging.ALL),
    ],
)
def test_random_kills_lose_and_double_nothing(
    lab: Lab, tmp_path: Path, full: bool, target: str, threads: int, logging: Logging
) -> None:
    database = Database(tmp_path, threads=threads, seed=threads)
    work = Workload(database, create_tables(database, logging=logging), seed=threads)
    replica = Replica(lab, target, Archive(database))
    kill_at_random(replica, work, rounds=50 if full else 5)
    replica.catch_up()
    work.finish()
    replica.catch_up()
    replica.pipeline.assert_copied_once()


def test_append_mode_has_the_whole_history(lab: Lab, tmp_path: Path, full: bool) -> None:
    database = Database(tmp_path, threads=2)
    [table] = create_tables(database, ["ACCOUNTS"], Logging.KEY)
    archive = Archive(database)
    replica = Replica(lab, Kind.APPEND, archive)
    kill_at_random(replica, Workload(database, [table]), rounds=30 if full else 3)
    database.switch()
    replica.pipeline.once().assert_done()

    # By key, since a change of a key may be put later in its transaction.
    expected, logged = defaultdict(list), defaultdict(list)
    for commit in archive.commits():
        for change in commit.changes:
            moves = change.op == "update" and change.before["ID"] != change.after["ID"]
            if change.op == "delete" or moves:
                expected[change.before["ID"]].append((int(commit.xid), "delete", None))
            if change.after:
                op, row = "insert" if moves else change.op, plain(table.columns, change.after)
                expected[row["ID"]].append((int(commit.xid), op, row))
    for row in in_order(replica.rows("ACCOUNTS")):
        if (op := row["_tc_op"]) != "truncate":
            logged[row["ID"]].append(
                (row["_tc_txn"], op, None if op == "delete" else plain(table.columns, row))
            )
    assert logged == expected


def test_a_kill_leaves_the_target_at_some_commit(lab: Lab, tmp_path: Path, full: bool) -> None:
    database = Database(tmp_path, threads=2)
    tables = create_tables(database, ["ACCOUNTS", "EVENTS"])
    archive, work, pick = Archive(database), Workload(database, tables), random.Random(1)
    replica = Replica(lab, POSTGRES, archive)
    replica.pipeline.config["batch"] = {"max_rows": 5}
    replica.catch_up()
    for _ in range(40 if full else 4):
        work.run(200)
        database.switch()
        instance = replica.pipeline.start()
        time.sleep(pick.uniform(0.02, 0.2))
        instance.assert_alive()
        instance.kill()
        with replica.pipeline.target.connect() as connection, connection.transaction():
            # A commit that was on its way must not land between the two readings.
            connection.execute('lock "APP"."ACCOUNTS", "APP"."EVENTS" in share mode')
            held = [multiset(table.columns, replica.rows(table.name)) for table in tables]
        assert any(
            held == [multiset(table.columns, table.rows(scn)) for table in tables]
            for scn in reversed([archive.scn, *(commit.scn for commit in archive.commits())])
        )
    replica.catch_up()


def test_a_long_transaction_outlives_restarts_and_short_ones(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path, threads=2)
    table = database.ddl.create_table("NOTES", NOTES, ["ID"])
    archive = Archive(database)
    replica, long = Replica(lab, POSTGRES, archive), database.begin(thread=2)
    for key in range(0, 6, 2):
        long.insert(table, {"ID": key, "TEXT": "long"})
        short = database.begin()
        short.insert(table, {"ID": key + 1, "TEXT": "short"})
        short.commit()
        replica.catch_up()
    long.commit()
    replica.catch_up()
    replica.catch_up()
    assert len(replica.rows("NOTES")) == 6


def test_logs_that_are_applied_may_be_removed(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path, threads=2)
    work = Workload(database, create_tables(database, ["ACCOUNTS"]))
    archive = Archive(database)
    replica = Replica(lab, POSTGRES, archive)
    for _ in range(3):
        old = archive.files()
        work.run(60)
        work.finish()
        replica.catch_up()
        for path in old:
            path.unlink()
    replica.catch_up()


def test_a_file_that_is_still_being_copied_is_waited_for(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path)
    work = Workload(database, create_tables(database, ["ACCOUNTS"]))
    archive = Archive(database)
    replica = Replica(lab, POSTGRES, archive)
    replica.pipeline.config["source"]["files"] = [f"{replica.inbox}/*"]
    states = []
    for _ in range(2):
        work.run(100)
        database.switch()
        states.append(replica.committed())
    first, second = (path.read_bytes() for path in archive.files())
    replica.receive(first)
    instance = replica.pipeline.start()
    replica.wait_holds(instance, states[0])
    with replica.receive(b"").open("ab", buffering=0) as file:
        for part in (second[:100], second[100:5000], second[5000:]):
            time.sleep(0.4)
            file.write(part)
    replica.wait_holds(instance, states[1])


@pytest.mark.parametrize("target", [POSTGRES, DELTA])
def test_changes_to_rows_from_before_the_first_log(lab: Lab, tmp_path: Path, target: str) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table(
        "NOTES", NOTES, ["ID"], rows=[{"ID": key, "TEXT": "old"} for key in range(3)]
    )
    replica, transaction = Replica(lab, target, Archive(database)), database.begin()
    transaction.update(table, table.find({"ID": 0}), {"TEXT": "new"})
    transaction.delete(table, table.find({"ID": 1}))
    transaction.commit()
    database.switch()
    replica.sync({"NOTES": [{"ID": 0, "TEXT": "new"}]})


def test_a_transaction_larger_than_memory_is_half_rolled_back(lab: Lab, tmp_path: Path, full: bool) -> None:
    database = Database(tmp_path, log_bytes=16 << 20, is_untidy=False)
    table = database.ddl.create_table("NOTES", NOTES, ["ID"])
    replica = Replica(lab, POSTGRES, Archive(database))
    rows, text = 80_000 if full else 2_000, "日" * 1300
    if not full:
        replica.pipeline.config["batch"] = {"max_txn_memory_bytes": "1MiB"}
    transaction = database.begin()
    rowids = [transaction.insert(table, {"ID": key, "TEXT": text}) for key in range(rows)]
    savepoint = transaction.savepoint()
    for key, rowid in enumerate(rowids):
        transaction.delete(table, rowid) if key % 2 else transaction.update(table, rowid, {"TEXT": "undone"})
    transaction.roll_back_to(savepoint)
    transaction.update(table, rowids[0], {"TEXT": "first"})
    transaction.commit()
    database.switch()
    instance = replica.pipeline.start()

    def arrived() -> bool:
        instance.assert_alive()
        return replica.has("NOTES") and replica.pipeline.target.value('select exists (table "APP"."NOTES")')

    wait_until(arrived, "the first row shows", seconds=900)
    assert_same_rows(table.columns, replica.rows("NOTES"), table.rows())
    assert instance.peak_memory_bytes() < 256 * 2**20
