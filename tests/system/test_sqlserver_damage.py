"""A cut or damaged file gives the right answer, or an error with its name and an offset."""

import random
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.system.support.files import POSTGRES
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Outcome
from tests.system.support.sqlserver.answers import final_rows, types_of
from tests.system.support.sqlserver.backup import Backup
from tests.system.support.sqlserver.corpus import Case, case
from tests.system.support.sqlserver.log import Block, ldf_blocks, number
from tests.system.support.sqlserver.pages import PAGE, Page, pages_in
from tests.system.support.sqlserver.replica import Replica, run_changes

# sysrscols, sysrowsets, sysallocunits, sysschobjs and syscolpars
CATALOG = (3, 5, 7, 34, 41)


def matters(page: Page) -> bool:
    return page.id in (1, 9) or (
        page.kind in (1, 3) and (page.unit >> 56 == 1 or number(page.data, 24, 4) in CATALOG)
    )


def parts_of(path: Path) -> list[tuple[int, Block | Page]]:
    """The blocks and pages that are read, by offset. Damage to an .ldf's last block is a torn write."""
    data = path.read_bytes()
    if path.suffix == ".ldf":
        parts = ldf_blocks(data)[:-1]
    elif path.suffix == ".mdf":
        parts = list(filter(matters, pages_in(data)))
    else:
        backup = Backup.parse(data)
        parts = [*backup.blocks, *filter(matters, backup.pages)]
    return [(data.index(part.data), part) for part in parts]


def flipped(data: bytes, at: int, pick: random.Random) -> bytes:
    return data[:at] + bytes([data[at] ^ 1 << pick.randrange(8)]) + data[at + 1 :]


def in_use(part: bytes, pick: random.Random) -> int:
    """An offset, as often in the header as after it."""
    return (
        pick.randrange(64)
        if pick.random() < 0.5
        else pick.choice([at for at, byte in enumerate(part) if byte])
    )


def damaged(path: Path, rounds: int) -> Iterator[tuple[str, bytes]]:
    """What was done, and the result. Only bytes that a checksum covers, or that frame others, are flipped."""
    data = path.read_bytes()
    pick = random.Random(path.name)
    parts = [(at, part.data) for at, part in parts_of(path) if part.has_checksum]
    end = max(at + len(part) for at, part in parts)
    frames = [
        found.start()
        for found in re.finditer(
            rb"TAPE|RAID|SSET|SFMB|M[SQ](CI|DA|TL|LS)|[SA]PAD|SCIN|\xab[\x40\x80]\0\0", data
        )
    ]
    for turn in range(rounds):
        if turn % 4 == 0:
            size = pick.randrange(512, end, pick.choice([1, 512]))
            yield f"cut to {size}", data[:size]
            continue
        start, part = pick.choice(parts)
        at = (
            pick.choice(frames) + pick.randrange(64)
            if frames and turn % 4 == 1
            else start + in_use(part, pick)
        )
        yield f"flipped at {at}", flipped(data, at, pick)


def copies(files: Case, folder: Path) -> list[Path]:
    return [Path(shutil.copy(path, folder)) for path in files.files()]


def assert_names_the_place(outcome: Outcome, path: Path, damage: str) -> None:
    assert outcome.code == 1, f"{damage}: {outcome.stderr}"
    assert path.name in outcome.stderr and re.search(r"(offset|byte) \d+", outcome.stderr), (
        f"{damage}: {outcome.stderr}"
    )


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("ldf-2012-books", "Books_log.ldf"),
        ("ldf-2012-books", "Books.mdf"),
        ("trn-2008r2-inserts", "RestoreTimeClean.bak"),
        ("trn-2016-inserts", "RestoreTimeClean_2.trn"),
        ("trn-2016-inserts", "RestoreTimeClean2_3.trn"),
    ],
)
def test_changes_lists_nothing_wrong(tmp_path: Path, full: bool, name: str, file: str) -> None:
    files, path = copies(case(name), tmp_path), tmp_path / file
    right = run_changes(tmp_path, files).stdout
    refusals = 0
    for damage, data in list(damaged(path, 300 if full else 12)):
        path.write_bytes(data)
        outcome = run_changes(tmp_path, files)
        if outcome.code == 0:
            assert outcome.stdout == right, damage
        else:
            assert_names_the_place(outcome, path, damage)
            assert right.startswith(outcome.stdout), damage
            refusals += 1
    assert refusals >= 4


