"""`source.columns` leaves columns out, hashes them or gives them another type."""

import hmac
import json
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from psycopg.rows import dict_row

from tests.system.support.fleet import POSTGRES
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.lake_content import LOG_COLUMNS, RESCUED, Row
from tests.system.support.pipeline import AnyPipeline, Pipeline
from tests.system.support.tables import BIG, ITEM, OTHER, big_rows, large
from tests.system.support.waiting import wait_until

KEY = "hash-key-51c07e"
SECRET = "clear-9be2d4"
PERSON = f"""
    create table person (id int primary key, ssn text, email text, n int);
    insert into person values (1, '{SECRET} ssn', '{SECRET} one', 0), (2, null, null, 0);
"""
HIDDEN = {"person.ssn": "omit", "person.email": "hash"}
MIRRORS = [POSTGRES, Kind.MERGE, Kind.ICEBERG2_MERGE]
TARGETS = [*MIRRORS, Kind.ICEBERG3_APPEND, Kind.PARQUET]


def hashed(value: str | bytes, key: str = KEY) -> str:
    return hmac.new(key.encode(), value.encode() if isinstance(value, str) else value, "sha256").hexdigest()


def set_rules(pipeline: AnyPipeline, rules: dict[str, str]) -> None:
    pipeline.config["source"] |= {"columns": {f"public.{name}": rule for name, rule in rules.items()}}
    pipeline.config["source"]["hash_key"] = KEY
    if not rules:
        del pipeline.config["source"]["columns"]


def make(lab: Lab, target: str, tables: str, rules: dict[str, str]) -> AnyPipeline:
    pipeline = lab.pipeline() if target == POSTGRES else lab.lake(Kind(target))
    pipeline.source.execute(tables)
    set_rules(pipeline, rules)
    return pipeline


def stored_rows(pipeline: AnyPipeline, table: str) -> list[Row]:
    if isinstance(pipeline, Lake):
        return pipeline.rows(table)
    assert isinstance(pipeline, Pipeline)
    with pipeline.target.connect() as connection:
        return connection.cursor(row_factory=dict_row).execute(f"table {table}").fetchall()


def rows(pipeline: AnyPipeline, table: str = "person") -> list[Row]:
    """The current rows by `id`, which must be unique. Only a row that has rescued values has RESCUED."""
    held = stored_rows(pipeline, table)
    if isinstance(pipeline, Lake) and pipeline.kind.is_log:
        latest: dict[object, Row] = {}
        for row in sorted(held, key=lambda row: (row["_tc_lsn"], row["_tc_seq"])):
            if row["_tc_op"] == "truncate":
                latest.clear()
            else:
                latest[row["id"]] = row
        held = [row for row in latest.values() if row["_tc_op"] != "delete"]
    for row in held:
        if rescued := row.pop(RESCUED, None):
            row[RESCUED] = json.loads(rescued) if isinstance(rescued, str) else rescued
    return [
        {name: value for name, value in row.items() if name not in LOG_COLUMNS}
        for row in sorted(held, key=lambda row: row["id"])
    ]


def content(path: Path) -> str:
    return str(pq.ParquetFile(path).read().to_pylist() if path.suffix == ".parquet" else path.read_bytes())


def assert_hidden(pipeline: AnyPipeline, output: str = "") -> None:
    """Searches all that the pipeline has written, the target's state and old versions included."""
    places = {
        "output": output + pipeline.command("status", "--json").output + pipeline.command("check").output
    }
    files = [path for path in pipeline.directory.rglob("*") if path.is_file() and path.suffix != ".yaml"]
    places |= {str(path): content(path) for path in files}
    if isinstance(pipeline, Pipeline):
        places["target"] = pipeline.target.dump()
    forms = [form for text in (SECRET, KEY) for form in (text, text.encode().hex())]
    assert [place for place, text in places.items() if any(form in text for form in forms)] == []


def run(pipeline: AnyPipeline, script: str = "") -> str:
    if script:
        pipeline.source.psql(script)
    outcome = pipeline.once()
    outcome.assert_done()
    return outcome.output


