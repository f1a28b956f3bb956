"""The replicator, with the archive of the model database as its source."""

from collections.abc import Iterable
from pathlib import Path

from tests.system.support.files import FileReplica, lines_of, list_changes
from tests.system.support.instance import Json
from tests.system.support.lab import Lab
from tests.system.support.oracle.answers import assert_lists, assert_same_rows
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.tables import Values
from tests.system.support.oracle.transaction import Commit
from tests.system.support.pipeline import Outcome


def source_of(files: Iterable[Path], dictionary: Path) -> Json:
    return {"type": "oracle", "files": [str(path) for path in files], "dictionary": str(dictionary)}


class Archive:
    """The logs of a database from now on, and its dictionary as of now."""

    def __init__(self, database: Database, dictionary: Path | None = None) -> None:
        """With a `dictionary`, the logs are all that the database has written."""
        self.database = database
        if not dictionary:
            database.switch()
            for path in self.files():
                path.unlink()
        self.scn = database.scn
        self.dictionary = dictionary or database.write_dictionary()
        self.source = source_of([database.directory / "archive/*/*.arc"], self.dictionary)

    def files(self) -> list[Path]:
        """By thread and sequence."""
        threads = self.database.threads.values()
        return [copy.path for thread in threads for copy in thread.archived if copy.path.exists()]

    def commits(self) -> list[Commit]:
        return [commit for commit in self.database.commits if commit.scn > self.scn]

    def list_archived(self, **source: object) -> Outcome:
        return list_changes(self.database.directory, self.source | source)

    def list_all(self, **source: object) -> Outcome:
        """Archives the current logs first."""
        self.database.switch()
        return self.list_archived(**source)

    def changes(self, **source: object) -> list[Json]:
        outcome = self.list_all(**source)
        assert outcome.code == 0, outcome.stderr
        return lines_of(outcome)

    def assert_listed(self) -> list[Json]:
        """`changes` gives what the model has committed."""
        lines = self.changes()
        assert lines
        assert_lists(lines, self.commits())
        return lines


class Replica(FileReplica):
    """It reads the archive itself. Give `inbox` as its `files` to choose what arrives when."""

    def __init__(self, lab: Lab, target: str, archive: Archive) -> None:
        super().__init__(lab, target, archive.source, "APP")
        self.database = archive.database

    def committed(self, scn: int | None = None) -> dict[str, list[Values]]:
        return {name: table.rows(scn) for name, table in self.database.tables.items()}

    def assert_holds(self, expected: dict[str, list[Values]]) -> None:
        for name, rows in expected.items():
            assert_same_rows(self.database.tables[name].columns, self.rows(name), rows)

    def catch_up(self) -> None:
        """Archives the current logs, runs once, and requires every table to equal the model's."""
        self.database.switch()
        self.sync(self.committed())
