"""The replicators behind one interface. None does any work between calls."""

import json
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tools.bench import faults
from tools.lake import mirror_differences, table_folder
from tools.replicator import Failure, Pipeline, local_target, postgres_target, wait_until
from tools.servers import Connection, Server, differences

SOURCE_DATABASE = "shop"
IDLE_SETTLING_SECONDS = 2
LAKES = {
    "delta": {"target.format": "delta"},
    "iceberg2": {"target.format": "iceberg", "target.format_version": "2"},
    "iceberg3": {"target.format": "iceberg", "target.format_version": "3"},
}


@dataclass(frozen=True)
class Sample:
    """One measurement, with what the twincommit process used meanwhile where that is known."""

    value: float
    cpu_seconds: float | None = None
    peak_bytes: int | None = None


class Contender(Protocol):
    name: str  # also the name of its database on the target server, if it writes to one

    def copy(self) -> Sample:
        """Makes the first copy. Returns the seconds it took."""

    def catch_up(self, mark: int) -> Sample:
        """Applies the backlog, which ends with this mark. Returns the seconds it took."""

    def streaming(self) -> AbstractContextManager[object]:
        """Follows the source for the length of the block."""

    def differences(self) -> list[str]:
        """One line for each table that differs from the source's."""

    def remove(self) -> None:
        """Removes what it made on the source."""


def scalar(connection: Connection, query: str) -> Any:
    return connection.execute(query).fetchall()[0][0]


def _peak_bytes(pid: int) -> int:
    """The most memory that the process has had resident, or 0 once it has ended."""
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0


def _cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


class _Ours:
    """TwinCommit, whatever its target."""

    name: str

    def __init__(self, source: Server, directory: Path, settings: Mapping[str, str]) -> None:
        self._source_url = source.url(SOURCE_DATABASE)
        self._pipeline = Pipeline(
            directory / self.name, self._source_url, {"pipeline": self.name, **settings}
        )

    def copy(self) -> Sample:
        return self.run_once()

    def catch_up(self, mark: int) -> Sample:
        return self.run_once()

    @contextmanager
    def streaming(self) -> Iterator[int]:
        with self._pipeline.start("run") as process:
            self._pipeline.wait_until_streaming(process)
            yield process.pid
            self._pipeline.stop(process)

    def remove(self) -> None:
        self._pipeline.run("drop", "--yes")

    def run_once(self) -> Sample:
        sample, exit_status = self._timed("run", "--once")
        self._pipeline.require_success(exit_status)
        return sample

    def verify(self, planted: faults.Faults) -> Sample:
        """Requires that it reports these faults and no others."""
        sample, exit_status = self._timed("verify", "--json")
        output = self._pipeline.output()
        report = re.search(r'\{\s*"equal"', output)
        if exit_status != 1 or not report:
            raise Failure(f"verify should report faults, but ended with {exit_status}:\n{output[-4000:]}")
        planted.require_reported(json.JSONDecoder().raw_decode(output, report.start())[0])
        return sample

    def _timed(self, *arguments: str) -> tuple[Sample, int]:
        """Times the whole process, start-up included."""
        # wait4's peak would count this interpreter's memory, which the child has until it calls exec.
        peaks = [0]
        ended = threading.Event()

        def watch_memory(pid: int) -> None:
            while not ended.wait(0.01):
                peaks.append(_peak_bytes(pid))

        started = time.monotonic()
        with self._pipeline.start(*arguments) as process:
            threading.Thread(target=watch_memory, args=[process.pid]).start()
            try:
                _, status, usage = os.wait4(process.pid, 0)
                seconds = time.monotonic() - started
            finally:
                ended.set()
            process.returncode = os.waitstatus_to_exitcode(status)
        return Sample(seconds, usage.ru_utime + usage.ru_stime, max(peaks) or None), process.returncode

    def idle(self, seconds: float) -> Sample:
        """The percentage of one core that `run` uses while nothing is written."""
        with self.streaming() as pid:
            time.sleep(IDLE_SETTLING_SECONDS)
            before = _cpu_seconds(pid)
            time.sleep(seconds)
            used = _cpu_seconds(pid) - before
            return Sample(100 * used / seconds, used, _peak_bytes(pid))


