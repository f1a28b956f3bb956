"""A lake gets the generated columns that the log does not carry: stored ones before 18, and virtual ones."""

import pytest

from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.scenario import OWN_FOLDER, Scenario

UNLOGGED = pytest.mark.parametrize(("version", "how"), [(14, "stored"), (18, "virtual")])

DOC = """
    create table doc (id int primary key, title text, body text, seen int,
        words tsvector generated always as (to_tsvector('simple', title || ' ' || body)) stored);
    alter table doc alter body set storage external;
    insert into doc values (1, 'old', repeat('word ', 2000));
"""


def lakes(lab: Lab, version: int, options: str = "") -> list[Lake]:
    source = lab.source(version, options)
    return [lab.lake(kind, source) for kind in (Kind.MERGE, Kind.APPEND)]


def replay(pipelines: list[Lake], *parts: str) -> None:
    """The first part is copied, and the others must come through the log. The lakes share a source."""
    for part in parts:
        pipelines[0].source.psql(part)
        for lake in pipelines:
            lake.sync()
    for lake in pipelines:
        lake.assert_copied_once()


def copies(lake: Lake, table: str) -> int:
    return int(lake.table(f"public.{table}")["copies"])


def test_large_inputs_and_tables_without_a_key(lab: Lab) -> None:
    source = lab.source(14)
    replay([lab.lake(kind, source) for kind in Kind], *Scenario(OWN_FOLDER / "computed-columns.sql").parts)


@UNLOGGED
def test_types_modifiers_and_collations(lab: Lab, version: int, how: str) -> None:
    collation = "en-x-icu" if version == 18 else "C"  # the oldest server is built without ICU
    columns = {
        "rounded numeric(6, 1)": "price * 3",
        "narrowed smallint": "price",
        "padded char(8)": "code",
        "short varchar(40)": "name || code",
        "code_bytes int": "octet_length(code)",
        "sorts_early bool": "name < 'B'",
        "loud text": "upper(name)",
        "ratio float8": "id / 3.0::float8",
        "due date": "(at at time zone 'Asia/Tokyo')::date + id",
        "second timestamp(0)": "at at time zone 'UTC'",
        "inner_doc jsonb": "doc -> 'a'",
        "longer int[]": "list || id",
        "digest bytea": "sha256(raw)",
        "span interval": "id * interval '1 day'",
        "fixed int": "42",
    }
    generated = ", ".join(f"{column} generated always as ({text}) {how}" for column, text in columns.items())
    values = """
        ({} + 1, 1.55, 'ab', 'apple é', '2024-02-28 23:00:00.7+00',
         '{{"a": [1, "x"]}}', '{{1,null}}', '\\x00ff'),
        ({} + 2, null, null, null, null, null, null, null)
    """
    insert = "insert into item (id, price, code, name, at, doc, list, raw) values " + values
    replay(
        lakes(lab, version),
        f"""
        create table item (id int primary key, gone int, price numeric(5, 2), {generated}, code char(4),
                           name text collate "{collation}", at timestamptz, doc jsonb, list int[], raw bytea);
        alter table item drop gone;
        {insert.format(0, 0)}
        """,
        insert.format(2, 2),
        "update item set id = 9, price = -7.25 where id = 1; delete from item where id = 2",
    )


def test_types_and_functions_of_the_user(lab: Lab) -> None:
    replay(
        lakes(lab, 14),
        """
        create type mood as enum ('sad', 'glad');
        create domain cents as numeric(8, 2) not null;
        create function cheer(mood) returns mood immutable language sql as $$ select 'glad'::public.mood $$;
        create table "A b" (id int primary key, v mood, i1 cents,
                            "r""s" mood generated always as (cheer(v)) stored,
                            third cents generated always as (i1 / 3) stored);
        """,
        """insert into "A b" values (1, 'sad', 10), (2, null, 0.5)""",
    )


def test_a_publication_that_leaves_stored_columns_out(lab: Lab) -> None:
    lake = lab.lake()
    lake.config["source"]["publication"] = "theirs"
    replay(
        [lake],
        """
        create table line (twice int generated always as (n * 2) stored, id int primary key, n int);
        create publication theirs for table line;
        """,
        "insert into line (id, n) values (1, 2), (2, 3); update line set n = 5 where id = 1",
    )


