"""Compares rows that a target or `changes` gives with those of a model."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

type Values = dict[str, Any]


def with_rescued(row: Values) -> Values:
    """The source's columns. A rescued value takes the place of its column's."""
    rescued = row.get("_tc_rescued") or {}
    row = row | (json.loads(rescued) if isinstance(rescued, str) else rescued)
    return {name: value for name, value in row.items() if not name.startswith("_tc_")}


def brief(row: Values, names: Iterable[str] | None = None) -> dict[str, str]:
    return {name: repr(row[name])[:40] for name in sorted(row if names is None else names)[:30]}


def assert_same_multiset(actual: Iterable[Values], expected: Iterable[Values]) -> None:
    held, wanted = (Counter(frozenset(row.items()) for row in rows) for rows in (actual, expected))
    surplus, missing = ([brief(dict(row)) for row in rows][:2] for rows in (held - wanted, wanted - held))
    assert not surplus + missing, f"surplus: {surplus}\nmissing: {missing}"
