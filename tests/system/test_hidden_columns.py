"""What `source.columns` hides stays hidden, wherever its rows go in the source."""

import pytest

from tests.system.support.database import Database
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.waiting import wait_until
from tests.system.test_columns import PERSON, SECRET, hashed, set_rules

PEOPLE = """
    create table people (like person including all) partition by range (id);
    alter table people attach partition person for values from (0) to (10);
"""


def hiding(pipeline: Pipeline, tables: str = PERSON, rule: str = "person.ssn") -> Pipeline:
    pipeline.source.execute(tables)
    set_rules(pipeline, {rule: "hash", "*.email": "omit"})
    return pipeline


def assert_hashed(pipeline: Pipeline, table: str, column: str = "ssn") -> None:
    pipeline.once().assert_done()
    assert pipeline.target.value(f"select {column} from {table} where id = 1") == hashed(f"{SECRET} ssn")
    assert SECRET not in pipeline.target.dump()


def test_a_table_that_inherits_a_column_inherits_its_rule(pipeline: Pipeline) -> None:
    hiding(pipeline).source.execute("""
        create table other (code int);
        create table clerk (primary key (id)) inherits (other, person);
        create table boss (primary key (id)) inherits (clerk);
        alter table other replica identity full;
        insert into boss (id, ssn) select id, ssn from only person;
    """)
    assert_hashed(pipeline, "boss")


def test_a_child_that_is_not_chosen_is_named(pipeline: Pipeline) -> None:
    pipeline.source.execute(PERSON + "create table clerk (primary key (id)) inherits (person)")
    pipeline.config["source"]["tables"] = ["public.person"]
    assert "lacks the rows of public.clerk" in pipeline.command("check").output
    pipeline.config["source"]["exclude"] = ["public.clerk"]
    assert "public.clerk" not in pipeline.command("check").output


@pytest.mark.parametrize("runs", [False, True])
def test_a_new_table_takes_the_rule_of_one_that_is_attached_to_it(pipeline: Pipeline, runs: bool) -> None:
    assert_hashed(hiding(pipeline), "person")
    instance = pipeline.stream() if runs else None
    pipeline.source.execute(PEOPLE)
    if instance:
        wait_until(lambda: "rows of public.people" in instance.log(), "the new table is copied")
        instance.stop()
    assert_hashed(pipeline, "people")


@pytest.mark.parametrize(
    ("table", "join"),
    [
        ("partition by range (id)", "alter table people attach partition person for values from (0) to (10)"),
        ("", "alter table people inherit person; insert into people select * from only person"),
    ],
)
def test_a_table_that_streams_takes_over_a_rule_at_once(pipeline: Pipeline, table: str, join: str) -> None:
    hiding(pipeline, f"{PERSON} create table people (like person including all) {table}")
    instance = pipeline.stream()
    pipeline.source.execute(join)
    wait_until(lambda: pipeline.target.column("select ssn from people"), "the row arrives")
    assert pipeline.target.column("select ssn from people where id = 1") == [hashed(f"{SECRET} ssn")]
    instance.stop()
    assert_hashed(pipeline, "people")


def test_a_table_that_streams_is_blocked_by_a_rule_that_it_cannot_take_over(pipeline: Pipeline) -> None:
    hiding(pipeline, PERSON + "create table people (like person including all) partition by range (id)")
    pipeline.source.execute("alter table people rename ssn to tax_id")
    instance = pipeline.stream()
    pipeline.source.execute("""
        alter table person rename ssn to tax_id;
        alter table people attach partition person for values from (0) to (10);
    """)
    wait_until(lambda: "applied to a partition of public.people" in instance.log(), "the table is blocked")
    instance.stop()
    set_rules(pipeline, {"people.tax_id": "hash", "*.email": "omit"})
    assert_hashed(pipeline, "people", "tax_id")


def test_an_excluded_partition_keeps_its_tables_rule(pipeline: Pipeline) -> None:
    hiding(pipeline, PERSON + PEOPLE, "people.ssn").config["source"]["exclude"] = ["public.person"]
    pipeline.source.execute("create table rest partition of people default")
    pipeline.once().assert_done()
    pipeline.source.execute(
        "alter table people detach partition person; alter table person rename to archive"
    )
    assert_hashed(pipeline, "archive")


def test_a_wider_pattern_keeps_a_renamed_column(pipeline: Pipeline) -> None:
    assert_hashed(hiding(pipeline), "person")
    pipeline.source.execute("alter table person rename ssn to tax_id")
    set_rules(pipeline, {"*.ssn": "hash", "*.email": "omit"})
    assert_hashed(pipeline, "person", "tax_id")
    set_rules(pipeline, {"*.email": "omit"})
    assert "tax_id of public.person now arrives as it is" in pipeline.once().output


def restore(lab: Lab, pipeline: Pipeline) -> Database:
    restored = lab.private_database()
    restored.psql(pipeline.source.dump())
    for name in restored.publications():
        restored.execute(f"drop publication {name}")
    pipeline.config["source"]["url"] = restored.url
    return restored


def test_a_restored_source_has_only_a_renamed_column_suspected(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.private_database())
    pipeline.source.execute(PERSON)
    set_rules(pipeline, {"*.ssn": "omit", "*.email": "omit"})
    pipeline.once().assert_done()
    restore(lab, pipeline).execute("alter table person rename email to mail")
    pipeline.command("resync", "--all")
    pipeline.once().assert_refused("The new column mail")
    assert SECRET not in pipeline.target.dump()
    set_rules(pipeline, {"*.mail": "omit", "*.email": "omit"})
    pipeline.once().assert_done()
    assert pipeline.target.value("select ssn from person where id = 1") == f"{SECRET} ssn"


