"""A record whose structure is damaged gives an error that says where, and no row that was not committed.

The log has no checksums. So damage cannot be seen that leaves a record well formed: other digits or letters
in a value, a string that ends early, another table's or transaction's id, or another function or type that
takes the same layout.
"""

import random
from decimal import Decimal

import pytest

from tests.system.support.db2 import corpus, records, values
from tests.system.support.db2.answers import assert_lists, plain
from tests.system.support.db2.log import PREFIX_BYTES, Entry, Lri
from tests.system.support.db2.tables import Column, TableId
from tests.system.support.db2.values import INTEGER, decimal, pack, varchar
from tests.system.support.db2.workload import TABLES
from tests.system.support.db2_live.shop import Shop
from tests.system.support.files import lines_of
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Outcome

COLUMNS = [
    Column("ID", INTEGER),
    Column("NAME", varchar(20)),
    Column("PRICE", decimal(5, 2)),
    Column("DAY", values.DATE),
    Column("BODY", values.CLOB),
]
VALUES = {"NAME": "name", "PRICE": Decimal("1.50"), "DAY": "2027-01-02", "BODY": "body"}
HEADER = PREFIX_BYTES
BODY = HEADER + 40
ROW = BODY + 20
FIXED = ROW + 8

# The offset in an insert's entry, and what is put there.
FRAMING = {
    "type of the identifier": (0, "Q", 7),
    "identifier in the prefix": (16, "Q", 1),
    "identifier in the header": (HEADER + 8, "Q", 1),
    "no length": (HEADER, "I", 0),
    "huge length": (HEADER, "I", 0xFFFFFFF0),
    "length that ends in the row": (HEADER, "I", 70),
    "unknown type": (HEADER + 4, "H", 0x33),
    "unknown component": (BODY, "B", 99),
}
STANDARD_ROW = {
    "unknown function": (BODY + 1, "B", 250),
    "update without a second row": (BODY + 1, "B", 163),
    "row at another offset": (BODY + 1, "B", 165),
    "unknown outer type": (ROW, "B", 0x21),
    "no row length": (ROW + 2, "H", 0),
    "row cut in its header": (ROW + 2, "H", 6),
    "row cut in its values": (ROW + 2, "H", 34),
    "huge row": (ROW + 2, "H", 0xFFF0),
    "unknown inner type": (ROW + 4, "B", 0x40),
    "standard row marked as compressed": (ROW + 4, "B", 2),
    "no fixed section": (ROW + 6, "H", 0),
    "fixed section that ends in a slot": (ROW + 6, "H", 7),
    "fixed section that ends after a slot": (ROW + 6, "H", 4),
    "longer fixed section": (ROW + 6, "H", 25),
    "value within the fixed section": (FIXED + 4, "H", 2),
    "value past the row": (FIXED + 4, "H", 0x7000),
    "value that runs into the next": (FIXED + 6, "H", 6),
    "huge value": (FIXED + 6, "H", 0xFFFF),
    "neither null nor present": (FIXED + 8, "B", 9),
    "no decimal digit": (FIXED + 9, "B", 0xAB),
    "no decimal sign": (FIXED + 11, "B", 0x01),
    "month 13": (FIXED + 15, "B", 0x13),
    "unknown LOB descriptor": (FIXED + 27, "B", 0x11),
}
COMPRESSED_ROW = {
    "too many columns": (ROW + 6, "H", 6),
    "too few columns": (ROW + 6, "H", 4),
    "offsets that go backwards": (FIXED + 4, "H", 1),
    "number of another width": (FIXED + 2, "H", 15),
    "unknown attribute": (FIXED + 2, "H", 0x8010),
    "last offset past the row": (FIXED + 10, "H", 0x7000),
    "last offset before the row's end": (FIXED + 10, "H", 33),
}


