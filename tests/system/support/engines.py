"""Other engines, which maintain or change a table behind the replicator's back."""

import os
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Protocol

import pyarrow as pa
from deltalake import DeltaTable
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO, _dataframe_to_data_files
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.snapshots import Operation, Summary
from pyiceberg.table.sorting import SortOrder
from pyiceberg.table.update import AddSnapshotUpdate, TableRequirement, TableUpdate, update_table_metadata

from tests.system.support.catalogs import Catalog
from tests.system.support.lake import Lake
from tests.system.support.spark import Spark


class Engine(Protocol):
    def compact(self, table: str) -> bool:
        """Says whether it rewrote any file."""

    def expire(self, table: str) -> None:
        """Gives up every version but the current one. It is for a table that nobody writes meanwhile."""

    def delete(self, table: str, condition: str) -> None: ...

    def roll_back(self, table: str, version: int) -> None: ...


class Deltalake:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake

    def compact(self, table: str) -> bool:
        return self._open(table).optimize.compact()["numFilesRemoved"] > 0

    def expire(self, table: str) -> None:
        opened = self._open(table)
        opened.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
        opened.create_checkpoint()
        for older in range(opened.version()):
            (self._lake.folder(table) / f"_delta_log/{older:020}.json").unlink(missing_ok=True)

    def delete(self, table: str, condition: str) -> None:
        self._open(table).delete(condition)

    def roll_back(self, table: str, version: int) -> None:
        self._open(table).restore(version)

    def _open(self, table: str) -> DeltaTable:
        return DeltaTable(self._lake.folder(table))


class Pyiceberg(NoopCatalog):
    """It writes only version 2, and only through a catalog, so this is one over `version-hint.text`."""

    def __init__(self, lake: Lake) -> None:
        super().__init__("hint")
        self._lake = lake
        self._compacting = False

    def write_new(self, table: str, rows: pa.Table) -> None:
        folder, schema = self._lake.folder(table), self._convert_schema_if_needed(rows.schema)
        metadata = new_table_metadata(schema, PartitionSpec(), SortOrder(order_id=0), folder.as_uri())
        (folder / "metadata").mkdir(parents=True)
        (folder / "metadata/v1.metadata.json").write_text(metadata.model_dump_json())
        (folder / "metadata/version-hint.text").write_text("1")
        self.load_table(table).append(rows)

    def compact(self, table: str) -> bool:
        """pyiceberg has no compaction: this overwrites the rows with themselves, and labels it as one."""
        opened = self.load_table(table)
        old = [task.file for task in opened.scan().plan_files()]
        new = list(_dataframe_to_data_files(opened.metadata, opened.scan().to_arrow(), opened.io))
        self._compacting = True
        with opened.transaction() as transaction, transaction.update_snapshot().overwrite() as snapshot:
            for file in old:
                snapshot.delete_data_file(file)
            for file in new:
                snapshot.append_data_file(file)
        self._compacting = False
        return bool(old)

    def expire(self, table: str) -> None:
        self.load_table(table).maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()

    def delete(self, table: str, condition: str) -> None:
        self.load_table(table).delete(condition)

    def roll_back(self, table: str, version: int) -> None:
        self.load_table(table).manage_snapshots().rollback_to_snapshot(version).commit()

    def load_table(self, identifier: str | tuple[str, ...]) -> Table:
        name = identifier if isinstance(identifier, str) else identifier[-1]
        location, io = self._lake.entry(name).as_uri(), PyArrowFileIO()
        return Table((name,), FromInputFile.table_metadata(io.new_input(location)), location, io, self)

    def commit_table(
        self, table: Table, requirements: Iterable[TableRequirement], updates: Iterable[TableUpdate]
    ) -> CommitTableResponse:
        base = self.load_table(table.name())
        for requirement in requirements:
            requirement.validate(base.metadata)
        updates = tuple(map(self._labelled, updates))
        metadata = update_table_metadata(base.metadata, updates, metadata_location=base.metadata_location)
        old = self._lake.local_path(base.metadata_location)
        number = int(old.name[1:].partition(".")[0]) + 1
        new, draft = old.with_name(f"v{number}.metadata.json"), old.with_name(f".{uuid.uuid4()}")
        draft.write_text(metadata.model_dump_json())
        os.link(draft, new)
        draft.unlink()
        draft.write_text(str(number))
        draft.replace(old.with_name("version-hint.text"))
        return CommitTableResponse(metadata=metadata, metadata_location=new.as_uri())

    def _labelled(self, update: TableUpdate) -> TableUpdate:
        if not (self._compacting and isinstance(update, AddSnapshotUpdate)):
            return update
        summary = Summary(Operation.REPLACE, **update.snapshot.summary.additional_properties)
        return AddSnapshotUpdate(snapshot=update.snapshot.model_copy(update={"summary": summary}))


class SparkOnDelta:
    def __init__(self, lake: Lake, spark: Spark) -> None:
        self._lake = lake
        self._spark = spark

    def compact(self, table: str) -> bool:
        [metrics] = self.sql("optimize {}", table)["metrics"].to_pylist()
        return metrics["numFilesRemoved"] > 0

    def expire(self, table: str) -> None:
        self.sql("vacuum {} retain 0 hours", table)

    def delete(self, table: str, condition: str) -> None:
        self.sql(f"delete from {{}} where {condition}", table)

    def roll_back(self, table: str, version: int) -> None:
        self.sql(f"restore table {{}} to version as of {version}", table)

    def sql(self, template: str, table: str) -> pa.Table:
        settings = {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}
        return self._spark.sql(template.format(f"delta.`{self._lake.folder(table)}`"), settings)


class SparkOnIceberg:
    def __init__(self, lake: Lake, spark: Spark, catalog: Catalog | None = None) -> None:
        self._spark = spark
        self._catalog = catalog
        self._settings = (
            catalog.spark_settings("lake")
            if catalog
            else {
                "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
                "spark.sql.catalog.lake.type": "hadoop",
                "spark.sql.catalog.lake.warehouse": lake.root.as_uri(),
            }
        )

    def compact(self, table: str) -> bool:
        outcome = self.call("rewrite_data_files", table, "options => map('rewrite-all', 'true')")
        return outcome["rewritten_data_files_count"] > 0

    def rewrite_manifests(self, table: str) -> bool:
        return self.call("rewrite_manifests", table)["rewritten_manifests_count"] > 0

    def expire(self, table: str) -> bool:
        """Says whether any snapshot went. Unlike a vacuum, this is safe beside a writer."""
        outcome = self.call("expire_snapshots", table, f"older_than => timestamp '{datetime.now(UTC)}'")
        return outcome["deleted_manifest_lists_count"] > 0

    def delete(self, table: str, condition: str) -> None:
        self._spark.sql(f"delete from lake.{self._name(table)} where {condition}", self._settings)

    def roll_back(self, table: str, version: int) -> None:
        self.call("rollback_to_snapshot", table, f"snapshot_id => {version}L")

    def call(self, procedure: str, table: str, *arguments: str) -> dict[str, int]:
        listed = ", ".join([f"table => '{self._name(table)}'", *arguments])
        [outcome] = self._spark.sql(f"call lake.system.{procedure}({listed})", self._settings).to_pylist()
        return outcome

    def _name(self, table: str) -> str:
        return ".".join(self._catalog.name(table)) if self._catalog else f"public.{table}"
