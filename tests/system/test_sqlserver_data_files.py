"""The tables of real data files arrive whole, with the values that lie off their rows."""

import gzip
import struct

import pytest

from tests.system.support.files import POSTGRES, TARGETS
from tests.system.support.lab import Lab
from tests.system.support.sqlserver.answers import as_listed, assert_same_changes, final_rows, types_of
from tests.system.support.sqlserver.backup import Backup
from tests.system.support.sqlserver.corpus import DATA_FILES, Case, case
from tests.system.support.sqlserver.log import (
    NO_LSN,
    ROW_OPERATIONS,
    Lsn,
    Operation,
    Record,
    ldf_blocks,
    number,
)
from tests.system.support.sqlserver.model import Model
from tests.system.support.sqlserver.pages import pages_in
from tests.system.support.sqlserver.replica import Replica, changes
from tests.system.support.sqlserver.rows import Layout

# From the script that Microsoft publishes for Northwind.
DESCRIPTIONS = {
    1: "Soft drinks, coffees, teas, beers, and ales",
    2: "Sweet and savory sauces, relishes, spreads, and seasonings",
    3: "Desserts, candies, and sweet breads",
    4: "Cheeses",
    5: "Breads, crackers, pasta, and cereal",
    6: "Prepared meats",
    7: "Dried fruit and bean curd",
    8: "Seaweed and fish",
}
OLE_HEADER = 78


def as_backup(files: Case) -> Backup:
    """A full backup that began at the last checkpoint."""
    [ldf], [mdf] = files.files(".ldf"), files.files(".mdf")
    first = max(record.lsn for record in files.records() if record.operation == Operation.BEGIN_CHECKPOINT)
    blocks = [block for block in ldf_blocks(ldf.read_bytes()) if block.end > first]
    template = next(iter(case("trn-2016-inserts").backups().values()))
    return template.in_zone(0).remade(first, blocks[-1].end, blocks, pages_in(mdf.read_bytes()))


def replica_of(lab: Lab, target: str, files: Case) -> Replica:
    replica = Replica(lab, target, types_of(files))
    for path in files.files():
        replica.receive(path, path.name)
    return replica


def assert_whole_picture(image: bytes) -> None:
    """A bitmap in an OLE object. Each gives its own length, and a known trailer follows."""
    bitmap = image[OLE_HEADER:]
    magic, start, width, height, bits = struct.unpack_from("<2s8xI4xii2xH", bitmap)
    size = number(image, OLE_HEADER - 4, 4)
    assert magic == b"BM"
    assert 0 <= size - (start + (width * bits + 31) // 32 * 4 * height) < 64
    assert bitmap[size : size + 4] == b"\1\5\0\0"
    assert len(bitmap) == size + 12


@pytest.mark.parametrize("name", DATA_FILES)
def test_every_row_is_copied(lab: Lab, name: str) -> None:
    replica_of(lab, POSTGRES, case(name)).sync(final_rows(case(name)))


@pytest.mark.parametrize(
    ("name", "target", "is_backup"),
    [
        ("ldf-2008r2-rollbacks", TARGETS[0], True),
        ("ldf-2008r2-rollbacks", TARGETS[1], False),
        ("ldf-2008-load", TARGETS[2], False),
    ],
)
def test_northwind_arrives_with_its_images_and_long_text(
    lab: Lab, name: str, target: str, is_backup: bool
) -> None:
    northwind = case(name)
    if is_backup:
        replica = Replica(lab, target, types_of(northwind))
        replica.receive(bytes(as_backup(northwind)))
    else:
        replica = replica_of(lab, target, northwind)
    replica.sync(final_rows(northwind))
    replica.pipeline.command("verify").assert_done()

    categories = replica.rows("Categories")
    employees = {row["EmployeeID"]: row for row in replica.rows("Employees")}
    assert {row["CategoryID"]: row["Description"] for row in categories} == DESCRIPTIONS
    assert employees[1]["Notes"].startswith("Education includes a BA in psychology from Colorado State")
    assert employees[1]["Notes"].endswith("Nancy is a member of Toastmasters International.")
    pictures = {row["Picture"] for row in categories} | {
        row["Photo"] for row in employees.values() if row["Photo"]
    }
    assert len(pictures) >= 15
    for picture in pictures:
        assert_whole_picture(picture)
    if "sysdiagrams" in types_of(northwind):
        [diagram] = replica.rows("sysdiagrams")
        assert (diagram["definition"][:4], len(diagram["definition"])) == (b"\xd0\xcf\x11\xe0", 15_876)


def test_a_binary_value_passes_its_own_checksum(lab: Lab) -> None:
    replica = replica_of(lab, POSTGRES, case("ldf-2014-movies"))
    replica.pipeline.once().assert_done()
    models = [gzip.decompress(row["Model"]) for row in replica.rows("__MigrationHistory")]
    assert [model[-7:] for model in models] == [b"</Edmx>"] * 3


def test_real_updates_and_deletes_arrive_through_log_backups(lab: Lab) -> None:
    """No real log backup has any. So a table is emptied, and its whole real log is written again."""
    books = case("ldf-2012-books")
    [layout] = (Layout.of(line) for line in books.lines("layout") if line["table"] == "Books")
    full = as_backup(books)
    model = Model(full, [layout])
    emptying = model.begin()
    for home in list(model.tables["Books"].rows):
        emptying.delete(model.tables["Books"], home)
    emptying.commit()
    replica = Replica(lab, POSTGRES, types_of(books))
    replica.receive(bytes(full))
    replica.receive(model.back_up_log())
    replica.sync({"Books": []})

    def is_of_books(record: Record) -> bool:
        return record.operation in ROW_OPERATIONS and record.partition == layout.partition

    writers = {record.transaction for record in books.records() if is_of_books(record)}
    moved = {NO_LSN: NO_LSN}
    last: dict[int, Lsn] = {}
    for record in books.records():
        if record.transaction not in writers or not (
            is_of_books(record) or record.operation in (Operation.BEGIN, Operation.COMMIT)
        ):
            continue
        data = bytearray(record.data)
        data[4:14] = bytes(moved.get(record.previous) or last[record.transaction])
        if record.operation == Operation.COMMIT:
            data[32:42] = data[4:14]
        last[record.transaction] = moved[record.lsn] = model.log.append(bytes(data))
        if len(moved) % 25 == 0:
            replica.receive(model.back_up_log())
    replica.receive(model.back_up_log())
    replica.sync(final_rows(books))
    replica.pipeline.assert_copied_once()

    expected = [as_listed(line) for line in books.lines("changes") if line["table"] == "Books"]
    for line in expected:
        line["position"] = str(moved[Lsn.parse(line["position"])])
    listed = changes(replica.pipeline.directory, replica.inbox.iterdir(), tables=["dbo.Books"])
    assert_same_changes(types_of(books), listed[-len(expected) :], expected)
