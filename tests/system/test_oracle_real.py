"""Workloads in a scratch schema of the real Oracle database that TWINCOMMIT_ORACLE_URL names.

The URL's user has the grants of docs/oracle-live.md. TWINCOMMIT_ORACLE_ADMIN is user/password of one who may
make and drop users and their tables, and TWINCOMMIT_ORACLE_PATH_MAP a JSON object for `source.path_map`.
"""

import json
import os
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any
from urllib.parse import unquote, urlsplit

import oracledb
import pytest

from tests.system.support.files import POSTGRES, FileReplica
from tests.system.support.lab import Lab
from tests.system.support.lake_content import Row
from tests.system.support.waiting import repeating

URL = os.environ.get("TWINCOMMIT_ORACLE_URL", "")
ADMIN = os.environ.get("TWINCOMMIT_ORACLE_ADMIN", "")
PATH_MAP = json.loads(os.environ.get("TWINCOMMIT_ORACLE_PATH_MAP", "{}"))

pytestmark = pytest.mark.skipif(
    not (URL and ADMIN),
    reason="TWINCOMMIT_ORACLE_URL and TWINCOMMIT_ORACLE_ADMIN do not name an Oracle server",
)

TYPES = """
    id number(9) primary key, n number, d number(38, 10), f binary_float, b binary_double, day date,
    ts timestamp(9), tz timestamp with time zone, ltz timestamp with local time zone,
    ym interval year to month, ds interval day to second, c char(5), v varchar2(20), nv nvarchar2(20),
    r raw(20), cl clob, ncl nclob, bl blob
"""
VALUES = """
    -1e-100, 1234567890123456789012345678.0123456789, 1.5, -2.25, date '0001-01-01',
    timestamp '2024-02-29 23:59:59.123456789', timestamp '2024-01-01 00:00:00.5 +05:30',
    timestamp '2024-07-01 12:00:00 -03:00', interval '-1-2' year to month,
    interval '3 04:05:06.7' day to second, 'abc', 'text', unistr('\\96EA \\D83D\\DE00'), hextoraw('00ff'),
    :clob_value, to_nclob('short'), :blob_value
"""
# Rows grow, so that they migrate.
WORK = """
    declare k number := 2 * trunc(dbms_random.value(1, 2000));
    begin
        update keyed set n = n + 1, note = rpad('k', 1 + mod(k, 2500), 'k') where id = k;
        update heap set n = n + 1, note = rpad('h', 1 + mod(k, 2500), 'h')
            where id = mod(k, 50) and rownum = 1;
        savepoint s;
        delete from keyed where id between k and k + 20;
        rollback to s;
        delete from keyed where id = k + 1;
        insert into keyed (id, n) values (k + 1, 0);
        delete from heap where id = mod(k + 2, 50) and rownum = 1;
        insert into heap (id, n) select mod(k, 50), 0 from dual connect by level <= 3;
        if mod(k, 10) = 0 then rollback; else commit; end if;
    end;
"""


