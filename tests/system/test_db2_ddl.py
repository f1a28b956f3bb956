"""DDL and utilities on the model of Db2 change a copy in place, or lead to a new one."""

import random
import time
from collections.abc import Callable
from decimal import Decimal
from itertools import count, zip_longest

import pytest

from tests.system.support.db2 import values
from tests.system.support.db2.answers import assert_lists, assert_same_rows
from tests.system.support.db2.log import PREFIX_BYTES
from tests.system.support.db2.tables import Column, Table
from tests.system.support.db2.values import INTEGER, char, decimal, timestamp, varchar
from tests.system.support.db2_live.shop import Shop
from tests.system.support.files import POSTGRES, lines_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind

type Step = Callable[[Shop, Table], object]

COLUMNS = [
    Column("ID", INTEGER),
    Column("NAME", varchar(20)),
    Column("ONE", INTEGER),
    Column("TWO", INTEGER),
    Column("CODE", char(2), is_nullable=False, default="ab"),
    Column("BODY", values.CLOB),
]
DEFAULTS = [
    Column("NUMBER", INTEGER, is_nullable=False, default=-7),
    Column("PRICE", decimal(9, 2), default=Decimal("12.50")),
    Column("WORD", varchar(9), is_nullable=False, default="it's é"),
    Column("PADDED", char(4), default="a"),
    Column("DAY", values.DATE, default="2020-02-29"),
    Column("CLOCK", values.TIME, default="01:02:03"),
    Column("MOMENT", timestamp(), default="2020-02-29 01:02:03.000004"),
    Column("BITS", varchar(4, 0), default=b"\0\xff"),
]
CHANGE_TIME = Column(
    "CHANGED", timestamp(), is_nullable=False, default="0001-01-01 00:00:00.000000", is_change_time=True
)


def ddl(statement: str, *arguments: object, **options: object) -> Step:
    return lambda shop, table: getattr(shop.ddl, statement)(table, *arguments, **options)


def add_and_write_in_one_transaction(shop: Shop, table: Table) -> None:
    with shop.database.begin() as transaction, shop.ddl.within(transaction):
        transaction.insert(table, {"ID": -1})
        shop.ddl.add_column(table, DEFAULTS[0])
        transaction.insert(table, {"ID": -2, "NUMBER": 5})


def add_and_roll_back(shop: Shop, table: Table) -> None:
    transaction = shop.database.begin()
    with shop.ddl.within(transaction):
        shop.ddl.add_column(table, DEFAULTS[0])
    transaction.insert(table, {"ID": -1})
    transaction.rollback()


def write_unlogged(shop: Shop, table: Table) -> None:
    with shop.database.begin() as transaction:
        shop.ddl.not_logged_initially(table, transaction)
        transaction.insert(table, shop.work.values(table, -1))


def append_to_a_lob(shop: Shop, table: Table) -> None:
    with shop.database.begin() as transaction:
        row = transaction.insert(table, {"ID": -1, "BODY": "x" * 900})
    with shop.database.begin() as transaction:
        transaction.update(table, row, {"BODY": "x" * 900 + "more"}, appends=True)


def lose_a_dictionary(shop: Shop, table: Table) -> None:
    with shop.database.begin() as transaction:
        transaction.insert(table, {"ID": -1})
        shop.database.log.set_sqlcode(-1, -204)
        shop.database.log.overwrite(-1, PREFIX_BYTES + 64, b"\xff" * 8)


def undo_an_unknown_row(shop: Shop, table: Table) -> None:
    with shop.database.begin() as transaction:
        transaction.insert(table, {"ID": -1})
        transaction.insert(table, {"ID": -2})
        transaction.rollback_to(1)
        shop.database.log.overwrite(-1, PREFIX_BYTES + 64 + 12, b"\x77" * 6)


def make_anew(shop: Shop, table: Table) -> None:
    """The new table has the name and the id of the old one, and rows that would fit it."""
    shop.ddl.drop_table(table)
    columns = [table.columns[0], *reversed(table.columns[1:])]
    shop.work.tables[shop.work.tables.index(table)] = shop.ddl.create_table(table.name, columns, ["ID"])


