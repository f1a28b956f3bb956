"""A model of an Oracle database, which writes redo logs and knows what they should give.

    database = Database(folder, threads=2)
    table = database.ddl.create_table("T", [Column("ID", NUMBER), Column("NAME", varchar2(20))], key=["ID"])
    transaction = database.begin(thread=2)
    rowid = transaction.insert(table, {"ID": 1, "NAME": "one"})
    scn = transaction.commit().scn
    table.rows(scn), database.stored_rows(table, scn), database.dictionary(scn)
    database.threads[2].switch()

See Ddl, Transaction, Thread and Table for the rest, and Workload for random work. Nothing here locks or
starts a thread: where several threads use one database, each holds `lock` while it does.

It follows a description of the format and a few real logs. Where those have no example (see docs/oracle.md),
agreement with it does not prove agreement with Oracle.
"""

import json
import threading
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from random import Random

from tests.system.support.instance import Json
from tests.system.support.oracle.catalog import Catalog
from tests.system.support.oracle.ddl import Ddl
from tests.system.support.oracle.framing import V12_1, Format, Identity
from tests.system.support.oracle.journal import Journal
from tests.system.support.oracle.tables import Table
from tests.system.support.oracle.threads import Clock, Facts, Storage, Thread
from tests.system.support.oracle.transaction import Commit, Transaction
from tests.system.support.oracle.values import AL32UTF8, CHARSETS, RowId, stored
from tests.system.support.oracle.vectors import Xid

_SEGMENTS_OF_A_THREAD, _SLOTS = 10, 34


