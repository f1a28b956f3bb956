"""The SYS tables: their own layout, the rows that describe a table, and the dictionary file."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import count

from tests.system.support.instance import Json
from tests.system.support.oracle import lobs, pieces
from tests.system.support.oracle.tables import Column, Logging, Row, Segment, Table, Values
from tests.system.support.oracle.values import AL16UTF16, BLOB, NUMBER, RowId, Type, stored, varchar2

USERS_TS, ENCRYPTED_TS = 4, 5
_TABLESPACES = [(0, "SYSTEM", 0), (USERS_TS, "USERS", 0), (ENCRYPTED_TS, "SECRETS", 1 << 14)]

# Of each: its object, its cluster's, and its columns as stored. A dash is one that nobody reads here.
_LAYOUTS = {
    "USER$": (22, 10, "USER# NAME TYPE# - - SPARE1"),
    "OBJ$": (18, None, "OBJ# DATAOBJ# OWNER# NAME - SUBNAME TYPE# - - - STATUS - - FLAGS"),
    "TAB$": (4, 2, "OBJ# DATAOBJ# TS# - - - - COLS CLUCOLS - - - - FLAGS - - BLKCNT - - PROPERTY"),
    "COL$": (
        21,
        2,
        "OBJ# COL# SEGCOL# - - NAME TYPE# LENGTH - PRECISION# SCALE NULL$ - - INTCOL# PROPERTY CHARSETID"
        " CHARSETFORM",
    ),
    "CDEF$": (31, 29, "OBJ# CON# COLS TYPE# - - - - - ENABLED - - - - DEFER"),
    "CCOL$": (32, 29, "OBJ# CON# COL# POS# INTCOL# SPARE1"),
    "TABPART$": (947, None, "OBJ# DATAOBJ# BO# PART# - - TS#"),
    "TABCOMPART$": (969, None, "OBJ# DATAOBJ# BO# PART#"),
    "TABSUBPART$": (959, None, "OBJ# DATAOBJ# POBJ# SUBPART# - TS#"),
    "LOB$": (114, 2, "OBJ# COL# INTCOL# LOBJ# - - TS#"),
    "LOBFRAG$": (980, None, "FRAGOBJ# PARENTOBJ# TABFRAGOBJ# - - - TS#"),
    "LOBCOMPPART$": (983, None, "PARTOBJ# LOBJ#"),
    "TS$": (16, 6, "TS# NAME - - - - - BLOCKSIZE - FLAGS"),
    "ECOL$": (158, None, "TABOBJ# COLNUM BINARYDEFVAL GUARD_ID"),
}
# Of each: its list in a dictionary file, and the keys there. A star marks a number in two halves.
_IN_A_FILE = {
    "USER$": ("sys-user", "USER#:user NAME:name SPARE1:*spare1"),
    "OBJ$": ("sys-obj", "OWNER#:owner OBJ#:obj DATAOBJ#:data-obj NAME:name TYPE#:type FLAGS:*flags"),
    "TAB$": ("sys-tab", "OBJ#:obj DATAOBJ#:data-obj TS#:ts CLUCOLS:clu-cols FLAGS:*flags PROPERTY:*property"),
    "COL$": (
        "sys-col",
        "OBJ#:obj COL#:col SEGCOL#:seg-col INTCOL#:int-col NAME:name TYPE#:type LENGTH:length"
        " PRECISION#:precision SCALE:scale CHARSETFORM:charset-form CHARSETID:charset-id NULL$:null"
        " PROPERTY:*property",
    ),
    "CDEF$": ("sys-cdef", "CON#:con OBJ#:obj TYPE#:type"),
    "CCOL$": ("sys-ccol", "CON#:con INTCOL#:int-col OBJ#:obj SPARE1:*spare1"),
    "TABPART$": ("sys-tabpart", "OBJ#:obj DATAOBJ#:data-obj BO#:bo"),
    "TABCOMPART$": ("sys-tabcompart", "OBJ#:obj DATAOBJ#:data-obj BO#:bo"),
    "TABSUBPART$": ("sys-tabsubpart", "OBJ#:obj DATAOBJ#:data-obj POBJ#:p-obj"),
    "LOB$": ("sys-lob", "OBJ#:obj COL#:col INTCOL#:int-col LOBJ#:l-obj TS#:ts"),
    "LOBFRAG$": ("sys-lob-frag", "FRAGOBJ#:frag-obj PARENTOBJ#:parent-obj TS#:ts"),
    "LOBCOMPPART$": ("sys-lob-comp-part", "PARTOBJ#:part-obj LOBJ#:l-obj"),
    "TS$": ("sys-ts", "TS#:ts NAME:name BLOCKSIZE:block-size"),
    "ECOL$": ("sys-ecol", "TABOBJ#:tab-obj COLNUM:col-num GUARD_ID:guard-id"),
}
_NULL_IN_A_FILE = {"PRECISION#": -1, "SCALE": -1, "GUARD_ID": -1}
# The columns by which the row is found.
KEYS = {
    "COL$": ("OBJ#", "INTCOL#"),
    "CDEF$": ("CON#",),
    "CCOL$": ("CON#", "INTCOL#"),
    "LOB$": ("LOBJ#",),
    "LOBFRAG$": ("FRAGOBJ#",),
    "LOBCOMPPART$": ("PARTOBJ#",),
    "ECOL$": ("TABOBJ#", "COLNUM"),
}

type Description = dict[tuple[str, Hashable], Values]  # by SYS table, and by what the row stands for


class Catalog:
    def __init__(self, charset: int, dictionary: Json | None) -> None:
        """With a real dictionary, `described` has the users' tables in it."""
        self.charset = charset
        self.users: dict[str, int] = {"SYS": 0}
        self.tables: dict[str, Table] = {}
        self.described: list[Table] = []
        if dictionary:
            self._read(dictionary)
        else:
            self._make_up()

    def describe(self, table: Table) -> Description:
        if table.is_dropped:
            return {}
        return self._objects(table) | self._columns(table) | _constraints(table)

    def lists(self, scn: int | None) -> Json:
        """The rows of a dictionary file."""
        document: Json = {"sys-deferredstg": []}
        for name, (title, _) in _IN_A_FILE.items():
            document[title] = []
            for rowid, row in self.tables[name].committed(scn).items():
                entry: Json = {"row-id": str(rowid)}
                for column, key in _file_keys(name):
                    value = row.values[column]
                    value = _NULL_IN_A_FILE.get(column, 0) if value is None else value
                    entry[key.lstrip("*")] = [value % 2**64, value >> 64] if key[0] == "*" else value
                document[title].append(entry | ({"single": 0} if name in ("USER$", "OBJ$") else {}))
        return document

    def _objects(self, table: Table) -> Description:
        rows: Description = {}
        ts = 0 if table.owner == "SYS" else ENCRYPTED_TS if table.is_encrypted else USERS_TS

        def add_object(number: int, data: int | None, kind: int, name: str = table.name) -> None:
            rows["OBJ$", (number, name)] = {
                "OBJ#": number,
                "DATAOBJ#": data,
                "OWNER#": self.users[table.owner],
                "NAME": name,
                "SUBNAME": f"P{number}" if kind in (19, 34, 40, 41) else None,
                "TYPE#": kind,
                "STATUS": 1,
                "FLAGS": 128 if table.name.startswith("BIN$") else 0,
            }

        data = None if table.is_partitioned else table.segments[0].data_object
        add_object(table.object, data, 2)
        rows["TAB$", table.object] = {
            "OBJ#": table.object,
            "DATAOBJ#": data,
            "TS#": ts,
            "COLS": len(table.visible()),
            "CLUCOLS": table.cluster_columns or None,
            "FLAGS": 1 << 30 | 1 | table.row_dependencies << 23,
            "PROPERTY": 1024 if table.cluster_columns else 1 << 29 | table.is_partitioned << 5,
        }
        for segment in table.segments if table.is_partitioned else ():
            own = {"OBJ#": segment.object, "DATAOBJ#": segment.data_object, "TS#": ts}
            add_object(segment.object, segment.data_object, 34 if segment.parent else 19)
            if segment.parent:
                add_object(segment.parent, None, 19)
                rows["TABCOMPART$", segment.parent] = {"OBJ#": segment.parent, "BO#": table.object}
                rows["TABSUBPART$", segment.object] = own | {"POBJ#": segment.parent}
            else:
                rows["TABPART$", segment.object] = own | {"BO#": table.object}
        for internal, column in enumerate(table.columns, 1):
            if not (lob := table.lob_objects.get(column.id)):
                continue
            name = f"SYS_LOB{table.object:010}C{lob:05}$$"
            place = {"OBJ#": table.object, "COL#": internal, "INTCOL#": internal}
            rows["LOB$", lob] = place | {"LOBJ#": lob, "TS#": ts}
            add_object(
                lob, None if table.is_partitioned else table.segments[0].lobs[column.id].data_object, 21, name
            )
            for segment in table.segments if table.is_partitioned else ():
                part = segment.lobs[column.id]
                add_object(part.object, part.data_object, 41 if segment.parent else 40, name)
                rows["LOBFRAG$", part.object] = {
                    "FRAGOBJ#": part.object,
                    "PARENTOBJ#": part.parent or lob,
                    "TS#": ts,
                }
                if part.parent:
                    rows["LOBCOMPPART$", part.parent] = {"PARTOBJ#": part.parent, "LOBJ#": lob}
        return rows

    def _columns(self, table: Table) -> Description:
        rows: Description = {}
        numbers = count(1)
        for internal, column in enumerate(table.columns, 1):
            of, has_default = column.type, column.implied is not None
            bits = {3: column.is_virtual, 5: column.is_hidden, 7: of.is_lob, 15: column.is_unused}
            bits |= {8: column.is_guard, 16: column.is_virtual, 26: column.is_encrypted}
            bits |= {30: has_default, 39: column.is_guard}
            rows["COL$", column.id] = {
                "OBJ#": table.object,
                "COL#": 0 if column.is_hidden else next(numbers),
                "SEGCOL#": column.position,
                "INTCOL#": internal,
                "NAME": column.name,
                "TYPE#": of.id,
                "LENGTH": of.length,
                "PRECISION#": of.precision,
                "SCALE": of.scale,
                "CHARSETFORM": of.charset_form,
                "CHARSETID": (0, self.charset, AL16UTF16)[of.charset_form],
                "NULL$": int(not column.nullable or column.name in table.key),
                "PROPERTY": sum(is_set << bit for bit, is_set in bits.items()),
            }
            if has_default:
                rows["ECOL$", column.id] = {
                    "TABOBJ#": table.object,
                    "COLNUM": internal,
                    "BINARYDEFVAL": stored(of, column.implied, self.charset),
                    "GUARD_ID": column.guard_bit,
                }
        return rows

    def _make_up(self) -> None:
        types = {"NAME": varchar2(128), "SUBNAME": varchar2(128), "BINARYDEFVAL": BLOB}
        for name, (number, cluster, layout) in _LAYOUTS.items():
            names = [f"SPARE{at}0" if each == "-" else each for at, each in enumerate(layout.split())]
            columns = [
                Column(each, types.get(each, NUMBER), is_basic_file=True, position=position)
                for position, each in enumerate(names, 1)
            ]
            if name in ("CDEF$", "CCOL$"):  # their cluster's key is stored first, but declared second
                columns[:2] = columns[1::-1]
            table = Table(
                "SYS", name, number, columns, logging=Logging.NONE, cluster_columns=int(bool(cluster))
            )
            table.segments, table.shapes = [Segment(number, cluster or number)], [(0, columns)]
            self.tables[name] = table
        # The tables of a cluster share its blocks.
        homes: dict[int, Segment] = {}

        def load(name: str, values: Values) -> None:
            data = self.tables[name].segments[0].data_object
            dba, slot = homes.setdefault(data, Segment(data, data)).new_address()
            self._load(name, RowId(data, dba - (4 << 22), slot), values)

        for table in self.tables.values():
            for (name, _), values in self.describe(table).items():
                load(name, values)
        load("USER$", {"USER#": 0, "NAME": "SYS", "TYPE#": 1, "SPARE1": 384})
        for number, name, flags in _TABLESPACES:
            load("TS$", {"TS#": number, "NAME": name, "BLOCKSIZE": 8192, "FLAGS": flags})

    def _read(self, dictionary: Json) -> None:
        self.users = {user["name"]: user["user"] for user in dictionary["sys-user"]}
        for table in _tables_in(dictionary):
            if table.owner == "SYS":
                self.tables[table.name] = table
            elif table.owner in dictionary["users"]:
                self.described.append(table)
        for name, (title, _) in _IN_A_FILE.items():
            for entry in dictionary[title]:
                values = {}
                for column, key in _file_keys(name):
                    value = entry[key.lstrip("*")]
                    value = value[0] | value[1] << 64 if key[0] == "*" else value
                    values[column] = None if value == _NULL_IN_A_FILE.get(column) else value
                self._load(name, RowId.parse(entry["row-id"]), values)

    def _load(self, name: str, rowid: RowId, values: Values) -> None:
        """A row from before the first log."""
        table = self.tables[name]
        cells: list[bytes | None] = [None] * max(column.position for column in table.columns)
        for column in table.columns:
            if (cell := stored(column.type, values.get(column.name), self.charset)) is not None:
                cells[column.position - 1] = (
                    lobs.inline(column, bytes(10), cell) if column.type.is_lob else cell
                )
        layout = pieces.laid_out(table, table.segments[0], tuple(cells), (rowid.dba, rowid.slot))
        values = {column.name: None for column in table.columns} | values
        table.live[rowid] = Row(table.segments[0], values, tuple(cells), layout)
        table.history.append((0, rowid, table.live[rowid]))