IN_PLACE: dict[str, list[Step]] = {
    "ADDED": [ddl("add_column", Column("LATER", varchar(9)))],
    "DEFAULTS": [ddl("add_column", column) for column in DEFAULTS],
    "ADDED_AMID_WRITES": [add_and_write_in_one_transaction],
    "ROLLED_BACK": [add_and_roll_back],
    "RENAMED": [ddl("rename_column", "NAME", "TITLE")],
    "SWAPPED": [ddl("rename_column", *names) for names in (("ONE", "X"), ("TWO", "ONE"), ("X", "TWO"))],
    "LONGER": [ddl("alter_column", "NAME", type=varchar(60))],
    "PARTS_ADDED": [ddl("add_column", DEFAULTS[0])],
    "REORGANIZED": [ddl("add_column", DEFAULTS[0]), ddl("reorg"), ddl("create_index")],
    "COMPRESSED": [
        ddl("add_column", DEFAULTS[0]),
        *(ddl("set_value_compression", is_on=on) for on in (1, 0)),
    ],
}
COPIED_AGAIN: dict[str, list[Step]] = {
    "DROPPED": [ddl("drop_column", "ONE")],
    "READDED": [ddl("drop_column", "BODY"), ddl("add_column", COLUMNS[-1])],
    "SHIFTED": [ddl("drop_column", "ONE"), ddl("add_column", Column("ONE", INTEGER, default=3))],
    "WIDER": [ddl("alter_column", "ONE", type=values.BIGINT)],
    "WIDER_AND_BACK": [ddl("alter_column", "ID", type=of) for of in (values.BIGINT, INTEGER)],
    "NULLABLE": [ddl("alter_column", "CODE", is_nullable=True)],
    "REKEYED": [ddl("set_key", ["ID", "CODE"])],
    "PARTS_ATTACHED": [ddl("attach_partition", [{"ID": -2}])],
    "PARTS_DETACHED": [ddl("detach_partition")],
    "TRUNCATED": [ddl("truncate")],
    "PARTS_TRUNCATED": [ddl("truncate")],
    "LOADED": [ddl("load", [{"ID": -1}])],
    "STAMPED": [ddl("add_column", CHANGE_TIME), ddl("reorg")],
    "UNLOGGED": [write_unlogged],
    "APPENDED": [append_to_a_lob],
    "UNDECOMPRESSED": [lose_a_dictionary],
    "UNMATCHED": [undo_an_unknown_row],
    "UNCAPTURED_A_WHILE": [ddl("set_capture", is_on=False), ddl("set_capture", is_on=True)],
    "MADE_ANEW": [make_anew],
}


def shop_with(lab: Lab, target: str, names: list[str], **options: object) -> Shop:
    shop = Shop(lab, target, (), **options)
    for name in names:
        table = shop.ddl.create_table(name, COLUMNS, ["ID"], partitions=2 * name.startswith("PARTS"))
        shop.work.tables.append(table)
        shop.work.fill(table, 12)
    return shop


@pytest.mark.parametrize("is_running", [False, True], ids=["down", "running"])
@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE, Kind.ICEBERG2_MERGE])
def test_each_statement_has_its_effect(lab: Lab, full: bool, target: str, is_running: bool) -> None:
    if not full and (target, is_running) not in ((POSTGRES, True), (Kind.MERGE, False)):
        pytest.skip("runs only under --full")
    cases = IN_PLACE | COPIED_AGAIN
    shop = shop_with(lab, target, list(cases), order="big" if is_running else "little", logs_ddl=is_running)
    instance = shop.pipeline.stream() if is_running else shop.catch_up()
    shop.run(300)
    for steps in zip_longest(*cases.values()):
        for name, step in zip(cases, steps, strict=True):
            while step:
                with shop.database.lock:
                    # DDL waits for a copy's share lock.
                    if not (table := shop.database.tables[name]).sharers:
                        step(shop, table)
                        break
                time.sleep(0.01)
        shop.run(400)
        time.sleep(0.1 * is_running)
    if instance:
        shop.wait_equal(instance)
        instance.stop()
    shop.catch_up()
    shop.run(300)
    shop.catch_up()
    assert {name for name, copies in shop.copies().items() if copies > 1} == set(COPIED_AGAIN)


@pytest.mark.parametrize("case", ["LOADED", "READDED"])
def test_a_statement_that_is_the_first_record_after_the_copy_counts(lab: Lab, case: str) -> None:
    shop = shop_with(lab, POSTGRES, [case])
    shop.catch_up()
    for step in COPIED_AGAIN[case]:
        step(shop, shop.database.tables[case])
    shop.catch_up()


