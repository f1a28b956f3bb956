"""Awkward orders of DDL, rollbacks and restarts, in the log backups of a made-up database."""

import select
import subprocess
import time
from decimal import Decimal

import pytest

from tests.system.support.files import lines_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.lake_content import in_order
from tests.system.support.sqlserver.store import Store, item
from tests.system.support.waiting import wait_until
from tools.servers import BINARY

SECRET = "078-05-1120"


@pytest.fixture
def store(lab: Lab) -> Store:
    return Store(lab)


@pytest.fixture
def appending(lab: Lab) -> Store:
    return Store(lab, Kind.APPEND)


def test_a_delete_that_went_back_to_a_savepoint_does_not_undo_a_later_update(store: Store) -> None:
    store.sync()
    home = store.items.home_of(id=7)
    with store.committing() as lasting:
        savepoint = lasting.save()
        lasting.delete(store.items, home)
        lasting.roll_back_to(savepoint)  # which frees the row's lock
        with store.committing() as other:
            other.update(store.items, home, {"name": "new"})
        store.send_log()
        store.sync()
    with store.committing() as transaction:
        transaction.update(store.items, home, {"price": Decimal(5)})
    store.send_log()
    store.sync()
    store.pipeline.assert_copied_once()


def test_an_insert_that_went_back_to_a_savepoint_does_not_hide_a_later_one_from_a_copy(store: Store) -> None:
    store.source["exclude"] = []  # so that a second table keeps the checkpoint through the resync
    with store.committing() as lasting:
        savepoint = lasting.save()
        lasting.insert(store.items, item(900, "undone"))
        lasting.roll_back_to(savepoint)
        with store.committing() as other:
            other.insert(store.items, item(900, "kept"))
        store.send_log()
        store.sync()
    store.send_log()
    store.pipeline.command("resync", "dbo.items").assert_done()
    store.replica.assert_holds(store.expected())


def test_a_waiting_copy_is_given_up_while_the_queue_is_full(store: Store) -> None:
    def load(commits: int) -> None:
        for _ in range(commits):
            with store.committing() as transaction:
                for _ in range(50):
                    store.insert(transaction, "日" * 3000)

    store.sync()
    fresh = store.create("fresh")
    load(30)
    store.rename(fresh, "fresher")
    load(100)
    store.send_log()
    store.pipeline.config["batch"] = {"max_rows": 100}
    store.pipeline.outcome_of(store.pipeline.start("--once")).assert_done()
    store.replica.assert_holds(store.expected() | {"fresher": []})


def test_a_table_that_is_renamed_away_and_back_goes_on(store: Store) -> None:
    store.sync()
    store.rename(store.items, "away")
    store.rename(store.items, "items")
    store.send_work()
    store.sync()


def test_a_partition_is_switched_in_from_a_table_that_is_not_chosen(store: Store) -> None:
    store.sync()
    store.swap_partitions()
    store.send_log()
    store.replica.sync({"items": store.model.rows()["staging"]})


def test_an_open_truncate_does_not_hide_a_load_that_was_not_logged(store: Store) -> None:
    store.sync()
    with store.committing() as load:
        store.set_has_pages(load, True)
    store.set_has_pages(store.model.begin(), False)
    store.send_log()
    store.pipeline.once().assert_refused("dbo.items", "full backup")


def test_a_table_that_is_newer_than_the_full_backup_can_be_chosen(store: Store) -> None:
    fresh = store.create("fresh")
    with store.committing() as transaction:
        transaction.insert(fresh, item(1))
    store.send_log()
    store.source["tables"] = ["dbo.fresh"]
    store.pipeline.command("check").assert_done()
    store.replica.sync({"fresh": [item(1)]})


@pytest.mark.parametrize("rule", ["dbo.*.ssn", "dbo.people.ssn"])
def test_a_masked_column_is_hidden_under_its_earlier_names(appending: Store, rule: str) -> None:
    store = appending
    keys = [store.work(SECRET)]
    with store.committing() as transaction:
        store.alter_column(transaction, "name", name="ssn")
    keys.append(store.work(SECRET))
    store.rename(store.items, "people")
    keys.append(store.work(SECRET))
    store.send_log()
    store.source["columns"] = {rule: "omit"}

    listing = store.pipeline.command("changes")
    listing.assert_done()
    assert [line["after"]["id"] for line in lines_of(listing) if line["op"] == "insert"] == keys
    assert SECRET not in listing.output

    store.pipeline.command("check").assert_done()
    store.pipeline.once().assert_done()
    rows = store.replica.rows("people")
    assert {row["id"] for row in rows} >= set(keys)
    assert SECRET not in str(rows)
    assert not store.replica.has("items")


def test_a_pattern_masks_a_column_that_comes_in_log_not_yet_read(appending: Store) -> None:
    store = appending
    store.pipeline.once().assert_done()
    with store.committing() as transaction:
        store.alter_column(transaction, "name", name="ssn")
    key = store.work(SECRET)
    store.send_log()
    store.source["columns"] = {"dbo.items.ssn": "omit"}
    store.pipeline.once().assert_refused("dbo.items.ssn", "*")
    store.source["columns"] = {"dbo.items.ssn*": "omit"}
    store.pipeline.once().assert_done()
    rows = store.replica.rows("items")
    assert key in {row["id"] for row in rows}
    assert SECRET not in str(rows)


@pytest.mark.parametrize("changes_key", [False, True])
def test_append_mode_gets_through_a_second_ddl_while_a_copy_is_owed(
    appending: Store, changes_key: bool
) -> None:
    store = appending
    store.pipeline.once().assert_done()
    with store.committing() as transaction:
        store.alter_column(transaction, "name", name="label")
        store.insert(transaction)
    keys = [store.work("between")]
    with store.committing() as transaction:
        if changes_key:
            store.alter_column(transaction, "price", key_ordinal=2)
        else:
            store.alter_column(transaction, "label", name="title")
    with store.committing() as transaction:
        keys.append(store.insert(transaction, "after"))
    store.send_log()
    outcome = store.pipeline.outcome_of(store.pipeline.start("--once"), 20)
    outcome.assert_done()

    log = in_order(store.replica.rows("items"))
    copy = max(at for at, row in enumerate(log) if row["_tc_op"] == "truncate")
    names = [column.name for column in store.items.layout.columns]
    held = sorted(tuple(row[name] for name in names) for row in log[copy + 1 :])
    assert held == sorted(tuple(row[name] for name in names) for row in store.expected()["items"])
    if changes_key:
        assert "history" in outcome.output
    else:
        inserts = [row for row in log if row["_tc_op"] == "insert"]
        assert [row["id"] for row in inserts] == keys
        assert "between" in str(inserts[0]) and inserts[1]["title"] == "after"


def test_a_backlog_of_ddl_does_not_fill_the_memory(store: Store) -> None:
    store.sync()
    tables = 1000
    for number in range(tables):
        store.create(f"t{number}")
    store.send_log()
    instance = store.pipeline.start()
    wait_until(lambda: len(instance.status()["tables"]) > tables, "every table is known", pause=0.2)
    assert instance.peak_memory_bytes() < 120 * 2**20


def test_changes_stops_although_its_output_is_not_read(store: Store) -> None:
    for _ in range(200):
        store.work("long" * 500)
    store.send_log()
    command = [BINARY, "changes", "-c", store.pipeline.write_config()]
    with subprocess.Popen(command, env=store.pipeline.environment, stdout=subprocess.PIPE) as process:
        assert select.select([process.stdout], [], [], 30)[0]
        time.sleep(0.2)
        process.terminate()
        assert process.wait(5) == 1
