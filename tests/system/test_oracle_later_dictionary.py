"""Oracle's dictionary is of a later time than the redo: the server lacks the undo, or the file is newer."""

import json
import time
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.system.support.files import POSTGRES
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.ddl import ALTER
from tests.system.support.oracle.replica import Archive, Replica
from tests.system.support.oracle.tables import Column, Table, Values
from tests.system.support.oracle.transaction import Style
from tests.system.support.oracle.values import RowId, number, varchar2
from tests.system.support.oracle_live.shop import Shop
from tests.system.support.waiting import wait_until

COLUMNS = [Column("ID", number(9)), *(Column(name, varchar2(20)) for name in ("OLD", "SSN", "NOTE"))]
SECRET = "never-shown"
HIDING = {"APP.T.SSN*": "omit"}


def insert(database: Database, table: Table, values: Values, partition: int = 0) -> RowId:
    work = database.begin()
    row = work.insert(table, values, partition=partition)
    work.commit()
    return row


def lose_undo(shop: Shop) -> None:
    shop.server.flashback.undo_from = shop.database.scn


def test_a_table_that_was_copied_again_is_followed_when_the_dictionary_is_read_anew(lab: Lab) -> None:
    shop = Shop(lab, tables=())
    table = shop.ddl.create_table("T", COLUMNS, ["ID"])
    shop.catch_up()
    shop.ddl.drop_column(table, "OLD")
    lose_undo(shop)
    instance = shop.pipeline.start()
    wait_until(lambda: shop.copies().get("T") == 2, "the table is copied again")
    with shop.frozen(instance):
        work, tab = shop.database.begin(), shop.database.catalog.tables["TAB$"]
        write = work.journal.row_change
        # With no supplemental data, this change to the dictionary cannot be decoded.
        with patch.object(
            work.journal, "row_change", lambda of, _, *rest, **how: write(of, None, *rest, **how)
        ):
            work.update(tab, tab.find({"OBJ#": table.object}), {"BLKCNT": 5}, Style.PLAIN)
        work.commit()
        insert(shop.database, table, {"ID": 1})
        lose_undo(shop)
    shop.wait_equal(instance)


def test_a_key_that_was_disabled_for_a_while_takes_a_new_copy(lab: Lab) -> None:
    shop = Shop(lab, tables=())
    table = shop.ddl.create_table("T", COLUMNS, ["ID"])
    old = insert(shop.database, table, {"ID": 1, "NOTE": "old"})
    shop.catch_up()
    shop.ddl.switch_key(table, is_enabled=False)
    insert(shop.database, table, {"ID": 1, "NOTE": "new"})
    work = shop.database.begin()
    work.delete(table, old)
    work.commit()
    shop.ddl.switch_key(table, is_enabled=True)
    lose_undo(shop)
    shop.catch_up()


def test_a_partition_that_was_added_and_split_takes_a_new_copy(lab: Lab) -> None:
    shop = Shop(lab, tables=())
    table = shop.ddl.create_table("T", COLUMNS, ["ID"], partitions=1)
    shop.catch_up()
    shop.ddl.add_partition(table)
    insert(shop.database, table, {"ID": 1}, partition=1)
    shop.ddl.split_partition(table, 1)
    lose_undo(shop)
    shop.catch_up()


@pytest.mark.parametrize("statement", ["split", "move"])
def test_rows_of_a_segment_that_is_gone_are_not_passed_over(tmp_path: Path, statement: str) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"], partitions=1)
    archive = Archive(database)
    if statement == "split":
        insert(database, table, {"ID": 1})
        database.ddl.split_partition(table, 0)
    else:
        work = database.begin()
        work.load(table, [{"ID": 1}])
        work.commit()
        database.ddl.move(table)
    database.write_dictionary()
    archive.list_all().assert_refused("APP.T", "altered before the dictionary was read")


