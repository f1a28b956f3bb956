"""Makes a random history of schema and row changes. A seed always gives the same statements."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from random import Random

from tools.servers import Connection

_LARGE = "(select string_agg(md5(i::text || '{}'), '') from generate_series(1, 150) i)"

# Values of each type, which is spelled as `format_type` does. Only a subquery cannot be a default.
_VALUES = {
    "boolean": ["true", "false"],
    "smallint": ["0", "-32768", "7"],
    "integer": ["0", "-1", "2147483647", "6 * 7"],
    "bigint": ["1", "-9223372036854775808", "5000000000"],
    "real": ["1.5", "'-0'", "'NaN'", "1e-30"],
    "double precision": ["0.1", "'-Infinity'", "1.7976931348623157e308"],
    "numeric(6,2)": ["0", "-9999.99", "1.5", "'NaN'"],
    "numeric(20,2)": ["0.01", "123456789012345678.90", "'NaN'"],
    "numeric(40,2)": ["-0.5", "12345678901234567890123456789012345678.90"],
    "numeric": ["1.500", "1e-40", "'Infinity'"],
    "character(4)": ["'a'", "''", "'äöüß'"],
    "character varying(4)": ["'abcd'", "''", "'é '"],
    "character varying(30)": ["'longer than four'", "'NULL'"],
    "text": ["''", "'it''s \"so\", {}\\'", "E'two\\nlines 😀'", "'NULL'", *map(_LARGE.format, "abc")],
    "bytea": ["''", r"'\x00ff5c'", _LARGE.format("d") + "::bytea"],
    "date": ["'2024-02-29'", "'infinity'", "'0044-03-15 BC'"],
    "timestamp(0) without time zone": ["'2001-02-03 04:05:06'", "'-infinity'"],
    "timestamp without time zone": ["'1969-12-31 23:59:59.999999'", "'12000-01-01'"],
    "timestamp with time zone": ["'2024-06-01 12:00:00.5+05:45'", "'infinity'", "now()"],
    "time without time zone": ["'24:00'", "'01:02:03.000004'"],
    "interval": ["'1 year -2 days 00:00:03.5'", "'0'"],
    "uuid": ["'00000000-0000-0000-0000-000000000000'", "md5('u')::uuid"],
    "json": ['\'{"a":  1, "a": 2}\'', "'null'"],
    "jsonb": ["'{\"b\": [1.0, null]}'", "'\"text\"'", f"(select to_jsonb({_LARGE.format('e')}))"],
    "inet": ["'10.0.0.1/8'", "'::1'"],
    "bit varying(4)": ["'101'", "''"],
    "bit varying(9)": ["'101010101'"],
    "int4range": ["'[1,5)'", "'empty'"],
    "integer[]": ["'{}'", "'{1,NULL,3}'", "'{{1,2},{3,4}}'", "'[0:1]={5,6}'"],
    "text[]": ['\'{"a,b",NULL,"NULL",""}\'', "'{}'"],
    "numeric(6,2)[]": ["'{1.5,NULL}'", "'{NaN}'"],
    "mood": [],
    "pair": ["'(1,\"a b\")'", "'(,)'"],
    "code": ["'x'", "'yz'"],
}
_WIDER = {
    "character varying(4)": ["character varying(30)", "text"],
    "character varying(30)": ["text"],
    "numeric(6,2)": ["numeric(20,2)", "numeric(40,2)", "numeric"],
    "numeric(20,2)": ["numeric(40,2)", "numeric"],
    "numeric(40,2)": ["numeric"],
    "timestamp(0) without time zone": ["timestamp without time zone"],
    "bit varying(4)": ["bit varying(9)"],
}
_TYPES = [*_VALUES, *_WIDER, "text", "text", "text", "integer", "mood"]
# So few that they are often used again. One makes Delta map its names.
_NAMES = [*"abcdefghijk", '"Two words"']
_TABLES = ["keyed", "keyless", "parted"]
_BOUNDS = {"parted_low": "from (minvalue) to (0)", "parted_high": "from (0) to (maxvalue)"}


class Temper(StrEnum):
    """A new copy hides any earlier fault, so two of these avoid what must cause one."""

    GENTLE = "gentle"  # within a round, a table either gains or loses columns
    TANGLED = "tangled"  # it may do both, so that logged rows can fit several shapes
    WILD = "wild"


@dataclass(frozen=True)
class _Table:
    name: str
    id: str  # the first column, which is the key if there is one
    columns: dict[str, str]  # the others, with their types
    key_constraint: str | None


class RandomDdl:
    """It looks at the catalog before each statement, so it needs no model of what a rollback undoes."""

    def __init__(self, connection: Connection, seed: int, temper: Temper) -> None:
        self.script: list[str] = []
        self._between: Callable[[], None] = lambda: None
        self._connection = connection
        self._random = Random(seed)
        self._temper = temper
        self._count = 0
        self._growing: set[str] = set()
        # Where the replicator and this history wait for each other, it is the replicator that gives way.
        connection.execute("set deadlock_timeout = '1h'")
        connection.prepare_threshold = None

    def create(self) -> None:
        self._run("create type mood as enum ('sad', 'glad')")
        self._run("create type pair as (n int, t text)")
        self._run("create domain code as varchar(3)")
        for name in _TABLES:
            columns = [f"{column} {self._random.choice(_TYPES)}" for column in _NAMES[:4]]
            key = "" if name == "keyless" else " primary key"
            parts = " partition by range (id)" if name == "parted" else ""
            self._run(f"create table {name} (id int{key}, {', '.join(columns)}){parts}")
            if name == "keyless" or self._chance(0.2):
                self._run(f"alter table {name} replica identity full")
            if name == "parted":
                self._run(f"create table parted_low partition of parted for values {_BOUNDS['parted_low']}")
                self._run(f"create table parted_high ({', '.join(reversed(columns))}, id int not null)")
                self._run(
                    f"alter table parted attach partition parted_high for values {_BOUNDS['parted_high']}"
                )
            for _ in range(2):
                self._insert(self._table(name))

    def round(self, between: Callable[[], None] = lambda: None) -> None:
        """Calls `between` after each statement."""
        self._between = between
        self._growing = {name for name in _TABLES if self._chance(0.6)}
        for _ in range(self._random.randint(5, 12)):
            if self._chance(0.25):
                self._transaction()
            elif self._chance(0.07):
                place = self._random.choice(["", " before 'sad'"])
                self._run(f"alter type mood add value 'label {self._fresh()}'{place}")
            elif self._temper is not Temper.GENTLE and self._chance(0.04):
                self._run(f"vacuum full {self._random.choice(_TABLES)}")
            else:
                self._step(self._random.choice(_TABLES))

    def _transaction(self) -> None:
        self._run("begin")
        names = self._random.sample(_TABLES, self._random.randint(1, 2))
        is_large, savepoints = self._chance(0.4), 0
        for _ in range(self._random.randint(2, 7)):
            if self._chance(0.25):
                savepoints += 1
                self._run("savepoint s")
            self._step(self._random.choice(names))
            if is_large and self._chance(0.5):  # more than the least logical_decoding_work_mem
                self._run("select pg_logical_emit_message(true, 'filler', repeat('x', 70000))")
            if savepoints and self._chance(0.4):
                savepoints -= 1
                self._run("rollback to s; release s" if self._chance(0.7) else "release s")
        self._run("rollback" if self._chance(0.1) else "commit")

    def _step(self, name: str) -> None:
        weights = {self._insert: 8, self._update: 9, self._delete: 2, self._move: 2}
        weights |= {self._rename: 3, self._swap: 2, self._widen: 3, self._set_default: 1}
        if self._temper is Temper.GENTLE:
            weights[self._add if name in self._growing else self._drop] = 6
        else:
            weights |= {self._add: 5, self._drop: 3, self._replace: 1, self._truncate: 1}
        if self._temper is Temper.WILD:
            weights |= {self._retype: 3, self._add_volatile: 1, self._rekey: 2, self._relabel: 1}
        [change] = self._random.choices(list(weights), list(weights.values()))
        change(self._table(name))

    def _insert(self, table: _Table) -> None:
        given = {name: kind for name, kind in table.columns.items() if self._chance(0.8)}
        rows = [
            ", ".join([str(self._new_id()), *map(self._value, given.values())])
            for _ in range(self._random.randint(1, 3))
        ]
        if not table.key_constraint:
            rows.append(rows[0])
        self._run(f"insert into {table.name} ({', '.join([table.id, *given])}) values ({'), ('.join(rows)})")

    def _update(self, table: _Table) -> None:
        name = self._column(table)
        value = self._value(table.columns[name])
        self._run(f"update {table.name} set {name} = {value} where {self._some_rows(table)}")

    def _delete(self, table: _Table) -> None:
        self._run(f"delete from {table.name} where {self._some_rows(table)}")

    def _move(self, table: _Table) -> None:
        old = f"(select {self._random.choice(['min', 'max'])}({table.id}) from {table.name})"
        self._run(f"update {table.name} set {table.id} = {self._new_id()} where {table.id} = {old}")

    def _truncate(self, table: _Table) -> None:
        self._run(f"truncate {table.name}")

    def _add(self, table: _Table, name: str | None = None, kind: str | None = None) -> None:
        kind = kind or self._random.choice(_TYPES)
        default = f" default {self._default(kind)}" if self._chance(0.65) else ""
        self._run(f"alter table {table.name} add {name or self._free_name(table)} {kind}{default}")

    def _add_volatile(self, table: _Table) -> None:
        column = self._random.choice(["double precision default random()", "uuid default gen_random_uuid()"])
        self._run(f"alter table {table.name} add {self._free_name(table)} {column}")

    def _set_default(self, table: _Table) -> None:
        """Older rows keep the default that the column was added with."""
        name = self._column(table)
        self._run(f"alter table {table.name} alter {name} set default {self._default(table.columns[name])}")

    def _drop(self, table: _Table) -> None:
        if len(table.columns) > 1:
            self._run(f"alter table {table.name} drop {self._column(table)}")

    def _replace(self, table: _Table) -> None:
        """With the last column, the log's description of the table stays as it was."""
        name = list(table.columns)[-1] if self._chance(0.6) else self._column(table)
        self._run(f"alter table {table.name} drop {name}")
        self._add(table, name, table.columns[name])

    def _rename(self, table: _Table) -> None:
        name = table.id if self._chance(0.15) else self._column(table)
        self._run(f"alter table {table.name} rename {name} to {self._free_name(table)}")

    def _swap(self, table: _Table) -> None:
        one, other = self._random.sample([table.id, *table.columns], 2)
        moves = [(one, "aside"), (other, one), ("aside", other)]
        self._run("; ".join(f"alter table {table.name} rename {old} to {new}" for old, new in moves))

    def _widen(self, table: _Table) -> None:
        if names := [name for name, kind in table.columns.items() if kind in _WIDER]:
            name = self._random.choice(names)
            wider = self._random.choice(_WIDER[table.columns[name]])
            self._run(f"alter table {table.name} alter {name} type {wider}")

    def _retype(self, table: _Table) -> None:
        name = self._column(table)
        kind = self._random.choice([table.columns[name], "text", "bigint", self._random.choice(_TYPES)])
        using = {"text": f"{name}::text || '!'", "bigint": f"length({name}::text)"}.get(
            kind, f"case when {table.id} % 2 = 0 then ({self._default(kind)})::{kind} end"
        )
        self._run(
            f"alter table {table.name} alter {name} drop default, alter {name} type {kind} using {using}"
        )

    def _rekey(self, table: _Table) -> None:
        """Takes a table's key away, gives it one, or makes one of its partitions anew."""
        name, key = table.name, table.id
        if name == "parted":
            leaf, bounds = self._random.choice(list(_BOUNDS.items()))
            anew = f"drop table {leaf}; create table {leaf} partition of parted for values {bounds}"
            self._run(self._random.choice([anew, f"truncate {leaf}"]))
        elif table.key_constraint:
            self._run(f"alter table {name} replica identity full, drop constraint {table.key_constraint}")
        else:
            self._run(
                f"delete from {name} x using {name} y where x.{key} = y.{key} and x.ctid < y.ctid;"
                f" alter table {name} alter {key} type bigint, add primary key ({key})"
            )

    def _relabel(self, _: _Table) -> None:
        label = self._random.choice([label for label in self._labels() if label != "'sad'"])
        self._run(f"alter type mood rename value {label} to 'label {self._fresh()}'")

    def _table(self, name: str) -> _Table:
        [(first, _), *others] = self._connection.execute(
            "select quote_ident(attname), format_type(atttypid, atttypmod) from pg_attribute"
            " where attrelid = %s::regclass and attnum > 0 and not attisdropped order by attnum",
            [name],
        )
        [(key,)] = self._connection.execute(
            "select min(conname::text) from pg_constraint where conrelid = %s::regclass and contype = 'p'",
            [name],
        )
        return _Table(name, first, dict(others), key)

    def _labels(self) -> list[str]:
        query = "select quote_literal(enumlabel) from pg_enum order by enumsortorder"
        return [label for (label,) in self._connection.execute(query)]

    def _value(self, kind: str) -> str:
        value = "null" if self._chance(0.15) else self._random.choice(_VALUES[kind] or self._labels())
        return f"({value})::{kind}"

    def _default(self, kind: str) -> str:
        return self._random.choice([v for v in _VALUES[kind] or self._labels() if "select" not in v])

    def _column(self, table: _Table) -> str:
        return self._random.choice(list(table.columns))

    def _free_name(self, table: _Table) -> str:
        free = [name for name in _NAMES if name != table.id and name not in table.columns]
        is_new = not free or self._chance(0.8 if self._temper is Temper.GENTLE else 0.3)
        return f"c{self._fresh()}" if is_new else self._random.choice(free)

    def _some_rows(self, table: _Table) -> str:
        condition = f"abs({table.id}) % 3 = {self._random.randrange(3)}"
        if table.key_constraint or self._chance(0.5):
            return condition
        return f"ctid = (select ctid from {table.name} where {condition} order by {table.id} limit 1)"

    def _new_id(self) -> int:
        return self._fresh() * self._random.choice([1, -1])

    def _fresh(self) -> int:
        self._count += 1
        return self._count

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _run(self, statement: str) -> None:
        self.script.append(f"{statement};")
        self._connection.execute(statement)
        self._between()
