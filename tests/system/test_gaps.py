"""A gap in the log stops the run, and `resync --all` mends it. A failover that keeps the slot is no gap."""

import os
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path

import pytest

from tests.system.support.bank import audits, open_bank, transfers, wait_for_new_transfers
from tests.system.support.database import Database
from tests.system.support.instance import Instance
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.pipeline import AnyPipeline, Pipeline
from tests.system.support.tables import BIG, ITEM, OTHER, big_rows
from tests.system.support.waiting import wait_until
from tools.servers import Server

MEND = "twincommit resync --all"
FORMATS = [Kind.MERGE, Kind.ICEBERG2_MERGE, Kind.PARQUET]
# A commit that pipelines store and acknowledge, as they do their own when the source is idle.
MARK = "select pg_logical_emit_message(true, 'twincommit', '')"
PAIR = "create table pair (id int primary key, a text, b text); insert into pair values (1, 'a', 'b');"
SWAP = "alter table pair rename a to c; alter table pair rename b to a; alter table pair rename c to b"
SYNCING = {"hot_standby_feedback": "on", "sync_replication_slots": "on"}


def into_targets(lab: Lab, source: Database, kind: Kind, full: bool) -> list[AnyPipeline]:
    """Into PostgreSQL, and a lake of that kind or of each format. They share the source, to save time."""
    return [lab.pipeline(source), *(lab.lake(one, source) for one in (FORMATS if full else [kind]))]


def shown(pipeline: AnyPipeline) -> list[str]:
    if isinstance(pipeline, Lake):
        return sorted(map(str, pipeline.rows("item")))
    assert isinstance(pipeline, Pipeline)
    return pipeline.target.column("select item::text from item order by id")


def sync(pipelines: Sequence[AnyPipeline]) -> None:
    for pipeline in pipelines:
        pipeline.sync()


def replicate_a_little(*pipelines: AnyPipeline) -> None:
    source = pipelines[0].source
    source.execute(ITEM)
    for pipeline in pipelines:
        pipeline.once().assert_done()
    source.execute("update item set note = 'streamed' where id = 1")
    sync(pipelines)


def assert_gap_then_mend(pipelines: AnyPipeline | Sequence[AnyPipeline], *nouns: str) -> None:
    pipelines = [pipelines] if isinstance(pipelines, AnyPipeline) else pipelines
    source = pipelines[0].source
    source.execute("insert into item values (100, 'after the gap')")
    for pipeline in pipelines:
        before = shown(pipeline)
        pipeline.once().assert_refused(*nouns, MEND)
        pipeline.outcome_of(pipeline.start()).assert_refused(*nouns, MEND)
        assert shown(pipeline) == before
        pipeline.command("resync", "--all").assert_done()
        pipeline.assert_equal()
    source.execute("insert into item values (101, 'after the mend')")
    sync(pipelines)
    assert len(source.slots()) == len(pipelines)


def put_back(backup: Path, folder: Path) -> None:
    shutil.rmtree(folder)
    backup.rename(folder)


def test_a_dropped_slot(pipeline: Pipeline) -> None:
    replicate_a_little(pipeline)
    pipeline.source.drop_slots()
    before = pipeline.objects()
    pipeline.once().assert_refused("slot", MEND)
    pipeline.command("check").assert_refused("slot", MEND)
    assert pipeline.objects() == before
    assert_gap_then_mend(pipeline, "slot")


def test_a_slot_that_lost_its_log(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.private_database({"max_slot_wal_keep_size": "16MB"}))
    replicate_a_little(pipeline)

    def lost() -> bool:
        pipeline.source.psql("update item set note = random(); select pg_switch_wal(); checkpoint;")
        return pipeline.source.column("select wal_status from pg_replication_slots") == ["lost"]

    wait_until(lost, "the slot is invalidated")
    assert_gap_then_mend(pipeline, "slot")


def test_a_recreated_slot(pipeline: Pipeline) -> None:
    replicate_a_little(pipeline)
    [slot] = pipeline.source.slots()
    pipeline.source.drop_slots()
    pipeline.source.execute("delete from item where id = 2")
    pipeline.source.execute(f"select pg_create_logical_replication_slot('{slot}', 'pgoutput')")
    assert_gap_then_mend(pipeline, "slot")


