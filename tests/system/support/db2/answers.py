"""Brings values from the model, `changes` and the targets to one form, and compares them."""

import re
import struct
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from tests.system.support.answers import assert_same_multiset, brief, with_rescued
from tests.system.support.db2.tables import Column, Values
from tests.system.support.db2.transaction import Commit
from tests.system.support.db2.values import Type
from tests.system.support.instance import Json


def _plain(of: Type, value: Any) -> Any:
    if value is None:
        return None
    if of.name in ("DATE", "TIME", "TIMESTAMP"):
        return re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", str(value).replace("T", " "))
    if of.name in ("DECIMAL", "DECFLOAT"):
        number = Decimal(str(value))
        return number if number.is_finite() else str(number)
    if of.name == "REAL":
        return struct.unpack("f", struct.pack("f", value))[0]
    if of.is_binary and isinstance(value, str):
        return bytes.fromhex(value.removeprefix("\\x"))
    return value


def plain(columns: Sequence[Column], row: Values) -> Values:
    types, values = {column.name: column.type for column in columns}, with_rescued(row)
    assert values.keys() <= types.keys()
    return {name: _plain(types[name], value) for name, value in values.items()}


def assert_same_rows(columns: Sequence[Column], actual: Iterable[Values], expected: Iterable[Values]) -> None:
    assert_same_multiset(*([plain(columns, row) for row in rows] for rows in (actual, expected)))


def assert_lists(lines: Sequence[Json], commits: Iterable[Commit], *, is_whole: bool = True) -> None:
    """Each value that is shown is right, and only one that was out of the old row may be left out."""
    expected = [(commit, change) for commit in commits for change in commit.changes]
    for index, (line, (commit, change)) in enumerate(zip(lines, expected, strict=False)):
        place = f"change {index}, {change.op} of {change.table} at {commit.lri}"
        heading = line["op"], line["table"], line["position"], line["txn"]
        assert heading == (change.op, change.table, str(commit.lri), commit.transaction), place
        if commit.seconds:
            assert datetime.fromisoformat(line["commit_ts"]) == datetime.fromtimestamp(commit.seconds, UTC)
        for side, truth in (("before", change.before), ("after", change.after)):
            assert (line[side] is None) == (truth is None), f"{side} of {place}"
            if truth is not None:
                shown, wanted = plain(change.columns, line[side]), plain(change.columns, truth)
                wrong = {name: value for name, value in shown.items() if value != wanted[name]}
                assert not wrong, f"{side} of {place}: {brief(wrong)}, not {brief(wanted, wrong)}"
                optional = {name for name in change.unlogged if truth[name] == (change.before or {})[name]}
                assert wanted.keys() - shown.keys() <= optional, f"{side} of {place}"
    assert len(lines) == len(expected) if is_whole else len(lines) <= len(expected)
