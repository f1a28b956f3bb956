"""Reads lake tables on local disk through programs that share no code with the replicator."""

import re
import shutil
import tempfile
from functools import cache
from importlib.metadata import files
from pathlib import Path

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder
from psycopg import sql

from tools.compare import user_tables


def table_folder(root: Path, schema: str, table: str) -> Path:
    """Where the default `path` puts a table."""

    def escaped(name: str) -> str:
        return re.sub(r"[^\w\-\x80-\U0010ffff]", lambda found: f"~{ord(found[0]):02X}", name)

    return root / escaped(schema) / escaped(table)


@cache
def _duckdb() -> duckdb.DuckDBPyConnection:
    """Its Delta extension comes from a Python package, so nothing is downloaded."""
    [extension] = (
        file for file in files("duckdb-extension-delta") or [] if file.suffix == ".duckdb_extension"
    )
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.load_extension(str(extension.locate()))
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def query_duckdb(folder: Path, query: str = "SELECT * FROM t") -> pa.Table:
    """Runs a query in which `t` is the Delta table."""
    with _duckdb().cursor() as cursor, tempfile.TemporaryDirectory() as scratch:
        if not str(folder).isascii():  # DuckDB drops such characters from the paths of data files.
            folder = Path(shutil.copytree(folder, Path(scratch) / "table"))
        return cursor.execute(f"WITH t AS (FROM delta_scan({_literal(folder)})) {query}").to_arrow_table()


def query_deltalake(folder: Path, query: str = "SELECT * FROM t") -> pa.Table:
    """Runs a query in which `t` is the Delta table. Only this way in does deltalake read deletion vectors."""
    return pa.table(QueryBuilder().register("t", DeltaTable(folder)).execute(query).read_all())


def data_files(folder: Path) -> list[Path]:
    """The Parquet files that a reader of the folder sees: names that start with `_` or `.` are hidden."""
    return sorted(
        path
        for path in folder.rglob("*.parquet")
        if not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
    )


def read_parquet(folder: Path) -> pa.Table:
    """All rows of a plain Parquet table. A column that only some files have is null in the others."""
    tables = [pq.ParquetFile(path).read() for path in data_files(folder)]
    return pa.concat_tables(tables, promote_options="default")


def _export(source_url: str, schema: str, table: str, path: Path) -> list[str]:
    """Writes a table as CSV, and returns its column names."""
    rows = sql.SQL("TABLE {}").format(sql.Identifier(schema, table))
    with psycopg.connect(source_url) as connection, connection.cursor() as cursor, path.open("wb") as file:
        with cursor.copy(sql.SQL("COPY ({}) TO STDOUT (FORMAT csv)").format(rows)) as copy:
            file.writelines(copy)
        return [column.name for column in cursor.execute(rows + sql.SQL(" LIMIT 0")).description or []]


def delta_differences(source_url: str, root: Path) -> list[str]:
    """One line for each source table whose rows differ in its Delta mirror.

    Made for millions of rows of everyday types: DuckDB parses the source's text into the lake's types, so
    this knows nothing of arrays, binary or rescued values.
    """
    found = []
    with tempfile.TemporaryDirectory(prefix="twincommit-compare-") as scratch, _duckdb().cursor() as cursor:
        export = Path(scratch) / "table.csv"
        for name in user_tables(source_url):
            schema, table = name.split(".", 1)
            lake = f"delta_scan({_literal(table_folder(root, schema, table))})"
            types = {row[0]: row[1] for row in cursor.execute(f"DESCRIBE FROM {lake}").fetchall()}
            if (columns := _export(source_url, schema, table, export)) != list(types):
                found.append(f"{name}: columns are {columns}, but {list(types)} in the lake")
                continue
            source = (
                f"read_csv({_literal(export)}, columns = {types}, auto_detect = false, header = false,"
                " quote = '\"', escape = '\"', allow_quoted_nulls = false)"
            )
            expected, actual = (
                cursor.execute(f"SELECT count(*), sum(hash(t)) FROM {side} AS t").fetchall()[0]
                for side in (source, lake)
            )
            if expected != actual:
                found.append(f"{name}: rows differ ({expected[0]} in the source, {actual[0]} in the lake)")
    return found