def insert_three(shop: Shop, **options: bool) -> int:
    """Returns the index of the entry of the second row, each in a transaction of its own."""
    table = shop.database.tables.get("ITEMS") or shop.ddl.create_table("ITEMS", COLUMNS, ["ID"], **options)
    for _ in range(3):
        with shop.database.begin() as transaction:
            transaction.insert(table, VALUES | {"ID": len(table.current)})
    return len(shop.database.log.entries) - 4


def listed_with(shop: Shop, index: int, offset: int, data: bytes) -> Outcome:
    log = shop.database.log
    whole = log.entries[index]
    log.overwrite(index, offset, data)
    outcome = shop.pipeline.command("changes")
    log.entries[index] = whole
    return outcome


@pytest.mark.parametrize(
    ("damages", "is_compressed"),
    [(FRAMING, False), (STANDARD_ROW, False), (COMPRESSED_ROW, True)],
    ids=["framing", "standard row", "compressed row"],
)
def test_damage_to_structure_is_found(
    lab: Lab, damages: dict[str, tuple[int, str, int]], is_compressed: bool
) -> None:
    shop = Shop(lab, tables=(), variety=0)
    index = insert_three(shop, has_value_compression=is_compressed)
    before, damaged = (str(entry.lri) for entry in shop.database.log.entries[index - 1 : index + 1])
    unnoticed = {}
    for name, (offset, layout, value) in damages.items():
        outcome = listed_with(shop, index, offset, pack("little", layout, value))
        is_placed = damaged in outcome.stderr or (damages is FRAMING and before in outcome.stderr)
        if outcome.code == 1 and is_placed and (damages is FRAMING or "APP.ITEMS" in outcome.stderr):
            outcome.assert_refused("resync")
            assert_lists(lines_of(outcome), shop.database.commits, is_whole=False)
        else:
            unnoticed[name] = outcome.code, outcome.stderr
    assert not unnoticed


def test_random_damage_never_crashes(lab: Lab, full: bool) -> None:
    shop, pick = Shop(lab, tables=TABLES), random.Random(1)
    shop.run(120)
    entries, codes = shop.database.log.entries, set()
    for _ in range(1500 if full else 20):
        index = pick.randrange(len(entries))
        offset = pick.randrange(HEADER, min(len(entries[index].data), FIXED + 40) - 1)
        outcome = listed_with(shop, index, offset, pick.choice([b"\0\0", b"\xff\xff", pick.randbytes(1)]))
        codes.add(outcome.code)
        if outcome.code:
            outcome.assert_refused("LRI")
    assert codes == {0, 1}


def test_a_damaged_row_stops_the_run_until_its_table_is_copied_again(lab: Lab) -> None:
    shop = Shop(lab, variety=0)
    insert_three(shop)
    shop.catch_up()
    for copies, damage in enumerate(("unknown function", "huge value"), 2):
        first = len(shop.database.tables["ITEMS"].current) + 1
        index, (offset, layout, value) = insert_three(shop), STANDARD_ROW[damage]
        shop.database.log.overwrite(index, offset, pack("little", layout, value))
        shop.run(30)
        for _ in range(2):
            shop.pipeline.once().assert_refused(str(shop.database.log.entries[index].lri), "resync APP.ITEMS")
        assert len(shop.rows("ITEMS")) <= first
        shop.pipeline.command("resync", "APP.ITEMS").assert_done()
        shop.catch_up()
        assert shop.copies() == {"ACCOUNTS": 1, "EVENTS": 1, "ITEMS": copies}


def test_a_record_of_unknown_type_stops_the_run_until_all_is_copied_again(lab: Lab) -> None:
    shop = Shop(lab)
    shop.catch_up()
    shop.database.keep_books(0x33)
    shop.run(30)
    shop.pipeline.once().assert_refused("0x33", "LRI", "resync --all")
    shop.pipeline.command("resync", "--all").assert_done()
    shop.catch_up()


