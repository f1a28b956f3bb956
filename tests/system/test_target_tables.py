"""What the target's tables look like, and how values that do not fit as they are get there."""

import psycopg
import pytest

from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM, large


def test_a_table_gets_its_replication_key_and_no_other_index(pipeline: Pipeline) -> None:
    pipeline.source.execute("""
        create table member (id serial primary key, email text not null unique, name text);
        create index on member (name);
        alter table member replica identity using index member_email_key;
    """)
    pipeline.sync()
    constraints = "select pg_get_constraintdef(oid) from pg_constraint where conrelid = 'member'::regclass"
    assert pipeline.target.column(constraints + " and contype <> 'n'") == ["PRIMARY KEY (email)"]
    assert pipeline.target.value("select count(*) from pg_indexes where tablename = 'member'") == 1


# The tests' PostgreSQL 14 is built without lz4.
@pytest.mark.parametrize(
    ("version", "chosen", "used"), [(18, None, "lz4"), (18, "pglz", "pglz"), (14, None, "pglz")]
)
def test_large_values_take_lz4_unless_a_compression_was_chosen(
    lab: Lab, version: int, chosen: str | None, used: str
) -> None:
    pipeline = lab.pipeline(target=lab.target(version))
    if chosen:
        pipeline.target.execute(
            f"alter database {pipeline.target.name} set default_toast_compression = {chosen}"
        )
    pipeline.source.execute("""
        create table page (path text primary key, body text collate "C", data jsonb, size int);
        insert into page values (repeat('a', 9000), repeat('b', 9000), to_jsonb(repeat('c', 9000)), 1);
    """)
    pipeline.sync()
    methods = ", ".join(f"pg_column_compression({column})" for column in ("path", "body", "data"))
    assert pipeline.target.rows(f"select {methods} from page") == [("pglz", used, used)]
    assert pipeline.target.value("select pg_collation_for(body) from page") == '"C"'


def test_a_row_that_only_just_fits_the_source_fits_the_target(pipeline: Pipeline) -> None:
    """With lz4 these short values would take 9 KB."""
    columns = ", ".join(f"repeat('a', 100) as c{number}" for number in range(450))
    pipeline.source.execute(f"""
        create table form as select 1 as id, {columns};
        alter table form add primary key (id);
    """)
    pipeline.sync()
    assert pipeline.target.value("select c449 from form") == "a" * 100


def test_enums_keep_their_order_and_domains_their_checks(pipeline: Pipeline) -> None:
    pipeline.source.execute("create type size as enum ('S', 'L')")
    pipeline.source.execute("""
        alter type size add value 'M' before 'L'; create domain positive as int check (value > 0);
        create table shirt (id positive primary key, size size);
    """)
    pipeline.sync()
    assert pipeline.target.value("select enum_range(null::size)::text") == "{S,M,L}"
    with pytest.raises(psycopg.errors.CheckViolation):
        pipeline.target.execute("select 0::positive")


def test_a_table_made_beforehand_keeps_its_wider_types_and_fires_no_trigger(pipeline: Pipeline) -> None:
    pipeline.source.execute("""
        create table item (id int primary key, note varchar(5)); insert into item values (1, 'a'), (2, 'b')
    """)
    pipeline.target.execute("""
        create table item (note text, id bigint primary key); create index by_note on item (note);
        create function refuse() returns trigger language plpgsql as $$ begin raise 'fired'; end $$;
        create trigger refuse before insert or update or delete on item
            for each row execute function refuse();
    """)
    made = pipeline.target.objects()
    pipeline.once().assert_done()
    pipeline.source.execute("insert into item values (-3, 'c'); update item set id = 4 where id = 1")
    pipeline.once().assert_done()
    expected = [("c", -3), ("b", 2), ("a", 4)]
    assert pipeline.target.rows("select * from item order by id") == expected
    pipeline.assert_copied_once()

    pipeline.command("resync", "public.item").assert_done()
    assert pipeline.target.rows("select * from item order by id") == expected
    assert pipeline.target.objects() >= made


