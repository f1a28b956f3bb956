"""The replicator, with files as its source."""

import json
from abc import ABC, abstractmethod
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import cast

from psycopg import sql
from psycopg.rows import dict_row

from tests.system.support.command import twincommit
from tests.system.support.database import Database
from tests.system.support.instance import Instance, Json
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.lake_content import Row
from tests.system.support.pipeline import Outcome, Pipeline
from tests.system.support.waiting import wait_until

POSTGRES = "postgres"
TARGETS = [POSTGRES, Kind.MERGE, Kind.ICEBERG2_MERGE]
_NO_SERVER = cast(Database, SimpleNamespace(url=""))


def list_changes(directory: Path, source: Json) -> Outcome:
    config = {"pipeline": "listing", "source": source, "spill_dir": str(directory)}
    (directory / "twincommit.yaml").write_text(json.dumps(config))
    return twincommit(directory, "changes")


def lines_of(outcome: Outcome) -> list[Json]:
    return [json.loads(line) for line in outcome.stdout.split("\n")[:-1]]


class FileReplica(ABC):
    """A pipeline from the files in `inbox` into PostgreSQL or a lake, for the tables of one schema."""

    def __init__(self, lab: Lab, target: str, source: Json, schema: str) -> None:
        self.pipeline: Pipeline | Lake = (
            lab.pipeline(_NO_SERVER) if target == POSTGRES else lab.lake(Kind(target), _NO_SERVER)
        )
        self.inbox = self.pipeline.directory / "inbox"
        self.inbox.mkdir()
        self.pipeline.config["source"] = {"files": [f"{self.inbox}/*"], **source}
        self._schema = schema
        self._numbers = count()

    def receive(self, file: Path | bytes, name: str | None = None) -> Path:
        """Without `name`, names sort against the order of arrival."""
        path = self.inbox / (name or f"file-{9999 - next(self._numbers)}")
        path.write_bytes(file if isinstance(file, bytes) else file.read_bytes())
        return path

    def has(self, table: str) -> bool:
        if isinstance(self.pipeline, Lake):
            return bool(self.pipeline.entry(table, self._schema))
        name = sql.Literal(sql.Identifier(self._schema, table).as_string())
        return bool(self.pipeline.target.value(f"select to_regclass({name.as_string()})"))

    def rows(self, table: str) -> list[Row]:
        assert self.has(table), f"the target lacks {table}"
        if isinstance(self.pipeline, Lake):
            return self.pipeline.rows(table, self._schema)
        name = sql.Identifier(self._schema, table)
        with self.pipeline.target.connect() as connection:
            return (
                connection.cursor(row_factory=dict_row).execute(sql.SQL("table {}").format(name)).fetchall()
            )

    @abstractmethod
    def assert_holds(self, expected: dict[str, list[Row]]) -> None:
        """`expected` is by table."""

    def sync(self, expected: dict[str, list[Row]]) -> None:
        self.pipeline.once().assert_done()
        self.assert_holds(expected)

    def wait_holds(self, instance: Instance, expected: dict[str, list[Row]], seconds: float = 30) -> None:
        def holds() -> bool:
            instance.assert_alive()
            try:
                self.assert_holds(expected)
            except AssertionError:
                return False
            return True

        try:
            wait_until(holds, "the target has the rows", seconds)
        except AssertionError:
            instance.assert_alive()
            self.assert_holds(expected)
            raise
