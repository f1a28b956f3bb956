"""The `ddl-` scenarios come out right in every kind of target, whenever the replicator gets to see them."""

import zlib

import pytest

from tests.system.support.fleet import POSTGRES, Fleet
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.scenario import Scenario, named_scenarios

SCENARIOS = named_scenarios(changing_schema=True)
WAYS = ["step by step", "live", "while down"]
DEAL = [
    [Kind.MERGE, Kind.ICEBERG2_APPEND],
    [Kind.ICEBERG2_MERGE, Kind.APPEND],
    [Kind.ICEBERG3_MERGE, Kind.PARQUET],
]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_scenario(lab: Lab, scenario: Scenario, way: str, full: bool) -> None:
    """Short of --full, the kinds of lake are dealt out among the ways."""
    dealt = DEAL[(zlib.crc32(scenario.path.name.encode()) + WAYS.index(way)) % len(DEAL)]
    fleet = Fleet(lab, lab.source(options=scenario.source_options), [POSTGRES, *(Kind if full else dealt)])
    [first, *others] = scenario.parts
    fleet.source.psql(first)
    fleet.sync()
    if way == "live":
        fleet.stream()
    for part in others:
        print(part)
        fleet.source.psql(part)
        if way == "step by step":
            fleet.sync()
        elif way == "live":
            fleet.wait_equal()
    if way != "step by step":
        fleet.stop()
        fleet.sync()
