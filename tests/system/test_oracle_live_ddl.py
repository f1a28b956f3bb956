"""Oracle's DDL leads to a change in place or to a new copy, whether or not the pipeline runs meanwhile."""

from collections.abc import Callable
from unittest.mock import patch

import pytest

from tests.system.support.files import POSTGRES, TARGETS
from tests.system.support.lab import Lab
from tests.system.support.oracle import values
from tests.system.support.oracle.tables import Column
from tests.system.support.oracle.transaction import Style
from tests.system.support.oracle_live.shop import Shop, copy_of
from tests.system.support.waiting import wait_until

type Steps = list[Callable[[], object]]

ID = Column("ID", values.number(9))


def in_place(shop: Shop) -> Steps:
    ddl, accounts, orders = shop.ddl, shop.database.tables["ACCOUNTS"], shop.database.tables["ORDERS"]
    return [
        lambda: ddl.add_column(accounts, Column("PLAIN", values.varchar2(30))),
        lambda: ddl.add_column(accounts, Column("LEVEL", values.number(4), nullable=False), 7),
        lambda: ddl.add_column(accounts, Column("COLOUR", values.varchar2(30)), "red"),
        lambda: ddl.rename_column(accounts, "NAME", "TITLE"),
        lambda: ddl.modify_column(accounts, "PLAIN", values.varchar2(90)),
        lambda: ddl.set_unused(accounts, "RATE"),
        lambda: ddl.add_partition(orders),
        lambda: ddl.truncate(shop.database.tables["EVENTS"]),
        lambda: ddl.gather_statistics(accounts, 12),
    ]


def beyond_the_log(shop: Shop) -> Steps:
    ddl, accounts, orders = shop.ddl, shop.database.tables["ACCOUNTS"], shop.database.tables["ORDERS"]

    def load_unlogged() -> None:
        transaction = shop.database.begin()
        transaction.load(shop.database.tables["EVENTS"], [{"KIND": 5}] * 15, is_logged=False)
        transaction.commit()

    def replace_table() -> None:
        shop.work.tables.remove(accounts)
        ddl.drop_table(accounts, purge=False)
        columns = [ID, Column("NOTE", values.varchar2(9))]
        shop.work.tables.append(ddl.create_table("ACCOUNTS", columns, ["ID"], rows=[{"ID": -1}]))

    return [
        load_unlogged,
        lambda: ddl.drop_partition(orders, 0),
        lambda: ddl.truncate_partition(orders, 1),
        lambda: ddl.move(accounts),
        lambda: ddl.drop_column(accounts, "BALANCE"),
        lambda: ddl.set_key(orders, ["ID"]),
        replace_table,
        lambda: ddl.create_table("LATER", [ID], ["ID"], rows=[{"ID": 1}]),
        lambda: ddl.rename_table(orders, "SALES"),
    ]


def start(lab: Lab, target: str) -> Shop:
    shop = Shop(lab, target, ("ACCOUNTS", "ORDERS", "EVENTS"))
    shop.run(100)
    shop.catch_up()
    return shop


@pytest.mark.parametrize("steps", [in_place, beyond_the_log])
@pytest.mark.parametrize("when", ["running", "down", "down with no undo"])
@pytest.mark.parametrize("target", TARGETS)
def test_schema_changes_are_followed(
    lab: Lab, full: bool, target: str, when: str, steps: Callable[[Shop], Steps]
) -> None:
    if not full and target != POSTGRES:
        pytest.skip("runs only under --full")
    shop = start(lab, target)
    instance = shop.pipeline.stream() if when == "running" else None
    for step in steps(shop):
        with shop.database.lock:
            step()
        if instance:
            shop.wait_equal(instance)
        shop.run(25)
    if instance:
        shop.wait_equal(instance)
        instance.stop()
    if when == "down with no undo":
        shop.server.flashback.undo_from = shop.database.scn
    shop.catch_up()
    if steps is in_place and when != "down with no undo":
        shop.pipeline.assert_copied_once()
    shop.run(25)
    shop.catch_up()


