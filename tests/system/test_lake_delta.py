"""What Delta tables are made of: deletion vectors, the position, checkpoints, types and features."""

import json

import pytest
from deltalake import DeltaTable

from tests.system.support.lab import Lab
from tests.system.support.lake import Lake
from tests.system.support.tables import ITEM, MANY_ITEMS
from tests.system.support.waiting import wait_until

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


def test_names_that_differ_in_the_case_of_any_letter_are_told_apart(lab: Lab) -> None:
    lake = lab.lake()
    lake.source.execute(
        'create table item (id int primary key, "É" int, "é" int); insert into item values (1, 2, 3)'
    )
    lake.sync()
    assert lake.rows("item") == [{"id": 1, "É": 2, "é_3": 3}]
