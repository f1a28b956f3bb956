"""What Delta tables are made of: deletion vectors, statistics, checkpoints, features and files."""

import json
import time

import pytest
from deltalake import DeltaTable

from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.tables import ITEM, OTHER
from tests.system.support.waiting import wait_until
from tools.lake import data_files

MANY_ITEMS = ITEM + "insert into item select i, md5(i::text) from generate_series(4, 5000) i;"
ZONELESS_AND_LISTS = """
    create table item (id int primary key, "made at" timestamp, sizes int[], words text[]);
    insert into item values (1, '2024-02-29 23:59:59.999999', '{1,null}', array['a"b', 'é']),
        (2, 'infinity', '{}', null), (3, null, null, '{}');
"""


@pytest.fixture
def lake(lab: Lab) -> Lake:
    return lab.lake()


def test_an_update_writes_a_deletion_vector_and_rewrites_no_file(lake: Lake) -> None:
    lake.source.execute(MANY_ITEMS)
    lake.sync()
    copied = {add["path"] for add in lake.actions("item", "add")}
    for updates in (1, 2):
        since = len(lake.commits("item"))
        lake.source.execute(f"update item set note = 'new' where id = {updates}")
        lake.sync()
        adds = lake.actions("item", "add", since)
        [kept] = [add for add in adds if add["path"] in copied]
        [fresh] = [add for add in adds if add["path"] not in copied]
        assert kept["deletionVector"]["cardinality"] == updates
        assert json.loads(fresh["stats"])["numRecords"] == 1
        assert [remove["path"] for remove in lake.actions("item", "remove", since)] == [kept["path"]]


def test_the_position_is_committed_with_the_rows(lake: Lake) -> None:
    lake.source.execute(ITEM)
    lake.sync()
    since = len(lake.commits("item"))
    before = lake.source.value("select pg_current_wal_lsn() - '0/0'")
    lake.source.execute("insert into item values (4)")
    lake.sync()
    [commit] = [commit for commit in lake.commits("item")[since:] if any("add" in each for each in commit)]
    positions = {each["txn"]["appId"]: each["txn"] for each in commit if "txn" in each}
    position = positions[f"twincommit/{lake.name}"]
    assert before < position["version"] <= lake.source.value("select pg_current_wal_lsn() - '0/0'")
    assert position["lastUpdated"] > 0


def test_filters_that_use_statistics_miss_no_row(lake: Lake) -> None:
    long, huge = "x" * 40, "1234567" * 4
    lake.source.execute("""
        create table item (id int primary key, t text, f float8, n numeric(38, 10), z timestamptz, d date)
    """)
    lake.sync()
    # A file each, so that a wrong bound skips one.
    for rows in (
        f"(1, '{long}a', 1, {huge}.0000000001, '2024-01-01 00:00:00.000999Z', '0001-01-01'),"
        f"(2, '{long}z', 'NaN', {huge}.0000000002, '2024-01-01 00:00:00.000001Z', null)",
        f"(3, '{'é' * 31}🙂🙂', '-Infinity', -0.0000000001, '1969-12-31 23:59:59.999999Z', '9999-12-31'),"
        "(4, 'z', 'Infinity', 0.1, '1969-12-31 23:59:59.999001Z', '1969-12-31')",
        "(5, repeat(U&'\\+10FFFF', 40), 0.30000000000000004, null, '9999-12-31 23:59:59.999999Z', null)",
        "(6, null, null, null, null, null), (7, '', -1, 0, '2000-01-01Z', '2000-01-01'),"
        "(8, 'gone', 5, 5, '2030-01-01Z', '2030-01-01')",
    ):
        lake.source.execute(f"insert into item values {rows}")
        lake.once().assert_done()
    lake.source.execute("delete from item where id = 8")
    lake.sync()
    assert all(json.loads(add["stats"])["minValues"]["id"] > 0 for add in lake.actions("item", "add"))

    filters = [
        f"t = '{long}z'",
        f"t > '{long}b'",
        f"t <= '{long}a'",
        f"t = '{'é' * 31}🙂🙂'",
        f"t > '{chr(0x10FFFF) * 39}'",
        "t = ''",
        "t is null",
        "f > 2 and id <> 2",
        "f = cast('NaN' as double)",
        "f < 0",
        "f > 0.3 and f < 0.4",
        f"n = cast('{huge}.0000000001' as decimal(38, 10))",
        f"n > cast('{huge}.0000000001' as decimal(38, 10))",
        "n < 0",
        "z > '2024-01-01T00:00:00.000500Z'",
        "z = '1969-12-31T23:59:59.999999Z'",
        "z < '1969-12-31T23:59:59.999002Z'",
        "d < date '0002-01-01'",
        "d > date '2020-01-01'",
        "d is null",
        "id >= 7",
    ]
    wrong = []
    for condition in filters:
        query = f"select id from t where {condition}"
        wanted = sorted(lake.source.column(query.replace("from t", "from item").replace("double", "float8")))
        assert wanted, condition
        for name, read in lake.readers.items():
            if (found := sorted(read(lake.entry("item"), condition)["id"].to_pylist())) != wanted:
                wrong.append(f"{name} finds {found} and not {wanted} where {condition}")
    assert not wrong, "\n".join(wrong)


