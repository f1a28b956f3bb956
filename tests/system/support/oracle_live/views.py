"""The known queries of Oracle's views. SQLite runs them, on columns named as in Oracle's manual."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from tests.system.support.oracle.database import Database
from tests.system.support.oracle.threads import Facts
from tests.system.support.oracle.values import CHARSETS

USER = "TWIN"

_ARCHIVES = (
    "FROM SYS.V_$ARCHIVED_LOG WHERE THREAD# = :thread AND RESETLOGS_ID = :resetlogs AND STANDBY_DEST = 'NO'"
)
QUERIES = {
    "SELECT USER FROM SYS.DUAL",
    "SELECT SYS_CONTEXT('USERENV', 'CON_ID') FROM SYS.DUAL",
    "SELECT MAX(VERSION) FROM SYS.PRODUCT_COMPONENT_VERSION WHERE PRODUCT LIKE '%Oracle%'",
    "SELECT NLS_CHARSET_ID(VALUE) FROM SYS.NLS_DATABASE_PARAMETERS WHERE PARAMETER = :name",
    "SELECT CON_UID FROM SYS.V_$PDBS WHERE CON_ID = :container",
    "SELECT CURRENT_SCN FROM SYS.V_$DATABASE",
    "SELECT d.DBID, i.RESETLOGS_ID, d.DATABASE_ROLE, d.SUPPLEMENTAL_LOG_DATA_PK, "
    "d.SUPPLEMENTAL_LOG_DATA_ALL, DBTIMEZONE, TO_CHAR(SYSTIMESTAMP, 'TZH:TZM') "
    "FROM SYS.V_$DATABASE d, SYS.V_$DATABASE_INCARNATION i WHERE i.STATUS = 'CURRENT'",
    "SELECT d.LOG_MODE, d.SUPPLEMENTAL_LOG_DATA_MIN, d.FORCE_LOGGING, UPPER(p.VALUE) FROM SYS.V_$DATABASE d, "
    "SYS.V_$PARAMETER p WHERE p.NAME = 'db_block_checksum'",
    "SELECT MIN(START_SCN) FROM SYS.GV_$TRANSACTION WHERE START_SCN > 0",
    "SELECT THREAD#, SEQUENCE#, STATUS, LAST_REDO_SEQUENCE#, LAST_REDO_BLOCK, LAST_REDO_CHANGE# "
    "FROM SYS.V_$THREAD WHERE SEQUENCE# > 0 ORDER BY THREAD#",
    "SELECT f.MEMBER FROM SYS.V_$LOG l, SYS.V_$LOGFILE f WHERE f.GROUP# = l.GROUP# AND l.THREAD# = :thread "
    "AND l.SEQUENCE# = :sequence AND NVL(f.STATUS, 'IN USE') NOT IN ('INVALID', 'DELETED') ORDER BY f.MEMBER",
    "SELECT SEQUENCE#, FIRST_CHANGE#, NEXT_CHANGE# FROM SYS.V_$LOG WHERE THREAD# = :thread AND SEQUENCE# > 0",
    f"SELECT SEQUENCE#, FIRST_CHANGE#, NEXT_CHANGE# {_ARCHIVES}",
    f"SELECT NAME {_ARCHIVES} AND NAME IS NOT NULL AND SEQUENCE# = :sequence ORDER BY RECID",
    f"SELECT MAX(SEQUENCE#) {_ARCHIVES} AND NAME IS NOT NULL",
}
_COLUMNS = {
    "DUAL": "DUMMY USER",
    "PRODUCT_COMPONENT_VERSION": "PRODUCT VERSION",
    "NLS_DATABASE_PARAMETERS": "PARAMETER VALUE",
    "V_$PDBS": "CON_ID CON_UID",
    "V_$DATABASE": "DBID CURRENT_SCN LOG_MODE DATABASE_ROLE FORCE_LOGGING SUPPLEMENTAL_LOG_DATA_MIN "
    "SUPPLEMENTAL_LOG_DATA_PK SUPPLEMENTAL_LOG_DATA_ALL DBTIMEZONE SYSTIMESTAMP",
    "V_$DATABASE_INCARNATION": "RESETLOGS_ID STATUS",
    "V_$PARAMETER": "NAME VALUE",
    "GV_$TRANSACTION": "START_SCN",
    "V_$THREAD": "THREAD# STATUS SEQUENCE# LAST_REDO_SEQUENCE# LAST_REDO_BLOCK LAST_REDO_CHANGE#",
    "V_$LOG": "GROUP# THREAD# SEQUENCE# FIRST_CHANGE# NEXT_CHANGE#",
    "V_$LOGFILE": "GROUP# STATUS MEMBER",
    "V_$ARCHIVED_LOG": "RECID NAME THREAD# SEQUENCE# RESETLOGS_ID FIRST_CHANGE# NEXT_CHANGE# STANDBY_DEST",
}


@dataclass
class Settings:
    # V$DATABASE
    log_mode: str = "ARCHIVELOG"
    database_role: str = "PRIMARY"
    force_logging: str = "YES"
    supplemental_log_data_min: str = "YES"
    supplemental_log_data_pk: str = "NO"
    supplemental_log_data_all: str = "NO"

    db_block_checksum: str = "TYPICAL"
    # Changes the rows of the view with that name, such as V_$LOGFILE.
    edits: dict[str, Callable[[list[Facts]], list[Facts]]] = field(default_factory=dict)


class Views:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.settings = Settings()

    @property
    def release(self) -> int:
        return self.database.form.version >> 24

    def names(self) -> set[str]:
        return {name for name in _COLUMNS if name != "V_$PDBS" or self.release >= 12}

    def run(self, sql: str, binds: dict[str, Any]) -> tuple[list[tuple[Any, ...]], int]:
        """The rows, and the number of columns."""
        assert self.release >= 12 or "CON_ID" not in sql, "there are no containers before 12.1"
        numbers = {name: number for number, (name, _) in CHARSETS.items()}
        minutes = self.database.clock.host_offset // timedelta(minutes=1)
        offset = "{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(minutes), 60))
        with closing(sqlite3.connect(":memory:")) as engine:
            engine.create_function("NVL", 2, lambda value, other: other if value is None else value)
            engine.create_function("NLS_CHARSET_ID", 1, numbers.get)
            engine.create_function("SYS_CONTEXT", 2, lambda *_: self.database.container)
            engine.create_function("TO_CHAR", 2, lambda *_: offset)
            for name in set(re.findall(r"SYS\.([\w$]+)", sql)):
                columns = _COLUMNS[name].split()
                rows = self.settings.edits.get(name, list)(self._rows(name))
                engine.execute(f"create table {name} ({', '.join(columns)})".replace("#", "_"))
                engine.executemany(
                    f"insert into {name} values ({', '.join('?' * len(columns))})",
                    [[_fitted(row.get(column)) for column in columns] for row in rows],
                )
            cursor = engine.execute(sql.replace("SYS.", "").replace("#", "_"), binds)
            return cursor.fetchall(), len(cursor.description)

    def _rows(self, name: str) -> list[Facts]:
        """With rows of the kinds that a query must pass over."""
        database, resetlogs = self.database, self.database.identity.resetlogs
        match name:
            case "DUAL":
                return [{"DUMMY": "X", "USER": USER}]
            case "PRODUCT_COMPONENT_VERSION":
                return [
                    {"PRODUCT": "Oracle Database Enterprise Edition ", "VERSION": f"{self.release}.0.0.0.0"},
                    {"PRODUCT": "TNS for Linux: ", "VERSION": "9.0.0.0.0"},
                ]
            case "NLS_DATABASE_PARAMETERS":
                return [
                    {"PARAMETER": "NLS_CHARACTERSET", "VALUE": CHARSETS[database.charset][0]},
                    {"PARAMETER": "NLS_NCHAR_CHARACTERSET", "VALUE": "AL16UTF16"},
                ]
            case "V_$PDBS":
                return [{"CON_ID": database.container, "CON_UID": database.container_uid}]
            case "V_$DATABASE":
                own = {
                    "DBID": database.identity.database_id,
                    "CURRENT_SCN": database.scn,
                    "DBTIMEZONE": "+00:00",
                }
                return [own | {key.upper(): value for key, value in vars(self.settings).items()}]
            case "V_$DATABASE_INCARNATION":
                return [
                    {"RESETLOGS_ID": resetlogs - 1, "STATUS": "PARENT"},
                    {"RESETLOGS_ID": resetlogs, "STATUS": "CURRENT"},
                ]
            case "V_$PARAMETER":
                return [{"NAME": "db_block_checksum", "VALUE": self.settings.db_block_checksum}]
            case "GV_$TRANSACTION":
                return [*database.view("GV$TRANSACTION"), {"START_SCN": 0}]
            case "V_$THREAD":
                return [*database.view("V$THREAD"), {"THREAD#": 9, "STATUS": "CLOSED", "SEQUENCE#": 0}]
            case "V_$ARCHIVED_LOG":
                others = ({"NAME": "standby", "STANDBY_DEST": "YES"}, {"NAME": "/old.arc", "RESETLOGS_ID": 1})
                rows = [row | other for row in database.view("V$ARCHIVED_LOG") for other in (*others, {})]
                return [row | {"RECID": number} for number, row in enumerate(rows)]
        return database.view(name.replace("_$", "$"))


def _fitted(value: Any) -> Any:
    """SQLite's numbers have 63 bits."""
    return str(value) if isinstance(value, int) and value >= 2**63 else value
