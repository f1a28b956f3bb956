"""The source comes to no harm."""

import pytest

from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM, OTHER
from tests.system.support.waiting import wait_until


@pytest.mark.parametrize("version", [18, 14])
def test_only_a_slot_and_a_publication_are_installed(lab: Lab, version: int) -> None:
    pipeline = lab.pipeline(lab.source(version))
    pipeline.source.execute(ITEM)
    before = pipeline.source.objects()
    pipeline.sync()
    [slot] = pipeline.source.slots()
    assert slot.startswith(f"twincommit_{pipeline.name}_")
    assert pipeline.source.objects() - before == {f"slot {slot}", f"publication twincommit_{pipeline.name}"}


def test_the_log_is_released_while_only_other_tables_are_written(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.config["source"]["tables"] = ["public.item"]
    instance = pipeline.stream()
    pipeline.source.execute("insert into other select generate_series(2, 50000)")
    lab.source().execute(ITEM)
    written = pipeline.source.value("select pg_current_wal_lsn()::text")

    def released() -> bool:
        # The slot's restart position moves only to a record of the running transactions.
        pipeline.source.execute("select pg_log_standby_snapshot()")
        return bool(
            pipeline.source.value(f"""
                select restart_lsn >= '{written}' from pg_replication_slots
                where database = current_database()
            """)
        )

    wait_until(released, "the slot passes the other tables' writes", seconds=40, pause=0.5)
    instance.kill()
    pipeline.source.execute("insert into item values (4)")
    pipeline.once().assert_done()
    pipeline.assert_equal(["public.item"])


def test_a_table_that_loses_its_key_is_unpublished_within_seconds(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.stream()
    pipeline.source.execute("alter table item drop constraint item_pkey")
    wait_until(lambda: pipeline.source.accepts("update item set note = 'x'"), "updates work again", 10)


def test_a_full_table_with_a_virtual_column_is_never_published(pipeline: Pipeline) -> None:
    """PostgreSQL 18 would refuse every update of it."""
    pipeline.source.execute("""
        create table heap (n int, twice int generated always as (n * 2) virtual);
        alter table heap replica identity full; insert into heap values (1);
    """)
    pipeline.once().assert_refused("heap", "virtual")
    assert pipeline.source.accepts("update heap set n = 2")


def test_our_locks_time_out(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.config["source"]["tables"] = ["public.item"]
    pipeline.once().assert_done()
    del pipeline.config["source"]["tables"]

    def waits() -> set[str]:
        waiting = "select waitstart::text from pg_locks where relation = 'other'::regclass and not granted"
        return set(pipeline.source.column(waiting + " and waitstart is not null"))

    with pipeline.source.connect() as holder:
        holder.execute("begin; lock table other in exclusive mode")
        instance = pipeline.start()
        wait_until(waits, "we wait for the table", pause=0.01)
        first = waits()
        wait_until(lambda: not first & waits(), "we give up that wait", seconds=20)
    pipeline.wait_equal(instance)


def test_check_warns_only_where_the_log_could_fill_the_disk(lab: Lab, pipeline: Pipeline) -> None:
    capped = lab.pipeline(lab.private_database({"max_slot_wal_keep_size": "10GB"}))
    warned = []
    for each in (pipeline, capped):
        each.source.execute(ITEM)
        outcome = each.command("check")
        outcome.assert_done()
        warned.append("warning" in outcome.output.lower() and "max_slot_wal_keep_size" in outcome.output)
    assert warned == [True, False]


def test_a_long_lock_on_one_table_holds_up_no_other(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.source(14))
    pipeline.source.execute(ITEM)
    pipeline.source.execute(
        "create table line (id int primary key, more int generated always as (id) stored)"
    )
    instance = pipeline.stream()
    with pipeline.source.connect() as locker:
        locker.execute("begin; lock table line")
        pipeline.source.execute("analyze item; insert into item values (4, 'four')")
        wait_until(lambda: not pipeline.differences(["public.item"]), "the other table flows")
    instance.assert_alive()


def test_a_publication_of_the_same_name_is_left_alone(pipeline: Pipeline) -> None:
    pipeline.source.execute(f"{ITEM}; create publication twincommit_{pipeline.name}")
    before = pipeline.source.rows("select oid from pg_publication")
    pipeline.once().assert_refused("publication")
    assert pipeline.source.rows("select oid from pg_publication") == before


def test_a_pipeline_does_not_replicate_its_own_state(lab: Lab) -> None:
    database = lab.source()
    database.execute(ITEM)
    pipeline = lab.pipeline(database, database)
    pipeline.config["source"]["exclude"] = ["copy.*"]
    pipeline.config["target"] |= {"table": "copy.{table}", "state_schema": "state"}
    pipeline.once().assert_refused("own state")