def test_a_view_and_a_grant_on_a_copy_survive_a_resync(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    role = pipeline.target.create_role()
    pipeline.target.execute(f"create view notes as select note from item; grant select on item to {role}")
    pipeline.source.execute("insert into item values (4)")
    pipeline.command("resync", "public.item").assert_done()
    assert pipeline.target.value("select count(*) from notes") == 4
    assert pipeline.target.value(f"select has_table_privilege('{role}', 'item', 'select')")


def test_extension_types_arrive(pipeline: Pipeline) -> None:
    pipeline.source.execute("""
        create schema extras;
        create extension hstore schema extras; create extension citext; create extension vector;
        create table person (
            email citext primary key, tags extras.hstore, face vector(3), past extras.hstore[]);
        insert into person values
            ('Ann@Example.org', 'a=>NULL, "b c"=>"\\""', '[0.1,-0,3e38]', array['k=>v'::extras.hstore]),
            ('bob@example.org', '', null, null);
    """)
    pipeline.command("check", "--fix").assert_done()
    pipeline.sync()
    # The key changes its case alone, so it is equal in the target's index though its bytes differ.
    pipeline.source.psql("""
        insert into person select 'cy@example.org', tags, face, past from person where face is not null;
        update person set email = upper(email::text); update person set face = '[1,2,3]';
        delete from person where email = 'bob@example.org'; insert into person values ('Bob@example.org');
    """)
    pipeline.sync()
    pipeline.assert_copied_once()


def test_a_virtual_column_is_computed_in_the_target(pipeline: Pipeline) -> None:
    pipeline.source.execute("""
        create table line (id int primary key, twice int generated always as (n * 2) virtual, n int);
        insert into line (id, n) values (1, 1);
    """)
    pipeline.sync()
    pipeline.source.execute("insert into line (id, n) values (2, 2); update line set n = n + 5")
    pipeline.sync()
    pipeline.assert_copied_once()


@pytest.mark.parametrize(("encoding", "bad"), [("SQL_ASCII", "61ff"), ("WIN1252", "6181")])
@pytest.mark.parametrize("by", ["copy", "stream"])
def test_bytes_invalid_in_their_encoding_are_rescued(lab: Lab, encoding: str, bad: str, by: str) -> None:
    pipeline = lab.pipeline(lab.source(options=f"encoding '{encoding}' template template0"))
    pipeline.source.execute("create table note (id text primary key, body text)")
    if by == "stream":
        pipeline.sync()
    text, rescued = f"convert_from('\\x{bad}', '{encoding}')", f"\\x{bad}"
    pipeline.source.execute(f"insert into note values ('bad', {text}), ('good', 'é'), ({text}, 'bad key')")
    pipeline.once().assert_done()
    contents = 'select id, body, _tc_rescued from note order by id collate "C"'
    assert pipeline.target.rows(contents) == [
        (rescued, "bad key", {"id": rescued}),
        ("bad", None, {"body": rescued}),
        ("good", "é", None),
    ]

    pipeline.source.execute(
        f"update note set body = 'ok' where id = 'bad'; delete from note where id = {text}"
    )
    pipeline.once().assert_done()
    assert pipeline.target.rows(contents) == [("bad", "ok", None), ("good", "é", None)]


@pytest.mark.parametrize("when", ["always", "replica"])
def test_a_trigger_that_would_fire_is_refused(pipeline: Pipeline, when: str) -> None:
    pipeline.source.execute(ITEM)
    pipeline.target.execute(f"""
        create table item (id int primary key, note text);
        create trigger quiet before update on item for each row
            execute function suppress_redundant_updates_trigger();
        alter table item enable {when} trigger quiet;
    """)
    pipeline.once().assert_refused("public.item", "trigger")


def test_a_column_that_is_generated_otherwise_is_refused(pipeline: Pipeline) -> None:
    table = "create table line (id int primary key, more int generated always as (id * {}) stored)"
    pipeline.source.execute(table.format(2))
    pipeline.target.execute(table.format(3))
    pipeline.once().assert_refused("more", "expression")


def test_xml_is_copied_as_it_is_stored(pipeline: Pipeline) -> None:
    pipeline.source.execute(
        r"create table doc (id int primary key, x xml); insert into doc values (1, E'\n\n<a/>')"
    )
    pipeline.sync()


@pytest.mark.parametrize("key", ["primary key", ""], ids=["keyed", "keyless"])
def test_nulls_at_the_end_of_a_batch_stay_in_their_rows(pipeline: Pipeline, key: str) -> None:
    pipeline.source.execute(f"""
        create table sparse (body text, id int {key}, early int, late int, never int);
        alter table sparse replica identity {"default" if key else "full"};
        insert into sparse select case when i > 3 then {large("a")} end, i, 0, 0, 0
        from generate_series(1, 6) i;
    """)
    pipeline.sync()
    pipeline.source.execute("""
        update sparse set early = nullif(id < 3, false)::int, late = nullif(id = 4, false)::int, never = null;
        insert into sparse (id, early) values (7, 1), (8, null), (9, null);
    """)
    if not key:
        pipeline.source.execute("insert into sparse select from generate_series(1, 3)")
    pipeline.sync()
    pipeline.source.execute("""
        delete from sparse
        where ctid in (select ctid from sparse where id is null or id > 7 order by id desc limit 2);
        update sparse set id = id + 10 where id between 3 and 5;
    """)
    pipeline.sync()
    pipeline.assert_copied_once()


CASELESS = "create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"


def test_a_domain_keeps_its_collation(pipeline: Pipeline) -> None:
    pipeline.target.execute(CASELESS)
    pipeline.source.execute(f"""{CASELESS}
        create domain email as text collate caseless check (value <> '');
        create table member (address email primary key); insert into member values ('Ann@example.com');
    """)
    pipeline.sync()
    assert pipeline.target.value("select count(*) from member where address = 'ann@example.com'") == 1


def test_a_key_gets_its_new_collation(pipeline: Pipeline) -> None:
    pipeline.target.execute(CASELESS)
    pipeline.source.execute(f"{CASELESS} create table word (name text collate caseless primary key)")
    for statement in (
        "",
        'alter table word alter name type text collate "C"',
        "insert into word values ('a'), ('A')",
    ):
        pipeline.source.execute(statement)
        pipeline.sync()


def test_a_range_keeps_its_order(pipeline: Pipeline) -> None:
    pipeline.source.execute("""
        create type span as range (subtype = text, subtype_opclass = text_pattern_ops,
            collation = "en-x-icu");
        create table shelf (id int primary key, names span); insert into shelf values (1, '[B,a]');
    """)
    pipeline.sync()


def test_an_enum_in_another_order_is_refused_if_values_go_by_it(pipeline: Pipeline) -> None:
    pipeline.source.execute(
        "create type level as enum ('high', 'low'); create table task (id level primary key)"
    )
    pipeline.sync()
    pipeline.source.execute("""
        alter type level rename to old; create type level as enum ('low', 'high');
        alter table task alter id type level using id::text::level;
    """)
    outcome = pipeline.once()
    outcome.assert_done()
    assert "public.level has another order" in outcome.output
    pipeline.source.execute("create type levels as range (subtype = level); alter table task add span levels")
    pipeline.once().assert_refused("public.level", "another order")
    pipeline.target.execute("drop table task; drop type level")
    pipeline.sync()
