"""Partitions come and go while transactions are open, and before they are fit to be published."""

import time

from deltalake import DeltaTable

from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.lake_content import in_order
from tests.system.support.pipeline import Pipeline
from tests.system.support.waiting import wait_until

EVENT = """
    create table event (id int primary key, note text) partition by range (id);
    create table event_1 partition of event for values from (0) to (100000);
    insert into event values (1, 'first');
"""
ATTACH = """
    begin;
    create table event_2 (like event including all); insert into event_2 values (100001, 'attached');
    alter table event attach partition event_2 for values from (100000) to (200000);
    commit;
"""


def wait_loaded(pipeline: Pipeline) -> None:
    wait_until(lambda: pipeline.target.value("select count(*) from event where id = 100001"), "it is loaded")


def assert_equal_with_one_copy(pipeline: Pipeline) -> None:
    pipeline.once().assert_done()
    assert not pipeline.differences()
    assert pipeline.table("public.event")["copies"] == 1


def test_a_partition_is_loaded_though_it_always_has_a_writer(pipeline: Pipeline) -> None:
    pipeline.source.psql(EVENT)
    instance = pipeline.stream()
    pipeline.source.psql(ATTACH)
    with pipeline.source.connect() as one, pipeline.source.connect() as other:
        writers, ids = [one, other], iter(range(100002, 200000))

        def hand_over() -> bool:
            writers.reverse()
            writers[0].execute(f"begin; insert into event values ({next(ids)}, 'busy')")
            writers[1].execute("commit")
            return bool(pipeline.target.value("select count(*) from event where id = 100001"))

        wait_until(hand_over, "it is loaded", pause=0.5)
        writers[0].execute("commit")
    instance.stop()
    assert_equal_with_one_copy(pipeline)


def test_an_open_truncate_of_the_only_partition_spares_a_new_one(pipeline: Pipeline) -> None:
    pipeline.source.psql(EVENT)
    instance = pipeline.stream()
    with pipeline.source.connect() as connection:
        connection.execute("begin; truncate event_1")
        connection.execute("insert into event_1 select g, repeat('x', 200) from generate_series(1, 30000) g")
        pipeline.source.psql(ATTACH)
        wait_loaded(pipeline)
        connection.execute("commit")
    wait_until(lambda: pipeline.target.value("select count(*) from event") > 1000, "it is applied")
    instance.stop()
    assert_equal_with_one_copy(pipeline)


def test_a_partition_without_an_identity_holds_up_no_other(lab: Lab) -> None:
    lake = lab.lake(Kind.APPEND)
    lake.source.psql(EVENT.replace(" primary key", "") + "alter table event_1 replica identity full")
    lake.once().assert_done()
    lake.source.psql("create table event_2 partition of event for values from (100000) to (200000)")
    outcome = lake.once()
    assert outcome.code == 1
    assert "REPLICA IDENTITY FULL" in outcome.output
    lake.source.psql("""
        insert into event values (2, 'brief'), (100001, 'new'); delete from event_1 where id = 2;
        alter table event_2 replica identity full;
    """)
    lake.once().assert_done()
    assert [(row["_tc_op"], row["id"]) for row in in_order(lake.rows("event"))[2:]] == [
        ("insert", 2),
        ("delete", 2),
        ("insert", 100001),
    ]


def test_a_partition_is_dropped_as_a_copy_begins(lab: Lab) -> None:
    lake = lab.lake(Kind.APPEND)
    lake.source.psql(EVENT + ATTACH)
    lake.once().assert_done()
    lake.source.psql("alter table event alter note type varchar(9)")
    with lake.source.connect() as connection:
        connection.execute("begin; drop table event_1")
        instance = lake.start()
        instance.wait_state("running")
        time.sleep(0.5)
        connection.execute("commit")
    wait_until(lambda: instance.table("public.event")["copies"] == 2, "it is copied")
    instance.stop()
    lake.once().assert_done()
    assert not lake.differences()


def test_a_table_is_not_stamped_past_a_change_that_it_lacks(lab: Lab) -> None:
    """After a crash before the pipeline's own state is saved, that change would be passed over."""
    lake = lab.lake(Kind.MERGE)
    lake.source.psql("""
        create table event (id int primary key) partition by hash (id);
        create table event_0 partition of event for values with (modulus 2, remainder 0);
        create table event_1 partition of event for values with (modulus 2, remainder 1);
    """)
    lake.once().assert_done()
    lake.source.execute("insert into event select generate_series(1, 9)")
    before_truncate = lake.source.value("select (pg_current_wal_insert_lsn() - '0/0')::bigint")
    lake.source.execute("truncate event_0")
    lake.once().assert_done()
    assert not lake.differences()
    with_inserts = DeltaTable(lake.folder("event"), version=1)
    assert with_inserts.transaction_version(f"twincommit/{lake.name}") <= before_truncate
