"""After each part of a scenario file, every reader finds the source's rows in each kind of lake."""

import zlib

import pytest

from tests.system.support.lab import Lab
from tests.system.support.lake import MAIN_KINDS, MIRROR_KINDS, Kind, Lake
from tests.system.support.scenario import OWN_FOLDER, Scenario, named_scenarios
from tests.system.support.verifying import assert_verified

SCENARIOS = named_scenarios(changing_schema=False)
ICEBERG_DEAL = [(Kind.ICEBERG2_MERGE, Kind.ICEBERG3_APPEND), (Kind.ICEBERG3_MERGE, Kind.ICEBERG2_APPEND)]


def replay(scenario: Scenario, *lakes: Lake, wiping: bool = False) -> None:
    """The lakes share a source."""
    for number, part in enumerate(scenario.parts):
        lakes[0].source.psql(part)
        for lake in lakes:
            print(f"part {number}, {lake.kind}")
            if wiping:
                lake.wipe_spill_dir()
            lake.sync()
    for lake in lakes:
        lake.assert_copied_once()
        assert_verified(lake)


def own(name: str) -> Scenario:
    return Scenario(OWN_FOLDER / f"{name}.sql")


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_scenario(lab: Lab, scenario: Scenario, full: bool) -> None:
    """Short of --full, the scenarios are dealt out among the kinds of Iceberg."""
    source = lab.source(options=scenario.source_options)
    dealt = ICEBERG_DEAL[zlib.crc32(scenario.path.name.encode()) % len(ICEBERG_DEAL)]
    replay(
        scenario, *(lab.lake(kind, source) for kind in Kind if full or not kind.is_iceberg or kind in dealt)
    )


@pytest.mark.parametrize(
    "name", ["awkward-names", "common-types", "keyless-look-alikes", "toast-key-moves", "truncate-order"]
)
def test_scenario_with_maintenance_after_each_part(lab: Lab, name: str) -> None:
    source = lab.source()
    lakes = [lab.lake(kind, source) for kind in [*MIRROR_KINDS, Kind.ICEBERG2_APPEND]]
    for lake in lakes:
        lake.settings |= {"maintenance_interval": "1ms", "retain_snapshots": "1ms"}
    replay(own(name), *lakes)


@pytest.mark.parametrize("compatibility", ["fabric", "synapse"])
@pytest.mark.parametrize(
    "name", ["awkward-names", "keyless-look-alikes", "toast-key-moves", "truncate-order"]
)
def test_scenario_for_narrower_readers(lab: Lab, name: str, compatibility: str) -> None:
    lake = lab.lake()
    lake.settings["compatibility"] = compatibility
    replay(own(name), lake)


@pytest.mark.parametrize("name", ["keyless-look-alikes", "odd-keys", "toast-key-moves"])
def test_the_disk_holds_only_caches(lab: Lab, name: str) -> None:
    source = lab.source()
    replay(own(name), *(lab.lake(kind, source) for kind in MAIN_KINDS), wiping=True)


def test_the_oldest_source(lab: Lab) -> None:
    replay(own("common-types"), lab.lake(source=lab.source(14)))
