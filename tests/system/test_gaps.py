"""A gap in the log stops the run, and `resync --all` mends it. A failover that keeps the slot is no gap."""

import pytest

from tests.system.support.bank import audits, open_bank, transfers, wait_for_new_transfers
from tests.system.support.database import Database
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM
from tests.system.support.waiting import wait_until

MEND = "twincommit resync --all"


def replicate_a_little(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.source.execute("update item set note = 'streamed' where id = 1")
    pipeline.sync()


def assert_gap_then_mend(pipeline: Pipeline, noun: str) -> None:
    contents = "select * from item order by id"
    before = pipeline.target.rows(contents)
    pipeline.source.execute("insert into item values (100, 'after the gap')")
    pipeline.once().assert_refused(noun, MEND)
    pipeline.outcome_of(pipeline.start()).assert_refused(noun, MEND)
    assert pipeline.target.rows(contents) == before

    pipeline.command("resync", "--all").assert_done()
    pipeline.assert_equal()
    pipeline.source.execute("insert into item values (101, 'after the mend')")
    pipeline.sync()
    assert len(pipeline.source.slots()) == 1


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


def test_a_rolled_back_target(pipeline: Pipeline) -> None:
    replicate_a_little(pipeline)
    name, admin = pipeline.target.name, Database(pipeline.target.server, "postgres")
    admin.execute(f"create database {name}_backup template {name}")
    pipeline.source.execute("delete from item where id = 2")
    pipeline.sync()
    admin.psql(f"drop database {name} with (force); alter database {name}_backup rename to {name};")
    assert_gap_then_mend(pipeline, "target")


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


@pytest.mark.parametrize("later_commits", [0, 2000], ids=["log ends early", "log passes the checkpoint"])
def test_a_source_restored_from_a_disk_image(lab: Lab, later_commits: int) -> None:
    """The image keeps the server's identifier, its timeline and the slot."""
    pipeline = lab.pipeline(lab.private_database())
    server = pipeline.source.server
    replicate_a_little(pipeline)
    server.stop()
    server.run("cp", "-a", "data", "image")
    server.start()
    pipeline.source.commit_each("insert into item values (1000 + i, 'lost in the restore')", 200)
    pipeline.sync()
    server.stop()
    server.run("mv", "data", "discarded")
    server.run("mv", "image", "data")
    server.start()
    pipeline.source.commit_each("insert into item values (5000 + i, 'after the restore')", later_commits)
    assert_gap_then_mend(pipeline, "source")


def wait_for_synced_slot(primary: Database, standby: Database) -> None:
    def synced() -> bool:
        # The standby keeps the slot once the primary's has passed a newer record of running transactions.
        primary.execute("select pg_log_standby_snapshot()")
        return bool(standby.rows("select from pg_replication_slots where synced and not temporary"))

    wait_until(synced, "the standby holds the slot", seconds=90, pause=0.2)


def test_a_failover_with_a_synced_slot_is_no_gap(lab: Lab) -> None:
    primary = lab.private_database()
    open_bank(primary)
    syncing = {"hot_standby_feedback": "on", "sync_replication_slots": "on"}
    standby = Database(lab.server(syncing, standby_of=primary.server), primary.name)
    pipeline = lab.pipeline(primary)
    hosts = f"127.0.0.1:{primary.server.port},127.0.0.1:{standby.server.port}"
    pipeline.config["source"]["url"] = (
        f"postgresql://postgres@{hosts}/{primary.name}?target_session_attrs=primary"
    )
    instance = pipeline.stream()
    with audits(pipeline.target):
        with transfers(primary):
            wait_for_synced_slot(primary, standby)
            # The standby's slot trails the checkpoint, so it may send these again.
            wait_for_new_transfers(primary, pipeline.target)
        primary.server.stop()
        assert standby.value("select pg_promote()")
        pipeline.source = standby
        with transfers(standby):
            wait_for_new_transfers(standby, pipeline.target)
    pipeline.wait_equal(instance)
    pipeline.assert_copied_once()


def test_text_that_the_server_cannot_convert_names_the_way_out(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.source(options="encoding 'EUC_JP' locale 'C' template template0"))
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.source.execute(r"insert into item values (4, convert_from('\xf5a1', 'EUC_JP'))")
    pipeline.source.execute("delete from item where id = 4")
    pipeline.once().assert_refused("Unicode", "twincommit resync --all")
    pipeline.command("resync", "--all").assert_done()
    pipeline.sync()
