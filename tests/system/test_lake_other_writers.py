"""What another engine, or a person, does to a table never leaves it silently wrong."""

import json
import shutil

import pytest
from deltalake import DeltaTable

from tests.system.support.engines import Deltalake, Engine, Pyiceberg, SparkOnDelta, SparkOnIceberg
from tests.system.support.instance import Instance, Json
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.lake_content import RESCUED, in_order
from tests.system.support.lake_history import history_of
from tests.system.support.tables import DOC, ITEM, OTHER, large
from tests.system.support.waiting import wait_until

MIRRORS = [
    (Kind.MERGE, "deltalake"),
    (Kind.ICEBERG2_MERGE, "pyiceberg"),
    *((kind, "spark") for kind in (Kind.MERGE, Kind.ICEBERG2_MERGE, Kind.ICEBERG3_MERGE)),
]
LOGS = [
    (Kind.APPEND, "deltalake"),
    (Kind.ICEBERG2_APPEND, "pyiceberg"),
    *((kind, "spark") for kind in (Kind.APPEND, Kind.ICEBERG3_APPEND)),
]
on_mirrors = pytest.mark.parametrize(("kind", "name"), MIRRORS)
on_logs = pytest.mark.parametrize(("kind", "name"), LOGS)


@pytest.fixture
def lake(lab: Lab, kind: Kind) -> Lake:
    return lab.lake(kind)


@pytest.fixture
def engine(lake: Lake, name: str, request: pytest.FixtureRequest) -> Engine:
    if name == "spark":
        spark = request.getfixturevalue("spark")
        return SparkOnIceberg(lake, spark) if lake.kind.is_iceberg else SparkOnDelta(lake, spark)
    if name == "pyiceberg":
        return Pyiceberg(lake)
    lake.settings["compatibility"] = "synapse"  # which deltalake can write
    return Deltalake(lake)


def two_versions(lake: Lake) -> int:
    """Gives `item` a second file, and returns the version before it."""
    lake.source.execute(ITEM + OTHER)
    lake.sync()
    first = history_of(lake).version()
    lake.source.execute("insert into item values (4, 'four')")
    lake.sync()
    return first


def assert_blocked(table: Json) -> None:
    assert table["state"] == "blocked"
    assert table["reason"]
    assert "twincommit resync public.item" in table["fix"]


def change_both_tables(lake: Lake, instance: Instance) -> None:
    """Returns once `other` has the change, and `item` is blocked."""
    lake.source.execute("update item set note = random(); insert into other select max(id) + 1 from other")
    instance.wait_table("public.item", "blocked")

    def flowed() -> bool:
        instance.assert_alive()
        return not lake.differences(["public.other"])

    wait_until(flowed, "the other table has its change", pause=0.2)
    assert_blocked(instance.table("public.item"))


@pytest.mark.parametrize(("kind", "name"), MIRRORS + LOGS)
def test_compaction_and_expiry_between_runs_are_absorbed(lake: Lake, engine: Engine) -> None:
    """Afterwards no commit of ours is left to hold the position."""
    two_versions(lake)
    lake.source.execute("update item set note = 'before' where id = 2")
    lake.sync()
    assert engine.compact("item")
    engine.expire("item")
    lake.source.execute("update item set note = 'new' where id in (1, 4); delete from item where id = 2")
    lake.sync()
    lake.command("maintain").assert_done()
    lake.assert_equal()
    lake.assert_copied_once()


@on_mirrors
def test_compaction_under_a_run_is_absorbed(lake: Lake, engine: Engine) -> None:
    two_versions(lake)
    instance = lake.stream()
    lake.source.execute("update item set note = 'indexed' where id = 2")
    lake.wait_equal(instance)
    assert engine.compact("item")
    lake.source.execute("update item set note = 'new' where id in (1, 4); delete from item where id = 2")
    lake.wait_equal(instance)
    lake.assert_copied_once()


@on_mirrors
@pytest.mark.parametrize("deed", ["delete", "rollback"])
def test_a_mirror_changed_under_a_run_is_blocked_alone(lake: Lake, engine: Engine, deed: str) -> None:
    first = two_versions(lake)
    instance = lake.stream()
    lake.source.execute("update item set note = 'indexed' where id = 2")
    lake.wait_equal(instance)
    if deed == "delete":
        engine.delete("item", "id = 1")
    else:
        engine.roll_back("item", first)
    theirs = sorted(lake.rows("item"), key=str)
    change_both_tables(lake, instance)
    instance.kill()
    lake.wipe_spill_dir()

    lake.once().assert_refused("twincommit resync public.item")
    assert_blocked(lake.table("public.item"))
    instance = lake.start()
    change_both_tables(lake, instance)
    assert sorted(lake.rows("item"), key=str) == theirs

    lake.command("resync", "public.item").assert_done()
    instance.wait_streaming()
    lake.source.execute("delete from item where id = 3")
    lake.wait_equal(instance)
    assert lake.table("public.other")["copies"] == 1


