"""Db2's catalog is ahead of its log: masks, keys, history and new tables across unread DDL."""

import signal
import time
from typing import Any

import pytest

from tests.system.support.crash_points import stopping_at
from tests.system.support.db2.tables import Column, Table
from tests.system.support.db2.values import INTEGER, varchar
from tests.system.support.db2_live.shop import Shop
from tests.system.support.files import POSTGRES
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind

COLUMNS = [
    Column("ID", INTEGER),
    Column("A", varchar(20)),
    Column("SSN", varchar(20)),
    Column("B", varchar(20)),
]


def put(shop: Shop, table: Table, number: int, **more: object) -> None:
    with shop.database.lock, shop.database.begin() as work:
        work.insert(
            table, {c.name: f"{c.name.lower()}{number}" for c in table.columns} | {"ID": number} | more
        )


def made(lab: Lab, target: str = POSTGRES, **options: Any) -> tuple[Shop, Table]:
    shop = Shop(lab, target, ())
    table = shop.ddl.create_table("T", COLUMNS, ["ID"], **options)
    put(shop, table, 1)
    return shop, table


def test_once_takes_up_a_new_table_while_the_log_moves(lab: Lab) -> None:
    shop, _ = made(lab)
    shop.catch_up()
    query = shop.server.log.query

    def busy() -> object:
        shop.database.keep_books(0x42)
        return query()

    shop.server.log.query = busy
    shop.server.log.batch_bytes = [1 << 30]
    missed = []
    for n in range(4):
        put(shop, shop.ddl.create_table(f"NEW{n}", COLUMNS, ["ID"]), 1)
        shop.pipeline.once().assert_done()
        missed += [n] * (not shop.has(f"NEW{n}"))
    assert not missed


@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE])
def test_a_key_that_was_off_for_a_while(lab: Lab, target: str) -> None:
    shop, table = made(lab, target)
    shop.catch_up()
    shop.ddl.set_key(table, [])
    put(shop, table, 1, A="newer")
    with shop.database.begin() as work:
        work.delete(table, work.find(table, A="a1"))
    shop.ddl.set_key(table, ["ID"])
    shop.catch_up()


@pytest.mark.parametrize("rule", ["hash", "omit"])
def test_a_mask_stays_off_the_next_column_after_a_drop(lab: Lab, rule: str) -> None:
    shop, table = made(lab)
    shop.source |= {"columns": {"APP.T.SSN": rule}, "hash_key": "k" * 32}
    shop.pipeline.once().assert_done()
    shop.ddl.drop_column(table, "A")
    shop.pipeline.once().assert_done()
    assert shop.rows("T")[0].get("B") == "b1", shop.rows("T")


def test_a_mask_stays_on_a_renamed_column_after_a_drop(lab: Lab) -> None:
    shop, table = made(lab)
    shop.source |= {"columns": {"APP.T.SSN": "hash"}, "hash_key": "k" * 32}
    shop.pipeline.once().assert_done()
    shop.ddl.rename_column(table, "SSN", "TAX")
    shop.pipeline.once().assert_done()
    shop.ddl.drop_column(table, "A")
    shop.pipeline.once().assert_done()
    assert shop.rows("T")[0]["B"] == "b1"
    assert "ssn1" not in str(shop.rows("T"))


def omitting(lab: Lab, rule: str) -> tuple[Shop, Table]:
    shop, table = made(lab)
    shop.source["columns"] = {rule: "omit"}
    shop.pipeline.once().assert_done()
    return shop, table


def assert_omits(shop: Shop, name: str = "T") -> None:
    shop.pipeline.once().assert_done()
    assert shop.rows(name)[0]["B"] == "b1"
    assert "ssn1" not in str(shop.rows(name))


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_mask_stays_on_a_column_that_is_renamed_beside_a_new_layout(lab: Lab, is_replaced: bool) -> None:
    shop, table = omitting(lab, "APP.*.SSN")
    shop.ddl.rename_column(table, "SSN", "TAX")
    if is_replaced:
        shop.ddl.add_column(table, Column("SSN", varchar(40)))
    shop.ddl.alter_column(table, "A", is_nullable=False)
    assert_omits(shop)