@pytest.mark.parametrize("target", TARGETS)
def test_hidden_values_reach_nothing(lab: Lab, target: str) -> None:
    body = f"'{SECRET}' || {large('a')}"
    pipeline = make(lab, target, PERSON + f"insert into person values (3, {body}, {body}, 0)", HIDDEN)
    output = run(pipeline)
    output += run(
        pipeline,
        f"""
        insert into person values (4, '{SECRET}', '{SECRET} é', 0), (5, '{SECRET}', '', 0);
        update person set n = 1 where id = 3; update person set ssn = '{SECRET} new' where id = 1;
        delete from person where id = 4; update person set email = '{SECRET} é' where id = 5;
        """,
    )
    assert rows(pipeline) == [
        {"id": 1, "email": hashed(f"{SECRET} one"), "n": 0},
        {"id": 2, "email": None, "n": 0},
        {"id": 3, "email": hashed(pipeline.source.value(f"select {body}")), "n": 1},
        {"id": 5, "email": hashed(f"{SECRET} é"), "n": 0},
    ]
    pipeline.assert_copied_once()
    assert_hidden(pipeline, output)


@pytest.mark.parametrize("stream", ["binary", "text"])
def test_a_hash_is_of_the_values_text_in_copy_and_stream(lab: Lab, stream: str) -> None:
    texts = {
        "bool": "t",
        "int8": "-5000000000",
        "float8": "0.1",
        "numeric(6,2)": "1.50",
        "char(3)": "a  ",
        "date": "2024-02-29",
        "timestamptz": "2024-01-01 00:00:00.5+00",
        "interval": "1 year 2 days",
        "uuid": "00000000-0000-0000-0000-0000000000ab",
        "jsonb": '{"a": 1}',
        "text[]": '{a,"b c",NULL}',
        "bytea": "\\x00ff",
    }
    names = [f"c{number}" for number in range(len(texts))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, texts, strict=True))
    values = ", ".join(f"'{text}'" for text in texts.values())
    tables = f"create table mixed (id int primary key, {columns}); insert into mixed values (1, {values});"
    if stream == "text":  # one type with no binary form is enough
        tables += "create table exotic (id int primary key, rights aclitem[])"
    pipeline = make(lab, POSTGRES, tables, {f"mixed.{name}": "hash" for name in names})
    pipeline.source.execute(f"alter database {pipeline.source.name} set timezone = 'Asia/Kathmandu'")
    run(pipeline)
    run(pipeline, f"insert into mixed values (2, {values})")
    hashes = dict(zip(names, map(hashed, (texts | {"bytea": b"\0\xff"}).values()), strict=True))
    assert rows(pipeline, "mixed") == [{"id": 1} | hashes, {"id": 2} | hashes]


@pytest.mark.parametrize("target", MIRRORS)
def test_rows_are_found_by_a_hashed_key_or_without_an_omitted_column(lab: Lab, target: str) -> None:
    pipeline = make(
        lab,
        target,
        f"""
        create table login (email text primary key, id int);
        insert into login values ('{SECRET} a', 1), ('{SECRET} b', 2), ('{SECRET} c', 3);
        create table heap (id int, ssn text, email text); alter table heap replica identity full;
        insert into heap select 1, email, '{SECRET}' from login;
        """,
        {"login.email": "hash", "heap.ssn": "omit", "heap.email": "hash"},
    )
    run(pipeline)
    output = run(
        pipeline,
        f"""
        delete from login where id = 1; update login set email = '{SECRET} d' where id = 2;
        update login set id = 4 where id = 3;
        delete from heap where ssn like '% a'; update heap set id = 2 where ssn like '% b';
        """,
    )
    assert rows(pipeline, "login") == [
        {"email": hashed(f"{SECRET} d"), "id": 2},
        {"email": hashed(f"{SECRET} c"), "id": 4},
    ]
    assert rows(pipeline, "heap") == [{"id": number, "email": hashed(SECRET)} for number in (1, 2)]
    pipeline.assert_copied_once()
    assert_hidden(pipeline, output)


def test_a_spill_file_holds_no_hidden_value(pipeline: Pipeline) -> None:
    pipeline.source.execute(
        f"{OTHER} {BIG} alter table big add ssn text default '{SECRET}', add email text default '{SECRET}'"
    )
    pipeline.source.execute(f"alter database {pipeline.source.name} set logical_decoding_work_mem = '64kB'")
    set_rules(pipeline, {"big.ssn": "omit", "big.email": "hash"})
    pipeline.config["batch"] = {"max_txn_memory_bytes": "1MiB"}
    instance = pipeline.stream()
    with pipeline.source.connect() as writer:
        writer.execute("begin;" + big_rows(5))
        pipeline.source.execute("insert into other values (2)")
        wait_until(lambda: len(rows(pipeline, "other")) == 2, "a later commit arrives")
        spilled = b"".join(path.read_bytes() for path in instance.open_files(pipeline.spill_dir))
        assert len(spilled) > 2**20
        assert SECRET.encode() not in spilled


