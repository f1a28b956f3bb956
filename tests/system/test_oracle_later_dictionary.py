"""Oracle's dictionary is of a later time than the redo: the server lacks the undo, or the file is newer."""

from unittest.mock import patch

from tests.system.support.lab import Lab
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.tables import Column, Table, Values
from tests.system.support.oracle.transaction import Style
from tests.system.support.oracle.values import RowId, number, varchar2
from tests.system.support.oracle_live.shop import Shop
from tests.system.support.waiting import wait_until

COLUMNS = [Column("ID", number(9)), *(Column(name, varchar2(20)) for name in ("OLD", "SSN", "NOTE"))]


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