@pytest.mark.parametrize("step", ["restore", "detach", "inherit"])
def test_a_suspicion_goes_where_its_column_does(lab: Lab, step: str) -> None:
    pipeline = lab.pipeline(lab.private_database())
    partitioned = (
        """partition by range (id); create table part partition of person for values from (0) to (9)"""
    )
    pipeline.source.execute(f"""
        create table person (id int primary key, ssn text) {partitioned if step == "detach" else ""};
        insert into person values (1, '{SECRET}')
    """)
    set_rules(pipeline, {"*.ssn": "omit"})
    pipeline.once().assert_done()
    pipeline.source = restore(lab, pipeline)
    pipeline.source.execute("alter table person rename ssn to tax")
    pipeline.command("resync", "--all")
    pipeline.once().assert_refused("The new column tax of public.person")
    if step == "restore":
        restore(lab, pipeline)
        pipeline.command("resync", "--all")
    elif step == "detach":
        pipeline.source.execute("alter table person detach partition part")
    else:
        pipeline.source.execute(
            f"create table part (primary key (id)) inherits (person); insert into part values (2, '{SECRET}')"
        )
    pipeline.once().assert_refused(
        f"The new column tax of public.{'person' if step == 'restore' else 'part'}"
    )
    assert SECRET not in pipeline.target.dump()


def test_rules_go_by_the_last_names_in_a_restored_source(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.private_database())
    pipeline.source.execute(f"""
        create table person (id int primary key, gone int, ssn text, name text); alter table person drop gone;
        insert into person values (1, '{SECRET} ssn', 'shown');
    """)
    set_rules(pipeline, {"person.ssn": "hash"})
    assert_hashed(pipeline, "person")
    pipeline.source.execute("alter table person rename ssn to tax_id; alter table person rename to client")
    assert_hashed(pipeline, "client", "tax_id")
    restored = restore(lab, pipeline)
    assert len({each.value("select 'client'::regclass::oid") for each in (pipeline.source, restored)}) == 1
    pipeline.command("resync", "--all").assert_done()
    assert_hashed(pipeline, "client", "tax_id")
    assert pipeline.target.value("select name from client") == "shown"


def test_a_generated_column_needs_a_rule_if_it_reads_a_hidden_one(pipeline: Pipeline) -> None:
    hiding(pipeline).source.execute(
        "alter table person add plain text generated always as (lower(ssn)) stored"
    )
    pipeline.once().assert_refused("generated column plain", "public.person.ssn")
    set_rules(pipeline, {"person.ssn": "hash", "*.email": "omit", "person.plain": "omit"})
    assert_hashed(pipeline, "person")


def test_a_mistyped_column_is_named_under_a_pattern_of_tables(pipeline: Pipeline) -> None:
    assert (
        "public.per*.SSN of source.columns names no column"
        in hiding(pipeline, rule="per*.SSN").command("check").output
    )


def test_a_new_hash_leaves_no_value_in_the_statistics(pipeline: Pipeline) -> None:
    pipeline.source.execute(PERSON + "update person set ssn = (select max(ssn) from person)")
    pipeline.sync()
    pipeline.target.execute("analyze person")
    statistics = "select most_common_vals::text from pg_stats where tablename = 'person' and attname = 'ssn'"
    assert SECRET in pipeline.target.value(statistics)
    set_rules(pipeline, {"person.ssn": "hash"})
    pipeline.once().assert_done()
    assert SECRET not in pipeline.target.value(statistics)


def test_the_types_of_an_omitted_column_are_not_needed(pipeline: Pipeline) -> None:
    pipeline.source.execute(f"""
        create extension hstore; create type illness as enum ('{SECRET}');
        create type mood as enum ('fine'); create type pair as (first mood, second int);
        create extension citext; create type words as range (subtype = citext);
        create type moods as range (subtype = mood, multirange_type_name = spells);
        create table visit (id int primary key, tags hstore, found illness, kept pair[],
            span words, lately spells);
    """)
    set_rules(pipeline, {"visit.tags": "omit", "visit.found": "hash", "visit.span": "omit"})
    pipeline.once().assert_done()
    assert SECRET not in pipeline.target.dump()


def test_a_child_keeps_its_own_rules_and_takes_only_those_that_hide(pipeline: Pipeline) -> None:
    pipeline.source.execute(
        PERSON
        + """
        create table clerk (primary key (id)) inherits (person); insert into clerk select * from only person;
    """
    )
    rules = {
        "clerk.ssn": "omit",
        "person.ssn": "hash",
        "person.email": "omit",
        "person.n": "text",
        "clerk*.id": "text",
    }
    set_rules(pipeline, rules)
    for _ in range(2):
        assert_hashed(pipeline, "person")
    assert pipeline.target.rows("table clerk order by id") == [("1", 0), ("2", 0)]
    pipeline.config["source"]["exclude"] = ["public.clerk"]
    pipeline.source.execute(
        "alter table person drop email; create table boss (primary key (id)) inherits (person)"
    )
    assert_hashed(pipeline, "person")
    assert pipeline.target.column("select id from person order by id") == [1, 2]


def test_a_table_is_blocked_if_the_hidden_column_of_its_partition_was_renamed(pipeline: Pipeline) -> None:
    assert_hashed(hiding(pipeline), "person")
    pipeline.source.execute("alter table person rename ssn to tax_id;" + PEOPLE)
    pipeline.once().assert_refused("public.person.ssn", "public.people")
    set_rules(pipeline, {"people.tax_id": "hash", "*.email": "omit"})
    assert_hashed(pipeline, "people", "tax_id")