def test_a_damaged_log_backup_stops_the_run_until_it_is_replaced(lab: Lab) -> None:
    chain = case("trn-2016-inserts")
    full, *others = chain.backups()
    replica = Replica(lab, POSTGRES, types_of(chain))
    replica.receive(full)
    replica.sync({"steps": []})
    for path in others:
        replica.receive(path, path.name)
    path = replica.inbox / "RestoreTimeClean_3.trn"
    data = path.read_bytes()
    path.write_bytes(flipped(data, parts_of(path)[3][0] + 200, random.Random(1)))
    assert_names_the_place(replica.pipeline.once(), path, "flipped")
    steps = sorted(row["step"] for row in replica.rows("steps"))
    assert steps == list(range(len(steps))) and len(steps) < 30
    path.write_bytes(data)
    replica.sync(final_rows(chain))


@pytest.mark.parametrize("name", ["bak-2016-compressed", "bak-2017-4k-sectors"])
def test_a_damaged_full_backup_is_not_copied_wrong(lab: Lab, full: bool, name: str) -> None:
    [path] = case(name).files()
    data, pick = path.read_bytes(), random.Random(1)
    replica = Replica(lab, POSTGRES, types_of(case(name)))
    file = replica.receive(path)
    replica.sync(final_rows(case(name)))
    if data.startswith(b"MSSQLBAK"):
        places = [pick.randrange(len(data)) for _ in range(100 if full else 8)]
    else:
        tables = [at for at, part in parts_of(path) if isinstance(part, Page) and part.unit >> 56 == 1]
        places = [pick.choice(tables) + pick.randrange(160) for _ in range(100 if full else 8)]
    refusals = 0
    for at in places:
        file.write_bytes(flipped(data, at, pick))
        replica.pipeline.config["spill_dir"] = str(replica.pipeline.directory / f"spill-{at}")
        outcome = replica.pipeline.command("resync", "--all")
        if outcome.code != 0:
            assert_names_the_place(outcome, file, f"flipped at {at}")
            refusals += 1
        replica.assert_holds(final_rows(case(name)))
    assert refusals


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("ldf-2016-movies", ".ldf"),
        ("ldf-2016-movies", ".mdf"),
        ("ldf-2008r2-rollbacks", ".ldf"),
        ("ldf-2008r2-rollbacks", ".mdf"),
    ],
)
def test_damage_that_no_checksum_shows_is_no_crash(
    tmp_path: Path, full: bool, name: str, suffix: str
) -> None:
    files = copies(case(name), tmp_path)
    [path] = (file for file in files if file.suffix == suffix)
    data, parts, pick = path.read_bytes(), parts_of(path), random.Random(1)
    for turn in range(300 if full else 12):
        changed = bytearray(data)
        for at, part in pick.sample(parts, pick.choice([1, 3, 20])):
            plain = part.plain
            for _ in range(3):
                plain = flipped(plain, in_use(plain, pick), pick)
            sealed = (
                Block.sealed(plain, part.data[0] & 0xC0) if isinstance(part, Block) else Page.sealed(plain)
            )
            changed[at : at + len(plain)] = sealed.data
        path.write_bytes(changed)
        outcome = run_changes(tmp_path, files)
        assert outcome.code == 0 or (outcome.code == 1 and "fix" in outcome.stderr), (
            f"round {turn}: {outcome.code} {outcome.stderr}"
        )


@pytest.mark.parametrize("page", [0, 1, 9])
def test_a_page_of_the_wrong_type_is_named(tmp_path: Path, page: int) -> None:
    files = copies(case("ldf-2008r2-products"), tmp_path)
    [path] = (file for file in files if file.suffix == ".mdf")
    data = bytearray(path.read_bytes())
    data[page * PAGE + 1] ^= 0x10
    path.write_bytes(data)
    assert_names_the_place(run_changes(tmp_path, files), path, f"page {page}")
