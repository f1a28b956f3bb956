"""After each part of a scenario file, the target equals the source."""

from pathlib import Path

import pytest

from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.scenario import FURTHER_FOLDER, OWN_FOLDER, Scenario, scenarios_in
from tests.system.support.verifying import assert_verified
from tools.compare import user_tables

OWN = scenarios_in(OWN_FOLDER)
FURTHER = (
    scenarios_in(Path(FURTHER_FOLDER))
    if FURTHER_FOLDER
    else [pytest.param(Scenario(Path("none")), marks=pytest.mark.skip("TWINCOMMIT_SCENARIOS is not set"))]
)


def name_of(scenario: Scenario) -> str:
    return scenario.path.stem


def replay(lab: Lab, scenario: Scenario, source_version: int, target_version: int) -> Pipeline:
    pipeline = lab.pipeline(lab.source(source_version, scenario.source_options), lab.target(target_version))
    for part in scenario.play(pipeline):
        print(f"part {part}")
        pipeline.sync()
    assert_verified(pipeline)
    return pipeline


@pytest.mark.parametrize("version", [18, 14])
@pytest.mark.parametrize("scenario", OWN, ids=name_of)
def test_own_scenario(lab: Lab, scenario: Scenario, version: int) -> None:
    pipeline = replay(lab, scenario, version, version)
    if not scenario.changes_schema:
        pipeline.assert_copied_once()
        assert user_tables(pipeline.target.url) == user_tables(pipeline.source.url)


@pytest.mark.parametrize("version", [18, 14])
@pytest.mark.parametrize("scenario", FURTHER, ids=name_of)
def test_further_scenario(lab: Lab, scenario: Scenario, version: int) -> None:
    replay(lab, scenario, version, version)


@pytest.mark.parametrize(("source_version", "target_version"), [(14, 18), (18, 14)])
@pytest.mark.parametrize("name", ["common-types", "nested-user-types"])
def test_values_cross_versions(lab: Lab, name: str, source_version: int, target_version: int) -> None:
    replay(lab, Scenario(OWN_FOLDER / f"{name}.sql"), source_version, target_version).assert_copied_once()


@pytest.mark.parametrize("name", ["common-types", "keyless-look-alikes"])
def test_values_survive_a_stream_in_text(pipeline: Pipeline, name: str) -> None:
    """One column with no binary form puts the whole stream in text. Odd settings then have their chance."""
    pipeline.source.execute("create table exotic (id int primary key, rights aclitem[])")
    for database in (pipeline.source, pipeline.target):
        for setting in ("extra_float_digits = -5", "bytea_output = escape", "timezone = 'Asia/Kathmandu'"):
            database.execute(f"alter database {database.name} set {setting}")
    for setting in ("datestyle = 'SQL, DMY'", "array_nulls = off", "intervalstyle = sql_standard"):
        pipeline.target.execute(f"alter database {pipeline.target.name} set {setting}")
    for part in Scenario(OWN_FOLDER / f"{name}.sql").play(pipeline):
        pipeline.source.execute(f"insert into exotic values ({part}, '{{postgres=r/postgres}}')")
        pipeline.sync()
    assert_verified(pipeline)
    pipeline.assert_copied_once()


@pytest.mark.parametrize("name", ["toast-key-moves", "keyless-look-alikes", "odd-keys"])
def test_scenario_with_a_batch_for_each_transaction(pipeline: Pipeline, name: str) -> None:
    pipeline.config["batch"] = {"max_rows": 1}
    for _ in Scenario(OWN_FOLDER / f"{name}.sql").play(pipeline):
        pipeline.sync()
    pipeline.assert_copied_once()