def test_without_the_old_undo_only_an_altered_table_is_copied_again(lab: Lab) -> None:
    shop = start(lab, POSTGRES)
    shop.run(40)
    shop.server.flashback.undo_from = shop.database.scn
    shop.catch_up()
    shop.pipeline.assert_copied_once()

    shop.run(40)
    shop.ddl.drop_column(shop.database.tables["ACCOUNTS"], "NAME")
    shop.run(40)
    shop.server.flashback.undo_from = shop.database.scn
    shop.catch_up()
    assert shop.copies() == {"ACCOUNTS": 2, "ORDERS": 1, "EVENTS": 1}


@pytest.mark.parametrize("moment", ["before its SCN", "after its SCN"])
def test_columns_that_swap_names_as_a_copy_begins_keep_their_values(lab: Lab, moment: str) -> None:
    shop = Shop(lab, tables=())
    columns = [ID, Column("A", values.NUMBER), Column("B", values.NUMBER)]
    table = shop.ddl.create_table("PAIR", columns, ["ID"], rows=[{"ID": 1, "A": 2, "B": 3}])
    shop.catch_up()

    def swap() -> None:
        with shop.database.lock:
            for old, new in ("AX", "BA", "XB"):
                shop.ddl.rename_column(table, old, new)

    instance = shop.pipeline.stream()
    if moment == "before its SCN":
        # A running pipeline asks that only for a copy.
        shop.server.before("NLS_CHARSET_ID", swap)
    else:
        shop.server.before(copy_of("PAIR"), swap)
    shop.pipeline.command("resync", "APP.PAIR").assert_done()
    shop.wait_sprung()
    instance.stop()
    shop.catch_up()


def test_an_unlogged_load_is_not_lost_with_another_partition(lab: Lab) -> None:
    shop = Shop(lab, tables=())
    table = shop.ddl.create_table("T", [ID], ["ID"], partitions=2)
    shop.catch_up()
    instance = shop.pipeline.stream()
    with shop.frozen(instance):
        load = shop.database.begin()
        load.journal.begin()
        load.load(table, [{"ID": 1}], partition=1, is_logged=False)
        with patch.object(table, "locks", {}):  # Oracle locks only that partition
            shop.ddl.drop_partition(table, 0)
    wait_until(lambda: shop.copies()["T"] > 1, "the table is copied again")
    with shop.database.lock:
        load.commit()
    shop.wait_equal(instance)


def test_keys_shift_over_a_row_that_does_not_store_its_default(lab: Lab) -> None:
    shop = Shop(lab, tables=())
    table = shop.ddl.create_table("T", [ID, Column("N", values.NUMBER)], ["ID"], rows=[{"ID": 2, "N": 7}])
    shop.ddl.add_column(table, Column("TENANT", values.number(4), nullable=False), 1)
    shop.ddl.set_key(table, ["TENANT", "ID"])
    old, work = table.find({"ID": 2}), shop.database.begin()
    new = work.insert(table, {"ID": 1, "TENANT": 1})
    work.commit()
    shop.catch_up()
    work = shop.database.begin()
    work.update(table, new, {"ID": 2}, Style.PLAIN)
    work.update(table, old, {"ID": 3}, Style.PLAIN)
    work.commit()
    shop.catch_up()
    shop.pipeline.assert_copied_once()


def test_a_number_that_loses_its_scale_loses_its_last_zeros(lab: Lab) -> None:
    shop = Shop(lab, POSTGRES, tables=())
    table = shop.ddl.create_table("T", [Column("N", values.number(10, 2))], ["N"], rows=[{"N": 2}])
    shop.catch_up()
    shop.ddl.modify_column(table, "N", values.NUMBER)
    shop.catch_up()
    shop.pipeline.assert_copied_once()
    shop.pipeline.command("verify").assert_done()