def test_the_split_of_a_partition_that_had_no_changes_stops_nothing(tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"], partitions=2)
    archive = Archive(database)
    insert(database, table, {"ID": 1})
    database.ddl.split_partition(table, 1)
    database.write_dictionary()
    archive.assert_listed()


def from_files(lab: Lab, folder: Path) -> tuple[Database, Table, Replica]:
    database = Database(folder)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    return database, table, Replica(lab, POSTGRES, Archive(database))


def load(database: Database, table: Table) -> None:
    work = database.begin()
    work.load(table, [{"ID": 9}])
    work.commit()


def test_moves_block_no_table_after_a_restart_or_a_resync(lab: Lab, tmp_path: Path) -> None:
    database, table, replica = from_files(lab, tmp_path)
    insert(database, table, {"ID": 1})
    database.ddl.move(table)
    database.switch()
    database.ddl.move(table)
    database.write_dictionary()
    replica.pipeline.once().assert_done()
    replica.catch_up()
    replica.pipeline.command("resync", "--all").assert_done()
    replica.catch_up()


@pytest.mark.parametrize("was_moved", [False, True])
def test_a_load_before_a_restart_and_a_move_is_not_lost(lab: Lab, tmp_path: Path, was_moved: bool) -> None:
    database, table, replica = from_files(lab, tmp_path)
    if was_moved:
        database.ddl.move(table)
    load(database, table)
    insert(database, table, {"ID": 1})
    database.switch()
    database.ddl.move(table)
    database.write_dictionary()
    replica.pipeline.once().assert_done()
    database.switch()
    replica.pipeline.once().assert_refused("APP.T", "altered before the dictionary was read")


@pytest.mark.parametrize("history", ["drop", "move", "load and move"])
def test_a_dictionary_without_sys_stops_only_for_a_load(tmp_path: Path, history: str) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    archive = Archive(database)
    if "load" in history:
        load(database, table)
    if "move" in history:
        database.ddl.move(table)
    else:
        database.ddl.drop_column(table, "OLD")
    path = database.write_dictionary()
    content = json.loads(path.read_text())
    own = {row["obj"] for row in content["sys-obj"] if row["owner"] == 0}
    for key in ("sys-obj", "sys-tab", "sys-col"):
        content[key] = [row for row in content[key] if row["obj"] not in own]
    path.write_text(json.dumps(content))
    insert(database, table, {"ID": 1})
    if "load" in history:
        archive.list_all().assert_refused("APP.T", "altered before the dictionary was read")
    else:
        archive.assert_listed()


def test_a_foreign_key_that_was_disabled_for_a_while_blocks_nothing(lab: Lab, tmp_path: Path) -> None:
    database, table, replica = from_files(lab, tmp_path)
    constraint = database.ddl.add_foreign_key(table)
    insert(database, table, {"ID": 1})
    for is_enabled in (False, True):
        database.ddl.switch_key(table, is_enabled=is_enabled, constraint=constraint)
    database.write_dictionary()
    replica.catch_up()


def test_a_drop_of_a_column_that_was_rolled_back_blocks_nothing(lab: Lab, tmp_path: Path) -> None:
    database, table, replica = from_files(lab, tmp_path)
    insert(database, table, {"ID": 1})
    work = database.begin()
    work.journal.begin()
    for fragment in work.journal.vectors.ddl(ALTER, "APP", "ALTER TABLE T DROP COLUMN OLD", table.object):
        work.journal.write(fragment)
    work.rollback()
    database.write_dictionary()
    replica.catch_up()


def test_run_waits_for_the_logs_up_to_the_dictionary_if_a_column_is_hidden(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    replica = Replica(lab, POSTGRES, Archive(database))
    replica.pipeline.config["source"]["columns"] = HIDING
    insert(database, table, {"ID": 1, "SSN": SECRET})
    database.switch()
    insert(database, table, {"ID": 2})
    database.write_dictionary()
    instance = replica.pipeline.start()
    wait_until(lambda: "before the dictionary at" in str(instance.log()), "it tells what it waits for")
    database.switch()
    wait_until(lambda: replica.has("T") and len(replica.rows("T")) == 2, "the target has both rows")
    assert str(instance.log()).count("before the dictionary at") == 1
    assert SECRET not in str(replica.rows("T"))


def test_changes_prints_no_hidden_value_under_another_name(lab: Lab) -> None:
    shop = Shop(lab, tables=())
    shop.source["columns"] = HIDING
    table = shop.ddl.create_table("T", COLUMNS, ["ID"])
    insert(shop.database, table, {"ID": 1, "SSN": SECRET})
    shop.ddl.drop_column(table, "OLD")
    insert(shop.database, table, {"ID": 2, "NOTE": "afterwards"})
    lose_undo(shop)
    outcome = shop.pipeline.command("changes")
    outcome.assert_refused("APP.T", "lost a column")
    assert SECRET not in outcome.stdout
    assert "afterwards" in outcome.stdout


def test_a_first_start_from_files_stores_no_hidden_value(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    archive = Archive(database)
    insert(database, table, {"ID": 1, "SSN": SECRET})
    database.switch()
    database.ddl.drop_column(table, "OLD")
    database.write_dictionary()
    replica = Replica(lab, POSTGRES, archive)
    replica.pipeline.config["source"]["columns"] = HIDING
    replica.pipeline.once().assert_refused("Supply the logs up to the dictionary")
    database.switch()
    replica.pipeline.once().assert_refused("APP.T", "lost a column")
    assert not replica.has("T") or replica.rows("T") == []


def test_a_history_gets_no_value_of_a_column_that_came_and_went(lab: Lab) -> None:
    shop = Shop(lab, Kind.APPEND, tables=())
    shop.source["columns"] = HIDING
    table = shop.ddl.create_table("T", COLUMNS[:2], ["ID"])
    shop.pipeline.once().assert_done()
    shop.ddl.add_column(table, COLUMNS[2])
    insert(shop.database, table, {"ID": 1, "SSN": SECRET})
    shop.ddl.drop_column(table, "SSN")
    shop.ddl.add_column(table, COLUMNS[3])
    lose_undo(shop)
    shop.pipeline.once().assert_done()
    assert [row["NOTE"] for row in shop.rows("T") if row["ID"]] == [None]


def test_a_history_gets_no_misread_row_after_a_stop_amid_the_backlog(lab: Lab) -> None:
    shop = Shop(lab, Kind.APPEND, tables=())
    table = shop.ddl.create_table("T", COLUMNS, ["ID"])
    shop.pipeline.once().assert_done()
    shop.thread.overwrite()
    insert(shop.database, table, {"ID": 1, "SSN": SECRET})
    sequence = shop.thread.log.sequence
    shop.ddl.drop_column(table, "OLD")
    shop.thread.overwrite()
    lose_undo(shop)
    [path] = [copy.path for copy in shop.thread.archived if copy.log.sequence == sequence]
    away = path.rename(shop.pipeline.directory / "away")
    instance = shop.pipeline.start()
    wait_until(lambda: "is copied again" in instance.log(), "the table awaits a copy")
    instance.stop()
    away.rename(path)
    shop.pipeline.once().assert_done()
    assert [(row["SSN"], row["NOTE"]) for row in shop.rows("T") if row["ID"]] == [(SECRET, None)]


def test_a_history_gets_no_misread_row_while_an_idle_thread_holds_the_drop_back(lab: Lab) -> None:
    shop = Shop(lab, Kind.APPEND, tables=(), threads=2)
    table = shop.ddl.create_table("T", COLUMNS[:2], ["ID"])
    with shop.beating():
        shop.pipeline.once().assert_done()
    shop.ddl.add_column(table, COLUMNS[2])
    insert(shop.database, table, {"ID": 1, "SSN": SECRET})
    for thread in 2 * list(shop.database.threads.values()):
        thread.heartbeat()
    shop.ddl.drop_column(table, "SSN")
    shop.ddl.add_column(table, COLUMNS[3])
    lose_undo(shop)
    instance = shop.pipeline.start()
    wait_until(lambda: "is running" in instance.log(), "the pipeline runs")
    time.sleep(1)
    with shop.beating():
        wait_until(lambda: shop.copies().get("T") == 2, "the table is copied again")
        instance.stop()
    assert [row["NOTE"] for row in shop.rows("T") if row["ID"]] == [None]
