"""The versions and files of a Delta or Iceberg table, in terms that both formats share."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder
from pyiceberg.manifest import DataFileContent

from tests.system.support.lake import Lake
from tools.lake import open_pyiceberg, read_pyiceberg


class History(ABC):
    """Each call looks at the table afresh. Beside a run that expires versions, only listings are safe."""

    def __init__(self, lake: Lake, table: str) -> None:
        self._lake = lake
        self._table = table

    @abstractmethod
    def version(self) -> int:
        """The current version, or the id of the current snapshot."""

    @abstractmethod
    def versions(self) -> set[int]:
        """Those that the table still lists."""

    @abstractmethod
    def commit_count(self) -> int:
        """How many commits were ever made. It comes from a listing."""

    @abstractmethod
    def read(self, version: int) -> pa.Table: ...

    @abstractmethod
    def live_files(self) -> set[Path]:
        """The data files of the current version."""

    @abstractmethod
    def is_metadata(self, path: Path) -> bool: ...

    def dead_rows(self) -> int:
        """Rows that a scan has to read and then drop."""
        stored = sum(pq.read_metadata(path).num_rows for path in self.live_files())
        return stored - self.read(self.version()).num_rows

    def is_compact(self) -> bool:
        return len(self.live_files()) == 1 and self.dead_rows() == 0

    def stored_files(self) -> set[Path]:
        """Files of rows and of deletes, whether or not a version needs them."""
        return {path for path in self._listing() if not self.is_metadata(path)}

    def metadata_files(self) -> set[Path]:
        return {path for path in self._listing() if self.is_metadata(path)}

    def _listing(self) -> list[Path]:
        folder = self._lake.folder(self._table)
        return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


class DeltaHistory(History):
    def version(self) -> int:
        return max(self.versions())

    def versions(self) -> set[int]:
        return {int(path.stem) for path in self.metadata_files() if path.match(f"{'[0-9]' * 20}.json")}

    def commit_count(self) -> int:
        return max(self.versions(), default=-1) + 1

    def read(self, version: int) -> pa.Table:
        table = DeltaTable(self._lake.folder(self._table), version=version)
        return pa.table(QueryBuilder().register("t", table).execute("select * from t").read_all())

    def live_files(self) -> set[Path]:
        return {Path(unquote(uri)) for uri in DeltaTable(self._lake.folder(self._table)).file_uris()}

    def is_metadata(self, path: Path) -> bool:
        return path.parent.name == "_delta_log"


class IcebergHistory(History):
    def version(self) -> int:
        return self._lake.metadata(self._table)["current-snapshot-id"]

    def versions(self) -> set[int]:
        return {snapshot["snapshot-id"] for snapshot in self._lake.metadata(self._table)["snapshots"]}

    def commit_count(self) -> int:
        names = [path.name for path in self.metadata_files() if path.match("v*.metadata.json")]
        return max((int(name[1:].partition(".")[0]) for name in names), default=0)

    def read(self, version: int) -> pa.Table:
        return read_pyiceberg(self._lake.entry(self._table), snapshot=version)

    def live_files(self) -> set[Path]:
        return {path for path, content in self.entries() if content is DataFileContent.DATA}

    def is_metadata(self, path: Path) -> bool:
        return path.parent.name == "metadata"

    def entries(self) -> list[tuple[Path, DataFileContent]]:
        """The data and delete files of the current snapshot. A Puffin file is there once for each vector."""
        table = open_pyiceberg(self._lake.entry(self._table))
        return [
            (self._lake.local_path(entry.data_file.file_path), DataFileContent(entry.data_file.content))
            for manifest in table.current_snapshot().manifests(table.io)
            for entry in manifest.fetch_manifest_entry(table.io)
        ]

    def manifests(self, snapshot: int) -> set[Path]:
        table = open_pyiceberg(self._lake.entry(self._table))
        manifests = table.snapshot_by_id(snapshot).manifests(table.io)
        return {self._lake.local_path(manifest.manifest_path) for manifest in manifests}

    def needed_metadata(self) -> set[Path]:
        """All that the current metadata file leads to, with itself, the hint and the claim."""
        current, metadata = self._lake.entry(self._table), self._lake.metadata(self._table)
        named = [entry["metadata-file"] for entry in metadata.get("metadata-log", [])]
        named += [snapshot["manifest-list"] for snapshot in metadata["snapshots"]]
        beside = map(current.with_name, ("version-hint.text", "_claim"))
        return {current, *beside, *map(self._lake.local_path, named)}.union(
            *map(self.manifests, self.versions())
        )


def history_of(lake: Lake, table: str = "item") -> History:
    return (IcebergHistory if lake.kind.is_iceberg else DeltaHistory)(lake, table)


def assert_nothing_is_left_over(lake: Lake, *tables: str) -> None:
    """With nothing running, expires all that can be. Then no file may remain that readers do not need."""
    lake.settings["retain_snapshots"] = "1ms"
    for _ in range(2):  # what the first compacts can be too young for it to delete
        lake.command("maintain").assert_done()
    for table in tables:
        history = history_of(lake, table)
        assert history.stored_files() == history.live_files(), table
        if isinstance(history, IcebergHistory):
            assert history.metadata_files() == history.needed_metadata(), table
    lake.assert_equal()