def _file_keys(name: str) -> list[list[str]]:
    return [pair.split(":") for pair in _IN_A_FILE[name][1].split()]


def _constraints(table: Table) -> Description:
    rows: Description = {}
    if table.logging is not Logging.NONE:
        kind = 17 if table.logging is Logging.ALL else 14
        number = 100 * table.object + kind
        rows["CDEF$", number] = {
            "OBJ#": table.object,
            "CON#": number,
            "TYPE#": kind,
            "ENABLED": 1,
            "DEFER": 0,
        }
    if table.key:
        own = {"OBJ#": table.object, "CON#": table.key_constraint}
        rows["CDEF$", table.key_constraint] = own | {
            "COLS": len(table.key),
            "TYPE#": 2,
            "ENABLED": 1,
            "DEFER": 4,
        }
        for position, name in enumerate(table.key, 1):
            internal = table.columns.index(table.column(name)) + 1
            place = {"COL#": internal, "POS#": position, "INTCOL#": internal, "SPARE1": 0}
            rows["CCOL$", (table.key_constraint, position)] = own | place
    return rows


def _tables_in(dictionary: Json) -> list[Table]:
    """Of a real dictionary. Subpartitions and the LOBs of partitions are left out."""
    of: dict[tuple[str, int], list[Json]] = defaultdict(list)
    for title in ("sys-obj", "sys-col", "sys-cdef", "sys-ccol", "sys-lob", "sys-tabpart"):
        for entry in dictionary[title]:
            of[title, entry["bo" if title == "sys-tabpart" else "obj"]].append(entry)
    owners = {user["user"]: user["name"] for user in dictionary["sys-user"]}
    tables = []
    for entry in dictionary["sys-tab"]:
        number, columns = entry["obj"], {}
        for each in sorted(of["sys-col", number], key=lambda each: each["int-col"]):
            precision, scale = (None if each[key] == -1 else each[key] for key in ("precision", "scale"))
            kind = Type(each["type"], each["length"], precision, scale, each["charset-form"])
            columns[each["int-col"]] = Column(each["name"], kind, not each["null"], position=each["seg-col"])
        [own] = of["sys-obj", number]
        table = Table(owners[own["owner"]], own["name"], number, list(columns.values()))
        constraints = {each["type"]: each["con"] for each in of["sys-cdef", number]}
        table.logging = (
            Logging.ALL if 17 in constraints else Logging.KEY if 14 in constraints else Logging.NONE
        )
        table.key_constraint = constraints.get(2, 0)
        in_key = [each for each in of["sys-ccol", number] if each["con"] == table.key_constraint]
        table.key = tuple(columns[each["int-col"]].name for each in in_key)
        table.cluster_columns = entry["clu-cols"]
        table.segments = [
            Segment(each["obj"], each["data-obj"]) for each in of["sys-tabpart", number] or [entry]
        ]
        for each in of["sys-lob", number]:
            column, lob = columns[each["int-col"]].id, each["l-obj"]
            table.lob_objects[column] = lob
            for segment in table.segments:
                segment.lobs[column] = Segment(lob, next((o["data-obj"] for o in of["sys-obj", lob]), lob))
        table.shapes = [(0, table.columns)]
        tables.append(table)
    return tables
