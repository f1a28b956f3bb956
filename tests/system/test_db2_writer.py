"""The tests' Db2 log writer makes the bytes that real servers made, and every form of record."""

from decimal import Decimal

import pytest

from tests.system.support.db2 import corpus, records, rows, values
from tests.system.support.db2.database import Database
from tests.system.support.db2.log import PREFIX_BYTES, Log, Lri
from tests.system.support.db2.records import Records
from tests.system.support.db2.tables import Place, TableId
from tests.system.support.db2.workload import Workload, create_tables
from tests.system.support.instance import Json


def entry_of(facts: Json, image: bytes, lso: int = 0) -> bytes:
    header, dms = facts["log_header"], facts["dms"]
    rid = bytes.fromhex(dms["rid_hex"])
    place = Place(TableId(dms["tbspaceid"], dms["tableid"]), int.from_bytes(rid[2:], "little") << 8 | rid[0])
    record = Records("little", dms["free_space"], dms["page_offset"]).insert(place, image)
    log = Log("little", Lri(header["lfs"], header["lsn"]), lso)
    log.write(record.type, bytes.fromhex(header["tid_hex"]), record.body, header["previous_lso"])
    return log.entries[0].data


def test_the_real_entry_is_written_from_its_values() -> None:
    facts = corpus.facts(corpus.ENTRY)
    image = rows.standard("little", corpus.columns(corpus.ENTRY), facts["values"], {})
    assert entry_of(facts, image, facts["prefix"]["lri_type2"][2]) == corpus.data(corpus.ENTRY)


def test_the_start_of_the_cut_record_is_written_from_its_lengths() -> None:
    facts, columns = corpus.facts(corpus.CUT_RECORD), corpus.columns(corpus.CUT_RECORD)
    lengths = iter(facts["varchar_lengths_of_the_published_insert"])
    row = [bytes(next(lengths) if column.type.is_varying else column.type.width) for column in columns]
    entry = entry_of(facts, rows.standard("little", columns, row, {}))
    assert entry[PREFIX_BYTES:].startswith(corpus.data(corpus.CUT_RECORD))


def test_the_real_row_images_are_written_from_their_values() -> None:
    real, columns = corpus.facts(corpus.ROW_IMAGES)["rows"], corpus.columns(corpus.ROW_IMAGES)
    images = [rows.standard("little", columns, row["values"], {}) for row in real]
    assert [(len(image), image[8:].hex()) for image in images] == [
        (row["row_length"], row["hex"]) for row in real
    ]


@pytest.mark.parametrize(
    ("number", "encoded"),
    [
        ("-7.50", "a2300000000003d0"),
        ("9999999999999999E369", "77fcff3fcff3fcff"),
        ("1234567890123456", "263934b9c1e28e56"),
        ("-Infinity", "f800000000000000"),
        ("-7.50", "a20780000000000000000000000003d0"),
    ],
)
def test_decfloat_is_densely_packed_as_in_ieee_754(number: str, encoded: str) -> None:
    of = values.DECFLOAT16 if len(encoded) == 16 else values.DECFLOAT34
    assert of.encode(Decimal(number), "big").hex() == encoded


def test_the_workload_writes_every_form_of_record() -> None:
    database = Database()
    Workload(database, create_tables(database)).run(2500)
    kinds, functions = set(), set()
    for _, data in database.log.entries:
        kind = data[PREFIX_BYTES + 4]
        kinds.add(kind)
        functions.add(tuple(data[PREFIX_BYTES + (64 if kind == records.COMPENSATION else 40) :][:2]))
    ends = {*records.COMMITS, records.UNTIMED_COMMIT, *records.ABORTS, *records.PREPARES}
    assert kinds > ends | {records.SUBTRANSACTION, records.REDO_ONLY, records.INFORMATION}
    assert functions > {(1, function) for function in (110, 111, 112, 131, *range(161, 169), 211, 212)}
    assert functions > {(5, records.LOB_DATA), (5, records.LOB_DELETED), (5, records.LOB_KEPT), (15, 114)}
