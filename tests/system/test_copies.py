"""Each table is copied on its own, exactly, and without stalling the others or the source's users."""

import os
import random
import signal
from itertools import pairwise

import pytest

from tests.system.support.crash_points import stopping_at
from tests.system.support.database import Database
from tests.system.support.gate import BAIT, Gate
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import BIG, ITEM, OTHER, big_rows
from tests.system.support.waiting import repeating, wait_until


def readers_of_big(source: Database) -> int:
    count: int = source.value("""
        select count(distinct pid) from pg_locks join pg_stat_activity using (pid)
        where datname = current_database() and relation = 'big'::regclass and query ~* '^\\s*copy'
    """)
    return count


def wait_for_copy_of_big(source: Database) -> None:
    wait_until(lambda: readers_of_big(source), "the copy of big is under way")


def touch_big(source: Database) -> None:
    source.execute(f"update big set n = n + 1 where id = {random.randint(1, 1000)}")


def test_an_interrupted_first_copy_keeps_finished_tables(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + BIG + big_rows(40))
    pipeline.config["snapshot"] = {"workers": 2}
    link = lab.link(pipeline, "source", slow=True)
    instance = pipeline.start()
    instance.wait_table("public.item", "streaming")
    wait_for_copy_of_big(pipeline.source)
    assert instance.table("public.big")["state"] == "copying"
    assert instance.request("/healthz")[0] == 200
    instance.kill()

    row_versions = "select xmin::text from item where id < 4 order by id"
    before = pipeline.target.column(row_versions)
    pipeline.source.execute("insert into item values (4); delete from big where id < 10")
    link.slow = False
    pipeline.sync()
    assert pipeline.target.column(row_versions) == before
    pipeline.assert_copied_once()


