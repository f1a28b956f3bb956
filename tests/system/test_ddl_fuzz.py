"""After each round of a random history of DDL, rows and kills, every target equals the source.

Run one seed with `--full -k 'test_random_history[17]'`. It fixes the SQL, but not where a kill falls.
"""

import time
from collections.abc import Callable
from random import Random

import pytest

from tests.system.support.fleet import POSTGRES, Fleet
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.random_ddl import RandomDdl, Temper

ROUNDS = 3
FURTHER_TARGETS = [
    [Kind.ICEBERG2_MERGE, Kind.ICEBERG3_APPEND],
    [Kind.ICEBERG3_MERGE, Kind.ICEBERG2_APPEND, Kind.PARQUET],
]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    metafunc.parametrize("seed", range(500 if metafunc.config.getoption("--full") else 3))


def while_down(fleet: Fleet, history: RandomDdl, random: Random) -> None:
    history.round()


def while_down_then_killed(fleet: Fleet, history: RandomDdl, random: Random) -> None:
    history.round()
    for pipeline in fleet.pipelines.values():
        instance = pipeline.start("--once")
        time.sleep(random.uniform(0.02, 0.2))
        instance.kill()


def live(fleet: Fleet, history: RandomDdl, random: Random) -> None:
    def pause_or_kill() -> None:
        time.sleep(random.choice([0, 0, 0, 0.01, 0.05]))
        if random.random() < 0.08:
            name = random.choice(list(fleet.instances))
            fleet.instances[name].assert_alive()
            fleet.instances[name].kill()
            fleet.instances[name] = fleet.pipelines[name].start()
            history.script.append(f"-- the run into {name} is killed and started again")

    fleet.stream()
    history.round(pause_or_kill)
    if random.random() < 0.3:
        fleet.wait_equal()
    for instance in fleet.instances.values():
        instance.assert_alive()
        instance.kill()


def test_random_history(lab: Lab, seed: int, record_property: Callable[[str, object], None]) -> None:
    random = Random(f"runs {seed}")
    temper = list(Temper)[seed % len(Temper)]
    source = lab.source(14 if seed % 5 == 4 else 18)
    source.execute(f"alter database {source.name} set logical_decoding_work_mem = '64kB'")
    fleet = Fleet(lab, source, [POSTGRES, Kind.MERGE, Kind.APPEND, *FURTHER_TARGETS[seed % 2]])
    if random.random() < 0.3:
        fleet.pipelines[POSTGRES].config["batch"] = {"max_rows": 1}
    for lake in fleet.lakes:  # the seeds take turns with the readers
        reader = random.choice(list(lake.readers))
        lake.readers = {reader: lake.readers[reader]}

    with source.connect() as connection:
        history = RandomDdl(connection, seed, temper)
        try:
            history.create()
            fleet.sync()
            for _ in range(ROUNDS):
                way = random.choice([while_down, while_down, while_down_then_killed, live, live])
                history.script.append(f"-- then\n-- {way.__name__}")
                way(fleet, history, random)
                fleet.sync()
        except BaseException as error:
            error.add_note("\n".join([f"seed {seed}, {temper}:", *history.script]))
            raise

    copies = fleet.copies()
    mirrors = [name for name in copies if name == POSTGRES or not Kind(name).is_log]
    record_property(
        f"{temper} histories that no mirror copied again",
        all(count == 1 for name in mirrors for count in copies[name].values()),
    )
    for name, counts in copies.items():
        for count in counts.values():
            record_property(f"tables never copied again into {name}", count == 1)