def test_damage_to_a_table_that_is_not_chosen_is_passed_over(lab: Lab) -> None:
    shop = Shop(lab, variety=0)
    shop.source["exclude"] = ["APP.ITEMS"]
    shop.catch_up()
    shop.database.log.overwrite(insert_three(shop), BODY + 1, b"\xfa")
    shop.run(30)
    shop.sync({name: rows for name, rows in shop.committed().items() if name != "ITEMS"})


def test_a_row_that_could_not_be_decompressed_is_read_again(lab: Lab) -> None:
    shop = Shop(lab, tables=(), variety=0)
    insert_three(shop, has_row_compression=True)
    instance = shop.pipeline.stream()
    with shop.database.lock:
        index = insert_three(shop)
        shop.database.log.set_sqlcode(index, -956)
    instance.wait_logged("-956")
    shop.database.log.set_sqlcode(index, 0)
    shop.wait_equal(instance)
    shop.pipeline.assert_copied_once()


@pytest.mark.parametrize("harm", ["lost piece", "lost overflow row", "lost pointer"])
def test_a_change_that_lacks_a_record_leads_to_a_new_copy(lab: Lab, harm: str) -> None:
    shop = Shop(lab, tables=(), variety=0)
    insert_three(shop)
    shop.catch_up()
    table, entries = shop.database.tables["ITEMS"], shop.database.log.entries
    with shop.database.begin() as transaction:
        changed = {"BODY": "x" * 900} if harm == "lost piece" else {"NAME": "moved"}
        transaction.update(table, transaction.find(table, ID=1), changed, move="away" * ("NAME" in changed))
        del entries[-1 if harm == "lost pointer" else -2]
    shop.catch_up()
    assert shop.copies() == {"ITEMS": 2}


def test_an_out_of_row_string_that_the_log_lacks_is_not_taken_for_empty(lab: Lab) -> None:
    shop = Shop(lab, tables=())
    table = shop.ddl.create_table("T", [Column("ID", INTEGER), Column("LONG", varchar(9000))], ["ID"])
    shop.catch_up()
    strings = shop.database.records.strings
    shop.database.records.strings = lambda values: strings([b""] * len(values))
    with shop.database.begin() as transaction:
        transaction.insert(table, {"ID": 1, "LONG": "x" * 5000})
    shop.catch_up()


def with_real_entry(shop: Shop, name: str, entry: bytes) -> Outcome:
    """Lists it, with a commit of the model's."""
    facts, log = corpus.facts(name), shop.database.log
    header, table = facts["log_header"], shop.ddl.create_table("REAL", corpus.columns(name))
    table.id = TableId(facts["dms"]["tbspaceid"], facts["dms"]["tableid"])
    table.parts, log.activation = [table.id], Lri(header["lfs"], header["lsn"])
    log.entries[:], log.end = [Entry(log.activation, entry)], Lri(header["lfs"], header["lsn"] + 1)
    log.write(records.COMMITS[0], bytes.fromhex(header["tid_hex"]), shop.database.records.commit(1))
    return shop.pipeline.command("changes")


def test_the_real_entry_is_listed_with_its_values(lab: Lab) -> None:
    outcome = with_real_entry(Shop(lab, tables=()), corpus.ENTRY, corpus.data(corpus.ENTRY))
    outcome.assert_done()
    [line] = lines_of(outcome)
    assert (
        list(plain(corpus.columns(corpus.ENTRY), line["after"]).values())
        == corpus.facts(corpus.ENTRY)["values"]
    )


def test_the_real_record_that_is_cut_is_refused(lab: Lab) -> None:
    header = corpus.facts(corpus.CUT_RECORD)["log_header"]
    prefix = pack("little", "6QIi", 1, header["lfs"], header["lsn"], 2, 0, 0, header["length"], 0)
    outcome = with_real_entry(
        Shop(lab, tables=()), corpus.CUT_RECORD, prefix + corpus.data(corpus.CUT_RECORD)
    )
    outcome.assert_refused("past the end")
    assert not outcome.stdout
