"""What can be changed in place causes no copy, and a log keeps its past through every change."""

import pytest

from tests.system.support.fleet import POSTGRES, Fleet
from tests.system.support.instance import tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM, OTHER, large

COLUMNS = "n int, short varchar(4), price numeric(6,2), body text"
KEYED = f"create table {{t}} (id int primary key, {COLUMNS})"
KEYLESS = f"create table {{t}} (id int, {COLUMNS}); alter table {{t}} replica identity full"
PARTITIONED = f"""
    {KEYED} partition by range (id);
    create table {{t}}_low partition of {{t}} for values from (0) to (2);
    create table {{t}}_high partition of {{t}} default
"""
FIRST_ROWS = f"""
    insert into {{t}} (id, n, short, price, body)
    values (1, 1, 'a', 1.5, {large("a")}), (2, 2, 'b', 'NaN', 'two'), (3, 3, null, null, null)
"""
ROWS_BEFORE = "insert into {t} (id, n, short, price) values (4, 4, 'd', 4); update {t} set n = 10 where n = 1"
ROWS_AFTER = "update {t} set n = 11 where n = 10; delete from {t} where n = 3; insert into {t} values (5, 5)"
FILLER = "select pg_logical_emit_message(true, 'filler', repeat('x', 70000))"
ADD = "alter table {t} add more text not null default 'old'; alter table {t} alter more set default 'new'"
DROP = "alter table {t} drop short"

# By the name of its table: how that is made, and the change.
CHANGES = {
    "add_null": (KEYED, "alter table {t} add more int"),
    "add_default": (KEYED, ADD),
    "add_rescued_default": (KEYED, "alter table {t} add more date default 'infinity'"),
    "add_to_keyless": (KEYLESS, ADD),
    "add_to_partitioned": (PARTITIONED, ADD),
    "drop_one": (KEYED, DROP),
    "drop_from_keyless": (KEYLESS, DROP),
    "rename_key_and_rescued": (
        KEYED,
        "alter table {t} rename id to code; alter table {t} rename price to cost",
    ),
    "swap": (
        KEYED,
        "alter table {t} rename short to x; alter table {t} rename body to short;"
        " alter table {t} rename x to body",
    ),
    "widen": (KEYED, "alter table {t} alter short type text, alter price type numeric(20,2)"),
    "widen_past_decimals": (KEYLESS, "alter table {t} alter price type numeric"),
    "streamed": (
        KEYED,
        f"update {{t}} set n = 20 where n = 2; {FILLER}; {ADD};"
        f" update {{t}} set n = 21 where n = 20; {FILLER}",
    ),
}


@pytest.mark.parametrize(
    ("way", "kinds"),
    [
        ("while down", [Kind.MERGE, Kind.ICEBERG3_APPEND, Kind.PARQUET]),
        ("live", [Kind.ICEBERG2_MERGE, Kind.APPEND]),
    ],
    ids=["while down", "live"],
)
def test_columns_are_changed_in_place(lab: Lab, way: str, kinds: list[Kind], full: bool) -> None:
    fleet = Fleet(lab, lab.source(), [POSTGRES, *(Kind if full else kinds)])
    source = fleet.source
    source.execute(f"alter database {source.name} set logical_decoding_work_mem = '64kB'")
    source.execute(";".join(f"{made}; {FIRST_ROWS}".format(t=name) for name, (made, _) in CHANGES.items()))
    fleet.sync()
    if way == "live":
        fleet.stream()
    with source.connect() as connection:
        for name, (_, change) in CHANGES.items():
            for transaction in (ROWS_BEFORE, change, ROWS_AFTER):
                connection.execute(transaction.format(t=name))
    fleet.wait_equal()
    fleet.stop()
    fleet.sync()

    copied = {}
    for target, pipeline in fleet.pipelines.items():
        tables = tables_of(pipeline.status())
        for name in CHANGES:
            table = tables[f"public.{name}"]
            if table["copies"] != 1 or "was changed in place" not in table["last_change"]:
                copied[target, name] = table["last_change"]
    assert copied == {}