@pytest.mark.parametrize("is_captured", [True, False])
def test_a_mask_stays_on_renamed_ones_after_a_drop_and_an_add(lab: Lab, is_captured: bool) -> None:
    shop, table = omitting(lab, "APP.T.SSN")
    shop.ddl.rename_column(table, "SSN", "TAX")
    shop.ddl.rename_table(table, "PEOPLE")
    assert_omits(shop, "PEOPLE")
    for dropped, added in (("A", "C"), ("C", "D")):
        shop.ddl.create_index(table)
        shop.ddl.set_capture(table, is_on=is_captured)
        shop.ddl.drop_column(table, dropped)
        shop.ddl.add_column(table, Column(added, varchar(20)))
        shop.ddl.set_capture(table, is_on=True)
        assert_omits(shop, "PEOPLE")


def test_a_mask_stays_on_a_column_that_is_renamed_before_a_resync_of_all(lab: Lab) -> None:
    shop, table = omitting(lab, "APP.*.SSN")
    shop.ddl.rename_column(table, "SSN", "TAX")
    shop.pipeline.command("resync", "--all").assert_done()
    assert_omits(shop)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_new_name_that_may_be_a_hidden_columns_blocks_its_table(lab: Lab, is_replaced: bool) -> None:
    shop, table = omitting(lab, "APP.*.SSN")
    shop.ddl.rename_column(table, "SSN", "TAX")
    if is_replaced:
        shop.ddl.add_column(table, Column("SSN", varchar(40)))
    shop.ddl.drop_column(table, "A")
    for _ in range(2):
        shop.pipeline.once().assert_refused("APP.T", "TAX")
    assert "ssn1" not in str(shop.rows("T"))
    shop.source["columns"] = {"APP.T.TAX": "omit"}
    assert_omits(shop)


def test_such_a_table_stays_blocked_when_its_columns_get_new_ids_again(lab: Lab) -> None:
    shop, table = omitting(lab, "APP.*.SSN")
    shop.ddl.rename_column(table, "SSN", "TAX")
    shop.ddl.drop_column(table, "A")
    shop.pipeline.once().assert_refused("APP.T", "TAX")
    shop.ddl.drop_column(table, "B")
    shop.ddl.add_column(table, Column("C", varchar(20)))
    shop.pipeline.once().assert_refused("APP.T", "TAX")
    assert "ssn1" not in str(shop.rows("T"))


def test_history_keeps_the_changes_between_an_added_column_and_a_pause_of_capture(lab: Lab) -> None:
    shop, table = made(lab, Kind.APPEND)
    shop.pipeline.once().assert_done()
    shop.ddl.add_column(table, Column("C", varchar(20)))
    put(shop, table, 2)
    shop.ddl.set_capture(table, is_on=False)
    shop.ddl.set_capture(table, is_on=True)
    shop.pipeline.once().assert_done()
    assert [row["C"] for row in shop.rows("T") if row["_tc_op"] == "insert"] == ["c2"]


def test_history_gets_no_hidden_value_of_a_column_that_was_replaced_without_capture(lab: Lab) -> None:
    shop, table = made(lab, Kind.APPEND)
    shop.source["columns"] = {"APP.T.SSN*": "omit"}
    shop.pipeline.once().assert_done()
    shop.ddl.add_column(table, Column("SSN2", varchar(20)))
    put(shop, table, 2, SSN2="never-shown")
    shop.ddl.set_capture(table, is_on=False)
    shop.ddl.drop_column(table, "SSN2")
    shop.ddl.add_column(table, Column("C", varchar(20)))
    shop.ddl.set_capture(table, is_on=True)
    shop.pipeline.once().assert_done()
    assert "never-shown" not in str(shop.rows("T"))


def test_history_keeps_its_columns_after_a_drop(lab: Lab) -> None:
    shop, table = made(lab, Kind.APPEND)
    shop.pipeline.once().assert_done()
    put(shop, table, 2)
    shop.ddl.drop_column(table, "A")
    put(shop, table, 3)
    shop.pipeline.once().assert_done()
    rows = shop.rows("T")
    for row in rows:
        for name in ("A", "SSN", "B"):
            assert row[name] in (None, f"{name.lower()}{row['ID']}")
    assert sorted(r["ID"] for r in rows if r["_tc_op"] == "insert") == [2, 3]


def test_history_has_the_changes_before_a_new_partition(lab: Lab) -> None:
    shop, table = made(lab, Kind.APPEND, partitions=2)
    shop.pipeline.once().assert_done()
    shop.ddl.create_index(table)
    put(shop, table, 2)
    shop.ddl.attach_partition(table)
    put(shop, table, 3)
    outcome = shop.pipeline.once()
    outcome.assert_done()
    assert sorted(r["ID"] for r in shop.rows("T") if r["_tc_op"] == "insert") == [2, 3]


