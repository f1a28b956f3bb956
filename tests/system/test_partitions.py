"""A partition that comes is loaded alone, and one that goes is deleted by its bounds."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import pytest

from tests.system.support.database import Database
from tests.system.support.fleet import POSTGRES, Fleet
from tests.system.support.gate import BAIT, Gate
from tests.system.support.instance import tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import large
from tests.system.support.waiting import repeating, wait_until
from tools.lake import mirror_differences
from tools.servers import Connection

DEAL = [
    [Kind.MERGE, Kind.ICEBERG2_APPEND],
    [Kind.ICEBERG2_MERGE, Kind.APPEND],
    [Kind.ICEBERG3_MERGE, Kind.PARQUET],
]


def fleet_of(lab: Lab, hand: int, full: bool, source: Database | None = None) -> Fleet:
    """Short of --full, the kinds of lake and their readers are dealt out."""
    fleet = Fleet(lab, source or lab.source(), [POSTGRES, *(Kind if full else DEAL[hand])])
    if not full:
        fleet.take_one_reader_each(Random(hand))
    return fleet


def rows_read_by(source: Database, work: Callable[[], None]) -> Counter[str]:
    """By table, as the source counts them."""

    def counts() -> Counter[str]:
        others = """
            select count(*) from pg_stat_activity
            where datname = current_database() and pid <> pg_backend_pid() and backend_type !~ 'autovacuum'
        """
        wait_until(lambda: not source.value(others), "every session has ended, and so reported its counts")
        read = "select relname, seq_tup_read + coalesce(idx_tup_fetch, 0) from pg_stat_user_tables"
        return Counter(dict(source.rows(read)))

    before = counts()
    work()
    return counts() - before


def assert_copies(fleet: Fleet, expected: dict[str, int]) -> None:
    wrong = []
    for target, status in fleet.each(lambda pipeline: pipeline.status()).items():
        for name, copies in expected.items():
            table = tables_of(status)[f"public.{name}"]
            if (table["state"], table["copies"]) != ("streaming", copies):
                wrong.append(f"into {target}: {table}")
    assert not wrong, "\n".join(wrong)


def operations(fleet: Fleet, name: str) -> dict[Kind, Counter[str]]:
    """What each log has beyond its first copy."""
    return {
        kind: Counter(
            row["_tc_op"] for row in itertools.dropwhile(lambda r: r["_tc_op"] == "snapshot", log[1:])
        )
        for kind, log in fleet.logs[f"public.{name}"].items()
    }


@dataclass(frozen=True)
class Bounds:
    """A table with the partition `{t}_goes`, and another that takes all other rows."""

    columns: str
    by: str
    bound: str
    inside: list[str]
    outside: list[str]
    other_bound: str = "default"

    def sql(self, name: str) -> str:
        rows = [f"({number}, {values})" for number, values in enumerate(self.inside + self.outside)]
        names = ", ".join(column.split()[0] for column in self.columns.split(", "))
        is_keyed = "null" not in "".join(rows) and "((" not in self.by
        leaves = {f"{name}_goes": self.bound, f"{name}_stays": self.other_bound}
        return ";".join(
            [
                f"create table {name} (id int, {self.columns}{f', primary key (id, {names})' * is_keyed})"
                f" partition by {self.by}",
                *(f"create table {leaf} partition of {name} {bound}" for leaf, bound in leaves.items()),
                *(f"alter table {table} replica identity full" for table in [name, *leaves] if not is_keyed),
                f"insert into {name} values {', '.join(rows if is_keyed else rows * 2)}",
            ]
        )


def ranged(kind: str, low: str, high: str, inside: str, outside: str) -> Bounds:
    bound = f"for values from ({low}) to ({high})"
    return Bounds(f"k {kind}", "range (k)", bound, inside.split("; "), outside.split("; "))


def listed(kind: str, values: str, inside: str, outside: str) -> Bounds:
    return Bounds(
        f"k {kind}", "list (k)", f"for values in ({values})", inside.split("; "), outside.split("; ")
    )


def paired(low: str, high: str, inside: str, outside: str) -> Bounds:
    bound = f"for values from ({low}) to ({high})"
    return Bounds("k int, l numeric", "range (k, l)", bound, inside.split("; "), outside.split("; "))


def uuids(digits: str) -> str:
    return "; ".join(f"'{digit * 32}'" for digit in digits)


BY_BOUNDS = {
    "integers": ranged("int", "-5", "10", "-5; 0; 9", "-6; 10; 100"),
    "open_below": ranged("bigint", "minvalue", "5000000000", "-9223372036854775808; 7", "5000000000; null"),
    "decimals": ranged("numeric(6,2)", "9.5", "maxvalue", "9.5; 10; 'NaN'", "9.49; -10; null"),
    "any_digits": ranged("numeric", "-9.0", "10", "-9; 1e-40; 9.999", "-10; 10.00; 100; '-Infinity'; 'NaN'"),
    "days": ranged(
        "date", "'2024-02-01'", "'2024-03-01'", "'2024-02-01'; '2024-02-29'", "'2024-01-31'; '2024-03-01'"
    ),
    "rescued_days": ranged(
        "date",
        "'0044-03-15 BC'",
        "'12000-01-01'",
        "'0044-03-15 BC'; '0001-01-01'; '9999-12-31'; '11999-12-31'",
        "'-infinity'; '0045-01-01 BC'; '12000-01-01'; 'infinity'",
    ),
    "moments": ranged(
        "timestamp",
        "'1969-12-31 23:59:59.5'",
        "'infinity'",
        "'1969-12-31 23:59:59.5'; '2024-01-01'; '12000-01-01'",
        "'1969-12-31 23:59:59.499999'; 'infinity'; '-infinity'",
    ),
    "zoned": ranged(
        "timestamptz",
        "'2024-01-01'",
        "'2024-01-02'",
        "'2024-01-01'; '2024-01-01 23:59:59.999999'",
        "'2023-12-31 23:59:59.999999'; '2024-01-02'",
    ),
    "uuids": ranged("uuid", uuids("7"), uuids("b"), uuids("78a"), uuids("06bf")),
    "truths": ranged("boolean", "true", "maxvalue", "true", "false; null"),
    "bytes_of_text": ranged('text collate "C"', "'B'", "'é'", "'B'; 'a'; 'z'; 'it''s'", "''; 'A'; 'é'; '😀'"),
    "text_of_a_c_database": ranged("varchar(9)", "'B'", "'b'", "'B'; 'a'", "'A'; 'b'"),
    "two_columns": paired("1, 5", "3, 2", "1, 5; 1, 10; 2, -9; 2, 99; 3, 1.9", "0, 7; 1, 4.9; 3, 2; 4, 0"),
    "two_open_columns": paired("1, maxvalue", "3, maxvalue", "2, -9; 3, 'NaN'", "1, 'NaN'; 4, -9; 2, null"),
    "list_of_integers": listed("smallint", "-1, 7", "-1; 7", "1; 0; null"),
    "list_with_null": listed("int", "null, 0", "null; 0", "1; -1"),
    "list_of_only_null": listed("numeric(6,2)", "null", "null", "0; 'NaN'"),
    "list_of_numbers": listed("numeric", "1.5, 100, 'NaN'", "1.500; 1e2; 'NaN'", "1.51; 15; 10"),
    "list_of_days": listed("date", "'infinity', '2024-02-29'", "'infinity'; '2024-02-29'", "'9999-12-31'"),
    "list_of_truths": listed("boolean", "false", "false", "true"),
    "list_of_texts": listed(
        "text collate unicode",
        r"'it''s', 'a, b', '', 'NULL', 'c\d', ')'",
        r"'it''s'; 'a, b'; ''; 'NULL'; 'c\d'; ')'",
        "'It''s'; 'a'; ' '; null",
    ),
    "list_of_varchars": listed("varchar(4)", "'é', 'a '", "'é'; 'a '", "'e'; 'a'"),
    "list_of_labels": listed("mood", "'sad', 'so so'", "'sad'; 'so so'", "'glad'"),
}
BY_A_COPY = {
    "hashed": Bounds(
        "k int",
        "hash (k)",
        "for values with (modulus 2, remainder 0)",
        ["1", "2"],
        ["3", "4"],
        other_bound="for values with (modulus 2, remainder 1)",
    ),
    "the_default": Bounds("k int", "list (k)", "default", ["2", "3"], ["1"], other_bound="for values in (1)"),
    "expression": Bounds("k int", "range ((-k))", "for values from (0) to (5)", ["-1", "-4"], ["1", "4"]),
    "collated": ranged("text collate unicode", "'a'", "'c'", "'a'; 'B'; 'ä'", "'c'; 'Z'"),
    "caseless": listed("text collate caseless", "'a'", "'a'; 'A'", "'b'"),
}
WAYS_TO_GO = [
    "drop table {t}_goes",
    "alter table {t} detach partition {t}_goes",
    "truncate {t}_goes",
]


@pytest.mark.parametrize("hand", range(len(DEAL)))
def test_a_partition_is_deleted_by_its_bounds_or_else_by_a_copy(lab: Lab, hand: int, full: bool) -> None:
    """The ways to go are dealt out, so that each table meets each."""
    fleet = fleet_of(lab, hand, full)
    source, tables = fleet.source, BY_BOUNDS | BY_A_COPY
    source.execute(f"""
        alter database {source.name} set timezone = 'Asia/Kathmandu';
        alter database {source.name} set datestyle = 'SQL, DMY';
        create type mood as enum ('sad', 'so so', 'glad');
        create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)
    """)
    source.execute(";".join(bounds.sql(name) for name, bounds in tables.items()))
    counts = " union all ".join(f"select '{name}', count(*) from {name}_goes" for name in tables)
    going = dict(source.rows(counts))
    assert all(going.values())
    assert rows_read_by(source, fleet.once).keys() >= {f"{name}_stays" for name in tables}

    ways = itertools.islice(itertools.cycle(WAYS_TO_GO), hand, None)
    source.execute(";".join(way.format(t=name) for name, way in zip(tables, ways, strict=False)))
    read = rows_read_by(source, fleet.once)
    fleet.check()
    assert_copies(fleet, dict.fromkeys(BY_BOUNDS, 1) | dict.fromkeys(BY_A_COPY, 2))
    for name in BY_BOUNDS:
        assert not read[f"{name}_stays"], name
        for kind, logged in operations(fleet, name).items():
            assert logged == {"delete": going[name]}, (name, kind)


COLUMNS = "k int, id int, body text"
# Partitions of 0 to 9 and 10 to 19, with two rows each. No change touches the second.
RANGES = f"""
    create table {{t}} ({COLUMNS}, primary key (k, id)) partition by range (k);
    create table {{t}}_old partition of {{t}} for values from (0) to (10);
    create table {{t}}_stays partition of {{t}} for values from (10) to (20);
    insert into {{t}} values (0, 1, {large("a")}), (9, -1, null), (10, 1, 'ten'), (19, -1, 'nineteen')
