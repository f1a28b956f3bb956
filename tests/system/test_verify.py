"""`verify` names exactly the rows in which a target differs."""

import hmac
import json
import re
import shutil
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.system.support.engines import Pyiceberg
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.pipeline import AnyPipeline, Pipeline
from tests.system.support.tables import ITEM, MANY_ITEMS, OTHER, large
from tests.system.support.verifying import (
    FINDINGS,
    POSTGRES,
    apply,
    assert_found,
    assert_verified,
    copied,
    drop_key,
    ids,
    on_targets,
    pipeline_into,
    plant_three_faults,
    results,
    tamper,
    verify,
)
from tests.system.support.waiting import wait_until
from tools.lake import data_files, query_duckdb
from tools.tamper import flip_byte

FORMATS = [Kind.MERGE, Kind.ICEBERG2_MERGE, Kind.PARQUET]


def assert_three_faults(pipeline: AnyPipeline) -> None:
    assert_found(verify(pipeline, code=1)["public.item"], differing=ids(1), missing=ids(2), extra=ids(3))


def largest_file(lake: Lake, table: str) -> Path:
    return max(data_files(lake.folder(table)), key=lambda path: pq.read_metadata(path).num_rows)


def doubling(factor: int) -> str:
    return f"create or replace function twice(int) returns int immutable return $1 * {factor};"


@pytest.mark.parametrize("key", ["primary key", ""])
@pytest.mark.parametrize("is_masked", [False, True])
def test_values_that_the_target_computes_are_compared(lab: Lab, key: str, is_masked: bool) -> None:
    pipeline = lab.pipeline(lab.source(14))
    pipeline.target.execute(doubling(2))
    if is_masked:
        pipeline.config["source"]["columns"] = {"public.made.secret": "omit", "public.made.size": "omit"}
    apply(
        pipeline,
        f"""{doubling(2)}
        create table made (id int {key}, n int, secret text, twice int generated always as (twice(n)) stored,
            size int generated always as (length(secret)) stored,
            words text[] generated always as (array[n::text, 'a "b"']) stored);
        alter table made replica identity full;
        insert into made values (1, 1, 's'), (2, null, null), (3, 0, 's'), (4, 4, 's');
        """,
    )
    assert_verified(pipeline)
    pipeline.source.execute("update made set n = 5 where id = 4; insert into made values (5, 0)")
    assert assert_verified(pipeline)["public.made"]["pending_changes"] == 2

    pipeline.target.execute(doubling(3))
    pipeline.once().assert_done()
    made = verify(pipeline, code=1)["public.made"]
    assert [row["id"] for row in made["differing"]] == ["4"]
    assert "generated column" in made["reason"]
    pipeline.command("verify", "--repair").assert_refused("the source's functions")

    pipeline.target.execute(doubling(2))
    pipeline.once().assert_done()
    assert_verified(pipeline)


def test_each_fault_is_found_alone(pipeline: Pipeline) -> None:
    names = ["changed", "emptied", "missing", "added", "doubled", "tripled", "swapped", "twin"]
    apply(pipeline, "".join(ITEM.replace("item", name) for name in names) + "update emptied set note = null")
    for name in ("doubled", "tripled", "twin"):
        drop_key(pipeline.target, name)
    pipeline.target.execute("""
        update changed set note = 'two ' where id = 2;
        update emptied set note = '' where id = 2;
        delete from missing where id = 2;
        insert into added values (-2, 'two');
        insert into doubled values (2, 'two');
        insert into tripled values (2, 'two'), (2, 'two');
        update swapped set note = case id when 1 then 'two' else 'one' end where id < 3;
        insert into twin values (2, 'another');
    """)
    tables = verify(pipeline, code=1)
    assert_found(tables["public.changed"], differing=ids(2))
    assert_found(tables["public.emptied"], differing=ids(2))
    assert_found(tables["public.missing"], missing=ids(2))
    assert_found(tables["public.added"], extra=ids(-2))
    assert_found(tables["public.doubled"], extra=ids(2))
    assert (tables["public.tripled"]["extra"], tables["public.tripled"]["extra_count"]) == (ids(2), 2)
    assert_found(tables["public.swapped"], differing=ids(1, 2))
    assert_found(tables["public.twin"], extra=ids(2))


