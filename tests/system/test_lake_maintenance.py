"""Maintenance keeps Delta and Iceberg tables small and quick, and takes nothing that a reader needs."""

import os
import shutil
import time
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.system.support.instance import Instance
from tests.system.support.lab import Lab
from tests.system.support.lake import MIRROR_KINDS, Kind, Lake
from tests.system.support.lake_history import (
    History,
    IcebergHistory,
    assert_nothing_is_left_over,
    history_of,
)
from tests.system.support.tables import DOC, ITEM, MANY_ITEMS
from tests.system.support.waiting import repeating, wait_until

LOGS = [Kind.APPEND, Kind.ICEBERG2_APPEND]
ONE_OF_EACH_FORMAT = [Kind.MERGE, Kind.ICEBERG2_MERGE]


@pytest.fixture(params=MIRROR_KINDS)
def lake(lab: Lab, request: pytest.FixtureRequest) -> Lake:
    made = lab.lake(request.param)
    made.source.execute(MANY_ITEMS)
    made.once().assert_done()
    return made


@pytest.fixture
def history(lake: Lake) -> History:
    return history_of(lake)


def on(kinds: list[Kind]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("lake", kinds, indirect=True)


def change(lake: Lake) -> None:
    lake.source.execute("""
        update item set note = random() where id = (select min(id) + 100 from item);
        delete from item where id = (select min(id) from item);
        insert into item select max(id) + 1, 'new' from item;
    """)


def scatter(lake: Lake, commits: int = 3) -> None:
    """Leaves small files, and deletes in a mirror: too few of either to be compacted before their time."""
    for _ in range(commits):
        change(lake)
        lake.once().assert_done()
    assert len(history_of(lake).live_files()) > commits


def content(table: pa.Table) -> list[str]:
    return sorted(map(str, table.to_pylist()))


def commit_singly(lake: Lake, instance: Instance, commits: int) -> None:
    """Makes at least this many lake commits of a few rows each."""
    history = history_of(lake)
    for _ in range(commits):
        before = history.commit_count()
        change(lake)
        wait_until(lambda n=before: instance.assert_alive() or history.commit_count() > n, "a commit is made")


@on(MIRROR_KINDS + LOGS)
@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
def test_maintain_compacts_files_and_folds_deletes(lake: Lake, history: History, running: bool) -> None:
    scatter(lake)
    assert lake.kind.is_log or history.dead_rows() > 0
    before = history.version()
    rows = content(history.read(before))
    instance = lake.stream() if running else None
    lake.command("maintain").assert_done()
    assert history.is_compact()
    assert content(history.read(history.version())) == rows
    assert content(history.read(before)) == rows
    if isinstance(history, IcebergHistory):
        assert len(history.entries()) == 1
        assert len(history.manifests(history.version())) <= 2

    change(lake)
    if instance:
        lake.wait_equal(instance)
    else:
        lake.sync()
    lake.assert_copied_once()


@on(ONE_OF_EACH_FORMAT)
def test_maintain_needs_no_source(lake: Lake, history: History) -> None:
    scatter(lake, 1)
    lake.config["source"]["url"] = lake.source.server.url("no_such_database")
    lake.wipe_spill_dir()
    lake.command("maintain").assert_done()
    assert history.is_compact()
    lake.assert_equal()


@on(ONE_OF_EACH_FORMAT)
def test_a_compact_table_is_not_rewritten(lake: Lake, history: History) -> None:
    scatter(lake, 1)
    lake.command("maintain").assert_done()
    files = history.stored_files()
    lake.command("maintain").assert_done()
    assert history.stored_files() == files


@pytest.mark.parametrize("kind", ONE_OF_EACH_FORMAT)
def test_compaction_keeps_to_the_target_size(lab: Lab, kind: Kind) -> None:
    lake = lab.lake(kind)
    lake.settings["target_file_size"] = "1MiB"
    lake.source.execute("create table item (id int primary key, noise bytea)")
    for start in range(0, 48_000, 6000):
        rows = f"select i, sha512(i::text::bytea) from generate_series({start}, {start + 5999}) i"
        lake.source.execute(f"insert into item {rows}")
        lake.once().assert_done()
    lake.command("maintain").assert_done()
    sizes = [path.stat().st_size for path in history_of(lake).live_files()]
    assert len(sizes) < 8
    assert max(sizes) < 2 * 2**20
    lake.assert_equal()


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.APPEND, Kind.ICEBERG3_MERGE, Kind.ICEBERG2_APPEND])
def test_a_large_value_is_found_after_its_file_is_gone(lab: Lab, kind: Kind) -> None:
    lake = lab.lake(kind)
    lake.source.execute(DOC)
    for n in (1, 2):
        lake.once().assert_done()
        lake.source.execute(f"update doc set n = {n} where id = 1; insert into doc values ({n + 1}, 0, '')")
        lake.sync()
        assert_nothing_is_left_over(lake, "doc")


