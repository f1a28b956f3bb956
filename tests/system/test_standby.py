"""A pipeline has one writer. Other instances wait, and take over when it dies or freezes."""

import signal

from tests.system.support.bank import audits, open_bank, transfers, wait_for_new_transfers
from tests.system.support.instance import Instance
from tests.system.support.pipeline import Pipeline
from tests.system.support.waiting import wait_until
from tools.servers import free_port

LEASE_SECONDS = 15


def start_standby(pipeline: Pipeline) -> Instance:
    standby = pipeline.start(port=free_port())
    standby.wait_state("standby")
    return standby


def test_a_restart_after_a_kill_does_not_wait_for_the_lease(pipeline: Pipeline) -> None:
    open_bank(pipeline.source)
    with transfers(pipeline.source):
        pipeline.stream().kill()
        pipeline.start()
        wait_for_new_transfers(pipeline.source, pipeline.target, seconds=LEASE_SECONDS / 2)


def test_a_standby_takes_over_from_a_killed_instance(pipeline: Pipeline) -> None:
    open_bank(pipeline.source)
    with transfers(pipeline.source):
        first = pipeline.stream()
        standby = start_standby(pipeline)
        with audits(pipeline.target):
            wait_for_new_transfers(pipeline.source, pipeline.target)
            assert (first.status()["state"], standby.status()["state"]) == ("running", "standby")
            assert standby.request("/healthz")[0] == 200
            first.kill()
            wait_for_new_transfers(pipeline.source, pipeline.target, seconds=LEASE_SECONDS / 2)
    pipeline.wait_equal(standby)
    pipeline.assert_copied_once()


def test_a_frozen_instance_is_replaced_and_commits_nothing_on_waking(pipeline: Pipeline) -> None:
    open_bank(pipeline.source)
    with transfers(pipeline.source):
        first = pipeline.stream()
        standby = start_standby(pipeline)
        with audits(pipeline.target):
            wait_for_new_transfers(pipeline.source, pipeline.target)
            first.process.send_signal(signal.SIGSTOP)
            wait_for_new_transfers(pipeline.source, pipeline.target, seconds=LEASE_SECONDS * 2)
            first.process.send_signal(signal.SIGCONT)
            wait_until(
                lambda: first.process.poll() is not None or first.status()["state"] == "standby",
                "the woken instance steps back",
            )
            wait_for_new_transfers(pipeline.source, pipeline.target)
    pipeline.wait_equal(standby)
    assert standby.status()["state"] == "running"
    assert {table["copies"] for table in standby.status()["tables"]} == {1}


def test_a_standby_stops_cleanly_and_leaves_the_writer_alone(pipeline: Pipeline) -> None:
    open_bank(pipeline.source)
    with transfers(pipeline.source):
        first = pipeline.stream()
        start_standby(pipeline).stop()
        wait_for_new_transfers(pipeline.source, pipeline.target)
    assert first.metric("reconnects_total") == 0
