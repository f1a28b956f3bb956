"""Sets up each measurement so that all contenders meet the same conditions.

They share a source database and a target server, and run one at a time, in another order each round.
Autovacuum is off: every database is vacuumed before the clock starts, and both servers are checkpointed.
No figure is kept unless the target equals the source afterwards.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tools.bench.contender import SOURCE_DATABASE, Backlog, Conditions, Contender, Site, scalar
from tools.bench.ours import Lake, Postgres
from tools.bench.peers.bare import BareRead
from tools.bench.peers.builtin import BuiltIn
from tools.bench.peers.debezium import Debezium
from tools.bench.peers.merge import Merge
from tools.bench.peers.pgcopydb import PgCopyDb
from tools.bench.report import number
from tools.bench.results import Figure, Results, Sample
from tools.bench.usage import server_cpu_seconds
from tools.bench.workloads import MARKS, Workload, scaled
from tools.replicator import Failure, wait_until
from tools.servers import Connection, Server

SERVER_SETTINGS = {
    "shared_buffers": "2GB",
    "min_wal_size": "4GB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "fsync": "on",
    "autovacuum": "off",
    "max_locks_per_transaction": "1024",  # for making thousands of tables at once
    "wal_retrieve_retry_interval": "10ms",  # the least time between two starts of a built-in worker
}
LAKES = ("delta", "iceberg2", "iceberg3")
MIRRORS = ("postgres", *LAKES)
PEER_KINDS = {kind.name: kind for kind in (BuiltIn, PgCopyDb, Debezium, Merge, BareRead)}
_CONTENDERS: dict[str, Callable[[Site], Contender]] = {
    "postgres": partial(Postgres, "postgres"),
    **{name: partial(Lake, name) for name in (*LAKES, "parquet")},
    **PEER_KINDS,
}
_USUAL = Conditions()


def warm_up(target: Server, scale: float) -> None:
    """Makes the target touch its buffers and create log files, or whoever goes first would pay for it."""
    with target.connect() as connection:
        rows = scaled(1_000_000, min(scale, 1))
        connection.execute(f"CREATE TABLE warm AS SELECT repeat('x', 900) FROM generate_series(1, {rows})")
        connection.execute("DROP TABLE warm")


def _changes_so_far(source: Connection) -> int:
    source.execute("SELECT pg_stat_force_next_flush()")
    return int(scalar(source, "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables"))


@dataclass(frozen=True)
class Runner:
    """One round of one measurement."""

    source: Server
    target: Server
    scale: float
    sizes: Sequence[int]
    settings: Mapping[str, str]
    names: Sequence[str]  # of the contenders, in their order for this round
    # It outlasts the rounds: for a while after many files are removed, ext4 is slow to make new ones.
    scratch: Path
    results: Results = field(default_factory=Results)

    def one_by_one(self) -> list["Runner"]:
        """For contenders that cannot share a source."""
        return [replace(self, names=[name]) for name in self.names]

    @contextmanager
    def replicas(
        self, workload: Workload, conditions: Conditions = _USUAL, *, marks: bool = True
    ) -> Iterator[tuple[list[Contender], Site]]:
        """A filled source, and contenders with empty targets. Compares at the end."""
        extra = MARKS if marks else ""
        self.source.create_database(SOURCE_DATABASE)
        with self.source.connect(SOURCE_DATABASE) as connection:
            connection.execute(workload.schema + extra)
            connection.execute(workload.fill)
            connection.execute("VACUUM (FREEZE, ANALYZE)")
            _changes_so_far(connection)  # or the fill's could be counted late

        with ExitStack() as resources:
            site = Site(
                self.source,
                self.target,
                (workload.target_schema or workload.schema) + extra,
                replace(conditions, settings={**conditions.settings, **self.settings}),
                Path(tempfile.mkdtemp(dir=self.scratch)),
                resources,
            )
            contenders = [_CONTENDERS[name](site) for name in self.names]
            yield contenders, site
            self.compare_and_remove(contenders)

        for server, databases in [(self.source, [SOURCE_DATABASE]), (self.target, site.databases)]:
            with server.connect() as connection:
                for database in databases:
                    connection.execute(f"DROP DATABASE {database} WITH (FORCE)")

    @contextmanager
    def copied(
        self, workload: Workload, conditions: Conditions = _USUAL, *, marks: bool = True
    ) -> Iterator[tuple[list[Contender], Site]]:
        """As `replicas`, after their first copies."""
        with self.replicas(workload, conditions, marks=marks) as (contenders, site):
            for contender in contenders:
                contender.prepare()
            site.vacuum_targets()
            yield contenders, site

    def compare_and_remove(self, contenders: Sequence[Contender]) -> None:
        self._wait_for_readers_to_leave()
        for contender in contenders:
            if found := contender.differences():
                raise Failure(f"the result of {contender.name} is wrong:\n" + "\n".join(found))
            contender.remove()

    def write_backlog(self, statements: Sequence[str]) -> Backlog:
        with self.source.connect(SOURCE_DATABASE) as connection:
            before = _changes_so_far(connection)
            connection.execute("SET synchronous_commit = off")
            for statement in statements:
                connection.execute(statement)
            connection.execute("RESET synchronous_commit")  # so the mark flushes all the log before it
            mark = scalar(connection, "INSERT INTO marks SELECT count(*) FROM marks RETURNING id")
            return Backlog(mark, _changes_so_far(connection) - before)

    def time_backlog(
        self, figure: Figure, contenders: Sequence[Contender], statements: Sequence[str]
    ) -> None:
        backlog = self.write_backlog(statements)
        for contender in contenders:
            self.time(figure, contender.name, partial(contender.catch_up, backlog))

    def time(self, figure: Figure, name: str, work: Callable[[], Sample]) -> Sample:
        """Records the sample of `work`, with the CPU that the servers used meanwhile."""
        self.checkpoint()
        source, target = server_cpu_seconds(self.source), server_cpu_seconds(self.target)
        sample = replace(
            work(),
            source_cpu_seconds=server_cpu_seconds(self.source) - source,
            target_cpu_seconds=server_cpu_seconds(self.target) - target,
        )
        self.record(figure, name, sample)
        return sample

    def record(self, figure: Figure, name: str, sample: Sample) -> None:
        self.results.add(figure, name, sample)
        size = f", at {figure.size}x" if figure.size else ""
        print(f"  {name:<9}  {figure.title}{size}: {number(sample.value)} {figure.unit}", file=sys.stderr)

    def checkpoint(self) -> None:
        self._wait_for_readers_to_leave()
        for server in (self.source, self.target):
            with server.connect() as connection:
                connection.execute("CHECKPOINT")

    def _wait_for_readers_to_leave(self) -> None:
        with self.source.connect() as connection:
            wait_until(
                lambda: scalar(connection, "SELECT count(*) = 0 FROM pg_replication_slots WHERE active"),
                "the source's slots to be released",
            )


@dataclass(frozen=True)
class Measurement:
    run: Callable[[Runner], None]
    targets: Sequence[str]
    peers: Sequence[str] = ()
    left_out: Sequence[str] = ()  # targets that are timed only when they are asked for
