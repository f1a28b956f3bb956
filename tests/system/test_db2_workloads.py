"""Random work on the model of Db2, with kills, lost connections and copies, leaves each target equal."""

import random
import time
from decimal import Decimal

import pytest

from tests.system.support.answers import assert_same_multiset
from tests.system.support.db2.answers import assert_lists, assert_same_rows, plain
from tests.system.support.db2.tables import Column, Values
from tests.system.support.db2.values import INTEGER, ByteOrder, varchar
from tests.system.support.db2.workload import TABLES
from tests.system.support.db2_live.shop import Shop, copy_of
from tests.system.support.files import POSTGRES, TARGETS, lines_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.lake_content import in_order
from tests.system.support.waiting import wait_until

NOTES = [Column("ID", INTEGER), Column("TEXT", varchar(2000))]


def kill_at_random(shop: Shop, rounds: int) -> None:
    pick = random.Random(rounds)
    for _ in range(rounds):
        instance = shop.pipeline.start()
        for _ in range(3):
            shop.run(60, finish=False)
            time.sleep(pick.uniform(0, 0.2))
            if pick.random() < 0.2:
                shop.server.hang_up()
        instance.assert_alive()
        instance.kill()


@pytest.mark.parametrize("order", ["little", "big"])
def test_changes_lists_every_commit(lab: Lab, full: bool, order: ByteOrder) -> None:
    shop = Shop(lab, tables=[*TABLES, "UNCAPTURED"], order=order, seed=len(order))
    shop.run(20_000 if full else 1500, finish=False)
    outcome = shop.pipeline.command("changes")
    outcome.assert_done()
    assert len(lines_of(outcome)) > 500
    assert_lists(lines_of(outcome), shop.database.commits)


@pytest.mark.parametrize(
    ("target", "order"), [(POSTGRES, "big"), (Kind.MERGE, "little"), (Kind.ICEBERG2_MERGE, "little")]
)
def test_kills_and_lost_connections_lose_and_double_nothing(
    lab: Lab, full: bool, target: str, order: ByteOrder
) -> None:
    shop = Shop(lab, target, TABLES, order=order, seed=len(target))
    shop.run(200)
    shop.catch_up()
    kill_at_random(shop, rounds=50 if full else 3)
    shop.catch_up()
    shop.run(100)
    shop.catch_up()
    shop.pipeline.assert_copied_once()
    shop.pipeline.command("verify").assert_done()


def test_append_mode_has_the_whole_history(lab: Lab, full: bool) -> None:
    shop = Shop(lab, Kind.APPEND, ["DOCUMENTS"])
    shop.pipeline.once().assert_done()
    kill_at_random(shop, rounds=30 if full else 2)
    shop.pipeline.once().assert_done()

    # In any order within a transaction, since a change of a key may be put later in it.
    table, expected, logged = shop.database.tables["DOCUMENTS"], [], []
    for commit in shop.database.commits:
        for change in commit.changes:
            moves = change.op == "update" and change.before["ID"] != change.after["ID"]
            if change.op == "delete" or moves:
                expected.append({"txn": commit.transaction, "op": "delete", "ID": change.before["ID"]})
            if change.after:
                op = "insert" if moves else change.op
                expected.append({"txn": commit.transaction, "op": op} | plain(table.columns, change.after))
    held = {}
    for line in in_order(shop.rows("DOCUMENTS"))[1:]:
        op, row = line["_tc_op"], plain(table.columns, line)
        assert (held.pop(row["ID"], None) is None) == (op == "insert")
        logged.append({"txn": line["_tc_txn"], "op": op} | ({"ID": row["ID"]} if op == "delete" else row))
        if op != "delete":
            held[row["ID"]] = row
    assert_same_multiset(logged, expected)
    assert_same_rows(table.columns, held.values(), table.rows())


def test_a_running_pipeline_outlives_lost_connections(lab: Lab, full: bool) -> None:
    shop = Shop(lab, tables=TABLES, seed=5)
    instance = shop.pipeline.stream()
    for _ in range(20 if full else 1):
        shop.run(200, finish=False)
        shop.server.hang_up()
        shop.run(200, finish=False)
        shop.wait_equal(instance)
    with shop.busy():
        shop.pipeline.command("verify").assert_done()
    shop.pipeline.assert_copied_once()


def write_during_scans(shop: Shop, table: str, times: int) -> None:
    """Before each of the next fetches, so that the scan sees some rows twice and others never."""

    def write() -> None:
        shop.run(80, finish=False)
        if times > 1:
            write_during_scans(shop, table, times - 1)

    shop.server.before(copy_of(table), write, "fetch")


@pytest.mark.parametrize("target", TARGETS)
def test_a_copy_and_a_resync_under_writes_are_exact(lab: Lab, full: bool, target: str) -> None:
    if not full and target != POSTGRES:
        pytest.skip("runs only under --full")
    shop = Shop(lab, target, ["ACCOUNTS", "ORDERS", "EVENTS"], seed=len(target))
    for table in shop.work.tables:
        shop.work.fill(table, (5000 if full else 300) if table.key else 100)
    shop.work.ids += 100
    with shop.busy():
        for name in ("ACCOUNTS", "ORDERS"):
            write_during_scans(shop, name, 4)
        instance = shop.pipeline.stream()
    shop.run(1)
    shop.wait_equal(instance)
    with shop.busy():
        write_during_scans(shop, "ACCOUNTS", 4)
        for name in ("APP.ACCOUNTS", "APP.EVENTS"):
            shop.pipeline.command("resync", name).assert_done()
        wait_until(
            lambda: shop.copies() == {"ACCOUNTS": 2, "ORDERS": 1, "EVENTS": 2}, "both are copied again"
        )
    shop.run(1)
    shop.wait_equal(instance)
    assert not shop.server.traps


