"""Pipelines over disjoint tables share a target, and each has a standby of its own."""

import signal
import time
from collections import Counter
from dataclasses import dataclass

from tests.system.support.bank import audit, open_bank, transfers
from tests.system.support.database import Database
from tests.system.support.instance import Instance, tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.pipeline import AnyPipeline
from tests.system.support.waiting import wait_until
from tools.servers import free_port

TAKEOVER_SECONDS = 60

# A change that is applied twice shows in the ledger, which has no key, and in any table of a log.
SHARES = [
    (signal.SIGKILL, Kind.MERGE, ["public.ledger"]),
    (signal.SIGSTOP, Kind.APPEND, ["public.transfer", "public.turnover"]),
    (None, Kind.MERGE, ["public.account"]),
]


@dataclass
class Pair:
    pipeline: AnyPipeline
    fault: signal.Signals | None
    active: Instance
    standby: Instance

    def wait_for_roles(self) -> None:
        """Both start at once, as pods do, so either may win."""
        wait_until(lambda: self.active.is_streaming() or self.standby.is_streaming(), "one streams", 120)
        if self.standby.is_streaming():
            self.active, self.standby = self.standby, self.active
        self.standby.wait_state("standby")


def wait_for_progress(source: Database, instances: list[Instance], seconds: float) -> None:
    """Returns once each has committed changes that the source had not made at the call."""
    deadline = time.monotonic() + seconds
    latest = "select coalesce(max(id), 0) from transfer"
    made = source.value(latest)
    wait_until(lambda: source.value(latest) > made + 20, "new transfers are made")
    goal = source.value("select pg_current_wal_flush_lsn()::text")

    def arrived(instance: Instance) -> bool:
        status = instance.status()
        position = status["position"] if status["state"] == "running" else None
        return bool(position) and source.value(f"select '{position}'::pg_lsn >= '{goal}'")

    wait_until(lambda: all(map(arrived, instances)), "all go on", deadline - time.monotonic(), pause=0.3)


def test_three_pipelines_fill_each_target_through_a_kill_and_a_freeze(lab: Lab) -> None:
    source, target = lab.source(), lab.target()
    open_bank(source)
    lakes = [lab.lake(kind, source) for _, kind, _ in SHARES]
    pairs = []
    with transfers(source):
        for lake, (fault, _, tables) in zip(lakes, SHARES, strict=True):
            lake.readers.pop("Spark", None)  # it is too slow to poll with
            lake.root = lakes[0].root
            lake.settings |= {"root": str(lake.root), "commit_interval": "1s"}
            for pipeline in (lake, lab.pipeline(source, target)):
                pipeline.config["source"]["tables"] = tables
                pipeline.config["snapshot"] = {"workers": 1}
                pairs.append(Pair(pipeline, fault, pipeline.start(), pipeline.start(port=free_port())))
        for pair in pairs:
            pair.wait_for_roles()
        wait_for_progress(source, [pair.active for pair in pairs], 60)

        for pair in pairs:
            if pair.fault:
                pair.active.process.send_signal(pair.fault)
        writers = [pair.standby if pair.fault else pair.active for pair in pairs]
        wait_for_progress(source, writers, TAKEOVER_SECONDS)

        woken = [pair.active for pair in pairs if pair.fault is signal.SIGSTOP]
        for instance in woken:
            instance.process.send_signal(signal.SIGCONT)
        for instance in woken:
            instance.wait_state("standby")
        wait_for_progress(source, writers, 60)

    for pair, writer in zip(pairs, writers, strict=True):
        tables = pair.pipeline.config["source"]["tables"]
        wait_until(lambda pair=pair, tables=tables: not pair.pipeline.differences(tables), f"{tables} agree")
        copies = {name: table["copies"] for name, table in tables_of(writer.status()).items()}
        assert copies == dict.fromkeys(tables, 1)
    audit(target)
    logged = Counter(row["id"] for row in lakes[1].rows("transfer") if row["_tc_op"] != "truncate")
    assert logged == Counter(source.column("select id from transfer"))
