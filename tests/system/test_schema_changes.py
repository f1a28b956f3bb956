"""A schema change is followed, in place or by a new copy of that table alone."""

import pytest

from tests.system.support.fleet import POSTGRES
from tests.system.support.instance import tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM, OTHER
from tests.system.support.waiting import wait_until

PARTITIONED = """
    create table event (id int primary key) partition by range (id);
    create table event_1 partition of event for values from (0) to (10);
    create table event_2 partition of event for values from (10) to (20);
    insert into event values (1), (11);
"""


@pytest.mark.parametrize(
    "change",
    [
        "alter table item add extra int default 7",
        "alter table item drop note; alter table item add note text",
        "alter table item rename note to remark",
        "alter table item alter id type bigint",
        "alter table item drop constraint item_pkey, add primary key (id, note)",
    ],
    ids=["add", "drop and add", "rename", "retype", "rekey"],
)
def test_a_change_of_columns_or_key_is_followed_by_a_running_instance(
    pipeline: Pipeline, change: str
) -> None:
    pipeline.source.execute(ITEM + OTHER)
    instance = pipeline.stream()
    pipeline.source.execute(f"{change}; insert into item values (4, 'four')")
    pipeline.wait_equal(instance)
    instance.stop()
    pipeline.source.execute("insert into item values (5, 'five')")
    pipeline.sync()
    assert pipeline.table("public.other")["copies"] == 1


@pytest.mark.parametrize(
    "change",
    [
        "create table event_3 partition of event for values from (20) to (30); insert into event values (21)",
        "alter table event detach partition event_1; drop table event_1",
        "truncate event_2",
        "truncate event; insert into event values (2)",
        "alter table item alter note type text using upper(note)",
        "alter type mood add value 'new' before 'old'; insert into feeling values (1, 'new')",
    ],
    ids=["new partition", "dropped partition", "truncated partition", "truncated root", "rewrite", "label"],
)
def test_a_change_of_rows_outside_the_log_is_followed(pipeline: Pipeline, change: str) -> None:
    pipeline.source.execute(f"""
        {ITEM} {OTHER} {PARTITIONED}
        create type mood as enum ('old'); create table feeling (id int primary key, mood mood);
    """)
    pipeline.sync()
    pipeline.source.psql(change)
    pipeline.sync()
    copied = [name for name, table in tables_of(pipeline.status()).items() if table["copies"] > 1]
    assert copied == (["public.item"] if "using" in change else [])


