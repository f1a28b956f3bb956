"""Tables of the model database: what the catalog shows of them, and their rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tests.system.support.db2.values import ByteOrder, Type

Values = dict[str, Any]


class TableId(NamedTuple):
    """As the catalog has them: both are negative for a partitioned table."""

    space: int
    number: int


class Place(NamedTuple):
    part: TableId
    rid: int


@dataclass(frozen=True)
class Column:
    """`default` is also what the rows from before an added column have."""

    name: str
    type: Type
    is_nullable: bool = True
    default: Any = None
    is_logged: bool = True
    is_added: bool = False
    is_change_time: bool = False


@dataclass(frozen=True)
class Row:
    """`values` are by COLNO. `image` is the row on its page, which can be from before ADD COLUMN."""

    place: Place
    values: tuple[Any, ...]
    image: bytes
    descriptors: dict[int, bytes]  # of the values that are out of the row, by COLNO
    away: Place | None = None  # where an overflow row is


@dataclass(eq=False)
class Table:
    """A row is in the data partition that its first column gives, modulo their number."""

    schema: str
    name: str
    id: TableId
    created: str
    columns: list[Column]
    key: list[str]
    parts: list[TableId]
    is_captured: bool = True
    has_value_compression: bool = False
    has_row_compression: bool = False
    altered: str = ""
    keys_made: int = 0
    reorgs: int = 0
    # Rows as their writers see them, and as all others do.
    current: dict[Place, Row] = field(default_factory=dict)
    committed: dict[Place, Row] = field(default_factory=dict)
    # The open transactions that have written it, and the one that holds each Place and key.
    writers: set[object] = field(default_factory=set)
    owners: dict[Any, object] = field(default_factory=dict)
    # Who holds or waits for a share lock. It is granted once there are no `writers`, and none is let in.
    sharers: set[object] = field(default_factory=set)
    free: list[Place] = field(default_factory=list)
    last_rid: int = 3

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def is_partitioned(self) -> bool:
        return self.id.space < 0

    def named(self, row: Row) -> Values:
        return {column.name: value for column, value in zip(self.columns, row.values, strict=True)}

    def key_of(self, values: Values) -> tuple[Any, ...]:
        return tuple(values[name] for name in self.key)

    def part_of(self, values: tuple[Any, ...]) -> TableId:
        return self.parts[values[0] % len(self.parts) if self.is_partitioned else 0]

    def scan(self, after: Place | None = None) -> list[Row]:
        """The committed rows in order of RID. A cursor goes on `after` the place of its last row."""
        return [self.committed[place] for place in sorted(self.committed) if not after or place > after]

    def rows(self) -> list[Values]:
        return [self.named(row) for row in self.scan()]

    def stored(self, row: Row, order: ByteOrder) -> list[bytes | None]:
        """Each value's bytes, and the content of each LOB."""
        pairs = zip(self.columns, row.values, strict=True)
        return [None if value is None else column.type.encode(value, order) for column, value in pairs]

    def allocate(self, part: TableId) -> Place:
        """A freed slot is used again."""
        if self.free and self.free[-1].part == part:
            return self.free.pop()
        self.last_rid += 1
        return Place(part, self.last_rid)

    def syscat_table(self) -> Values:
        return {
            "TABSCHEMA": self.schema,
            "TABNAME": self.name,
            "TYPE": "T",
            "STATUS": "N",
            "TBSPACEID": self.id.space,
            "TABLEID": self.id.number,
            "CREATE_TIME": self.created,
            "ALTER_TIME": self.altered or self.created,
            "COLCOUNT": len(self.columns),
            "KEYCOLUMNS": len(self.key),
            "DATACAPTURE": "Y" if self.is_captured else "N",
            "COMPRESSION": "NVRB"[self.has_value_compression + 2 * self.has_row_compression],
            "TABLEORG": "R",
        }

    def syscat_columns(self) -> list[Values]:
        return [
            {
                "TABSCHEMA": self.schema,
                "TABNAME": self.name,
                "COLNO": number,
                "COLNAME": column.name,
                "TYPESCHEMA": "SYSIBM  ",
                "TYPENAME": column.type.name,
                "LENGTH": column.type.length,
                "SCALE": column.type.scale,
                "NULLS": "Y" if column.is_nullable else "N",
                "CODEPAGE": column.type.code_page,
                "KEYSEQ": self.key.index(column.name) + 1 if column.name in self.key else None,
                "LOGGED": "NY"[column.is_logged] if column.type.is_lob else " ",
                "ROWCHANGETIMESTAMP": "NY"[column.is_change_time],
                "DEFAULT": default,
                "IMPLICITVALUE": default if column.is_added else None,
            }
            for number, column in enumerate(self.columns)
            for default in [None if column.default is None else column.type.literal(column.default)]
        ]

    def syscat_datapartitions(self) -> list[Values]:
        """A table that is not partitioned has one too."""
        return [
            {
                "TABSCHEMA": self.schema,
                "TABNAME": self.name,
                "SEQNO": number,
                "DATAPARTITIONID": number,
                "TBSPACEID": part.space,
                "PARTITIONOBJECTID": part.number,
                "STATUS": "",
            }
            for number, part in enumerate(self.parts)
        ]
