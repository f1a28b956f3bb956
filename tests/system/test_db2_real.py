"""Workloads in a scratch schema of the real Db2 database that TWINCOMMIT_DB2_URL names.

The URL's user has DBADM, with which it makes the schema and its tables. TWINCOMMIT_DB2_CLIENT can name
libdb2.so.1, if the loader does not find it.
"""

import ctypes
import os
import uuid
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from tests.system.support.files import POSTGRES, FileReplica
from tests.system.support.lab import Lab
from tests.system.support.lake_content import Row
from tests.system.support.waiting import repeating

URL = os.environ.get("TWINCOMMIT_DB2_URL", "")
CLIENT = os.environ.get("TWINCOMMIT_DB2_CLIENT", "libdb2.so.1")

pytestmark = pytest.mark.skipif(not URL, reason="TWINCOMMIT_DB2_URL does not name a Db2 server")

TYPES = """
    id integer not null primary key, s smallint, b bigint, r real, f double, d decimal(31, 10),
    df decfloat(16), dg decfloat(34), day date, clock time, ts timestamp(12), c char(5), v varchar(20),
    bits varchar(9) for bit data, g graphic(3), vg vargraphic(9), small clob(100) inline length 200,
    cl clob(1M), dcl dbclob(1M), bl blob(1M)
"""
VALUES = """
    -32768, 9223372036854775807, 1.5, -2.25, -123456789012345678901.0123456789, 1.50, decfloat('-1E-6000'),
    '0001-01-01', '24.00.00', '2024-02-29-23.59.59.123456789012', 'abc', U&'\\96EA \\+01F600', x'00ff',
    'g', U&'\\96EA', 'short', repeat(clob('long '), 9000), dbclob(repeat(clob('wide'), 9000)),
    blob(repeat(clob('data'), 20000))
"""
WORK = "id integer not null, n integer not null, note varchar(3000)"


class Client:
    """The few calls of IBM's CLI that the tests need. All values come as text."""

    def __init__(self) -> None:
        self._library, url = ctypes.CDLL(CLIENT), urlsplit(URL)
        place = f"DATABASE={url.path[1:]};HOSTNAME={url.hostname};PORT={url.port or 50000};PROTOCOL=TCPIP"
        settings = [place if url.path else f"DSN={url.hostname}", f"UID={unquote(url.username or '')}"]
        parameters = dict(parse_qsl(url.query))
        settings += ["SECURITY=SSL"] * (parameters.get("tls") == "on")
        settings += [f"SSLServerCertificate={path}" for path in [parameters.get("certificate")] if path]
        text = ";".join([*settings, f"PWD={unquote(url.password or '')}"]).encode()
        self._connection = self._allocate(2, self._allocate(1, 0))
        self._call("SQLDriverConnect", 2, self._connection, None, text, -3, None, 0, None, 0)
        self._call("SQLSetConnectAttr", 2, self._connection, 102, None, 0)  # autocommit off

    def run(self, sql: str) -> list[list[str | None]]:
        statement, columns, rows = self._allocate(3, self._connection), ctypes.c_short(), []
        try:
            self._call("SQLExecDirect", 3, statement, sql.encode(), -3)
            self._call("SQLNumResultCols", 3, statement, ctypes.byref(columns))
            while columns.value and self._call("SQLFetch", 3, statement):
                rows.append([self._value(statement, at + 1) for at in range(columns.value)])
        finally:
            self._library.SQLFreeHandle(3, statement)
        return rows

    def end(self, *, commits: bool = True) -> None:
        assert ctypes.c_short(self._library.SQLEndTran(2, self._connection, int(not commits))).value == 0

    def close(self) -> None:
        self.end(commits=False)
        self._library.SQLDisconnect(self._connection)

    def _value(self, statement: int, column: int) -> str | None:
        text, length = ctypes.create_string_buffer(4000), ctypes.c_int()
        self._call("SQLGetData", 3, statement, column, 1, text, len(text), ctypes.byref(length))
        return None if length.value < 0 else text.value.decode()

    def _allocate(self, kind: int, parent: int) -> int:
        handle = ctypes.c_int()
        self._library.SQLAllocHandle(kind, parent, ctypes.byref(handle))
        assert handle.value, "Db2's client gives no handle: run `. sqllib/db2profile`"
        return handle.value

    def _call(self, name: str, kind: int, handle: int, *arguments: Any) -> bool:
        """False at the end of the data."""
        result = ctypes.c_short(getattr(self._library, name)(handle, *arguments)).value
        if result < 0:
            state, message = ctypes.create_string_buffer(6), ctypes.create_string_buffer(1024)
            self._library.SQLGetDiagRec(kind, handle, 1, state, None, message, len(message), None)
            raise RuntimeError(message.value.decode(errors="replace"))
        return result != 100


