"""What Iceberg tables are made of: deletes, the position, types, row lineage and the version hint."""

import gzip
import json
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFileContent
from pyiceberg.table import StaticTable

from tests.system.support.engines import Pyiceberg
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.lake_history import IcebergHistory, assert_nothing_is_left_over
from tests.system.support.spark import Spark
from tests.system.support.tables import ITEM, MANY_ITEMS, OTHER
from tests.system.support.waiting import repeating, wait_until
from tools.lake import query_duckdb

POSITION = "twincommit.position"


@pytest.fixture(params=[Kind.ICEBERG2_MERGE, Kind.ICEBERG3_MERGE])
def lake(lab: Lab, request: pytest.FixtureRequest) -> Lake:
    return lab.lake(request.param)


def on(kind: Kind) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("lake", [kind], indirect=True)


def current_summary(lake: Lake) -> dict[str, str]:
    metadata = lake.metadata("item")
    [current] = (
        each for each in metadata["snapshots"] if each["snapshot-id"] == metadata["current-snapshot-id"]
    )
    return current["summary"]


def test_an_update_deletes_by_position_and_rewrites_no_file(lake: Lake) -> None:
    lake.source.execute(MANY_ITEMS)
    lake.sync()
    history, version = IcebergHistory(lake, "item"), lake.settings["format_version"]
    copied = history.live_files()
    for updates in (1, 2):
        lake.source.execute(f"update item set note = 'new' where id = {updates}")
        lake.sync()
        assert copied < history.live_files()
        assert history.dead_rows() == updates
        deletes = [entry for entry in history.entries() if entry[1] is not DataFileContent.DATA]
        assert {(path.read_bytes()[:4], content) for path, content in deletes} == {
            (b"PAR1" if version == 2 else b"PFA1", DataFileContent.POSITION_DELETES)
        }
        assert version == 2 or len(deletes) == 1
    assert lake.metadata("item")["format-version"] == version


def test_each_file_gets_its_own_deletes_from_one_commit(lake: Lake) -> None:
    """DuckDB 1.5 misreads a vector of a Puffin file that follows a much larger one."""
    lake.source.execute("create table item (id int primary key)")
    for start in (0, 5000, 10_000):
        lake.source.execute(f"insert into item select generate_series({start}, {start + 4999})")
        lake.once().assert_done()
    for turn, file in enumerate((0, 1)):
        lake.source.execute(f"""
            delete from item where id % 5000 = 10 * (id / 5000) + {turn} or id / 5000 = {file} and id % 5 = 4
        """)
        lake.sync()
        for path in IcebergHistory(lake, "item").stored_files():
            os.utime(path, (1e9, 1e9))  # it caches only files of some age
        lake.assert_equal()


def test_snapshots_are_labelled_and_hold_the_position(lake: Lake) -> None:
    """Other engines' checks for conflicts trust the label."""
    lake.source.execute(MANY_ITEMS)
    lake.sync()
    positions = [current_summary(lake)[POSITION]]
    for statement, labels in {
        "insert into item values (0)": {"append"},
        "update item set note = null where id = 1": {"overwrite"},
        "delete from item where id = 2": {"delete", "overwrite"},
    }.items():
        lake.source.execute(statement)
        lake.once().assert_done()
        assert current_summary(lake)["operation"] in labels
        positions.append(current_summary(lake)[POSITION])
        assert lake.metadata("item")["properties"][POSITION] == positions[-1]
    assert len(set(positions)) == 4

    lake.command("maintain").assert_done()
    assert current_summary(lake)["operation"] == "replace"
    assert current_summary(lake)[POSITION] == lake.metadata("item")["properties"][POSITION]
    assert all(POSITION in snapshot["summary"] for snapshot in lake.metadata("item")["snapshots"])


@on(Kind.ICEBERG2_MERGE)
def test_column_types_and_names(lake: Lake) -> None:
    types = {
        "bool": "boolean",
        "int2": "int",
        "int4": "int",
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
        "timestamp": "timestamp",
        "timestamptz": "timestamptz",
        "time": "string",
        "uuid": "string",
    }
    columns = ", ".join(f'"a {name}" {name}' for name in types)
    lake.source.execute(f"create table item (id int primary key, {columns}, list int2[])")
    lake.source.execute("""
        insert into item (id, "a numeric(3,-2)", "a numeric(2,4)", list) values (1, 12300, 0.0012, '{null}')
    """)
    lake.sync()
    metadata = lake.metadata("item")
    [schema] = (each for each in metadata["schemas"] if each["schema-id"] == metadata["current-schema-id"])
    _, *scalars, array = schema["fields"]
    assert [(field["name"], field["type"].replace(" ", "")) for field in scalars] == [
        (f"a {name}", stored) for name, stored in types.items()
    ]
    assert (array["type"]["element"], array["type"]["element-required"]) == ("int", False)
    [file] = IcebergHistory(lake, "item").live_files()
    ids = [int(field.metadata[b"PARQUET:field_id"]) for field in pq.read_schema(file)]
    assert ids == [field["id"] for field in schema["fields"]]


