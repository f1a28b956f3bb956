"""An edit to `source.columns`, or DDL under one of its entries, leaves no wrong or clear value behind."""

from contextlib import suppress
from pathlib import Path

import pytest

from tests.system.support.db2 import tables as db2
from tests.system.support.db2.values import INTEGER, varchar
from tests.system.support.db2_live.shop import Shop as Db2Shop
from tests.system.support.fleet import POSTGRES
from tests.system.support.instance import Instance
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.replica import Archive, Replica
from tests.system.support.oracle.tables import Column
from tests.system.support.oracle.values import NUMBER, Type, number, varchar2
from tests.system.support.oracle_live.shop import Shop as OracleShop
from tests.system.support.pipeline import AnyPipeline
from tests.system.support.sqlserver.store import Store
from tests.system.support.tables import large
from tests.system.support.waiting import wait_until
from tests.system.test_columns import KEY, PERSON, SECRET, hashed, make, run, set_rules

ID = Column("ID", number(9))


@pytest.mark.parametrize(("target", "rule"), [(POSTGRES, None), (Kind.MERGE, "hash")])
def test_an_omit_is_lifted_in_sql_server(lab: Lab, target: str, rule: str | None) -> None:
    store = Store(lab, target)
    store.source |= {"columns": {"dbo.items.name": "omit"}, "hash_key": KEY}
    store.pipeline.once().assert_done()
    store.source["columns"] = {"dbo.items.name": rule} if rule else {}
    store.send_work()
    store.pipeline.once().assert_done()
    names = {row["id"]: row["name"] for row in store.replica.rows("items")}
    assert names[5] == (hashed("old") if rule else "old")


def test_an_omit_is_lifted_in_oracle(lab: Lab) -> None:
    shop = OracleShop(lab, Kind.MERGE, tables=[])
    table = shop.ddl.create_table("T", [ID], ["ID"])
    shop.ddl.add_column(table, Column("LAND", varchar2(9), nullable=False), "NO")
    work = shop.database.begin()
    work.insert(table, {"ID": 1, "LAND": "SE"})
    work.commit()
    shop.source["columns"] = {"APP.T.LAND": "omit"}
    shop.pipeline.once().assert_done()
    del shop.source["columns"]
    assert "LAND of APP.T now arrives as it is" in shop.pipeline.once().output
    assert shop.rows("T") == [{"ID": 1, "LAND": "SE"}]
    assert "APP.T" not in shop.pipeline.once().output


def test_an_omit_is_lifted_in_db2(lab: Lab) -> None:
    shop = Db2Shop(lab, Kind.ICEBERG2_MERGE, ())
    table = shop.ddl.create_table("T", [db2.Column("ID", INTEGER), db2.Column("MAIL", varchar(20))], ["ID"])
    with shop.database.begin() as work:
        work.insert(table, {"ID": 1, "MAIL": "a@b"})
    shop.source["columns"] = {"APP.T.MAIL": "omit"}
    shop.pipeline.once().assert_done()
    del shop.source["columns"]
    shop.pipeline.once().assert_done()
    assert shop.rows("T") == [{"ID": 1, "MAIL": "a@b"}]


@pytest.mark.parametrize(
    ("rule", "was", "now", "is_copied"),
    [
        ("hash", number(9, 2), number(12, 4), True),
        ("text", number(9), number(12, 2), True),
        ("hash", number(9, 2), NUMBER, True),
        ("hash", number(9, 2), number(12, 2), False),
    ],
)
def test_a_widened_number_keeps_one_text(lab: Lab, rule: str, was: Type, now: Type, is_copied: bool) -> None:
    shop = OracleShop(lab, Kind.MERGE, tables=[])
    table = shop.ddl.create_table("T", [ID, Column("PAY", was)], ["ID"])
    shop.source |= {"columns": {"APP.T.PAY": rule}, "hash_key": KEY}

    def insert(key: int) -> str:
        work = shop.database.begin()
        work.insert(table, {"ID": key, "PAY": 15})
        work.commit()
        outcome = shop.pipeline.once()
        outcome.assert_done()
        return outcome.output

    insert(1)
    shop.ddl.modify_column(table, "PAY", now)
    assert ("copied again" in insert(2)) == is_copied
    assert "copied again" not in insert(3)
    assert [row["PAY"] for row in shop.rows("T")] == 3 * [shop.rows("T")[0]["PAY"]]


