"""`verify` raises no false alarm, and misses no fault, while the target is behind or both sides move."""

import json
import subprocess
from contextlib import suppress

import pytest

from tests.system.support.bank import open_bank, transfers
from tests.system.support.instance import Instance, Json, tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.pipeline import AnyPipeline, Pipeline
from tests.system.support.scenario import OWN_FOLDER, Scenario
from tests.system.support.tables import BIG, ITEM, MANY_ITEMS, OTHER, big_rows, large
from tests.system.support.verifying import (
    POSTGRES,
    apply,
    assert_found,
    assert_verified,
    copied,
    ids,
    on_targets,
    only_if_full,
    pipeline_into,
    results,
    tamper,
    verify,
)
from tests.system.support.waiting import wait_until
from tools.servers import BINARY

DOCS = f"""
    create table doc (id int primary key, n int, body text);
    insert into doc select i, 0, i || {large("a")} from generate_series(1, 6) i;
"""
HEAP = """
    create table heap (n int, note text); alter table heap replica identity full;
    insert into heap select i % 3, 'same' from generate_series(1, 30) i;
"""
PARTED = """
    create table parted (id int primary key) partition by range (id);
    create table low partition of parted for values from (0) to (10);
    create table high partition of parted for values from (10) to (20);
    insert into parted values (1), (11);
"""


@on_targets(POSTGRES, Kind.MERGE, Kind.ICEBERG3_APPEND)
def test_under_concurrent_writers_only_the_fault_is_found(lab: Lab, target: str, full: bool) -> None:
    pipeline = pipeline_into(lab, target)
    if isinstance(pipeline, Lake) and pipeline.kind is not Kind.PARQUET:
        pipeline.settings["maintenance_interval"] = "300ms"
    open_bank(pipeline.source)
    apply(pipeline, MANY_ITEMS)
    tamper(pipeline, "item", {"id": 1}, {"note": "onf"})
    instance = pipeline.stream()
    seen = [0]
    with transfers(pipeline.source):
        for _ in range(40 if full else 3):
            wait_until(
                lambda: pipeline.source.value("select count(*) from transfer") > seen[-1] + 20,
                "new transfers are made",
            )
            tables = verify(pipeline, code=1)
            assert_found(tables.pop("public.item"), differing=ids(1))
            assert results(tables) == dict.fromkeys(["account", "ledger", "transfer", "turnover"], "equal")
            seen.append(tables["public.transfer"]["rows"])
            assert seen[-1] > seen[-2]
    assert instance.metric("reconnects_total") == 0
    instance.stop()
    pipeline.assert_copied_once()


@on_targets(Kind.ICEBERG2_MERGE)
def test_writers_go_on_while_the_pipeline_is_stopped(lab: Lab, target: str, full: bool) -> None:
    pipeline = pipeline_into(lab, target)
    open_bank(pipeline.source)
    pipeline.once().assert_done()
    with transfers(pipeline.source):
        wait_until(lambda: pipeline.source.value("select count(*) from transfer"), "a transfer is made")
        for _ in range(40 if full else 3):
            transfer = assert_verified(pipeline)["public.transfer"]
            assert transfer["pending_changes"] == transfer["rows"] > 0


def test_a_lake_between_two_commits(lab: Lab) -> None:
    lake = lab.lake()
    lake.settings["commit_interval"] = "1h"
    apply(lake, ITEM)
    instance = lake.stream()
    lake.source.execute("update item set id = 4 where id = 1; delete from item where id = 2")
    assert assert_verified(lake)["public.item"]["rows"] == 2
    instance.stop()