@UNLOGGED
def test_a_large_input_and_the_key_both_stay_as_they_are(lab: Lab, version: int, how: str) -> None:
    replay(
        lakes(lab, version),
        f"""
        create table doc (id int primary key, body text, seen int,
                          sum int generated always as (id + length(body)) {how});
        alter table doc alter body set storage external;
        insert into doc values (1, repeat('x', 9000));
        """,
        "update doc set seen = 1; insert into doc values (2, repeat('y', 8000)); update doc set seen = 2",
    )


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.APPEND])
def test_an_input_that_the_log_lacks_is_not_guessed(lab: Lab, kind: Kind) -> None:
    lake = lab.lake(kind, lab.source(14))
    replay([lake], DOC + "create table other (id int primary key)")
    lake.source.execute("update doc set title = 'new'; insert into other values (1)")
    outcome = lake.once()
    outcome.assert_done()
    assert "REPLICA IDENTITY FULL" in outcome.output
    lake.assert_equal()
    assert (copies(lake, "doc"), copies(lake, "other")) == (2, 1)


def test_whole_old_rows_give_every_input(lab: Lab) -> None:
    replay(
        lakes(lab, 14),
        DOC + "alter table doc replica identity full",
        "update doc set title = 'new'; update doc set seen = 1",
    )


def test_a_generated_key_takes_whole_old_rows(lab: Lab) -> None:
    pipelines = lakes(lab, 14)
    pipelines[0].source.execute("""
        create table person (email text, folded text generated always as (lower(email)) stored primary key);
        insert into person values ('A@x'), ('B@x'), ('C@x');
    """)
    pipelines[0].once().assert_refused("public.person", "REPLICA IDENTITY FULL")
    replay(
        pipelines,
        "alter table person replica identity full",
        """
        update person set email = 'a@X' where folded = 'a@x';
        update person set email = 'D@x' where folded = 'b@x';
        delete from person where folded = 'c@x';
        """,
    )


def test_a_table_that_publishing_would_break_is_still_refused(lab: Lab) -> None:
    lake = lab.lake()
    lake.source.execute("""
        create table heap (n int, twice int generated always as (n * 2) virtual);
        alter table heap replica identity full;
    """)
    lake.once().assert_refused("public.heap", "generated")


def test_each_partition_has_its_own_order_expression_and_oid(lab: Lab) -> None:
    lake = lab.lake()
    lake.config["source"]["publication"] = "theirs"
    replay(
        [lake],
        """
        create table line (id int primary key, more int generated always as (n * 2) stored, n int,
                           home bigint generated always as (tableoid::bigint)) partition by range (id);
        create table low partition of line for values from (0) to (10);
        create table high (home bigint generated always as (tableoid::bigint), n int,
                           more int generated always as (n * id) stored, id int not null);
        alter table line attach partition high for values from (10) to (20);
        insert into line (id, n) values (1, 1), (11, 1);
        create publication theirs for table line;
        """,
        "insert into line (id, n) values (2, 5), (12, 5); update line set id = 13 where id = 1",
    )


def test_a_virtual_column_with_two_values_is_refused(lab: Lab) -> None:
    lake = lab.lake()
    lake.source.execute("""
        create table line (id int primary key, more int generated always as (id * 2)) partition by range (id);
        create table part partition of line (more generated always as (id * 3)) default;
    """)
    lake.once().assert_refused("public.line", "partitions")


@UNLOGGED
def test_streamed_transactions_with_savepoints(lab: Lab, version: int, how: str) -> None:
    def fill(first: int, last: int) -> str:
        return (
            f"insert into line (id, pad) select i, repeat('x', 900) from generate_series({first}, {last}) i"
        )

    lake = lab.lake(source=lab.source(version))
    replay(
        [lake],
        f"""
        create table line (id int primary key, twice int generated always as (id * 2) {how}, pad text);
        create table other (id int primary key);
        """,
    )
    with lake.source.connect() as large:
        large.execute(f"begin; {fill(1, 6000)}; insert into other values (1)")
        lake.source.commit_each("insert into line (id) values (-i); insert into other values (-i)", 200)
        large.execute(f"savepoint s; insert into other values (2); {fill(6001, 16000)}; rollback to s")
        large.execute(f"{fill(6001, 6010)}; commit")
        large.execute(f"begin; {fill(20000, 26000)}; rollback")
    lake.sync()
    lake.assert_copied_once()


