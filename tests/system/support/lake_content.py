"""What a lake table should hold, worked out from the source's text, and what its change log adds up to."""

import hashlib
import json
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from itertools import product
from typing import Any

import pyarrow as pa
from psycopg import sql

from tests.system.support.database import Database
from tools.compare import snapshot
from tools.servers import Connection

RESCUED = "_tc_rescued"
LOG_COLUMNS = ["_tc_op", "_tc_lsn", "_tc_seq", "_tc_commit_ts", "_tc_txn"]

type Row = dict[str, Any]
type Parser = Callable[[str], Any]

_TABLES = """
    select c.oid, n.nspname, c.relname, c.relkind = 'p'
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where c.relkind in ('r', 'p') and not c.relispartition and c.relpersistence = 'p'
      and n.nspname not in ('pg_catalog', 'information_schema')
"""
_COLUMNS = """
    select attnum, attname, atttypid, atttypmod from pg_attribute
    where attrelid = %s and attnum > 0 and not attisdropped order by attnum
"""
_KEY = """
    select (indkey::int2[])[0:indnkeyatts - 1] from pg_index
    where indrelid = %s and (indisreplident or indisprimary and indimmediate)
    order by indisreplident desc limit 1
"""
_TYPE = """
    select case when typnamespace = 'pg_catalog'::regnamespace then typname end, typbasetype, typtypmod,
           case when typinput = 'array_in'::regproc then typelem end, typdelim
    from pg_type where oid = %s
"""


@dataclass(frozen=True)
class _Rescued:
    """Takes the place of a value that fits no lake type."""

    stand_in: Any


def _calendar(parse: Parser, first: date, last: date) -> Parser:
    def parsed(text: str) -> Any:
        if text == "-infinity" or text.endswith(" BC"):
            return _Rescued(first)
        return parse(text) if re.match(r"\d{4}-", text) else _Rescued(last)

    return parsed


