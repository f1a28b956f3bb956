"""Pipelines from one source whose schema changes, into several targets."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any

import psycopg

from tests.system.support.database import Database
from tests.system.support.instance import Instance, tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.lake_content import RESCUED, Row
from tests.system.support.pipeline import AnyPipeline
from tests.system.support.waiting import wait_until
from tools.compare import user_tables

POSTGRES = "postgres"


def _values(row: Row) -> Counter[str]:
    """Whatever their columns are called, and whether or not a decimal has since become text."""

    def text(value: Any) -> str:
        return f"{value:f}" if isinstance(value, Decimal) else str(value)

    return Counter(text(value) for name, value in row.items() if value is not None and name != RESCUED)


class Fleet:
    """`pipelines` has the one into PostgreSQL under POSTGRES, and each lake under its kind."""

    def __init__(self, lab: Lab, source: Database, targets: Iterable[str]) -> None:
        self.source = source
        self.pipelines: dict[str, AnyPipeline] = {
            name: lab.pipeline(source) if name == POSTGRES else lab.lake(Kind(name), source)
            for name in targets
        }
        self.lakes = [lake for lake in self.pipelines.values() if isinstance(lake, Lake)]
        self.instances: dict[str, Instance] = {}
        self._histories: dict[tuple[Kind, str], dict[tuple[str, int], Counter[str]]] = {}
        for lake in self.lakes:
            lake.may_have_past_columns = True
            lake.readers.pop("Spark", None)  # it is too slow for so many readings

    def each[T](self, work: Callable[[AnyPipeline], T]) -> dict[str, T]:
        with ThreadPoolExecutor(len(self.pipelines)) as pool:
            return dict(zip(self.pipelines, pool.map(work, self.pipelines.values()), strict=True))

    def sync(self) -> None:
        """Runs each once, and requires success, equal targets, and logs that have lost nothing."""
        for name, outcome in self.each(AnyPipeline.once).items():
            print(f"--- run --once into {name}\n{outcome.output[-3000:]}")
            assert outcome.code == 0, f"into {name}: {outcome.output}"
        found = [line for pipeline in self.pipelines.values() for line in pipeline.differences()]
        assert not found, "\n".join(found)
        self._assert_no_history_is_lost()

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

    def _assert_no_history_is_lost(self) -> None:
        tables = user_tables(self.source.url)
        for lake in (lake for lake in self.lakes if lake.kind.is_log):
            for table in tables:
                schema, name = table.split(".", 1)
                now = {(row["_tc_lsn"], row["_tc_seq"]): _values(row) for row in lake.rows(name, schema)}
                for place, values in self._histories.get((lake.kind, table), {}).items():
                    lost = values - now.get(place, Counter())
                    assert not lost, f"{table} in {lake.kind} lost {[text[:50] for text in lost]} at {place}"
                self._histories[lake.kind, table] = now
