"""Cut, damaged, missing and foreign logs give an error that says where, and no row that was not committed."""

import json
import random
import re
import struct
from dataclasses import replace
from pathlib import Path

import pytest

from tests.system.support.files import POSTGRES, lines_of, list_changes
from tests.system.support.lab import Lab
from tests.system.support.oracle import corpus
from tests.system.support.oracle.answers import assert_lists
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.framing import Format, Identity, sealed
from tests.system.support.oracle.replica import Archive, Replica, source_of
from tests.system.support.oracle.workload import TABLES, Workload, create_tables
from tests.system.support.pipeline import Outcome

BLOCK = 512
FIRST_RECORD = 2 * BLOCK + 16
FIRST_VECTOR = FIRST_RECORD + 68


class Logs:
    """Three logs of one thread. The second is the one to harm."""

    def __init__(self, directory: Path, tables: list[str] = TABLES, **options: object) -> None:
        self.database = Database(directory, **options)
        self.work = Workload(self.database, create_tables(self.database, tables))
        self.archive = Archive(self.database)
        self.states = []
        for _ in range(3):
            self.work.run(60)
            self.work.finish()
            self.database.switch()
            self.states.append({table.name: table.rows() for table in self.work.tables})
        _, self.path, _ = self.archive.files()
        self.sequence = self.database.threads[1].log.sequence - 2
        self.data = self.path.read_bytes()

    def listed_with(self, data: bytes) -> Outcome:
        self.path.write_bytes(data)
        return self.archive.list_archived()

    def assert_stopped(self, outcome: Outcome, *nouns: str) -> None:
        outcome.assert_refused(*nouns)
        assert_lists(lines_of(outcome), self.archive.commits(), is_whole=False)

    def assert_placed(self, outcome: Outcome, block: int | None = None) -> None:
        assert self.path.name in outcome.stderr
        assert re.search(rf"sequence {self.sequence}\b", outcome.stderr), outcome.stderr
        assert re.search(rf"block {block or '[0-9]+'}\b", outcome.stderr), outcome.stderr


def patched(data: bytes, at: int, new: bytes, *, repairs_checksum: bool = True) -> bytes:
    data, start = data[:at] + new + data[at + len(new) :], at - at % BLOCK
    if not repairs_checksum:
        return data
    return (
        data[:start]
        + sealed(Format(), data[start : start + BLOCK], 14 if start else 16)
        + data[start + BLOCK :]
    )


def flipped(data: bytes, at: int, pick: random.Random, *, repairs_checksum: bool) -> bytes:
    return patched(data, at, bytes([data[at] ^ 1 << pick.randrange(8)]), repairs_checksum=repairs_checksum)


