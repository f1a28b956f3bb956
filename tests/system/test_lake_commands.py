"""`check`, `status`, `resync` and `drop` on lakes, the change log's columns, and what is refused."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from tests.system.support.engines import Pyiceberg
from tests.system.support.instance import tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import MAIN_KINDS, Kind, Lake
from tests.system.support.lake_content import Row
from tests.system.support.tables import ITEM, OTHER
from tests.system.support.waiting import wait_until
from tools.lake import query_deltalake


@pytest.fixture(params=MAIN_KINDS)
def lake(lab: Lab, request: pytest.FixtureRequest) -> Lake:
    made = lab.lake(request.param)
    made.source.execute(ITEM)
    return made


def files_in(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def log_of(lake: Lake) -> list[Row]:
    return sorted(lake.rows("item"), key=lambda row: (row["_tc_lsn"], row["_tc_seq"]))


def test_check_names_the_readers_and_leaves_nothing(lake: Lake) -> None:
    before = lake.source.objects()
    outcome = lake.command("check")
    outcome.assert_done()
    assert re.search(r"^Readers:", outcome.output, re.MULTILINE)
    assert not files_in(lake.root)
    assert lake.source.objects() == before


def test_check_proves_write_access(lab: Lab) -> None:
    lake = lab.lake()
    lake.source.execute(ITEM)
    lake.root.rmdir()
    lake.root.write_text("a file in the folder's place")
    lake.command("check").assert_refused(str(lake.root))


def test_status_reads_the_lake_when_nothing_runs(lake: Lake) -> None:
    lake.sync()
    first = lake.status()
    assert (first["running"], tables_of(first)["public.item"]["state"]) == (False, "streaming")
    lake.source.execute("insert into item values (4)")
    lake.sync()
    lake.wipe_spill_dir()
    assert lake.status()["position"] not in (None, first["position"])


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
def test_resync_copies_one_table_again(lake: Lake, running: bool) -> None:
    lake.source.execute(OTHER)
    lake.sync()
    instance = lake.stream() if running else None
    lake.command("resync", "public.item").assert_done()
    if instance:
        wait_until(lambda: instance.table("public.item")["copies"] == 2, "the table is copied again")
        instance.wait_streaming()
        instance.stop()
    lake.source.execute("update item set note = 'after' where id = 1")
    lake.sync()
    assert [lake.table(f"public.{name}")["copies"] for name in ("item", "other")] == [2, 1]
    if lake.kind.is_log:
        copy = ["truncate", "snapshot", "snapshot", "snapshot"]
        assert [row["_tc_op"] for row in log_of(lake)] == [*copy, *copy, "update"]


def test_drop_removes_all_but_the_tables(lake: Lake) -> None:
    untouched = lake.source.objects()
    lake.sync()
    state = lake.root / "_twincommit" / lake.name
    assert files_in(state)
    lake.command("drop", "--yes").assert_done()
    assert lake.source.objects() == untouched
    assert not files_in(state)
    lake.assert_equal()


def test_a_foreign_table_is_refused(lake: Lake) -> None:
    folder, rows = lake.folder("item"), pa.table({"id": pa.array([9], pa.int32()), "note": ["theirs"]})
    if lake.kind is Kind.PARQUET:
        folder.mkdir(parents=True)
        pq.write_table(rows, folder / "theirs.parquet")
    elif lake.kind.is_iceberg:
        Pyiceberg(lake).write_new("item", rows)
    else:
        write_deltalake(folder, rows)
    before = files_in(folder)
    lake.command("check").assert_refused("public.item")
    lake.once().assert_refused("public.item")
    assert files_in(folder) == before


def test_another_pipelines_table_is_refused(lab: Lab, lake: Lake) -> None:
    lake.sync()
    before = files_in(lake.folder("item"))
    second = lab.lake(lake.kind, lake.source)
    second.settings["root"] = str(lake.root)
    second.once().assert_refused("public.item")
    assert files_in(lake.folder("item")) == before


def test_parquet_cannot_merge(lab: Lab) -> None:
    lake = lab.lake(Kind.PARQUET)
    lake.settings["mode"] = "merge"
    lake.once().assert_refused("parquet", "append", code=2)


def test_path_places_the_tables_and_the_state(lab: Lab) -> None:
    lake = lab.lake()
    lake.settings["path"] = "replica/{schema}_{table}/current"
    lake.source.execute('create table "a/b c" (id int primary key); insert into "a/b c" values (1)')
    lake.once().assert_done()
    assert query_deltalake(lake.root / "replica/public_a~2Fb~20c/current").to_pylist() == [{"id": 1}]
    assert files_in(lake.root / "replica/_twincommit" / lake.name)


@pytest.mark.parametrize("lake", [Kind.APPEND, Kind.PARQUET, Kind.ICEBERG2_APPEND], indirect=True)
def test_a_log_keeps_every_change_with_its_transaction(lake: Lake) -> None:
    lake.sync()
    transaction = lake.source.connect()
    with transaction, transaction.transaction():
        [(number,)] = transaction.execute("select pg_current_xact_id()::text")
        transaction.execute("""
            insert into item values (4, 'a'); update item set note = 'b' where id = 4;
            update item set id = 5 where id = 4; delete from item where id = 5; truncate item;
        """)
    lake.sync()
    changes = log_of(lake)[4:]
    assert [(row["_tc_op"], row["id"]) for row in changes] == [
        ("insert", 4),
        ("update", 4),
        ("delete", 4),
        ("insert", 5),
        ("delete", 5),
        ("truncate", None),
    ]
    [(_, txn, committed)] = {(row["_tc_lsn"], row["_tc_txn"], row["_tc_commit_ts"]) for row in changes}
    assert str(txn) == number
    assert abs(datetime.now(UTC) - committed) < timedelta(minutes=5)
    assert (lake.folder("item") / "_twincommit/_checkpoint").exists() == (lake.kind is Kind.PARQUET)