"""
WITH_DEFAULT = f"""
    {RANGES};
    create table {{t}}_rest partition of {{t}} default; insert into {{t}} values (20, 1), (30, 1)
"""
LEVELS = f"""
    {RANGES};
    create table {{t}}_mid partition of {{t}} for values from (20) to (30) partition by list (id);
    create table {{t}}_one partition of {{t}}_mid for values in (1);
    create table {{t}}_two partition of {{t}}_mid for values in (-1, 2);
    insert into {{t}} values (20, 1), (29, 1), (20, -1)
"""
LISTS = f"""
    create table {{t}} ({COLUMNS}) partition by list (k); alter table {{t}} replica identity full;
    create table {{t}}_stays partition of {{t}} for values in (10);
    alter table {{t}}_stays replica identity full;
    insert into {{t}} values (10, 1), (10, 1)
"""
HASHES = f"""
    create table {{t}} ({COLUMNS}, primary key (k, id)) partition by hash (k);
    create table {{t}}_stays partition of {{t}} for values with (modulus 2, remainder 0);
    insert into {{t}} values (1, 1), (2, 1)
"""
# A table to attach. Its columns are in another order, and one was dropped.
NEW = """
    create table {t}_new (body text, gone int, id int, k int, primary key (k, id));
    alter table {t}_new drop gone
