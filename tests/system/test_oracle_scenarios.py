"""SQL that ran on real servers, whose redo was not kept: the model logs it under the real dictionary."""

import json
import lzma
import struct
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest

from tests.system.support.instance import Json
from tests.system.support.oracle import corpus
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.framing import V23, Format
from tests.system.support.oracle.replica import Archive
from tests.system.support.oracle.script import Session
from tests.system.support.oracle.tables import Table, Values
from tests.system.support.oracle.values import (
    BINARY_DOUBLE,
    BINARY_FLOAT,
    BOOLEAN,
    DATE,
    NUMBER,
    Type,
    timestamp,
)

LOGMINER_IS_INCOMPLETE = ["boolean-type", "lob-operations"]


def comparable(of: Type, value: Any) -> Any:
    if value is None:
        return None
    if of.id in (NUMBER.id, BOOLEAN.id):
        return Decimal(value)
    if of.id in (BINARY_FLOAT.id, BINARY_DOUBLE.id):
        return struct.pack("f" if of.id == BINARY_FLOAT.id else "d", float(value))
    return value.removeprefix("\\x")


def as_logminer_prints(of: Type, value: Any) -> Any:
    """A DATE loses its time."""
    if value is None or of.id not in (DATE.id, timestamp().id):
        return value
    whole, _, fraction = value.partition(".")
    fraction = f".{fraction.ljust(9, '0')[: of.scale]}" if fraction.strip("0") else ""
    layout = "%d-%b-%y" if of.id == DATE.id else f"%d-%b-%y %I.%M.%S{fraction} %p"
    return datetime.fromisoformat(whole).strftime(layout).upper()


def image(table: Table, values: Values | None, *, is_ours: bool = False) -> Values:
    types = {column.name: column.type for column in table.columns}
    return {
        name: comparable(types[name], as_logminer_prints(types[name], value) if is_ours else value)
        for name, value in (values or {}).items()
    }


def recorded(folder: Path) -> list[Json]:
    """In the form of LogMiner's results, and in the order of the commits."""
    if folder.name not in LOGMINER_IS_INCOMPLETE:
        lines = corpus.json_lines(folder / "expected-logminer.jsonl")
        ends = {line["xid"]: index for index, line in enumerate(lines)}
        return sorted(lines, key=lambda line: ends[line["xid"]])
    operations = {"c": "INSERT", "u": "UPDATE", "d": "DELETE"}
    return [
        change | change["schema"] | {"op": operations[change["op"]], "xid": line["xid"]}
        for line in corpus.json_lines(folder / "expected-olr.jsonl")
        for change in line["payload"]
        if change["op"] in operations
    ]


def firsts(transactions: list[Any]) -> list[int]:
    return [transactions.index(each) for each in transactions]


@pytest.mark.parametrize("name", corpus.names_in("no-redo"))
def test_a_scenario_gives_the_recorded_results(tmp_path: Path, name: str) -> None:
    folder, dictionary = corpus.folder("no-redo", name), tmp_path / "real.json"
    dictionary.write_bytes(lzma.decompress((folder / "dictionary.json.xz").read_bytes()))
    database = Database(tmp_path, Format(V23), threads=2, dictionary=json.loads(dictionary.read_bytes()))
    archive = Archive(database, dictionary)
    Session(database).run_scenario((folder / "scenario.sql").read_text())
    lines, expected = archive.changes(), recorded(folder)

    assert [(line["op"], line["table"]) for line in lines] == [
        (line["op"].lower(), f"{line['owner']}.{line['table']}") for line in expected
    ]
    assert firsts([line["txn"] for line in lines]) == firsts([line["xid"] for line in expected])
    for line, wanted in zip(lines, expected, strict=True):
        table = database.tables[wanted["table"]]
        before, after = (image(table, line[side], is_ours=True) for side in ("before", "after"))
        old, new = (image(table, wanted.get(side)) for side in ("before", "after"))
        if name in LOGMINER_IS_INCOMPLETE:  # the other reader leaves out NULLs, and much that did not change
            assert old.items() <= before.items() and new.items() <= after.items()
            assert line["op"] != "insert" or {
                key for key, value in after.items() if value is not None
            } == set(new)
        else:
            assert (before, after) == (old, {} if line["op"] == "delete" else old | new)
