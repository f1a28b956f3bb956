"""`changes` lists what the model database committed, however that was logged."""

import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest

from tests.system.support.files import lines_of
from tests.system.support.oracle import values
from tests.system.support.oracle.answers import assert_lists, commit_scn
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.framing import V11, V12_1, V12_2, V19, V23, Format
from tests.system.support.oracle.replica import Archive
from tests.system.support.oracle.tables import Column, Logging, Table
from tests.system.support.oracle.transaction import Style
from tests.system.support.oracle.values import BLOB, CLOB, RowId, Stored, Type, number, stored_time, varchar2
from tests.system.support.oracle.workload import Workload, create_tables

FORMATS = {
    "11.2": Format(V11),
    "11.2-big-1k": Format(V11, ">", 1024),
    "12.1-4k": Format(V12_1, "<", 4096),
    "12.2-big": Format(V12_2, ">"),
    "19": Format(V19),
    "19-big-4k": Format(V19, ">", 4096),
    "23-1k": Format(V23, "<", 1024),
}
ID = Column("ID", number(9))


def names(database: Database, **options: Any) -> Table:
    columns = [ID, Column("NAME", varchar2(100)), Column("CITY", varchar2(100))]
    return database.ddl.create_table("NAMES", columns, ["ID"], **options)


def add(database: Database, table: Table, key: int, thread: int = 1) -> None:
    transaction = database.begin(thread)
    transaction.insert(table, {"ID": key})
    transaction.commit()


@pytest.mark.parametrize("name", FORMATS)
def test_random_work_is_listed(tmp_path: Path, full: bool, name: str) -> None:
    first = 100 * list(FORMATS).index(name)
    for seed in range(first, first + (20 if full else 1)):
        choice = seed // 100 + seed % 100
        database = Database(
            tmp_path / str(seed),
            FORMATS[name],
            threads=1 + choice % 4,
            container=3 * bool(choice % 3),
            seed=seed,
        )
        work = Workload(
            database, create_tables(database, logging=[Logging.ALL, Logging.KEY][choice % 2]), seed
        )
        archive = Archive(database)
        work.run(900)
        archive.assert_listed()


@pytest.mark.parametrize(
    "style", [Style.PLAIN, *Style, Style.EXTRAS_LAST | Style.SPLIT_EXTRA], ids=lambda style: style.name
)
def test_each_way_to_log_a_change_is_read_and_rolled_back(tmp_path: Path, style: Style) -> None:
    database = Database(tmp_path, is_untidy=False)
    tables = create_tables(database)
    work, archive = Workload(database, tables), Archive(database)
    for table in tables:
        transaction = database.begin()
        for is_kept in (False, True, False, True):
            savepoint = transaction.savepoint()
            kept, gone = (transaction.insert(table, work.row(table), style) for _ in range(2))
            for column in (table.columns[1], table.columns[-1]):
                if column.name not in table.key:
                    transaction.update(table, kept, {column.name: work.row(table)[column.name]}, style)
            transaction.update(table, gone, work.row(table), style)
            transaction.update(table, gone, {table.columns[-1].name: None}, style)
            transaction.delete(table, gone, style)
            if not is_kept:
                transaction.roll_back_to(savepoint)
        transaction.commit()
    archive.assert_listed()


