"""A pipeline into a lake, and the lake as its readers see it."""

import json
import re
import shutil
import socket
from collections.abc import Callable, Collection
from enum import StrEnum
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from tests.system.support.database import Database
from tests.system.support.instance import Json
from tests.system.support.lake_content import Row, Table, expected_tables
from tests.system.support.pipeline import AnyPipeline
from tests.system.support.spark import Spark
from tools.lake import (
    data_files,
    hinted_metadata,
    iceberg_metadata,
    query_deltalake,
    query_duckdb,
    read_parquet,
    read_pyiceberg,
    table_folder,
)

# Given what `Lake.entry` returns and a condition, a reader gives the rows that meet it.
type Reader = Callable[[Path, str], pa.Table]


class Kind(StrEnum):
    MERGE = "delta-merge"
    APPEND = "delta-append"
    PARQUET = "parquet-append"
    ICEBERG2_MERGE = "iceberg2-merge"
    ICEBERG2_APPEND = "iceberg2-append"
    ICEBERG3_MERGE = "iceberg3-merge"
    ICEBERG3_APPEND = "iceberg3-append"

    @property
    def settings(self) -> Json:
        table_format, version, mode = re.split(r"(\d?)-", self)
        return {"format": table_format, "mode": mode} | ({"format_version": int(version)} if version else {})

    @property
    def is_iceberg(self) -> bool:
        return self.startswith("iceberg")

    @property
    def is_log(self) -> bool:
        return self.endswith("append")


ICEBERG_KINDS = [kind for kind in Kind if kind.is_iceberg]
MIRROR_KINDS = [kind for kind in Kind if not kind.is_log]
# Each format, mode and Iceberg version, without every combination of them.
MAIN_KINDS = [Kind.MERGE, Kind.APPEND, Kind.PARQUET, Kind.ICEBERG2_MERGE, Kind.ICEBERG3_APPEND]


def _by_sql(query: Callable[[Path, str], pa.Table]) -> Reader:
    return lambda entry, condition: query(entry, f"select * from t where {condition}")


def _readers(kind: Kind, spark: Spark | None, *, is_copy: bool) -> dict[str, Reader]:
    if kind is Kind.PARQUET:
        return {"pyarrow": lambda folder, _: read_parquet(folder)}
    own = {"pyiceberg": read_pyiceberg} if kind.is_iceberg else {"deltalake": _by_sql(query_deltalake)}
    if kind.is_iceberg and is_copy:  # the others would follow its absolute paths to Azure
        return own
    return own | {"DuckDB": _by_sql(query_duckdb)} | ({"Spark": _by_sql(spark.query)} if spark else {})


class Storage(Protocol):
    """Storage other than local disk."""

    settings: Json  # the keys of `target` that name it

    def download(self, root: Path) -> None:
        """Makes `root` a copy of it."""


