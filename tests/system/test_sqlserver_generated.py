"""Generated log backups continue real full backups, and a model knows the answers."""

import random
import shutil
import time
from pathlib import Path

import pytest

from tests.system.support.files import POSTGRES, TARGETS
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.lake_content import in_order
from tests.system.support.sqlserver.answers import assert_same_changes, multiset, plain
from tests.system.support.sqlserver.random_work import RandomWork
from tests.system.support.sqlserver.replica import Replica, changes
from tests.system.support.sqlserver.source import HEAP, KEYED, MADE_UP, TABLES, Source
from tests.system.support.waiting import wait_until


@pytest.mark.parametrize("name", [*TABLES, MADE_UP])
def test_changes_lists_random_work(tmp_path: Path, full: bool, name: str) -> None:
    for seed in range(30 if full else 2):
        source = Source(name)
        files = [tmp_path / "full.bak"]
        files[0].write_bytes(bytes(source.full))
        for data in source.log_backups(seed, count=4, steps=500):
            files.append(tmp_path / f"{len(files)}.trn")
            files[-1].write_bytes(data)
        assert_same_changes(source.types, changes(tmp_path, files), source.listing())


@pytest.mark.parametrize(("name", "target"), [*zip(TABLES, TARGETS, strict=True), (MADE_UP, POSTGRES)])
def test_each_run_ends_at_the_last_commit(lab: Lab, full: bool, name: str, target: str) -> None:
    source = Source(name)
    replica = source.replica(lab, target)
    for number, data in enumerate(source.log_backups(seed=1, count=40 if full else 3, steps=300)):
        replica.receive(data)
        if number % 2:  # it holds only caches
            shutil.rmtree(replica.pipeline.spill_dir)
            replica.pipeline.spill_dir.mkdir()
        replica.sync(source.committed())
    replica.assert_holds(source.model.rows())
    replica.pipeline.assert_copied_once()
    replica.pipeline.command("verify").assert_done()


def test_a_kill_leaves_the_target_at_some_commit(lab: Lab, full: bool) -> None:
    source = Source(MADE_UP)
    replica = source.replica(lab, POSTGRES)
    replica.pipeline.config["batch"] = {"max_rows": 5}
    pick = random.Random(3)
    for data in source.log_backups(seed=2, count=60 if full else 6, steps=300):
        replica.receive(data)
        instance = replica.pipeline.start()
        time.sleep(pick.uniform(0.05, 0.4))
        instance.assert_alive()
        instance.kill()
        with replica.pipeline.target.connect() as connection, connection.transaction():
            # A commit that was on its way must not land between the two readings.
            connection.execute("lock dbo.items, dbo.notes in share mode")
            held = {table: multiset(source.types[table], replica.rows(table)) for table in source.types}
        assert any(
            all(
                held[table].total() == len(rows) and held[table] == multiset(source.types[table], rows)
                for table, rows in state.items()
            )
            for state in source.states()
        )
    replica.sync(source.model.rows())
    replica.pipeline.assert_copied_once()


def test_append_mode_has_the_whole_history(lab: Lab) -> None:
    source = Source(KEYED)
    replica = source.replica(lab, Kind.APPEND)
    for data in source.log_backups(seed=4, count=2, steps=300):
        replica.receive(data)
        replica.pipeline.once().assert_done()
    types = source.types["Product"]
    log = [row for row in in_order(replica.rows("Product")) if row["_tc_op"] not in ("truncate", "snapshot")]
    expected = [line for line in source.listing() if line["table"] == "dbo.Product"]
    assert [(row["_tc_op"], row["Id"]) for row in log] == [
        (line["op"], (line["after"] or line["before"])["Id"]) for line in expected
    ]
    assert [plain(types, row) for row in log if row["_tc_op"] != "delete"] == [
        plain(types, line["after"]) for line in expected if line["after"]
    ]


def test_a_forwarded_row_is_followed_from_run_to_run(lab: Lab) -> None:
    source = Source(HEAP)
    replica = source.replica(lab, POSTGRES)
    model, heap = source.model, source.model.tables["table1"]

    def commit() -> None:
        nonlocal transaction
        transaction.commit()
        transaction = model.begin()
        replica.receive(model.back_up_log())
        replica.sync(model.rows())

    transaction = model.begin()
    home, _ = (transaction.insert(heap, {"Col1": "twin", "col2": None}) for _ in range(2))
    commit()
    transaction.update(heap, home, {"Col1": "grown out of its page"}, forward=True)
    commit()
    transaction.update(heap, home, {"col2": "and further"})
    commit()
    transaction.delete(heap, home)
    commit()
    assert replica.rows("table1") == [{"Col1": "twin", "col2": None}]
    replica.pipeline.assert_copied_once()


@pytest.mark.parametrize("name", [KEYED, MADE_UP])
def test_work_during_a_full_backup_is_applied_to_its_pages(lab: Lab, name: str) -> None:
    source = Source(name)
    model, real = source.model, source.full
    work = RandomWork(model, seed=5)
    work.run(500)
    during = model.log.take()
    full = real.remade(real.first, model.log.end, real.blocks + during, real.pages)
    replica = Replica(lab, POSTGRES, source.types)
    replica.receive(bytes(full))
    replica.sync(source.committed())
    work.run(100)
    work.finish()
    replica.receive(bytes(full.continued(model.log.take())))
    replica.sync(model.rows())
    replica.pipeline.assert_copied_once()


def test_a_transaction_larger_than_memory_arrives_whole(lab: Lab, full: bool) -> None:
    source = Source(KEYED)
    replica = source.replica(lab, POSTGRES)
    model, table = source.model, source.model.tables["ProductType"]
    rows, name = 200_000 if full else 8_000, "日" * 2000
    if not full:
        replica.pipeline.config["batch"] = {"max_txn_memory_bytes": "1MiB"}
    transaction = model.begin()
    for key in range(1000, 1000 + rows):
        home = transaction.insert(table, {"Id": key, "Name": name})
        if key % 5000 == 0:
            savepoint = transaction.save()
            transaction.delete(table, home)
            replica.receive(model.back_up_log())
            transaction.roll_back_to(savepoint)
    transaction.update(table, table.home_of(Id=1000), {"Name": "first"})
    transaction.commit()
    replica.receive(model.back_up_log())

    instance = replica.pipeline.start()
    added = 'from dbo."ProductType" where "Id" >= 1000'

    def arrived() -> bool:
        instance.assert_alive()
        return bool(replica.pipeline.target.value(f"select exists (select {added})"))

    wait_until(arrived, "the first row shows", seconds=900)
    names = replica.pipeline.target.rows(f'select "Name", count(*) {added} group by 1')
    assert dict(names) == {"first": 1, name: rows - 1}
    assert instance.peak_memory_bytes() < 256 * 2**20
    replica.pipeline.assert_copied_once()