def test_values_that_only_compare_equal_differ(pipeline: Pipeline) -> None:
    look_alikes = {
        "float8": ("0", "-0"),
        "real": ("1", "1.0000001"),
        "numeric": ("1.0", "1.00"),
        "interval": ("1 day", "24 hours"),
        "json": ('{"a":1}', '{"a": 1}'),
        "int[]": ("{1}", "[0:0]={1}"),
        "text[]": ("{NULL}", '{"NULL"}'),
        "timetz": ("12:00+00", "13:00+01"),
    }
    columns = ", ".join(f"c{n} {kind} default '{a}'" for n, (kind, (a, _)) in enumerate(look_alikes.items()))
    apply(
        pipeline,
        f"""
        create table alike (id int primary key, {columns}, a text default 'xy', b text default 'z');
        insert into alike (id) select generate_series(-2, {len(look_alikes) - 1});
        """,
    )
    for number, (_, other) in enumerate(look_alikes.values()):
        tamper(pipeline, "alike", {"id": number}, {f"c{number}": other})
    tamper(pipeline, "alike", {"id": -1}, {"a": "x", "b": "yz"})
    assert_found(verify(pipeline, code=1)["public.alike"], differing=ids(*range(-1, len(look_alikes))))


@on_targets(POSTGRES, Kind.ICEBERG3_MERGE)
def test_the_least_change_is_found_in_each_type(lab: Lab, target: str) -> None:
    changes = {
        "bool": ("true", False),
        "int2": ("1", 2),
        "int8": ("9007199254740992", 9007199254740993),
        "float8": ("0.3", 0.30000000000000004),
        "numeric(30,10)": ("1", Decimal("1.0000000001")),
        "numeric": ("1.5", "1.50"),
        "date": ("2024-02-28", date(2024, 2, 29)),
        "bytea": ("\\x00", b"\0\0"),
        "text": ("é", "e\N{COMBINING ACUTE ACCENT}"),
    }
    columns = ", ".join(f"c{n} {kind} default '{a}'" for n, (kind, (a, _)) in enumerate(changes.items()))
    pipeline = copied(
        lab,
        target,
        f"""
        create table mixed (id int primary key, {columns});
        insert into mixed (id) select generate_series(0, 99);
        """,
    )
    for number, (_, other) in enumerate(changes.values()):
        tamper(pipeline, "mixed", {"id": number}, {f"c{number}": other})
    assert_found(verify(pipeline, code=1)["public.mixed"], differing=ids(*range(len(changes))))


@on_targets(POSTGRES, Kind.MERGE, Kind.APPEND)
def test_keys_of_each_shape_are_listed(lab: Lab, target: str) -> None:
    def uuid(number: int) -> str:
        return f"00000000-0000-0000-0000-{number:012}"

    odd = 'a "b"\\\n\'é🙂'
    pipeline = copied(
        lab,
        target,
        f"""
        create table pair (note text, day date, shop int8, primary key (shop, day));
        insert into pair select 'old', date '2024-01-01' + i / 10, i % 10 from generate_series(0, 99) i;
        create table word (name text primary key, n int);
        insert into word select 'w' || i, i from generate_series(1, 99) i;
        insert into word values ($${odd}$$, 0), ('', 0);
        create table token (id uuid primary key, n int);
        insert into token select lpad(i::text, 32, '0')::uuid, i from generate_series(1, 99) i;
        create table heap (n int, note text); alter table heap replica identity full;
        insert into heap select i % 10, 'same' from generate_series(1, 100) i;
        insert into heap values (20, 'old'), (21, null), (22, 'gone');
        """,
    )
    tamper(pipeline, "pair", {"shop": 3, "day": date(2024, 1, 2)}, {"note": "new"})
    tamper(pipeline, "pair", {"shop": 4, "day": date(2024, 1, 2)}, {"shop": -4})
    tamper(pipeline, "word", {"n": 0}, {"n": -1})
    tamper(pipeline, "token", {"id": uuid(7)}, {"id": uuid(8), "n": 8})
    tamper(pipeline, "heap", {"n": 20}, {"note": "new"})
    tamper(pipeline, "heap", {"n": 21}, {"note": ""})
    tamper(pipeline, "heap", {"n": 22}, {"n": 5, "note": "same"})
    tables = verify(pipeline, code=1)
    assert_found(
        tables["public.pair"],
        differing=[{"shop": "3", "day": "2024-01-02"}],
        missing=[{"shop": "4", "day": "2024-01-02"}],
        extra=[{"shop": "-4", "day": "2024-01-02"}],
    )
    assert_found(tables["public.word"], differing=[{"name": odd}, {"name": ""}])
    assert_found(tables["public.token"], missing=[{"id": uuid(7)}], extra=[{"id": uuid(8)}])
    assert_found(
        tables["public.heap"],
        missing=[{"n": "20", "note": "old"}, {"n": "21", "note": None}, {"n": "22", "note": "gone"}],
        extra=[{"n": "20", "note": "new"}, {"n": "21", "note": ""}, {"n": "5", "note": "same"}],
    )