@pytest.mark.parametrize("version", [18, 14])
def test_a_recreated_publication(lab: Lab, version: int) -> None:
    pipeline = lab.pipeline(lab.source(version))
    replicate_a_little(pipeline)
    pipeline.source.psql(f"""
        drop publication twincommit_{pipeline.name};
        delete from item where id = 2;
        create publication twincommit_{pipeline.name} for table item;
    """)
    assert_gap_then_mend(pipeline, "publication")


def test_a_slot_that_was_left_idle_for_too_long(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.private_database({"idle_replication_slot_timeout": "1s"}))
    replicate_a_little(pipeline)

    def lost() -> bool:
        pipeline.source.execute("checkpoint")
        return pipeline.source.column("select wal_status from pg_replication_slots") == ["lost"]

    wait_until(lost, "the slot is invalidated", pause=0.3)
    assert_gap_then_mend(pipeline, "idle_replication_slot_timeout")


def wait_acknowledged(pipeline: AnyPipeline, instance: Instance) -> None:
    """Until then the log could be read again, and a target that went back would have no gap."""
    pipeline.wait_equal(instance)
    now = pipeline.source.value(MARK)
    passed = f"""select confirmed_flush_lsn > '{now}' from pg_replication_slots
        where database = current_database() and not temporary"""
    wait_until(lambda: pipeline.source.value(passed), "the slot has moved up")


@pytest.mark.parametrize("is_running", [False, True], ids=["between runs", "under a run"])
def test_a_rolled_back_target(pipeline: Pipeline, is_running: bool) -> None:
    replicate_a_little(pipeline)
    name, admin = pipeline.target.name, Database(pipeline.target.server, "postgres")
    admin.execute(f"create database {name}_backup template {name}")
    instance = pipeline.start()
    pipeline.source.execute("delete from item where id = 2")
    wait_acknowledged(pipeline, instance)
    if not is_running:
        instance.stop()
    admin.psql(f"""
        alter database {name} allow_connections false;
        select pg_terminate_backend(pid, 30000) from pg_stat_activity where datname = '{name}';
        begin; alter database {name} rename to {name}_old;
        alter database {name}_backup rename to {name}; commit; drop database {name}_old;
    """)
    if is_running:
        pipeline.outcome_of(instance).assert_refused("target was rolled back", MEND)
    assert_gap_then_mend(pipeline, "target was rolled back")


@pytest.mark.parametrize("is_running", [False, True], ids=["between runs", "under a run"])
@pytest.mark.parametrize("part", ["lake", "table", "state"])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_rolled_back_lake(lab: Lab, kind: Kind, part: str, is_running: bool, full: bool) -> None:
    # The state is the same in each format.
    if not full and not (
        (part == "table" and is_running) or (kind is Kind.MERGE and is_running == (part == "lake"))
    ):
        pytest.skip("only under --full")
    lake = lab.lake(kind)
    lake.source.execute(ITEM + OTHER)
    lake.once().assert_done()
    folder = {"lake": lake.root, "table": lake.folder("item"), "state": lake.root / "_twincommit"}[part]
    backup = shutil.copytree(folder, lake.directory / "backup")
    lake.source.execute("delete from item where id = 2")
    instance = lake.start()
    lake.wait_equal(instance)
    lake.source.execute("insert into item values (4, 'four')")
    wait_acknowledged(lake, instance)
    if is_running:
        instance.process.send_signal(signal.SIGSTOP)
        os.waitpid(instance.process.pid, os.WUNTRACED)
        put_back(backup, folder)
        instance.process.send_signal(signal.SIGCONT)
    else:
        instance.stop()
        put_back(backup, folder)
    before = shown(lake)
    lake.source.execute("insert into item values (5, 'five'); insert into other values (2)")

    mend = "twincommit resync public.item" if part == "table" else MEND
    if is_running and part == "table" and not kind.is_log:
        instance.wait_table("public.item", "blocked")
        instance.stop()
    elif is_running:
        lake.outcome_of(instance).assert_refused("rolled back", mend)
    lake.once().assert_refused("rolled back", mend)
    # A table that is whole may take a commit before it shows that the state is not.
    assert shown(lake) == before or (is_running and part == "state" and not lake.differences(["public.item"]))
    lake.command(*mend.split()[1:]).assert_done()
    lake.source.execute("update item set note = 'mended' where id in (1, 4)")
    lake.sync()


def lake_with_backup(lab: Lab, kind: Kind, part: str) -> tuple[Lake, Path, Path]:
    """Also returns the backup, and the folder that it is of."""
    lake = lab.lake(kind)
    lake.may_have_past_columns = True
    lake.source.execute(PAIR)
    lake.sync()
    folder = lake.folder("pair") if part == "table" else lake.root / "_twincommit"
    return lake, shutil.copytree(folder, lake.directory / "backup"), folder