def test_a_stop_does_not_wait_for_a_copy(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(BIG + big_rows(50))
    link = lab.link(pipeline, "source", slow=True)
    instance = pipeline.start()
    wait_for_copy_of_big(pipeline.source)
    instance.stop()
    link.slow = False
    pipeline.sync()


def test_a_large_table_is_read_in_parallel_ranges_of_one_snapshot(lab: Lab, pipeline: Pipeline) -> None:
    # Without a key, a row that two ranges both hold, or that the stream repeats, stays doubled.
    pipeline.source.execute(f"""
        create table big (id int, n int, body text); alter table big replica identity full;
        {big_rows(140)} create index on big (id);
    """)
    pipeline.config["snapshot"] = {"workers": 3}
    link = lab.link(pipeline, "source", slow=True)
    with repeating(lambda: touch_big(pipeline.source), pause=0.02):
        instance = pipeline.start()
        wait_until(lambda: readers_of_big(pipeline.source) > 1, "several ranges are read at once", 30)
        assert readers_of_big(pipeline.source) <= 3
        link.slow = False
        wait_until(lambda: instance.table("public.big")["copies"], "the copy is done")
    pipeline.wait_equal(instance)
    pipeline.assert_copied_once()


def test_a_table_of_few_pages_and_large_values_is_read_in_ranges(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(f"""
        {BIG} alter table big alter body set storage external;
        insert into big select i, 0, repeat(md5(i::text), 1000) from generate_series(1, 1500) i;
    """)
    link = lab.link(pipeline, "source", slow=True)
    instance = pipeline.start()
    wait_until(lambda: readers_of_big(pipeline.source) > 1, "several ranges are read at once", 30)
    link.slow = False
    pipeline.wait_equal(instance)


def test_small_partitions_share_parts_beside_a_large_one(pipeline: Pipeline) -> None:
    # Without a key, a partition that two parts both hold stays doubled.
    pipeline.source.execute("create table big (id int, n int, body text) partition by range (id)")
    for low, high in pairwise([*range(0, 20_000, 2000), 46_000, *range(48_000, 56_001, 2000)]):
        pipeline.source.execute(f"""
            create table big{low} partition of big for values from ({low}) to ({high});
            alter table big{low} replica identity full;
        """)
    pipeline.source.execute(big_rows(50))
    pipeline.sync()
    assert pipeline.target.rows("select count(*), count(distinct id) from big") == [(50_000, 50_000)]


def test_a_copy_of_many_partitions_locks_few_of_their_indexes(lab: Lab, pipeline: Pipeline) -> None:
    partitions = 100
    pipeline.source.execute("create table big (id int primary key, body text) partition by list (id)")
    pipeline.source.commit_each(
        "execute format('create table big%s partition of big for values in (%s)', i, i)", partitions
    )
    pipeline.source.execute(f"insert into big values ({partitions}, '{BAIT}')")
    pipeline.config["snapshot"] = {"workers": 1}
    gate = lab.enter_context(Gate(pipeline.source))
    pipeline.config["source"]["url"] = gate.url
    gate.shut()
    instance = pipeline.start()
    gate.wait_caught()
    locked = """
        select count(*) from pg_locks join pg_class c on c.oid = relation
        join pg_database d on d.oid = database
        where datname = current_database() and relkind = 'i' and relname like 'big%'
    """
    assert 0 < pipeline.source.value(locked) < partitions / 4
    gate.open()
    pipeline.wait_equal(instance)


def test_a_copy_gives_way_to_waiting_ddl(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(BIG + big_rows(55))
    link = lab.link(pipeline, "source", slow=True)
    instance = pipeline.start()
    wait_for_copy_of_big(pipeline.source)
    # Left alone, the copy would hold its lock for over 20 s more.
    pipeline.source.execute("set lock_timeout = '10s'; alter table big add check (id > 0) not valid")
    link.slow = False
    pipeline.wait_equal(instance)


def test_a_copy_holds_what_was_written_before_the_table_was_published(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.config["source"]["tables"] = ["public.item"]
    pipeline.once().assert_done()
    del pipeline.config["source"]["tables"]
    with pipeline.source.connect() as writer:
        writer.execute("begin; insert into other values (2)")
        instance = pipeline.start()
        published = "select tablename from pg_publication_tables"
        wait_until(lambda: "other" in pipeline.source.column(published), "other is published")
        pipeline.source.execute("insert into item values (4)")
        wait_until(lambda: not pipeline.differences(["public.item"]), "item flows meanwhile")
        writer.execute("insert into other values (3); commit")
    pipeline.wait_equal(instance)


def test_resync_under_load_neither_delays_other_tables_nor_empties_the_table(
    pipeline: Pipeline, full: bool
) -> None:
    rows = 5_000_000 if full else 500_000
    pipeline.source.execute(f"""
        {BIG} insert into big select i, 0, md5(i::text) from generate_series(1, {rows}) i;
        create table pulse (id int primary key, at timestamptz); insert into pulse values (1, now());
    """)
    instance = pipeline.stream(seconds=600)
    pipeline.target.execute("update big set body = 'damaged' where id between 2000 and 2010")
    both_ends = f"select count(*) from big where id in (1, {rows})"
    lags: list[float] = []

    def write() -> None:
        pipeline.source.execute("update pulse set at = clock_timestamp()")
        touch_big(pipeline.source)

    def lag() -> float:
        return float(pipeline.target.value("select extract(epoch from clock_timestamp() - at) from pulse"))

    def look() -> None:
        lags.append(lag())
        assert pipeline.target.value(both_ends) == 2

    with repeating(write, pause=0.05), pipeline.target.connect() as early_reader:
        wait_until(lambda: lag() < 0.5, "the pulse arrives")
        early_reader.execute("begin isolation level repeatable read; select 1")
        with repeating(look, pause=0.1):
            pipeline.command("resync", "public.big").assert_done()
        assert early_reader.execute(both_ends).fetchall() == [(2,)]
    assert max(lags) < 2
    pipeline.wait_equal(instance, seconds=300)
    assert (instance.table("public.big")["copies"], instance.table("public.pulse")["copies"]) == (2, 1)


@pytest.mark.parametrize(("argument", "copies_of_other"), [("public.item", 1), ("--all", 2)])
def test_resync_copies_at_once_when_nothing_runs(
    pipeline: Pipeline, argument: str, copies_of_other: int
) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.sync()
    pipeline.target.execute("delete from item where id = 1; insert into item values (9, 'stray')")
    pipeline.command("resync", argument).assert_done()
    pipeline.assert_equal()
    assert pipeline.table("public.other")["copies"] == copies_of_other


def test_resync_refuses_an_unknown_table(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    outcome = pipeline.command("resync", "public.itme")
    assert outcome.code in (1, 2)
    outcome.assert_refused("public.itme", code=outcome.code)


@pytest.mark.parametrize(
    ("damage", "change"),
    [
        ("delete from item where id < 3", "update item set note = 'new' where id = 1"),
        ("insert into item values (4, 'stray'), (5, 'stray')", "insert into item values (4, 'four')"),
    ],
    ids=["missing", "colliding"],
)
def test_a_target_found_wrong_is_copied_again(pipeline: Pipeline, damage: str, change: str) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.target.execute(damage)
    pipeline.source.execute(change)
    pipeline.sync()
    assert pipeline.table("public.item")["copies"] == 2


def test_a_copy_does_not_read_a_table_that_took_its_schemas_name(pipeline: Pipeline) -> None:
    pipeline.config["source"]["tables"] = ["live.item"]
    for name in ("live", "next"):
        pipeline.source.execute(f"""
            create schema {name}; create table {name}.item (id text primary key);
            insert into {name}.item values ('{name}');
        """)
    swap = "alter schema live rename to x; alter schema next rename to live; alter schema x rename to next"
    with stopping_at(pipeline, "snapshot_taken", 1, signal.SIGSTOP):
        instance = pipeline.start("--once")
    os.waitid(os.P_PID, instance.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    pipeline.source.execute(swap)
    instance.process.send_signal(signal.SIGCONT)
    pipeline.outcome_of(instance)
    pipeline.source.execute(swap)
    pipeline.once().assert_done()
    assert pipeline.target.column("select id from live.item") == ["live"]