def _utc(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def _decimal(modifier: int) -> Parser:
    if modifier < 0:
        return str
    precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400
    if max(precision, precision - scale, scale) > 38:
        return str
    return lambda text: _Rescued(None) if text == "NaN" else Decimal(text)


def _list(element: Parser, delimiter: str) -> Parser:
    def parsed(text: str) -> Any:
        if text.startswith(("[", "{{")):
            return _Rescued(None)
        values = [
            None if bare == "NULL" else element(bare or re.sub(r"\\(.)", r"\1", quoted, flags=re.DOTALL))
            for quoted, bare in re.findall(rf'"((?:[^"\\]|\\.)*)"|([^{delimiter}]+)', text[1:-1], re.DOTALL)
        ]
        return _Rescued(None) if any(isinstance(value, _Rescued) for value in values) else values

    return parsed


_PARSERS: dict[str, Parser] = {
    "bool": lambda text: text == "t",
    "int2": int,
    "int4": int,
    "int8": int,
    "float4": lambda text: struct.unpack("f", struct.pack("f", float(text)))[0],
    "float8": float,
    "bytea": lambda text: bytes.fromhex(text[2:]),
    "date": _calendar(date.fromisoformat, date.min, date.max),
    "timestamp": _calendar(datetime.fromisoformat, datetime.min, datetime.max),
    "timestamptz": _calendar(_utc, datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
}


def _comparable(value: Any) -> str:
    """Tells apart what `==` does not: 1 from 1.0 and True, -0.0 from 0.0, and one scale from another."""
    match value:
        case list():
            return f"[{', '.join(map(_comparable, value))}]"
        case datetime():
            return value.isoformat()
        case str() | bytes() if len(value) > 200:
            digest = hashlib.sha1(value.encode() if isinstance(value, str) else value).hexdigest()
            return f"{value[:20]!r}... of {len(value)}, {digest}"
    return repr(value)


@dataclass(frozen=True)
class Column:
    name: str
    parse: Parser
    is_key: bool
    is_json: bool


@dataclass(frozen=True)
class Table:
    """A source table as a lake should show it."""

    schema: str
    name: str
    columns: list[Column]
    rows: Counter[tuple[str, ...]]

    def identity(self, row: Row, *, key_only: bool = False) -> tuple[str, ...]:
        """A lake row in the form that `rows` has."""
        rescued = json.loads(row.get(RESCUED) or "{}")
        assert rescued.keys() <= {column.name for column in self.columns}, f"{RESCUED} is {rescued}"
        return tuple(
            _cell(json.loads(row[c.name] or "null") if c.is_json else row[c.name], rescued.get(c.name))
            for c in self.columns
            if c.is_key or not key_only
        )

    def replay(self, log: Iterable[Row]) -> Counter[tuple[str, ...]]:
        """The rows that a change log leaves. Fails on a change that its predecessors make impossible."""
        changes = in_order(log)
        assert [row["_tc_op"] for row in changes[:1]] == ["truncate"], "the log starts with no truncate"
        assert len({(row["_tc_lsn"], row["_tc_seq"]) for row in changes}) == len(changes), "places repeat"
        assert len({len(row["_tc_lsn"]) for row in changes}) == 1, "_tc_lsn varies in width"
        keyed = any(column.is_key for column in self.columns)
        held: dict[tuple[str, ...], list[Row]] = {}
        for row in changes:
            operation = row["_tc_op"]
            if operation == "truncate":
                held.clear()
                continue
            key = self.identity(row, key_only=keyed)
            twins = held.setdefault(key, [])
            if operation in ("update", "delete"):
                assert twins, f"{operation} of the absent row {key}"
                assert keyed or operation == "delete", "an update in a table without a key"
                twins.pop()
            else:
                assert operation in ("snapshot", "insert"), f"unknown operation {operation}"
                assert not (keyed and twins), f"{operation} of the present key {key}"
            if operation != "delete":
                twins.append(row)
        return Counter(self.identity(row) for twins in held.values() for row in twins)

    def difference(self, content: pa.Table, *, is_log: bool) -> str | None:
        names = [name for name in content.column_names if name != RESCUED]
        wanted = [column.name for column in self.columns]
        if is_log and set(LOG_COLUMNS) <= set(names):
            names = [name for name in names if name not in LOG_COLUMNS]
        elif is_log:
            return f"the log's own columns are not all among {names}"
        if names != wanted:
            return f"columns should be {wanted}, but are {names}"
        try:
            rows = content.to_pylist()
            held = self.replay(rows) if is_log else Counter(map(self.identity, rows))
        except AssertionError as error:
            return str(error)
        return None if held == self.rows else self._surpluses(held)

    def difference_from_changed_log(self, content: pa.Table) -> str | None:
        """Judges a log from its last truncate on. A column may live on in any successor, such as `name_2`."""
        rows = in_order(content.to_pylist())
        start = max((at for at, row in enumerate(rows) if row["_tc_op"] == "truncate"), default=0)
        heirs = [
            [name for name in content.column_names if re.fullmatch(rf"{re.escape(column.name)}(_\d+)?", name)]
            for column in self.columns
        ]
        complaint = f"{[column.name for column in self.columns]} are not all among {content.column_names}"
        for names in product(*heirs):
            columns = [replace(column, name=name) for column, name in zip(self.columns, names, strict=True)]
            try:
                held = replace(self, columns=columns).replay(
                    _rescuing_only(names, row) for row in rows[start:]
                )
            except AssertionError as error:
                complaint = f"in {names}: {error}"
                continue
            if held == self.rows:
                return None
            complaint = f"in {names}: {self._surpluses(held)}"
        return complaint

    def _surpluses(self, held: Counter[tuple[str, ...]]) -> str:
        return f"{_examples('source', self.rows - held)}; {_examples('lake', held - self.rows)}"


def in_order(log: Iterable[Row]) -> list[Row]:
    return sorted(log, key=lambda row: (row["_tc_lsn"], row["_tc_seq"]))


def _rescuing_only(names: tuple[str, ...], row: Row) -> Row:
    rescued = json.loads(row.get(RESCUED) or "{}")
    return row | {RESCUED: json.dumps({name: text for name, text in rescued.items() if name in names})}


def _examples(side: str, surplus: Counter[tuple[str, ...]]) -> str:
    shown = "".join(f"\n    {', '.join(row)[:600]}" for row in sorted(surplus)[:3])
    return f"{surplus.total()} rows only in the {side}{shown}"


def _cell(value: Any, rescued_text: str | None) -> str:
    return _comparable(value) + ("" if rescued_text is None else f" for {_comparable(rescued_text)}")


def _expected_cell(column: Column, text: str | None) -> str:
    value = None if text is None else column.parse(text)
    return _cell(value.stand_in, text) if isinstance(value, _Rescued) else _cell(value, None)


def _columns(connection: Connection, table: int, compatibility: str | None) -> list[Column]:
    @cache
    def parser(oid: int, modifier: int, in_list: bool = False) -> tuple[Parser, bool, str]:
        """Also says whether the type is an array, and what parts its values in one."""
        [(name, base, base_modifier, element, delimiter)] = connection.execute(_TYPE, [oid])
        if base:
            return parser(base, base_modifier, in_list)
        if element and not in_list:
            parse, _, between = parser(element, modifier, True)
            return _list(parse, between), True, delimiter
        if name == "timestamp" and compatibility:
            name = "timestamptz"
        return _decimal(modifier) if name == "numeric" else _PARSERS.get(name, str), False, delimiter

    key = [number for (numbers,) in connection.execute(_KEY, [table]) for number in numbers]
    columns, taken = [], set()
    for number, name, oid, modifier in connection.execute(_COLUMNS, [table]).fetchall():
        if compatibility == "synapse":
            name = re.sub(r"[ ,;{}()=\t\n]", lambda found: f"_{ord(found[0]):02X}", name)
        if name.lower() in taken:
            name += f"_{number}"
        taken.add(name.lower())
        parse, is_array, _ = parser(oid, modifier)
        columns.append(Column(name, parse, number in key, is_array and bool(compatibility)))
    return columns


def expected_tables(source: Database, compatibility: str | None = None) -> dict[str, Table]:
    """Every user table by `schema.name`. An array in JSON is foreseen only for integers and text."""
    tables = {}
    with snapshot(source.url) as connection:
        for oid, schema, name, partitioned in connection.execute(_TABLES).fetchall():
            columns = _columns(connection, oid, compatibility)
            statement = sql.SQL("copy (select * from {} {}) to stdout").format(
                sql.SQL("" if partitioned else "only"), sql.Identifier(schema, name)
            )
            with connection.cursor().copy(statement) as copy:
                rows = Counter(tuple(map(_expected_cell, columns, texts)) for texts in copy.rows())
            tables[f"{schema}.{name}"] = Table(schema, name, columns, rows)
    return tables
