"""Pipelines that meet under one name or in one table, and commands that are given another source."""

import pytest

from tests.system.support.database import PASSWORD, Database
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM

EMPTY = "create table item (id int primary key, note text)"


def successor(lab: Lab, old: Pipeline) -> Pipeline:
    old.source.execute(ITEM)
    old.sync()
    new = lab.lake(Kind.APPEND, old.source)
    new.name = new.config["pipeline"] = old.name
    new.command("resync", "--all").assert_done()
    return new


def test_drop_spares_the_slot_of_a_pipeline_that_took_over(lab: Lab, pipeline: Pipeline) -> None:
    new = successor(lab, pipeline)
    instance = new.stream()
    pipeline.command("drop", "--yes").assert_refused("state is gone", "stays", "once more")
    assert "schema twincommit" not in pipeline.target.objects()
    pipeline.command("drop", "--yes").assert_refused("in use")
    pipeline.source.execute("insert into item values (4)")
    new.wait_equal(instance)
    instance.stop()
    pipeline.command("drop", "--yes").assert_done()
    assert pipeline.source.slots() == pipeline.source.publications() == []


def test_drop_with_another_source_removes_nothing_unless_forced(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    installed = pipeline.target.objects()
    pipeline.config["source"]["url"] = lab.source().url
    pipeline.command("drop", "--yes").assert_refused("another database", "--force")
    assert pipeline.target.objects() == installed
    pipeline.command("drop", "--yes", "--force").assert_done()
    assert "schema twincommit" not in pipeline.target.objects()


@pytest.mark.parametrize("may_ask_for_identity", [True, False])
def test_drop_spares_a_namesake_on_another_server(lab: Lab, may_ask_for_identity: bool) -> None:
    ours, theirs = (lab.pipeline(Database.create(lab.server(), "oid 20000")) for _ in range(2))
    theirs.name = theirs.config["pipeline"] = ours.name
    ours.source.execute("select pg_switch_wal()")
    for pipeline in (ours, theirs):
        pipeline.source.execute(ITEM)
        pipeline.sync()
    ours.config["source"]["url"] = theirs.source.url
    if not may_ask_for_identity:
        role = theirs.source.create_role("replication")
        theirs.source.execute("revoke all on function pg_control_system from public")
        ours.config["source"] |= {
            "url": theirs.source.server.url(theirs.source.name, role),
            "password": PASSWORD,
        }
    ours.command("drop", "--yes").assert_refused("another database")
    assert theirs.source.slots() == ours.source.slots() != []


def test_drop_needs_no_right_to_a_slot_that_is_gone(pipeline: Pipeline) -> None:
    role = pipeline.source.create_role("replication")
    pipeline.source.execute(ITEM + f"grant select on item to {role}; create publication own for table item")
    pipeline.config["source"]["publication"] = "own"
    pipeline.log_in_as("source", role)
    pipeline.sync()
    pipeline.source.drop_slots()
    pipeline.source.execute(
        f"alter role {role} noreplication; revoke all on function pg_control_system from public"
    )
    pipeline.command("drop", "--yes").assert_done()
    assert "schema twincommit" not in pipeline.target.objects()


def test_the_only_table_is_not_resynced_from_another_database(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    other = lab.source()
    other.execute(EMPTY)
    pipeline.config["source"]["url"] = other.url
    pipeline.command("resync", "public.item").assert_refused("another database")
    pipeline.once().assert_refused("another database")
    pipeline.assert_equal()


def test_a_resync_that_is_cut_short_lets_no_later_run_take_another_database(
    lab: Lab, pipeline: Pipeline
) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.target.execute("update twincommit.tables set resyncs_requested = 1")
    other = lab.source()
    other.execute(EMPTY)
    pipeline.config["source"]["url"] = other.url
    pipeline.once().assert_refused("another database")
    pipeline.assert_equal()


def test_a_running_pipeline_is_not_resynced_from_another_database(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    instance = pipeline.stream()
    pipeline.config["source"]["url"] = lab.source().url
    pipeline.command("resync", "--all").assert_refused("running on another source")
    instance.assert_alive()
    pipeline.assert_copied_once()


@pytest.mark.parametrize("tables", ["--all", "public.item"])
@pytest.mark.parametrize("lack", ["missing", "replication"])
def test_a_resync_that_could_read_no_log_lets_no_later_run_take_another_database(
    lab: Lab, pipeline: Pipeline, tables: str, lack: str
) -> None:
    source = pipeline.source
    source.execute(ITEM)
    pipeline.sync()
    pipeline.config["source"]["url"] = source.url.replace(source.name, "missing")
    if lack == "replication":
        pipeline.config["source"]["url"] = source.url
        pipeline.log_in_as("source", source.create_role("noreplication"))
    pipeline.command("resync", tables).assert_refused(lack)
    other = lab.source()
    other.execute(EMPTY)
    pipeline.config["source"]["url"] = other.url
    pipeline.once().assert_refused("another database")
    pipeline.assert_equal()


def test_an_empty_copy_is_refused_to_a_pipeline_of_another_state_schema(lab: Lab, pipeline: Pipeline) -> None:
    second = lab.pipeline(target=pipeline.target)
    second.config["target"]["state_schema"] = "second"
    pipeline.source.execute(EMPTY)
    second.source.execute(ITEM)
    pipeline.sync()
    second.once().assert_refused(f"the pipeline {pipeline.name}'s copy")
    pipeline.command("drop", "--yes").assert_done()
    second.sync()


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.ICEBERG2_MERGE])
def test_an_empty_lake_table_is_refused_to_another_pipeline(lab: Lab, kind: Kind) -> None:
    first, second = lab.lake(kind), lab.lake(kind)
    second.settings["root"] = str(first.root)
    first.source.execute(EMPTY)
    second.source.execute(ITEM)
    first.sync()
    second.once().assert_refused(f"the pipeline {first.name}'s")
    first.assert_equal()
