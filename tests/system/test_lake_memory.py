"""For lakes too, memory is bounded whatever the size of a transaction or table, and the number of tables."""

import pyarrow.parquet
import pytest

from tests.system.support.instance import Instance
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.tables import BIG, big_rows
from tests.system.support.waiting import wait_until
from tools.lake import mirror_differences, query_duckdb

LIMIT_BYTES = 512 * 2**20


def count(lake: Lake, table: str, condition: str) -> int:
    return query_duckdb(lake.folder(table), f"select count(*) from t where {condition}")[0][0].as_py()


def wait_for_rows(lake: Lake, instance: Instance, table: str, condition: str) -> int:
    """How many rows meet the condition, as soon as any does."""

    def arrived() -> bool:
        instance.assert_alive()
        return count(lake, table, condition) > 0

    wait_until(arrived, f"{table} has rows where {condition}", seconds=900, pause=0.3)
    return count(lake, table, condition)


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.APPEND, Kind.ICEBERG2_MERGE])
def test_a_huge_transaction_arrives_whole_in_bounded_memory(lab: Lab, full: bool, kind: Kind) -> None:
    megabytes = 2150 if full else 80
    lake = lab.lake(kind)
    lake.source.execute(BIG)
    instance = lake.stream()
    lake.source.execute(big_rows(megabytes))
    assert wait_for_rows(lake, instance, "big", "n = 0") == megabytes * 1000
    lake.source.execute("update big set n = 1 where id % 2 = 0")
    assert wait_for_rows(lake, instance, "big", "n = 1") == megabytes * 500
    lake.command("maintain").assert_done()
    assert instance.peak_memory_bytes() < LIMIT_BYTES
    if not kind.is_log:
        assert mirror_differences(lake.source.url, lake.root) == []
    lake.assert_copied_once()


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.ICEBERG3_MERGE])
def test_a_long_table_is_copied_and_indexed_in_bounded_memory(lab: Lab, full: bool, kind: Kind) -> None:
    rows = 20_000_000 if full else 200_000
    lake = lab.lake(kind)
    lake.source.execute(f"""
        create table item as select i as id, 0 as n from generate_series(1, {rows}) i;
        alter table item add primary key (id);
    """)
    for turn in (1, 2):
        instance = lake.stream(seconds=900)
        lake.source.execute(f"update item set n = {turn} where id % 1000 = {turn}")
        assert wait_for_rows(lake, instance, "item", f"n = {turn}") == rows // 1000
        lake.command("maintain").assert_done()
        assert instance.peak_memory_bytes() < LIMIT_BYTES
        instance.stop()
        lake.wipe_spill_dir()
    assert mirror_differences(lake.source.url, lake.root) == []


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.ICEBERG2_MERGE])
def test_many_tables_change_at_once_in_bounded_memory(lab: Lab, full: bool, kind: Kind) -> None:
    tables, rows = (500, 2000) if full else (20, 200)
    lake = lab.lake(kind)
    lake.source.commit_each("execute format('create table t%s (id int primary key, body text)', i)", tables)
    instance = lake.stream(seconds=900)
    lake.source.execute(
        ";".join(
            f"insert into t{number} select i, repeat(md5(i::text), 31) from generate_series(1, {rows}) i"
            for number in range(1, tables + 1)
        )
    )
    for number in range(1, tables + 1):
        assert wait_for_rows(lake, instance, f"t{number}", "true") == rows
    assert instance.peak_memory_bytes() < LIMIT_BYTES
    assert mirror_differences(lake.source.url, lake.root) == []


def test_small_changes_to_many_tables_with_large_values_take_bounded_memory(lab: Lab) -> None:
    """Each commit reads the value that its update left out, and writes it again."""
    lake = lab.lake(Kind.MERGE)
    tables = [f"doc{number}" for number in range(16)]
    for table in tables:
        lake.source.execute(f"""
            create table {table} (id int primary key, n int, body text);
            insert into {table} values (1, 0, repeat('{table}', 3000000));
        """)
    lake.once().assert_done()
    instance = lake.stream()
    lake.source.execute(";".join(f"update {table} set n = 1" for table in tables))
    for table in tables:
        assert wait_for_rows(lake, instance, table, "n = 1 and length(body) >= 12000000") == 1
    assert instance.peak_memory_bytes() < LIMIT_BYTES