def test_every_row_is_counted_but_few_and_short_keys_are_listed(pipeline: Pipeline) -> None:
    heap = "create table heap (body text); alter table heap replica identity full;"
    apply(pipeline, MANY_ITEMS + heap + "insert into heap values (repeat('€', 50000))")
    pipeline.target.execute("""
        delete from item where id <= 1500; update item set note = null where id > 3000;
        insert into item select generate_series(6001, 6101); delete from heap;
    """)
    tables = verify(pipeline, code=1)
    item = tables["public.item"]
    assert [item[f"{finding}_count"] for finding in FINDINGS] == [1500, 101, 2000]
    for finding, among in zip(FINDINGS, [range(1, 1501), range(6001, 6102), range(3001, 5001)], strict=True):
        assert len({int(key["id"]) for key in item[finding]} & set(among)) == 100
    [row] = tables["public.heap"]["missing"]
    assert re.fullmatch("€{10,1000}…", row["body"])


@pytest.mark.parametrize("compatibility", ["fabric", "synapse"])
def test_a_table_for_narrower_readers(lab: Lab, compatibility: str) -> None:
    lake = lab.lake()
    lake.settings["compatibility"] = compatibility
    apply(
        lake,
        """
        create table event (id int primary key, "made at" timestamp, tags text[], sizes float8[]);
        insert into event select i, '2024-01-01 12:00:00.5', '{a,NULL,"\\""}', '{0.1,NaN,-0}'
        from generate_series(1, 100) i;
        """,
    )
    apply(lake, "update event set tags = '{{a}}', \"made at\" = 'infinity' where id = 1")
    lake.source.execute("update event set sizes = '{}' where id in (1, 2)")
    assert_verified(lake)
    if compatibility == "synapse":
        tamper(lake, "event", {"id": 3}, {"tags": '["a",null]'})
        assert_found(verify(lake, code=1)["public.event"], differing=ids(3))


def test_what_deltalake_wrote_is_found(lab: Lab) -> None:
    lake = lab.lake()
    lake.settings["compatibility"] = "synapse"  # which deltalake can write
    apply(lake, ITEM)
    apply(lake, "insert into item values (4, 'four')")
    table = DeltaTable(lake.folder("item"))
    assert table.optimize.compact()["numFilesRemoved"] == 2
    assert_verified(lake)
    table.update(new_values={"note": "onf"}, predicate="id = 1")
    table.delete("id = 2")
    write_deltalake(table, query_duckdb(lake.folder("item"), "from t where id = 3"), mode="append")
    assert_three_faults(lake)
    verify(lake, "--repair", code=0)
    lake.sync()


def test_what_pyiceberg_wrote_is_found(lab: Lab) -> None:
    lake = lab.lake(Kind.ICEBERG2_MERGE)
    apply(lake, ITEM)
    engine = Pyiceberg(lake)
    assert engine.compact("item")
    assert_verified(lake)
    table = engine.load_table("item")
    first = table.scan("id = 1").to_arrow()
    table.overwrite(first.set_column(1, first.field("note"), [["onf"]]), "id in (1, 2)")
    table.append(table.scan("id = 3").to_arrow())
    assert_three_faults(lake)
    verify(lake, "--repair", code=0)
    lake.sync()


