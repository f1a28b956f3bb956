"""Makes a random history of schema and row changes. A seed always gives the same statements."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from random import Random

from psycopg.pq import TransactionStatus

from tests.system.support.journal import Change, Effect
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
TABLES = ["keyed", "keyless", "parted"]
_TURNS = [*TABLES, "parted"]
# The values, in order, of the column that `parted` is partitioned by.
_PARTS = {
    "smallint": ["-32768", "-1", "0", "9", "10"],
    "numeric(6,2)": ["-0.01", "0", "9.5", "10", "NaN"],
    "numeric": ["-10", "-9", "1e-40", "9.50", "10"],
    "date": ["-infinity", "0044-03-15 BC", "2024-02-29", "2024-03-01", "infinity"],
    "timestamp with time zone": ["1969-12-31Z", "2024-01-01+05", "2024-01-01Z", "12000-01-01Z", "infinity"],
    "uuid": [digit * 32 for digit in "079af"],
    'text collate "C"': ["", "B", "a", "it''s", "é"],
}
_SLOTS = range(5)  # a partition of `parted` takes some of these: places in such a list, or remainders
_DEFAULT = "default"
_HALVES = {
    "range": ["for values from (minvalue) to (0)", "for values from (0) to (maxvalue)"],
    "range with default": ["for values from (0) to (maxvalue)", _DEFAULT],
    "hash": [f"for values with (modulus 2, remainder {remainder})" for remainder in (0, 1)],
}


class Temper(StrEnum):
    """A new copy hides any earlier fault, so two of these avoid what must cause one."""

    GENTLE = "gentle"  # within a round, a table either gains or loses columns
    TANGLED = "tangled"  # it may do both, so that logged rows can fit several shapes
    WILD = "wild"


@dataclass(frozen=True)
class _Table:
    name: str
    id: str  # the first column, which is the key if there is one
    part: str | None  # in `parted` the second column, which completes the key
    columns: dict[str, str]  # the others, with their types
    key_constraint: str | None

    @property
    def fixed(self) -> list[str]:
        """The columns that are never dropped."""
        return [self.id, self.part] if self.part else [self.id]


@dataclass(frozen=True)
class _Partition:
    name: str  # directly under `parted`, it ends in its slots
    parent: str
    bound: str
    is_leaf: bool
    condition: str
    attachment: tuple[int, str]  # its OID, and the transactions that attached it and its parents


class RandomDdl:
    """It looks at the catalog before each statement, so it needs no model of what a rollback undoes.

    `changes` has, by table, the row changes that were committed in the rounds so far.
    """

    def __init__(self, connection: Connection, seed: int, temper: Temper) -> None:
        self.script: list[str] = []
        self.changes: dict[str, list[Change]] = {name: [] for name in TABLES}
        self._noted: list[
            tuple[str, int, Change]
        ] = []  # this round's, each with its table and its leaf's OID
        self._between: Callable[[], None] = lambda: None
        self._connection = connection
        self._random = Random(seed)
        self._temper = temper
        self._count = 0
        self._growing: set[str] = set()
        self._part_type = self._random.choice(list(_PARTS))
        self._parts = [f"'{value}'::{self._part_type}" for value in _PARTS[self._part_type]]
        self._strategy = self._random.choice(["range", "list", "hash" if temper is Temper.WILD else "range"])
        # Where the replicator and this history wait for each other, it is the replicator that gives way.
        connection.execute("set deadlock_timeout = '1h'")
        connection.prepare_threshold = None

    def create(self) -> None:
        self._run("create type mood as enum ('sad', 'glad')")
        self._run("create type pair as (n int, t text)")
        self._run("create domain code as varchar(3)")
        for name in TABLES:
            columns = ", ".join(f"{column} {self._random.choice(_TYPES)}" for column in _NAMES[:4])
            if name == "parted":
                self._run(
                    f"create table parted (id int, part {self._part_type}, {columns}, primary key (id, part))"
                    f" partition by {self._strategy} (part)"
                )
            else:
                self._run(f"create table {name} (id int{' primary key' * (name == 'keyed')}, {columns})")
            if name == "keyless" or self._chance(0.2):
                self._run(f"alter table {name} replica identity full")
            for _ in range(4 if name == "parted" else 0):
                self._add_partition(self._table(name))
            for _ in range(5 if name == "parted" else 2):
                self._insert(self._table(name))

    def round(self, between: Callable[[], None] = lambda: None) -> None:
        """Calls `between` after each statement. The replicator must have caught up before."""
        self._between = between
        self._growing = {name for name in TABLES if self._chance(0.6)}
        self._noted = []
        before = {partition.attachment for partition in self._partitions()}
        self._statements()
        steady = {oid for oid, _ in before & {partition.attachment for partition in self._partitions()}}
        for name, leaf, change in self._noted:
            self.changes[name].append(replace(change, is_promised=name != "parted" or leaf in steady))

    def _statements(self) -> None:
        for _ in range(self._random.randint(7, 14)):
            if self._chance(0.25):
                self._transaction()
            elif self._chance(0.07):
                place = self._random.choice(["", " before 'sad'"])
                self._run(f"alter type mood add value 'label {self._fresh()}'{place}")
            elif self._temper is not Temper.GENTLE and self._chance(0.04):
                self._run(f"vacuum full {self._random.choice(TABLES)}")
            else:
                self._step(self._random.choice(_TURNS))

    def _transaction(self) -> None:
        self._run("begin")
        names = self._random.sample(_TURNS, self._random.randint(1, 2))
        is_large, start = self._chance(0.4), len(self._noted)
        savepoints: list[int] = []
        for _ in range(self._random.randint(2, 7)):
            if self._chance(0.25):
                savepoints.append(len(self._noted))
                self._run("savepoint s")
            self._step(self._random.choice(names))
            if is_large and self._chance(0.5):  # more than the least logical_decoding_work_mem
                self._run("select pg_logical_emit_message(true, 'filler', repeat('x', 70000))")
            if savepoints and self._chance(0.4):
                saved = savepoints.pop()
                if self._chance(0.7):
                    self._roll_back("rollback to s; release s", saved)
                else:
                    self._run("release s")
        if self._chance(0.1):
            self._roll_back("rollback", start)
        else:
            self._run("commit")

    def _roll_back(self, statement: str, noted: int) -> None:
        del self._noted[noted:]
        self._run(statement)

    def _step(self, name: str) -> None:
        weights = {self._insert: 8, self._update: 9, self._delete: 2, self._move: 2}
        weights |= {self._rename: 3, self._swap: 2, self._widen: 3, self._set_default: 1}
        if self._temper is Temper.GENTLE:
            weights[self._add if name in self._growing else self._drop] = 6
        else:
            weights |= {self._add: 5, self._drop: 3, self._replace: 1, self._truncate: 1}
        if self._temper is Temper.WILD:
            weights |= {self._retype: 3, self._add_volatile: 1, self._relabel: 1}
            weights[self._rekey] = 0 if name == "parted" else 3
        if name == "parted":
            weights |= {self._add_partition: 8, self._remove_partition: 5, self._renew_partition: 4}
            weights[self._truncate_partition] = 0 if self._temper is Temper.GENTLE else 4
        [change] = self._random.choices(list(weights), list(weights.values()))
        change(self._table(name))

    def _insert(self, table: _Table) -> None:
        keys = [key for _ in range(self._random.randint(1, 3)) if (key := self._new_key(table))]
        if keys:
            self._write(table, self._insertion(table, table.name, keys), Effect.ARRIVES)

    def _insertion(self, table: _Table, into: str, keys: list[list[str]]) -> str:
        given = {name: kind for name, kind in table.columns.items() if self._chance(0.8)}
        rows = [", ".join([*key, *map(self._value, given.values())]) for key in keys]
        if not table.key_constraint:
            rows.append(rows[0])
        return f"insert into {into} ({', '.join([*table.fixed, *given])}) values ({'), ('.join(rows)})"

    def _update(self, table: _Table) -> None:
        name = self._column(table)
        value = self._value(table.columns[name])
        statement = f"update {table.name} set {name} = {value} where {self._some_rows(table)}"
        self._write(table, statement, Effect.LEAVES, Effect.ARRIVES)

    def _delete(self, table: _Table) -> None:
        self._write(table, f"delete from {table.name} where {self._some_rows(table)}", Effect.LEAVES)

    def _move(self, table: _Table) -> None:
        end = self._random.choice(["min", "max"])
        old = f"{table.id} = (select {end}({table.id}) from {table.name})"
        if key := self._new_key(table):
            moved = self._connection.execute(f"select tableoid, {table.id} from {table.name} where {old}")
            new = ", ".join(f"{name} = {value}" for name, value in zip(table.fixed, key, strict=True))
            txn = self._write(table, f"update {table.name} set {new} where {old}", Effect.ARRIVES)
            self._noted += [(table.name, leaf, Change(txn, Effect.LEAVES, id)) for leaf, id in moved]

    def _truncate(self, table: _Table) -> None:
        [(txn,)] = self._run(f"select txid_current(); truncate {table.name}")
        if not table.part:
            self._noted.append((table.name, 0, Change(txn, Effect.TRUNCATES)))

    def _add_partition(self, table: _Table) -> None:
        """Makes one in place, or fills and attaches one. It takes its rows from the default partition."""
        taken = "".join(each.name.split("_")[-1] for each in self._partitions() if each.parent == "parted")
        free = [slot for slot in _SLOTS if str(slot) not in taken]
        if self._strategy != "hash" and _DEFAULT not in taken and self._chance(0.25):
            name, bound, slots = f"p{self._fresh()}_{_DEFAULT}", _DEFAULT, free
        elif free:
            slots = [self._random.choice(free)]
            if self._strategy != "hash" and slots[0] + 1 in free and self._chance(0.3):
                slots.append(slots[0] + 1)
            name, bound = f"p{self._fresh()}_{''.join(map(str, slots))}", self._bound(slots)
        else:
            return
        parts = self._parts_in(slots)
        within = f"{table.part} in ({', '.join(parts)})" if parts else "false"
        [(is_in_default,)] = self._connection.execute(f"select exists (select from parted where {within})")
        is_attached = is_in_default or self._chance(0.5)

        is_wild = self._temper is Temper.WILD
        halves = self._random.choice(list(_HALVES)) if is_wild else "range"
        is_halved = self._chance(0.3) and (is_wild or bound != _DEFAULT)
        by = f" partition by {halves.split()[0]} ({table.id})" if is_halved else ""
        if is_attached:
            self._run(f"create table {name} ({self._definition(table)}){by}")
        else:
            self._run(f"create table {name} partition of parted {bound}{by}")
        for half in _HALVES[halves] if is_halved else []:
            self._run(f"create table p{self._fresh()} partition of {name} {half}")
        if keys := [[str(self._new_id()), part] for part in parts * 2 if self._chance(0.6)]:
            insertion = self._insertion(table, name, keys)
            if is_attached:
                self._run(insertion)
            else:
                self._write(table, insertion, Effect.ARRIVES)
        if is_in_default:
            names = ", ".join([*table.fixed, *table.columns])
            self._run(f"insert into {name} ({names}) select {names} from parted where {within}")
            self._write(table, f"delete from parted where {within}", Effect.LEAVES)
        if is_attached:
            self._run(f"alter table parted attach partition {name} {bound}")

    def _remove_partition(self, _: _Table) -> None:
        """One that is only detached lives on as a table."""
        if partition := self._partition():
            is_detached = self._chance(0.6)
            if is_detached:
                self._detach(partition)
            if not is_detached or self._chance(0.7):
                self._run(f"drop table {partition.name}")

    def _renew_partition(self, table: _Table) -> None:
        """Its name and its bounds stay, but not its rows."""
        if not (partition := self._partition()):
            return
        name, parent, bound = partition.name, partition.parent, partition.bound
        if self._chance(0.4):
            self._run(f"drop table {name}; create table {name} partition of {parent} {bound}")
        else:
            self._detach(partition)
            self._run(f"delete from {name} where {self._some_rows(table)}")
            self._run(f"alter table {parent} attach partition {name} {bound}")

    def _truncate_partition(self, _: _Table) -> None:
        if partition := self._partition():
            self._run(f"truncate {partition.name}")

    def _detach(self, partition: _Partition) -> None:
        bounds = [each.bound for each in self._partitions() if each.parent == partition.parent]
        is_idle = self._connection.info.transaction_status == TransactionStatus.IDLE
        way = " concurrently" if is_idle and _DEFAULT.upper() not in bounds and self._chance(0.5) else ""
        self._run(f"alter table {partition.parent} detach partition {partition.name}{way}")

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
        name = self._random.choice(table.fixed) if self._chance(0.15) else self._column(table)
        self._run(f"alter table {table.name} rename {name} to {self._free_name(table)}")

    def _swap(self, table: _Table) -> None:
        one, other = self._random.sample([*table.fixed, *table.columns], 2)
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
        """Takes a table's key away, or gives it one."""
        name, key = table.name, table.id
        if table.key_constraint:
            self._run(f"alter table {name} replica identity full, drop constraint {table.key_constraint}")
        else:
            twin = f"select from {name} y where y.{key} = {name}.{key} and y.ctid > {name}.ctid"
            self._write(table, f"delete from {name} where exists ({twin})", Effect.LEAVES)
            self._run(f"alter table {name} alter {key} type bigint, add primary key ({key})")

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
        part = others.pop(0)[0] if name == "parted" else None
        return _Table(name, first, part, dict(others), key)

    def _definition(self, table: _Table) -> str:
        """That of `parted`, with the columns in another order."""
        columns = [f"{name} {kind}" for name, kind in reversed(table.columns.items())]
        key = [
            f"{table.part} {self._part_type}",
            f"{table.id} int",
            f"primary key ({table.id}, {table.part})",
        ]
        return ", ".join(columns + key)

    def _partitions(self) -> list[_Partition]:
        rows = self._connection.execute("""
            with recursive tree (oid, parent, attached) as (
                select 'parted'::regclass::oid, null::oid, ''
                union all
                select inhrelid, inhparent, attached || ' ' || link.xmin
                from tree join pg_inherits link on inhparent = oid
            )
            select relname, parent::regclass::text, pg_get_expr(relpartbound, oid), relkind = 'r',
                   coalesce(pg_get_partition_constraintdef(oid), 'true'), oid, attached
            from tree join pg_class using (oid) where parent is not null order by relname
        """)
        return [_Partition(*facts, attachment=(oid, attached)) for *facts, oid, attached in rows]

    def _partition(self) -> _Partition | None:
        """One to empty or remove."""
        partitions = self._partitions()
        if self._temper is not Temper.WILD:
            partitions = [each for each in partitions if each.bound != _DEFAULT.upper()]
        return self._random.choice(partitions) if partitions else None

    def _bound(self, slots: list[int]) -> str:
        if self._strategy == "hash":
            return f"for values with (modulus {len(_SLOTS)}, remainder {slots[0]})"
        if self._strategy == "list":
            return f"for values in ({', '.join(self._parts_in(slots))})"
        edges = ["minvalue", *self._parts[1:], "maxvalue"]
        return f"for values from ({edges[slots[0]]}) to ({edges[slots[-1] + 1]})"

    def _parts_in(self, slots: list[int]) -> list[str]:
        if self._strategy != "hash":
            return [self._parts[slot] for slot in slots]
        test = f"select satisfies_hash_partition('parted'::regclass, {len(_SLOTS)}, {slots[0]}, {{}})"
        return [part for part in self._parts if self._connection.execute(test.format(part)).fetchall()[0][0]]

    def _new_key(self, table: _Table) -> list[str] | None:
        """Values for the fixed columns. None if no partition would take them."""
        new_id = str(self._new_id())
        if not table.part:
            return [new_id]
        conditions = [partition.condition for partition in self._partitions() if partition.is_leaf]
        rows = ", ".join(f"({slot}, {new_id}, {part})" for slot, part in enumerate(self._parts))
        slots = self._connection.execute(
            f"select slot from (values {rows}) candidate (slot, {table.id}, {table.part})"
            f" where {' or '.join(['false', *conditions])}"
        ).fetchall()
        return [new_id, self._parts[self._random.choice(slots)[0]]] if slots else None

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
        free = [name for name in _NAMES if name not in table.fixed and name not in table.columns]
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

    def _write(self, table: _Table, statement: str, *effects: Effect) -> int:
        """Notes what becomes of each row. Returns the transaction's id, if there is any row."""
        txn = 0
        for leaf, id, txn in self._run(statement, f" returning tableoid, {table.id}, txid_current()"):
            self._noted += [(table.name, leaf, Change(txn, effect, id)) for effect in effects]
        return txn

    def _run(self, statement: str, returning: str = "") -> list[tuple]:
        self.script.append(f"{statement};")
        cursor = self._connection.execute(statement + returning)
        rows = cursor.fetchall() if cursor.description else []
        self._between()
        return rows