"""
FILL = "insert into {t}_new (k, id) values "
ATTACH = "alter table {t} attach partition {t}_new "
TWENTIES = "for values from (20) to (30)"


@dataclass(frozen=True)
class Upkeep:
    table: str
    transactions: list[str]
    inserts: int = 0
    deletes: int = 0


UPKEEP = {
    "made": Upkeep(
        RANGES,
        [f"create table {{t}}_new partition of {{t}} {TWENTIES}", "insert into {t} values (20, 1), (29, 1)"],
        inserts=2,
    ),
    "made_empty": Upkeep(RANGES, [f"create table {{t}}_new partition of {{t}} {TWENTIES}"]),
    "attached": Upkeep(RANGES, [NEW, FILL + "(20, 1), (29, 1)", ATTACH + TWENTIES], inserts=2),
    "attached_at_once": Upkeep(
        RANGES, [f"{NEW}; {FILL} (20, 1); {ATTACH} {TWENTIES}; insert into {{t}} values (21, 1)"], inserts=2
    ),
    "attached_default": Upkeep(RANGES, [NEW, FILL + "(-1, 1), (99, 1)", ATTACH + "default"], inserts=2),
    "attached_hash": Upkeep(
        HASHES, [NEW, FILL + "(3, 1), (4, 1)", ATTACH + "for values with (modulus 2, remainder 1)"], inserts=2
    ),
    "attached_keyless_list": Upkeep(
        LISTS,
        [
            "create table {t}_new (like {t}); alter table {t}_new replica identity full",
            FILL + "(null, 1), (null, 1), (7, 1)",
            ATTACH + "for values in (null, 7)",
        ],
        inserts=3,
    ),
    "attached_tree": Upkeep(
        RANGES,
        [
            "create table {t}_new (like {t} including all) partition by hash (id);"
            " create table {t}_even partition of {t}_new for values with (modulus 2, remainder 0);"
            " create table {t}_odd partition of {t}_new for values with (modulus 2, remainder 1)",
            FILL + "(20, 1), (20, 2), (20, 3), (20, 4)",
            ATTACH + TWENTIES,
        ],
        inserts=4,
    ),
    "attached_below": Upkeep(
        LEVELS, [NEW, FILL + "(20, 3)", "alter table {t}_mid attach partition {t}_new default"], inserts=1
    ),
    "detached_concurrently": Upkeep(
        RANGES,
        ["alter table {t} detach partition {t}_old concurrently", "insert into {t}_old values (5, 5)"],
        deletes=2,
    ),
    "detached_and_back": Upkeep(
        RANGES,
        [
            "alter table {t} detach partition {t}_old",
            "update {t}_old set id = 7 where k = 0; insert into {t}_old values (-5, 5)",
            "alter table {t} attach partition {t}_old for values from (-10) to (10)",
        ],
        inserts=3,
        deletes=2,
    ),
    "made_anew": Upkeep(
        RANGES,
        [
            "drop table {t}_old; create table {t}_old partition of {t} for values from (0) to (10);"
            " insert into {t} values (0, 1, 'again')"
        ],
        inserts=1,
        deletes=2,
    ),
    "truncated_and_filled": Upkeep(
        RANGES,
        ["insert into {t} values (1, 1); truncate {t}_old; insert into {t} values (0, 1, 'again')"],
        inserts=2,
        deletes=3,
    ),
    "truncated_after_a_delete": Upkeep(
        RANGES, ["delete from {t}_old where k = 9", "truncate {t}_old"], deletes=2
    ),
    "range_reused": Upkeep(
        WITH_DEFAULT,
        ["insert into {t} values (40, 1)", "drop table {t}_old", "insert into {t} values (0, 1, 'again')"],
        inserts=2,
        deletes=2,
    ),
    "range_reused_at_once": Upkeep(
        WITH_DEFAULT,
        ["insert into {t} values (40, 1); drop table {t}_old; insert into {t} values (0, 1, 'again')"],
        inserts=2,
        deletes=2,
    ),
    "moved_from_default": Upkeep(
        WITH_DEFAULT,
        [f"{NEW}; delete from {{t}}_rest where k = 20; {FILL} (20, 1); {ATTACH} {TWENTIES}"],
        inserts=1,
        deletes=1,
    ),
    "dropped_below": Upkeep(LEVELS, ["drop table {t}_one"], deletes=2),
    "dropped_tree": Upkeep(LEVELS, ["drop table {t}_mid"], deletes=3),
    "truncated_tree": Upkeep(LEVELS, ["truncate {t}_mid"], deletes=3),
    "dropped_under_swapped_names": Upkeep(
        RANGES,
        [
            "alter table {t} rename k to x; alter table {t} rename id to k; alter table {t} rename x to id",
            "drop table {t}_old",
        ],
        deletes=2,
    ),
}


@pytest.mark.parametrize(("way", "hand"), [("while down", 0), ("live", 1), ("step by step", 2)])
def test_upkeep_causes_no_copy(lab: Lab, way: str, hand: int, full: bool) -> None:
    fleet = fleet_of(lab, hand, full)
    source = fleet.source
    # In plain Parquet a rename adds a truncate, and all rows again.
    has_parquet = Kind.PARQUET in fleet.pipelines
    cases = {name: case for name, case in UPKEEP.items() if not (has_parquet and "swapped" in name)}
    source.execute(";".join(case.table.format(t=name) for name, case in cases.items()))
    fleet.once()
    if way == "live":
        fleet.stream()
    read: Counter[str] = Counter()
    for step in range(max(len(case.transactions) for case in cases.values())):
        with source.connect() as connection:
            for name, case in cases.items():
                for transaction in case.transactions[step : step + 1]:
                    connection.execute(transaction.format(t=name))
        if way == "step by step":
            read += rows_read_by(source, fleet.once)
    if way == "live":
        fleet.wait_equal()
        fleet.stop()
    read += rows_read_by(source, fleet.once)
    assert way == "live" or read["attached_new"] >= 2
    assert [name for name in read if name.endswith("_stays")] == []
    fleet.check()
    assert_copies(fleet, dict.fromkeys(cases, 1))
    for name, case in cases.items():
        for kind, logged in operations(fleet, name).items():
            assert logged == Counter(insert=case.inserts, delete=case.deletes), (name, kind)

    # Each partition that is there now is followed.
    source.execute(";".join(f"update {name} set body = 'later' where id > 0" for name in cases))
    fleet.sync()
    assert_copies(fleet, dict.fromkeys(cases, 1))


def test_a_partitioned_default_makes_it_a_copy_that_loses_no_history(lab: Lab, full: bool) -> None:
    fleet = fleet_of(lab, 1, full, lab.source(14))
    fleet.source.execute(f"""
        {RANGES.format(t="event")};
        create table event_rest partition of event default partition by list (id);
        create table event_any partition of event_rest default;
    """)
    fleet.once()
    fleet.source.psql("insert into event values (40, 1); drop table event_old")
    # In the session that dropped it, PostgreSQL would still refuse the range.
    fleet.source.psql("insert into event values (0, 1, 'again'); update event set body = 'new' where k = 10")
    fleet.sync()
    assert_copies(fleet, {"event": 2})
    for logged in operations(fleet, "event").values():
        assert logged == {"insert": 2, "update": 1, "truncate": 1, "snapshot": 4}


@pytest.mark.parametrize(("rule", "kind"), [("omit", Kind.MERGE), ("hash", Kind.ICEBERG2_MERGE)])
def test_a_hidden_partition_column_makes_it_a_copy(lab: Lab, rule: str, kind: Kind) -> None:
    fleet = Fleet(lab, lab.source(), [POSTGRES, kind])
    fleet.source.execute(listed("text", "'secret-1'", "'secret-1'", "'secret-2'; null").sql("event"))
    for pipeline in fleet.pipelines.values():
        pipeline.config["source"] |= {"columns": {"public.event.k": rule}, "hash_key": "key-51c07e"}
    fleet.once()
    fleet.source.execute("drop table event_goes")
    fleet.once()
    assert_copies(fleet, {"event": 2})
    [lake], target = fleet.lakes, fleet.pipelines[POSTGRES].target
    assert sorted(row["id"] for row in lake.rows("event")) == [1, 1, 2, 2]
    assert target.column("select id from event order by id") == [1, 1, 2, 2]

    # The bounds are values of the hidden column too.
    assert "secret-" not in target.dump()
    assert [path for path in lake.root.rglob("*") if path.is_file() and b"secret-" in path.read_bytes()] == []


@pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE, Kind.ICEBERG3_APPEND, Kind.PARQUET])
def test_a_load_is_waited_for_and_outlasts_writers_and_a_kill(lab: Lab, target: str) -> None:
    fleet = Fleet(lab, lab.source(), [target])
    source, pipeline = fleet.source, fleet.pipelines[target]
    gate = lab.enter_context(Gate(source))
    pipeline.config["source"]["url"] = gate.url
    source.execute(RANGES.format(t="event"))
    fleet.once()
    rows = f"{FILL} (20, 1), (21, 1); insert into event_new values ('{BAIT}', 1, 29)"
    source.execute(f"{NEW}; {rows}; {ATTACH} {TWENTIES}".format(t="event"))

    gate.shut()
    instance = pipeline.start()
    gate.wait_caught()
    instance.wait_table("public.event", "catching_up")
    source.execute("update event set k = 22 where k = 10; delete from event where k = 20")
    instance.kill()

    gate.shut()
    instance = pipeline.start("--once")
    gate.wait_caught()
    instance.wait_table("public.event", "catching_up")
    source.execute("update event set k = 1 where k = 21; update event set k = 23 where k = 0")
    gate.open()
    pipeline.outcome_of(instance).assert_done()
    held = pipeline.rows("event") if isinstance(pipeline, Lake) else pipeline.target.rows("table event")
    assert str(held).count(BAIT) == 1
    fleet.sync()
    assert_copies(fleet, {"event": 1})


@pytest.mark.parametrize(
    ("change", "news"),
    [
        (f"{NEW}; {FILL} (50, 1); {ATTACH} for values from (50) to (60)", "loaded alone"),
        ("drop table {t}_old", "bounds"),
        ("drop table {t}_rest", "copied again"),
    ],
    ids=["attached", "dropped", "dropped default"],
)
def test_the_status_tells_what_happened(pipeline: Pipeline, change: str, news: str) -> None:
    pipeline.source.execute(WITH_DEFAULT.format(t="event"))
    pipeline.once().assert_done()
    pipeline.source.execute(change.format(t="event"))
    pipeline.sync()
    last_change = pipeline.table("public.event")["last_change"]
    assert "partition" in last_change
    assert news in last_change


@pytest.mark.parametrize("hand", [0, 2])
def test_rolling_upkeep_under_writers_and_kills(lab: Lab, hand: int, full: bool) -> None:
    """Without a key, a row that both a load and the stream bring stays doubled."""
    fleet = fleet_of(lab, hand, full)
    source, random = fleet.source, Random(hand)

    def day(number: int) -> str:
        return f"""
            create table day_{number} (like event); alter table day_{number} replica identity full;
            insert into day_{number} select {number}, i % 50, 0 from generate_series(1, 300) i;
            alter table event attach partition day_{number} for values in ({number})
        """

    source.execute(f"""
        create table event (day int, id int, n int) partition by list (day);
        alter table event replica identity full; {day(0)}; {day(1)}; {day(2)}
    """)
    fleet.once()
    fleet.stream()
    with source.connect() as one, source.connect() as other:

        def writer(connection: Connection, parity: int) -> Callable[[], object]:
            return lambda: connection.execute(f"""
                update event set n = n + 1 where id = {2 * random.randrange(25) + parity};
                insert into event select max(day), {parity}, -1 from event
            """)

        with repeating(writer(one, 0), pause=0.02), repeating(writer(other, 1), pause=0.02):
            for number in range(3, 40 if full else 7):
                source.execute(day(number))
                wait_until(
                    lambda leaf=f"day_{number}": source.value(
                        f"select count(*) from pg_publication_rel where prrelid = '{leaf}'::regclass"
                    ),
                    "a load is under way",
                    pause=0.01,
                )
                fleet.restart(random.choice(list(fleet.instances)))
                source.execute(f"lock table event; drop table day_{number - 3}")
    fleet.kill()
    fleet.sync()
    assert_copies(fleet, {"event": 1})


def test_no_row_of_a_large_table_is_read_again(lab: Lab, full: bool) -> None:
    days, rows_a_day = 10, 2_000_000 if full else 2000
    fleet = Fleet(lab, lab.source(), [POSTGRES, Kind.MERGE, Kind.ICEBERG2_MERGE])
    source = fleet.source

    def add_day(number: int) -> None:
        day = f"date '2024-01-01' + {number}"
        source.execute(f"""
            create table day_{number} (like event including defaults);
            insert into day_{number} (day, id, amount)
            select {day}, i, i % 997 from generate_series(1, {rows_a_day}) i;
            alter table event attach partition day_{number} for values from ({day}) to ({day} + 1)
        """)

    source.execute("""
        create table event (day date, id int, amount numeric(9,2), note text default 'note',
                            spare int default 1, primary key (day, id)) partition by range (day)
    """)
    for number in range(days):
        add_day(number)
    assert rows_read_by(source, fleet.once).total() >= len(fleet.pipelines) * days * rows_a_day

    for change in ("add more int not null default 7", "rename note to remark", "drop spare"):
        source.execute(f"alter table event {change}; insert into event values ('2024-01-05', -{len(change)})")
        assert rows_read_by(source, fleet.once) == {}, change
    add_day(days)
    source.execute("alter table event detach partition day_0 concurrently")
    source.execute("drop table day_0")
    assert rows_read_by(source, fleet.once) == {f"day_{days}": len(fleet.pipelines) * rows_a_day}

    assert_copies(fleet, {"event": 1})
    fleet.pipelines[POSTGRES].assert_equal()
    for lake in fleet.lakes:
        assert mirror_differences(source.url, lake.root) == []
