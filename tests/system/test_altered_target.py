"""What users do to a PostgreSQL target's tables changes no row without a word."""

import pytest

from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.waiting import wait_until

TRIGGER = """
    create function spoil() returns trigger language plpgsql as 'begin new.price = 0; return new; end';
    create trigger spoil before insert on bill for each row execute function spoil();
"""
EVENTS = """
    create table event (id int primary key) partition by range (id);
    create table early partition of event for values from (0) to (10);
    create table late partition of event for values from (10) to (20);
"""


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("alter table bill alter price type numeric(10,1)", "may not hold every value"),
        (TRIGGER + "alter table bill enable always trigger spoil", "enabled ALWAYS"),
        (TRIGGER, "may not keep them from firing"),
        ("alter table bill set unlogged", "unlogged"),
        ("alter table bill rename to old; create table bill (like old including all)", "is gone"),
        ("grant select on bill to public", None),
    ],
)
def test_a_table_is_altered_during_a_run(pipeline: Pipeline, change: str, cause: str | None) -> None:
    role = pipeline.target.create_role()
    pipeline.target.execute(f"""
        grant create on database {pipeline.target.name} to {role}; grant all on schema public to {role};
        alter default privileges grant all on tables to {role};
    """)
    pipeline.log_in_as("target", role)
    pipeline.source.execute("create table bill (id int primary key, price numeric(10,4))")
    instance = pipeline.stream()
    pipeline.source.execute("insert into bill values (1, 1)")
    pipeline.wait_equal(instance)
    pipeline.target.execute(change)
    pipeline.source.execute("insert into bill values (2, 1.2345)")
    if cause:
        wait_until(lambda: cause in instance.log(), "the change is noticed")
        assert pipeline.target.value("select count(*) from bill where id = 2 and price <> 1.2345") == 0
    else:
        pipeline.wait_equal(instance)
        pipeline.assert_copied_once()


def test_a_detached_partition_is_not_copied_into_its_former_table(pipeline: Pipeline) -> None:
    pipeline.source.execute(EVENTS + "insert into event values (1), (11)")
    pipeline.target.execute(EVENTS)
    pipeline.once().assert_done()
    pipeline.source.execute("alter table event detach partition early")
    pipeline.once().assert_refused("public.early", "Detach that partition")
    assert pipeline.target.column("table event") == [11]
    pipeline.target.execute("alter table event detach partition early")
    pipeline.once().assert_done()
    assert pipeline.target.column("table early") == [1]


@pytest.mark.parametrize(
    "steps",
    [
        ["rename a to c", "rename b to a", "rename c to b"],
        ["rename a to c", "add a text"],
        ["drop a", "add a text"],
    ],
    ids=["swap", "rename and add", "drop and add"],
)
@pytest.mark.parametrize("runs_between", [False, True])
def test_a_schema_change_leaves_a_copy_that_inherits_as_it_is(
    pipeline: Pipeline, steps: list[str], runs_between: bool
) -> None:
    animal = "create table animal (id int primary key, a text, b text);"
    pipeline.source.execute(f"""
        {animal} create table dog (like animal including all);
        insert into animal values (1, 'a', 'b'); insert into dog values (2, 'c', 'd');
    """)
    pipeline.target.execute(animal + "create table dog (primary key (id)) inherits (animal)")
    pipeline.sync()
    for step in steps:
        if runs_between:
            pipeline.once()
        pipeline.source.execute(f"alter table animal {step}")
    pipeline.once().assert_done()
    for rows in ("select id, a, b from dog", "select id, a, b from only animal"):
        assert pipeline.target.rows(rows) == pipeline.source.rows(rows)


@pytest.mark.parametrize(
    ("steps", "is_blocked"),
    [("rename a to c; rename b to a; rename c to b", False), ("rename a to c; add a text", True)],
)
def test_a_rename_leaves_an_heir_under_another_state_schema_as_it_is(
    lab: Lab, pipeline: Pipeline, steps: str, is_blocked: bool
) -> None:
    second = lab.pipeline(target=pipeline.target)
    second.config["target"]["state_schema"] = "second"
    table = "create table {0} (id int primary key, a text, b text); insert into {0} values (1, 'a', 'b')"
    pipeline.source.execute(table.format("animal"))
    second.source.execute(table.format("dog"))
    pipeline.target.execute("""
        create table animal (id int primary key, a text, b text);
        create table dog (primary key (id)) inherits (animal)
    """)
    pipeline.once().assert_done()
    second.once().assert_done()
    for step in steps.split("; "):
        pipeline.source.execute(f"alter table animal {step}")
    if is_blocked:
        pipeline.once().assert_refused("another state schema", "is missing")
        pipeline.target.execute("alter table animal add c text")
    pipeline.once().assert_done()
    second.once().assert_done()
    for each, name in ((pipeline, "animal"), (second, "dog")):
        rows = f"select id, a, b from only {name}"
        assert each.target.rows(rows) == each.source.rows(rows)


