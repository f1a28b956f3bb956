"""Pipelines from one source whose schema changes, into several targets."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from random import Random
from typing import Any

import psycopg

from tests.system.support.database import Database
from tests.system.support.instance import Instance, tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.lake_content import RESCUED, Row, expected_tables, in_order
from tests.system.support.pipeline import AnyPipeline
from tests.system.support.waiting import wait_until

POSTGRES = "postgres"


def _values(row: Row) -> Counter[str]:
    """Whatever their columns are called, and whether or not a decimal has since become text."""

    def text(value: Any) -> str:
        return f"{value:f}" if isinstance(value, Decimal) else str(value)

    return Counter(text(value) for name, value in row.items() if value is not None and name != RESCUED)


def _losses(earlier: list[Row], log: list[Row]) -> list[str]:
    now = {(row["_tc_lsn"], row["_tc_seq"]): row for row in log}
    found = [] if len(now) == len(log) else ["has places that repeat"]
    for row in earlier:
        place = row["_tc_lsn"], row["_tc_seq"]
        if lost := _values(row) - _values(now.get(place, {})):
            found.append(f"lost {[text[:50] for text in lost]} at {place}")
    return found


class Fleet:
    """`pipelines` has the one into PostgreSQL under POSTGRES, and each lake under its kind.

    `logs` has, by table and kind, the rows of each change log in order, as the last `check` found them.
    """

    def __init__(self, lab: Lab, source: Database, targets: Iterable[str]) -> None:
        self.source = source
        self.pipelines: dict[str, AnyPipeline] = {
            name: lab.pipeline(source) if name == POSTGRES else lab.lake(Kind(name), source)
            for name in targets
        }
        self.lakes = [lake for lake in self.pipelines.values() if isinstance(lake, Lake)]
        self.instances: dict[str, Instance] = {}
        self.logs: dict[str, dict[Kind, list[Row]]] = defaultdict(dict)
        for lake in self.lakes:
            lake.may_have_past_columns = True
            lake.readers.pop("Spark", None)  # it is too slow for so many readings

    def each[T](self, work: Callable[[AnyPipeline], T]) -> dict[str, T]:
        with ThreadPoolExecutor(len(self.pipelines)) as pool:
            return dict(zip(self.pipelines, pool.map(work, self.pipelines.values()), strict=True))

    def take_one_reader_each(self, random: Random) -> None:
        for lake in self.lakes:
            reader = random.choice(list(lake.readers))
            lake.readers = {reader: lake.readers[reader]}

    def command(self, *words: str) -> None:
        """Runs it for each, and requires success."""
        for name, outcome in self.each(lambda pipeline: pipeline.command(*words)).items():
            print(f"--- {' '.join(words)} into {name}\n{outcome.output[-3000:]}")
            assert outcome.code == 0, f"into {name}: {outcome.output}"

    def once(self) -> None:
        self.command("run", "--once")

    def check(self) -> None:
        """Requires equal targets, and logs that have lost nothing since the last check."""
        found = self.pipelines[POSTGRES].differences() if POSTGRES in self.pipelines else []
        for name, table in expected_tables(self.source).items():
            for lake in self.lakes:
                readings = lake.readings(table)
                found += lake.judge(table, readings)
                if lake.kind.is_log and readings:
                    log = in_order(next(iter(readings.values())).to_pylist())
                    losses = _losses(self.logs[name].get(lake.kind, []), log)
                    found += [f"{name} in {lake.kind} {loss}" for loss in losses]
                    self.logs[name][lake.kind] = log
        assert not found, "\n".join(found)

    def sync(self) -> None:
        self.once()
        self.check()

    def stream(self) -> None:
        self.instances = {name: pipeline.start() for name, pipeline in self.pipelines.items()}
        for instance in self.instances.values():
            instance.wait_state("running")

    def wait_equal(self) -> None:
        for name, instance in self.instances.items():
            self._wait_equal(self.pipelines[name], instance)

    def stop(self) -> None:
        for instance in self.instances.values():
            instance.status()  # a process that has only just begun does not yet handle signals
            instance.stop()
        self.instances = {}

    def kill(self) -> None:
        for instance in self.instances.values():
            instance.assert_alive()
            instance.kill()
        self.instances = {}

    def restart(self, name: str) -> None:
        """Kills one, and starts it again."""
        self.instances[name].assert_alive()
        self.instances[name].kill()
        self.instances[name] = self.pipelines[name].start()

    def copies(self) -> dict[str, dict[str, int]]:
        """By target and table. It is exact only while nothing runs."""
        return self.each(
            lambda one: {name: table["copies"] for name, table in tables_of(one.status()).items()}
        )

    @staticmethod
    def _wait_equal(pipeline: AnyPipeline, instance: Instance) -> None:
        found: list[str] = []

        def equal() -> bool:
            instance.assert_alive()
            try:
                found[:] = pipeline.differences()
            except (psycopg.Error, FileNotFoundError) as error:  # the table was changed under the reader
                found[:] = [repr(error)]
            return not found

        try:
            wait_until(equal, "the target equals the source", pause=0.2)
        except AssertionError as error:
            error.add_note("\n".join(found))
            raise
