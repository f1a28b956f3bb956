"""A change log builds on its own earlier rows only where they are sure to be the right ones."""

import json
import signal

import pytest

from tests.system.support.crash_points import stopping_at
from tests.system.support.engines import Deltalake
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.lake_content import RESCUED, in_order
from tests.system.support.tables import large
from tools.lake import data_files

on_logs = pytest.mark.parametrize("kind", [Kind.APPEND, Kind.PARQUET])
TWINS = f"""
    create table twin (id int primary key, code int, a text, b text, n int);
    insert into twin values (1, 2, {large("a1")}, {large("b1")}, 0), (2, 1, {large("a2")}, {large("b2")}, 0);
"""
SWAP = "alter table twin rename a to x; alter table twin rename b to a; alter table twin rename x to b"
PARTED = """
    create table parted (id int primary key) partition by range (id);
    create table low partition of parted for values from (0) to (10);
    create table high partition of parted for values from (10) to (20);
    insert into parted values (1), (2), (11);
"""


def copied(lab: Lab, kind: Kind, tables: str) -> Lake:
    lake = lab.lake(kind)
    lake.may_have_past_columns = True
    if kind is Kind.APPEND:
        lake.settings["compatibility"] = "synapse"  # which deltalake can write
    lake.source.execute(tables)
    lake.once().assert_done()
    return lake


def unknown_in_updates(lake: Lake) -> list[str | None]:
    updates = [row for row in in_order(lake.rows("twin")) if row["_tc_op"] == "update"]
    return [json.loads(row.get(RESCUED) or "{}").get("_tc_unknown") for row in updates]


def assert_no_wrong_value(lake: Lake) -> None:
    """The one update is in the log, and `a` is the source's or is said to be unknown."""
    lake.once().assert_done()
    (update,) = [row for row in lake.rows("twin") if row["_tc_op"] == "update"]
    if update["a"] is None:
        assert "a" in unknown_in_updates(lake)[0].split(",")
    else:
        assert update["a"] == lake.source.value("select a from twin where n = 1")


@on_logs
@pytest.mark.parametrize(
    "ddl",
    [
        "alter table twin alter id type int using id + 1",
        "alter table twin drop id; alter table twin rename code to id; alter table twin add primary key (id)",
        "alter table twin drop a; alter table twin rename b to a",
    ],
)
def test_a_large_value_comes_from_no_other_row_or_column(lab: Lab, kind: Kind, ddl: str) -> None:
    lake = copied(lab, kind, TWINS)
    lake.source.execute(ddl)
    lake.source.execute("update twin set n = 1 where id = 2")
    assert_no_wrong_value(lake)


@on_logs
def test_nor_after_a_swap_of_names_was_cut_short(lab: Lab, kind: Kind) -> None:
    lake = copied(lab, kind, TWINS)
    lake.source.execute(SWAP)
    lake.source.execute("update twin set n = 1 where id = 2")
    with stopping_at(lake, "alteration_begun", 1, signal.SIGKILL):
        assert lake.once().code == -signal.SIGKILL
    assert_no_wrong_value(lake)


def test_nor_from_before_the_table_was_away(lab: Lab) -> None:
    lake = copied(lab, Kind.APPEND, TWINS)
    for statement in ("alter table twin rename to away", f"update away set a = {large('new')}"):
        lake.source.execute(statement)
        lake.once().assert_done()
    lake.source.execute("alter table away rename to twin")
    lake.source.execute("update twin set n = 1 where id = 2")
    assert_no_wrong_value(lake)


def test_an_unknown_value_follows_its_columns_name(lab: Lab) -> None:
    lake = copied(lab, Kind.APPEND, TWINS)
    lake.source.execute("update twin set n = 1 where id = 2")
    lake.source.execute("alter table twin alter a type text using a || 'x'")
    lake.once().assert_done()
    assert unknown_in_updates(lake) == ["a"]
    lake.source.execute("alter table twin rename a to c")
    lake.once().assert_done()
    assert unknown_in_updates(lake) == ["c"]


def test_a_parquet_log_gives_no_older_value_for_one_in_a_removed_file(lab: Lab) -> None:
    lake = copied(lab, Kind.PARQUET, TWINS)
    first = set(data_files(lake.folder("twin")))
    lake.source.execute(f"update twin set a = {large('new')} where id = 2")
    lake.once().assert_done()
    for path in set(data_files(lake.folder("twin"))) - first:
        path.unlink()
    lake.source.execute("insert into twin values (3)")
    lake.once().assert_done()
    lake.source.execute("update twin set n = 1 where id = 2")
    lake.once().assert_refused("left a value out", "twincommit resync public.twin")


def test_a_parquet_log_that_lacks_rows_is_copied_again_for_a_new_default(lab: Lab) -> None:
    lake = copied(lab, Kind.PARQUET, PARTED)
    first = data_files(lake.folder("parted"))
    lake.source.execute("insert into parted values (3)")
    lake.once().assert_done()
    for path in first:
        path.unlink()
    lake.source.execute("alter table parted add n int default 7")
    lake.once().assert_done()
    assert sorted(row["id"] for row in lake.rows("parted") if row["_tc_op"] == "snapshot") == [1, 2, 3, 11]


def test_a_partition_is_not_deleted_in_part_from_a_log_that_lacks_rows(lab: Lab) -> None:
    lake = copied(lab, Kind.APPEND, PARTED)
    Deltalake(lake).delete("parted", "id = 1")
    lake.source.execute("drop table low")
    lake.source.execute("insert into parted values (12)")
    lake.once().assert_done()
    # What is missing is now older than the last truncate.
    lake.source.execute("drop table high")
    lake.once().assert_done()
    tail = [(row["_tc_op"], row["id"]) for row in in_order(lake.rows("parted"))[3:]]
    assert tail[:2] == [("insert", 12), ("truncate", None)]
    assert sorted(tail[2:]) == [("delete", 11), ("delete", 12), ("snapshot", 11), ("snapshot", 12)]


def test_a_log_that_was_emptied_goes_on(lab: Lab) -> None:
    lake = copied(lab, Kind.APPEND, TWINS)
    Deltalake(lake).delete("twin", "_tc_seq > 0")
    lake.source.execute("delete from twin where id = 2")
    lake.source.execute("alter table twin alter n type bigint")
    lake.once().assert_done()
    log = in_order(lake.rows("twin"))
    assert [(row["_tc_op"], row["n_2"]) for row in log] == [
        ("delete", None),
        ("truncate", None),
        ("snapshot", 0),
    ]
