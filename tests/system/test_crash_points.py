"""A crash at any named step loses and doubles nothing, and readers never see half of anything."""

import itertools
import os
import signal
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.system.support.crash_points import (
    CRASHING,
    POSTGRES,
    Batch,
    Drop,
    LostPartition,
    Maintenance,
    MendedGap,
    NewColumn,
    Resync,
    Rig,
    Start,
    Work,
    steps_of,
    stopping_at,
)
from tests.system.support.instance import Instance
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.waiting import wait_until
from tools.servers import BINARY, free_port

WORKS = [Batch(), NewColumn(), LostPartition(), Resync(), Maintenance(), MendedGap(), Start(), Drop()]
WORK_THAT_PASSES = {
    ("changes_", "batch_", "acknowledged", "lake_", "ownership_", "state_"): Batch(),
    ("alteration_", "table_altered"): NewColumn(),
    ("maintenance_",): Maintenance(),
}
EACH_FORMAT = [POSTGRES, Kind.MERGE, Kind.ICEBERG2_MERGE, Kind.PARQUET]


def crash_and_recover(rig: Rig, work: Work, step: str, time: int) -> bool:
    """False if the work did not pass the step that often this time."""
    work.prepare(rig)
    before = rig.contents()
    copies = None if work.may_copy else rig.copies()
    with stopping_at(rig.pipeline, step, time, signal.SIGKILL):
        outcome = rig.pipeline.command(*work.words)
    assert outcome.code in (0, -signal.SIGKILL), outcome.output
    rig.assert_whole(before, together=work.is_one_commit)
    work.recover(rig)
    assert work.may_copy or rig.copies() == copies
    return outcome.code != 0


@pytest.mark.parametrize("target", [POSTGRES, *Kind])
def test_a_crash_at_each_step(lab: Lab, full: bool, target: str) -> None:
    """Once at each step. At full size, in each kind of work, and each time that it passes the step."""
    if not full and target not in EACH_FORMAT:
        pytest.skip("the other modes and versions run only under --full")
    old = Rig(lab, target)
    old.pipeline.sync()
    crashes = Counter[str]()

    def rig_for(work: Work, stack: ExitStack) -> Rig:
        if not work.needs_new_pipeline:
            return old
        new = Rig(lab, target)
        stack.callback(new.pipeline.source.drop_slots)  # a server has only so many
        return new

    for work in WORKS:
        with ExitStack() as stack:
            work.prepare(rig := rig_for(work, stack))
            passed = rig.count_steps(*work.words)
        for step, times in passed.items():
            for time in range(1, times + 1) if full else [] if crashes[step] else [(times + 1) // 2]:
                print(f"{type(work).__name__}: a crash at {step}, time {time} of {times}")
                with ExitStack() as stack:
                    crashes[step] += crash_and_recover(rig_for(work, stack), work, step, time)
    old.assert_tidy()
    print(f"{crashes.total()} crashes")
    assert set(+crashes) == steps_of(target)


@pytest.mark.parametrize("target", [kind for kind in EACH_FORMAT if kind != POSTGRES])
def test_a_file_that_a_crash_left_without_its_name_is_removed(lab: Lab, target: str) -> None:
    for time in itertools.count(1):
        rig = Rig(lab, target)
        with stopping_at(rig.pipeline, "lake_object_staged", time, signal.SIGKILL):
            if rig.pipeline.once().code == 0:
                break
        assert list(rig.pipeline.directory.rglob(".tc-unfinished-*"))
        rig.pipeline.sync()
        rig.assert_tidy()
        assert not list(rig.pipeline.directory.rglob(".tc-unfinished-*"))
        rig.pipeline.source.drop_slots()
    assert time > 1


def freeze(rig: Rig, step: str) -> Instance:
    work = next((work for start, work in WORK_THAT_PASSES.items() if step.startswith(start)), Start())
    if not work.needs_new_pipeline:
        rig.pipeline.once().assert_done()
    work.prepare(rig)
    if isinstance(work, Maintenance):
        rig.pipeline.config["target"]["maintenance_interval"] = "1ms"
    with stopping_at(rig.pipeline, step, 1, signal.SIGSTOP):
        instance = rig.pipeline.start("--once", port=free_port())
    state = os.waitid(os.P_PID, instance.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    assert state.si_code == os.CLD_STOPPED, f"{step} was not passed:\n{instance.log()}"
    rig.pipeline.config["target"].pop("maintenance_interval", None)
    return instance


def replace_and_wake(rigs: dict[tuple[str, str], Rig]) -> None:
    """`rigs` is by target and step. All at once, to wait for the lease only once."""
    frozen = {key: freeze(rig, key[1]) for key, rig in rigs.items()}
    successors = {key: rig.pipeline.start() for key, rig in rigs.items()}
    for key, rig in rigs.items():
        print(f"frozen at {key}")
        old, successor = frozen[key], successors[key]
        successor.wait_streaming(120)
        rig.change_rows()
        rig.pipeline.wait_equal(successor)
        copies = rig.copies()
        old.process.send_signal(signal.SIGCONT)
        wait_until(
            lambda old=old: old.process.poll() is not None or "Standing by" in old.log(), "it gives up"
        )
        old.kill()
        rig.change_rows()
        rig.pipeline.wait_equal(successor)
        successor.stop()
        rig.pipeline.sync()
        assert rig.copies() == copies
        rig.pipeline.source.drop_slots()


def test_an_instance_that_froze_just_before_a_commit_does_not_make_it(lab: Lab) -> None:
    steps = {"batch_written", "copy_caught_up", "maintenance_files_compacted"}
    keys = [(target, step) for target in EACH_FORMAT for step in sorted(steps & steps_of(target))]
    replace_and_wake({key: Rig(lab, key[0]) for key in keys})


@pytest.mark.parametrize("target", EACH_FORMAT)
def test_an_instance_that_froze_at_any_step_does_no_harm_on_waking(lab: Lab, full: bool, target: str) -> None:
    if not full:
        pytest.skip("it runs only under --full")
    steps = sorted(steps_of(target) - {"resync_requested", "slot_dropped", "source_dropped"})  # not of `run`
    replace_and_wake({(target, step): Rig(lab, target) for step in steps})


def test_the_product_has_no_crash_points(lab: Lab) -> None:
    assert b"TWINCOMMIT_CRASH" in CRASHING.read_bytes()
    assert b"TWINCOMMIT_CRASH" not in BINARY.read_bytes()
    rig = Rig(lab, POSTGRES)
    with stopping_at(rig.pipeline, "ownership_taken", 1, signal.SIGKILL):
        rig.pipeline.program = None
        rig.pipeline.sync()
