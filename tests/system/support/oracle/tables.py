"""Tables of the model database, with their present and past rows."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import count
from typing import Any

from tests.system.support.oracle.values import RowId, Type

type Values = dict[str, Any]  # by column
type Cells = tuple[bytes | None, ...]  # as stored, by position from 0
type Address = tuple[int, int]  # DBA and slot

_column_ids = count(1)
_ROWS_IN_A_BLOCK = 40


class Logging(StrEnum):
    """Supplemental logging: the columns that an update logs beside those that it changes."""

    ALL = "all"
    KEY = "key"
    NONE = "none"


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    nullable: bool = True
    is_basic_file: bool = False  # of a LOB
    is_virtual: bool = False
    is_encrypted: bool = False
    # The database sets the rest.
    position: int = 0  # SEGCOL#
    is_unused: bool = False
    is_guard: bool = False
    implied: Any = None  # the default that it was added with, which older rows do not hold
    guard_bit: int | None = None
    id: int = field(default_factory=_column_ids.__next__)

    @property
    def is_hidden(self) -> bool:
        return self.is_unused or self.is_guard


@dataclass
class Segment:
    """Of a table, a partition or a LOB."""

    object: int
    data_object: int
    parent: int | None = None  # of a subpartition
    lobs: dict[int, "Segment"] = field(default_factory=dict)  # by the column's id
    _slots: int = 0

    def new_address(self) -> Address:
        block, slot = divmod(self._slots, _ROWS_IN_A_BLOCK)
        self._slots += 1
        return (5 << 22) + 60_000 + self.data_object % 1000 * 4000 + block, slot

    def new_block(self) -> int:
        """The next addresses are in it."""
        self._slots += -self._slots % _ROWS_IN_A_BLOCK
        dba, _ = self.new_address()
        self._slots -= 1
        return dba

    def whole_block(self) -> int:
        dba = self.new_block()
        self._slots += _ROWS_IN_A_BLOCK
        return dba


@dataclass(frozen=True, slots=True)
class Piece:
    address: Address
    flags: int
    start: int  # the position of its first column, from 0
    cells: Cells


@dataclass(frozen=True, slots=True)
class Row:
    segment: Segment
    values: Values
    cells: Cells
    pieces: tuple[Piece, ...]  # the head first


@dataclass(eq=False)
class Table:
    owner: str
    name: str
    object: int
    columns: list[Column]  # in the order of INTCOL#
    key: tuple[str, ...] = ()
    logging: Logging = Logging.ALL
    segments: list[Segment] = field(default_factory=list)
    row_dependencies: bool = False
    is_encrypted: bool = False
    piece_bytes: int = 7900  # what is left of a row goes on in another piece
    cluster_columns: int = 0
    indexes: int = 0  # beside the key's
    is_dropped: bool = False
    key_constraint: int = 0  # CON#
    lob_objects: dict[int, int] = field(default_factory=dict)  # by the column's id
    live: dict[RowId, Row] = field(default_factory=dict)  # with the work of open transactions
    locks: dict[RowId, Any] = field(default_factory=dict)  # the transaction that holds each
    history: list[tuple[int, RowId, Row | None]] = field(default_factory=list)  # by commit SCN
    shapes: list[tuple[int, list[Column]]] = field(default_factory=list)  # by the SCN of each DDL

    @property
    def full_name(self) -> str:
        return f"{self.owner}.{self.name}"

    @property
    def is_partitioned(self) -> bool:
        return self.segments[0].object != self.object

    @property
    def last_ddl_scn(self) -> int:
        return self.shapes[-1][0]

    def visible(self, scn: int | None = None) -> list[Column]:
        """The stored columns that a query shows."""
        columns = self.columns if scn is None else [shape for at, shape in self.shapes if at <= scn][-1]
        return [column for column in columns if column.position and not column.is_hidden]

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def alter(self, name: str, /, **changes: Any) -> None:
        self.columns = [replace(each, **changes) if each.name == name else each for each in self.columns]

    def find(self, values: Values) -> RowId:
        """The first row with these values, committed or not."""
        return next(rowid for rowid, row in self.live.items() if values.items() <= row.values.items())

    def committed(self, scn: int | None = None) -> dict[RowId, Row]:
        rows: dict[RowId, Row | None] = {}
        for at, rowid, row in self.history:
            if scn is not None and at > scn:
                break
            rows[rowid] = row
        return {rowid: row for rowid, row in rows.items() if row}

    def rows(self, scn: int | None = None) -> list[Values]:
        """Committed."""
        return [row.values for row in self.committed(scn).values()]