@on(ONE_OF_EACH_FORMAT)
def test_single_runs_keep_the_schedule(lake: Lake, history: History) -> None:
    """No run lasts as long as the interval, so it passes only by a schedule that is stored in the lake."""
    scatter(lake, 2)
    lake.settings["maintenance_interval"] = "3s"

    def compacted() -> bool:
        lake.wipe_spill_dir()
        lake.once().assert_done()
        return history.is_compact()

    wait_until(compacted, "a run finds maintenance due", pause=0.5)
    lake.settings["maintenance_interval"] = "1h"
    scatter(lake, 2)
    lake.assert_equal()


@on(ONE_OF_EACH_FORMAT)
def test_a_run_maintains_at_each_interval(lake: Lake, history: History) -> None:
    lake.settings["maintenance_interval"] = "300ms"
    instance = lake.stream()
    for _ in range(2):
        change(lake)
        lake.wait_equal(instance)
        wait_until(lambda: len(history.live_files()) == 1, "the table is compacted")
    assert history.is_compact()


@on([*MIRROR_KINDS, Kind.APPEND])
def test_a_table_with_many_small_files_is_compacted_sooner(lake: Lake, history: History) -> None:
    lake.settings["commit_interval"] = "20ms"
    instance = lake.stream()
    commit_singly(lake, instance, 30)
    lake.wait_equal(instance)
    wait_until(lambda: len(history.live_files()) <= 16, "small files are compacted")
    if isinstance(history, IcebergHistory):
        wait_until(lambda: len(history.manifests(history.version())) <= 32, "manifests are merged")
    lake.assert_equal()


def test_a_table_with_many_deleted_rows_is_compacted_sooner(lake: Lake, history: History) -> None:
    lake.source.execute("insert into item select i from generate_series(5001, 200000) i")
    lake.once().assert_done()
    [large] = [path for path in history.live_files() if pq.read_metadata(path).num_rows > 100_000]
    instance = lake.stream()
    lake.source.execute("delete from item where id % 20 <> 0")
    wait_until(lambda: large not in history.live_files(), "the deletes are folded in")
    lake.wait_equal(instance)


def test_time_travel_reaches_as_far_as_the_retention(lake: Lake, history: History) -> None:
    """The boundary lies at the start of a pause. A version counts only if the clock proves it young."""
    lake.settings["commit_interval"] = "20ms"
    first, first_files = history.version(), history.live_files()
    instance = lake.stream()
    change(lake)
    lake.wait_equal(instance)
    lake.command("maintain").assert_done()
    commit_singly(lake, instance, 12)  # so that Delta has a checkpoint to keep
    instance.stop()
    time.sleep(0.1)
    boundary = time.time()
    time.sleep(pause := 2)

    young = {}
    for _ in range(3):
        change(lake)
        lake.once().assert_done()
        young[history.version()] = content(history.read(history.version()))
        lake.command("maintain").assert_done()
    started = time.time()
    lake.settings["retain_snapshots"] = f"{round(1000 * (started - boundary))}ms"
    lake.command("maintain").assert_done()
    if time.time() - started >= pause:
        pytest.skip("the machine stalled, so the young versions may have expired rightly")

    assert first not in history.versions()
    assert not first_files & history.stored_files()
    for version, rows in young.items():
        assert content(history.read(version)) == rows
    lake.assert_equal()


@on(MIRROR_KINDS + LOGS)
def test_expiry_leaves_what_readers_and_a_restart_need(lake: Lake) -> None:
    scatter(lake)
    lake.command("resync", "public.item").assert_done()
    scatter(lake, 1)
    assert_nothing_is_left_over(lake, "item")
    lake.wipe_spill_dir()
    change(lake)
    lake.sync()
    assert lake.table("public.item")["copies"] == 2


