"""Schema changes are followed from the changes to the dictionary. What the log cannot give is refused."""

from collections.abc import Callable
from pathlib import Path

import pytest

from tests.system.support.files import POSTGRES, TARGETS, lines_of
from tests.system.support.lab import Lab
from tests.system.support.oracle.answers import assert_lists, assert_same_rows
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.framing import V11, V19, Format
from tests.system.support.oracle.replica import Archive, Replica
from tests.system.support.oracle.tables import Column, Logging, Table
from tests.system.support.oracle.transaction import Style
from tests.system.support.oracle.values import BLOB, CLOB, Type, number, varchar2
from tests.system.support.oracle.workload import Workload, create_tables

ID = Column("ID", number(9))
NOTES = [ID, Column("TEXT", varchar2(60))]


class Shop:
    """Random work goes on between the statements."""

    def __init__(self, directory: Path, form: Format | None = None, seed: int = 0) -> None:
        self.database = Database(directory, form, threads=2, seed=seed)
        self.ddl = self.database.ddl
        tables = create_tables(self.database, ["ACCOUNTS", "ORDERS", "DOCUMENTS"])
        self.accounts, self.orders, self.documents = tables
        self.archive = Archive(self.database)
        self._work = Workload(self.database, tables, seed)
        self.work()

    def work(self) -> None:
        self._work.tables = list(self.database.tables.values())
        self._work.run(60)
        transaction = self.database.begin()
        for table in self._work.tables:
            for partition in range(len(table.segments)):
                transaction.insert(table, self._work.row(table), partition=partition)
        transaction.commit()
        self._work.finish()
        self.ddl.thread = self.ddl.thread % len(self.database.threads) + 1


FOLLOWED: dict[str, Callable[[Shop], object]] = {
    "add column": lambda shop: shop.ddl.add_column(shop.accounts, Column("MAIL", varchar2(30))),
    "add lob": lambda shop: shop.ddl.add_column(shop.orders, Column("LETTER", CLOB)),
    "rename column": lambda shop: shop.ddl.rename_column(shop.accounts, "TOKEN", "SECRET"),
    "rename key": lambda shop: shop.ddl.rename_column(shop.accounts, "ID", "NUMBER"),
    "drop column": lambda shop: shop.ddl.drop_column(shop.accounts, "OPENED"),
    "set unused": lambda shop: shop.ddl.set_unused(shop.accounts, "SEEN"),
    "widen text": lambda shop: shop.ddl.modify_column(shop.accounts, "NAME", varchar2(600)),
    "widen number": lambda shop: shop.ddl.modify_column(shop.accounts, "BALANCE", number(30, 4)),
    "create table": lambda shop: shop.ddl.create_table("NOTES", NOTES, ["ID"]),
    "create subpartitions": lambda shop: shop.ddl.create_table(
        "PARTS", [*NOTES, Column("SCAN", BLOB)], ["ID"], partitions=2, subpartitions=2
    ),
    "add partition": lambda shop: shop.ddl.add_partition(shop.orders),
    "move": lambda shop: shop.ddl.move(shop.accounts),
    "move partitions": lambda shop: shop.ddl.move(shop.orders),
    "truncate": lambda shop: shop.ddl.truncate(shop.documents),
    "truncate partitions": lambda shop: shop.ddl.truncate(shop.orders),
    "log keys only": lambda shop: shop.ddl.set_logging(shop.accounts, Logging.KEY),
    "statistics": lambda shop: shop.ddl.gather_statistics(shop.accounts, 1234),
}
DEFAULTS: dict[str, Callable[[Shop], object]] = {
    "add default": lambda shop: shop.ddl.add_column(
        shop.accounts, Column("LEVEL", number(4), nullable=False), 7
    ),
    "add nullable default": lambda shop: shop.ddl.add_column(
        shop.accounts, Column("LAND", varchar2(9)), "NO"
    ),
}
OF_TABLES: dict[str, Callable[[Shop], object]] = {
    "rename table": lambda shop: shop.ddl.rename_table(shop.accounts, "CLIENTS"),
    "drop table": lambda shop: shop.ddl.drop_table(shop.accounts),
    "drop into the bin": lambda shop: shop.ddl.drop_table(shop.documents, purge=False),
    "create user": lambda shop: shop.ddl.create_table("THEIRS", NOTES, ["ID"], owner="OTHER"),
}
STATEMENTS = FOLLOWED | DEFAULTS | OF_TABLES


@pytest.mark.parametrize("name", STATEMENTS)
def test_changes_follows_a_statement(tmp_path: Path, name: str) -> None:
    shop = Shop(tmp_path)
    STATEMENTS[name](shop)
    shop.work()
    shop.archive.assert_listed()