def test_a_long_table_of_many_columns_is_copied_in_bounded_memory(lab: Lab, full: bool) -> None:
    if not full:
        pytest.skip("takes 2 GB")
    lake = lab.lake(Kind.MERGE)
    columns = ", ".join(f"i * {number} as c{number}" for number in range(600))
    lake.source.execute(f"""
        create table wide as select i as id, {columns} from generate_series(1, 400000::bigint) i;
        alter table wide add primary key (id);
    """)
    assert lake.stream(seconds=900).peak_memory_bytes() < LIMIT_BYTES
    assert count(lake, "wide", "c599 = id * 599") == 400000


def make_wide(lake: Lake, table: str, column: str, rows: int) -> None:
    columns = ", ".join(f"c{number} {column}" for number in range(1599))
    lake.source.execute(f"""
        create table {table} (id int primary key, {columns});
        insert into {table} (id) select generate_series(1, {rows});
    """)


def test_many_of_the_widest_tables_are_copied_and_changed_in_bounded_memory(lab: Lab) -> None:
    lake = lab.lake(Kind.MERGE)
    tables = [f"form{number}" for number in range(16)]
    for table in tables:
        make_wide(lake, table, "text default 'N'", 50)
    instance = lake.stream(seconds=300)
    lake.source.execute(";".join(f"update {table} set c0 = 'Y' where id <= 25" for table in tables))
    for table in tables:
        assert wait_for_rows(lake, instance, table, "c0 = 'Y' and c1598 = 'N'") == 25
    assert instance.peak_memory_bytes() < LIMIT_BYTES


def row_groups(lake: Lake, table: str) -> dict[str, int]:
    """Of each file. Its footer has an entry for each column of each, and is held in memory."""
    return {
        path.name: pyarrow.parquet.read_metadata(path).num_row_groups
        for path in lake.folder(table).glob("*.parquet")
    }


def test_nulls_fill_neither_row_groups_nor_files(lab: Lab) -> None:
    lake = lab.lake(Kind.MERGE)
    make_wide(lake, "form", "numeric(38, 2)", 10_000)
    lake.once().assert_done()
    assert list(row_groups(lake, "form").values()) == [1]
    lake.source.execute("insert into form (id) select generate_series(10001, 20000)")
    lake.once().assert_done()
    lake.command("maintain").assert_done()
    assert len(lake.actions("form", "add")) - len(lake.actions("form", "remove")) == 1
    assert count(lake, "form", "c1598 is null") == 20_000


def test_values_that_compress_to_little_do_not_make_a_footer_grow_without_end(lab: Lab) -> None:
    lake = lab.lake(Kind.MERGE)
    make_wide(lake, "form", "numeric(38, 2) default 0", 25_000)
    lake.once().assert_done()
    files = row_groups(lake, "form")
    assert len(files) == 2
    assert max(files.values()) <= 12
    # Small as they are, to merge them would give the same two again.
    lake.command("maintain").assert_done()
    assert row_groups(lake, "form") == files
    assert count(lake, "form", "c1598 = 0") == 25_000


def test_a_large_default_is_written_a_few_rows_at_a_time(lab: Lab) -> None:
    lake = lab.lake(Kind.MERGE)
    lake.source.execute("""
        create table many (id int primary key, name text);
        insert into many select i, i from generate_series(1, 8200) i;
    """)
    lake.once().assert_done()
    lake.source.execute("delete from many where id % 100 = 0")
    lake.once().assert_done()
    lake.source.execute("alter table many add filler text default repeat('x', 70000)")
    instance = lake.stream()
    wait_until(lambda: "changed in place" in instance.log(), "the table is rewritten")
    assert instance.peak_memory_bytes() < LIMIT_BYTES
    assert count(lake, "many", "id % 100 <> 0 and name = id::text and length(filler) = 70000") == 8118
    assert count(lake, "many", "true") == 8118
