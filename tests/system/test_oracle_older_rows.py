"""Logs that are read with no server change rows that the target has never had."""

from pathlib import Path

import pytest

from tests.system.support.files import POSTGRES
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.replica import Archive, Replica
from tests.system.support.oracle.tables import Column, Logging
from tests.system.support.oracle.values import number, varchar2

COLUMNS = [Column("ID", number(9)), Column("NAME", varchar2(20)), Column("CITY", varchar2(20))]
each_target = pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE, Kind.ICEBERG2_MERGE])


@each_target
@pytest.mark.parametrize("key", [["ID"], []], ids=["keyed", "keyless"])
def test_a_whole_row_is_added_when_it_changes(lab: Lab, tmp_path: Path, target: str, key: list[str]) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, key, logging=Logging.ALL)
    transaction = database.begin()
    ann, bob, _ = (transaction.insert(table, {"ID": at, "NAME": "old", "CITY": "Oslo"}) for at in range(3))
    transaction.commit()
    replica, transaction = Replica(lab, target, Archive(database)), database.begin()
    transaction.update(table, ann, {"NAME": "Ann"})
    transaction.delete(table, bob)
    transaction.commit()
    database.switch()
    replica.sync({"T": [{"ID": 0, "NAME": "Ann", "CITY": "Oslo"}]})


@each_target
def test_part_of_a_row_stops_the_run_and_keeps_the_table(lab: Lab, tmp_path: Path, target: str) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"], logging=Logging.KEY)
    database.ddl.create_table("OTHER", COLUMNS, ["ID"])
    transaction = database.begin()
    old = transaction.insert(table, {"ID": 1, "NAME": "old", "CITY": "Oslo"})
    transaction.commit()
    replica, transaction = Replica(lab, target, Archive(database)), database.begin()
    transaction.update(table, transaction.insert(table, {"ID": 2, "NAME": "new"}), {"NAME": "Bob"})
    transaction.commit()
    database.switch()
    held = {"T": [{"ID": 2, "NAME": "Bob", "CITY": None}]}
    replica.sync(held)

    transaction = database.begin()
    transaction.update(table, old, {"NAME": "Ann"})
    transaction.commit()
    database.switch()
    for _ in range(2):
        replica.pipeline.once().assert_refused("older than the logs", "(ALL) COLUMNS", "source.exclude")
        replica.assert_holds(held)

    replica.pipeline.config["source"]["exclude"] = "app.t"
    replica.sync(held)


def test_a_row_that_the_target_refuses_does_not_empty_the_table(lab: Lab, tmp_path: Path) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", COLUMNS, ["ID"])
    replica = Replica(lab, POSTGRES, Archive(database))

    def add(key: int) -> None:
        transaction = database.begin()
        transaction.insert(table, {"ID": key})
        transaction.commit()
        database.switch()

    add(1)
    replica.catch_up()
    replica.pipeline.target.execute('alter table "APP"."T" add constraint small check ("ID" < 2)')
    add(2)
    replica.pipeline.once().assert_refused("a new copy would lack")
    replica.pipeline.target.execute('alter table "APP"."T" drop constraint small')
    replica.catch_up()