def test_maintenance_causes_no_copy(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    for statement in (
        "vacuum full item",
        "cluster item using item_pkey",
        "create index on item (note)",
        "reindex table concurrently item",
        "grant select (note) on item to public",
    ):
        pipeline.source.psql(f"{statement}; update item set note = note || '.' where id = 1;")
        pipeline.sync()
    pipeline.assert_copied_once()


def test_a_running_instance_picks_up_new_tables_and_keeps_dropped_ones(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    instance = pipeline.stream()
    pipeline.source.execute("""
        drop table other;
        create schema later; create table later.fresh (id int primary key);
        insert into later.fresh values (1);
    """)
    instance.wait_table("later.fresh", "streaming")
    instance.wait_table("public.other", "dropped")
    pipeline.source.execute("insert into later.fresh values (2)")
    pipeline.wait_equal(instance)
    assert pipeline.target.column("select id from other") == [1]


def test_a_new_table_without_a_key_is_blocked_until_mended(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.source.execute("create table loose as select 1 as id; insert into item values (4)")
    pipeline.once().assert_refused("public.loose")
    pipeline.assert_equal(["public.item"])
    blocked = pipeline.table("public.loose")
    assert blocked["state"] == "blocked"
    assert "identity" in blocked["reason"].lower()
    assert "replica identity" in blocked["fix"].lower()
    assert pipeline.source.accepts("update loose set id = 2")

    instance = pipeline.start()
    pipeline.source.execute("insert into item values (5)")
    wait_until(lambda: not pipeline.differences(["public.item"]), "the other table flows")
    pipeline.source.execute("alter table loose replica identity full")
    pipeline.wait_equal(instance)
    instance.wait_streaming()


def test_a_new_table_never_overwrites_the_users_own(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.target.execute("create table other (id int primary key); insert into other values (7)")
    pipeline.source.execute(OTHER + "insert into item values (4)")
    pipeline.once().assert_refused("public.other")
    assert pipeline.command("resync", "public.other").code == 1
    assert pipeline.target.column("select id from other") == [7]
    pipeline.assert_equal(["public.item"])

    pipeline.target.execute("drop table other")
    pipeline.sync()


def test_a_spell_outside_a_published_schema_causes_a_copy(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.source.execute("create schema aside; create publication mine for tables in schema public")
    pipeline.config["source"]["publication"] = "mine"
    pipeline.sync()
    pipeline.source.execute("alter table item set schema aside")
    pipeline.source.execute("insert into aside.item values (4, 'unpublished')")
    pipeline.source.execute("alter table aside.item set schema public")
    pipeline.sync()


def test_a_resync_gives_a_computed_column_its_new_expression(pipeline: Pipeline) -> None:
    pipeline.source.execute("""
        create table line (id int primary key, more int generated always as (id * 2) stored);
        insert into line values (1); create publication mine for all tables;
    """)
    pipeline.config["source"]["publication"] = "mine"
    pipeline.sync()
    pipeline.source.execute("alter table line alter more set expression as (id * 3)")
    pipeline.command("resync", "public.line").assert_done()
    assert pipeline.target.value("select more from line") == 3


@pytest.mark.parametrize("target", [POSTGRES, Kind.ICEBERG2_MERGE])
def test_an_edited_choice_of_tables_copies_only_what_it_must(lab: Lab, target: str) -> None:
    """test_columns.py has the same for `columns`."""
    pipeline = lab.pipeline() if target == POSTGRES else lab.lake(Kind(target))
    pipeline.source.execute(ITEM + OTHER + PARTITIONED)

    def assert_after_edit(choice: dict[str, list[str]], **expected: tuple[str, int]) -> None:
        pipeline.config["source"] = {"type": "postgres", "url": pipeline.source.url} | choice
        for name in ("item", "other", "event"):
            pipeline.source.execute(f"insert into {name} select max(id) + 1 from {name}")
        pipeline.once().assert_done()
        tables = tables_of(pipeline.status())
        assert {name: (table["state"], table["copies"]) for name, table in tables.items()} == {
            f"public.{name}": standing for name, standing in expected.items()
        }
        pipeline.assert_equal([name for name, table in tables.items() if table["state"] == "streaming"])

    first, second, left_out = ("streaming", 1), ("streaming", 2), ("dropped", 1)
    assert_after_edit({"tables": ["public.item"]}, item=first)
    assert_after_edit({"tables": ["public.item", "public.e*t"]}, item=first, event=first)
    assert_after_edit({"exclude": ["public.item"]}, item=left_out, event=first, other=first)
    assert_after_edit({}, item=second, event=first, other=first)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("type pair as", "alter type pair drop attribute b, add attribute b int"),
        ("table pair", "alter table pair drop b, add b int"),
    ],
    ids=["type", "row type"],
)
def test_a_composites_attribute_that_is_replaced_by_its_like_loses_its_values(
    pipeline: Pipeline, kind: str, change: str
) -> None:
    pipeline.source.execute(f"""
        create {kind} (a int, b int);
        create table holder (id int primary key, value pair); insert into holder values (1, '(1,2)');
    """)
    pipeline.target.execute(f"create {kind} (a int, b int)")
    pipeline.config["source"]["tables"] = ["public.holder"]
    pipeline.once().assert_done()
    pipeline.source.execute(change)
    pipeline.once().assert_done()
    assert pipeline.target.value("select value::text from holder") == "(1,)"


def test_a_spell_as_a_partition_that_is_published_through_its_root_causes_a_copy(pipeline: Pipeline) -> None:
    pipeline.source.execute(f"""{ITEM}
        create table root (like item including all) partition by range (id);
        create publication mine for all tables with (publish_via_partition_root)
    """)
    pipeline.config["source"] |= {"publication": "mine", "tables": ["public.item"]}
    pipeline.once().assert_done()
    pipeline.source.execute("alter table item rename id to key; alter table root rename id to key")
    pipeline.once().assert_done()
    assert pipeline.table("public.item")["copies"] == 1
    pipeline.source.psql("""
        alter table root attach partition item default; update item set note = 'hidden';
        alter table root detach partition item
    """)
    pipeline.once().assert_done()
    pipeline.assert_equal(["public.item"])


def test_a_partition_with_its_own_expression_is_not_left_to_the_target(pipeline: Pipeline) -> None:
    pipeline.source.execute(f"""{PARTITIONED}
        alter table event add twice int generated always as (id * 2) stored;
        create publication mine for all tables
    """)
    pipeline.config["source"]["publication"] = "mine"
    pipeline.sync()
    pipeline.source.execute("alter table event_2 alter twice set expression as (id * 100)")
    pipeline.once().assert_refused("public.event", "do not agree on which columns are generated, or how")