@pytest.mark.parametrize("form", [Format(V11, ">"), Format(V19, ">", 4096)], ids=["11.2", "19"])
def test_changes_follows_them_all_in_a_row(tmp_path: Path, full: bool, form: Format) -> None:
    for seed in range(10 if full else 1):
        shop = Shop(tmp_path / str(seed), form, seed)
        for statement in STATEMENTS.values():
            statement(shop)
            shop.work()
        shop.archive.assert_listed()


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_follows_them_all(lab: Lab, tmp_path: Path, full: bool, target: str) -> None:
    """Each run has only the first dictionary, and what the runs before it have kept."""
    shop = Shop(tmp_path)
    replica = Replica(lab, target, shop.archive)
    for index, statement in enumerate((FOLLOWED | DEFAULTS).values()):
        statement(shop)
        if full or index % 8 == 0:
            replica.catch_up()
        shop.work()
    replica.catch_up()
    replica.pipeline.assert_copied_once()


def test_the_statements_of_removed_logs_are_remembered(lab: Lab, tmp_path: Path) -> None:
    shop = Shop(tmp_path)
    replica = Replica(lab, POSTGRES, shop.archive)
    for name in ("add column", "drop column", "create table", "add partition"):
        FOLLOWED[name](shop)
    replica.catch_up()
    old = shop.archive.files()
    shop.work()
    replica.catch_up()
    for path in old:
        path.unlink()
    shop.work()
    replica.catch_up()


def test_a_dropped_table_keeps_its_copy(lab: Lab, tmp_path: Path) -> None:
    shop = Shop(tmp_path)
    replica, rows = Replica(lab, POSTGRES, shop.archive), shop.accounts.rows()
    replica.catch_up()
    shop.ddl.drop_table(shop.accounts)
    shop.work()
    replica.catch_up()
    assert len(replica.rows("ACCOUNTS")) == len(rows)
    assert replica.pipeline.table("APP.ACCOUNTS")["state"] == "dropped"


def test_a_renamed_table_needs_a_copy_under_its_new_name(lab: Lab, tmp_path: Path) -> None:
    shop = Shop(tmp_path)
    replica = Replica(lab, POSTGRES, shop.archive)
    replica.catch_up()
    rows = shop.accounts.rows()
    shop.ddl.rename_table(shop.accounts, "CLIENTS")
    shop.work()
    shop.database.switch()
    replica.pipeline.once().assert_refused("APP.CLIENTS", "source.url")
    assert_same_rows(shop.accounts.columns, replica.rows("ACCOUNTS"), rows)
    replica.assert_holds({"ORDERS": shop.orders.rows(), "DOCUMENTS": shop.documents.rows()})


def test_a_table_made_again_under_its_name_has_only_its_new_rows(lab: Lab, tmp_path: Path) -> None:
    shop = Shop(tmp_path)
    replica = Replica(lab, POSTGRES, shop.archive)
    replica.catch_up()
    shop.ddl.drop_table(shop.accounts)
    shop.ddl.create_table("ACCOUNTS", NOTES, ["ID"])
    shop.work()
    replica.catch_up()


@pytest.mark.parametrize("style", [Style.PLAIN, Style.OVERWRITES], ids=lambda style: style.name)
def test_a_default_is_told_from_a_null_in_an_old_row(tmp_path: Path, style: Style) -> None:
    database = Database(tmp_path)
    rows = [{"ID": key, "TEXT": "old"} for key in range(3)]
    table = database.ddl.create_table("NOTES", NOTES, ["ID"], logging=Logging.KEY, rows=rows)
    archive = Archive(database)
    database.ddl.add_column(table, Column("LAND", varchar2(9)), "NO")
    transaction = database.begin()
    for key, values in enumerate([{"LAND": None}, {"LAND": "SE"}, {"TEXT": "new"}]):
        transaction.update(table, table.find({"ID": key}), values, style)
    for key in range(3):
        transaction.delete(table, table.find({"ID": key}))
    transaction.commit()
    archive.assert_listed()


def test_the_rows_of_create_table_as_select_are_not_passed_over(tmp_path: Path) -> None:
    shop = Shop(tmp_path)
    shop.ddl.create_table("NOTES", NOTES, ["ID"], rows=[{"ID": key, "TEXT": "copied"} for key in range(25)])
    outcome = shop.archive.list_all()
    if outcome.code == 0:
        assert_lists(lines_of(outcome), shop.archive.commits())
    else:
        outcome.assert_refused("APP.NOTES")


def load_unlogged(shop: Shop) -> Table:
    transaction = shop.database.begin()
    transaction.load(shop.accounts, [{"ID": -1}], is_logged=False)
    transaction.commit()
    return shop.accounts