class Scratch(FileReplica):
    """A new schema, and a pipeline from it into PostgreSQL."""

    def __init__(self, lab: Lab) -> None:
        self.name = f"TWINCOMMIT_TEST_{uuid.uuid4().hex[:8].upper()}"
        super().__init__(lab, POSTGRES, {}, self.name)
        source = {"type": "db2", "url": URL, "tables": [f"{self.name}.*"], "client_library": CLIENT}
        self.pipeline.config["source"] = source
        self.pipeline.environment |= {
            name: value for name, value in os.environ.items() if name.startswith(("DB2", "LD_LIBRARY_PATH"))
        }
        self.client = Client()
        self._steps = count(1)

    def run(self, *statements: str, commits: bool = True) -> None:
        for sql in statements:
            self.client.run(sql)
        self.client.end(commits=commits)

    def tables(self) -> list[str]:
        sql = f"select tabname from syscat.tables where tabschema = '{self.name}' and type = 'T'"
        return [str(name) for [name] in self.client.run(sql)]

    def create_for_work(self) -> None:
        numbers = "with n(i) as (values 1 union all select i + 1 from n where i < 2000)"
        self.run(
            f"create table keyed ({WORK}, primary key (id)) data capture changes",
            f"create table heap ({WORK}) data capture changes value compression",
            f"insert into keyed {numbers} select 2 * i, 0, 'first' from n",
            "insert into heap select mod(id, 50), n, note from keyed where id < 400",
        )

    def work(self) -> None:
        """Rows grow, so that they overflow."""
        k = next(self._steps) * 74 % 4000
        self.run(
            f"update keyed set n = n + 1, note = repeat('k', {k % 2500}) where id = {k}",
            f"update heap set n = n + 1, note = repeat('h', {k % 900}) where id = {k % 50}",
            "savepoint s on rollback retain cursors",
            f"delete from keyed where id between {k} and {k + 20}",
            "rollback to savepoint s",
            f"delete from keyed where id = {k + 1}",
            f"insert into keyed (id, n) values ({k + 1}, 0)",
            f"delete from (select * from heap where id = {(k + 2) % 50} fetch first row only)",
            f"insert into heap (id, n) values ({k % 50}, 0), ({k % 50}, 0)",
            commits=k % 10 != 0,
        )

    def committed(self) -> dict[str, list[Row]]:
        rows = {name: self.client.run(f"select * from {name}") for name in self.tables()}
        self.client.end()
        return {name: [dict(enumerate(row)) for row in each] for name, each in rows.items()}

    def assert_holds(self, expected: dict[str, list[Row]]) -> None:
        for table, rows in expected.items():
            held = (tuple(None if v is None else str(v) for v in row.values()) for row in self.rows(table))
            assert Counter(held) == Counter(tuple(row.values()) for row in rows), table


@pytest.fixture
def scratch(lab: Lab) -> Iterator[Scratch]:
    made = Scratch(lab)
    made.run(f"create schema {made.name}", f"set schema {made.name}")
    yield made
    made.pipeline.close()
    made.client.end(commits=False)
    made.run(*(f"drop table {name}" for name in made.tables()), f"drop schema {made.name} restrict")
    made.client.close()


@pytest.mark.parametrize("option", ["", "value compression", "compress yes"])
def test_types_arrive_the_same_by_copy_and_by_log(scratch: Scratch, option: str) -> None:
    scratch.run(f"create table types ({TYPES}) {option}")
    scratch.pipeline.command("check", "--fix").assert_done()
    for first in (1, 11):
        scratch.run(
            f"insert into types values ({first}, {VALUES})", f"insert into types (id) values ({first + 1})"
        )
        scratch.pipeline.once().assert_done()
    held = {row.pop("ID"): row for row in scratch.rows("TYPES")}
    assert (held[1], held[2]) == (held[11], held[12])
    assert [held[1][name] for name in ("C", "V", "F", "BITS")] == ["abc  ", "雪 😀", -2.25, b"\0\xff"]
    assert [held[1][name] for name in ("CL", "DCL", "BL")] == ["long " * 9000, "wide" * 9000, b"data" * 20000]
    scratch.pipeline.assert_copied_once()
    scratch.pipeline.command("verify").assert_done()


def test_a_copy_under_writes_and_a_restart(scratch: Scratch) -> None:
    scratch.create_for_work()
    with repeating(scratch.work, pause=0.01):
        instance = scratch.pipeline.stream()
    scratch.wait_holds(instance, scratch.committed())
    instance.kill()
    for _ in range(500):
        scratch.work()
    scratch.sync(scratch.committed())
    scratch.pipeline.assert_copied_once()


def test_schema_changes_and_loads_are_followed(scratch: Scratch) -> None:
    scratch.create_for_work()
    scratch.sync(scratch.committed())
    keyed, heap = (f"{scratch.name}.{name}" for name in ("keyed", "heap"))
    reorg = f"call sysproc.admin_cmd('reorg table {keyed}')"
    load = f"load from (select id, n, note from {keyed} where id < 500) of cursor insert into {heap}"
    for statements in (
        ["alter table keyed add column added integer not null default 7"],
        ["alter table keyed add column colour varchar(9) default 'red'"],
        ["alter table keyed alter column colour set data type varchar(20)"],
        ["alter table keyed rename column added to seven"],
        ["alter table keyed alter column n set data type bigint", reorg],
        ["alter table keyed drop column seven", reorg],
        [f"call sysproc.admin_cmd('{load} nonrecoverable')"],
        ["truncate table heap immediate"],
    ):
        for sql in statements:
            scratch.run(sql)
        scratch.work()
        scratch.sync(scratch.committed())