def test_a_new_label_causes_no_copy(lab: Lab) -> None:
    fleet = Fleet(lab, lab.source(), [POSTGRES, Kind.MERGE, Kind.ICEBERG2_APPEND])
    fleet.source.execute("""
        create type mood as enum ('old'); create table feeling (id int primary key, mood mood, moods mood[]);
        insert into feeling values (1, 'old', '{old}');
    """)
    fleet.sync()
    fleet.source.psql(
        "alter type mood add value 'new' before 'old'; insert into feeling values (2, 'new', '{new}')"
    )
    fleet.sync()
    assert fleet.copies() == {target: {"public.feeling": 1} for target in fleet.pipelines}


def test_each_change_and_each_copy_is_reported_with_its_reason(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.source.execute("alter table item rename note to remark")
    news = "public.item was changed in place: renamed note to remark"
    assert news in pipeline.once().stderr
    assert news in pipeline.table("public.item")["last_change"]
    assert news in pipeline.command("status").stdout

    pipeline.source.execute("alter table item alter remark type int using length(remark)")
    assert "remark changed its type" in pipeline.once().stderr
    table = pipeline.table("public.item")
    assert table["copies"] == 2
    assert "remark changed its type" in table["last_change"]


def log_of(lake: Lake, *columns: str) -> list[tuple]:
    rows = sorted(lake.rows("item"), key=lambda row: (row["_tc_lsn"], row["_tc_seq"]))
    return [(row["_tc_op"], *(row[name] for name in columns)) for row in rows]


@pytest.mark.parametrize("kind", [Kind.APPEND, Kind.ICEBERG2_APPEND, Kind.PARQUET])
def test_a_log_keeps_a_dropped_column_and_gives_a_retyped_one_successors(lab: Lab, kind: Kind) -> None:
    lake = lab.lake(kind)
    for step in (
        "create table item (id int primary key, gone text, v text); insert into item values (1, 'g', '1')",
        "alter table item drop gone; update item set v = '2'",
        "alter table item alter v type int using v::int + 1",
        "alter table item alter v type boolean using v = 3",
        "alter table item alter v type int using 4",
    ):
        lake.source.execute(step)
        lake.once().assert_done()
    truncate = ("truncate", None, None, None, None)
    assert log_of(lake, "gone", "v", "v_2", "v_3") == [
        truncate,
        ("snapshot", "g", "1", None, None),
        ("update", None, "2", None, None),
        truncate,
        ("snapshot", None, None, 3, None),
        truncate,
        ("snapshot", None, None, None, True),
        truncate,
        ("snapshot", None, None, 4, None),
    ]


@pytest.mark.parametrize("kind", [Kind.APPEND, Kind.ICEBERG3_APPEND])
def test_a_log_renames_a_column_in_its_past_too(lab: Lab, kind: Kind) -> None:
    lake = lab.lake(kind)
    lake.source.execute("create table item (id int primary key, old text); insert into item values (1, 'a')")
    lake.sync()
    lake.source.psql(
        "update item set old = 'b'; alter table item rename old to new; update item set new = 'c'"
    )
    lake.sync()
    assert log_of(lake, "new") == [("truncate", None), ("snapshot", "a"), ("update", "b"), ("update", "c")]


def test_a_table_of_the_users_is_altered_in_place_but_never_made_anew(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.target.execute(
        "create table item (id int primary key, note text); create index mine on item (note)"
    )
    pipeline.sync()
    pipeline.source.execute("""
        alter table item rename note to remark; alter table item add n int default 7;
        insert into item values (4)
    """)
    pipeline.sync()
    pipeline.assert_copied_once()
    assert "(remark)" in pipeline.target.value("select pg_get_indexdef('mine'::regclass)")

    before = pipeline.target.rows("select * from item order by id")
    pipeline.source.execute(
        "alter table item alter n drop default, alter n type date using '2024-01-01';"
        " insert into other values (2)"
    )
    pipeline.once().assert_refused("public.item")
    assert pipeline.table("public.item")["state"] == "blocked"
    assert pipeline.target.rows("select * from item order by id") == before
    pipeline.assert_equal(["public.other"])

    pipeline.target.execute("alter table item alter n drop default, alter n type date using null")
    pipeline.sync()


TYPES = """
    create type mood as enum ('old'); create domain moods as mood[]; create type wrapped as (mood mood);
    create type pair as (a int, b int); create type side as enum ('left', 'right');
"""
RENAME = "alter type mood rename value 'typo' to 'new'"
# The table's last column, and DDL that changes a value after it was written.
UNSEEN = {
    "label": ("mood", f"alter type mood add value 'typo'; update t set v = 'typo'; {RENAME}"),
    "reused label": (
        "mood",
        f"""alter type mood add value 'typo'; update t set v = 'typo'; {RENAME};
        alter type mood add value 'typo'""",
    ),
    "label in an array": (
        "moods",
        f"alter type mood add value 'typo'; update t set v = '[0:1][1:1]={{{{old}},{{typo}}}}'; {RENAME}",
    ),
    "label in a composite": (
        "wrapped",
        f"alter type mood add value 'typo'; update t set v = '(typo)'; {RENAME}",
    ),
    "labels of a new column": (
        "int",
        """alter table t add w side; update t set w = 'left'; alter type side rename value 'left' to 'other';
        alter type side rename value 'right' to 'left'; alter type side rename value 'other' to 'right'""",
    ),
    "label of a new column, in one transaction": (
        "int",
        """begin; alter table t add w side; update t set w = 'left';
        alter type side rename value 'left' to 'other'; alter type side add value 'left'; commit""",
    ),
    "only label in a new composite column": (
        "int",
        "alter table t add w wrapped; update t set w = '(old)'; alter type mood rename value 'old' to 'new'",
    ),
    "attribute of a new column": (
        "int",
        """alter table t add w pair; update t set w = '(1,2)';
        alter type pair drop attribute b, add attribute b int""",
    ),
}


@pytest.mark.parametrize("runs", [False, True], ids=["stopped", "running"])
@pytest.mark.parametrize("case", UNSEEN)
def test_a_type_that_is_used_and_altered_between_two_readings_is_followed(
    lab: Lab, case: str, runs: bool
) -> None:
    column, change = UNSEEN[case]
    fleet = Fleet(lab, lab.source(), [POSTGRES, Kind.MERGE])
    fleet.source.execute(f"{TYPES} create table t (id int primary key, v {column}); insert into t values (1)")
    fleet.sync()
    if runs:
        fleet.stream()
    fleet.source.psql(change)
    if runs:
        fleet.wait_equal()
    else:
        fleet.sync()


@pytest.mark.parametrize("runs", [False, True], ids=["stopped", "running"])
def test_new_types_and_labels_that_are_simply_used_cause_no_copy(lab: Lab, runs: bool) -> None:
    fleet = Fleet(lab, lab.source(), [POSTGRES, Kind.MERGE])
    fleet.source.execute(f"{TYPES} create table t (id int primary key, v moods); insert into t values (1)")
    fleet.sync()
    if runs:
        fleet.stream()
    fleet.source.psql(r"""
        insert into t values (2, '{}');
        alter type mood add value 'a "b", {c}\';
        alter type mood add value 'NULL'; alter type mood add value '';
        update t set v = array[['a "b", {c}\', null], ['NULL', '']]::mood[] where id = 1;
        create type late as enum ('x'); alter type late add value 'y'; create type both_ as (l side, n int);
        alter table t add l late default 'y', add b both_;
        insert into t values (3, '{old}', 'x', '(left,1)');
        begin; savepoint s; create type inner_ as enum ('i'); release s;
        alter table t add i inner_; update t set i = 'i'; commit;
    """)
    if runs:
        fleet.wait_equal()
        fleet.stop()
    fleet.sync()
    assert fleet.copies() == {target: {"public.t": 1} for target in fleet.pipelines}