@on_targets(POSTGRES, Kind.ICEBERG3_MERGE, Kind.PARQUET)
def test_a_backlog_is_no_difference(lab: Lab, target: str) -> None:
    pipeline = copied(lab, target, ITEM + OTHER + DOCS + HEAP + PARTED + ITEM.replace("item", "emptied"))
    pipeline.source.psql(f"""
        update item set id = 4 where id = 1; update item set id = 1 where id = 2;
        delete from item where id = 3; insert into item values (3, 'again'), (5, 'brief');
        delete from item where id = 5;

        update doc set n = 1 where id = 1; update doc set n = 2 where id = 1;
        update doc set id = 12 where id = 2; update doc set id = 2 where id = 3;
        update doc set id = 3, n = 1 where id = 12;
        update doc set body = {large("b")} where id = 4; update doc set id = 14 where id = 4;
        insert into doc values (7, 0, {large("c")}); update doc set n = 1 where id = 7;
        update doc set n = 1 where id = 5; delete from doc where id = 5;

        delete from heap where ctid = (select min(ctid) from heap where n = 0);
        update heap set note = null where ctid = (select min(ctid) from heap where n = 1);
        insert into heap values (2, 'same'), (9, 'brief'); delete from heap where n = 9;

        update parted set id = 12 where id = 1;

        begin; insert into emptied values (4, 'lost'); truncate emptied;
        insert into emptied values (1, 'new'); commit;

        begin; insert into item values (6, 'kept'); savepoint s; delete from item; delete from doc;
        rollback to s; update item set note = 'after' where id = 6; commit;
        begin; delete from other; rollback;
    """)
    tables = assert_verified(pipeline)
    rows = {"item": 4, "other": 1, "doc": 6, "heap": 30, "parted": 2, "emptied": 1}
    assert {name: tables[f"public.{name}"]["rows"] for name in rows} == rows
    assert [name for name, table in tables.items() if not table["pending_changes"]] == ["public.other"]
    pipeline.sync()
    pipeline.assert_copied_once()


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("common-types", POSTGRES),
        ("common-types", Kind.MERGE),
        ("computed-columns", Kind.MERGE),
        ("keyless-look-alikes", Kind.MERGE),
        ("odd-keys", POSTGRES),
        ("toast-key-moves", POSTGRES),
    ],
)
def test_a_scenario_as_a_backlog(lab: Lab, name: str, target: str) -> None:
    [first, *others] = Scenario(OWN_FOLDER / f"{name}.sql").parts
    pipeline = copied(lab, target, first)
    for part in others:
        pipeline.source.psql(part)
    assert any(table["pending_changes"] for table in assert_verified(pipeline).values())


@on_targets(POSTGRES, if_full=[Kind.MERGE])
def test_transactions_that_are_open_count_for_nothing(lab: Lab, target: str) -> None:
    pipeline = copied(lab, target, ITEM + BIG)
    source = pipeline.source
    source.execute(f"alter database {source.name} set logical_decoding_work_mem = '64kB'")
    source.psql("begin; delete from item where id = 3; prepare transaction 'undecided'")
    with source.connect() as writer:
        writer.execute("begin; update item set note = 'open' where id = 1;" + big_rows(1))
        apply(pipeline, "insert into item values (4, 'applied')")
        source.execute("insert into item values (5, 'pending')")
        tables = assert_verified(pipeline)
        assert [tables[f"public.{name}"]["rows"] for name in ("item", "big")] == [5, 0]
        writer.execute("commit")
    source.execute("commit prepared 'undecided'")
    tables = assert_verified(pipeline)
    assert [tables[f"public.{name}"]["rows"] for name in ("item", "big")] == [4, 1000]


@on_targets(POSTGRES, Kind.MERGE, Kind.APPEND)
def test_a_backlog_hides_no_fault(lab: Lab, target: str) -> None:
    pipeline = copied(lab, target, MANY_ITEMS + DOCS + HEAP + "insert into heap values (7, 'lone')")
    tamper(pipeline, "item", {"id": 1}, {"note": "onf"})
    tamper(pipeline, "item", {"id": 2}, {"id": 3, "note": "three"})
    tamper(pipeline, "heap", {"n": 7}, {"n": 0, "note": "same"})
    for key in (1, 2, 3):
        body = pipeline.source.value(f"select body from doc where id = {key}")
        tamper(pipeline, "doc", {"id": key}, {"body": body[:-1] + "!"})
    pipeline.source.execute("""
        update item set note = 'new' where id between 10 and 19; delete from item where id between 20 and 29;
        update doc set n = 1 where id in (1, 4); update doc set id = id + 10 where id in (2, 5);
        delete from heap where ctid = (select min(ctid) from heap where n = 0);
    """)
    tables = verify(pipeline, code=1)
    assert_found(tables["public.item"], differing=ids(1), missing=ids(2), extra=ids(3))
    assert tables["public.item"]["pending_changes"] == 20
    assert_found(tables["public.doc"], differing=ids(1, 12, 3))
    assert_found(
        tables["public.heap"], missing=[{"n": "7", "note": "lone"}], extra=[{"n": "0", "note": "same"}]
    )


