"""After each round of a random history of DDL, rows and kills, every target equals the source,
and every change log has each committed change once.

Run one seed with `--full -k 'test_random_history[17]'`. It fixes the SQL, but not where a kill falls.
"""

import time
from collections.abc import Callable
from random import Random

import pytest

from tests.system.support.fleet import POSTGRES, Fleet
from tests.system.support.instance import tables_of
from tests.system.support.journal import faults_in
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.random_ddl import TABLES, RandomDdl, Temper

ROUNDS = 3
# Beside PostgreSQL, each seed has a Delta table, an Iceberg table and a change log.
DEAL = [
    [Kind.MERGE, Kind.ICEBERG2_APPEND],
    [Kind.APPEND, Kind.ICEBERG3_MERGE],
    [Kind.MERGE, Kind.ICEBERG2_MERGE, Kind.PARQUET],
    [Kind.MERGE, Kind.ICEBERG3_APPEND],
    [Kind.APPEND, Kind.ICEBERG2_MERGE],
    [Kind.MERGE, Kind.ICEBERG3_MERGE, Kind.PARQUET],
    [Kind.APPEND, Kind.ICEBERG2_MERGE],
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
        if random.random() < 0.04:
            name = random.choice(list(fleet.instances))
            fleet.restart(name)
            history.script.append(f"-- the run into {name} is killed and started again")

    fleet.stream()
    history.round(pause_or_kill)
    if random.random() < 0.3:
        fleet.wait_equal()
    fleet.kill()


def assert_logs_are_whole(fleet: Fleet, history: RandomDdl) -> None:
    faults = [
        f"{name} in {kind}: {fault}"
        for name, changes in history.changes.items()
        for kind, log in fleet.logs[f"public.{name}"].items()
        for fault in faults_in(log, changes, is_partitioned=name == "parted")
    ]
    assert not faults, "\n".join(faults)


def test_random_history(lab: Lab, seed: int, record_property: Callable[[str, object], None]) -> None:
    random = Random(f"runs {seed}")
    temper = list(Temper)[seed % len(Temper)]
    source = lab.source(14 if seed % 5 == 4 else 18)
    source.execute(f"alter database {source.name} set logical_decoding_work_mem = '64kB'")
    fleet = Fleet(lab, source, [POSTGRES, *DEAL[seed % len(DEAL)]])
    if random.random() < 0.3:
        fleet.pipelines[POSTGRES].config["batch"] = {"max_rows": 1}
    fleet.take_one_reader_each(random)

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
                assert_logs_are_whole(fleet, history)
            random.choice(list(fleet.pipelines.values())).command("verify").assert_done()
        except BaseException as error:
            error.add_note("\n".join([f"seed {seed}, {temper}:", *history.script]))
            raise

    tables = tables_of(fleet.pipelines[POSTGRES].status())
    for name in TABLES:
        record_property(
            f"{temper} histories that never copied {name} again", tables[f"public.{name}"]["copies"] == 1
        )
