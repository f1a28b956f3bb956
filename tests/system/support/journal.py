"""The row changes that a source committed, as their author noted them, held against a change log."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from tests.system.support.lake_content import LOG_COLUMNS, RESCUED, Row


class Effect(StrEnum):
    """An update is the first two, since a log may show it as a delete and an insert."""

    LEAVES = "leaves"
    ARRIVES = "arrives"
    TRUNCATES = "truncates"


_EFFECTS = {
    "insert": [Effect.ARRIVES],
    "update": [Effect.LEAVES, Effect.ARRIVES],
    "delete": [Effect.LEAVES],
    "truncate": [Effect.TRUNCATES],
}


@dataclass(frozen=True)
class Change:
    txn: int
    effect: Effect
    id: int | None = None  # a value that tells the row from others
    is_promised: bool = True  # else a log may lack it, as when its partition came or went before it was read


def _texts(row: Row) -> set[str]:
    """After DDL, a value may be under any name, and an integer in a column of fractions."""
    values = [value for name, value in row.items() if name not in (*LOG_COLUMNS, RESCUED)]
    values += json.loads(row.get(RESCUED) or "{}").values()
    return {re.sub(r"\.0+$", "", str(value)) for value in values}


def faults_in(log: Iterable[Row], changes: Collection[Change], *, is_partitioned: bool) -> list[str]:
    """One line for each change that is lost, doubled or out of order. The changes are one session's.

    A partitioned table's log also has rows for partitions that come and go, so less can be said of it.
    """
    rows = [row for row in log if row["_tc_txn"] is not None]
    logged: dict[tuple[int, Effect], list[set[str]]] = {}
    for row in rows:
        for effect in _EFFECTS[row["_tc_op"]]:
            logged.setdefault((int(row["_tc_txn"]), effect), []).append(_texts(row))

    faults = []
    promised = [change for change in changes if change.is_promised]
    for change, count in Counter(promised).items():
        found = logged.get((change.txn, change.effect), [])
        if sum(change.id is None or str(change.id) in texts for texts in found) < count:
            faults.append(f"lost: in transaction {change.txn}, row {change.id} {change.effect}")

    least = Counter((change.txn, change.effect) for change in promised)
    most = Counter((change.txn, change.effect) for change in changes)
    for txn, effect in sorted(least.keys() | logged.keys()):
        count = len(logged.get((txn, effect), []))
        may_be_upkeep = is_partitioned and (effect is not Effect.ARRIVES or not most[txn, effect])
        if count < least[txn, effect]:
            faults.append(f"lost: transaction {txn} {effect} {count} times, not {least[txn, effect]}")
        elif count > most[txn, effect] and not may_be_upkeep:
            faults.append(f"doubled: transaction {txn} {effect} {count} times, not {most[txn, effect]}")

    order = [int(row["_tc_txn"]) for row in rows]
    if not is_partitioned and order != sorted(order):
        faults.append(f"out of order: the transactions are {list(dict.fromkeys(order))}")
    return faults