@pytest.mark.parametrize("is_beside_another_state", [False, True])
def test_a_rename_in_a_table_of_ours_that_the_user_inherits_from(
    lab: Lab, pipeline: Pipeline, is_beside_another_state: bool
) -> None:
    pipeline.source.execute(
        "create table animal (id int primary key, a text); insert into animal values (1, 'a')"
    )
    pipeline.sync()
    pipeline.target.execute("create table dog () inherits (animal); insert into dog values (2, 'c')")
    if is_beside_another_state:
        second = lab.pipeline(target=pipeline.target)
        second.config["target"]["state_schema"] = "second"
        second.source.execute("create table other (id int primary key)")
        second.once().assert_done()
    pipeline.source.execute("alter table animal rename a to b")
    if is_beside_another_state:
        pipeline.once().assert_refused("another state schema", "depend")
        pipeline.target.execute("alter table dog no inherit animal")
    pipeline.once().assert_done()
    assert pipeline.target.rows("select id, b from only animal") == [(1, "a")]
    assert pipeline.target.column(f"select {'a' if is_beside_another_state else 'b'} from dog") == ["c"]


def test_a_rename_is_followed_where_both_sides_inherit(pipeline: Pipeline) -> None:
    for side in (pipeline.source, pipeline.target):
        side.execute("create table animal (id int primary key, a text)")
        side.execute("create table dog (primary key (id)) inherits (animal)")
    pipeline.source.execute("insert into animal values (1, 'a'); insert into dog values (2, 'c')")
    pipeline.sync()
    pipeline.source.execute(
        "insert into dog values (3, 'd'); alter table animal rename a to b; update animal set b = b || id"
    )
    pipeline.once().assert_done()
    rows = "select tableoid::regclass::text, id, b from animal order by id"
    assert pipeline.target.rows(rows) == pipeline.source.rows(rows)


def test_an_unlogged_partition_is_refused(pipeline: Pipeline) -> None:
    pipeline.source.execute(EVENTS)
    pipeline.target.execute(EVENTS + "alter table late set unlogged")
    pipeline.once().assert_refused("public.event", "unlogged or foreign partition")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("alter table late set unlogged", "unlogged or foreign partition"),
        (TRIGGER.replace("bill", "late") + "alter table late enable always trigger spoil", "enabled ALWAYS"),
        ("alter table late alter twice set expression as (id * 3)", "an expression of its own"),
        ("create table rest partition of event default", None),
    ],
)
def test_a_partition_is_altered_during_a_run(lab: Lab, change: str, cause: str | None) -> None:
    pipeline = lab.pipeline(lab.source(14))
    events = EVENTS.replace("key)", "key, price int, twice int generated always as (id * 2) stored)")
    pipeline.source.execute(events)
    pipeline.target.execute(events)
    instance = pipeline.stream()
    pipeline.source.execute("insert into event values (1, 1)")
    pipeline.wait_equal(instance)
    pipeline.target.execute(change)
    pipeline.source.execute("insert into event values (11, 1)")
    if cause:
        wait_until(lambda: cause in instance.log(), "the change is noticed")
        assert pipeline.target.rows("table late") == []
    else:
        pipeline.wait_equal(instance)
        pipeline.assert_copied_once()


def test_a_locked_partition_holds_up_no_insert_into_another(pipeline: Pipeline) -> None:
    pipeline.source.execute(EVENTS)
    pipeline.target.execute(EVENTS)
    instance = pipeline.stream()
    pipeline.source.execute("insert into event values (11)")
    pipeline.wait_equal(instance)
    with pipeline.target.connect() as other, other.transaction():
        other.execute("lock table early")
        pipeline.source.execute("insert into event values (12)")
        wait_until(lambda: pipeline.target.column("table late") == [11, 12], "the row arrives")


def test_a_claim_that_a_restore_has_moved_blocks_no_other_table(pipeline: Pipeline) -> None:
    pipeline.source.execute("create table gone (id int primary key); create table kept (id int primary key)")
    pipeline.sync()
    pipeline.source.execute("drop table gone")
    pipeline.once().assert_done()
    # As when the OID of a dropped table is given to another.
    pipeline.target.execute("""
        drop table gone; update twincommit.tables set relation = 'kept' where source_table = 'gone';
        update twincommit.tables set reason = reason where source_table = 'kept';
    """)
    pipeline.command("resync", "public.kept").assert_done()


@pytest.mark.parametrize(
    ("change", "cause"),
    [("set expression as (id * 3)", "another expression"), ("drop expression", "is not generated")],
)
def test_a_generated_column_is_altered_during_a_run(lab: Lab, change: str, cause: str) -> None:
    pipeline = lab.pipeline(lab.source(14))
    pipeline.source.execute(
        "create table bill (id int primary key, twice int generated always as (id * 2) stored)"
    )
    instance = pipeline.stream()
    pipeline.source.execute("insert into bill values (0)")
    pipeline.wait_equal(instance)
    pipeline.target.execute(f"alter table bill alter twice {change}")
    pipeline.source.execute("insert into bill values (5)")
    wait_until(lambda: cause in instance.log(), "the change is noticed")
    assert pipeline.target.rows("table bill") == [(0, 0)]


def test_the_lag_rises_while_a_reader_holds_up_a_schema_change(pipeline: Pipeline) -> None:
    pipeline.source.execute("create table bill (id int primary key)")
    instance = pipeline.stream()
    wait_until(lambda: instance.status()["lag_seconds"] == 0, "it has caught up")
    with pipeline.target.connect() as reader, reader.transaction():
        reader.execute("table bill")
        pipeline.source.execute("alter table bill add note text")
        wait_until(lambda: instance.status()["lag_seconds"] > 1, "the lag shows")
    wait_until(lambda: instance.status()["lag_seconds"] == 0, "it has caught up again")