class Database:
    def __init__(
        self,
        directory: Path,
        form: Format | None = None,
        *,
        threads: int = 1,
        groups: int = 3,
        members: int = 1,
        log_bytes: int = 2 << 20,
        container: int = 3,
        charset: int = AL32UTF8,
        seed: int = 0,
        is_untidy: bool = True,
        scn: int = (5 << 32) - 500,
        time: datetime = datetime(2026, 3, 1),
        host_offset: timedelta = timedelta(),
        identity: Identity | None = None,
        dictionary: Json | None = None,
    ) -> None:
        """Logs go to `directory`/online and `directory`/archive/thread<N>.

        `container` is 0 for a database that is not pluggable. If it `is_untidy`, it draws from `seed` among
        all the ways to log a change and to order a log write. A real `dictionary` gives it tables and an SCN.
        """
        self.directory = directory
        self.form = form or Format()
        self.identity = identity or Identity()
        self.container = container if self.form.version >= V12_1 else 0
        self.container_uid = 2_000_000_003 if self.container else 0
        self.container_name = "MODELPDB" if self.container else ""
        if dictionary:
            self.identity = replace(self.identity, resetlogs=dictionary["resetlogs"])
            self.container, scn = dictionary["con-id"], dictionary["scn"] - 1
            self.container_uid = dictionary.get("db-id", self.container_uid)
        self.charset = charset
        self.lock = threading.RLock()
        self.pick = Random(seed)
        self.clock = Clock(scn, time, host_offset)
        self.catalog = Catalog(charset, dictionary)
        self.ddl = Ddl(self.catalog, self.begin)
        self.commits: list[Commit] = []
        self.open: list[Transaction] = []
        self.threads: dict[int, Thread] = {}
        blocks = log_bytes // self.form.block_size
        self._storage = Storage(directory, self.form, self.identity, groups, members, blocks, is_untidy)
        self._sequences = count(500)
        for _ in range(threads):
            self.add_thread()

    @property
    def scn(self) -> int:
        """V$DATABASE.CURRENT_SCN. Every later commit is above it."""
        return self.clock.scn

    @property
    def tables(self) -> dict[str, Table]:
        """The users' tables that are not dropped, by name."""
        return {table.name: table for table in self.ddl.tables if not table.is_dropped}

    def add_thread(self) -> Thread:
        number = len(self.threads) + 1
        self.threads[number] = Thread(number, self._storage, self.clock, self.pick)
        return self.threads[number]

    def begin(self, thread: int = 1) -> Transaction:
        """It is in the log, and in GV$TRANSACTION, from its first change on."""
        taken = {(each.xid.segment, each.xid.slot) for each in self.open}
        while True:
            segment = (thread - 1) * _SEGMENTS_OF_A_THREAD + self.pick.randint(1, _SEGMENTS_OF_A_THREAD)
            if (place := (segment, self.pick.randrange(_SLOTS))) not in taken:
                break
        xid = Xid(*place, next(self._sequences))
        journal = Journal(self.threads[thread], xid, (self.container, self.container_uid), self.pick)
        self.open.append(Transaction(xid, journal, self.charset, self.pick, self._ended))
        return self.open[-1]

    def begin_elsewhere(self, twin: Transaction, table: Table) -> tuple[Transaction, Table]:
        """A transaction of another container with the same XID, and its table of the same object."""
        assert self.container
        journal = Journal(twin.journal.thread, twin.xid, (self.container + 1, 77), self.pick)
        transaction = Transaction(twin.xid, journal, self.charset, self.pick, lambda *_: None)
        return transaction, replace(table, live={}, locks={}, history=[])

    def flush(self) -> None:
        for thread in self.threads.values():
            thread.flush()

    def switch(self) -> None:
        """ALTER SYSTEM ARCHIVE LOG CURRENT: the archive then reaches past every commit, in each thread."""
        for thread in self.threads.values():
            if thread.is_enabled:
                thread.switch()
                thread.archive()

    def stored_rows(self, table: Table, scn: int | None = None) -> dict[RowId, dict[str, bytes | None]]:
        """The committed rows, with each visible column as stored. A LOB is its content."""
        columns = table.visible(scn)
        return {
            rowid: {
                column.name: stored(column.type, row.values[column.name], self.charset) for column in columns
            }
            for rowid, row in table.committed(scn).items()
        }

    def sys_rows(self, name: str, scn: int | None = None) -> dict[RowId, Facts]:
        """Of OBJ$, COL$ and so on."""
        return {rowid: row.values for rowid, row in self.catalog.tables[name].committed(scn).items()}

    def dictionary(self, scn: int | None = None) -> Json:
        """The content of a dictionary file."""
        scn = scn or self.scn
        return {
            "database": self.identity.name,
            "scn": scn,
            "resetlogs": self.identity.resetlogs,
            "activation": self.identity.activation,
            "big-endian": int(self.form.order == ">"),
            "context": self.identity.name,
            "con-id": self.container,
            "con-name": self.container_name,
            "db-id": self.container_uid or self.identity.database_id,
            "db-timezone": "+00:00",
            "db-block-checksum": "TYPICAL",
            "nls-character-set": CHARSETS[self.charset][0],
            "nls-nchar-character-set": "AL16UTF16",
            "supp-log-db-primary": 0,
            "supp-log-db-all": 0,
            "users": [name for name in self.catalog.users if name != "SYS"],
            "schema-scn": scn,
            **self.catalog.lists(scn),
        }

    def write_dictionary(self, scn: int | None = None) -> Path:
        path = self.directory / "dictionary.json"
        path.write_text(json.dumps(self.dictionary(scn)))
        return path

    def view(self, name: str) -> list[Facts]:
        """The rows of V$THREAD, V$LOG, V$LOGFILE, V$ARCHIVED_LOG or GV$TRANSACTION."""
        threads = self.threads.values()
        if name == "V$THREAD":
            return [thread.v_thread() for thread in threads]
        if name == "GV$TRANSACTION":
            return [
                {
                    "INST_ID": each.journal.thread.number,
                    "XIDUSN": each.xid.segment,
                    "XIDSLOT": each.xid.slot,
                    "XIDSQN": each.xid.sequence,
                    "START_SCN": each.journal.start_scn,
                    "CON_ID": self.container,
                }
                for each in self.open
                if each.journal.start_scn
            ]
        rows = {"V$LOG": Thread.v_log, "V$LOGFILE": Thread.v_logfile, "V$ARCHIVED_LOG": Thread.v_archived_log}
        return [row for thread in threads for row in rows[name](thread)]

    def _ended(self, transaction: Transaction, commit: Commit | None) -> None:
        self.open.remove(transaction)
        if commit:
            self.commits.append(commit)
