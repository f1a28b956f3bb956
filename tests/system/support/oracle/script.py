"""Runs the SQL of the corpus's scenarios on the model database. It knows no more SQL than they use."""

import re
import struct
from collections import deque
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

from tests.system.support.oracle.database import Database
from tests.system.support.oracle.tables import Column, Table, Values
from tests.system.support.oracle.transaction import Transaction
from tests.system.support.oracle.values import (
    BINARY_DOUBLE,
    BINARY_FLOAT,
    RowId,
    Stored,
    char,
    stored_time,
    varchar2,
)

_TOKEN = re.compile(r"N?'[^']*'|-?\d+(?:\.\d+)?(?:e\d+)?|\w+|\|\||\S")
_PROCEDURE = re.compile(r"PROCEDURE (\w+)(?:\((.*?)\))? IS PRAGMA \w+; BEGIN (.*?) END;")


def _time(text: str, _: str) -> Stored:
    whole, _, fraction = text.partition(".")
    return Stored(stored_time(datetime.fromisoformat(whole), int(fraction.ljust(9, "0"))))


_CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "TO_DATE": _time,
    "TO_TIMESTAMP": _time,
    "HEXTORAW": bytes.fromhex,
    "RPAD": lambda text, size, pad: (text + pad * int(size))[: int(size)],
    "LPAD": lambda text, size, pad: str(text).rjust(int(size), pad),
    "MOD": lambda a, b: a % b,
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": lambda a, b: a + b,
    "*": lambda a, b: a * b,
    "||": lambda a, b: f"{a}{b}",
    "=": lambda a, b: a == b,
}


def _evaluate(text: str, names: Values) -> list[Any]:
    """A list of expressions, each from left to right."""
    tokens = deque([*_TOKEN.findall(text), ")"])

    def term() -> Any:
        token = tokens.popleft()
        if token.endswith("'"):
            return token[token.index("'") + 1 : -1]
        if token in _FUNCTIONS:
            tokens.popleft()
            return _FUNCTIONS[token](*listed())
        return (_CONSTANTS | names)[token.upper()] if token[0].isalpha() else Decimal(token)

    def listed() -> list[Any]:
        values = [term()]
        while (token := tokens.popleft()) != ")":
            values.append(term() if token == "," else _OPERATORS[token](values.pop(), term()))
        return values

    return listed()


def _converted(column: Column, value: Any) -> Any:
    if value is not None and column.type.id == char(1).id:
        return value.ljust(column.type.length)
    if value is not None and column.type.id in (BINARY_FLOAT.id, BINARY_DOUBLE.id):
        code = "f" if column.type.id == BINARY_FLOAT.id else "d"
        return struct.unpack(code, struct.pack(code, value))[0]
    return value


class Session:
    def __init__(self, database: Database, names: Values | None = None) -> None:
        self._database, self._names, self._thread = database, names or {}, 1
        self._open: Transaction | None = None
        self._savepoints: dict[str, tuple[int, int]] = {}
        self._procedures: dict[str, tuple[list[str], str]] = {}

    def run_scenario(self, text: str) -> None:
        """From where it notes its first SCN. The dictionary has what came before."""
        text = re.sub(
            r"-- (@NODE\d|@MID_SWITCH)$", r"\1;", text[text.index("'FIXTURE_SCN_START") :], flags=re.M
        )
        text = re.sub(r"--.*|^/$", "", text.split(";", 1)[1], flags=re.M)
        text = re.sub(r"('[^']*')|\s+", lambda found: found[1] or " ", text)
        for name, parameters, body in _PROCEDURE.findall(text):
            self._procedures[name] = [each.split()[0].upper() for each in parameters.split(",") if each], body
        self._run(_PROCEDURE.sub("", text))

    def _run(self, text: str) -> None:
        for part in re.findall(r"\s*(?:DECLARE\s*|BEGIN\s*)*(FOR .*?END LOOP|[^;]*);", text):
            self._statement(part)

    def _statement(self, text: str) -> None:
        database, names = self._database, self._names
        if found := re.fullmatch(r"INSERT INTO (\w+) VALUES \((.*)\)", text):
            table = database.tables[found[1]]
            pairs = zip(table.visible(), _evaluate(found[2], names), strict=True)
            self._transaction().insert(table, {c.name: _converted(c, value) for c, value in pairs})
        elif found := re.fullmatch(r"UPDATE (\w+) SET (.*?)(?: WHERE (.*))?", text):
            table, parts = database.tables[found[1]], re.split(r"(?:^|, )(\w+) = ", found[2])[1:]
            columns = [table.column(name.upper()) for name in parts[::2]]
            for rowid, row in self._where(table, found[3]):
                pairs = zip(columns, _evaluate(",".join(parts[1::2]), names | row), strict=True)
                self._transaction().update(table, rowid, {c.name: _converted(c, value) for c, value in pairs})
        elif found := re.fullmatch(r"DELETE FROM (\w+) WHERE (.*)", text):
            for rowid, _ in self._where(database.tables[found[1]], found[2]):
                self._transaction().delete(database.tables[found[1]], rowid)
        elif found := re.fullmatch(r"ALTER TABLE (\w+) ADD \((\w+) VARCHAR2\((\d+)\)\)", text):
            database.ddl.add_column(
                database.tables[found[1]], Column(found[2].upper(), varchar2(int(found[3])))
            )
        elif found := re.fullmatch(r"FOR (\w+) IN 1\.\.(\d+) LOOP (.*)END LOOP", text):
            for number in range(1, int(found[2]) + 1):
                names[found[1].upper()] = Decimal(number)
                self._run(found[3])
        elif found := re.fullmatch(r"(\w+) := (.*)", text):
            [names[found[1].upper()]] = _evaluate(found[2], names)
        elif (found := re.fullmatch(r"(\w+)(?:\((.*)\))?", text)) and found[1] in self._procedures:
            parameters, body = self._procedures[found[1]]
            arguments = _evaluate(found[2], names) if found[2] else []
            Session(database, dict(zip(parameters, arguments, strict=True)))._run(body)
        else:
            self._control(text.split())

    def _control(self, words: list[str]) -> None:
        match words:
            case ["COMMIT"] | ["ROLLBACK"]:
                transaction, self._open = self._transaction(), None
                transaction.commit() if words == ["COMMIT"] else transaction.rollback()
            case ["SAVEPOINT", name]:
                self._savepoints[name] = self._transaction().savepoint()
            case ["ROLLBACK", "TO", name]:
                self._transaction().roll_back_to(self._savepoints[name])
            case ["@NODE1" | "@NODE2" as node]:
                self._thread = int(node[-1])
            case ["@MID_SWITCH"]:
                self._database.switch()
            case [first, *_]:
                assert re.match(r"END|SELECT|DBMS_|v_\w+$", first), f"not known: {words}"

    def _transaction(self) -> Transaction:
        self._open = self._open or self._database.begin(self._thread)
        return self._open

    def _where(self, table: Table, condition: str | None) -> list[tuple[RowId, Values]]:
        rows = [(rowid, row.values) for rowid, row in table.live.items()]
        return [(at, row) for at, row in rows if not condition or _evaluate(condition, self._names | row)[0]]
