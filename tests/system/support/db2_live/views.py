"""The queries of the catalog and of the settings that the server knows, each with its answer."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tests.system.support.db2.database import Database
from tests.system.support.db2.tables import Table
from tests.system.support.db2_live.errors import not_authorized
from tests.system.support.db2_live.results import TEXT, Result, texts, timestamp_text

USER, DATABASE = "CDC", "SHOP"
COMMITTED = "FOR READ ONLY WITH CS WAIT FOR OUTCOME"
_USERS_TABLES = "T.TYPE = 'T' AND T.TABSCHEMA NOT LIKE 'SYS%'"


@dataclass
class Settings:
    """Sets hold the names of tables, without their schema."""

    product: str = "DB2/LINUXX8664"
    release: str = "11.05.0900"
    created: str = "2026-01-01-00.00.00.000001"
    partitions: int = 1
    is_archiving: bool = True
    has_dbadm: bool = True
    logs_xml: bool = True
    skips_deleted: bool = False  # DB2_SKIPDELETED is on, and cur_commit off
    has_waiter: bool = False  # DDL waits for a scan
    unreadable: set[str] = field(default_factory=set)
    loading: set[str] = field(default_factory=set)
    masked: set[str] = field(default_factory=set)
    unenforced_keys: set[str] = field(default_factory=set)
    distinct: set[str] = field(default_factory=set)  # the names of the columns that have a distinct type


def pattern(sql: str) -> re.Pattern[str]:
    """In `sql`, <text> is a constant and <texts> a list of them. Any other <...> is a regular expression."""
    words = {"text": TEXT, "texts": r"((?:'(?:[^']|'')*'(?:, )?)+)"}
    parts = re.split(r"<(?![ >])(.+?)>", sql)
    return re.compile(
        "".join(words.get(part, part) if at % 2 else re.escape(part) for at, part in enumerate(parts))
    )


def _plain(text: str) -> str:
    return text.replace("''", "'")


class Views:
    def __init__(self, database: Database) -> None:
        self.settings = settings = Settings()
        self._database = database

        def count(test: Callable[..., object]) -> Callable[..., Result]:
            return lambda *names: texts(1, [[int(bool(test(*names)))]])

        queries: dict[str, Callable[..., Result]] = {
            "SELECT CURRENT SERVER, VARCHAR(CREATE_TIME), (SELECT COUNT(DISTINCT DBPARTITIONNUM) FROM "
            "SYSCAT.DBPARTITIONGROUPDEF) FROM SYSCAT.TABLESPACES WHERE TBSPACEID = 0 WITH UR": lambda: texts(
                3, [[DATABASE, settings.created, settings.partitions]]
            ),
            "SELECT SESSION_USER FROM SYSIBM.SYSDUMMY1": lambda: texts(1, [[USER.ljust(8)]]),
            "SELECT COUNT(*) FROM TABLE(SYSPROC.AUTH_LIST_AUTHORITIES_FOR_AUTHID(SESSION_USER, 'U')) AS A "
            "WHERE AUTHORITY IN ('SYSADM', 'DBADM') AND 'Y' IN (D_USER, D_GROUP, D_PUBLIC, ROLE_USER, "
            "ROLE_GROUP, ROLE_PUBLIC, D_ROLE)": count(lambda: settings.has_dbadm),
            "SELECT COUNT(*) FROM SYSIBMADM.DBCFG WHERE NAME IN ('logarchmeth1', 'logarchmeth2') AND "
            "VALUE <> 'OFF'": count(self._is_archiving),
            "SELECT COUNT(*) FROM TABLE(SYSPROC.ENV_GET_REG_VARIABLES(-1)) AS R WHERE REG_VAR_NAME = "
            "'DB2_DCC_XML_SERIALIZE' AND UPPER(REG_VAR_VALUE) IN ('YES', 'Y', 'ON', 'TRUE', 'T', '1')": count(
                lambda: settings.logs_xml
            ),
            "SELECT COUNT(*) FROM TABLE(SYSPROC.ENV_GET_REG_VARIABLES(-2)) AS R WHERE REG_VAR_NAME IN "
            "('DB2_SKIPDELETED', 'DB2_EVALUNCOMMITTED') AND UPPER(REG_VAR_VALUE) NOT IN ('NO', 'N', 'OFF', "
            "'FALSE', 'F', '0')": count(lambda: settings.skips_deleted),
            "SELECT COUNT(*) FROM TABLE(SYSPROC.MON_GET_APPL_LOCKWAIT(NULL, -2)) AS W WHERE "
            "W.HLD_APPLICATION_HANDLE = SYSPROC.MON_GET_APPLICATION_HANDLE() AND W.LOCK_MODE_REQUESTED IN "
            "('X', 'Z') AND W.LOCK_OBJECT_TYPE <> 'ROW'": count(lambda: settings.has_waiter),
            "SELECT COUNT(*) FROM TABLE(SYSPROC.ADMIN_GET_TAB_INFO(<text>, <text>)) AS I WHERE LOAD_STATUS "
            "IN ('IN_PROGRESS', 'PENDING')": count(lambda _, name: _plain(name) in settings.loading),
            "SELECT TABSCHEMA, TABNAME FROM SYSCAT.TABLES WHERE TYPE = 'T' AND (CONTROL IN ('R', 'C', 'B') "
            "OR SECPOLICYID <> 0) WITH UR": lambda: self._names(lambda name: name in settings.masked),
            f"SELECT T.TABSCHEMA, T.TABNAME FROM SYSCAT.TABLES T WHERE {_USERS_TABLES} WITH UR": lambda: (
                self._names(lambda _: True)
            ),
            "SELECT COLNAME FROM SYSCAT.COLUMNS WHERE TABSCHEMA = <text> AND TABNAME = <text> AND "
            "TYPESCHEMA <> 'SYSIBM' WITH UR": lambda *_: texts(1, [[name] for name in settings.distinct]),
            "SELECT T.TABSCHEMA, T.TABNAME, T.TBSPACEID, T.TABLEID, VARCHAR(T.CREATE_TIME), T.DATACAPTURE, "
            "<(T.TABLEORG|'R')>, P.TBSPACEID, P.PARTITIONOBJECTID, P.STATUS, VARCHAR(T.ALTER_TIME), "
            "VARCHAR(T.INVALIDATE_TIME), T.COLCOUNT, T.KEYCOLUMNS, (SELECT VARCHAR(MAX(I.CREATE_TIME)) "
            "FROM SYSCAT.INDEXES I WHERE I.TABSCHEMA = T.TABSCHEMA AND I.TABNAME = T.TABNAME AND "
            "I.UNIQUERULE = 'P') FROM SYSCAT.TABLES T LEFT JOIN "
            "SYSCAT.DATAPARTITIONS P ON T.TBSPACEID < 0 AND P.TABSCHEMA = T.TABSCHEMA AND P.TABNAME = "
            f"T.TABNAME WHERE {_USERS_TABLES}<(?:> AND T.TABSCHEMA = <text> AND T.TABNAME = <text><)?> "
            f"{COMMITTED}": lambda *found: texts(15, self._tables(*found)),
            "SELECT C.TABNAME, C.COLNO, C.COLNAME, COALESCE(D.SOURCENAME, C.TYPENAME), COALESCE(D.LENGTH, "
            "C.LENGTH), COALESCE(D.SCALE, C.SCALE), C.NULLS, COALESCE(D.CODEPAGE, C.CODEPAGE), C.KEYSEQ, "
            "K.ENFORCED, C.LOGGED, C.IMPLICITVALUE, C.ROWCHANGETIMESTAMP FROM SYSCAT.COLUMNS C "
            "LEFT JOIN SYSCAT.DATATYPES D ON "
            "D.TYPESCHEMA = C.TYPESCHEMA AND D.TYPENAME = C.TYPENAME AND D.METATYPE = 'T' AND "
            "D.TYPEMODULENAME IS NULL LEFT JOIN SYSCAT.TABCONST K ON K.TABSCHEMA = C.TABSCHEMA AND K.TABNAME "
            "= C.TABNAME AND K.TYPE = 'P' WHERE C.TABSCHEMA = <text> AND C.TABNAME IN (<texts>) ORDER BY "
            f"C.TABNAME, C.COLNO {COMMITTED}": lambda *found: texts(13, self._columns(*found)),
        }
        self._queries = {pattern(sql): answer for sql, answer in queries.items()}

    def answer(self, sql: str) -> Result | None:
        for query, answer in self._queries.items():
            if found := query.fullmatch(sql):
                return answer(*found.groups())
        return None

    def _is_archiving(self) -> bool:
        if not self.settings.has_dbadm:
            raise not_authorized()
        return self.settings.is_archiving

    def _names(self, test: Callable[[str], bool]) -> Result:
        tables = self._database.tables.values()
        return texts(2, [[table.schema.ljust(8), table.name] for table in tables if test(table.name)])

    def _named(self, schema: str, names: list[str]) -> list[Table]:
        tables = (self._database.tables.get(_plain(name)) for name in sorted(names))
        return [table for table in tables if table and table.schema == _plain(schema)]

    def _tables(self, organization: str, schema: str | None, name: str) -> Iterator[list[Any]]:
        has_column = self.settings.release >= "10.05"
        assert has_column == (organization == "T.TABLEORG"), "TABLEORG is there from 10.5"
        for table in self._named(schema, [name]) if schema else self._database.tables.values():
            row = table.syscat_table()
            created, altered = (timestamp_text(row[key]) for key in ("CREATE_TIME", "ALTER_TIME"))
            for part in table.syscat_datapartitions() if table.is_partitioned else [{}]:
                yield [
                    table.schema.ljust(8),
                    *(row[key] for key in ("TABNAME", "TBSPACEID", "TABLEID")),
                    *(created, row["DATACAPTURE"], row["TABLEORG"]),
                    *(part.get(key) for key in ("TBSPACEID", "PARTITIONOBJECTID", "STATUS")),
                    *(altered, altered, row["COLCOUNT"], row["KEYCOLUMNS"]),
                    f"{created}{table.keys_made}" if table.key else None,
                ]

    def _columns(self, schema: str, names: str) -> Iterator[list[Any]]:
        keys = ["TABNAME", "COLNO", "COLNAME", "TYPENAME", "LENGTH", "SCALE", "NULLS", "CODEPAGE", "KEYSEQ"]
        for table in self._named(schema, re.findall(TEXT, names)):
            enforced = "YN"[table.name in self.settings.unenforced_keys] if table.key else None
            for row in table.syscat_columns():
                rest = (row[key] for key in ("LOGGED", "IMPLICITVALUE", "ROWCHANGETIMESTAMP"))
                yield [*(row[key] for key in keys), enforced, *rest]