def test_a_truncate_of_two_objects_of_one_partition(lab: Lab) -> None:
    shop, table = made(lab, partitions=2)
    shop.catch_up()
    with shop.database.begin() as work:
        work.enter(table)
        work.log(table, [shop.database.records.object_change(table.parts[0], 11, None)] * 2)
    shop.catch_up()


def test_the_id_of_a_table_that_went_with_no_record(lab: Lab) -> None:
    shop, _ = made(lab)
    shop.catch_up()
    del shop.database.tables["T"]
    put(shop, shop.ddl.create_table("U", COLUMNS, ["ID"]), 7)
    shop.catch_up()
    assert [r["ID"] for r in shop.rows("T")] == [1]


def test_history_has_the_changes_between_a_longer_varchar_and_a_reorg(lab: Lab) -> None:
    shop, table = made(lab, Kind.APPEND)
    shop.pipeline.once().assert_done()
    shop.ddl.alter_column(table, "A", type=varchar(60))
    put(shop, table, 2)
    shop.ddl.reorg(table)
    put(shop, table, 3)
    shop.pipeline.once().assert_done()
    assert (sorted(r["ID"] for r in shop.rows("T") if r["_tc_op"] == "insert"), shop.copies()) == (
        [2, 3],
        {"T": 1},
    )


def test_history_has_the_changes_between_an_index_and_one_dropped_column(lab: Lab) -> None:
    shop, table = made(lab, Kind.APPEND)
    shop.pipeline.once().assert_done()
    shop.ddl.create_index(table)
    put(shop, table, 2)
    shop.ddl.drop_column(table, "A")
    put(shop, table, 3)
    shop.pipeline.once().assert_done()
    assert sorted(r["ID"] for r in shop.rows("T") if r["_tc_op"] == "insert") == [2, 3]


@pytest.mark.parametrize("change", ["add", "drop"])
def test_history_that_went_with_its_table_stops_the_run(lab: Lab, change: str) -> None:
    shop, table = made(lab, Kind.APPEND)
    other = shop.ddl.create_table("U", COLUMNS, ["ID"])
    shop.pipeline.once().assert_done()
    shop.ddl.add_column(table, Column("C", varchar(20))) if change == "add" else shop.ddl.drop_column(
        table, "A"
    )
    put(shop, table, 2)
    shop.ddl.drop_table(table)
    put(shop, other, 3)
    for _ in range(2):
        shop.pipeline.once().assert_refused("APP.T", "history", "source.exclude")
    shop.source["exclude"] = ["APP.T"]
    shop.pipeline.once().assert_done()
    assert [row["ID"] for row in shop.rows("U") if row["_tc_op"] == "insert"] == [3]


def test_history_is_guarded_in_a_run_that_began_with_a_copy_to_make(lab: Lab) -> None:
    shop, table = made(lab, Kind.APPEND)
    with stopping_at(shop.pipeline, "copy_caught_up", 1, signal.SIGKILL):
        assert shop.pipeline.once().code == -signal.SIGKILL
    instance = shop.pipeline.stream()
    with shop.database.lock:
        shop.ddl.drop_column(table, "A")
        shop.ddl.drop_table(table)
    shop.pipeline.outcome_of(instance).assert_refused("APP.T", "history", "source.exclude")


def test_history_has_the_changes_before_a_drop(lab: Lab) -> None:
    shop, table = made(lab, Kind.APPEND)
    shop.pipeline.once().assert_done()
    put(shop, table, 2)
    shop.ddl.drop_table(table)
    shop.pipeline.once().assert_done()
    assert [row["ID"] for row in shop.rows("T") if row["_tc_op"] == "insert"] == [2]


def test_open_ddl_on_another_table_does_not_hold_up_the_stream(lab: Lab) -> None:
    shop, table = made(lab)
    instance = shop.pipeline.stream()
    with shop.database.lock, shop.ddl.within(other := shop.database.begin()):
        shop.ddl.create_table("X", COLUMNS, ["ID"], schema="OTHER")
    waits, until = [], time.monotonic() + 7
    while time.monotonic() < until:
        put(shop, table, len(waits) + 2)
        start = time.monotonic()
        shop.wait_equal(instance)
        waits.append(time.monotonic() - start)
    with shop.database.lock:
        other.rollback()
    instance.stop()
    # A reading of the catalog that waited for its locks would take 2 s each time.
    assert sum(wait > 1.5 for wait in waits) < 2
