"""No change is lost or applied twice, whichever of the process, a server or the network dies."""

import random
import time

import pytest

from tests.system.support.bank import audit, audits, open_bank, transfers, wait_for_new_transfers
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM


def kill_after(pipeline: Pipeline, seconds: float) -> None:
    instance = pipeline.start()
    time.sleep(seconds)
    instance.assert_alive()
    instance.kill()


@pytest.mark.parametrize("version", [18, 14])
def test_random_kills_from_the_first_copy_on(lab: Lab, full: bool, version: int) -> None:
    kills = 200 if full else 16
    early_kills = 40 if full else 8
    pipeline = lab.pipeline(lab.source(version), lab.target(version))
    open_bank(pipeline.source, ledger_rows=300_000 if full else 100_000)
    with transfers(pipeline.source):
        # Lives grow longer, so that the kills fall on each step of the set-up and the first copy in turn.
        for kill in range(1, early_kills + 1):
            kill_after(pipeline, random.uniform(0.3, 0.8) * kill / early_kills)
        pipeline.stream().kill()
        with audits(pipeline.target):
            for _ in range(kills - early_kills):
                kill_after(pipeline, random.uniform(0.02, 1))
            last = pipeline.start()
            wait_for_new_transfers(pipeline.source, pipeline.target)
            last.kill()
    pipeline.sync()
    pipeline.assert_copied_once()
    assert len(pipeline.source.slots()) == 1
    assert not list(pipeline.spill_dir.iterdir())


@pytest.mark.parametrize("side", ["source", "target"])
def test_run_goes_on_after_a_server_crashes(lab: Lab, full: bool, side: str) -> None:
    # With asynchronous commits, a crash takes back the target's last ones unless we insist on durability.
    crashing = lab.private_database({"synchronous_commit": "off"})
    pipeline = lab.pipeline(**{side: crashing})
    open_bank(pipeline.source)
    crashing.execute("checkpoint")
    with transfers(pipeline.source):
        instance = pipeline.stream()
        for _ in range(10 if full else 2):
            wait_for_new_transfers(pipeline.source, pipeline.target)
            crashing.server.crash()
            instance.wait_state("reconnecting")
            assert instance.request("/healthz")[0] == 200
            crashing.server.start()
            audit(pipeline.target)
        wait_for_new_transfers(pipeline.source, pipeline.target)
    pipeline.wait_equal(instance)
    pipeline.assert_copied_once()
    assert instance.metric("reconnects_total") >= 2


@pytest.mark.parametrize("side", ["source", "target"])
def test_run_goes_on_after_the_network_breaks(lab: Lab, pipeline: Pipeline, full: bool, side: str) -> None:
    link = lab.link(pipeline, side)
    open_bank(pipeline.source)
    with transfers(pipeline.source):
        instance = pipeline.stream()
        with audits(pipeline.target):
            for _ in range(30 if full else 3):
                link.cut()
                wait_for_new_transfers(pipeline.source, pipeline.target)
    pipeline.wait_equal(instance)
    pipeline.assert_copied_once()


def test_a_fast_shutdown_of_the_source_is_not_held_up(lab: Lab) -> None:
    """A walsender outlives the shutdown until its client has confirmed all that it sent."""
    pipeline = lab.pipeline(lab.private_database())
    pipeline.source.execute(ITEM + "create table ignored (id int)")
    pipeline.config["source"]["exclude"] = ["public.ignored"]
    instance = pipeline.stream()
    pipeline.source.execute("insert into item values (4)")
    pipeline.source.execute("insert into ignored values (1)")
    pipeline.source.server.stop(timeout_seconds=10)
    pipeline.source.server.start()
    pipeline.source.execute("drop table ignored; insert into item values (5)")
    pipeline.wait_equal(instance)


def test_run_waits_for_a_server_that_is_down_but_once_does_not(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.private_database())
    pipeline.source.execute(ITEM)
    pipeline.source.server.stop()
    pipeline.once().assert_refused("source", "connect")
    instance = pipeline.start()
    instance.wait_state("reconnecting")
    assert instance.status()["error"]["cause"]
    pipeline.source.server.start()
    pipeline.wait_equal(instance)