@pytest.mark.parametrize("deed", ["copied", "removed"])
def test_a_plain_parquet_file_that_is(lab: Lab, deed: str) -> None:
    lake = lab.lake(Kind.PARQUET)
    apply(lake, ITEM)
    before = set(data_files(lake.folder("item")))
    apply(lake, "insert into item values (4, 'four'), (5, 'five')")
    [path] = set(data_files(lake.folder("item"))) - before
    apply(lake, "insert into item values (6, 'six')")
    if deed == "copied":
        shutil.copy(path, path.with_stem(f"{path.stem} (1)"))
        assert_found(verify(lake, code=1)["public.item"], extra=ids(4, 5))
    else:
        path.unlink()
        assert_found(verify(lake, code=1)["public.item"], missing=ids(4, 5))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_table_differs_and_the_others_are_compared(lab: Lab, kind: Kind) -> None:
    names = ["flipped", "cut", "gone"] + ([] if kind is Kind.PARQUET else ["robbed"])
    lake = lab.lake(kind)
    apply(lake, OTHER + "".join(MANY_ITEMS.replace("item", name) for name in names))
    flip_byte(largest_file(lake, "flipped"), "note")
    cut = largest_file(lake, "cut")
    cut.write_bytes(cut.read_bytes()[:-100])
    shutil.rmtree(lake.folder("gone"))
    if "robbed" in names:
        largest_file(lake, "robbed").unlink()
    tables = verify(lake, code=1)
    assert results(tables) == dict.fromkeys(names, "differs") | {"other": "equal"}
    assert all(tables[f"public.{name}"]["reason"] for name in names[1:])
    assert not lake.folder("gone").exists()
    if not kind.is_log:  # a log keeps its damaged files
        verify(lake, "--repair", code=0)
        lake.assert_equal()


def test_a_copy_that_is_gone_or_lacks_a_column_differs(pipeline: Pipeline) -> None:
    apply(pipeline, ITEM + OTHER + ITEM.replace("item", "gone"))
    pipeline.target.execute("drop table gone; alter table item drop note")
    tables = verify(pipeline, code=1)
    assert results(tables) == {"gone": "differs", "item": "differs", "other": "equal"}
    assert tables["public.gone"]["reason"]
    assert "note" in tables["public.item"]["reason"]

    tables = verify(pipeline, "--repair", code=1)
    assert [tables[f"public.{name}"]["repaired"] for name in ("gone", "item")] == [True, False]
    pipeline.assert_equal(["public.gone"])
    pipeline.target.execute("alter table item add note text")
    pipeline.command("resync", "public.item").assert_done()
    assert_verified(pipeline)


@on_targets(POSTGRES, Kind.MERGE)
def test_hidden_columns_are_compared_and_never_shown(lab: Lab, target: str) -> None:
    secret, key = "clear-9be2d4", "hash-key-51c07e"

    def hashed(text: str) -> str:
        return hmac.new(key.encode(), f"{secret} {text}".encode(), "sha256").hexdigest()

    pipeline = pipeline_into(lab, target)
    rules = {"email": "hash", "ssn": "omit", "phone": "hash", "total": "decimal(6,2)", "n": "text"}
    pipeline.config["source"] |= {
        "hash_key": key,
        "columns": {f"public.person.{name}": rule for name, rule in rules.items()}
        | {"public.heap.ssn": "omit", "public.heap.email": "hash"},
    }
    apply(
        pipeline,
        f"""
        create table person (email text primary key, ssn text, phone text, total numeric, n int);
        insert into person select '{secret} ' || i, '{secret}', '{secret}', i / 8.0, i
        from generate_series(1, 50) i;
        create table heap (ssn text, email text, n int); alter table heap replica identity full;
        insert into heap select ssn, email, n from person;
        """,
    )
    pipeline.source.execute(f"""
        update person set phone = '{secret} new', total = 0.001, email = email || '!' where n in (9, 10);
        update person set ssn = null where n = 11; delete from heap where n = 9;
    """)
    assert_verified(pipeline)

    tamper(pipeline, "person", {"email": hashed("1")}, {"phone": hashed("other")})
    tamper(pipeline, "person", {"email": hashed("2")}, {"email": "0"})
    tamper(pipeline, "heap", {"n": 3}, {"n": -3})
    tables = verify(pipeline, code=1)
    person, heap = tables["public.person"], tables["public.heap"]
    assert [len(person[finding]) for finding in FINDINGS] == [1, 1, 1]
    assert person["differing"][0]["email"] == hashed("1")
    assert [len(heap[finding]) for finding in FINDINGS] == [1, 1, 0]
    assert heap["missing"][0]["email"] == hashed("3")
    for words in (["--json"], [], ["--repair"]):
        output = pipeline.command("verify", *words).output
        assert hashed("2") in output
        assert [text for text in (secret, secret.encode().hex(), key) if text in output] == []