def test_random_statements_with_kills_leave_the_target_equal(lab: Lab, full: bool) -> None:
    shop, pick, numbers = shop_with(lab, POSTGRES, ["A", "B", "PARTS"]), random.Random(1), count()

    def statement(table: Table) -> Step:
        name, column = f"C{next(numbers)}", pick.choice(table.columns[1:])
        added = pick.choice(DEFAULTS)
        steps = [
            ddl("add_column", Column(name, added.type, added.is_nullable, added.default)),
            ddl("add_column", Column(name, INTEGER)),
            ddl("rename_column", column.name, name),
            ddl("alter_column", column.name, is_nullable=True),
            ddl("set_value_compression", is_on=not table.has_value_compression),
            ddl("truncate"),
            ddl("reorg"),
            ddl("load", [shop.work.values(table, -1 - next(numbers))]),
        ]
        steps += [ddl("drop_column", column.name)] * 2 * (len(table.columns) > 2)
        return pick.choice([*steps, ddl("attach_partition") if table.is_partitioned else make_anew])

    shop.catch_up()
    for _ in range(60 if full else 5):
        instance = shop.pipeline.start() if pick.random() < 0.7 else None
        for _ in range(4):
            with shop.database.lock:
                table = pick.choice(shop.work.tables)
                if not table.sharers:
                    statement(table)(shop, table)
            shop.run(40)
            time.sleep(pick.uniform(0, 0.1) if instance else 0)
        if instance:
            instance.assert_alive()
            instance.kill()
        if pick.random() < 0.4:
            shop.catch_up()
    shop.catch_up()


@pytest.mark.parametrize("is_running", [False, True], ids=["down", "running"])
def test_the_id_of_a_dropped_table_goes_to_another(lab: Lab, is_running: bool) -> None:
    shop = shop_with(lab, POSTGRES, ["OLD"])
    instance = shop.pipeline.stream() if is_running else shop.catch_up()
    shop.run(40)
    with shop.database.lock:
        old = shop.database.tables["OLD"]
        shop.ddl.drop_table(old)
        shop.work.tables = [shop.ddl.create_table("NEW", COLUMNS, ["ID"])]
        assert shop.work.tables[0].id == old.id
    shop.run(60)
    if instance:
        shop.wait_equal(instance)
        instance.stop()
    shop.catch_up()
    assert shop.pipeline.table("APP.OLD")["state"] == "dropped"
    assert_same_rows(old.columns, shop.rows("OLD"), old.rows())


def test_a_renamed_table_is_copied_under_its_new_name(lab: Lab) -> None:
    shop = shop_with(lab, POSTGRES, ["OLD"])
    shop.catch_up()
    shop.run(40)
    shop.ddl.rename_table(shop.database.tables["OLD"], "NEW")
    shop.run(40)
    shop.catch_up()
    assert shop.pipeline.table("APP.NEW")["state"] == "streaming"


def test_a_table_without_data_capture_is_blocked_alone(lab: Lab) -> None:
    shop = shop_with(lab, POSTGRES, ["OFF", "ON"])
    shop.catch_up()
    off = shop.database.tables["OFF"]
    shop.run(40)
    last = off.rows()
    shop.ddl.set_capture(off, is_on=False)
    shop.run(60)
    shop.pipeline.once().assert_refused("APP.OFF", "DATA CAPTURE CHANGES")
    assert shop.pipeline.table("APP.OFF")["state"] == "blocked"
    shop.assert_holds({"ON": shop.committed()["ON"], "OFF": last})
    shop.ddl.set_capture(off, is_on=True)
    shop.catch_up()
    assert shop.copies() == {"OFF": 2, "ON": 1}


@pytest.mark.parametrize(
    "column",
    [Column("UNTOLD", values.LONG_VARCHAR), Column("UNTOLD", values.CLOB, is_logged=False)],
    ids=["long", "not logged"],
)
def test_a_new_column_whose_values_the_log_lacks_blocks_its_table_alone(lab: Lab, column: Column) -> None:
    shop = shop_with(lab, POSTGRES, ["OFF", "ON"])
    shop.catch_up()
    shop.ddl.add_column(shop.database.tables["OFF"], column)
    shop.run(80)
    shop.pipeline.once().assert_refused("APP.OFF", "UNTOLD")
    shop.assert_holds({"ON": shop.committed()["ON"]})


def test_changes_lists_a_truncate_and_nothing_of_an_earlier_table_of_the_id(lab: Lab) -> None:
    shop = shop_with(lab, POSTGRES, ["OLD"])
    make_anew(shop, shop.database.tables["OLD"])
    shop.database.commits.clear()
    shop.run(40)
    shop.ddl.truncate(shop.database.tables["OLD"])
    shop.run(40)
    outcome = shop.pipeline.command("changes")
    outcome.assert_done()
    assert_lists(lines_of(outcome), shop.database.commits)