@on_targets(POSTGRES, Kind.APPEND)
def test_a_table_that_the_target_has_yet_to_take_is_not_compared(lab: Lab, target: str) -> None:
    pipeline = copied(lab, target, ITEM + OTHER + PARTED + ITEM.replace("item", "dropped"))
    apply(pipeline, "drop table dropped")
    pipeline.source.execute("""
        alter table item add n int default 7; alter table parted detach partition high; drop table high;
        create table later (id int primary key); insert into other values (2);
    """)
    behind = dict.fromkeys(["item", "parted", "later"], "not_compared")
    for words in ([], ["--repair"]):
        tables = verify(pipeline, *words, code=1)
        assert results(tables) == behind | {"other": "equal"}
        assert all(tables[f"public.{name}"]["reason"] for name in behind)
    pipeline.once().assert_done()
    assert_verified(pipeline)


@on_targets(POSTGRES, if_full=[Kind.MERGE])
def test_it_waits_for_a_running_instance_to_take_a_schema_change(lab: Lab, target: str) -> None:
    pipeline = copied(lab, target, ITEM)
    pipeline.stream()
    pipeline.source.execute("alter table item add n float8 default random();" + OTHER)
    assert_verified(pipeline)


def test_a_blocked_table_is_not_compared(pipeline: Pipeline) -> None:
    apply(pipeline, ITEM + OTHER)
    pipeline.target.execute("alter table item add check (id < 10)")
    pipeline.source.execute("insert into item values (10)")
    pipeline.once().assert_refused("public.item")
    tables = verify(pipeline, code=1)
    assert results(tables) == {"item": "not_compared", "other": "equal"}
    assert "blocked" in tables["public.item"]["reason"]


def test_a_lost_slot_is_never_taken_for_equality(pipeline: Pipeline) -> None:
    apply(pipeline, ITEM)
    pipeline.source.execute("delete from item where id = 1")
    pipeline.source.drop_slots()
    pipeline.command("verify").assert_refused("slot", "resync")


def verify_in_bounded_memory(pipeline: AnyPipeline) -> dict[str, Json]:
    report, log = pipeline.directory / "report.json", pipeline.directory / "verify.log"
    with report.open("wb") as stdout, log.open("wb") as stderr:
        command = [BINARY, "verify", "--json", "-c", pipeline.write_config()]
        process = subprocess.Popen(command, env=pipeline.environment, stdout=stdout, stderr=stderr)
    instance, peaks = Instance(process, pipeline.port, log), []

    def ended() -> bool:
        with suppress(ValueError):  # an ended process has no memory
            peaks.append(instance.peak_memory_bytes())
        return process.poll() is not None

    try:
        wait_until(ended, "verify ends", seconds=900, pause=0.01)
    finally:
        instance.kill()
    assert process.returncode in (0, 1), instance.log()
    assert max(peaks) < 512 * 2**20
    return tables_of(json.loads(report.read_bytes()))


@only_if_full
@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE, Kind.PARQUET])
def test_memory_is_bounded_whatever_the_table_the_backlog_and_the_faults(lab: Lab, target: str) -> None:
    rows, megabytes = 20_000_000, 1000
    pipeline = copied(
        lab,
        target,
        f"""
        create table item as select i as id, 0 as n from generate_series(1, {rows}) i;
        alter table item add primary key (id); {BIG} {big_rows(megabytes)}
        """,
    )
    pipeline.source.execute("update big set n = 1")
    tables = verify_in_bounded_memory(pipeline)
    assert results(tables) == {"item": "equal", "big": "equal"}
    assert tables["public.big"]["pending_changes"] == megabytes * 1000

    tamper(pipeline, "item", {"n": 0}, {"n": 1})
    assert verify_in_bounded_memory(pipeline)["public.item"]["differing_count"] == rows