def test_a_table_made_beforehand_with_wider_types_and_more_columns(pipeline: Pipeline) -> None:
    pipeline.target.execute("""
        create table item (
            seen timestamptz default now(), total numeric(12,4), note text, id bigint primary key, n int)
    """)
    apply(
        pipeline,
        """
        create table item (id int primary key, note varchar(5), total numeric(6,2), n smallint);
        insert into item select i, 'n' || i, i / 4.0, -i from generate_series(1, 20) i;
        """,
    )
    pipeline.source.execute("update item set id = -id, total = 1.5 where id > 18")
    assert_verified(pipeline)
    pipeline.target.execute("""
        update item set total = total + 0.0001 where id = 1;
        update item set note = note || '    ' where id = 2;
        update item set n = n + 65536 where id = 3; update item set id = id + 2^32 where id = 4;
        update item set seen = null where id = 5;
    """)
    assert_found(
        verify(pipeline, code=1)["public.item"], differing=ids(1, 2, 3), missing=ids(4), extra=ids(4 + 2**32)
    )


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.ICEBERG3_MERGE, Kind.PARQUET])
def test_rescued_values_are_compared_by_their_exact_text(lab: Lab, kind: Kind) -> None:
    lake = copied(
        lab,
        kind,
        """
        create table odd (id int primary key, day date, total numeric(6,2), grid int[]);
        insert into odd select i, 'infinity', 'NaN', '{{1},{2}}' from generate_series(1, 50) i;
        insert into odd values (51, '9999-12-31', null, null), (52, 'infinity', null, null),
            (53, 'infinity', null, null);
        create table days (day date primary key, n int);
        insert into days values ('infinity', 1), ('9999-12-31', 2), ('10000-01-01', 3), ('20000-01-01', 4);
        """,
    )
    lake.source.execute("update odd set day = '0044-03-15 BC' where id = 1; delete from days where n = 4")
    assert_verified(lake)
    tamper(lake, "odd", {"id": 51}, {"_tc_rescued": json.dumps({"day": "infinity"})})
    tamper(lake, "odd", {"id": 52}, {"_tc_rescued": json.dumps({"day": "10000-01-01"})})
    tamper(lake, "odd", {"id": 53}, {"_tc_rescued": None})
    tamper(lake, "days", {"n": 1}, {"n": -1})
    tables = verify(lake, code=1)
    assert_found(tables["public.odd"], differing=ids(51, 52, 53))
    assert_found(tables["public.days"], differing=[{"day": "infinity"}])


def test_rescued_bytes_are_compared_in_postgres(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.source(options="encoding 'SQL_ASCII' template template0"))
    bad = "convert_from('\\x61ff', 'SQL_ASCII')"
    apply(pipeline, f"{ITEM} update item set note = {bad}; create table word (name text primary key);")
    apply(pipeline, f"insert into word values ({bad})")
    pipeline.source.execute(f"insert into item values (4, {bad}); insert into word values ({bad} || 'b')")
    assert_verified(pipeline)
    tamper(pipeline, "item", {"id": 1}, {"_tc_rescued": json.dumps({"note": "\\x61fe"})})
    tamper(pipeline, "item", {"id": 2}, {"_tc_rescued": None})
    assert_found(verify(pipeline, code=1)["public.item"], differing=ids(1, 2))


def test_the_text_names_each_table_and_key(pipeline: Pipeline) -> None:
    apply(pipeline, ITEM + OTHER + "insert into item values (70001, 'a'), (70002, 'b')")
    outcome = pipeline.command("verify")
    outcome.assert_done()
    assert "equal" in outcome.stdout
    assert "differ" not in outcome.stdout

    pipeline.target.execute("""
        update item set note = 'private' where id = 70001; update item set id = 70003 where id = 70002
    """)
    outcome = pipeline.command("verify")
    assert outcome.code == 1
    for noun in ("public.item", "public.other", "70001", "70002", "70003", "missing", "extra", "differ"):
        assert noun in outcome.stdout
    assert "--repair" in outcome.output
    assert "private" not in outcome.output


