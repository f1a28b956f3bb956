"""Oracle from files, where the logs and the dictionary do not line up, or tell only part of a change."""

import json
import random
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pytest

from tests.system.support.files import POSTGRES
from tests.system.support.instance import Json
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.framing import V11, Format
from tests.system.support.oracle.journal import Journal
from tests.system.support.oracle.replica import Archive, Replica
from tests.system.support.oracle.tables import Column, Table
from tests.system.support.oracle.transaction import Style, Transaction
from tests.system.support.oracle.values import BLOB, RowId, number, varchar2
from tests.system.support.oracle_live.shop import Shop

ID = Column("ID", number(9))
COLUMNS = [ID, Column("NAME", varchar2(20))]
PAGE = 8132


def commit(database: Database, work: Callable[[Transaction], Any], thread: int = 1) -> Any:
    transaction = database.begin(thread)
    result = work(transaction)
    transaction.commit()
    return result


def edit(path: Path, change: Callable[[Json], object]) -> None:
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def assert_refused(archive: Archive, words: str, **source: object) -> None:
    outcome = archive.list_all(**source)
    assert outcome.code == 1
    assert words in outcome.stderr


def test_a_pipeline_starts_where_all_threads_have_logs(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path, threads=2)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    archive = Archive(database)
    row = commit(database, lambda work: work.insert(table, {"ID": 1}))
    commit(database, lambda work: work.delete(table, row), thread=2)
    database.threads[2].switch()
    database.threads[2].archive()
    for copy in database.threads[2].archived:
        copy.path.unlink(missing_ok=True)
    commit(database, lambda work: work.insert(table, {"ID": 2}), thread=2)
    Replica(lab, POSTGRES, archive).catch_up()


def test_run_once_names_the_thread_that_holds_changes_back(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path, threads=2)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    replica = Replica(lab, POSTGRES, Archive(database))
    database.switch()
    commit(database, lambda work: work.insert(table, {"ID": 1}))
    database.threads[1].switch()
    database.threads[1].archive()
    assert "the logs of thread 2 reach no further" in replica.pipeline.once().stderr
    assert replica.rows("T") == []


def test_a_removed_thread_holds_nothing_back(lab: Lab) -> None:
    shop = Shop(lab, threads=2)
    removed = shop.database.threads[2]
    removed.heartbeat()
    removed.close(disable=True)
    removed.archive()
    for copy in removed.archived:
        copy.path.unlink()
    removed.archived.clear()
    removed.groups = []
    shop.thread.heartbeat()
    table = shop.ddl.create_table("T", COLUMNS, ["ID"])
    instance = shop.pipeline.start()
    # Longer than a missing log is waited for.
    for key in range(14):
        with shop.database.lock:
            commit(shop.database, lambda work, key=key: work.insert(table, {"ID": key}))
        time.sleep(0.5)
    shop.wait_equal(instance)


def test_a_move_before_the_dictionary_adds_no_rows(tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, [])
    archive = Archive(database)
    commit(database, lambda work: work.insert(table, {"ID": 1}))
    database.ddl.move(table)
    database.write_dictionary()
    assert [line["after"]["ID"] for line in archive.changes()] == [1]


def test_a_key_from_before_the_dictionary_is_not_applied_to_earlier_changes(tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, [])
    archive = Archive(database)
    commit(database, lambda work: work.insert(table, {"ID": 1}))
    database.ddl.set_key(table, ["ID"])
    database.write_dictionary()
    assert_refused(archive, "altered before the dictionary was read")


def test_an_exchange_before_the_dictionary_counts_for_both_tables(tmp_path: Path) -> None:
    database = Database(tmp_path)
    parted = database.ddl.create_table("P", COLUMNS, ["ID"], partitions=2)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    archive = Archive(database)
    commit(database, lambda work: work.insert(table, {"ID": 1}))
    database.ddl.exchange_partition(parted, 0, table)
    database.write_dictionary()
    assert_refused(archive, "what became of APP.T", tables=["APP.T"])