@on(Kind.ICEBERG3_MERGE)
def test_compaction_keeps_the_lineage_of_rows(lake: Lake) -> None:
    def lineage() -> list[dict]:
        scan = f"iceberg_scan('{lake.entry('item')}')"
        query = f"select id, _row_id, _last_updated_sequence_number from {scan} order by id"
        return query_duckdb(lake.entry("item"), query).to_pylist()

    lake.source.execute(ITEM)
    lake.sync()
    for turn in (1, 2):  # the second compaction reads a file that the first wrote
        lake.source.execute(f"insert into item values (10 + {turn}); delete from item where id = {turn}")
        lake.sync()
        before = lineage()
        assert len({row["_row_id"] for row in before} - {None}) == 3
        lake.command("maintain").assert_done()
        assert IcebergHistory(lake, "item").is_compact()
        assert lineage() == before


@on(Kind.ICEBERG2_MERGE)
@pytest.mark.parametrize("hint", ["1", "", None], ids=["stale", "torn", "missing"])
def test_a_wrong_version_hint_is_mended(lake: Lake, hint: str | None) -> None:
    lake.source.execute(ITEM)
    lake.sync()
    lake.source.execute("delete from item where id = 1")
    lake.sync()
    path = lake.folder("item") / "metadata/version-hint.text"
    if hint is None:
        path.unlink()
    else:
        path.write_text(hint)
    for command in ("check", "verify"):
        lake.command(command).assert_done()
        assert (path.read_text() if path.exists() else None) == hint
    lake.sync()
    lake.assert_copied_once()


@on(Kind.ICEBERG2_MERGE)
def test_a_metadata_file_that_a_crash_left_behind_is_removed(lake: Lake) -> None:
    lake.settings["commit_interval"] = "10ms"
    lake.source.execute(ITEM)
    lake.sync()
    first = lake.entry("item")
    content = first.read_bytes()
    instance = lake.stream()
    with repeating(lambda: lake.source.execute("update item set note = random()"), pause=0.01):
        wait_until(lambda: IcebergHistory(lake, "item").commit_count() > 30, "it has left the metadata log")
    instance.stop()
    lake.sync()
    first.write_bytes(content)
    assert_nothing_is_left_over(lake, "item")


@on(Kind.ICEBERG2_MERGE)
def test_locations_are_urls_inside_the_tables_folder(lake: Lake) -> None:
    lake.source.execute(ITEM)
    lake.sync()
    folder = lake.folder("item")
    assert lake.metadata("item")["location"] == folder.as_uri()
    assert {path.parent for path in IcebergHistory(lake, "item").live_files()} == {folder / "data"}


@pytest.mark.parametrize(("kind", "version"), [(Kind.ICEBERG2_MERGE, 1), (Kind.MERGE, 2)])
def test_a_wrong_format_version_is_refused(lab: Lab, kind: Kind, version: int) -> None:
    lake = lab.lake(kind)
    lake.settings["format_version"] = version
    lake.once().assert_refused("format_version", code=2)


# What other writers, and damage, do to its metadata


@pytest.fixture
def other(lab: Lab) -> tuple[Lake, Pyiceberg]:
    lake = lab.lake(Kind.ICEBERG2_MERGE)
    lake.source.execute(ITEM + OTHER)
    lake.sync()
    return lake, Pyiceberg(lake)


def rows_in(metadata: Path, snapshot: int | None = None) -> list[tuple]:
    rows = StaticTable.from_metadata(str(metadata)).scan(snapshot_id=snapshot).to_arrow().to_pylist()
    return sorted(tuple(row.values()) for row in rows)


def test_manifests_in_each_of_pyicebergs_codecs_are_read(other: tuple[Lake, Pyiceberg]) -> None:
    lake, engine = other
    lake.readers = {"pyiceberg": lake.readers["pyiceberg"]}  # DuckDB aborts on one of them
    for codec in ("null", "gzip", "zstandard", "bzip2"):
        with engine.load_table("item").transaction() as transaction:
            transaction.set_properties({"write.avro.compression-codec": codec})
        engine.compact("item")
        lake.source.execute(f"update item set note = '{codec}' where id = 2")
        lake.once().assert_done()
    lake.assert_equal()
    lake.assert_copied_once()


def test_gzipped_metadata_is_read_and_written(other: tuple[Lake, Pyiceberg]) -> None:
    lake, _ = other
    folder, version = lake.entry("item").parent, IcebergHistory(lake, "item").commit_count()
    metadata = lake.metadata("item")
    metadata["properties"]["write.metadata.compression-codec"] = "gzip"
    (folder / f"v{version + 1}.gz.metadata.json").write_bytes(gzip.compress(json.dumps(metadata).encode()))
    lake.source.execute("delete from item where id = 1")
    lake.once().assert_done()
    latest = folder / f"v{(folder / 'version-hint.text').read_text()}.gz.metadata.json"
    assert rows_in(latest) == sorted(lake.source.rows("table item"))
    assert not (folder / f"v{version + 1}.metadata.json").exists()