@pytest.mark.parametrize("kind", FORMATS)
def test_a_lake_table_that_is_rolled_back_across_a_schema_change(lab: Lab, kind: Kind) -> None:
    lake, backup, folder = lake_with_backup(lab, kind, "table")
    lake.source.execute(SWAP)
    lake.sync()
    put_back(backup, folder)
    lake.once().assert_refused("rolled back", "twincommit resync public.pair")
    lake.command("resync", "public.pair").assert_done()
    lake.sync()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_lake_state_that_is_rolled_back_across_a_schema_change(lab: Lab, kind: Kind) -> None:
    lake, backup, folder = lake_with_backup(lab, kind, "state")
    # With the slot of that time, there is no gap.
    (slot,) = lake.source.slots()
    lake.source.execute(f"select pg_copy_logical_replication_slot('{slot}', '{slot}_then')")
    lake.source.execute(SWAP)
    lake.sync()
    put_back(backup, folder)
    lake.source.execute(f"select pg_drop_replication_slot('{slot}')")
    lake.source.execute(f"select pg_copy_logical_replication_slot('{slot}_then', '{slot}')")
    lake.sync()


@pytest.mark.parametrize("kind", [Kind.APPEND, Kind.PARQUET, Kind.ICEBERG3_APPEND])
def test_a_log_stays_in_order_when_its_state_is_rolled_back_across_resyncs(lab: Lab, kind: Kind) -> None:
    lake, backup, folder = lake_with_backup(lab, kind, "state")
    for _ in range(2):
        lake.source.drop_slots()
        lake.command("resync", "--all").assert_done()
    put_back(backup, folder)
    lake.source.execute("update pair set a = 'later'")
    wait_until(lambda: lake.command("resync", "--all").code == 0, "the lease has passed the tables' owner")
    lake.sync()
    positions = [row["_tc_lsn"] for row in sorted(lake.rows("pair"), key=lambda row: row["_tc_seq"])]
    assert positions == sorted(positions)


def test_damaged_state(pipeline: Pipeline) -> None:
    replicate_a_little(pipeline)
    pipeline.target.execute("update twincommit.tables set lineage = '[]'")
    pipeline.once().assert_refused("public.item", "damaged", MEND)
    pipeline.target.execute("update twincommit.pipelines set resume = replace(resume, 'timeline', 'x')")
    assert_gap_then_mend(pipeline, "damaged")


def test_another_database_under_the_old_name(pipeline: Pipeline) -> None:
    replicate_a_little(pipeline)
    pipeline.source.drop()
    pipeline.source.server.create_database(pipeline.source.name)
    pipeline.source.execute(ITEM)
    assert_gap_then_mend(pipeline, "source")


def test_another_server_under_the_old_address(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.private_database())
    replicate_a_little(pipeline)
    [slot] = pipeline.source.slots()
    old, new = pipeline.source.server, lab.server()
    old.stop()
    new.stop()
    new.port = old.port
    new.start()
    new.create_database(pipeline.source.name)
    pipeline.source.execute(ITEM + f"create publication twincommit_{pipeline.name} for table item")
    pipeline.source.execute(f"select pg_create_logical_replication_slot('{slot}', 'pgoutput')")
    assert_gap_then_mend(pipeline, "source")


def lose_more(pipelines: Sequence[AnyPipeline]) -> None:
    """Replicates what the source is about to lose."""
    source = pipelines[0].source
    source.execute("alter table item add price int default 5")
    source.commit_each("insert into item values (1000 + i, 'lost in the restore')", 200)
    sync(pipelines)
    for lake in pipelines:
        if isinstance(lake, Lake):
            lake.may_have_past_columns = True


def restore(server: Server, backup: str) -> None:
    server.stop()
    server.run("mv", "data", "discarded")
    server.run("mv", backup, "data")


def pass_the_checkpoint(source: Database) -> None:
    source.commit_each("insert into item values (5000 + i, 'after the restore')", 2000)


def take_image(server: Server) -> None:
    """It keeps the server's identifier, its timeline and the slots."""
    server.stop()
    server.run("cp", "-a", "data", "image")
    server.start()


