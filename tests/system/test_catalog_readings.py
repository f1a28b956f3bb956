"""A running instance describes only the tables that have changed, and still misses no change."""

import socket

from tests.system.support.database import Database
from tests.system.support.lab import Lab
from tests.system.support.link import Link
from tests.system.support.pipeline import Pipeline
from tests.system.support.waiting import wait_until

# Each table's last column, what that needs, and DDL that shows in only one part of the catalog.
CASES = {
    "renamed_type": ("a.t", "create type a.t as enum ('x')", "alter type a.t rename to u"),
    "moved_type": ("b.t", "create domain b.t as int", "alter schema b rename to b2"),
    "new_label": ("c.t[]", "create type c.t as enum ('x')", "alter type c.t add value 'y'"),
    "renamed_label": ("d.t", "create type d.t as enum ('x')", "alter type d.t rename value 'x' to 'y'"),
    "inner_field": (
        "e.t",
        "create type e.inner as (n int); create type e.t as (i e.inner[])",
        "alter type e.inner add attribute m int",
    ),
    "replaced_field": (
        "h.t",
        "create type h.t as (n int, m int)",
        "alter type h.t drop attribute m, add attribute m int",
    ),
    "renamed_collation": (
        "text collate f.t",
        'create collation f.t from "C"',
        "alter collation f.t rename to u",
    ),
    "moved_collation": ("text collate g.t", 'create collation g.t from "C"', "alter schema g rename to g2"),
    "lost_identity": ("int", "select", "alter table lost_identity replica identity nothing"),
    "new_key": (
        "int not null",
        "select",
        "alter table new_key drop constraint new_key_pkey, add primary key (id)",
    ),
    "rewritten": ("int", "select", "vacuum full rewritten"),
    "renamed_column": ("int", "select", "alter table renamed_column rename last to other"),
}


class ListeningLink(Link):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.heard = bytearray()

    def _before_passing(self, chunk: bytes, origin: socket.socket) -> None:
        self.heard += chunk


def test_the_columns_of_an_unchanged_table_are_not_read_again(pipeline: Pipeline) -> None:
    pipeline.source.execute(
        "create table quiet (id int primary key, seldom_named text); insert into quiet values (1)"
    )
    with ListeningLink(pipeline.source) as link:
        pipeline.config["source"]["url"] = link.url
        instance = pipeline.stream()
        assert b"seldom_named" in link.heard
        link.heard.clear()
        pipeline.source.execute("vacuum analyze quiet")
        pipeline.source.execute("create table mark (id int primary key)")
        instance.wait_table("public.mark", "streaming")
        assert b"seldom_named" not in link.heard
        instance.stop()


def test_a_running_instance_sees_ddl_in_each_part_of_the_catalog(pipeline: Pipeline) -> None:
    def stored() -> dict[str, tuple[str, ...]]:
        rows = pipeline.target.rows("select source_table, state, definition, lineage from twincommit.tables")
        return {name: tuple(rest) for name, *rest in rows}

    for database in (pipeline.source, pipeline.target):
        database.execute("".join(f"create schema {letter};" for letter in "abcdefgh"))
        database.execute(";".join(need for _, need, _ in CASES.values()))
    for name, (column, _, _) in CASES.items():
        pipeline.source.execute(f"create table {name} (id int primary key, last {column})")
    instance = pipeline.stream()
    before = stored()
    for name, (_, _, change) in CASES.items():
        if "collation" in name:
            pipeline.target.execute(change)
        pipeline.source.execute(change)

    def unseen() -> set[str]:
        now = stored()
        return {name for name in CASES if now[name] == before[name]}

    wait_until(lambda: not unseen(), "each change is stored")
    instance.stop()


def test_a_reading_waits_until_a_visible_commit_has_cleared_the_servers_caches(pipeline: Pipeline) -> None:
    """COMMIT PREPARED removes the files of what was dropped in between, which takes a while."""
    pipeline.source.execute("""
        create type region as enum ('north', 'south');
        create table shop (id int, region region, primary key (id, region)) partition by list (region);
        create table shop_north partition of shop for values in ('north');
        create table shop_south partition of shop for values in ('south');
        insert into shop values (1, 'north'), (2, 'south');
        create table note (id int primary key);
        create schema junk;
        create materialized view junk.big as select repeat('x', 1000) from generate_series(1, 50000);
    """)
    pipeline.source.commit_each("execute format('create sequence junk.s%s', i)", 1000)
    instance = pipeline.stream()
    with pipeline.source.connect() as connection:
        connection.execute(f"""
            begin; alter type region rename value 'north' to 'nord'; insert into note values (1);
            drop schema junk cascade; prepare transaction '{pipeline.source.name}'
        """)
        connection.execute(f"commit prepared '{pipeline.source.name}'")
    pipeline.wait_equal(instance)
    pipeline.source.execute("drop table shop_north")
    pipeline.wait_equal(instance, seconds=20)


GENERATED = """
    create type mood as enum ('sad', 'glad');
    create table feeling (id int primary key, mood mood,
        is_sad bool generated always as (mood = 'sad') stored) partition by range (id);
    create table early partition of feeling for values from (0) to (10);
    insert into feeling values (1, 'sad');
"""


def test_an_expression_follows_a_label_that_is_renamed(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.source(14))
    pipeline.source.execute(GENERATED)
    instance = pipeline.stream()
    pipeline.source.execute("alter type mood rename value 'sad' to 'blue'")
    pipeline.source.execute(
        "create table late partition of feeling default; insert into feeling values (10, 'blue')"
    )
    pipeline.wait_equal(instance)
    assert pipeline.target.column("select is_sad from feeling") == [True, True]


def test_a_lock_on_a_partition_with_its_roots_expression_holds_up_no_reading(lab: Lab) -> None:
    pipeline = lab.pipeline(lab.source(14))
    pipeline.source.execute(GENERATED)
    pipeline.sync()
    with pipeline.source.connect() as holder:
        holder.execute("begin; lock table early")
        pipeline.once().assert_done()