class Lake(AnyPipeline):
    """`settings` is the configuration's `target`.

    With an Iceberg catalog, set `metadata_location` to a function that is given a schema and a table of the
    source, and returns the URL of its current metadata file, or None if the catalog lacks the table.
    """

    def __init__(
        self, source: Database, kind: Kind, directory: Path, storage: Storage | None, spark: Spark | None
    ) -> None:
        self.kind = kind
        self.root = directory / "lake"
        self.readers = _readers(kind, spark, is_copy=storage is not None)
        self.metadata_location: Callable[[str, str], str | None] | None = None
        self.may_have_past_columns = False  # as a log does whose source has changed its schema
        self._storage = storage
        place = storage.settings if storage else {"type": "local", "root": str(self.root)}
        self.settings: Json = place | kind.settings | {"commit_interval": "200ms"}
        super().__init__(source, self.settings, directory)
        self.root.mkdir()

        # Left to itself, Azure's SDK asks the machine's metadata service and Microsoft for tokens.
        self._dead_end = socket.socket()
        self._dead_end.bind(("127.0.0.1", 0))
        self.environment = {
            name: value
            for name, value in self.environment.items()
            if not name.startswith(("AZURE_", "IDENTITY_", "IMDS_", "MSI_"))
            and not name.lower().endswith("_proxy")
        }
        self.ask_for_tokens_at(self._dead_end.getsockname()[1], self._dead_end.getsockname()[1])

    def ask_for_tokens_at(self, http_port: int, https_port: int) -> None:
        self.environment |= {
            "AZURE_AUTHORITY_HOST": f"https://localhost:{https_port}",
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://127.0.0.1:{http_port}",
            "IDENTITY_ENDPOINT": f"http://127.0.0.1:{http_port}/identity",
            "IDENTITY_HEADER": "identity-header",
        }

    def folder(self, table: str) -> Path:
        """The folder of a table in the schema `public`, as it is now."""
        self.download()
        return table_folder(self.root, "public", table)

    def entry(self, table: str, schema: str = "public") -> Path | None:
        """What a reader opens: the folder, or Iceberg's current metadata file. None without such a table."""
        if self.metadata_location:
            location = self.metadata_location(schema, table)
            self.download()  # only now, so that the copy has that file
            return self.local_path(location) if location else None
        self.download()
        folder = table_folder(self.root, schema, table)
        if self.kind.is_iceberg:
            return hinted_metadata(folder)
        found = data_files(folder) if self.kind is Kind.PARQUET else any(folder.glob("_delta_log/*.json"))
        return folder if found else None

    def local_path(self, location: str) -> Path:
        """Where the file with this URL is, or its copy."""
        if found := re.fullmatch(r"abfss://[^/]+/(.*)", location):
            return self.root / found[1]
        return Path(re.sub(r"^file:(//)?", "", location))

    def rows(self, table: str, schema: str = "public") -> list[Row]:
        entry = self.entry(table, schema)
        assert entry, f"{table} is missing from {self.kind}"
        return next(iter(self.readers.values()))(entry, "true").to_pylist()

    def metadata(self, table: str) -> Json:
        """The content of an Iceberg table's current metadata file."""
        return iceberg_metadata(self.entry(table))

    def commits(self, table: str) -> list[list[Json]]:
        """The actions of each Delta commit, oldest first."""
        paths = sorted(self.folder(table).glob(f"_delta_log/{'[0-9]' * 20}.json"))
        return [[json.loads(line) for line in path.read_bytes().splitlines()] for path in paths]

    def actions(self, table: str, kind: str, since: int = 0) -> list[Json]:
        return [action[kind] for commit in self.commits(table)[since:] for action in commit if kind in action]

    def wipe_spill_dir(self) -> None:
        shutil.rmtree(self.spill_dir)
        self.spill_dir.mkdir()

    def differences(self, tables: Collection[str] | None = None) -> list[str]:
        expected = expected_tables(self.source, self.settings.get("compatibility"))
        chosen = [expected[name] for name in sorted(expected if tables is None else tables)]
        return [line for table in chosen for line in self.judge(table, self.readings(table))]

    def readings(self, table: Table) -> dict[str, pa.Table]:
        """By reader. There are none of a table that the lake lacks."""
        entry = self.entry(table.name, table.schema)
        return {reader: read(entry, "true") for reader, read in self.readers.items()} if entry else {}

    def judge(self, table: Table, readings: dict[str, pa.Table]) -> list[str]:
        name = f"{table.schema}.{table.name}"
        found = [] if readings else [f"{name}: missing from {self.kind}"]
        for reader, content in readings.items():
            if self.kind is Kind.PARQUET and self.may_have_past_columns:
                # It has no schema but its files', so a column that came after the last row reads as null.
                for column in {column.name for column in table.columns} - set(content.column_names):
                    content = content.append_column(column, pa.nulls(content.num_rows))
            if difference := (
                table.difference_from_changed_log(content)
                if self.kind.is_log and self.may_have_past_columns
                else table.difference(content, is_log=self.kind.is_log)
            ):
                found.append(f"{name} in {self.kind}, read by {reader}: {difference}")
        return found

    def close(self) -> None:
        super().close()
        self._dead_end.close()

    def download(self) -> None:
        """Brings `root` up to date, where it is only a copy."""
        if self._storage:
            self._storage.download(self.root)
