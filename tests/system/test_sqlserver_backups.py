"""Real chains of backups reach every kind of target, however their files arrive."""

import random
import struct
import subprocess
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

from tests.system.support.files import POSTGRES, TARGETS
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.lake_content import in_order
from tests.system.support.sqlserver import records
from tests.system.support.sqlserver.answers import as_listed, assert_same_rows, final_rows, types_of
from tests.system.support.sqlserver.backup import Backup
from tests.system.support.sqlserver.corpus import CHAINS, FULL_BACKUPS, HOURS_AHEAD, case
from tests.system.support.sqlserver.log import Block, LogWriter, Lsn, Operation, number
from tests.system.support.sqlserver.pages import Page, RowId, rows_of
from tests.system.support.sqlserver.replica import Replica, run_changes
from tests.system.support.sqlserver.rows import Values

PLAIN, STRIPED, NEWER = "trn-2008r2-inserts", "trn-2008r2-striped", "trn-2016-inserts"


class Chain:
    """Each backup is given as its stripes."""

    def __init__(self, name: str) -> None:
        self.case = case(name)
        self.backups = self.case.backups()
        stripes: dict[tuple[str, Lsn], list[Path]] = {}
        for path, backup in self.backups.items():
            stripes.setdefault((backup.kind, backup.last), []).append(path)
        self.logs = [paths for (kind, _), paths in stripes.items() if kind == "L"]
        # The one in the middle of the chain is a differential or a second full backup.
        self.full, self.middle = (paths for (kind, _), paths in stripes.items() if kind != "L")

    def replica(self, lab: Lab, target: str, *backups: list[Path]) -> Replica:
        replica = Replica(lab, target, types_of(self.case))
        for stripes in backups:
            for path in stripes:
                replica.receive(path)
        return replica

    def rows_after(self, logs: int) -> dict[str, list[Values]]:
        """The last 60 changes are inserts into an empty table."""
        end = self.backups[[self.full, *self.logs][logs][0]].last
        inserts = self.case.lines("changes")[-60:]
        return {"steps": [line["after"] for line in inserts if Lsn.parse(line["commit_lsn"]) < end]}


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Each chain and each target once, or under --full every pair."""
    if "pair" in metafunc.fixturenames:
        pairs = (
            product(CHAINS, TARGETS)
            if metafunc.config.getoption("--full")
            else zip(CHAINS, TARGETS, strict=True)
        )
        metafunc.parametrize("pair", list(pairs), ids="-".join)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CHAINS)
def test_a_whole_chain_arrives_at_once(lab: Lab, name: str, target: str) -> None:
    chain = Chain(name)
    replica = chain.replica(lab, target, chain.case.files())
    replica.sync(final_rows(chain.case))
    assert {table["name"] for table in replica.pipeline.status()["tables"]} == {
        f"dbo.{table}" for table in types_of(chain.case)
    }
    replica.pipeline.command("verify").assert_done()


@pytest.mark.parametrize("name", FULL_BACKUPS)
def test_a_full_backup_is_copied(lab: Lab, name: str) -> None:
    replica = Replica(lab, POSTGRES, types_of(case(name)))
    replica.receive(*case(name).files())
    replica.sync(final_rows(case(name)))


def test_each_run_takes_the_backup_that_has_come(lab: Lab, pair: tuple[str, str]) -> None:
    chain, target = Chain(pair[0]), pair[1]
    replica = chain.replica(lab, target)
    for logs, stripes in enumerate([chain.full, *chain.logs]):
        for path in stripes:
            replica.receive(path)
        replica.sync(chain.rows_after(logs))
    replica.pipeline.assert_copied_once()


def test_random_kills_lose_and_double_nothing(lab: Lab, full: bool, pair: tuple[str, str]) -> None:
    chain, target = Chain(pair[0]), pair[1]
    replica = chain.replica(lab, target)
    pick = random.Random(1)
    for logs, stripes in enumerate([chain.full, *chain.logs]):
        for path in stripes:
            replica.receive(path)
        # Lives grow longer until one is enough, so that the kills fall on each step in turn.
        life = 0.02
        while True:
            instance = replica.pipeline.start("--once")
            with suppress(subprocess.TimeoutExpired):
                replica.pipeline.outcome_of(instance, life).assert_done()
                break
            instance.kill()
            life *= pick.uniform(1, 1.05 if full else 1.6)
        replica.assert_holds(chain.rows_after(logs))
    replica.pipeline.assert_copied_once()


def test_a_running_pipeline_takes_files_in_any_order(lab: Lab, pair: tuple[str, str]) -> None:
    chain, target = Chain(pair[0]), pair[1]
    replica = chain.replica(lab, target, chain.full)
    instance = replica.pipeline.stream()
    files = [path for stripes in [chain.middle, *chain.logs] for path in stripes]
    pick = random.Random(2)
    for path in pick.sample(files, len(files)):
        replica.receive(path, f"{pick.random()}.{pick.choice(['trn', 'bak', 'x'])}")
        time.sleep(0.1)
    replica.wait_holds(instance, final_rows(chain.case))
    instance.stop()
    replica.pipeline.assert_copied_once()


def test_a_half_written_file_is_waited_for(lab: Lab) -> None:
    chain = Chain(NEWER)
    replica = chain.replica(lab, POSTGRES, chain.full, chain.logs[0])
    instance = replica.pipeline.stream()
    data = chain.logs[1][0].read_bytes()
    for size in (0, 100, 9000, len(data) - 9000):
        replica.receive(data[:size], "growing")
        time.sleep(0.4)
        replica.wait_holds(instance, chain.rows_after(1))
    replica.receive(data, "growing")
    replica.wait_holds(instance, chain.rows_after(2))


def test_copies_of_a_file_and_sets_in_one_file_are_read_once(lab: Lab) -> None:
    chain = Chain(PLAIN)
    replica = chain.replica(lab, POSTGRES, chain.full, chain.full)
    replica.sync(chain.rows_after(0))
    first, *others = (chain.backups[path].descriptors for [path] in chain.logs)
    replica.receive(bytes(Backup(first + [each for descriptors in others for each in descriptors[2:]])))
    replica.receive(*chain.logs[2])
    replica.sync(chain.rows_after(6))


def test_a_pipeline_goes_on_without_its_spill_dir_and_with_its_files_renamed(lab: Lab) -> None:
    chain = Chain(PLAIN)
    replica = chain.replica(lab, POSTGRES, chain.full, *chain.logs[:3])
    replica.sync(chain.rows_after(3))
    for path in replica.inbox.iterdir():
        path.rename(path.with_suffix(".old"))
    replica.pipeline.config["spill_dir"] = str(replica.pipeline.directory / "another")
    for [path] in chain.logs[3:]:
        replica.receive(path)
    replica.sync(chain.rows_after(6))


@pytest.mark.parametrize("kind", [Kind.APPEND, Kind.PARQUET])
def test_append_mode_keeps_each_change_once(lab: Lab, kind: Kind) -> None:
    chain = Chain(NEWER)
    replica = chain.replica(lab, kind, chain.full)
    replica.pipeline.once().assert_done()
    for [path] in chain.logs:
        replica.receive(path)
    replica.pipeline.once().assert_done()
    log = in_order(replica.rows("steps"))
    expected = chain.case.lines("changes")[1:]
    assert [row["_tc_op"] for row in log] == ["truncate", *["insert"] * 60]
    assert [row["step"] for row in log[1:]] == [line["after"]["step"] for line in expected]
    assert [row["_tc_commit_ts"].isoformat(timespec="microseconds")[:26] + "Z" for row in log[1:]] == [
        as_listed(line, HOURS_AHEAD[NEWER])["commit_ts"] for line in expected
    ]
    assert_same_rows(types_of(chain.case)["steps"], log[1:], chain.rows_after(6)["steps"])


def test_verify_finds_a_row_that_was_changed_and_resync_mends_it(lab: Lab) -> None:
    chain = Chain(PLAIN)
    replica = chain.replica(lab, POSTGRES, chain.case.files())
    replica.sync(chain.rows_after(6))
    replica.pipeline.target.execute("update dbo.steps set step = -1 where step = 5")
    outcome = replica.pipeline.command("verify")
    assert outcome.code == 1 and "dbo.steps" in outcome.output, outcome.output
    replica.pipeline.command("resync", "dbo.steps").assert_done()
    replica.sync(chain.rows_after(6))


def test_a_missing_log_backup_is_named_by_its_range(lab: Lab) -> None:
    chain = Chain(NEWER)
    replica = chain.replica(lab, POSTGRES, chain.full, chain.logs[0])
    replica.sync(chain.rows_after(1))
    for [path] in chain.logs[2:]:
        replica.receive(path)
    missing = chain.backups[chain.logs[1][0]]
    replica.pipeline.once().assert_refused(str(missing.first), str(missing.last))
    replica.assert_holds(chain.rows_after(1))
    run_changes(replica.pipeline.directory, replica.inbox.iterdir()).assert_refused(
        str(missing.first), str(missing.last)
    )
    replica.receive(*chain.logs[1])
    replica.sync(chain.rows_after(6))
    replica.pipeline.assert_copied_once()


@pytest.mark.parametrize("stripe", [0, 1])
@pytest.mark.parametrize("backup", [0, 3])
def test_a_missing_stripe_is_named_by_its_range(lab: Lab, backup: int, stripe: int) -> None:
    chain = Chain(STRIPED)
    path = [chain.full, *chain.logs][backup][stripe]
    replica = chain.replica(
        lab, POSTGRES, [each for each in chain.case.files() if each not in (path, *chain.middle)]
    )
    replica.pipeline.once().assert_refused(
        "stripe", str(chain.backups[path].first), str(chain.backups[path].last)
    )
    replica.receive(path)
    replica.sync(chain.rows_after(6))


def test_backups_of_another_database_are_refused(lab: Lab) -> None:
    chain, other = Chain(PLAIN), Chain(NEWER)
    replica = chain.replica(lab, POSTGRES, chain.full, chain.logs[0])
    replica.sync(chain.rows_after(1))
    ours = list(replica.inbox.iterdir())

    # This one even fits the chain.
    real = chain.backups[chain.logs[1][0]]
    stranger = replica.receive(
        bytes(other.backups[other.logs[0][0]].remade(real.first, real.last, real.blocks))
    )
    replica.pipeline.once().assert_refused("database", stranger.name)
    for path in [*ours, stranger]:
        path.unlink()
    for path in other.case.files():
        replica.receive(path)
    replica.pipeline.once().assert_refused("database", "resync")
    replica.assert_holds(chain.rows_after(1))


@pytest.mark.parametrize(("flag", "noun"), [(0x4, "encrypted"), (0x80, "Zstandard")])
def test_a_backup_that_cannot_be_read_is_refused_by_name(lab: Lab, flag: int, noun: str) -> None:
    [path] = case("bak-2016-compressed").files()
    data = bytearray(path.read_bytes())
    data[12] |= flag
    replica = Replica(lab, POSTGRES, {})
    file = replica.receive(bytes(data))
    replica.pipeline.once().assert_refused(noun, file.name)


def test_a_compressed_table_is_refused_by_name(lab: Lab) -> None:
    shop = case("bak-2017-4k-sectors")
    [backup] = shop.backups().values()
    [partition] = (line["partition_id"] for line in shop.lines("layout") if line["table"] == "Products")
    [place] = (
        place for place, row in rows_of(backup.pages, 5 << 16).items() if number(row, 4, 8) == partition
    )
    pages = {page.id: page for page in backup.pages}
    data = bytearray(pages[place.page].plain)
    data[pages[place.page].offsets[place] + 39] = 1
    pages[place.page] = Page.sealed(bytes(data))
    replica = Replica(lab, POSTGRES, types_of(shop))
    replica.receive(bytes(backup.remade(backup.first, backup.last, backup.blocks, list(pages.values()))))
    replica.pipeline.once().assert_refused("dbo.Products", "compress")
    replica.pipeline.config["source"]["exclude"] = ["dbo.Products"]
    replica.sync({table: rows for table, rows in final_rows(shop).items() if table != "Products"})
    assert not replica.has("Products")


@pytest.mark.parametrize("commits", [True, False])
def test_pages_that_were_read_late_count_each_committed_row_once(lab: Lab, commits: bool) -> None:
    """One long full backup: its pages have the 30 rows that its log inserts, the last not yet committed."""
    chain = Chain(PLAIN)
    full, late = chain.backups[chain.full[0]], chain.backups[chain.middle[0]]
    pages = {page.id: page for page in full.pages + late.pages}
    blocks = {
        block.lsn: block
        for backup in chain.backups.values()
        for block in backup.blocks
        if block.lsn < late.last
    }
    last = Lsn.parse(chain.case.lines("changes")[29]["commit_lsn"])._replace(slot=1)
    begin, insert, commit = blocks[last].records
    blocks[last] = Block.of(last, [begin.data, insert.data], blocks[last].version)
    full = full.remade(full.first, late.last, [blocks[lsn] for lsn in sorted(blocks)], list(pages.values()))
    rows = chain.rows_after(6)["steps"]
    replica = chain.replica(lab, POSTGRES)
    replica.receive(bytes(full))
    replica.sync({"steps": rows[:29]})

    log = LogWriter(full.last, full.blocks[0].version)
    if commits:
        log.append(commit.data)
    else:
        place = RowId(*struct.unpack_from("<IHH", insert.data, 24))
        target = records.Target(insert.partition, pages[place.page].unit, place, insert.lsn, b"")
        log.append(target.delete(records.Link(insert.transaction, begin.lsn, True), b""))
        log.append(commit.data[:22] + bytes([Operation.ABORT]) + commit.data[23:])
    replica.receive(bytes(full.continued(log.take())))
    replica.sync({"steps": rows[: 30 if commits else 29]})
