"""A generated column that the log does not carry gets the source's values, or its table is refused."""

import pytest

from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.verifying import POSTGRES, pipeline_into

CITY = """
    create table city (id int primary key, name {}, made text generated always as ({}) stored);
    insert into city values (1, 'i' || chr(252));
"""
TURKISH = "create collation turkish (provider = icu, locale = 'tr');"


@pytest.mark.parametrize(
    ("column", "expression", "is_refused"),
    [
        ("text", "upper(name)", True),
        ("text", "name || 'x'", False),
        ("text", r"regexp_replace(name, '\W', '')", True),
        ("text", 'upper(name collate "C")', False),
        ("int4range", "lower(name)::text", False),
        ('text collate "C"', "upper(name)", False),
    ],
)
def test_a_column_is_not_computed_under_a_locale_that_changes_it(
    lab: Lab, column: str, expression: str, is_refused: bool
) -> None:
    pipeline = lab.pipeline(lab.source(14, "template template0 locale 'C.UTF-8'"))
    assert pipeline.target.value("select upper('é')") != pipeline.source.value("select upper('é')")
    pipeline.source.execute(f"""
        create table word (id int primary key, name {column},
            made text generated always as ({expression}) stored);
        insert into word values (1, '{"[1,2)" if "range" in column else "é"}');
    """)
    if is_refused:
        pipeline.once().assert_refused("public.word", "made", "the source's locale")
    else:
        pipeline.sync()


@pytest.mark.parametrize(
    ("column", "text"),
    [
        ("text collate turkish", "name"),
        ("turkish_text", "name"),
        ("short_text", "name"),
        ("turkish_text[]", "name[1]"),
        ("place", "(name).town"),
        ("place[]", "(name[1]).town"),
    ],
)
def test_a_column_is_computed_only_under_its_own_collation(lab: Lab, column: str, text: str) -> None:
    pipeline = lab.pipeline()
    pipeline.source.execute(f"""
        {TURKISH} create domain turkish_text as text collate turkish;
        create domain short_text as turkish_text;
        create type place as (town text collate turkish);
        create table city (id int primary key, name {column},
            made text generated always as (upper({text})) stored);
    """)
    value = "(iü)" if "place" in column else "iü"
    pipeline.source.execute(f"insert into city values (1, '{f'{{{value}}}' if '[' in column else value}')")
    pipeline.source.execute("create publication own for table city")
    pipeline.config["source"]["publication"] = "own"
    pipeline.once().assert_refused("public.city", "made", "collation public.turkish")
    pipeline.target.execute(TURKISH)
    pipeline.sync()
    assert pipeline.target.value("select made from city") == "İÜ"


def test_a_column_needs_no_collation_of_an_attribute_that_it_does_not_read(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.source(14))
    pipeline.source.execute("""
        create collation own from "C"; create type place as (town text collate own, zip int);
        create table city (id int primary key, at place,
            is_far bool generated always as ((at).zip > 5) stored);
        insert into city values (1, '(a,9)');
    """)
    pipeline.sync()


@pytest.mark.parametrize("compared", ["at", "(at).zip > 5 and at", "(w).home"])
def test_a_composite_that_is_compared_whole_needs_its_collation(lab: Lab, compared: str) -> None:
    pipeline = lab.pipeline(lab.source(14))
    pipeline.source.execute(f"""
        create collation own from "C"; create type place as (town text collate own, zip int);
        create type wrap as (home place);
        create table city (id int primary key, at place, w wrap,
            made bool generated always as ({compared} < row('a', 0)::place) stored);
    """)
    pipeline.once().assert_refused("collation public.own")


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("md5(name)", "encoding"), ("tableoid::text", "tableoid"), ("name || 'x'", None)],
)
def test_a_column_is_not_computed_from_what_the_target_has_otherwise(
    lab: Lab, expression: str, cause: str | None
) -> None:
    pipeline = lab.pipeline(lab.source(14, "encoding 'LATIN1' locale 'C' template template0"))
    pipeline.source.execute(CITY.format("text", expression))
    if cause:
        pipeline.once().assert_refused("public.city", "made", cause)
    else:
        pipeline.sync()
        pipeline.command("verify").assert_done()


@pytest.mark.parametrize(("operand", "result"), [("numeric", "numeric(10,2)"), ("int", "numeric")])
def test_a_wider_table_does_not_compute(lab: Lab, operand: str, result: str) -> None:
    pipeline = lab.pipeline(lab.source(14))
    table = "create table part (id {} primary key, a {}, third {} generated always as (a / 3.0) stored)"
    pipeline.source.execute(table.format("int", "int", "numeric(10,2)"))
    pipeline.target.execute(table.format("int", operand, result))
    pipeline.once().assert_refused("public.part")
    pipeline.target.execute("drop table part;" + table.format("bigint", "int", "numeric(10,2)"))
    pipeline.once().assert_done()


@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE])
def test_values_that_a_new_type_has_left_stale_block_the_table(lab: Lab, target: str) -> None:
    pipeline = pipeline_into(lab, target, lab.source(14))
    pipeline.source.execute("""
        create table bill (id int primary key, gross numeric, note text,
            net numeric(10,2) generated always as (gross / 1.19) stored);
        insert into bill values (1, 100);
    """)
    pipeline.sync()
    pipeline.source.execute("alter table bill alter net type numeric(12,4)")
    pipeline.once().assert_refused("public.bill", "generated column", "resync")
    pipeline.source.execute("update bill set gross = gross")
    pipeline.sync()
    pipeline.source.execute("update bill set note = 'seen'")
    pipeline.sync()


def test_a_lake_takes_a_table_whose_stale_column_is_omitted_or_cannot_be_tested(lab: Lab) -> None:
    lake = lab.lake(Kind.MERGE, lab.source(14))
    lake.source.execute("""
        create function one() returns int immutable language sql as 'select 1';
        create function next(int) returns int immutable language sql as 'select $1 + one()';
        create table bill (id int primary key, later int generated always as (next(id)) stored,
            net int generated always as (id / 3.0) stored);
        insert into bill values (1);
        alter table bill alter net type numeric;
    """)
    lake.config["source"]["columns"] = {"public.bill.net": "omit"}
    lake.once().assert_done()
    assert lake.rows("bill") == [{"id": 1, "later": 2}]


def test_values_that_are_alike_raise_no_alarm(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.source(14, "encoding 'SQL_ASCII' locale 'C' template template0"))
    pipeline.source.execute(r"""
        create collation own from "C";
        create table square (id int primary key, side numeric, name text collate own, own_tableoid int,
            area numeric generated always as (side ^ 2) stored,
            sign text collate own generated always as (md5(name) || own_tableoid) stored);
        insert into square values (1, 1.5, 'a', 1), (2, 1e10, E'\x81', 2);
    """)
    pipeline.once().assert_done()
    pipeline.command("resync", "public.square").assert_done()
    pipeline.command("verify").assert_done()