@on_mirrors
def test_a_change_is_noticed_behind_compaction_and_expiry(lake: Lake, engine: Engine) -> None:
    two_versions(lake)
    engine.delete("item", "id = 1")
    engine.compact("item")
    engine.expire("item")
    lake.source.execute("insert into other values (2)")
    lake.once().assert_refused("twincommit resync public.item")
    lake.assert_equal(["public.other"])
    lake.command("resync", "public.item").assert_done()
    lake.sync()


@on_mirrors
def test_our_maintenance_does_not_hide_a_change(lake: Lake, engine: Engine) -> None:
    two_versions(lake)
    engine.delete("item", "id = 1")
    lake.settings["retain_snapshots"] = "1ms"
    for _ in range(2):
        assert lake.command("maintain").code in (0, 1)
    lake.once().assert_refused("twincommit resync public.item")


@pytest.mark.parametrize(("kind", "name"), MIRRORS + LOGS)
def test_a_rollback_between_runs_is_noticed(lake: Lake, engine: Engine) -> None:
    engine.roll_back("item", two_versions(lake))
    if not lake.kind.is_iceberg:
        DeltaTable(lake.folder("item")).create_checkpoint()
    lake.once().assert_refused("rolled back", "twincommit resync public.item")
    lake.command("resync", "public.item").assert_done()
    lake.sync()


@on_logs
def test_a_log_that_is_rolled_back_stops_the_run(lake: Lake, engine: Engine) -> None:
    first = two_versions(lake)
    instance = lake.stream()
    lake.source.execute("insert into item values (5, 'five')")
    lake.wait_equal(instance)
    engine.roll_back("item", first)
    lake.source.execute("insert into item values (6, 'six')")
    lake.outcome_of(instance).assert_refused("rolled back", "twincommit resync public.item")


@on_logs
def test_old_rows_may_be_deleted_from_a_log(lake: Lake, engine: Engine) -> None:
    lake.source.execute(DOC)
    lake.sync()
    lake.source.execute(f"update doc set body = {large('b')}")
    lake.sync()
    engine.delete("doc", "_tc_op in ('truncate', 'snapshot')")
    for n in (1, 2):
        lake.source.execute(f"update doc set n = {n}")
        lake.once().assert_done()
        lake.command("maintain").assert_done()
        lake.wipe_spill_dir()
    body = lake.source.value("select body from doc")
    assert sorted((row["n"], row["body"] == body) for row in lake.rows("doc")) == [
        (n, True) for n in range(3)
    ]
    lake.assert_copied_once()


@on_logs
def test_a_large_value_is_not_taken_from_a_log_with_deleted_rows(lake: Lake, engine: Engine) -> None:
    lake.source.execute(DOC)
    lake.sync()
    lake.source.execute(f"update doc set body = {large('b')}")
    lake.sync()
    engine.delete("doc", "_tc_op = 'update'")
    lake.source.execute("update doc set n = 1")
    lake.once().assert_refused("left a value out", "twincommit resync public.doc")
    lake.command("resync", "public.doc").assert_done()
    lake.source.execute("update doc set n = 2")
    lake.may_have_past_columns = True
    lake.sync()
    updates = [row for row in in_order(lake.rows("doc")) if row["_tc_op"] == "update"]
    assert [(row["n"], row["body"], json.loads(row[RESCUED] or "{}")) for row in updates] == [
        (1, None, {"_tc_unknown": "body"}),
        (2, lake.source.value("select body from doc"), {}),
    ]


def test_a_parquet_table_that_is_removed_under_a_run_is_copied_again(lab: Lab) -> None:
    lake = lab.lake(Kind.PARQUET)
    lake.config["target"]["commit_interval"] = "100ms"
    lake.source.execute(ITEM)
    instance = lake.stream()
    shutil.rmtree(lake.folder("item"))
    lake.source.execute("insert into item values (4, 'four')")
    wait_until(lambda: instance.table("public.item")["copies"] == 2, "the table is copied again")
    instance.stop()
    lake.assert_equal()