_ZONED = datetime(2026, 1, 2, 3, 4, 5, 600, timezone(-timedelta(hours=3, minutes=30)))
_ROWID = RowId(174795, 0x16A85FB0, 6)
# Of each type: what is stored, and what is listed.
TYPES: list[tuple[Type, Any, Any]] = [
    (
        values.NUMBER,
        Decimal("-1234567890123456789012345678901234567.89"),
        "-1234567890123456789012345678901234567.89",
    ),
    (values.NUMBER, Decimal("1e-130"), "0." + "0" * 129 + "1"),
    (values.NUMBER, Decimal("-9e125"), "-9" + "0" * 125),
    (values.NUMBER, Decimal("Infinity"), "Infinity"),
    (values.NUMBER, Decimal("-Infinity"), "-Infinity"),
    (values.FLOAT, Decimal("0.125"), "0.125"),
    (Type(2, 22, 10), Decimal("0.125"), "0.125"),
    (number(5, -1), 123450, "123450"),
    (number(4), -9999, -9999),
    (number(18), 10**18 - 1, 10**18 - 1),
    (number(10, 2), Decimal("-0.5"), "-0.50"),
    (number(5, -2), 1234500, "1234500"),
    (values.BINARY_FLOAT, -1.5, -1.5),
    (values.BINARY_DOUBLE, 0.1, 0.1),
    (values.BINARY_DOUBLE, -1e-300, -1e-300),
    (values.DATE, datetime(1981, 2, 22, 23, 59, 59), "1981-02-22 23:59:59"),
    (values.timestamp(), datetime(2026, 1, 2, 3, 4, 5, 678901), "2026-01-02 03:04:05.678901"),
    (values.timestamp(9), Stored(stored_time(datetime(2026, 1, 2), 1)), "2026-01-02 00:00:00.000000001"),
    (values.TIMESTAMP_TZ, _ZONED.astimezone(UTC), "2026-01-02 06:34:05.0006+00"),
    (values.TIMESTAMP_TZ, _ZONED, "2026-01-02 03:04:05.0006-03:30"),
    (values.TIMESTAMP_LTZ, _ZONED, "2026-01-02 06:34:05.0006+00"),
    (values.YEAR_TO_MONTH, -14, "-01-02"),
    (values.DAY_TO_SECOND, -timedelta(days=3, seconds=3723, microseconds=500000), "-03 01:02:03.5"),
    (values.BOOLEAN, True, True),
    (values.BOOLEAN, False, False),
    (values.char(6), "ab    ", "ab    "),
    (values.char(8, national=True), "é😀 ", "é😀 "),
    (varchar2(4000), "日" * 1333, "日" * 1333),
    (values.raw(4), b"\0\xff", "\\x00ff"),
    (CLOB, "a😀", "a😀"),
    (values.NCLOB, "ß", "ß"),
    (BLOB, b"", "\\x"),
    (values.ROWID, _ROWID, str(_ROWID)),
    (values.UROWID, _ROWID, str(_ROWID)),
    (values.LONG, "long " * 5000, "long " * 5000),
    (values.LONG_RAW, b"\x01" * 20_000, "\\x" + "01" * 20_000),
]


@pytest.mark.parametrize("order", "<>", ids=["little", "big"])
def test_every_type_is_listed(tmp_path: Path, order: str) -> None:
    database = Database(tmp_path, Format(V23, order))
    tables = [
        database.ddl.create_table(f"T{index}", [Column("V", of), ID], ["ID"])
        for index, (of, _, _) in enumerate(TYPES)
    ]
    archive, transaction = Archive(database), database.begin()
    for table, (_, value, _) in zip(tables, TYPES, strict=True):
        transaction.insert(table, {"ID": 1, "V": value})
    transaction.commit()
    pairs = zip((line["after"]["V"] for line in archive.changes()), TYPES, strict=True)
    assert not [(listed, shown) for listed, (_, _, shown) in pairs if listed != shown]


TEXTS = {
    values.AL32UTF8: "aé日😀",
    values.CESU8: "aé日😀",
    values.US7ASCII: "plain",
    values.LATIN1: "aéÿ\x80",
    values.WINDOWS1252: "a€œ",
    values.GBK: "a中文",
}


@pytest.mark.parametrize("charset", TEXTS, ids=lambda charset: values.CHARSETS[charset][0])
def test_each_character_set_is_read(tmp_path: Path, charset: int) -> None:
    database = Database(tmp_path, charset=charset)
    types = {"SHORT": varchar2(40), "INLINE": CLOB, "LARGE": CLOB, "NATIONAL": varchar2(40, national=True)}
    table = database.ddl.create_table("T", [ID, *(Column(*each) for each in types.items())], ["ID"])
    archive, transaction, text = Archive(database), database.begin(), TEXTS[charset]
    transaction.insert(
        table, {"ID": 1, "SHORT": text, "INLINE": text, "LARGE": text * 5001, "NATIONAL": "ж😀"}
    )
    transaction.commit()
    archive.assert_listed()


@pytest.mark.parametrize("is_basic_file", [False, True], ids=["securefile", "basicfile"])
@pytest.mark.parametrize(
    "options", [{}, {"partitions": 2}, {"partitions": 2, "subpartitions": 2}], ids=json.dumps
)
def test_lobs_of_every_size_are_whole(tmp_path: Path, is_basic_file: bool, options: dict[str, int]) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table(
        "T", [ID, Column("V", BLOB, is_basic_file=is_basic_file)], ["ID"], **options
    )
    archive = Archive(database)
    for size in (0, 1, 255, 256, 3964, 3965, 8060, 8061, 8132, 8133, 65_536, 12 * 8132, 200_000):
        transaction = database.begin()
        for key, style in enumerate((Style.PLAIN, Style.LOBS_LATER), 2 * size):
            rowid = transaction.insert(table, {"ID": key, "V": database.pick.randbytes(size)}, style)
        transaction.commit()
        transaction = database.begin()
        transaction.update(table, rowid, {"V": database.pick.randbytes(size)})
        transaction.commit()
    archive.assert_listed()


