"""Redo that real servers wrote: two whole logs, and single records in logs that are made around them."""

import json
import struct
from pathlib import Path

import pytest

from tests.system.support.files import POSTGRES, FileReplica, lines_of, list_changes
from tests.system.support.instance import Json
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.oracle import corpus
from tests.system.support.oracle.answers import assert_same_rows, commit_scn
from tests.system.support.oracle.database import Database
from tests.system.support.oracle.framing import Format, Record
from tests.system.support.oracle.journal import Journal
from tests.system.support.oracle.replica import Archive, source_of
from tests.system.support.oracle.tables import Column, Segment, Values
from tests.system.support.oracle.values import NUMBER, raw, varchar2
from tests.system.support.oracle.vectors import Xid

WIDTH = 420  # more than any of the real tables has
COMPRESSED_WIDTH = 7  # such a row does not tell where it ends
# Their tables cannot be made up from what they hold.
OF_OTHER_TABLES = ["iot-update-10-30", "lob-marker-write", "lob-marker-write-big-endian"]
DIRECT_LOAD = "direct-load-table-block"


def real_source() -> Json:
    folder = corpus.folder("logs", "free23-insert")
    return source_of([folder / "*.dbf"], folder / "dictionary.json")


class RealReplica(FileReplica):
    def assert_holds(self, expected: dict[str, list[Values]]) -> None:
        columns = [Column("ID", NUMBER), Column("NAME", varchar2(100))]
        for table, rows in expected.items():
            inserted = [row for row in self.rows(table) if row.get("_tc_op") != "truncate"]
            assert_same_rows(columns, inserted, rows)


def test_the_real_logs_list_their_one_change(tmp_path: Path) -> None:
    outcome = list_changes(tmp_path, real_source())
    outcome.assert_done()
    [line] = lines_of(outcome)
    [mined] = corpus.json_lines(corpus.folder("logs", "free23-insert") / "expected-logminer.jsonl")
    assert (line["op"], line["table"]) == (mined["op"].lower(), f"{mined['owner']}.{mined['table']}")
    assert line["txn"] == int(Xid(*struct.unpack("<HHI", bytes.fromhex(mined["xid"]))))
    assert (line["before"], {name: str(value) for name, value in line["after"].items()}) == (
        None,
        mined["after"],
    )
    assert (commit_scn(line), line["commit_ts"]) == (2267708, "2026-03-07T01:44:40.000000Z")


@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE, Kind.ICEBERG2_MERGE, Kind.PARQUET])
def test_the_real_logs_reach_each_target_once(lab: Lab, target: str) -> None:
    replica = RealReplica(lab, target, real_source(), "OLR_TEST")
    replica.pipeline.command("check").assert_done()
    for _ in range(2):
        replica.sync({"TEST_CDC": [{"ID": 1, "NAME": "hello world"}]})
    assert [table["name"] for table in replica.pipeline.status()["tables"]] == ["OLR_TEST.TEST_CDC"]


def wrapped(
    directory: Path, form: Format, records: list[Record], block_of: int | None = None, width: int = WIDTH
) -> Archive:
    """One committed transaction. Each object that it changes is a table of RAW columns, named by position."""
    vectors = [vector for record in records for vector in corpus.parse_vectors(form, record.body)]
    undos = [vector.fields for vector in vectors if (vector.layer, vector.code) == (5, 1)]
    xid = Xid(*struct.unpack_from("<HHI", undos[0][0], 8)) if undos else Xid(7, 1, 99)
    objects = dict(struct.unpack_from("<II", fields[1]) for fields in undos if fields[1][16] == 11)
    scn, container = min(record.scn for record in records) - 2000, vectors[0].container
    database = Database(directory, form, container=container, scn=scn, is_untidy=False)
    database.container_uid = records[0].container_uid if container else 0
    columns = [Column(str(position), raw(2000)) for position in range(1, width + 1)]
    for number, data_object in (objects or {block_of or 99: block_of or 99}).items():
        database.ddl.create_table(f"T{number}", columns, segment=Segment(number, data_object))
    archive = Archive(database)
    journal = Journal(database.threads[1], xid, (container, database.container_uid), database.pick)
    if not any((each.layer, each.code) == (5, 2) and any(each.fields[0][4:8]) for each in vectors):
        journal.begin()
    for record in records:
        journal.thread.add_record(record)
    journal.end(database.clock.tick(), is_rollback=False)
    return archive


def in_hex(image: Values | None) -> Values:
    return {name: value and value.removeprefix("\\x") for name, value in (image or {}).items()}


@pytest.mark.parametrize("name", [name for name in corpus.names_in("records") if name != DIRECT_LOAD])
def test_real_records_give_their_changes(tmp_path: Path, name: str) -> None:
    form, records = corpus.single_records(name)
    expected = json.loads((corpus.folder("records", name) / "expected.json").read_text())
    parsed = [corpus.parse_record(form, data) for data in records]
    width = COMPRESSED_WIDTH if "compressed" in name else WIDTH
    lines = wrapped(tmp_path, form, parsed, expected.get("block", {}).get("object"), width).changes()
    changes = [] if name in OF_OTHER_TABLES else expected["changes"]
    assert [line["op"] for line in lines] == [change["op"].lower() for change in changes]
    for line, change in zip(lines, changes, strict=True):
        before, after = in_hex(line["before"]), in_hex(line["after"])
        assert any([*before.values(), *after.values()])
        if mined := change.get("logminer"):
            assert before == mined["where"]
            # A last piece that is written whole also tells that the columns past it are NULL.
            assert after == dict.fromkeys(after) | mined["where"] | mined["set"]
        assert change.get("some_before_values", {}).items() <= before.items()
        assert change.get("some_values", {}).items() <= after.items() | before.items()


def test_a_real_insert_has_its_values(tmp_path: Path) -> None:
    form, records = corpus.single_records("insert-single")
    record = corpus.parse_record(form, records[0])
    [insert] = [vector for vector in corpus.parse_vectors(form, record.body) if vector.layer == 11]
    [line] = wrapped(tmp_path, form, [record]).changes()
    fields = [field.hex() or None for field in insert.fields[2:]]
    assert list(in_hex(line["after"]).values()) == fields + [None] * (WIDTH - len(fields))


def test_a_real_direct_load_needs_its_transaction(tmp_path: Path) -> None:
    form, [data] = corpus.single_records(DIRECT_LOAD)
    block = json.loads((corpus.folder("records", DIRECT_LOAD) / "expected.json").read_text())["block"]
    record = corpus.parse_record(form, data)
    wrapped(tmp_path / "real", form, [record], block["object"]).list_all().assert_refused(
        f"T{block['object']}"
    )

    [vector] = corpus.parse_vectors(form, record.body)
    vector.fields[0] = vector.fields[0][:24] + form.pack("HHI", 7, 1, 99) + vector.fields[0][32:]
    record.body = vector.packed(form)
    lines = wrapped(tmp_path / "named", form, [record], block["object"]).changes()
    keys = [f"c1{number + 1:02x}" for number in range(1, block["rows"] + 1)]
    assert [(line["op"], in_hex(line["after"])["1"]) for line in lines] == [("insert", key) for key in keys]