@pytest.mark.parametrize("is_written", [False, True], ids=["log ends early", "log passes the checkpoint"])
def test_a_source_restored_from_a_disk_image(lab: Lab, is_written: bool, full: bool) -> None:
    source = lab.private_database()
    pipelines = into_targets(lab, source, Kind.MERGE if is_written else Kind.ICEBERG2_MERGE, full)
    replicate_a_little(*pipelines)
    take_image(source.server)
    lose_more(pipelines)
    restore(source.server, "image")
    source.server.start()
    if is_written:
        pass_the_checkpoint(source)
    assert_gap_then_mend(pipelines, "source was restored")


def test_a_transaction_that_is_open_while_the_checkpoint_is_proven_is_read_whole(lab: Lab) -> None:
    """A kill can leave the slot behind the checkpoint, as a restore does."""
    source = lab.private_database()
    pipeline = lab.pipeline(source)
    source.execute(BIG)
    replicate_a_little(pipeline)
    [slot] = source.slots()
    source.execute(f"select pg_copy_logical_replication_slot('{slot}', 'behind')")
    with source.connect() as session:
        session.execute(f"begin; {big_rows(6)}")
        source.execute("insert into item values (4, 'four')")
        pipeline.sync()
        wait_until(lambda: not source.rows("select from pg_replication_slots where active"), "it is released")
        source.psql(f"""
            select pg_drop_replication_slot('{slot}');
            select pg_copy_logical_replication_slot('behind', '{slot}');
        """)
        instance = pipeline.start()
        source.execute("insert into item values (5, 'five')")
        pipeline.wait_equal(instance)
        session.execute("commit")
    pipeline.wait_equal(instance)
    pipeline.assert_copied_once()


def test_a_source_recovered_to_a_point_in_time(lab: Lab, full: bool) -> None:
    source = lab.private_database({"wal_keep_size": "1GB"})
    server = source.server
    pipelines = into_targets(lab, source, Kind.PARQUET, full)
    replicate_a_little(*pipelines)
    server.run(server.tool("pg_basebackup"), "-D", "backup", "-d", server.url(), "-N", "--checkpoint=fast")
    source.psql("insert into item values (4, 'recovered'); select pg_create_restore_point('goal');")
    lose_more(pipelines)
    restore(server, "backup")
    server.write_file("recovery.signal", "")
    server.settings |= {
        "restore_command": "cp ../discarded/pg_wal/%f %p",
        "recovery_target_name": "goal",
        "recovery_target_action": "promote",
        "hot_standby": "off",
    }
    server.start()
    assert source.value("select max(id) from item") == 4
    pass_the_checkpoint(source)
    assert_gap_then_mend(pipelines, "source was restored")


def commit_tables_only(lake: Lake, statement: str) -> None:
    """Leaves the lake as a crash does between its tables' commits and its checkpoint."""
    state = lake.root / "_twincommit" / lake.name / "state"
    backup = shutil.copytree(state, lake.directory / "backup")
    lake.source.commit_each(statement, 20)
    lake.sync()
    put_back(backup, state)


@pytest.mark.parametrize("is_written", [False, True], ids=["log ends early", "log passes the table"])
def test_a_source_restored_to_between_a_lakes_checkpoint_and_its_table(lab: Lab, is_written: bool) -> None:
    lake = lab.lake(source=lab.private_database())
    replicate_a_little(lake)
    take_image(lake.source.server)
    commit_tables_only(lake, "insert into item values (1000 + i, 'lost in the restore')")
    restore(lake.source.server, "image")
    lake.source.server.start()
    if is_written:
        lake.source.execute("insert into item select generate_series(5000, 7000)")
    assert_gap_then_mend(lake, "source was restored")


def add_standby(lab: Lab, pipelines: Sequence[AnyPipeline], settings: dict[str, str]) -> Database:
    primary = pipelines[0].source
    standby = Database(lab.server(settings, standby_of=primary.server), primary.name)
    hosts = f"127.0.0.1:{primary.server.port},127.0.0.1:{standby.server.port}"
    for pipeline in pipelines:
        pipeline.config["source"]["url"] = (
            f"postgresql://postgres@{hosts}/{primary.name}?target_session_attrs=primary"
        )
    return standby


def wait_for_synced_slots(primary: Database, standby: Database, count: int) -> None:
    def synced() -> bool:
        # The standby keeps a slot once the primary's has passed a newer record of running transactions.
        primary.execute(f"{MARK}, pg_log_standby_snapshot()")
        standby.execute("select pg_reload_conf()")  # which wakes the process that syncs
        return len(standby.rows("select from pg_replication_slots where synced and not temporary")) == count

    wait_until(synced, "the standby holds the slots", seconds=90, pause=0.2)


