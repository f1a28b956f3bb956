"""A pipeline's choice of tables and their places is edited between runs, by mistake."""

import pytest

from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM, OTHER


def in_own_database(lab: Lab, place: str) -> Pipeline:
    database = lab.source()
    pipeline = lab.pipeline(database, database)
    pipeline.config["source"]["tables"] = ["public.*"]
    pipeline.config["target"] |= {"table": place, "state_schema": "books"}
    database.execute("create table item (id int primary key)")
    pipeline.once().assert_done()
    return pipeline


def test_a_table_of_the_source_does_not_become_its_own_copy(lab: Lab) -> None:
    pipeline = in_own_database(lab, "copy.{table}")
    del pipeline.config["target"]["table"]
    pipeline.once().assert_refused("public.item would be both read and written")


def test_a_pipeline_copies_neither_its_copies_nor_its_state(lab: Lab) -> None:
    pipeline = in_own_database(lab, "copy_{schema}.{table}")
    del pipeline.config["source"]["tables"]
    pipeline.once().assert_refused("both read and written", "its own state")
    schemas = pipeline.source.column("select nspname from pg_namespace where nspname like 'copy%'")
    assert schemas == ["copy_public"]


@pytest.mark.parametrize("typed", ["public.itme", "pubic.i*"])
def test_a_mistyped_table_loses_no_history(lab: Lab, typed: str) -> None:
    lake = lab.lake(Kind.APPEND)
    lake.source.execute(ITEM + OTHER)
    lake.sync()
    lake.source.execute("insert into item values (4, 'history'); delete from item where id = 4")
    lake.config["source"]["tables"] = [typed, "public.other"]
    lake.once().assert_refused(typed, "public.item is no longer chosen")
    lake.config["source"]["tables"] = ["public.item", "public.other"]
    lake.sync()
    assert "history" in [row["note"] for row in lake.rows("item")]


def test_a_table_may_be_named_before_it_comes_and_another_be_excluded(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.sync()
    pipeline.config["source"]["tables"] = ["public.item", "public.other", "public.later"]
    pipeline.once().assert_done()
    pipeline.config["source"] |= {"tables": ["public.item", "public.later"], "exclude": ["public.other"]}
    assert "public.other is gone from the source, or is no longer chosen" in pipeline.once().output


def test_a_new_entry_may_name_a_column_with_a_dot(pipeline: Pipeline) -> None:
    pipeline.source.execute(
        'create table item (id int primary key, "a.b" int); insert into item values (1, 2)'
    )
    pipeline.sync()
    pipeline.config["source"]["columns"] = {'public.item."a.b"': "omit"}
    pipeline.once().assert_done()
    assert pipeline.target.rows("table item") == [(1,)]


@pytest.mark.parametrize("typed", ["public.items.note", "public.items.n*"])
def test_an_entry_for_a_mistyped_table_lets_no_column_through(pipeline: Pipeline, typed: str) -> None:
    pipeline.source.execute(OTHER)
    pipeline.sync()
    pipeline.source.execute(ITEM)
    pipeline.config["source"]["columns"] = {typed: "omit"}
    pipeline.once().assert_refused(typed, "names no table")
    assert pipeline.target.value("select to_regclass('item')") is None
    pipeline.config["source"]["columns"] = {"public.item.note": "omit"}
    pipeline.once().assert_done()
    assert pipeline.target.rows("table item order by id") == [(1,), (2,), (3,)]
    pipeline.source.execute("drop table item")
    for _ in range(2):
        pipeline.once().assert_done()