@pytest.mark.parametrize("kind", ONE_OF_EACH_FORMAT)
@pytest.mark.parametrize("rule", ["hash", "omit"])
def test_the_values_of_a_column_that_is_hidden_expire_from_the_statistics(
    lab: Lab, kind: Kind, rule: str
) -> None:
    lake = lab.lake(kind)
    lake.settings["retain_snapshots"] = "1ms"
    lake.source.execute(ITEM + "update item set note = 'clear-9be2d4'")
    lake.once().assert_done()

    def holders() -> list[str]:
        files = filter(Path.is_file, lake.root.rglob("*"))
        return [path.name for path in files if b"clear-9be2d4" in path.read_bytes()]

    assert len(holders()) > 1
    lake.config["source"] |= {"columns": {"public.item.note": rule}, "hash_key": "hash-key-51c07e"}
    lake.once().assert_done()
    lake.command("maintain").assert_done()
    assert holders() == []
    assert len(lake.rows("item")) == 3


@on(ONE_OF_EACH_FORMAT)
def test_a_strangers_files_stay(lake: Lake, history: History) -> None:
    """They are named as other engines name the files that they have yet to commit."""
    [ours] = history.live_files()
    metadata = next(iter(history.metadata_files())).parent
    theirs = [
        ours.with_name(f"part-00000-{uuid.uuid4()}-c000.snappy.parquet"),
        ours.with_name(f"00000-0-{uuid.uuid4()}-0-00001.parquet"),
        ours.with_name(f"00000-0-{uuid.uuid4()}-00001-deletes.puffin"),
        ours.with_name(f"deletion_vector_{uuid.uuid4()}.bin"),
        ours.with_name(f"{uuid.uuid4()}.parquet"),
        ours.with_name("notes.txt"),
        metadata / f"{uuid.uuid4()}-m0.avro",
        metadata / f"snap-4242-1-{uuid.uuid4()}.avro",
    ]
    for path in theirs:
        shutil.copy(ours, path)
        os.utime(path, (0, 0))
    scatter(lake, 1)
    lake.settings["retain_snapshots"] = "1ms"
    for _ in range(2):
        lake.command("maintain").assert_done()
    assert not ours.exists()
    assert [path for path in theirs if not path.exists()] == []


def test_files_and_metadata_stay_bounded_over_many_commits(lake: Lake, history: History, full: bool) -> None:
    lake.settings |= {"commit_interval": "10ms", "maintenance_interval": "300ms", "retain_snapshots": "500ms"}
    goal = 2000 if full else 80
    instance = lake.stream()
    update = "update item set note = random() where id = (select 1 + (random() * 4999)::int)"
    with lake.source.connect() as source, repeating(lambda: source.execute(update), pause=0.005):
        # Commits of maintenance are not counted.
        wait_until(lambda: batches(instance) >= goal, f"{goal} commits are made", 900 if full else 120, 0.2)

    def bounded() -> bool:
        instance.assert_alive()
        return len(history.stored_files()) <= 5 and len(history.metadata_files()) <= 40

    wait_until(bounded, "the table's folder is small again")
    instance.stop()
    assert sum(path.stat().st_size for path in history.metadata_files()) < 2**20
    assert sum(path.is_file() for path in (lake.root / "_twincommit").rglob("*")) <= 40
    lake.sync()
    lake.assert_copied_once()


def batches(instance: Instance) -> float:
    reasons = ("max_rows", "flush_interval", "caught_up")
    return sum(instance.metric(f'batches_total{{reason="{reason}"}}') for reason in reasons)


@pytest.mark.parametrize("key", ["maintenance_interval", "retain_snapshots"])
@pytest.mark.parametrize(("kind", "value"), [(Kind.PARQUET, "1h"), (Kind.MERGE, "7")])
def test_a_wrong_setting_is_refused(lab: Lab, kind: Kind, key: str, value: str) -> None:
    lake = lab.lake(kind)
    lake.source.execute(ITEM)
    lake.settings[key] = value
    lake.command("maintain").assert_refused(key, code=2)
