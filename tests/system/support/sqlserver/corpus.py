"""Files that real servers wrote, with the answers that belong to them. They are not in the repository."""

import json
import lzma
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.system.support.corpus import corpus_folder
from tests.system.support.instance import Json
from tests.system.support.sqlserver.backup import Backup
from tests.system.support.sqlserver.log import Lsn, Record, ldf_blocks, records_of

CHAINS = ["trn-2008r2-inserts", "trn-2008r2-striped", "trn-2016-inserts"]
# The corpus has commit times by the server's clock, which was so far ahead of UTC.
HOURS_AHEAD = {"trn-2008r2-inserts": 2, "trn-2016-inserts": 1}
FULL_BACKUPS = ["bak-2016-compressed", "bak-2017-4k-sectors", "bak-2019-blocks"]
DATA_FILES = [
    "ldf-2008-load",
    "ldf-2008r2-products",
    "ldf-2008r2-rollbacks",
    "ldf-2012-add-column",
    "ldf-2012-books",
    "ldf-2014-movies",
    "ldf-2016-movies",
]


@dataclass(frozen=True)
class Case:
    """Tests share its files, so a test that changes one copies it first."""

    folder: Path

    def files(self, *suffixes: str) -> list[Path]:
        """The server's own."""
        suffixes = suffixes or (".bak", ".trn", ".mdf", ".ldf")
        return sorted(path for path in self.folder.rglob("*") if path.suffix in suffixes)

    def lines(self, name: str) -> list[Json]:
        """Of `layout`, `changes`, `final_rows` and so on. None where the case has no such file."""
        path = self.folder / f"{name}.jsonl"
        return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []

    def backups(self) -> dict[Path, Backup]:
        """In the order in which they were taken. None may be compressed."""
        found = {path: Backup.parse(path.read_bytes()) for path in self.files(".bak", ".trn")}
        return dict(sorted(found.items(), key=lambda item: (item[1].last, item[1].stripe)))

    def records(self) -> list[Record]:
        """All of its log, in order, each once."""
        found = [
            Record(Lsn.parse(line["lsn"]), bytes.fromhex(line["log_record"]))
            for line in self.lines("records")
        ]
        for path in self.files(".ldf"):
            found += records_of(ldf_blocks(path.read_bytes()))
        for backup in self.backups().values():
            found += records_of(backup.blocks)
        return sorted({record.lsn: record for record in found}.values(), key=lambda record: record.lsn)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="twincommit-corpus-")


@cache
def case(name: str) -> Case:
    """Unpacks it on first use. Skips the test if there is no corpus."""
    source, folder = corpus_folder("sqlserver", name), Path(_scratch().name, name)
    for path in filter(Path.is_file, source.rglob("*")):
        copy = folder / str(path.relative_to(source)).removesuffix(".xz")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes())
    return Case(folder)