class TwinCommit(_Ours):
    name = "twincommit"

    def __init__(self, source: Server, target: Server, directory: Path, settings: Mapping[str, str]) -> None:
        self._target_url = target.url(self.name)
        super().__init__(source, directory, {**postgres_target(self._target_url), **settings})

    def differences(self) -> list[str]:
        return differences(self._source_url, self._target_url)

    def tampered(self) -> AbstractContextManager[faults.Faults]:
        return faults.in_postgres(self._target_url)


class Lake(_Ours):
    """TwinCommit, mirroring into tables on local disk. `name` is one of LAKES."""

    def __init__(self, name: str, source: Server, directory: Path, settings: Mapping[str, str]) -> None:
        self.name = name
        self.root = directory / f"{name}-tables"
        self.root.mkdir()
        super().__init__(source, directory, {**local_target(self.root), **LAKES[name], **settings})

    def differences(self) -> list[str]:
        return mirror_differences(self._source_url, self.root)

    def tampered(self) -> AbstractContextManager[faults.Faults]:
        return faults.in_lake(table_folder(self.root, "public", "accounts"))

    def transactions(self) -> float:
        """How many the running process has committed."""
        return self._pipeline.metric("transactions_total")

    def maintain(self) -> None:
        self._pipeline.run("maintain")


class BuiltIn:
    """PostgreSQL's logical replication, binary and with parallel streaming, into tables made beforehand.

    Its clock runs from the start of its apply worker, so creating the tables and the slot and waiting for the
    launcher cost it nothing. A copy ends when the rows are committed, before the hand-over between workers.
    """

    name = "builtin"

    def __init__(self, source: Server, target: Server, schema: str) -> None:
        self._source = source
        self._target = target
        with source.connect(SOURCE_DATABASE) as connection:
            connection.execute("CREATE PUBLICATION builtin FOR TABLES IN SCHEMA public")
        with target.connect(self.name) as connection:
            connection.execute(schema)
            connection.execute(
                f"CREATE SUBSCRIPTION builtin CONNECTION '{source.url(SOURCE_DATABASE)}' PUBLICATION builtin"
                " WITH (enabled = false, binary = true, streaming = parallel, disable_on_error = true)"
            )

    def copy(self) -> Sample:
        states = "SELECT bool_and(srsubstate IN ({})) FROM pg_subscription_rel"
        with self.streaming() as (connection, started):
            self._wait_for(connection, states.format("'f', 's', 'r'"))
            seconds = time.time() - started
            self._wait_for(connection, states.format("'r'"))
        return Sample(seconds)

    def catch_up(self, mark: int) -> Sample:
        with self.streaming() as (connection, started):
            self._wait_for(connection, f"EXISTS (SELECT FROM marks WHERE id = {mark})")
            return Sample(time.time() - started)

    @contextmanager
    def streaming(self) -> Iterator[tuple[Connection, float]]:
        """Gives a connection to the target, and the time of day at which the apply worker started."""
        worker_start = """
            SELECT extract(epoch FROM min(backend_start))
            FROM pg_stat_subscription JOIN pg_stat_activity USING (pid) WHERE worker_type = 'apply'
        """
        with self._target.connect(self.name) as connection:
            connection.execute("ALTER SUBSCRIPTION builtin ENABLE")
            self._wait_for(connection, f"({worker_start}) IS NOT NULL")
            yield connection, float(scalar(connection, worker_start))
            connection.execute("ALTER SUBSCRIPTION builtin DISABLE")
            wait_until(
                lambda: scalar(connection, "SELECT count(pid) = 0 FROM pg_stat_subscription"),
                "the built-in replication to stop",
            )

    def differences(self) -> list[str]:
        return differences(self._source.url(SOURCE_DATABASE), self._target.url(self.name))

    def remove(self) -> None:
        with self._target.connect(self.name) as connection:
            connection.execute("DROP SUBSCRIPTION builtin")

    def _wait_for(self, connection: Connection, condition: str) -> None:
        query = f"SELECT ({condition}), subenabled FROM pg_subscription WHERE subname = 'builtin'"

        def holds() -> bool:
            [(done, enabled)] = connection.execute(query)
            if not enabled:
                raise Failure(f"the built-in replication failed:\n{self._target.log()[-2000:]}")
            return bool(done)

        wait_until(holds, "the built-in replication", every_seconds=0.01, timeout_seconds=3600)