def test_a_log_checkpoint_serves_readers_and_a_restart(lake: Lake) -> None:
    lake.source.execute(MANY_ITEMS)
    instance = lake.stream()
    log = lake.folder("item") / "_delta_log"

    def change_makes_a_checkpoint() -> bool:
        instance.assert_alive()
        lake.source.execute("update item set note = random() where id = (select 1 + (random() * 4000)::int)")
        return (log / "_last_checkpoint").exists()

    wait_until(change_makes_a_checkpoint, "a checkpoint is written", pause=0.1)
    instance.stop()
    version = json.loads((log / "_last_checkpoint").read_text())["version"]
    assert (log / f"{version:020}.checkpoint.parquet").exists()
    for older in range(version):
        (log / f"{older:020}.json").unlink()
    lake.wipe_spill_dir()
    lake.source.execute("update item set note = 'all' where id % 2 = 0")
    lake.sync()

    (log / "_last_checkpoint").write_text('{"vers')
    lake.source.execute("delete from item where id % 3 = 0")
    lake.once().assert_done()
    (log / "_last_checkpoint").unlink(missing_ok=True)
    lake.assert_equal()
    lake.assert_copied_once()


def test_column_types(lake: Lake) -> None:
    types = {
        "bool": "boolean",
        "int2": "short",
        "int4": "integer",
        "int8": "long",
        "float4": "float",
        "float8": "double",
        "bytea": "binary",
        "numeric(38,2)": "decimal(38,2)",
        "numeric(3,-2)": "decimal(5,0)",
        "numeric(2,4)": "decimal(4,4)",
        "numeric(39,2)": "string",
        "numeric": "string",
        "date": "date",
        "timestamp": "timestamp_ntz",
        "timestamptz": "timestamp",
        "uuid": "string",
        "int4[]": {"type": "array", "elementType": "integer", "containsNull": True},
    }
    columns = ", ".join(f"c{number} {name}" for number, name in enumerate(types))
    lake.source.execute(f"create table item (id int primary key, {columns})")
    lake.source.execute("insert into item (id, c8, c9) values (1, 12300, 0.0012)")
    lake.sync()
    fields = json.loads(lake.actions("item", "metaData")[-1]["schemaString"])["fields"]
    assert [field["type"] for field in fields[1:]] == list(types.values())


def test_a_table_gains_the_rescued_column_when_it_needs_it(lake: Lake) -> None:
    lake.source.execute("create table item (id int primary key, day date); insert into item values (1, null)")
    instance = lake.stream()
    assert lake.rows("item") == [{"id": 1, "day": None}]
    lake.source.execute("insert into item values (2, 'infinity')")
    lake.wait_equal(instance)
    rescued = {row["id"]: row["_tc_rescued"] and json.loads(row["_tc_rescued"]) for row in lake.rows("item")}
    assert rescued == {1: None, 2: {"day": "infinity"}}
    assert instance.wait_counted("rescued_values_total") == 1


def test_keys_that_are_rescued_to_one_value_stay_apart(lake: Lake) -> None:
    lake.source.execute("""
        create table item (day date primary key, n int);
        insert into item values ('infinity', 1), ('9999-12-31', 2), ('10000-01-01', 3);
    """)
    lake.sync()
    lake.wipe_spill_dir()
    lake.source.execute("delete from item where n = 1; update item set n = 4 where n = 3")
    lake.sync()


def test_fabric_gets_no_zoneless_timestamps(lake: Lake) -> None:
    lake.settings["compatibility"] = "fabric"
    lake.source.execute(ZONELESS_AND_LISTS)
    lake.sync()
    lake.source.execute("update item set id = 4 where id = 1")
    lake.sync()
    assert set(DeltaTable(lake.folder("item")).protocol().reader_features) == {
        "deletionVectors",
        "columnMapping",
    }


def test_synapse_gets_the_first_protocol(lake: Lake) -> None:
    lake.settings["compatibility"] = "synapse"
    lake.source.execute(ZONELESS_AND_LISTS)
    lake.sync()
    lake.source.execute("update item set id = 4 where id = 1")
    lake.sync()
    protocols = {
        (each["minReaderVersion"], each["minWriterVersion"]) for each in lake.actions("item", "protocol")
    }
    assert protocols == {(1, 2)}
    assert not any(add.get("deletionVector") for add in lake.actions("item", "add"))


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.PARQUET])
def test_files_keep_to_the_target_size(lab: Lab, kind: Kind) -> None:
    lake = lab.lake(kind)
    lake.settings["target_file_size"] = "1MiB"
    rows = "insert into item select i, sha512(i::text::bytea) from generate_series({}, {}) i;"
    lake.source.execute("create table item (id int primary key, noise bytea);" + rows.format(1, 60_000))
    lake.once().assert_done()
    lake.source.execute(rows.format(60_001, 120_000))
    lake.once().assert_done()
    sizes = [path.stat().st_size for path in data_files(lake.folder("item"))]
    assert max(sizes) < 2 * 2**20
    assert len(sizes) < 24
    assert sum(row["id"] is not None for row in lake.rows("item")) == 120_000


def test_a_changed_table_gets_one_commit_an_interval(lake: Lake) -> None:
    lake.settings["commit_interval"] = "1s"
    lake.config["batch"] = {"max_rows": 1}
    lake.source.execute(ITEM + OTHER)
    instance = lake.stream()
    items, others = len(lake.commits("item")), len(lake.commits("other"))
    started = time.monotonic()
    lake.source.commit_each("insert into item values (10 + i); perform pg_sleep(0.03)", 100)
    lake.wait_equal(instance)
    assert 2 <= len(lake.commits("item")) - items <= time.monotonic() - started + 1
    assert len(lake.commits("other")) == others