class Scratch(FileReplica):
    """A new schema, and a pipeline from it into PostgreSQL."""

    def __init__(self, lab: Lab) -> None:
        self.name = f"TWINCOMMIT_TEST_{uuid.uuid4().hex[:8].upper()}"
        super().__init__(lab, POSTGRES, {}, self.name)
        source = {"type": "oracle", "url": URL, "tables": [f"{self.name}.*"]}
        self.pipeline.config["source"] = source | ({"path_map": PATH_MAP} if PATH_MAP else {})
        url, (user, password) = urlsplit(URL), ADMIN.split("/", 1)
        self.reader = unquote(url.username or "")
        place = f"{url.hostname}:{url.port or 1521}{url.path}" if url.path else url.hostname
        # Without Oracle's client, the module does not reach 11.2.
        oracledb.init_oracle_client()
        self.connection = oracledb.connect(user=user, password=password, dsn=place)
        self.connection.autocommit = True

    def run(self, sql: str, **binds: Any) -> list[Row]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, binds)
            names = [column.name for column in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in cursor] if names else []

    def create(self, table: str, columns: str) -> None:
        self.run(f"create table {table} ({columns}, supplemental log data (all) columns)")
        self.run(f"grant select, flashback on {table} to {self.reader}")

    def create_for_work(self) -> None:
        self.create("keyed", "id number(9) primary key, n number(9) not null, note varchar2(3000)")
        self.create("heap", "id number(9), n number(9) not null, note varchar2(3000)")
        self.run("insert into keyed select 2 * level, 0, 'first' from dual connect by level <= 2000")
        self.run("insert into heap select mod(id, 50), n, note from keyed")

    def committed(self) -> dict[str, list[Row]]:
        tables = self.run("select table_name from all_tables where owner = :name", name=self.name)
        return {name: self.run(f"select * from {name}") for row in tables for name in row.values()}

    def assert_holds(self, expected: dict[str, list[Row]]) -> None:
        for table, rows in expected.items():
            held, wanted = (
                Counter(frozenset(row.items()) for row in each) for each in (self.rows(table), rows)
            )
            assert held == wanted, table


@pytest.fixture
def scratch(lab: Lab) -> Iterator[Scratch]:
    made = Scratch(lab)
    with closing(made.connection):
        made.run(f'create user {made.name} identified by "A1_{uuid.uuid4().hex[:20]}" account lock')
        try:
            made.run(f"grant unlimited tablespace to {made.name}")
            made.run(f"alter session set current_schema = {made.name}")
            yield made
        finally:
            made.pipeline.close()
            made.run(f"drop user {made.name} cascade")


def test_types_arrive_the_same_by_copy_and_by_log(scratch: Scratch) -> None:
    scratch.create("types", TYPES)
    text, data = "long " * 9000, bytes(range(256)) * 200
    for first in (1, 11):
        lobs = {
            "clob_value": scratch.connection.createlob(oracledb.DB_TYPE_CLOB, text),
            "blob_value": scratch.connection.createlob(oracledb.DB_TYPE_BLOB, data),
        }
        scratch.run(f"insert into types values ({first}, {VALUES})", **lobs)
        scratch.run(f"insert into types (id) values ({first + 1})")
        scratch.pipeline.command("check").assert_done()
        scratch.pipeline.once().assert_done()
    held = {row.pop("ID"): row for row in scratch.rows("TYPES")}
    assert (held[1], held[2]) == (held[11], held[12])
    assert [held[1][name] for name in ("C", "NV", "B", "CL", "BL")] == ["abc  ", "雪 😀", -2.25, text, data]
    scratch.pipeline.assert_copied_once()
    scratch.pipeline.command("verify").assert_done()


def test_a_copy_under_writes_and_a_restart(scratch: Scratch) -> None:
    scratch.create_for_work()
    with repeating(lambda: scratch.run(WORK), pause=0.01):
        instance = scratch.pipeline.stream()
    scratch.wait_holds(instance, scratch.committed())
    instance.kill()
    for _ in range(500):
        scratch.run(WORK)
    scratch.sync(scratch.committed())
    scratch.pipeline.assert_copied_once()


def test_schema_changes_and_loads_are_followed(scratch: Scratch) -> None:
    scratch.create_for_work()
    scratch.sync(scratch.committed())
    for statement in (
        "alter table keyed add added number(4) default 7 not null",
        "alter table keyed add colour varchar2(9) default 'red'",
        "alter table keyed rename column added to seven",
        "alter table keyed modify n number(12)",
        "alter table keyed drop column seven",
        "alter table heap move",
        "insert /*+ append */ into heap select id, n, note from keyed where id < 500",
        "truncate table heap",
    ):
        scratch.run(statement)
        scratch.run(WORK)
        scratch.sync(scratch.committed())