def test_a_lob_is_rolled_back_with_a_change_of_several_records(tmp_path: Path) -> None:
    database = Database(tmp_path, is_untidy=False)
    table = database.ddl.create_table("T", [ID, Column("V", BLOB)], ["ID"])
    archive, transaction = Archive(database), database.begin()
    rowid = transaction.insert(table, {"ID": 1})
    savepoint = transaction.savepoint()
    transaction.update(table, rowid, {"V": bytes(9000)}, Style.LOCKS_FIRST)
    transaction.roll_back_to(savepoint)
    transaction.commit()
    archive.assert_listed()


def test_columns_that_the_log_lacks_are_left_out(tmp_path: Path) -> None:
    database = Database(tmp_path, is_untidy=False)
    table = names(database, logging=Logging.KEY)
    archive, transaction = Archive(database), database.begin()
    rowid = transaction.insert(table, {"ID": 1, "NAME": "Ann", "CITY": "Oslo"})
    transaction.update(table, rowid, {"NAME": None})
    transaction.commit()
    _, update = archive.changes()
    assert (update["before"], update["after"]) == ({"ID": 1, "NAME": "Ann"}, {"ID": 1, "NAME": None})


def test_a_virtual_column_and_a_long_one_do_not_shift_the_others(tmp_path: Path) -> None:
    database = Database(tmp_path)
    columns = [
        Column("TWICE", number(9), is_virtual=True),
        Column("ESSAY", values.LONG),
        ID,
        Column("N", number(9)),
    ]
    table = database.ddl.create_table("T", columns, ["ID"])
    archive, transaction = Archive(database), database.begin()
    transaction.update(table, transaction.insert(table, {"ESSAY": "words", "ID": 1, "N": 2}), {"N": 3})
    transaction.commit()
    archive.assert_listed()


def test_only_the_chosen_tables_are_listed(tmp_path: Path) -> None:
    database = Database(tmp_path)
    work, archive = Workload(database, create_tables(database)), Archive(database)
    work.run(300)
    everything = archive.assert_listed()
    chosen = archive.changes(tables=["APP.*"], exclude=["APP.WIDE", "APP.DOC*"])
    assert chosen == [line for line in everything if line["table"] not in ("APP.WIDE", "APP.DOCUMENTS")]
    assert 0 < len(chosen) < len(everything)


def test_commit_times_are_utc_on_a_host_that_is_not(tmp_path: Path) -> None:
    database = Database(tmp_path, host_offset=timedelta(hours=5, minutes=30))
    table = names(database)
    archive = Archive(database)
    add(database, table, 1)
    archive.assert_listed()


def test_commits_of_one_scn_on_several_threads_are_all_listed(tmp_path: Path) -> None:
    database = Database(tmp_path, threads=3)
    table = names(database)
    archive, transactions = Archive(database), [database.begin(thread) for thread in database.threads]
    for key, transaction in enumerate(reversed(transactions)):
        transaction.insert(table, {"ID": key})
    scn = None
    for transaction in transactions:
        scn = transaction.commit(flush=False, scn=scn).scn
    lines = archive.assert_listed()
    assert {commit_scn(line) for line in lines} == {scn}
    assert len({line["position"] for line in lines}) == 3


def test_changes_end_where_the_files_of_a_thread_do(tmp_path: Path) -> None:
    database = Database(tmp_path, threads=2)
    table = names(database)
    archive = Archive(database)
    add(database, table, 1)
    database.switch()
    add(database, table, 2, thread=2)
    add(database, table, 3)
    database.threads[1].switch()
    assert [line["after"]["ID"] for line in lines_of(archive.list_archived())] == [1]
    archive.assert_listed()


def test_another_thread_rolls_back_for_one_that_crashed(tmp_path: Path) -> None:
    database = Database(tmp_path, threads=2)
    table = names(database)
    archive, lost = Archive(database), database.begin(thread=2)
    lost.insert(table, {"ID": 1})
    database.threads[2].close()
    lost.journal.thread = database.threads[1]
    lost.rollback()
    add(database, table, 2)
    database.threads[2].reopen()
    add(database, table, 1, thread=2)
    archive.assert_listed()


def test_threads_come_and_go(tmp_path: Path) -> None:
    database = Database(tmp_path, threads=2)
    work, archive = Workload(database, create_tables(database, ["ACCOUNTS"])), Archive(database)
    work.run(100)
    work.finish(thread=2)
    database.threads[2].close(disable=True)
    work.run(100)
    database.add_thread()
    work.run(100)
    database.threads[2].reopen()
    work.run(100)
    archive.assert_listed()


def test_a_log_that_is_there_twice_is_read_once(tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = names(database)
    archive = Archive(database)
    for key in range(2):
        add(database, table, key)
        database.switch()
    for path in archive.files():
        path.with_name(f"copy-{path.name}").write_bytes(path.read_bytes())
    assert_lists(lines_of(archive.list_archived()), archive.commits())
