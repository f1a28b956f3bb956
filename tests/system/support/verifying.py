"""Runs `verify` and judges its report, and falsifies any kind of target for it to find."""

import json
from collections.abc import Sequence

import pytest
from psycopg import sql

from tests.system.support.database import Database
from tests.system.support.instance import Json, tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import MAIN_KINDS, Kind, Lake
from tests.system.support.pipeline import AnyPipeline, Pipeline
from tools.compare import user_tables
from tools.lake import data_files
from tools.tamper import Values, overwrite_rows

POSTGRES = "postgres"
FINDINGS = ("missing", "extra", "differing")

only_if_full = pytest.mark.skipif("not config.getoption('--full')", reason="it runs only under --full")


def on_targets(*always: str, if_full: Sequence[str] = (POSTGRES, *MAIN_KINDS)) -> pytest.MarkDecorator:
    """Gives a test each as `target`."""
    others = [pytest.param(target, marks=only_if_full) for target in if_full if target not in always]
    return pytest.mark.parametrize("target", [*always, *others])


def pipeline_into(lab: Lab, target: str, source: Database | None = None) -> AnyPipeline:
    return lab.pipeline(source) if target == POSTGRES else lab.lake(Kind(target), source)


def copied(lab: Lab, target: str, tables: str) -> AnyPipeline:
    """A stopped pipeline that has made its first copy."""
    pipeline = pipeline_into(lab, target)
    apply(pipeline, tables)
    return pipeline


def apply(pipeline: AnyPipeline, script: str) -> None:
    pipeline.source.psql(script)
    pipeline.once().assert_done()


def verify(pipeline: AnyPipeline, *words: str, code: int) -> dict[str, Json]:
    """Requires this exit status and a report that agrees with itself. Returns its tables by name."""
    outcome = pipeline.command("verify", "--json", *words)
    assert outcome.code == code, outcome.output
    assert outcome.stdout, outcome.output
    report = json.loads(outcome.stdout)
    if "--repair" not in words:
        assert report["equal"] is (code == 0), outcome.output
        assert all(table["result"] == "equal" for table in report["tables"]) is (code == 0), outcome.output
        assert not any(table["repaired"] for table in report["tables"]), outcome.output
    for table in report["tables"]:
        for finding in FINDINGS:
            assert len(table[finding]) <= min(table[f"{finding}_count"], 100), outcome.output
            assert bool(table[finding]) == bool(table[f"{finding}_count"]), outcome.output
            assert table["result"] == "differs" or not table[finding], outcome.output
    return tables_of(report)


def assert_verified(pipeline: AnyPipeline) -> dict[str, Json]:
    """Requires that `verify` compares every table of the source, and finds it equal."""
    tables = verify(pipeline, code=0)
    assert sorted(tables) == sorted(user_tables(pipeline.source.url))
    return tables


def results(tables: dict[str, Json]) -> dict[str, str]:
    return {name.removeprefix("public."): table["result"] for name, table in tables.items()}


def ids(*numbers: int) -> list[Json]:
    return [{"id": str(number)} for number in numbers]


def assert_found(
    table: Json, missing: Sequence[Json] = (), extra: Sequence[Json] = (), differing: Sequence[Json] = ()
) -> None:
    """Requires exactly these keys, in any order."""

    def ordered(keys: Sequence[Json]) -> list[Json]:
        return sorted(keys, key=lambda key: json.dumps(key, sort_keys=True))

    assert table["result"] == "differs", table
    found = {finding: ordered(table[finding]) for finding in FINDINGS}
    assert found == dict(zip(FINDINGS, map(ordered, (missing, extra, differing)), strict=True)), table
    assert [table[f"{finding}_count"] for finding in FINDINGS] == list(map(len, found.values())), table


def tamper(pipeline: AnyPipeline, table: str, where: Values, values: Values) -> None:
    """Gives the target's rows that match other values. With all of another row's, that one is doubled."""
    if isinstance(pipeline, Lake):
        hits = sum(overwrite_rows(path, [(where, values)]) for path in data_files(pipeline.folder(table)))
    else:
        assert isinstance(pipeline, Pipeline)
        if where.keys() & values.keys():
            drop_key(pipeline.target, table)
        statement = sql.SQL("update {} set {} where {}").format(
            sql.Identifier(table), _equations(values, ", "), _equations(where, " and ")
        )
        with pipeline.target.connect() as connection:
            hits = connection.execute(statement).rowcount
    assert hits, f"{table} has no row with {where}"


def plant_three_faults(pipeline: AnyPipeline) -> None:
    """In `item`, row 1 differs, 2 is missing and 3 is doubled."""
    tamper(pipeline, "item", {"id": 1}, {"note": "onf"})
    tamper(pipeline, "item", {"id": 2}, {"id": 3, "note": "three"})


def drop_key(database: Database, table: str) -> None:
    keys = f"select conname from pg_constraint where conrelid = '{table}'::regclass and contype = 'p'"
    for name in database.column(keys):
        database.execute(f'alter table {table} drop constraint "{name}"')


def _equations(values: Values, separator: str) -> sql.Composed:
    return sql.SQL(separator).join(
        sql.SQL("{} = {}").format(sql.Identifier(name), value) for name, value in values.items()
    )
