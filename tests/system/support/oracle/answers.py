"""Brings values from the model, `changes` and the targets to one form, and compares them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from tests.system.support.answers import assert_same_multiset, brief, with_rescued
from tests.system.support.instance import Json
from tests.system.support.oracle.tables import Column, Values
from tests.system.support.oracle.transaction import Change, Commit
from tests.system.support.oracle.values import BLOB, DATE, LONG_RAW, NUMBER, Type, raw, timestamp


def _plain(of: Type, value: Any) -> Any:
    if value is None:
        return None
    if of.id == NUMBER.id:
        return Decimal(str(value))
    if of.id in (DATE.id, timestamp().id) and isinstance(value, str):
        return datetime.fromisoformat(value)
    if of.id in (raw(1).id, LONG_RAW.id, BLOB.id) and isinstance(value, str):
        return bytes.fromhex(value.removeprefix("\\x"))
    return value


def plain(columns: Sequence[Column], row: Values) -> Values:
    types = {column.name: column.type for column in columns}
    return {name: _plain(types[name], value) for name, value in with_rescued(row).items()}


def multiset(columns: Sequence[Column], rows: Iterable[Values]) -> Counter[frozenset[tuple[str, Any]]]:
    return Counter(frozenset(plain(columns, row).items()) for row in rows)


def assert_same_rows(columns: Sequence[Column], actual: Iterable[Values], expected: Iterable[Values]) -> None:
    assert_same_multiset(*([plain(columns, row) for row in rows] for rows in (actual, expected)))


def commit_scn(line: Json) -> int:
    digits = str(line["position"])
    return int(digits[: len(digits) - len(digits.lstrip("0123456789"))])


def assert_lists(lines: Sequence[Json], commits: Iterable[Commit], *, is_whole: bool = True) -> None:
    """Each value that is shown is right, and each that the log must hold is shown."""
    expected = [(commit, change) for commit in commits for change in commit.changes]
    for index, (line, (commit, change)) in enumerate(zip(lines, expected, strict=False)):
        place = f"change {index}, {change.op} of {change.table} at {commit.scn}"
        time = commit.time.isoformat(timespec="microseconds") + "Z"
        heading = line["op"], line["table"], commit_scn(line), line["txn"], line["commit_ts"]
        assert heading == (change.op, change.table, commit.scn, int(commit.xid), time), place
        for side, truth in (("before", change.before), ("after", change.after)):
            assert (line[side] is None) == (truth is None), f"{side} of {place}"
            if truth is not None:
                shown, wanted = plain(change.columns, line[side]), plain(change.columns, truth)
                wrong = {name: value for name, value in shown.items() if value != wanted[name]}
                assert not wrong, f"{side} of {place}: {brief(wrong)}, not {brief(wanted, wrong)}"
                assert not _required(change, side) - set(shown), f"{side} of {place}"
    assert len(lines) == len(expected) if is_whole else len(lines) <= len(expected)


def _required(change: Change, side: str) -> set[str]:
    before, after = change.before or {}, change.after or {}
    names = set(change.logged if change.op == "update" else before | after)
    if side == "before":
        return names - {column.name for column in change.columns if column.type.is_lob}
    return names | {name for name, value in after.items() if value != before.get(name)}
