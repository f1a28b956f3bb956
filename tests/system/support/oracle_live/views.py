"""The known queries of Oracle's views, answered from the model's state."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from tests.system.support.oracle.database import Database
from tests.system.support.oracle.threads import Facts

USER = "TWIN"

type Rows = list[list[Any]]

QUERIES: dict[str, Callable[..., Rows]] = {}

_GRANTED = "V_$ARCHIVED_LOG V_$DATABASE V_$DATABASE_INCARNATION V_$LOG V_$LOGFILE V_$PARAMETER V_$THREAD"
_ARCHIVES = (
    "FROM SYS.V_$ARCHIVED_LOG WHERE THREAD# = :thread AND RESETLOGS_ID = :resetlogs AND STANDBY_DEST = 'NO'"
)
_RANGE = "SEQUENCE#, FIRST_CHANGE#, NEXT_CHANGE#"
_THREAD = "THREAD#, SEQUENCE#, STATUS, LAST_REDO_SEQUENCE#, LAST_REDO_BLOCK, LAST_REDO_CHANGE#"


def _answers[Answer: Callable[..., Rows]](sql: str) -> Callable[[Answer], Answer]:
    """The answer takes the binds by name."""
    return lambda answer: QUERIES.setdefault(sql, answer)


def _select(columns: str, rows: Iterable[Facts]) -> Rows:
    return [[row[column] for column in columns.split(", ")] for row in rows]


@dataclass
class Settings:
    log_mode: str = "ARCHIVELOG"
    database_role: str = "PRIMARY"
    force_logging: str = "YES"
    supplemental_log_data_min: str = "YES"
    supplemental_log_data_pk: str = "NO"
    supplemental_log_data_all: str = "NO"
    db_block_checksum: str = "TYPICAL"
    pdb_incarnation: int = 0
    # Changes the rows of the view with that name, such as V$LOGFILE.
    edits: dict[str, Callable[[list[Facts]], list[Facts]]] = field(default_factory=dict)


class Views:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.settings = Settings()

    @property
    def release(self) -> int:
        return self.database.form.version >> 24

    def names(self) -> set[str]:
        of_containers = ("V_$PDBS", "V_$PDB_INCARNATION") if self.release >= 12 else ()
        return {*_GRANTED.split(), "GV_$TRANSACTION", *of_containers}

    def _view(self, name: str, where: Facts) -> list[Facts]:
        rows = self.settings.edits.get(name, list)(self.database.view(name))
        return [row for row in rows if where.items() <= row.items()]

    def _archives(self, thread: int, resetlogs: int) -> list[Facts]:
        return self._view(
            "V$ARCHIVED_LOG", {"THREAD#": thread, "RESETLOGS_ID": resetlogs, "STANDBY_DEST": "NO"}
        )

    @_answers("SELECT USER FROM SYS.DUAL")
    def _user(self) -> Rows:
        return [[USER]]

    @_answers("SELECT SYS_CONTEXT('USERENV', 'CON_ID') FROM SYS.DUAL")
    def _container(self) -> Rows:
        assert self.release >= 12, "there are no containers before 12.1"
        return [[self.database.container]]

    @_answers("SELECT MAX(VERSION) FROM SYS.PRODUCT_COMPONENT_VERSION WHERE PRODUCT LIKE '%Oracle%'")
    def _version(self) -> Rows:
        return [[f"{self.release}.0.0.0.0"]]

    @_answers("SELECT NLS_CHARSET_ID(VALUE) FROM SYS.NLS_DATABASE_PARAMETERS WHERE PARAMETER = :name")
    def _charset(self, name: str) -> Rows:
        return [[{"NLS_CHARACTERSET": self.database.charset, "NLS_NCHAR_CHARACTERSET": 2000}[name]]]

    @_answers(
        "SELECT CON_UID, (SELECT NVL(MAX(PDB_INCARNATION#), 0) FROM SYS.V_$PDB_INCARNATION "
        "WHERE CON_ID = :container AND STATUS = 'CURRENT') FROM SYS.V_$PDBS WHERE CON_ID = :container"
    )
    def _pluggable(self, container: int) -> Rows:
        assert container == self.database.container > 1
        return [[self.database.container_uid, self.settings.pdb_incarnation]]

    @_answers("SELECT CURRENT_SCN FROM SYS.V_$DATABASE")
    def _scn(self) -> Rows:
        return [[self.database.scn]]

    @_answers(
        "SELECT d.DBID, i.RESETLOGS_ID, d.DATABASE_ROLE, d.SUPPLEMENTAL_LOG_DATA_PK, "
        "d.SUPPLEMENTAL_LOG_DATA_ALL, DBTIMEZONE, TO_CHAR(SYSTIMESTAMP, 'TZH:TZM') "
        "FROM SYS.V_$DATABASE d, SYS.V_$DATABASE_INCARNATION i WHERE i.STATUS = 'CURRENT'"
    )
    def _facts(self) -> Rows:
        identity, settings = self.database.identity, self.settings
        minutes = self.database.clock.host_offset // timedelta(minutes=1)
        offset = "{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(minutes), 60))
        logging = settings.supplemental_log_data_pk, settings.supplemental_log_data_all
        return [
            [identity.database_id, identity.resetlogs, settings.database_role, *logging, "+00:00", offset]
        ]

    @_answers(
        "SELECT d.LOG_MODE, d.SUPPLEMENTAL_LOG_DATA_MIN, d.FORCE_LOGGING, UPPER(p.VALUE) "
        "FROM SYS.V_$DATABASE d, SYS.V_$PARAMETER p WHERE p.NAME = 'db_block_checksum'"
    )
    def _logging(self) -> Rows:
        own = self.settings
        return [
            [own.log_mode, own.supplemental_log_data_min, own.force_logging, own.db_block_checksum.upper()]
        ]

    @_answers("SELECT MIN(START_SCN) FROM SYS.GV_$TRANSACTION WHERE START_SCN > 0")
    def _oldest(self) -> Rows:
        return [min(_select("START_SCN", self._view("GV$TRANSACTION", {})), default=[None])]

    @_answers(f"SELECT {_THREAD} FROM SYS.V_$THREAD WHERE SEQUENCE# > 0 ORDER BY THREAD#")
    def _threads(self) -> Rows:
        return _select(_THREAD, self._view("V$THREAD", {}))

    @_answers(
        "SELECT f.MEMBER FROM SYS.V_$LOG l, SYS.V_$LOGFILE f WHERE f.GROUP# = l.GROUP# "
        "AND l.THREAD# = :thread AND l.SEQUENCE# = :sequence "
        "AND NVL(f.STATUS, 'IN USE') NOT IN ('INVALID', 'DELETED') ORDER BY f.MEMBER"
    )
    def _members(self, thread: int, sequence: int) -> Rows:
        return sorted(
            [file["MEMBER"]]
            for log in self._view("V$LOG", {"THREAD#": thread, "SEQUENCE#": sequence})
            for file in self._view("V$LOGFILE", {"GROUP#": log["GROUP#"]})
            if file["STATUS"] not in ("INVALID", "DELETED")
        )

    @_answers(f"SELECT {_RANGE} FROM SYS.V_$LOG WHERE THREAD# = :thread AND SEQUENCE# > 0")
    def _online_ranges(self, thread: int) -> Rows:
        return _select(_RANGE, (row for row in self._view("V$LOG", {"THREAD#": thread}) if row["SEQUENCE#"]))

    @_answers(f"SELECT {_RANGE} {_ARCHIVES}")
    def _archived_ranges(self, thread: int, resetlogs: int) -> Rows:
        return _select(_RANGE, self._archives(thread, resetlogs))

    @_answers(f"SELECT NAME {_ARCHIVES} AND NAME IS NOT NULL AND SEQUENCE# = :sequence ORDER BY RECID")
    def _copies(self, thread: int, resetlogs: int, sequence: int) -> Rows:
        rows = self._archives(thread, resetlogs)
        return [[row["NAME"]] for row in rows if row["NAME"] and row["SEQUENCE#"] == sequence]

    @_answers(f"SELECT MAX(SEQUENCE#) {_ARCHIVES} AND NAME IS NOT NULL")
    def _newest_copy(self, thread: int, resetlogs: int) -> Rows:
        rows = self._archives(thread, resetlogs)
        return [[max((row["SEQUENCE#"] for row in rows if row["NAME"]), default=None)]]
