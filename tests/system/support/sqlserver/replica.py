"""The replicator, with SQL Server's files as its source."""

from collections.abc import Iterable
from pathlib import Path

from tests.system.support.files import FileReplica, lines_of, list_changes
from tests.system.support.instance import Json
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Outcome
from tests.system.support.sqlserver.answers import Types, assert_same_rows
from tests.system.support.sqlserver.rows import Values


def run_changes(directory: Path, files: Iterable[Path], **source: object) -> Outcome:
    return list_changes(directory, {"type": "sqlserver", "files": [str(path) for path in files], **source})


def changes(directory: Path, files: Iterable[Path], **source: object) -> list[Json]:
    outcome = run_changes(directory, files, **source)
    assert outcome.code == 0, outcome.stderr
    return lines_of(outcome)


class Replica(FileReplica):
    def __init__(self, lab: Lab, target: str, types: dict[str, Types]) -> None:
        super().__init__(lab, target, {"type": "sqlserver"}, "dbo")
        self._types = types

    def assert_holds(self, expected: dict[str, list[Values]]) -> None:
        for table, rows in expected.items():
            assert_same_rows(self._types[table], self.rows(table), rows)