@pytest.mark.parametrize(("was", "now"), [({}, {"doc.body": "hash"}), ({"doc.body": "hash"}, {})])
def test_a_log_takes_no_large_value_from_under_another_rule(
    lab: Lab, was: dict[str, str], now: dict[str, str]
) -> None:
    lake = make(lab, Kind.APPEND, "create table doc (id int primary key, n int, body text)", was)
    run(lake, f"insert into doc values (1, 0, {large('a')})")
    set_rules(lake, now)
    run(lake, "update doc set n = 1")
    (update,) = (row for row in lake.rows("doc") if row["_tc_op"] == "update")
    assert update["body"] is None
    assert "_tc_unknown" in update["_tc_rescued"]


@pytest.mark.parametrize("others", [{}, {"person.email": "hash"}])
def test_a_dropped_column_stays_hidden_in_a_backlog_without_its_entry(
    lab: Lab, others: dict[str, str]
) -> None:
    lake = make(lab, Kind.APPEND, PERSON, {"person.ssn": "omit"} | others)
    run(lake)
    set_rules(lake, others)
    run(lake, f"insert into person values (3, '{SECRET} late', null, 0); alter table person drop ssn")
    assert [row["id"] for row in lake.rows("person") if row["_tc_op"] == "insert"] == [3]
    assert f"{SECRET} late" not in str(lake.rows("person"))


def test_a_log_is_whole_again_once_a_removed_entrys_column_is_passed(lab: Lab) -> None:
    lake = make(lab, Kind.APPEND, PERSON, {"person.ssn": "omit"})
    run(lake)
    set_rules(lake, {})
    run(lake, "alter table person drop ssn")
    run(lake, "insert into person (id) values (3); alter table person alter n type bigint")
    assert [row["id"] for row in lake.rows("person") if row["_tc_op"] == "insert"] == [3]


def test_a_log_is_whole_again_in_the_run_that_passes_it(lab: Lab) -> None:
    lake = lab.lake(Kind.APPEND)
    lake.source.execute(PERSON)
    set_rules(lake, {"person.ssn": "omit"})
    run(lake)
    set_rules(lake, {})
    lake.source.execute("alter table person drop ssn")
    instance = lake.stream()
    for key, ddl in ((3, ""), (4, "alter table person alter n type bigint")):
        lake.source.execute(f"insert into person (id) values ({key}); {ddl}")
        wait_until(lambda key=key: any(row["id"] == key for row in lake.rows("person")), "the row arrives")
    instance.stop()
    assert sorted(row["id"] for row in lake.rows("person") if row["_tc_op"] == "insert") == [3, 4]


def spilled(instance: Instance, pipeline: AnyPipeline) -> bytes:
    with suppress(OSError):
        return b"".join(path.read_bytes() for path in instance.open_files(pipeline.spill_dir))
    return b""


def test_sql_servers_rows_are_kept_with_no_hidden_value(lab: Lab) -> None:
    store = Store(lab, POSTGRES)
    store.source["columns"] = {"dbo.items.name": "omit"}
    store.pipeline.config["batch"] = {"max_txn_memory_bytes": "1MiB"}
    instance = store.pipeline.stream()
    with store.committing() as work:
        for _ in range(45000):
            store.insert(work, SECRET.ljust(1000, "x"))
    store.send_log()
    wait_until(
        lambda: len(store.replica.rows("items")) == len(store.items.rows), "the rows arrive", pause=0.5
    )
    kept = spilled(instance, store.pipeline)
    assert len(kept) > 2**24
    assert SECRET.encode("utf-16-le") not in kept
    store.pipeline.command("resync", "dbo.items").assert_done()
    instance.wait_streaming()
    assert len(store.replica.rows("items")) == len(store.items.rows)


@pytest.mark.parametrize("rules", [{"APP.T.SSN": "omit"}, {}])
def test_a_source_spills_no_hidden_value(lab: Lab, tmp_path: Path, rules: dict[str, str]) -> None:
    database = Database(tmp_path)
    table = database.ddl.create_table("T", [ID, Column("SSN", varchar2(2000))], ["ID"])
    replica = Replica(lab, Kind.MERGE, Archive(database))
    pipeline = replica.pipeline
    pipeline.config["source"]["columns"] = rules
    pipeline.config["batch"] = {"max_txn_memory_bytes": "1MiB"}
    work = database.begin()
    for key in range(2000):
        work.insert(table, {"ID": key, "SSN": SECRET.ljust(1500, "x")})
    database.switch()
    instance = pipeline.start()
    wait_until(lambda: len(spilled(instance, pipeline)) > 2**20, "the open transaction is spilled")
    assert (SECRET.encode() in spilled(instance, pipeline)) == (not rules)
    work.commit()
    database.switch()
    wait_until(lambda: replica.rows("T"), "the transaction is applied")
    instance.stop()
    assert sorted(row["ID"] for row in replica.rows("T")) == list(range(2000))
