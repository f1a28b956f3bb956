"""The bank's books in a lake, where each table commits on its own."""

import random
import time
from itertools import pairwise

from tests.system.support.instance import Instance
from tests.system.support.lake import Lake
from tests.system.support.waiting import wait_until

BANK_TABLES = ("account", "ledger", "transfer", "turnover")
CONSTANT_MAINTENANCE = {"maintenance_interval": "50ms", "retain_snapshots": "1s"}


def wait_for_new_transfers(lake: Lake, instance: Instance) -> None:
    """Returns once the lake holds transfers that the source had not made at the call."""
    latest = "select coalesce(max(id), 0) from transfer"
    goal = lake.source.value(latest) + 20
    if lake.kind.is_iceberg or "retain_snapshots" in lake.settings:
        # Old versions go while the run goes on, so a slow reader might never finish: ask the run instead.
        wait_until(lambda: lake.source.value(latest) >= goal, "new transfers are made")
        _wait_for_position(lake, instance)
        return

    def arrived() -> bool:
        instance.assert_alive()
        try:
            return any((row["id"] or 0) >= goal for row in lake.rows("transfer"))
        except FileNotFoundError:  # a restart removes the files of an unfinished Parquet batch
            return False

    wait_until(arrived, "new transfers reach the lake", seconds=120, pause=0.2)


def _wait_for_position(lake: Lake, instance: Instance) -> None:
    goal = lake.source.value("select pg_current_wal_flush_lsn()::text")

    def reached() -> bool:
        position = instance.status()["position"]
        return bool(position) and lake.source.value(f"select '{position}'::pg_lsn >= '{goal}'")

    wait_until(reached, f"the run has committed up to {goal}", seconds=120, pause=0.1)


def kill_at_random(lake: Lake, kills: int) -> None:
    """The first third of the kills fall on the set-up and the first copy. Some take the disk's caches too."""

    def live_for(seconds: float) -> None:
        instance = lake.start()
        time.sleep(seconds)
        instance.assert_alive()
        instance.kill()
        if random.random() < 0.3:
            lake.wipe_spill_dir()

    early = kills // 3
    for kill in range(1, early + 1):
        live_for(random.uniform(0.2, 0.6) * kill / early)
    lake.stream().kill()
    for _ in range(kills - early):
        live_for(random.uniform(0.05, 1))
        if not lake.kind.is_log:
            balances = [row["balance"] for row in lake.rows("account")]
            assert (len(balances), sum(balances)) == (500, 0)
    last = lake.start()
    wait_for_new_transfers(lake, last)
    last.kill()


def assert_books_are_right(lake: Lake) -> None:
    """Catches up. A replay hides a doubled or lost update, so a log's running totals are checked too."""
    lake.sync()
    lake.assert_copied_once()
    if not lake.kind.is_log:
        return
    log = sorted(lake.rows("turnover"), key=lambda row: (row["_tc_lsn"], row["_tc_seq"]))
    # A kill can make the first copy start again after its commit. The later copy stands for what lay between.
    log = log[max(place for place, row in enumerate(log) if row["_tc_op"] == "truncate") :]
    for teller in lake.source.column("select teller from turnover"):
        totals = [row["amount"] for row in log if row["teller"] == teller]
        steps = {after - before for before, after in pairwise(totals)}
        assert steps
        assert steps <= {1, 2, 3}
