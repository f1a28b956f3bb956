"""A small made-up database with DDL and later full backups, and its pipeline."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path

from tests.system.support.files import POSTGRES
from tests.system.support.lab import Lab
from tests.system.support.sqlserver.backup import Backup
from tests.system.support.sqlserver.log import NO_LSN
from tests.system.support.sqlserver.made_up import (
    CHECKPOINT,
    FIRST_TABLE,
    ROWSETS,
    UNITS,
    catalog_rows,
    free_space_page,
    made_up_backup,
    made_up_page,
    rowset_row,
)
from tests.system.support.sqlserver.model import Model, Table, Transaction
from tests.system.support.sqlserver.pages import DATA_PAGE, Page, RowId
from tests.system.support.sqlserver.records import Fragment, Target
from tests.system.support.sqlserver.replica import Replica
from tests.system.support.sqlserver.rows import Layout, Values
from tests.system.support.sqlserver.source import ITEMS

type CatalogRows = list[tuple[int, bytes]]

_STAGING = replace(ITEMS, name="staging", partition=ITEMS.partition + (1 << 16))
_FIRST_PAGE_OF_UNIT = 43  # in its row of the catalog


def _in_catalog(unit: int, key: bytes = b"any") -> Target:
    return Target(unit, unit, RowId(16, 1, 0), NO_LSN, key)


def _replace_rows(transaction: Transaction, old: CatalogRows, new: CatalogRows) -> None:
    for unit, row in old:
        if (unit, row) not in new:
            transaction.write(partial(_in_catalog(unit).delete, row=row))
    for unit, row in new:
        if (unit, row) not in old:
            transaction.write(partial(_in_catalog(unit).insert, row=row))


def _object_id(layout: Layout) -> int:
    return FIRST_TABLE + (layout.partition - ITEMS.partition >> 16)


def _catalog(layout: Layout) -> CatalogRows:
    return list(catalog_rows(layout, _object_id(layout)))


def item(key: int, name: str = "old") -> Values:
    return {"id": key, "name": name, "price": Decimal(1)}


class Store:
    """`items` and `staging` have the same columns. Only the first is chosen, and `full.bak` has arrived."""

    def __init__(self, lab: Lab, target: str = POSTGRES) -> None:
        self.full = made_up_backup({ITEMS: map(item, range(10)), _STAGING: map(item, range(20, 25))})
        self.model = Model(self.full, [ITEMS, _STAGING], first_new_page=100)
        self.items, self.staging = self.model.tables.values()
        self.types = {column.name: column.type for column in ITEMS.columns}
        self.replica = Replica(lab, target, defaultdict(lambda: self.types))
        self.pipeline = self.replica.pipeline
        self.source = self.pipeline.config["source"]
        self.source["exclude"] = ["dbo.staging"]
        self.replica.receive(bytes(self.full), "full.bak")
        self._keys = count(100)
        self._partitions = count(_STAGING.partition + (1 << 16), 1 << 16)

    def expected(self) -> dict[str, list[Values]]:
        return {"items": self.model.rows()["items"]}

    def sync(self) -> None:
        self.replica.sync(self.expected())

    @contextmanager
    def committing(self) -> Iterator[Transaction]:
        transaction = self.model.begin()
        yield transaction
        transaction.commit()

    def insert(self, transaction: Transaction, name: str = "new") -> int:
        """Into `items`, whatever its columns are called by now. Returns the key."""
        key = next(self._keys)
        names = (column.name for column in self.items.layout.columns)
        transaction.insert(self.items, dict(zip(names, item(key, name).values(), strict=True)))
        return key

    def work(self, name: str = "new") -> int:
        """Commits an insert, and an update that needs its old row. Returns the new key."""
        with self.committing() as transaction:
            key = self.insert(transaction, name)
            transaction.update(self.items, self.items.home_of(id=0), {"price": Decimal(key)})
        return key

    def send_log(self, name: str | None = None) -> Path:
        return self.replica.receive(self.model.back_up_log(), name)

    def send_work(self, name: str | None = None) -> Path:
        self.work()
        return self.send_log(name)

    def withhold_work(self) -> bytes:
        """A log backup that does not arrive."""
        self.work()
        return self.model.back_up_log()

    def back_up(self, *, has_simple_recovery: bool = False) -> Backup:
        """In full. There must have been no DDL or delete, and no transaction be open."""
        log = self.model.log
        log.flush()
        first = log.end
        for record in CHECKPOINT:
            log.append(record)
        log.flush()
        pages = {page.id: page for page in self.full.pages}
        stored = defaultdict(list)
        for home, row in sorted(self.items.rows.items()):
            stored[home.page].append(row.stored)
        for page, rows in stored.items():
            pages[page] = made_up_page(page, DATA_PAGE, self.items.unit, rows, self.model.page_lsns[page])
        boot = bytearray(pages[9].plain)
        boot[132] |= 0x8 if has_simple_recovery else 0
        pages[9] = Page.sealed(bytes(boot))
        pages[1] = free_space_page(pages)
        return self.full.remade(first, log.end, [log.last_block], list(pages.values()))

    def send_full(self, name: str | None = None) -> Path:
        return self.replica.receive(bytes(self.back_up()), name)

    def create(self, name: str) -> Table:
        layout = replace(ITEMS, name=name, partition=next(self._partitions))
        with self.committing() as transaction:
            _replace_rows(transaction, [], _catalog(layout))
        return Table(layout, layout.partition, {})

    def alter(self, transaction: Transaction, table: Table, layout: Layout) -> None:
        """Its rows stay as they are stored."""
        _replace_rows(transaction, _catalog(table.layout), _catalog(layout))
        table.layout = layout
        for home, row in table.rows.items():
            table.rows[home] = row._replace(values=layout.decode(row.stored))

    def alter_column(self, transaction: Transaction, old: str, **changed: str | int) -> None:
        """Of `items`."""
        layout = self.items.layout
        columns = (each._replace(**changed) if each.name == old else each for each in layout.columns)
        self.alter(transaction, self.items, replace(layout, columns=tuple(columns)))

    def rename(self, table: Table, name: str) -> None:
        with self.committing() as transaction:
            self.alter(transaction, table, replace(table.layout, name=name))

    def swap_partitions(self) -> None:
        """Of `items` and `staging`, as SWITCH does. The model still knows each by its old name."""
        ours, other = ITEMS, _STAGING
        old = [rowset_row(each, _object_id(each)) for each in (ours, other)]
        new = [
            rowset_row(ours, _object_id(other), len(self.items.rows)),
            rowset_row(other, _object_id(ours), len(self.staging.rows)),
        ]
        with self.committing() as transaction:
            _replace_rows(transaction, [(ROWSETS, row) for row in old], [(ROWSETS, row) for row in new])

    def set_has_pages(self, transaction: Transaction, has_pages: bool) -> None:
        """Of `items`. A load that is not logged gives it a first page, and TRUNCATE takes that away."""
        unit = _in_catalog(UNITS, b"\x16" + struct.pack("<QHB", self.items.unit, 1, 0))
        change = Fragment(_FIRST_PAGE_OF_UNIT, bytes([not has_pages]), bytes([has_pages]))
        transaction.write(partial(unit.modify, parts=[change]))