def test_results_far_larger_than_their_inputs(lab: Lab) -> None:
    replay(
        [lab.lake()],
        "create table line (id int primary key, wide text generated always as (repeat(id::text, 50000)))",
        "insert into line select generate_series(1, 200)",
    )


@pytest.mark.parametrize("encoding", ["WIN1252", "LATIN1", "SQL_ASCII"])
def test_other_encodings(lab: Lab, encoding: str) -> None:
    replay(
        lakes(lab, 14, f"encoding '{encoding}' locale 'C' template template0"),
        """
        create table word (w text, both_ways text generated always as (w || 'é' || w) stored,
                           size int generated always as (octet_length(w)) stored);
        alter table word replica identity full;
        insert into word values ('süß'), ('año');
        """,
        "insert into word values ('ÿ'), (''), (null); update word set w = 'ça' where w = 'año'",
    )


def test_text_that_is_invalid_in_its_encoding(lab: Lab) -> None:
    lake = lab.lake(source=lab.source(14, "encoding 'WIN1252' locale 'C' template template0"))
    replay(
        [lake],
        """
        create table word (id int primary key, w text, twice text generated always as (w || w) stored,
                           size int generated always as (length(w)) stored)
        """,
    )
    lake.source.execute(r"insert into word values (1, E'a\x81')")
    lake.once().assert_done()
    [row] = lake.rows("word")
    assert (row["twice"], row["size"]) == (None, 2)
    assert "61816181" in row["_tc_rescued"]
    lake.assert_copied_once()


def test_an_expression_that_fails_stops_only_its_table(lab: Lab) -> None:
    lake = lab.lake()
    replay(
        [lake],
        """
        create table bad (id int primary key, digits text, n int generated always as (digits::int));
        create table good (id int primary key, twice int generated always as (id * 2));
        """,
    )
    lake.source.execute("insert into bad values (1, 'private-value'); insert into good values (1)")
    outcome = lake.once()
    outcome.assert_refused("public.bad")
    assert "private-value" not in outcome.output
    assert lake.rows("good") == [{"id": 1, "twice": 2}]
    assert lake.rows("bad") == []
    lake.source.execute("update bad set digits = '7'")
    lake.sync()
    assert copies(lake, "good") == 1


def test_a_virtual_value_that_is_too_long_is_not_cut_short(lab: Lab) -> None:
    lake = lab.lake()
    replay([lake], "create table word (w text primary key, short varchar(3) generated always as (w))")
    lake.source.execute("insert into word values ('four')")
    lake.once().assert_refused("public.word")


def test_a_new_expression_has_the_table_copied_again(lab: Lab) -> None:
    lake = lab.lake()
    lake.config["source"]["publication"] = "theirs"
    replay(
        [lake],
        """
        create table line (id int primary key, more int generated always as (id * 2) stored);
        create publication theirs for table line;
        insert into line values (1);
        """,
    )
    lake.source.execute("alter table line alter more set expression as (id * 3); insert into line values (2)")
    lake.sync()
    assert copies(lake, "line") == 2


def test_a_function_is_followed_to_its_new_name(lab: Lab) -> None:
    lake = lab.lake(source=lab.source(14))
    lake.source.execute("""
        create function f(int) returns int immutable return $1 * 2;
        create table line (id int primary key, twice int generated always as (f(id)) stored);
    """)
    instance = lake.stream()
    # The new table shows when the catalog has been read again.
    lake.source.execute("""
        alter function f rename to g;
        create function f(int) returns int immutable return 0;
        create table sign (id int primary key);
    """)
    instance.wait_table("public.sign", "streaming")
    lake.source.execute("insert into line values (4)")
    lake.wait_equal(instance)
    instance.stop()
    lake.assert_copied_once()