def test_only_the_named_tables_are_compared_and_repaired(pipeline: Pipeline) -> None:
    apply(pipeline, ITEM + OTHER + ITEM.replace("item", "third"))
    pipeline.target.execute("delete from item; delete from third")
    assert results(verify(pipeline, "public.other", code=0)) == {"other": "equal"}
    assert results(verify(pipeline, "public.other", "public.item", code=1)) == {
        "item": "differs",
        "other": "equal",
    }
    pipeline.command("verify", "--repair", "public.third", "public.itme").assert_refused("itme", code=2)
    verify(pipeline, "--repair", "public.item", code=0)
    assert results(verify(pipeline, code=1)) == {"item": "equal", "other": "equal", "third": "differs"}


@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE])
def test_a_pipeline_that_never_ran_is_not_equal(lab: Lab, target: str) -> None:
    pipeline = pipeline_into(lab, target)
    pipeline.source.execute(ITEM)
    before = pipeline.source.objects()
    outcome = pipeline.command("verify")
    assert outcome.code == 1
    assert "run" in outcome.output
    wait_until(lambda: pipeline.source.objects() == before, "the source is as it was")


@on_targets(POSTGRES, Kind.MERGE, Kind.PARQUET, Kind.ICEBERG2_MERGE)
def test_it_changes_nothing(lab: Lab, target: str) -> None:
    pipeline = copied(lab, target, MANY_ITEMS + OTHER)
    tamper(pipeline, "item", {"id": 1}, {"note": "onf"})
    pipeline.source.execute("delete from item where id = 2; create table later (id int primary key)")

    def state() -> list[object]:
        source = pipeline.source
        files = [path for path in pipeline.directory.rglob("*") if path.is_file()]
        held: list[object] = [
            {path: hash(path.read_bytes()) for path in files},
            source.objects(),
            source.rows("select oid, xmin::text from pg_publication"),
            source.rows("select oid, xmin::text from pg_publication_rel order by 1"),
            source.rows(
                f"select confirmed_flush_lsn from pg_replication_slots where database = '{source.name}'"
            ),
        ]
        if isinstance(pipeline, Pipeline):
            held.append(re.sub(r"\\(un)?restrict .*", "", pipeline.target.dump()))
        return held

    before = state()
    assert verify(pipeline, code=1)["public.item"]["pending_changes"] == 1
    wait_until(lambda: len(pipeline.source.slots()) == 1, "the temporary slot is gone")
    assert state() == before


@pytest.mark.parametrize(("version", "publication"), [(18, "ours"), (14, "the DBA's")])
def test_the_documented_rights_are_enough(lab: Lab, version: int, publication: str) -> None:
    pipeline = lab.pipeline(lab.source(version), lab.target(version))
    source, target = pipeline.source, pipeline.target
    reader, writer = source.create_role("replication"), target.create_role()
    source.execute(f"""
        {ITEM} grant select on item to {reader};
        revoke create on schema public from public; revoke temporary on database {source.name} from public;
    """)
    if publication == "ours":
        owner = source.create_role()
        source.execute(f"""
            alter table item owner to {owner}; grant {owner} to {reader};
            grant create on database {source.name} to {reader};
        """)
    else:
        source.execute("create publication by_the_dba for table item")
        pipeline.config["source"]["publication"] = "by_the_dba"
    target.execute(
        f"grant create on database {target.name} to {writer}; grant create on schema public to {writer}"
    )
    pipeline.log_in_as("source", reader)
    pipeline.log_in_as("target", writer)
    pipeline.once().assert_done()
    source.execute(f"insert into item values (4, {large('a')}); update item set id = 5 where id = 4")
    assert_verified(pipeline)
    plant_three_faults(pipeline)
    assert_three_faults(pipeline)
    verify(pipeline, "--repair", code=0)
    pipeline.sync()


def test_verify_fails_when_no_table_is_left_to_compare(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.config["source"]["tables"] = ["public.*"]
    pipeline.sync()
    pipeline.source.execute("alter schema public rename to shop")
    pipeline.command("verify").assert_refused("no table to compare")