def test_ddl_that_leaves_the_rows_alone_stops_nothing(tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    archive = Archive(database)
    with database.ddl._alter(table, "DROP CONSTRAINT C1"):
        pass
    database.write_dictionary()
    commit(database, lambda work: work.insert(table, {"ID": 1}))
    with database.ddl._alter(table, "ENABLE ALL TRIGGERS"):
        pass
    assert len(archive.changes()) == 1


@pytest.mark.parametrize("case", ["in the next transaction", "before a savepoint", "rolled back"])
def test_a_lob_that_is_written_in_place_is_not_guessed(tmp_path: Path, case: str) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", [ID, Column("B", BLOB, is_basic_file=True)], ["ID"])
    archive = Archive(database)
    work = database.begin()
    row = work.insert(table, {"ID": 1, "B": b"a" * PAGE * 14}, Style.PLAIN)
    if case != "rolled back":
        work.commit()
        work = database.begin()
    savepoint = work.savepoint()
    work.lock(table, row)
    lob, segment, journal = table.live[row].cells[1][10:20], table.segments[0], work.journal
    home = segment.lobs[table.columns[1].id]
    opening, closing = journal.vectors.lob_write(lob, (segment.object, 2), 10)
    journal.write(opening)
    journal.write(journal.vectors.lob_page(home, home.whole_block(), lob, 13, b"Z" * PAGE))
    journal.write(closing)
    if case == "before a savepoint":
        savepoint = work.savepoint()
        work.delete(table, row, Style.PLAIN)
    if case != "in the next transaction":
        work.roll_back_to(savepoint)
    work.commit()
    assert_refused(archive, "LOB")


def write_in_place(work: Transaction, table: Table, row: RowId, *, is_logged: bool = True) -> None:
    """A page of the first LOB, with no marker."""
    work.lock(table, row)
    home, lob = table.segments[0].lobs[table.columns[1].id], table.live[row].cells[1][10:20]
    vectors, block = work.journal.vectors, home.whole_block()
    work.journal.write(
        vectors.lob_page(home, block, lob, 13, b"Z" * PAGE) if is_logged else vectors.unlogged(home, block)
    )


@pytest.mark.parametrize("other", ["none", "commits", "rolls back", "stays open", "outlasts DDL"])
def test_a_page_with_no_marker_blocks_its_table(lab: Lab, tmp_path: Path, other: str) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", [ID, Column("B", BLOB, is_basic_file=True), COLUMNS[1]], ["ID"])
    replica = Replica(lab, POSTGRES, Archive(database))
    row = commit(database, lambda work: work.insert(table, {"ID": 1, "B": b"a" * PAGE * 14}))
    replica.catch_up()
    beside = database.begin()
    if other != "none":
        beside.journal.begin()
    commit(database, lambda work: write_in_place(work, table, row))
    if other in ("commits", "rolls back"):
        database.switch()
        replica.pipeline.once()
        beside.commit() if other == "commits" else beside.rollback()
    elif other == "stays open":
        database.clock.time += timedelta(minutes=2)
        commit(database, lambda _: None)
    elif other == "outlasts DDL":
        database.clock.time += timedelta(minutes=2)
        database.ddl.drop_column(table, "NAME")
    database.switch()
    replica.pipeline.once().assert_refused("APP.T", "LOB")
    assert replica.pipeline.table("APP.T")["state"] == "blocked"


@pytest.mark.parametrize("case", ["logged", "unlogged", "found at DDL"])
def test_a_page_with_no_marker_leads_to_a_new_copy(lab: Lab, case: str) -> None:
    shop = Shop(lab, tables=[])
    table = shop.ddl.create_table("T", [ID, Column("B", BLOB, is_basic_file=True)], ["ID"])
    row = commit(shop.database, lambda work: work.insert(table, {"ID": 1, "B": b"a" * PAGE * 14}))
    shop.catch_up()
    beside, work = shop.database.begin(), shop.database.begin()
    if case == "found at DDL":
        beside.journal.begin()
    write_in_place(work, table, row, is_logged=case != "unlogged")
    written = replace(table.live[row], values={"ID": 1, "B": b"a" * PAGE * 13 + b"Z" * PAGE})
    table.live[row] = written
    table.history.append((work.commit().scn, row, written))
    if case == "found at DDL":
        shop.database.clock.time += timedelta(minutes=2)
        shop.ddl.add_column(table, COLUMNS[1])
        beside.rollback()
    shop.catch_up()


@pytest.mark.parametrize("case", ["read again", "stays open"])
def test_the_pages_of_a_direct_load_cast_no_doubt(lab: Lab, tmp_path: Path, case: str) -> None:
    database = Database(tmp_path, is_untidy=False)
    table = database.ddl.create_table("T", [ID, Column("B", BLOB, is_basic_file=True)], ["ID"])
    other = database.ddl.create_table("U", [ID], ["ID"])
    replica = Replica(lab, POSTGRES, Archive(database))
    beside, load = database.begin(), database.begin()
    if case == "read again":
        beside.insert(other, {"ID": 1})
    load.load(table, [{"ID": 1, "B": b"a" * PAGE * 2}])
    if case == "read again":
        load.commit()
        replica.catch_up()
        beside.commit()
    else:
        database.switch()
        database.clock.time += timedelta(minutes=2)
        beside.insert(other, {"ID": 1})
        beside.commit()
        load.commit()
    replica.catch_up()


def test_the_pages_of_other_work_cast_no_doubt(tmp_path: Path) -> None:
    database = Database(tmp_path, is_untidy=False)
    table = database.ddl.create_table("T", [ID, Column("B", BLOB, is_basic_file=True)], ["ID"])
    archive, large = Archive(database), b"a" * PAGE * 14
    row = commit(database, lambda work: work.insert(table, {"ID": 1, "B": large}))
    write_in_place(undone := database.begin(), table, row)
    undone.rollback()
    # Commits come between a LOB's pages and its row.
    for key, end in enumerate((Transaction.commit, Transaction.rollback), 2):
        work, beside = database.begin(), database.begin()
        beside.lock(table, row)

        def commit_first(
            *change: Any, beside: Transaction = beside, work: Transaction = work, **how: Any
        ) -> None:
            beside.commit()
            Journal.row_change(work.journal, *change, **how)

        with patch.object(work.journal, "row_change", commit_first):
            work.insert(table, {"ID": key, "B": large})
        end(work)
    archive.assert_listed()


@pytest.mark.parametrize("has_server", [False, True], ids=["files", "server"])
@pytest.mark.parametrize("runs_between", [False, True], ids=["backlog", "step by step"])
def test_a_column_in_the_place_of_a_dropped_one_is_another(
    lab: Lab, has_server: bool, runs_between: bool
) -> None:
    shop = Shop(lab, tables=[])
    database = shop.database
    table = database.ddl.create_table("T", [*COLUMNS, Column("SECRET", varchar2(20))], ["ID"])
    replica = shop if has_server else Replica(lab, POSTGRES, Archive(database))
    replica.pipeline.config["source"]["columns"] = {"APP.T.SECR*": "omit", "APP.T.PIN*": "omit"}
    columns = database.catalog.tables["COL$"]

    def run() -> None:
        database.switch()
        replica.pipeline.once().assert_done()

    def replace_column(old: str, new: str) -> None:
        place = columns.find({"OBJ#": table.object, "NAME": old})
        database.ddl.drop_column(table, old)
        if runs_between:
            run()
        with patch.object(columns.segments[0], "new_address", lambda: (place.dba, place.slot)):
            database.ddl.add_column(table, Column(new, varchar2(20)))

    run()
    replace_column("SECRET", "CITY")
    commit(database, lambda work: work.insert(table, {"ID": 1, "CITY": "Oslo"}))
    run()
    assert [row.get("CITY") for row in replica.rows("T")] == ["Oslo"]
    # A rule stays with its column through a rename and a restart.
    replace_column("NAME", "PIN")
    run()
    database.ddl.rename_column(table, "PIN", "CODE")
    commit(database, lambda work: work.insert(table, {"ID": 2, "CITY": "Bergen", "CODE": "never-shown"}))
    run()
    assert {row["CITY"] for row in replica.rows("T")} == {"Oslo", "Bergen"}
    # It keeps its id, which is not that of its place, when another column goes.
    database.ddl.drop_column(table, "CITY")
    commit(database, lambda work: work.insert(table, {"ID": 3, "CODE": "never-shown"}))
    run()
    assert "never-shown" not in str(replica.rows("T"))


@pytest.mark.parametrize("is_dropped", [True, False])
def test_ddl_is_not_missed_for_a_dictionary_that_cannot_follow_it(tmp_path: Path, is_dropped: bool) -> None:
    def leave_out_sys(content: Json) -> None:
        own = {row["obj"] for row in content["sys-obj"] if row["owner"] == 0}
        for key in ("sys-obj", "sys-tab", "sys-col"):
            content[key] = [row for row in content[key] if row["obj"] not in own]

    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    archive = Archive(database)
    edit(archive.dictionary, leave_out_sys)
    if is_dropped:
        database.ddl.drop_table(table)
    else:
        database.ddl.truncate(table)
        commit(database, lambda work: work.load(table, [{"ID": 2}]))
    assert_refused(archive, "APP.T")


def test_logs_without_containers_belong_to_any(tmp_path: Path) -> None:
    database = Database(tmp_path, Format(V11))
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    archive = Archive(database)
    edit(archive.dictionary, lambda content: content.update({"con-id": 3}))
    commit(database, lambda work: work.insert(table, {"ID": 1}))
    archive.assert_listed()


def test_several_containers_need_a_dictionary_that_names_one(tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    archive = Archive(database)
    edit(archive.dictionary, lambda content: content.pop("con-id"))
    work = database.begin()
    work.insert(table, {"ID": 1})
    other, its_table = database.begin_elsewhere(work, table)
    other.insert(its_table, {"ID": 2})
    work.commit()
    other.rollback()
    assert_refused(archive, "several containers")


def test_a_kill_amid_a_lake_s_schema_change_takes_no_copy(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    replica = Replica(lab, Kind.MERGE, Archive(database))
    for key in range(60):
        commit(database, lambda work, key=key: work.insert(table, {"ID": key}))
        if key % 2:
            database.ddl.add_column(table, Column(f"C{key}", number(4)), key)
        else:
            database.ddl.rename_column(table, table.columns[1].name, f"R{key}")
    database.switch()
    pauses = random.Random(3)
    for _ in range(15):
        instance = replica.pipeline.start()
        time.sleep(pauses.uniform(0.12, 0.3))
        instance.process.kill()
        instance.process.wait()
    replica.catch_up()
