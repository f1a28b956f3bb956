"""A lake loses and doubles nothing through kills, and has one writer at a time."""

import random
import signal
import time

import pytest

from tests.system.support.bank import open_bank, transfers
from tests.system.support.lab import Lab
from tests.system.support.lake import MAIN_KINDS, MIRROR_KINDS, Kind, Lake
from tests.system.support.lake_bank import (
    BANK_TABLES,
    CONSTANT_MAINTENANCE,
    assert_books_are_right,
    kill_at_random,
    wait_for_new_transfers,
)
from tests.system.support.lake_history import assert_nothing_is_left_over
from tests.system.support.waiting import wait_until
from tools.replicator import background
from tools.servers import BINARY, free_port


@pytest.fixture(params=MAIN_KINDS)
def lake(lab: Lab, request: pytest.FixtureRequest) -> Lake:
    made = lab.lake(request.param)
    open_bank(made.source)
    return made


@pytest.mark.parametrize("lake", [Kind.MERGE, Kind.APPEND, Kind.PARQUET, Kind.ICEBERG2_MERGE], indirect=True)
def test_random_kills_from_the_first_copy_on(lake: Lake, full: bool) -> None:
    with transfers(lake.source):
        kill_at_random(lake, 200 if full else 6)
    assert_books_are_right(lake)
    assert len(lake.source.slots()) == 1


@pytest.mark.parametrize("lake", [*MIRROR_KINDS, Kind.APPEND, Kind.ICEBERG3_APPEND], indirect=True)
def test_random_kills_under_constant_maintenance(lake: Lake, full: bool) -> None:
    lake.settings |= CONSTANT_MAINTENANCE
    with transfers(lake.source):
        kill_at_random(lake, 200 if full else 6)
    assert_books_are_right(lake)
    assert_nothing_is_left_over(lake, *BANK_TABLES)


@pytest.mark.parametrize("lake", MIRROR_KINDS, indirect=True)
def test_kills_of_the_maintain_command(lake: Lake, full: bool) -> None:
    lake.settings["retain_snapshots"] = "1ms"
    for _ in range(40 if full else 3):
        with transfers(lake.source):
            lake.once().assert_done()
        lake.once().assert_done()
        command = [BINARY, "maintain", "-c", lake.write_config()]
        with background(*command, log=lake.directory / "maintain.log", environment=lake.environment):
            time.sleep(random.uniform(0, 0.15))
        lake.assert_equal()
    assert_books_are_right(lake)
    assert_nothing_is_left_over(lake, *BANK_TABLES)


def test_of_two_instances_one_writes_and_the_other_takes_over(lake: Lake) -> None:
    with transfers(lake.source):
        both = [lake.start(), lake.start(port=free_port())]
        wait_until(
            lambda: {each.status()["state"] for each in both} == {"running", "standby"},
            "one of two stands by",
        )
        writer, standby = sorted(both, key=lambda each: each.status()["state"])
        writer.wait_streaming()
        wait_for_new_transfers(lake, writer)
        assert standby.status()["state"] == "standby"
        writer.kill()
        standby.wait_state("running", seconds=10)
        wait_for_new_transfers(lake, standby)
        standby.stop()
    assert_books_are_right(lake)


def test_a_frozen_instance_is_replaced_and_commits_nothing_on_waking(lab: Lab) -> None:
    """All kinds at once, to wait only once."""
    source = lab.source()
    open_bank(source)
    lakes = [lab.lake(kind, source) for kind in MAIN_KINDS]
    for lake in lakes:
        if lake.kind in MIRROR_KINDS:  # on waking it must not delete its successor's files either
            lake.settings |= CONSTANT_MAINTENANCE
    frozen = [lake.stream() for lake in lakes]
    with transfers(source):
        for lake, instance in zip(lakes, frozen, strict=True):
            wait_for_new_transfers(lake, instance)
            instance.process.send_signal(signal.SIGSTOP)
    successors = [lake.start(port=free_port()) for lake in lakes]
    for successor in successors:
        successor.wait_streaming()
    with transfers(source):
        for lake, old, successor in zip(lakes, frozen, successors, strict=True):
            wait_for_new_transfers(lake, successor)
            old.process.send_signal(signal.SIGCONT)
            wait_for_new_transfers(lake, successor)
            assert successor.status()["state"] == "running"
            old.kill()
            successor.stop()
    for lake in lakes:
        assert_books_are_right(lake)
