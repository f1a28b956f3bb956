"""A new pipeline that fails a check names the cause and the fix, and leaves nothing behind."""

import pytest

from tests.system.support.database import Database
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM, OTHER


def assert_refused_without_trace(pipeline: Pipeline, *nouns: str) -> None:
    before = pipeline.objects()
    pipeline.command("check").assert_refused(*nouns)
    pipeline.once().assert_refused(*nouns)
    pipeline.outcome_of(pipeline.start()).assert_refused(*nouns)
    assert pipeline.objects() == before


def test_a_check_that_passes_leaves_nothing_behind(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    before = pipeline.objects()
    pipeline.command("check").assert_done()
    assert pipeline.objects() == before


@pytest.mark.parametrize(
    "definition",
    [
        "create table loose (id int)",
        "create table loose (id int primary key deferrable)",
        "create table loose (id int primary key); alter table loose replica identity nothing",
        "create table loose (id int) partition by list (id); create table loose_1 partition of loose default",
    ],
    ids=["no key", "deferrable key", "identity nothing", "keyless leaf"],
)
def test_a_table_with_no_replica_identity(pipeline: Pipeline, definition: str) -> None:
    pipeline.source.execute(f"{ITEM} {definition}; insert into loose values (1)")
    assert_refused_without_trace(pipeline, "loose", "replica identity")
    assert pipeline.source.accepts("update loose set id = 2")

    pipeline.command("check", "--fix").assert_done()
    pipeline.sync()
    pipeline.source.execute("update loose set id = 3")
    pipeline.sync()


def test_a_target_table_that_holds_rows(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.target.execute("create table item (id int primary key, note text); insert into item values (7)")
    assert_refused_without_trace(pipeline, "public.item", "rows")
    pipeline.command("check", "--fix").assert_refused("public.item")
    assert pipeline.command("resync", "--all").code != 0
    assert pipeline.target.rows("select * from item") == [(7, None)]


def test_a_target_table_of_another_pipeline(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    assert_refused_without_trace(lab.pipeline(pipeline.source, pipeline.target), "public.item")
    pipeline.assert_equal()


def test_two_source_tables_under_one_target_name(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + "create schema old; create table old.item (id int primary key, note text)")
    pipeline.config["target"]["table"] = "public.{table}"
    assert_refused_without_trace(pipeline, "public.item")


@pytest.mark.parametrize(
    "columns",
    [
        "id int primary key, amount numeric(8,1)",
        "id smallint primary key, amount numeric(8,2)",
        "id int primary key, amount float8",
        "id int primary key",
    ],
    ids=["fewer decimals", "narrower integer", "other type", "missing column"],
)
def test_a_target_table_that_cannot_hold_the_values(pipeline: Pipeline, columns: str) -> None:
    pipeline.source.execute("create table price (id int primary key, amount numeric(8,2))")
    pipeline.target.execute(f"create table price ({columns})")
    assert_refused_without_trace(pipeline, "price")


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_wrong_password(pipeline: Pipeline, side: str) -> None:
    pipeline.source.execute(ITEM)
    pipeline.log_in_as(side, pipeline.database(side).create_role("superuser"), "not-the-right-one")
    assert_refused_without_trace(pipeline, side, "password")


def test_a_role_that_may_not_replicate(pipeline: Pipeline) -> None:
    role = pipeline.source.create_role()
    pipeline.source.execute(f"""
        {ITEM} alter table item owner to {role}; grant create on database {pipeline.source.name} to {role}
    """)
    pipeline.log_in_as("source", role)
    assert_refused_without_trace(pipeline, role, "replication")


def test_a_source_without_logical_decoding(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.private_database({"wal_level": "replica"}))
    pipeline.source.execute(ITEM)
    assert_refused_without_trace(pipeline, "wal_level", "logical")


def test_a_source_that_is_a_standby(lab: Lab) -> None:
    primary = lab.private_database()
    primary.execute(ITEM)
    pipeline = lab.pipeline(Database(lab.server(standby_of=primary.server), primary.name))
    assert_refused_without_trace(pipeline, "primary")


def test_a_publication_that_does_not_exist(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.config["source"]["publication"] = "made_by_nobody"
    assert_refused_without_trace(pipeline, "made_by_nobody")


def test_a_publication_that_leaves_out_deletes(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + "create publication partial for table item with (publish = 'insert')")
    pipeline.config["source"]["publication"] = "partial"
    assert_refused_without_trace(pipeline, "publication", "partial")


def test_a_missing_extension(pipeline: Pipeline) -> None:
    pipeline.source.execute("create extension hstore; create table tagged (id int primary key, tags hstore)")
    assert_refused_without_trace(pipeline, "create extension", "hstore")
