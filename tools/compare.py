"""Compares two PostgreSQL databases, sharing no code with the replicator."""

from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg
from psycopg import sql
from psycopg.rows import TupleRow

type Connection = psycopg.Connection[TupleRow]

# Everything that shapes a value's text, so that a database's own settings cannot hide or fake a difference.
_SESSION = """
    SET client_encoding = 'UTF8'; SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres;
    SET extra_float_digits = 3; SET TimeZone = 'UTC'; SET bytea_output = hex; SET lc_monetary = 'C';
    SET search_path = ''; SET row_security = off; SET statement_timeout = 0;
    SET idle_in_transaction_session_timeout = 0; SET quote_all_identifiers = off; SET jit = off
"""
_TABLES = """
    SELECT n.nspname, c.relname, c.relkind = 'p',
           coalesce(array_agg(a.attname::text ORDER BY a.attnum) FILTER (WHERE a.attnum > 0), '{}'),
           coalesce(array_agg(format_type(a.atttypid, a.atttypmod) ORDER BY a.attnum)
                    FILTER (WHERE a.attnum > 0), '{}')
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND NOT a.attisdropped
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence = 'p'
      AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'twincommit')
    GROUP BY 1, 2, 3
"""
_MAX_ROWS_TO_EXPLAIN = 300_000
_MAX_EXAMPLES = 3


@dataclass(frozen=True)
class _Table:
    schema: str
    name: str
    partitioned: bool
    columns: list[tuple[str, str]]

    def rows_as_text(self) -> sql.Composed:
        """A subquery of each row's `text` and its `digest`, which no server encoding alters."""
        return sql.SQL(
            "(SELECT text, md5(convert_to(text, 'UTF8')) AS digest"
            " FROM (SELECT ROW({})::text AS text FROM {} {}) AS plain OFFSET 0) AS digested"
        ).format(
            sql.SQL(", ").join(sql.Identifier(name) for name, _ in self.columns),
            sql.SQL("" if self.partitioned else "ONLY"),
            sql.Identifier(self.schema, self.name),
        )


@contextmanager
def snapshot(url: str) -> Iterator[Connection]:
    """A read-only transaction in which every value has its canonical text."""
    with psycopg.connect(url, autocommit=True, client_encoding="UTF8") as connection:
        connection.execute(_SESSION)
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield connection


def _tables(connection: Connection) -> dict[str, _Table]:
    return {
        f"{schema}.{name}": _Table(schema, name, partitioned, list(zip(names, types, strict=True)))
        for schema, name, partitioned, names, types in connection.execute(_TABLES)
    }


def _fingerprint(connection: Connection, table: _Table) -> tuple[int, int]:
    """The count of rows and the sum of their digests: blind to order, but not to repeats."""
    query = sql.SQL("SELECT count(*), coalesce(sum(('x' || left(digest, 16))::bit(64)::int8), 0) FROM {}")
    [(count, total)] = connection.execute(query.format(table.rows_as_text()))
    return count, int(total)


def _rows(connection: Connection, table: _Table) -> Counter[tuple[str, str]]:
    query = sql.SQL("SELECT left(text, 200), digest FROM {}").format(table.rows_as_text())
    return Counter((text, digest) for text, digest in connection.execute(query))


def _examples(side: str, surplus: Counter[tuple[str, str]]) -> str:
    if not surplus:
        return ""
    shown = ", ".join(text for text, _ in sorted(surplus)[:_MAX_EXAMPLES])
    return f"; {surplus.total()} only in the {side}, such as {shown}"


def user_tables(url: str) -> list[str]:
    """Every logged user table as `schema.name`. A partitioned table is one table."""
    with snapshot(url) as connection:
        return sorted(_tables(connection))


def differences(source_url: str, target_url: str, tables: Collection[str] | None = None) -> list[str]:
    """One line for each source table whose columns, types or multiset of rows differ in the target.

    `tables` narrows the comparison to these `schema.name`s. Tables that only the target has are ignored.
    """
    found = []
    with (
        snapshot(source_url) as source,
        snapshot(target_url) as target,
        ThreadPoolExecutor(1) as pool,
    ):
        originals, copies = _tables(source), _tables(target)
        for name in sorted(originals if tables is None else tables):
            original, copy = originals[name], copies.get(name)
            if copy is None:
                found.append(f"{name}: missing from the target")
                continue
            if original.columns != copy.columns:
                found.append(f"{name}: columns are {original.columns}, but {copy.columns} in the target")
                continue
            pending = pool.submit(_fingerprint, target, copy)
            expected, actual = _fingerprint(source, original), pending.result()
            if expected == actual:
                continue
            line = f"{name}: rows differ ({expected[0]} in the source, {actual[0]} in the target)"
            if max(expected[0], actual[0]) <= _MAX_ROWS_TO_EXPLAIN:
                wanted, held = _rows(source, original), _rows(target, copy)
                line += _examples("source", wanted - held) + _examples("target", held - wanted)
            found.append(line)
    return found
