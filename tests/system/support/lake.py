"""A pipeline into a lake, and the lake as its readers see it."""

import json
import shutil
import socket
from collections.abc import Callable, Collection
from enum import StrEnum
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from tests.system.support.database import Database
from tests.system.support.instance import Json
from tests.system.support.lake_content import Row, expected_tables
from tests.system.support.pipeline import AnyPipeline
from tools.lake import data_files, query_deltalake, read_parquet, table_folder

type Readers = dict[str, Callable[[Path, str], pa.Table]]


class Kind(StrEnum):
    MERGE = "delta-merge"
    APPEND = "delta-append"
    PARQUET = "parquet-append"


class Storage(Protocol):
    """Storage other than local disk."""

    settings: Json  # the keys of `target` that name it

    def download(self, root: Path) -> None:
        """Makes `root` a copy of it."""


class Lake(AnyPipeline):
    """`settings` is the configuration's `target`."""

    def __init__(
        self, source: Database, kind: Kind, directory: Path, storage: Storage | None, delta_readers: Readers
    ) -> None:
        self.kind = kind
        self.root = directory / "lake"
        self.delta_readers = delta_readers
        self._storage = storage
        table_format, mode = kind.split("-")
        place = storage.settings if storage else {"type": "local", "root": str(self.root)}
        self.settings: Json = place | {"format": table_format, "mode": mode, "commit_interval": "200ms"}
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

    def rows(self, table: str) -> list[Row]:
        read = read_parquet if self.kind is Kind.PARQUET else query_deltalake
        return read(self.folder(table)).to_pylist()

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
        self.download()
        expected = expected_tables(self.source, self.settings.get("compatibility"))
        found = []
        for name in sorted(expected if tables is None else tables):
            table = expected[name]
            contents = self._read_every_way(table_folder(self.root, table.schema, table.name))
            if not contents:
                found.append(f"{name}: missing from {self.kind}")
            for reader, content in contents.items():
                if difference := table.difference(content, is_log=self.kind is not Kind.MERGE):
                    found.append(f"{name} in {self.kind}, read by {reader}: {difference}")
        return found

    def close(self) -> None:
        super().close()
        self._dead_end.close()

    def download(self) -> None:
        """Brings `root` up to date, where it is only a copy."""
        if self._storage:
            self._storage.download(self.root)

    def _read_every_way(self, folder: Path) -> dict[str, pa.Table]:
        if self.kind is Kind.PARQUET:
            return {"pyarrow": read_parquet(folder)} if data_files(folder) else {}
        if not any(folder.glob("_delta_log/*.json")):
            return {}
        return {name: query(folder, "select * from t") for name, query in self.delta_readers.items()}