@pytest.mark.parametrize("target", [*MIRRORS, Kind.APPEND])
def test_other_types(lab: Lab, target: str) -> None:
    def inserted(first: int) -> str:
        return f"""
            insert into sale values ({first}, 7, '{{1,2}}', 1.5), ({first + 1}, null, null, 1.005),
                ({first + 2}, -1, '{{}}', 10000), ({first + 3}, 0, null, 'NaN'),
                ({first + 4}, 0, null, 2.5000);
        """

    def expected(first: int) -> list[Row]:
        return [
            {"id": first, "n": "7", "list": "{1,2}", "total": Decimal("1.50")},
            {"id": first + 1, "n": None, "list": None, "total": None, RESCUED: {"total": "1.005"}},
            {"id": first + 2, "n": "-1", "list": "{}", "total": None, RESCUED: {"total": "10000"}},
            {"id": first + 3, "n": "0", "list": None, "total": None, RESCUED: {"total": "NaN"}},
            {"id": first + 4, "n": "0", "list": None, "total": Decimal("2.50")},
        ]

    pipeline = make(
        lab,
        target,
        "create table sale (id smallint primary key, n int, list int[], total numeric);" + inserted(1),
        {"sale.id": "bigint", "sale.n": "text", "sale.list": "text", "sale.total": "decimal(6,2)"},
    )
    run(pipeline)
    run(pipeline, inserted(11))
    assert rows(pipeline, "sale") == expected(1) + expected(11)
    run(pipeline, "delete from sale where id <> 2; update sale set total = 3")
    assert rows(pipeline, "sale") == [{"id": 2, "n": None, "list": None, "total": Decimal("3.00")}]
    pipeline.assert_copied_once()
    if isinstance(pipeline, Lake):
        schema = next(iter(pipeline.readers.values()))(pipeline.entry("sale"), "true").schema
        assert [str(schema.field(name).type) for name in ("id", "total")] == ["int64", "decimal128(6, 2)"]
    else:
        types = "select pg_typeof(id)::text, total::text from sale"
        assert pipeline.target.rows(types) == [("bigint", "3.00")]


@pytest.mark.parametrize(
    ("column", "rule"), [("id", "omit"), ("id", "decimal(6,2)"), ("note", "bigint"), ("ntoe", "omit")]
)
def test_a_rule_that_cannot_be_kept_is_refused(pipeline: Pipeline, column: str, rule: str) -> None:
    pipeline.source.execute(ITEM)
    set_rules(pipeline, {f"item.{column}": rule})
    before = pipeline.objects()
    pipeline.command("check").assert_refused("public.item", column)
    pipeline.once().assert_refused("public.item", column)
    assert pipeline.objects() == before


@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE])
def test_a_rule_for_no_column_blocks_its_table_until_there_is_one(lab: Lab, target: str) -> None:
    pipeline = make(lab, target, ITEM + OTHER, {})
    run(pipeline)
    set_rules(pipeline, {"item.email": "hash"})
    pipeline.source.execute("insert into other values (2); delete from item where id > 1")
    pipeline.once().assert_refused("public.item", "email")
    assert pipeline.table("public.item")["state"] == "blocked"
    pipeline.assert_equal(["public.other"])

    output = run(pipeline, f"alter table item add email text default '{SECRET}'")
    assert rows(pipeline, "item") == [{"id": 1, "note": "one", "email": hashed(SECRET)}]
    assert_hidden(pipeline, output)


@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE])
def test_a_hidden_column_stays_hidden_under_other_names(lab: Lab, target: str) -> None:
    pipeline = make(lab, target, PERSON + "delete from person where id = 2", HIDDEN)
    output = run(pipeline)
    for number, (change, table) in enumerate(
        [
            ("alter table person rename ssn to tax; alter table person rename email to mail", "person"),
            (f"alter table person alter mail type varchar(99) using '{SECRET}'", "person"),
            ("alter table person rename to people", "people"),
        ]
    ):
        output += run(pipeline, f"{change}; update {table} set n = {number}, mail = '{SECRET} {number}'")
        assert rows(pipeline, table) == [{"id": 1, "mail": hashed(f"{SECRET} {number}"), "n": number}]
    pipeline.command("resync", "--all").assert_done()
    assert rows(pipeline, "people") == [{"id": 1, "mail": hashed(f"{SECRET} 2"), "n": 2}]
    assert_hidden(pipeline, output)