def test_a_flipped_bit_is_found_in_its_block(tmp_path: Path, full: bool) -> None:
    logs, pick = Logs(tmp_path), random.Random(1)
    for _ in range(200 if full else 12):
        at = pick.randrange(2 * BLOCK, len(logs.data))
        outcome = logs.listed_with(flipped(logs.data, at, pick, repairs_checksum=False))
        logs.assert_stopped(outcome)
        logs.assert_placed(outcome, at // BLOCK)


@pytest.mark.parametrize("at", [1, 21, 28, BLOCK + 8, BLOCK + 23, BLOCK + 156, BLOCK + 176, BLOCK + 192])
def test_a_flipped_bit_in_a_header_names_the_file(tmp_path: Path, at: int) -> None:
    logs = Logs(tmp_path, ["ACCOUNTS"])
    outcome = logs.listed_with(flipped(logs.data, at, random.Random(at), repairs_checksum=False))
    logs.assert_stopped(outcome, logs.path.name)


@pytest.mark.parametrize(
    ("at", "layout", "value"),
    [
        pytest.param(2 * BLOCK + 4, "I", 9, id="block number"),
        pytest.param(2 * BLOCK + 8, "I", 7, id="sequence"),
        pytest.param(FIRST_RECORD, "I", 0x7FFFFFF0, id="huge record"),
        pytest.param(FIRST_RECORD, "I", 8, id="tiny record"),
        pytest.param(FIRST_RECORD + 4, "B", 1, id="no log write"),
        pytest.param(FIRST_RECORD + 24, "H", 1, id="part number"),
        pytest.param(FIRST_RECORD + 26, "H", 0, id="no parts"),
        pytest.param(FIRST_RECORD + 28, "I", 0, id="no blocks"),
        pytest.param(FIRST_RECORD + 28, "I", 0xFFFFFFF0, id="too many blocks"),
        pytest.param(FIRST_VECTOR + 32, "H", 0, id="no length list"),
        pytest.param(FIRST_VECTOR + 32, "H", 0xFFFE, id="huge length list"),
        pytest.param(FIRST_VECTOR + 34, "H", 0xFFF0, id="huge field"),
    ],
)
def test_bad_framing_under_a_good_checksum_is_found(tmp_path: Path, at: int, layout: str, value: int) -> None:
    logs = Logs(tmp_path, ["ACCOUNTS"], is_untidy=False)
    outcome = logs.listed_with(patched(logs.data, at, struct.pack(f"<{layout}", value)))
    logs.assert_stopped(outcome)
    logs.assert_placed(outcome)


def test_a_log_write_that_seems_empty_is_not_passed_over(tmp_path: Path) -> None:
    database = Database(tmp_path, is_untidy=False)
    [table] = create_tables(database, ["EVENTS"])
    archive, transaction = Archive(database), database.begin()
    transaction.insert(table, {"KIND": 1})
    database.flush()
    commit_block = database.threads[1].next_block
    transaction.commit()
    database.switch()
    [path] = archive.files()
    path.write_bytes(patched(path.read_bytes(), commit_block * BLOCK + 16, bytes(4)))
    archive.list_archived().assert_refused(path.name, f"block {commit_block}")


def test_flipped_bits_under_good_checksums_crash_nothing(tmp_path: Path, full: bool) -> None:
    """Nothing can show such damage inside a value."""
    logs, pick, refusals = (
        Logs(tmp_path, [name for name in TABLES if name != "DOCUMENTS"]),
        random.Random(2),
        0,
    )
    for _ in range(600 if full else 25):
        data = logs.data
        for _ in range(4):
            data = flipped(data, pick.randrange(2 * BLOCK, len(data)), pick, repairs_checksum=True)
        if (outcome := logs.listed_with(data)).code:
            outcome.assert_refused()
            assert re.search(r"sequence \d+\b.*block \d+", outcome.stderr), outcome.stderr
            refusals += 1
    assert refusals


def test_the_real_log_with_flipped_bits_crashes_nothing(tmp_path: Path, full: bool) -> None:
    folder, pick = corpus.folder("logs", "free23-insert"), random.Random(3)
    real, path = (folder / "arch1_15_1224959854.dbf").read_bytes(), tmp_path / "harmed.dbf"
    for _ in range(300 if full else 10):
        data = real
        for _ in range(10):
            data = flipped(data, pick.randrange(2 * BLOCK, len(data)), pick, repairs_checksum=True)
        path.write_bytes(data)
        outcome = list_changes(tmp_path, source_of([path], folder / "dictionary.json"))
        if outcome.code:
            outcome.assert_refused("sequence 15", "block")
        else:
            assert len(lines_of(outcome)) <= 1


@pytest.mark.parametrize("is_last", [False, True], ids=["in the middle", "at the end"])
def test_a_cut_log_is_not_taken_for_a_whole_one(tmp_path: Path, is_last: bool) -> None:
    logs = Logs(tmp_path)
    if is_last:
        logs.archive.files()[-1].unlink()
    for size in (2 * BLOCK, 2 * BLOCK + 100, len(logs.data) // 2, len(logs.data) - BLOCK, len(logs.data) - 1):
        outcome = logs.listed_with(logs.data[:size])
        logs.assert_stopped(outcome)
        logs.assert_placed(outcome)
    for size in (30, BLOCK + 50):
        logs.assert_stopped(logs.listed_with(logs.data[:size]), logs.path.name)


def test_blocks_that_were_never_written_or_changed_places(tmp_path: Path) -> None:
    logs = Logs(tmp_path)
    start, one, other, rest = (
        logs.data[a * BLOCK : b * BLOCK] for a, b in ((0, 9), (9, 10), (10, 11), (11, 10**6))
    )
    for data in (start + bytes(BLOCK) + other + rest, start + other + one + rest):
        outcome = logs.listed_with(data)
        logs.assert_stopped(outcome)
        logs.assert_placed(outcome, 9)


def test_a_missing_sequence_is_named(tmp_path: Path) -> None:
    logs = Logs(tmp_path)
    logs.path.unlink()
    logs.assert_stopped(logs.archive.list_archived(), f"sequence {logs.sequence}", "thread 1")


def test_a_log_that_does_not_start_where_the_last_ended(tmp_path: Path) -> None:
    logs = Logs(tmp_path)
    earlier = logs.database.form.scn(logs.archive.scn + 1)
    logs.assert_stopped(logs.listed_with(patched(logs.data, BLOCK + 180, earlier)), logs.path.name)


@pytest.mark.parametrize(("field", "noun"), [("database_id", "database"), ("resetlogs", "incarnation")])
def test_a_foreign_log_is_refused(tmp_path: Path, field: str, noun: str) -> None:
    logs = Logs(tmp_path / "ours")
    foreign = Logs(tmp_path / "theirs", identity=replace(Identity(), **{field: 2_000_000_000}))
    logs.assert_stopped(logs.listed_with(foreign.data), logs.path.name, noun)


@pytest.mark.parametrize(("field", "noun"), [("database_id", "database"), ("resetlogs", "RESETLOGS")])
def test_foreign_files_are_taken_only_by_a_resync_of_all(
    lab: Lab, tmp_path: Path, field: str, noun: str
) -> None:
    ours = Logs(tmp_path / "ours", ["ACCOUNTS"])
    foreign = Logs(tmp_path / "theirs", ["ACCOUNTS"], identity=replace(Identity(), **{field: 2_000_000_000}))
    foreign.work.run(20)
    foreign.work.finish()
    foreign.database.switch()
    theirs = {table.name: table.rows() for table in foreign.work.tables}
    assert theirs != ours.states[-1]
    replica = Replica(lab, POSTGRES, ours.archive)
    replica.catch_up()
    replica.pipeline.config["source"] |= foreign.archive.source
    replica.pipeline.command("resync", "APP.ACCOUNTS").assert_refused(noun)
    replica.pipeline.once().assert_refused(noun)
    replica.assert_holds(ours.states[-1])
    replica.pipeline.command("resync", "--all").assert_done()
    replica.assert_holds(theirs)


def test_a_log_of_an_earlier_incarnation_fills_no_gap(tmp_path: Path) -> None:
    logs = Logs(tmp_path / "ours", ["ACCOUNTS"])
    earlier = Logs(tmp_path / "earlier", ["ACCOUNTS"], identity=replace(Identity(), resetlogs=42))
    logs.assert_stopped(logs.listed_with(earlier.data), f"sequence {logs.sequence}")


def test_a_dictionary_of_another_incarnation_is_refused(tmp_path: Path) -> None:
    archive = Logs(tmp_path, ["ACCOUNTS"]).archive
    archive.dictionary.write_text(json.dumps(json.loads(archive.dictionary.read_text()) | {"resetlogs": 42}))
    outcome = archive.list_archived()
    outcome.assert_refused("incarnation")
    assert not outcome.stdout


@pytest.mark.parametrize("content", ["", "[]", '{"scn": 1', '{"scn": "x", "sys-obj": [{"row-id": 3}]}'])
def test_a_dictionary_that_is_none_is_refused(tmp_path: Path, content: str) -> None:
    archive = Logs(tmp_path, ["ACCOUNTS"]).archive
    archive.dictionary.write_text(content)
    archive.list_archived().assert_refused(archive.dictionary.name)


def test_a_commit_whose_begin_is_in_no_file_is_refused(tmp_path: Path) -> None:
    database = Database(tmp_path)
    [table] = create_tables(database, ["ACCOUNTS"])
    early = database.begin()
    early.insert(table, {"ID": 1})
    archive = Archive(database)
    early.insert(table, {"ID": 2})
    early.commit()
    outcome = archive.list_all()
    outcome.assert_refused("begin")
    assert not outcome.stdout


@pytest.mark.parametrize("harm", ["flipped", "missing"])
def test_a_run_goes_on_once_the_log_is_mended(lab: Lab, tmp_path: Path, harm: str) -> None:
    logs = Logs(tmp_path, ["ACCOUNTS", "EVENTS"])
    replica = Replica(lab, POSTGRES, logs.archive)
    replica.pipeline.config["source"]["files"] = [f"{replica.inbox}/*"]
    first, _, third = logs.archive.files()
    replica.receive(first)
    replica.sync(logs.states[0])
    replica.receive(third)
    if harm == "flipped":
        replica.receive(flipped(logs.data, FIRST_VECTOR, random.Random(4), repairs_checksum=False), "second")
    replica.pipeline.once().assert_refused(f"sequence {logs.sequence}")
    replica.assert_holds(logs.states[0])
    replica.receive(logs.data, "second")
    replica.sync(logs.states[2])


def test_another_database_under_the_old_name_stops_the_run(lab: Lab, tmp_path: Path) -> None:
    logs = Logs(tmp_path / "ours", ["ACCOUNTS"])
    replica = Replica(lab, POSTGRES, logs.archive)
    replica.catch_up()
    other = Logs(tmp_path / "theirs", ["ACCOUNTS"], identity=replace(Identity(), database_id=42))
    replica.pipeline.config["source"] = other.archive.source
    replica.pipeline.once().assert_refused("resync")
    replica.assert_holds(logs.states[2])


def test_a_thread_whose_files_come_too_late_stops_the_run(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path, threads=2)
    [table] = create_tables(database, ["ACCOUNTS"])
    replica = Replica(lab, POSTGRES, Archive(database))
    for thread in (2, 1):
        transaction = database.begin(thread)
        transaction.insert(table, {"ID": thread})
        transaction.commit()
    database.threads[1].switch()
    replica.pipeline.once().assert_done()
    database.switch()
    replica.pipeline.once().assert_refused("thread 2")