def promote(standby: Database, pipelines: Sequence[AnyPipeline]) -> None:
    assert standby.value("select pg_promote()")
    for pipeline in pipelines:
        pipeline.source = standby


def test_a_failover_with_a_synced_slot_is_no_gap(lab: Lab, full: bool) -> None:
    primary = lab.private_database()
    open_bank(primary)
    pipelines = into_targets(lab, primary, Kind.MERGE, full)
    assert isinstance(pipelines[0], Pipeline)
    target = pipelines[0].target
    standby = add_standby(lab, pipelines, SYNCING)
    instances = [pipeline.stream() for pipeline in pipelines]
    with audits(target):
        with transfers(primary):
            wait_for_synced_slots(primary, standby, len(pipelines))
            # The standby's slot trails the checkpoint, so it may send these again.
            wait_for_new_transfers(primary, target)
        primary.server.stop()
        promote(standby, pipelines)
        with transfers(standby):
            wait_for_new_transfers(standby, target)
    for pipeline, instance in zip(pipelines, instances, strict=True):
        pipeline.wait_equal(instance)
        pipeline.assert_copied_once()


@pytest.mark.parametrize("is_behind", [True, False], ids=["that was behind", "without the slot"])
def test_a_failover_to_a_standby(lab: Lab, is_behind: bool, full: bool) -> None:
    primary = lab.private_database()
    primary.execute(ITEM)
    pipelines = into_targets(lab, primary, Kind.ICEBERG2_MERGE if is_behind else Kind.PARQUET, full)
    standby = add_standby(lab, pipelines, SYNCING if is_behind else {})
    instances = [pipeline.stream() for pipeline in pipelines]
    if is_behind:
        wait_for_synced_slots(primary, standby, len(pipelines))
        standby.server.stop()
    primary.execute("insert into item values (4, 'four')")
    for pipeline, instance in zip(pipelines, instances, strict=True):
        pipeline.wait_equal(instance)
    primary.server.stop()
    if is_behind:
        standby.server.start()
    promote(standby, pipelines)
    pass_the_checkpoint(standby)
    cause = "a standby that was behind" if is_behind else "sync_replication_slots"
    for pipeline, instance in zip(pipelines, instances, strict=True):
        pipeline.outcome_of(instance).assert_refused(cause, MEND)
    assert_gap_then_mend(pipelines, cause)


def test_a_failover_to_between_a_lakes_checkpoint_and_its_table(lab: Lab) -> None:
    primary = lab.private_database()
    primary.execute(ITEM)
    lake = lab.lake(source=primary)
    standby = add_standby(lab, [lake], SYNCING)
    instance = lake.stream()
    wait_for_synced_slots(primary, standby, 1)
    instance.stop()
    end = primary.value("select pg_current_wal_flush_lsn()")
    wait_until(lambda: standby.value(f"select pg_last_wal_replay_lsn() >= '{end}'"), "the standby is level")
    standby.server.stop()
    commit_tables_only(lake, "insert into item values (1000 + i, 'lost in the failover')")
    primary.server.stop()
    standby.server.start()
    promote(standby, [lake])
    pass_the_checkpoint(standby)
    assert_gap_then_mend(lake, "a standby that was behind")


def test_a_backlog_too_waits_for_a_synchronized_standby(lab: Lab) -> None:
    primary = lab.private_database()
    primary.execute(BIG)
    pipeline = lab.pipeline(primary)
    pipeline.sync()
    primary.psql("""
        select pg_create_physical_replication_slot('standby', true);
        alter system set synchronized_standby_slots = 'standby'; select pg_reload_conf();
    """)
    primary.execute(big_rows(6))
    instance = pipeline.start()
    waiting = "select from pg_stat_activity where wait_event = 'WaitForStandbyConfirmation'"
    wait_until(lambda: primary.rows(waiting), "the log waits for the standby")
    assert pipeline.target.value("select count(*) from big") == 0
    primary.psql("alter system reset synchronized_standby_slots; select pg_reload_conf();")
    pipeline.wait_equal(instance)


def test_text_that_the_server_cannot_convert_names_the_way_out(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.source(options="encoding 'EUC_JP' locale 'C' template template0"))
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.source.execute(r"insert into item values (4, convert_from('\xf5a1', 'EUC_JP'))")
    pipeline.source.execute("delete from item where id = 4")
    pipeline.once().assert_refused("Unicode", "twincommit resync --all")
    pipeline.command("resync", "--all").assert_done()
    pipeline.sync()
