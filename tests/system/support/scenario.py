"""Reads scenario files. tests/system/scenarios/README.md has the format."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.system.support.pipeline import Pipeline

OWN_FOLDER = Path(__file__).parent.parent / "scenarios"
FURTHER_FOLDER = os.environ.get("TWINCOMMIT_SCENARIOS")


@dataclass(frozen=True)
class Scenario:
    path: Path

    @property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8")

    @property
    def changes_schema(self) -> bool:
        return self.path.name.startswith("ddl-")

    @property
    def source_options(self) -> str:
        found = re.search(r"^-- source: (.*)$", self.text, re.MULTILINE)
        return found[1] if found else ""

    @property
    def parts(self) -> list[str]:
        return re.split(r"^-- then\s*$", self.text, flags=re.MULTILINE)

    def play(self, pipeline: Pipeline) -> Iterator[int]:
        """Runs each part on the source, and yields its number."""
        for number, part in enumerate(self.parts):
            pipeline.source.psql(part)
            if number == 0 and re.search(r"^-- target: same schema", self.text, re.MULTILINE):
                pipeline.target.psql(pipeline.source.schema_dump())
            yield number


def scenarios_in(folder: Path) -> list[Scenario]:
    paths = sorted(folder.glob("*.sql"))
    if not paths:
        raise FileNotFoundError(f"{folder} holds no scenario files")
    return [Scenario(path) for path in paths]


def named_scenarios(*, changing_schema: bool) -> dict[str, Scenario]:
    """Our own and the further ones of one sort, each under an id for its test."""
    return {
        f"{origin}-{scenario.path.stem}": scenario
        for origin, folder in (("own", OWN_FOLDER), ("further", FURTHER_FOLDER))
        if folder
        for scenario in scenarios_in(Path(folder))
        if scenario.changes_schema == changing_schema
    }