def test_tags_and_branches_outlast_our_commits_and_expiry(other: tuple[Lake, Pyiceberg]) -> None:
    lake, engine = other
    table = engine.load_table("item")
    first, rows = table.current_snapshot().snapshot_id, table.scan().to_arrow()
    table.manage_snapshots().create_tag(first, "tag").create_branch(first, "branch").commit()
    engine.load_table("item").append(rows, branch="branch")
    copied = rows_in(lake.entry("item"))
    lake.source.execute("delete from item where id < 3; insert into item values (4)")
    lake.settings["retain_snapshots"] = "1ms"
    lake.sync()
    for _ in range(2):
        lake.command("maintain").assert_done()
    lake.assert_equal()
    lake.assert_copied_once()
    references = engine.load_table("item").refs()
    assert rows_in(lake.entry("item"), references["tag"].snapshot_id) == copied
    assert rows_in(lake.entry("item"), references["branch"].snapshot_id) == sorted(2 * copied)


def test_a_table_is_not_written_while_it_is_partitioned(other: tuple[Lake, Pyiceberg]) -> None:
    lake, engine = other
    engine.load_table("item").update_spec().add_identity("id").commit()
    before = lake.entry("item")
    lake.source.execute("delete from item where id = 1")
    lake.once().assert_refused("public.item", "partitioned")
    assert lake.entry("item") == before


def test_a_compaction_that_loses_rows_is_noticed(other: tuple[Lake, Pyiceberg]) -> None:
    lake, engine = other
    engine.delete("item", "id = 1")
    metadata = lake.metadata("item")
    for snapshot in metadata["snapshots"][1:]:
        snapshot["summary"]["operation"] = "replace"
    lake.entry("item").write_text(json.dumps(metadata))
    lake.once().assert_refused("twincommit resync public.item")


@pytest.mark.parametrize("pattern", ["v*.metadata.json", "snap-*.avro", "*-m.avro"])
def test_a_metadata_file_that_is_cut_short_is_named(other: tuple[Lake, Pyiceberg], pattern: str) -> None:
    """An Avro file is cut after its header, where it looks whole."""
    lake, _ = other
    path = max((lake.folder("item") / "metadata").glob(pattern), key=os.path.getmtime)
    content = path.read_bytes()
    path.write_bytes(
        content[: content.rindex(content[-16:], 0, -1) + 16] if "avro" in pattern else content[:-9]
    )
    lake.source.execute("insert into item values (4); insert into other values (2)")
    lake.once().assert_refused(path.name, "Restore it")
    lake.assert_equal(["public.other"])


@pytest.mark.parametrize("pattern", ["snap-*.avro", "*-m.avro"])
def test_a_missing_manifest_holds_up_only_its_table(other: tuple[Lake, Pyiceberg], pattern: str) -> None:
    lake, _ = other
    path = max((lake.folder("item") / "metadata").glob(pattern), key=os.path.getmtime)
    path.unlink()
    lake.source.execute("insert into item values (4); insert into other values (2)")
    lake.once().assert_refused(path.name, "is missing")
    lake.assert_equal(["public.other"])


def test_spark_compresses_the_metadata_and_sorts_by_a_column_that_goes(lab: Lab, spark: Spark) -> None:
    lake = lab.lake(Kind.ICEBERG2_MERGE)
    lake.source.execute(ITEM)
    lake.sync()
    key = f"spark.sql.catalog.{lake.name}"
    settings = {
        key: "org.apache.iceberg.spark.SparkCatalog",
        f"{key}.type": "hadoop",
        f"{key}.warehouse": lake.root.as_uri(),
        f"{key}.cache-enabled": "false",
    }
    name = f"{lake.name}.public.item"
    codecs = "'write.metadata.compression-codec' = 'gzip', 'write.avro.compression-codec' = 'snappy'"
    spark.sql(f"alter table {name} set tblproperties ({codecs})", settings)
    spark.sql(f"alter table {name} write ordered by note", settings)
    spark.sql(
        f"call {lake.name}.system.rewrite_data_files('{name}', options => map('rewrite-all', 'true'))",
        settings,
    )
    for change in ("delete from item where id = 1", "alter table item drop note"):
        lake.source.execute(change)
        lake.once().assert_done()
        found = spark.sql(f"select * from {name}", settings).to_pylist()
        assert sorted(tuple(row.values()) for row in found) == sorted(lake.source.rows("table item"))


def test_a_column_may_have_the_name_of_a_rows_lineage(lab: Lab) -> None:
    lake = lab.lake(Kind.ICEBERG3_MERGE)
    lake.readers.pop("Spark", None)  # it refuses such a column
    lake.source.execute(
        "create table item (id int primary key, _row_id bigint); insert into item values (1, 7), (2, 8)"
    )
    lake.sync()
    lake.source.execute("delete from item where id = 1")
    lake.sync()
    lake.command("maintain").assert_done()
    lake.assert_equal()
