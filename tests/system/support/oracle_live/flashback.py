"""The known queries of tables as of an SCN, answered from the model's history."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tests.system.support.oracle import values
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.tables import Table
from tests.system.support.oracle.threads import Facts
from tests.system.support.oracle.values import RowId, Type
from tests.system.support.oracle_live.cursor import TEXT, Result, texts
from tests.system.support.oracle_live.wire import OraError

NAME = r'"([^"]+)"'
_OBJECTS = r"OWNER# = (0|:owner)(?: AND NAME (= :name|IN \('[A-Z$', ]+'\)))?"
_SYS = re.compile(
    r"SELECT ROWIDTOCHAR\(ROWID\), (.+?) FROM SYS\.(\w+\$) AS OF SCN :scn"
    rf"(?: WHERE (?:{NAME} IN \(SELECT OBJ# FROM SYS\.OBJ\$ AS OF SCN :scn WHERE (.+)\)|(.+)))?"
)
_OWNERS = "SELECT DISTINCT OWNER# FROM SYS.OBJ$ AS OF SCN :scn"
_SAMPLE = re.compile(
    r"SELECT ROWIDTOCHAR\(MIN\(r\)\) FROM \(SELECT ROWID r, NTILE\((\d+)\) OVER \(ORDER BY ROWID\) n "
    rf"FROM {NAME}\.{NAME} SAMPLE BLOCK \((\d\d?\.\d+)\)\) WHERE n > 1 GROUP BY n ORDER BY n"
)
_LOW, _HIGH = r"ROWID >= CHARTOROWID\(:low\)", r"ROWID < CHARTOROWID\(:high\)"
_ROWS = re.compile(
    rf"SELECT (.+) FROM {NAME}\.{NAME} AS OF SCN :scn(?: WHERE (?:{_LOW}|{_HIGH}|{_LOW} AND {_HIGH}))?"
)
_ITEM = re.compile(
    rf"(?:{NAME}|DUMP\({NAME}, 16\)|JSON_QUERY\({NAME}, '\$' RETURNING BLOB FORMAT OSON ERROR ON ERROR\)"
    rf"|CASE WHEN {NAME} THEN HEXTORAW\('01'\) WHEN NOT \"\4\" THEN HEXTORAW\('00'\) END)(?:, (?=.)|$)"
)


def _dump(of: Type, data: bytes | None) -> bytes:
    if data is None:
        return b"NULL"
    return f"Typ={of.id} Len={len(data)}: {','.join(f'{byte:x}' for byte in data)}".encode()


class Flashback:
    def __init__(self, database: Database, require: Callable[[str, str], None]) -> None:
        """`require` raises unless the user has a right on an object."""
        self.database = database
        self.undo_from = 0  # the lowest SCN that can be read
        self._require = require

    def answer(self, sql: str, binds: dict[str, Any]) -> Result | None:
        """None if the query is not known."""
        if sql == _OWNERS:
            owners = {row["OWNER#"] for row in self._sys_rows("OBJ$", binds["scn"]).values()}
            return texts([[owner] for owner in owners], self.database.charset)
        if found := _SYS.fullmatch(sql):
            return self._dictionary(binds, *found.groups())
        if found := _SAMPLE.fullmatch(sql):
            rowids = sorted(self.table(found[2], found[3]).committed())[::3]
            tiles = min(int(found[1]), len(rowids))
            bounds = [[rowids[len(rowids) * tile // tiles]] for tile in range(1, tiles)]
            return texts(bounds, self.database.charset)
        if found := _ROWS.fullmatch(sql):
            return self._rows(binds, found[1], self.table(found[2], found[3], binds["scn"]))
        return None

    def table(self, owner: str, name: str, scn: int | None = None) -> Table:
        table = self.database.tables.get(name)
        if not table or table.owner != owner:
            raise OraError(942, "table or view does not exist")
        self._require("SELECT", table.full_name)
        if scn is not None:
            self._go_back(table.full_name, scn)
            if table.last_ddl_scn > scn:
                raise OraError(1466, "unable to read data - table definition has changed")
        return table

    def _go_back(self, name: str, scn: int) -> None:
        self._require("FLASHBACK", name)
        if scn > self.database.scn:
            raise OraError(8181, "specified number is not a valid system change number")
        if scn < self.undo_from:
            raise OraError(
                1555, 'snapshot too old: rollback segment number 3 with name "_SYSSMU3$" too small'
            )

    def _sys_rows(self, name: str, scn: int) -> dict[RowId, Facts]:
        self._require("SELECT", f"SYS.{name}")
        self._go_back(f"SYS.{name}", scn)
        return self.database.sys_rows(name, scn)

    def _dictionary(self, binds: dict[str, Any], items: str, name: str, *where: str | None) -> Result:
        link, of_objects, own = where
        rows, table = self._sys_rows(name, binds["scn"]), self.database.catalog.tables[name]
        if condition := of_objects or own:
            assert link or name == "OBJ$"
            objects = self._objects(condition, binds)
            rows = {rowid: row for rowid, row in rows.items() if row[link or "OBJ#"] in objects}
        known = {f'"{column.name}"': column for column in table.columns}
        if self.database.form.version >> 24 < 12:
            known.pop('"GUARD_ID"', None)
        nulls = {"TO_NUMBER(NULL)", *(['"FLAGS"'] if name == "LOB$" else [])}
        if unknown := set(items.split(", ")) - {*known, *nulls}:
            raise OraError(904, f"{unknown.pop()}: invalid identifier")
        columns = [known.get(item) for item in items.split(", ")]
        charset = self.database.charset
        return Result(
            [TEXT, *(column.type if column else values.NUMBER for column in columns)],
            [
                [str(rowid).encode(), *(c and values.stored(c.type, row[c.name], charset) for c in columns)]
                for rowid, row in rows.items()
            ],
        )

    def _objects(self, condition: str, binds: dict[str, Any]) -> set[int]:
        found = re.fullmatch(_OBJECTS, condition)
        assert found, condition
        names = found[2] and (re.findall(r"'(.+?)'", found[2]) or [binds["name"]])
        return {
            row["OBJ#"]
            for row in self._sys_rows("OBJ$", binds["scn"]).values()
            if row["OWNER#"] == binds.get("owner", 0) and (not names or row["NAME"] in names)
        }

    def _rows(self, binds: dict[str, Any], select_list: str, table: Table) -> Result:
        items = list(_ITEM.finditer(select_list))
        assert "".join(item[0] for item in items) == select_list
        types = {column.name: column.type for column in table.visible()}
        chosen: list[tuple[str, bool]] = []
        shown: list[Type] = []
        for item in items:
            name = item[item.lastindex]
            if name not in types:
                raise OraError(904, f'"{name}": invalid identifier')
            assert item.lastindex < 3 or types[name] == (values.JSON, values.BOOLEAN)[item.lastindex - 3]
            chosen.append((name, item.lastindex == 2))
            shown.append((types[name], TEXT, values.BLOB, values.raw(1))[item.lastindex - 1])
        low, high = (RowId.parse(binds[end]) if end in binds else None for end in ("low", "high"))

        def cells(row: dict[str, bytes | None]) -> Sequence[bytes | None]:
            return [_dump(types[name], row[name]) if is_dumped else row[name] for name, is_dumped in chosen]

        rows = self.database.stored_rows(table, binds["scn"]).items()
        return Result(
            shown, [cells(row) for at, row in rows if (not low or low <= at) and (not high or at < high)]
        )