@pytest.mark.parametrize(
    "change",
    [
        f"alter table person drop email; alter table person add email text default '{SECRET}'",
        "alter table person rename email to x; alter table person rename n to email;"
        " alter table person rename x to n",
        "alter table person rename ssn to tax; alter table person add ssn text; update person set ssn = tax",
    ],
    ids=["made anew", "swapped", "name taken over"],
)
def test_a_name_that_changes_hands_reveals_nothing(lab: Lab, change: str) -> None:
    pipeline = make(lab, POSTGRES, PERSON, HIDDEN)
    output = run(pipeline)
    output += run(
        pipeline, f"update person set id = 3 where id = 1; {change}; update person set id = 4 where id = 3"
    )
    assert [row["id"] for row in rows(pipeline)] == [2, 4]
    assert_hidden(pipeline, output)


@pytest.mark.parametrize("target", MIRRORS)
def test_edited_rules_copy_only_what_they_must(lab: Lab, target: str) -> None:
    pipeline = make(lab, target, ITEM + OTHER + "delete from item where id > 1", {})
    run(pipeline)

    def assert_after_edit(row: Row, copies: int) -> None:
        run(pipeline, "update item set note = note")
        assert rows(pipeline, "item") == [row]
        assert [pipeline.table(f"public.{name}")["copies"] for name in ("item", "other")] == [copies, 1]

    set_rules(pipeline, {"item.note": "omit"})
    assert_after_edit({"id": 1}, copies=1)
    set_rules(pipeline, {"item.note": "hash"})
    assert_after_edit({"id": 1, "note": hashed("one")}, copies=2)
    pipeline.config["source"]["hash_key"] = "another key"
    assert_after_edit({"id": 1, "note": hashed("one", "another key")}, copies=3)
    set_rules(pipeline, {})
    assert_after_edit({"id": 1, "note": "one"}, copies=4)


@pytest.mark.parametrize("runs", [False, True], ids=["stopped", "running"])
def test_a_detached_partition_hides_the_bounds_of_its_own_partitions(pipeline: Pipeline, runs: bool) -> None:
    pipeline.source.execute(f"""
        create table visit (id int, email text, primary key (id, email)) partition by range (id);
        create table low partition of visit for values from (0) to (10) partition by list (email);
        create table low_a partition of low for values in ('{SECRET}');
        create table high partition of visit for values from (10) to (20);
        insert into visit values (1, '{SECRET}');
    """)
    set_rules(pipeline, {"visit.email": "hash"})
    pipeline.once().assert_done()
    instance = pipeline.stream() if runs else None
    pipeline.source.execute("alter table visit detach partition low")
    if instance:
        instance.wait_table("public.low", "streaming")
    else:
        pipeline.once().assert_done()
    assert stored_rows(pipeline, "low") == [{"id": 1, "email": hashed(SECRET)}]
    assert SECRET not in pipeline.target.dump()


def test_a_detached_partition_keeps_its_tables_rules(pipeline: Pipeline) -> None:
    pipeline.source.execute(f"""
        create table visit (id int, ssn text, email text, primary key (id, email)) partition by list (email);
        create table visit_a partition of visit for values in ('{SECRET} a');
        create table visit_b partition of visit for values in ('{SECRET} b');
        insert into visit values (1, '{SECRET}', '{SECRET} a'), (2, '{SECRET}', '{SECRET} b');
    """)
    set_rules(pipeline, {"visit.ssn": "omit", "visit.email": "hash"})
    pipeline.once().assert_done()
    assert SECRET not in pipeline.target.dump()  # the bounds are values too
    pipeline.source.psql("alter table visit rename ssn to tax; alter table visit detach partition visit_a")
    for _ in range(2):
        pipeline.once().assert_done()
        assert stored_rows(pipeline, "visit_a") == [{"id": 1, "email": hashed(f"{SECRET} a")}]
        assert SECRET not in pipeline.target.dump()
        pipeline.source.execute("update visit_a set id = 1")