def test_large_values_that_updates_leave_out_survive_a_copy(lab: Lab) -> None:
    shop = Shop(lab, tables=["DOCUMENTS"])
    table = shop.database.tables["DOCUMENTS"]
    with shop.database.begin() as transaction:
        for key in range(4):
            transaction.insert(table, {"ID": key, "BODY": str(key) * 900})

    def write(change: Values) -> None:
        with shop.database.lock, shop.database.begin() as transaction:
            transaction.update(table, transaction.find(table, ID=1), {"TITLE": str(change)})
            transaction.update(table, transaction.find(table, ID=2), change)

    shop.server.before(copy_of("DOCUMENTS"), lambda: write({"BODY": "new" * 900}), "fetch")
    shop.pipeline.once().assert_done()
    shop.catch_up()
    shop.server.before(copy_of("DOCUMENTS"), lambda: write({"ID": 9}), "fetch")
    shop.pipeline.command("resync", "APP.DOCUMENTS").assert_done()
    shop.catch_up()
    assert not shop.server.traps


def test_a_table_without_a_key_is_blocked_if_it_is_written_during_a_long_copy(lab: Lab) -> None:
    shop = Shop(lab, tables=["EVENTS"])
    table = shop.database.tables["EVENTS"]
    shop.run(50)

    def write_once_unlocked() -> None:
        wait_until(lambda: not table.sharers, "the lock is given up", seconds=4)
        with shop.database.lock:
            shop.work.fill(table, 1)

    shop.server.before(copy_of("EVENTS"), write_once_unlocked, "fetch")
    shop.pipeline.once().assert_refused("APP.EVENTS", "primary key")
    shop.catch_up()


def test_keys_that_stand_twice_within_a_statement(lab: Lab) -> None:
    shop = Shop(lab, tables=["DOCUMENTS", "ORDERS"])
    for table in shop.work.tables:
        shop.work.fill(table, 40)
    shop.catch_up()
    for step, move in ((1, ""), (3, "away"), (-3, "away"), (3, ""), (-1, "home")):
        for table in shop.work.tables:
            with shop.database.begin() as transaction:
                for row in table.scan():
                    transaction.update(table, row, {"ID": row.values[0] + step}, move=move)
    shop.catch_up()
    # A row that changes its partition is a delete and an insert, which cannot be put in order.
    assert shop.copies() == {"DOCUMENTS": 1, "ORDERS": 2}


def test_values_at_the_ends_of_their_types_are_the_same_from_a_copy_and_the_log(lab: Lab) -> None:
    shop = Shop(lab, tables=["TYPES", "PACKED"], order="big")
    extremes = [
        {"SMALL": -(2**15), "BIG": -(2**63), "ODD": Decimal(f"-{'9' * 31}E-7"), "TWICE": 5e-324},
        {"DAY": "0001-01-01", "CLOCK": "24:00:00", "PICO": "9999-12-31 23:59:59.999999999999"},
        {"SHORT_FLOAT": Decimal("NaN"), "LONG_FLOAT": Decimal("-Infinity"), "SECOND": "2020-02-29 24:00:00"},
        {"SHORT_FLOAT": Decimal("1E-398"), "LONG_FLOAT": Decimal(f"{'9' * 34}E6111")},
        {"FIXED": "", "TEXT": "", "WIDE": "", "MORE_WIDE": "", "BYTES": b"", "MORE_BYTES": b""},
    ]
    for first in (0, 10):
        with shop.database.begin() as transaction:
            for table in shop.work.tables:
                for key, row in enumerate(extremes, first):
                    transaction.insert(table, {"ID": key} | row)
        shop.catch_up()
    shop.pipeline.assert_copied_once()


def test_a_transaction_larger_than_memory_is_half_rolled_back(lab: Lab, full: bool) -> None:
    shop, text = Shop(lab, tables=()), "日" * 650
    table = shop.ddl.create_table("NOTES", NOTES, ["ID"])
    shop.catch_up()
    if not full:
        shop.pipeline.config["batch"] = {"max_txn_memory_bytes": "1MiB"}
    with shop.database.begin() as transaction:
        rows = [
            transaction.insert(table, {"ID": key, "TEXT": text}) for key in range(150_000 if full else 2500)
        ]
        savepoint = transaction.savepoint()
        for key, row in enumerate(rows):
            if key % 2:
                transaction.delete(table, row)
            else:
                transaction.update(table, row, {"TEXT": "undone"}, move="away" * (key % 4 == 0))
        transaction.rollback_to(savepoint)
        transaction.update(table, rows[0], {"TEXT": "first"})
    instance = shop.pipeline.start()

    def arrived() -> bool:
        instance.assert_alive()
        return shop.pipeline.target.value('select exists (table "APP"."NOTES")')

    wait_until(arrived, "the first row shows", seconds=900)
    shop.assert_holds(shop.committed())
    assert instance.peak_memory_bytes() < 256 * 2**20
    shop.pipeline.assert_copied_once()