def drop_partition(shop: Shop) -> Table:
    shop.ddl.drop_partition(shop.orders, 1)
    return shop.orders


def truncate_partition(shop: Shop) -> Table:
    shop.ddl.truncate_partition(shop.orders, 1)
    return shop.orders


def exchange_partition(shop: Shop) -> Table:
    spare = shop.ddl.create_table("SPARE", shop.orders.columns, shop.orders.key, owner="OTHER")
    shop.ddl.exchange_partition(shop.orders, 1, spare)
    return shop.orders


def change_key(shop: Shop) -> Table:
    shop.ddl.set_key(shop.orders, ["ID"])
    return shop.orders


NEED_A_COPY = [load_unlogged, drop_partition, truncate_partition, exchange_partition, change_key]


@pytest.mark.parametrize("cause", NEED_A_COPY, ids=lambda cause: cause.__name__)
def test_what_needs_a_copy_blocks_only_its_table(
    lab: Lab, tmp_path: Path, cause: Callable[[Shop], Table]
) -> None:
    shop = Shop(tmp_path)
    replica = Replica(lab, POSTGRES, shop.archive)
    replica.pipeline.config["source"]["tables"] = ["APP.*"]
    replica.catch_up()
    before = replica.committed()
    table = cause(shop)
    shop.work()
    if cause is change_key:  # a listing needs no key
        shop.archive.assert_listed()
    else:
        shop.archive.list_all(tables=["APP.*"]).assert_refused(table.full_name)
    assert replica.pipeline.once().code == 1
    assert replica.pipeline.table(table.full_name)["state"] == "blocked"
    replica.assert_holds(
        {name: before[name] if name == table.name else replica.committed()[name] for name in before}
    )


def test_a_lob_that_was_written_in_part_is_refused(tmp_path: Path) -> None:
    shop = Shop(tmp_path)
    transaction = shop.database.begin()
    owner = shop.documents.object, shop.documents.column("BODY").position
    for marker in transaction.journal.vectors.lob_write(bytes(range(10)), owner, 100):
        transaction.journal.write(marker)
    transaction.commit()
    shop.archive.list_all().assert_refused("APP.DOCUMENTS", "LOB")


def test_a_lob_whose_blocks_are_not_logged_is_refused(tmp_path: Path) -> None:
    shop = Shop(tmp_path)
    transaction = shop.database.begin()
    transaction.journal.write = lambda *_: None
    transaction.insert(shop.documents, {"ID": -1, "BODY": "x" * 9000})
    transaction.commit()
    shop.archive.list_all().assert_refused("APP.DOCUMENTS", "LOB")


def test_encrypted_redo_stops_the_run(lab: Lab, tmp_path: Path) -> None:
    shop = Shop(tmp_path)
    replica = Replica(lab, POSTGRES, shop.archive)
    replica.catch_up()
    before, shop.accounts.is_encrypted = replica.committed(), True
    transaction = shop.database.begin()
    transaction.insert(shop.accounts, {"ID": -1}, Style.PLAIN)
    transaction.commit()
    shop.database.switch()
    replica.pipeline.once().assert_refused("APP.ACCOUNTS", "encrypted")
    replica.assert_holds(before)


@pytest.mark.parametrize(
    ("columns", "options", "noun"),
    [
        ([ID, Column("PIN", number(4), is_encrypted=True)], {}, "encrypt"),
        (NOTES, {"is_encrypted": True}, "encrypt"),
        ([ID, Column("SHAPE", Type(121, 1))], {}, "SHAPE"),
    ],
    ids=["encrypted column", "encrypted tablespace", "object type"],
)
def test_a_table_that_cannot_be_decoded_is_refused_unless_excluded(
    tmp_path: Path, columns: list[Column], options: dict[str, bool], noun: str
) -> None:
    database = Database(tmp_path)
    tables = (
        database.ddl.create_table("BAD", columns, ["ID"], **options),
        database.ddl.create_table("GOOD", NOTES, ["ID"]),
    )
    archive = Archive(database)
    for table in tables:
        transaction = database.begin()
        transaction.insert(table, {"ID": 1}, Style.PLAIN)
        transaction.commit()
    archive.list_all().assert_refused("APP.BAD", noun)
    assert_lists(archive.changes(exclude=["APP.BAD"]), archive.commits()[1:])


def test_check_names_the_logging_that_a_table_lacks(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path)
    database.ddl.create_table("NOTES", NOTES, ["ID"], logging=Logging.NONE)
    replica = Replica(lab, POSTGRES, Archive(database))
    database.switch()
    output = replica.pipeline.command("check").output
    assert 'ALTER TABLE "APP"."NOTES" ADD SUPPLEMENTAL LOG DATA' in output
