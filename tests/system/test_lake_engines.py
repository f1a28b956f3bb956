"""Under --full: Spark maintains tables beside a busy pipeline, and Trino reads them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

import pytest

from tests.system.support.bank import open_bank, transfers
from tests.system.support.catalogs import Catalog, CatalogServers
from tests.system.support.engines import SparkOnDelta, SparkOnIceberg
from tests.system.support.instance import Instance
from tests.system.support.lab import Lab
from tests.system.support.lake import MIRROR_KINDS, Kind, Lake
from tests.system.support.lake_bank import assert_books_are_right, wait_for_new_transfers
from tests.system.support.lake_history import history_of
from tests.system.support.spark import Spark, SparkError
from tests.system.support.trino import Trino, trino_server

# Says whether it did any work on the table.
type Job = Callable[[str], bool]

# What Spark says when it loses a race.
CONFLICTS = ("DELTA_CONCURRENT", "CommitFailedException", "ValidationException", "Cannot commit")
CHURNED_TABLES = ("account", "ledger")
ALIVE = "_tc_op not in ('delete', 'truncate')"


@pytest.fixture(scope="module")
def trino(full: bool, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Trino]:
    if not full:
        pytest.skip("Trino runs only under --full")
    with trino_server(tmp_path_factory.mktemp("trino")) as server:
        yield server


@pytest.fixture(scope="module")
def catalogs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[CatalogServers]:
    with CatalogServers(tmp_path_factory.mktemp("catalogs")) as servers:
        yield servers


def delta_jobs(lake: Lake, spark: Spark) -> dict[str, Job]:
    """VACUUM spares young files only by the table's retention, and must spare those not yet committed."""
    engine = SparkOnDelta(lake, spark)
    for table in (*CHURNED_TABLES, "transfer"):
        retention = "'delta.deletedFileRetentionDuration' = 'interval 30 seconds'"
        engine.sql(f"alter table {{}} set tblproperties ({retention})", table)

    def vacuum(table: str) -> bool:
        before = history_of(lake, table).stored_files()
        engine.sql("vacuum {}", table)
        return bool(before - history_of(lake, table).stored_files())

    return {"OPTIMIZE": engine.compact, "VACUUM": vacuum}


def iceberg_jobs(catalog: Catalog, spark: Spark) -> dict[str, Job]:
    engine = SparkOnIceberg(catalog.lake, spark, catalog)
    return {
        "rewrite_manifests": engine.rewrite_manifests,
        "rewrite_data_files": engine.compact,
        "expire_snapshots": engine.expire,
    }


def attempt(jobs: dict[str, Job], tables: tuple[str, ...], instance: Instance) -> Counter[tuple[str, str]]:
    done: Counter[tuple[str, str]] = Counter()
    for table in tables:
        for name, job in jobs.items():
            try:
                done[name, table] += job(table)
            except SparkError as error:
                assert any(words in str(error) for words in CONFLICTS), error
            instance.assert_alive()
    print(dict(done))
    return +done


@pytest.mark.parametrize("kind", [*MIRROR_KINDS, Kind.APPEND, Kind.ICEBERG2_APPEND])
def test_spark_maintains_tables_beside_a_busy_pipeline(
    lab: Lab, spark: Spark, catalogs: CatalogServers, kind: Kind
) -> None:
    """On a table whose every file changes, Spark may always lose. So the load also pauses."""
    lake = lab.lake(kind)
    lake.settings["commit_interval"] = "2s"
    open_bank(lake.source)
    # Without a catalog Spark commits by a rename, which on local disk can replace another's commit.
    catalog = Catalog(catalogs, "rest", lake) if kind.is_iceberg else None
    instance = lake.stream()
    jobs = iceberg_jobs(catalog, spark) if catalog else delta_jobs(lake, spark)
    wanted = {(name, table) for name in jobs for table in (*CHURNED_TABLES, "transfer")}
    deadline = time.monotonic() + 1200
    while wanted:
        assert time.monotonic() < deadline, f"these never succeeded: {wanted}"
        with transfers(lake.source):
            wait_for_new_transfers(lake, instance)
            wanted -= attempt(jobs, (*CHURNED_TABLES, "transfer"), instance).keys()
            wait_for_new_transfers(lake, instance)
        wanted -= attempt(jobs, CHURNED_TABLES, instance).keys()
    with transfers(lake.source):
        wait_for_new_transfers(lake, instance)
    instance.stop()
    assert_books_are_right(lake)


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.APPEND, Kind.ICEBERG2_MERGE, Kind.ICEBERG2_APPEND])
def test_trino_reads_tables_before_and_after_maintenance(lab: Lab, trino: Trino, kind: Kind) -> None:
    """This Trino is older than Iceberg's version 3. It reads Delta's zoned times in milliseconds."""
    lake = lab.lake(kind)
    lake.source.execute("""
        create table item (
            id int primary key, small int2, flag bool, ratio float8, price numeric(12, 2),
            wide numeric(30, 4), "a note" text, day date, wall timestamp, zoned timestamptz, sizes int[],
            raw bytea
        );
        insert into item
        select i, i - 100, i % 2 = 0, i / 8.0, i * 1.25, i * -1e20, 'é' || i, date '1969-12-01' + i,
               timestamp '2024-02-29 23:59:59.000001' + i * interval '1s',
               timestamptz '2024-01-01 00:00:00.123Z' + i * interval '1h', array[i, null], int4send(i)
        from generate_series(1, 3000) i;
        insert into item (id) values (0);
    """)
    same = 'id, small, flag, ratio, cast(price as varchar), cast(wide as varchar), "a note", sizes'
    times = "cast(day as varchar), cast(wall as varchar), "
    in_source = f"{same}, {times} extract(epoch from zoned)::float8, upper(encode(raw, 'hex'))"
    in_trino = f"{same}, {times} to_unixtime(zoned), to_hex(raw)"

    def compare() -> None:
        table = trino.register(lake.entry("item"))
        if kind.is_log:
            latest = "row_number() over (partition by id order by _tc_lsn desc, _tc_seq desc)"
            table = f"(select * from (select *, {latest} as n from {table}) where n = 1 and {ALIVE})"
        for condition in (
            "true",
            "id between 90 and 110",
            "price > 3700",
            "\"a note\" = 'new'",
            "day is null",
        ):
            wanted = lake.source.rows(f"select {in_source} from item where {condition} order by id")
            found = trino.rows(f"select {in_trino} from {table} where {condition} order by id")
            assert list(map(tuple, found)) == wanted, condition

    for turn in range(12):  # past a checkpoint of Delta's log
        lake.once().assert_done()
        lake.source.execute(f"""
            update item set "a note" = 'new' where id % 100 = {turn}; delete from item where id = 95 + {turn}
        """)
    lake.once().assert_done()
    compare()
    lake.settings["retain_snapshots"] = "1ms"
    lake.command("maintain").assert_done()
    lake.source.execute("delete from item where id = 90")
    lake.once().assert_done()
    compare()
