"""Workloads in scratch databases of the real SQL Server that TWINCOMMIT_SQLSERVER_URL names.

They are read over the connection, and from its default backup folder if TWINCOMMIT_SQLSERVER_BACKUPS says
where that is mounted.
"""

import os
import uuid
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import unquote, urlsplit

import pytds
import pytest

from tests.system.support.files import POSTGRES
from tests.system.support.instance import Instance
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.sqlserver.replica import Replica
from tests.system.support.waiting import repeating, wait_until

URL = os.environ.get("TWINCOMMIT_SQLSERVER_URL", "")
BACKUPS = os.environ.get("TWINCOMMIT_SQLSERVER_BACKUPS", "")

pytestmark = pytest.mark.skipif(not URL, reason="TWINCOMMIT_SQLSERVER_URL does not name a SQL Server")

TYPES = """
    create table types (
        id int primary key, b bit, ti tinyint, si smallint, bi bigint, r real, f float, m money,
        n decimal(38, 10), d date, t time(6), dt datetime, dt2 datetime2(6), dto datetimeoffset(6),
        u uniqueidentifier, c char(3), v varchar(20) collate Latin1_General_CI_AS, nv nvarchar(20),
        vb varbinary(20), long_text nvarchar(max), long_bytes varbinary(max));
    insert types values (
        1, 1, 255, -32768, 9223372036854775807, 1.5, -2.25, 922337203685477.5807,
        1234567890123456789012345678.0123456789, '0001-01-01', '23:59:59.999999', '2024-02-29T12:00:00.500',
        '9999-12-31T23:59:59.999999', '2024-01-01T00:00:00.000001+05:30', newid(), 'abc', N'café €', N'雪 😀',
        0x00ff, replicate(cast(N'long ' as nvarchar(max)), 9000),
        cast(replicate(cast('x' as varchar(max)), 30000) as varbinary(max)));
    insert types (id) values (2);
"""
TABLES = """
    create table keyed (id int primary key, n int not null, note varchar(3000));
    create table heap (id int, n int not null, note varchar(3000));
    insert keyed select top (2000) 2 * row_number() over (order by (select 1)), 0, 'first'
        from sys.all_columns;
    insert heap select id % 50, n, note from keyed;
"""
# Rows grow, so that pages split and a heap's rows are forwarded.
WORK = """
    declare @id int = 2 * (abs(checksum(newid())) % 2000);
    begin transaction;
    update keyed set n = n + 1, note = replicate('k', @id % 2500) where id = @id;
    update top (1) heap set n = n + 1, note = replicate('h', @id % 2500) where id = @id % 50;
    save transaction s;
    delete keyed where id between @id and @id + 20;
    rollback transaction s;
    delete keyed where id = @id + 1;
    insert keyed (id, n) values (@id + 1, 0);
    delete top (1) heap where id = (@id + 2) % 50;
    insert heap (id, n) values (@id % 50, 0);
    if @id % 10 = 0 rollback else commit;
"""


