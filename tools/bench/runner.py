"""Runs the measurements so that all contenders meet the same conditions.

They share a source database and a target server, never run at the same time, and take turns to go first.
Autovacuum is off: every database is vacuumed before the clock starts, and both servers are checkpointed.
No figure is kept unless the target equals the source afterwards.
"""

import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tools.bench import aging, latency, workloads
from tools.bench.contenders import (
    LAKES,
    SOURCE_DATABASE,
    BuiltIn,
    Contender,
    Lake,
    Sample,
    TwinCommit,
    scalar,
)
from tools.bench.report import Figure, Results
from tools.replicator import Failure, wait_until
from tools.servers import Server

SERVER_SETTINGS = {
    "shared_buffers": "2GB",
    "min_wal_size": "4GB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "fsync": "on",
    "autovacuum": "off",
    "wal_retrieve_retry_interval": "10ms",  # the least time between two starts of a built-in worker
}
STEADY_SECONDS = 10


def _in_postgres(names: Sequence[str]) -> list[str]:
    return [name for name in names if name not in LAKES]


@dataclass
class Runner:
    source: Server
    target: Server
    scale: float
    settings: Mapping[str, str]
    contenders: Sequence[str]
    results: Results
    round: int = 0

    def warm_up(self) -> None:
        """Makes the target touch its buffers and create log files, or whoever goes first would pay for it."""
        with self.target.connect() as connection:
            rows = workloads.scaled(1_000_000, min(self.scale, 1))
            connection.execute(
                f"CREATE TABLE warm AS SELECT repeat('x', 900) FROM generate_series(1, {rows})"
            )
            connection.execute("DROP TABLE warm")

    def copy(self) -> None:
        figure = Figure(f"First copy, {workloads.scaled(3_000_000, self.scale):,} rows", "s")
        with self._replicas(workloads.fill_for_copy, self._names(), marks=False) as (contenders, _):
            for contender in contenders:
                self._checkpoint()
                self.results.add(figure, contender.name, contender.copy())

    def small(self) -> None:
        self._backlog(workloads.SMALL, f"{workloads.scaled(200_000, self.scale):,} small transactions")

    def bulk(self) -> None:
        self._backlog(
            workloads.BULK, f"3 bulk statements, {workloads.scaled(1_700_000, self.scale):,} changes"
        )

    def commit(self) -> None:
        updates = workloads.scaled(20_000, self.scale)
        for rows in (2_000_000, 20_000_000):
            figure = Figure(f"{updates:,} random updates of {workloads.scaled(rows, self.scale):,} rows", "s")
            with self._replicas(partial(workloads.fill_accounts, rows=rows), self._lakes()) as (lakes, _):
                self._copy_untimed(lakes)
                # The first commit after a copy may have to build the key index, so it has a row of its own.
                for turn, each in enumerate([Figure(f"{figure.title}, first commit", "s"), figure]):
                    with self.source.connect(SOURCE_DATABASE) as connection:
                        workloads.update_scattered_accounts(connection, updates, turn)
                    mark = self._mark()
                    for lake in lakes:
                        self._checkpoint()
                        self.results.add(each, lake.name, lake.catch_up(mark))

    def aging(self) -> None:
        """A source each, as every commit is to hold one transaction."""
        commits = workloads.scaled(2000, self.scale)
        fill = partial(workloads.fill_accounts, rows=1_000_000)
        for name in self._lakes():
            with self._replicas(fill, [], marks=False) as (_, directory):
                lake = Lake(name, self.source, directory, {**aging.SETTINGS, **self.settings})
                lake.copy()
                self._checkpoint()
                with lake.streaming(), self.source.connect(SOURCE_DATABASE) as connection:
                    times = aging.time_commits(lake, connection, commits, workloads.scaled(500, self.scale))
                (directory / "fresh").mkdir()
                fresh = Lake(name, self.source, directory / "fresh", {**self.settings, "pipeline": "fresh"})
                fresh.copy()
                for figure, value in aging.figures(times, lake, fresh):
                    self.results.add(figure, name, Sample(value))
                self._compare_and_remove([lake, fresh])

    def verify(self) -> None:
        rows = max(workloads.scaled(20_000_000, self.scale), 100)
        names = [name for name in self._names() if name != BuiltIn.name]
        with self._replicas(
            lambda source, _: workloads.fill_accounts(source, 1, rows=rows), names, marks=False
        ) as (contenders, _):
            for contender in contenders:
                assert isinstance(contender, TwinCommit | Lake)
                self._checkpoint()
                copy = contender.copy()
                self.results.add(Figure(f"First copy of one table, {rows:,} rows", "s"), contender.name, copy)
                with contender.tampered() as faults:
                    self._checkpoint()
                    verify = contender.verify(faults)
                self.results.add(Figure("  verify, finding three faults", "s"), contender.name, verify)
                ratio = Sample(verify.value / copy.value)
                self.results.add(Figure("  verify to copy", "times"), contender.name, ratio)

    def nothing(self) -> None:
        with self._idle_twincommit() as twincommit:
            self.results.add(Figure("run --once, nothing to do", "s"), twincommit.name, twincommit.run_once())

    def idle(self) -> None:
        with self._idle_twincommit() as twincommit:
            figure = Figure("run, idle", "% of a core")
            self.results.add(figure, twincommit.name, twincommit.idle(self._steady_seconds()))

    def latency(self) -> None:
        # A source each, or the second contender would begin with the first one's load as a backlog.
        for name in _in_postgres(self._names()):
            with self._replicas(workloads.fill_for_transfers, [name]) as ([contender], directory):
                self._copy_untimed([contender])
                self._checkpoint()
                with contender.streaming():
                    delays, rate = latency.measure(
                        self.source,
                        self.target,
                        name,
                        statement=f"SELECT {workloads.transfer_call(self.scale)}",
                        seconds=self._steady_seconds(),
                        directory=directory,
                    )
                contender.catch_up(self._mark())
            percentiles = statistics.quantiles(delays, n=100, method="inclusive")
            for rank in (50, 99):
                figure = Figure(f"Commit to visible, p{rank}", "ms")
                self.results.add(figure, name, Sample(1000 * percentiles[rank - 1]))
            self.results.add(Figure("  under a load of", "tps", is_cost=False), name, Sample(rate))

    def _backlog(self, backlog: workloads.Backlog, title: str) -> None:
        with self._replicas(backlog.fill, self._names()) as (contenders, _):
            self._copy_untimed(contenders)
            with self.source.connect(SOURCE_DATABASE) as connection:
                backlog.write(connection, self.scale)
            mark = self._mark()
            for contender in contenders:
                self._checkpoint()
                self.results.add(Figure(title, "s"), contender.name, contender.catch_up(mark))

    def _names(self) -> list[str]:
        first = self.round % len(self.contenders)
        return [*self.contenders[first:], *self.contenders[:first]]

    def _lakes(self) -> list[str]:
        return [name for name in self._names() if name in LAKES]

    def _steady_seconds(self) -> int:
        return workloads.scaled(STEADY_SECONDS, self.scale)

    @contextmanager
    def _idle_twincommit(self) -> Iterator[TwinCommit]:
        with self._replicas(workloads.fill_for_transfers, [TwinCommit.name]) as ([twincommit], _):
            assert isinstance(twincommit, TwinCommit)
            self._copy_untimed([twincommit])
            twincommit.run_once()  # passes over the log that the set-up wrote
            self._checkpoint()
            yield twincommit

    @contextmanager
    def _replicas(
        self, fill: workloads.Writer, names: Sequence[str], *, marks: bool = True
    ) -> Iterator[tuple[list[Contender], Path]]:
        """A filled source, contenders with empty targets, and a scratch folder. Compares at the end."""
        schema = workloads.SCHEMA + (workloads.MARKS if marks else "")
        self.source.create_database(SOURCE_DATABASE)
        with self.source.connect(SOURCE_DATABASE) as connection:
            connection.execute(schema)
            fill(connection, self.scale)
            connection.execute("VACUUM (FREEZE, ANALYZE)")
        databases = _in_postgres(names)
        for name in databases:
            self.target.create_database(name)

        with tempfile.TemporaryDirectory(prefix="twincommit-bench-") as directory:
            contenders = [self._contender(name, schema, Path(directory)) for name in names]
            yield contenders, Path(directory)
            self._compare_and_remove(contenders)

        for server, database in [
            (self.source, SOURCE_DATABASE),
            *((self.target, name) for name in databases),
        ]:
            with server.connect() as connection:
                connection.execute(f"DROP DATABASE {database} WITH (FORCE)")

    def _compare_and_remove(self, contenders: Sequence[Contender]) -> None:
        self._wait_for_readers_to_leave()
        for contender in contenders:
            if found := contender.differences():
                raise Failure(f"the target of {contender.name} is wrong:\n" + "\n".join(found))
            contender.remove()

    def _contender(self, name: str, schema: str, directory: Path) -> Contender:
        if name == BuiltIn.name:
            return BuiltIn(self.source, self.target, schema)
        if name in LAKES:
            return Lake(name, self.source, directory, self.settings)
        return TwinCommit(self.source, self.target, directory, self.settings)

    def _copy_untimed(self, contenders: Sequence[Contender]) -> None:
        for contender in contenders:
            contender.copy()
        for name in _in_postgres([contender.name for contender in contenders]):
            with self.target.connect(name) as connection:
                connection.execute("VACUUM (FREEZE, ANALYZE)")

    def _mark(self) -> int:
        """Commits a mark, and with it flushes all the log before it."""
        with self.source.connect(SOURCE_DATABASE) as connection:
            return int(scalar(connection, "INSERT INTO marks SELECT count(*) FROM marks RETURNING id"))

    def _wait_for_readers_to_leave(self) -> None:
        with self.source.connect() as connection:
            wait_until(
                lambda: scalar(connection, "SELECT count(*) = 0 FROM pg_replication_slots WHERE active"),
                "the source's slots to be released",
            )

    def _checkpoint(self) -> None:
        self._wait_for_readers_to_leave()
        for server in (self.source, self.target):
            with server.connect() as connection:
                connection.execute("CHECKPOINT")


MEASUREMENTS = {
    "copy": Runner.copy,
    "small": Runner.small,
    "bulk": Runner.bulk,
    "commit": Runner.commit,
    "aging": Runner.aging,
    "verify": Runner.verify,
    "nothing": Runner.nothing,
    "idle": Runner.idle,
    "latency": Runner.latency,
}
ONLY_FOR = {
    **{name: list(LAKES) for name in ("commit", "aging")},
    **{name: [TwinCommit.name] for name in ("nothing", "idle", "latency")},
}