class Scratch:
    """A new database, and a pipeline from it into PostgreSQL."""

    def __init__(self, lab: Lab, reads_files: bool) -> None:
        self.reads_files = reads_files
        self._backups = count()
        self.name = f"twincommit_test_{uuid.uuid4().hex[:8]}"
        pipeline = Replica(lab, POSTGRES, {}).pipeline
        assert isinstance(pipeline, Pipeline)
        self.pipeline = pipeline
        url = urlsplit(URL)._replace(path=f"/{self.name}").geturl()
        place = {"files": [f"{BACKUPS}/{self.name}_*"]} if reads_files else {"url": url}
        pipeline.config["source"] = {"type": "sqlserver", **place}

    def run(self, sql: str, database: str | None = None) -> list[tuple[Any, ...]]:
        url = urlsplit(URL)
        user, password = unquote(url.username or ""), unquote(url.password or "")
        with pytds.connect(
            url.hostname, database or self.name, user, password, port=url.port or 1433, autocommit=True
        ) as connection:
            cursor = connection.cursor()
            cursor.execute(f"set nocount on; {sql}")
            rows = [tuple(row) for row in cursor.fetchall()] if cursor.description else []
            while cursor.nextset():
                pass
            return rows

    def back_up(self, what: str, stripes: int = 1) -> None:
        # The connection also has to find a backup that is not the first in its file.
        label = next(self._backups) if self.reads_files else what
        files = ", ".join(
            f"disk = '{self.name}_{label}_{stripe}_of_{stripes}.bak'" for stripe in range(stripes)
        )
        self.run(f"checkpoint; backup {what} {self.name} to {files}")

    def hand_over(self) -> None:
        """Puts all that is committed within the pipeline's reach."""
        if self.reads_files:
            self.back_up("log")

    def unequal_tables(self) -> list[str]:
        return [
            table
            for (table,) in self.run("select name from sys.tables")
            if not self.pipeline.target.value(f"select to_regclass('dbo.{table}')")
            or Counter(self.run(f"select * from {table}")) != Counter(self._copy_of(table))
        ]

    def sync(self) -> None:
        self.hand_over()
        self.pipeline.once().assert_done()
        assert not self.unequal_tables()

    def wait_equal(self, instance: Instance) -> None:
        def equal() -> bool:
            instance.assert_alive()
            return not self.unequal_tables()

        self.hand_over()
        wait_until(equal, "the target equals the source", pause=1)

    def _copy_of(self, table: str) -> list[tuple[Any, ...]]:
        columns = self.run(
            "select name, type_name(system_type_id) from sys.columns "
            f"where object_id = object_id('{table}') order by column_id"
        )
        # A time is text in the target.
        values = (f"{name}::time" if kind == "time" else name for name, kind in columns)
        return self.pipeline.target.rows(f"select {', '.join(values)} from dbo.{table}")


@pytest.fixture(params=["url", "files"])
def scratch(lab: Lab, request: pytest.FixtureRequest) -> Iterator[Scratch]:
    if request.param == "files" and not BACKUPS:
        pytest.skip("TWINCOMMIT_SQLSERVER_BACKUPS does not name the server's backup folder")
    made = Scratch(lab, reads_files=request.param == "files")
    made.run(f"create database {made.name}", "master")
    try:
        made.run(f"alter database {made.name} set recovery full", "master")
        made.back_up("database")
        yield made
    finally:
        made.pipeline.close()
        made.run(f"alter database {made.name} set single_user with rollback immediate", "master")
        made.run(
            f"drop database {made.name}; exec msdb.dbo.sp_delete_database_backuphistory '{made.name}'",
            "master",
        )


def test_types_arrive_by_copy_and_by_log(scratch: Scratch) -> None:
    scratch.run(TYPES)
    scratch.hand_over()
    scratch.pipeline.command("check").assert_done()
    scratch.sync()
    scratch.run("""
        update types set id = id + 10;
        update types set ti = 0, nv = null, v = 'longer than before' where id = 11;
        update types set long_text = replicate(cast(N'é' as nvarchar(max)), 20000) where id = 12;
    """)
    scratch.sync()


def test_a_copy_under_writes_and_a_restart_after_log_backups(scratch: Scratch) -> None:
    scratch.run(TABLES)
    with repeating(lambda: scratch.run(WORK), pause=0.01):
        if scratch.reads_files:
            scratch.back_up("database")
        instance = scratch.pipeline.stream()
        scratch.back_up("log")
    scratch.wait_equal(instance)
    instance.kill()
    for stripes in (1, 1, 2):
        for _ in range(100):
            scratch.run(WORK)
        scratch.back_up("log", stripes)
    scratch.sync()
    scratch.pipeline.assert_copied_once()


def test_schema_changes_are_followed(scratch: Scratch) -> None:
    scratch.run(TABLES)
    scratch.sync()
    for statement in (
        "alter table keyed add added int not null constraint seven default 7",
        "alter table keyed alter column n bigint not null",
        "alter index all on keyed rebuild",
        "alter table keyed drop constraint seven, column added",
        "truncate table heap",
        "create table later (id int primary key); insert later values (1)",
    ):
        scratch.run(statement)
        scratch.run(WORK)
        scratch.sync()
