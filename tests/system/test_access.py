"""The least rights that are enough, and passwords and TLS as libpq takes them."""

import re
import signal
from pathlib import Path

import pytest

from tests.system.support.database import PASSWORD, Database
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import BIG, ITEM, OTHER, big_rows
from tests.system.support.waiting import wait_until
from tools.compare import user_tables
from tools.servers import ROOT, Server, free_port


def assert_copies_and_streams(pipeline: Pipeline) -> None:
    pipeline.sync()
    pipeline.source.execute("update item set note = 'new' where id = 1; delete from item where id = 2")
    pipeline.sync()
    pipeline.assert_copied_once()


def read_through_publication(pipeline: Pipeline, scope: str) -> None:
    role = pipeline.source.create_role("replication")
    pipeline.source.execute(f"create publication by_the_dba for {scope}; grant select on item to {role}")
    pipeline.log_in_as("source", role)
    pipeline.config["source"]["publication"] = "by_the_dba"


@pytest.mark.parametrize("version", [18, 14])
@pytest.mark.parametrize("scope", ["table item", "all tables"])
def test_the_dbas_publication_needs_only_replication_and_select(lab: Lab, version: int, scope: str) -> None:
    pipeline = lab.pipeline(lab.source(version))
    pipeline.source.execute(ITEM + "revoke create on schema public from public")
    pipeline.source.execute(f"revoke temporary on database {pipeline.source.name} from public")
    read_through_publication(pipeline, scope)
    publication = "select oid, xmin::text from pg_publication"
    before = pipeline.source.rows(publication)
    pipeline.command("check").assert_done()
    assert_copies_and_streams(pipeline)
    pipeline.command("drop", "--yes").assert_done()
    assert pipeline.source.rows(publication) == before
    assert pipeline.source.slots() == []


def test_the_dbas_publication_may_have_any_name(lab: Lab) -> None:
    """Such a source is read in its own encoding. From 18, one that finds no publication sends no change."""
    pipeline = lab.pipeline(lab.source(options="encoding 'WIN1252' locale 'C' template template0"))
    pipeline.source.execute(ITEM + r"""create publication "Café, ""d'or"" \" for table item""")
    pipeline.config["source"]["publication"] = 'Café, "d\'or" \\'
    assert_copies_and_streams(pipeline)


def test_tables_outside_the_dbas_publication_are_left_alone(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    read_through_publication(pipeline, "table item")
    pipeline.once().assert_done()
    assert user_tables(pipeline.target.url) == ["public.item"]


def test_row_security_never_gives_a_partial_copy(pipeline: Pipeline) -> None:
    pipeline.source.execute(f"""
        {ITEM} alter table item enable row level security; create policy few on item using (id = 1)
    """)
    read_through_publication(pipeline, "table item")
    pipeline.once().assert_refused("item", "security")


def test_the_tables_owner_needs_no_superuser(pipeline: Pipeline) -> None:
    role = pipeline.source.create_role("replication")
    pipeline.source.execute(f"""
        {ITEM} alter table item owner to {role}; grant create on database {pipeline.source.name} to {role}
    """)
    pipeline.log_in_as("source", role)
    assert_copies_and_streams(pipeline)


@pytest.mark.parametrize("version", [18, 14])
def test_a_target_role_needs_only_to_create(lab: Lab, version: int) -> None:
    pipeline = lab.pipeline(target=lab.target(version))
    pipeline.source.execute(f"""
        {ITEM} create schema shop; create type shop.mood as enum ('fine');
        create table shop.heap (mood shop.mood); alter table shop.heap replica identity full;
        insert into shop.heap values ('fine'), (null);
    """)
    role = pipeline.target.create_role()
    pipeline.target.execute(f"""
        grant create on database {pipeline.target.name} to {role}; grant create on schema public to {role}
    """)
    pipeline.log_in_as("target", role)
    assert_copies_and_streams(pipeline)
    pipeline.source.execute("delete from shop.heap where mood is null")
    pipeline.command("resync", "public.item").assert_done()
    pipeline.sync()


def documented_grants(heading: str) -> list[str]:
    """The statements that docs/postgres.md gives first under this heading, less the optional ones."""
    section = (ROOT / "docs/postgres.md").read_text().partition(f"## {heading}\n")[2]
    lines = section.partition("```sql\n")[2].partition("```")[0].splitlines()
    return [line.partition(";")[0] for line in lines if line.startswith("GRANT") and "optional" not in line]


def grant_only(pipeline: Pipeline, side: str, grants: list[str], owner: str = "") -> None:
    """Logs in as a new role with these rights, and none that everybody has by default but to connect."""
    database = pipeline.database(side)
    role = database.create_role("replication" if side == "source" else "")
    names = {"cdc": role, "shop": database.name, "table_owner": owner}
    database.execute(f"""
        revoke all on schema public from public; revoke temporary on database {database.name} from public;
        {re.sub("|".join(names), lambda name: names[name[0]], ";".join(grants))}
    """)
    pipeline.log_in_as(side, role)


def owned_by_another(source: Database, tables: str) -> str:
    owner = source.create_role()
    source.execute(f"grant usage, create on schema public to {owner}; set role {owner}; {tables}")
    return owner


@pytest.mark.parametrize("version", [18, 14])
def test_a_whole_life_with_just_the_documented_rights(lab: Lab, version: int, full: bool) -> None:
    pipeline = lab.pipeline(lab.source(version), lab.target(version))
    source = pipeline.source
    owner = owned_by_another(
        source,
        f"""{ITEM} {BIG} create type mood as enum ('fine');
        create table heap (mood mood, twice int generated always as (2) stored);
        alter table heap replica identity full; insert into heap values ('fine'), (null);
        create table sale (id int primary key) partition by range (id);
        create table sale_1 partition of sale for values from (0) to (10); insert into sale values (1);""",
    )
    grant_only(pipeline, "source", documented_grants("The source"), owner)
    grant_only(pipeline, "target", documented_grants("The target"))
    before = source.objects()

    pipeline.command("check").assert_done()
    pipeline.sync()
    source.execute(big_rows(5))  # a backlog
    instance = pipeline.stream()
    source.execute(f"set role {owner}; alter type mood add value 'sad'")
    source.execute(f"""
        set role {owner}; alter table item add price int default 5; alter table item rename note to remark;
        update heap set mood = 'sad' where mood is null; truncate big; {OTHER}
        create table sale_2 partition of sale for values from (10) to (20); insert into sale values (11);
        drop table sale_1;
    """)
    pipeline.wait_equal(instance)
    source.execute("alter table item alter price type bigint; update item set price = id")
    pipeline.wait_equal(instance)
    instance.wait_streaming()
    pipeline.command("verify").assert_done()
    pipeline.command("changes").assert_done()
    pipeline.command("resync", "public.heap").assert_done()
    assert pipeline.table("public.heap")["copies"] > 1

    source.execute("alter table other drop constraint other_pkey")
    wait_until(lambda: source.accepts("update other set id = 2"), "the table is unpublished")
    source.execute("alter table other add primary key (id)")
    # A frozen owner's sessions have to be ended on both sides, once its lease has lapsed.
    instance.process.send_signal(signal.SIGSTOP if full else signal.SIGKILL)
    pipeline.port = free_port()
    pipeline.command("resync", "--all").assert_done()
    instance.kill()
    pipeline.sync()
    status = pipeline.status()
    assert status["error"] is None
    assert status["retained_log_bytes"] is not None

    pipeline.command("drop", "--yes").assert_done()
    assert source.slots() == source.publications() == []
    assert {
        made for made in source.objects() - before if "other" not in made and "sale_2" not in made
    } == set()
    pipeline.assert_equal()


@pytest.mark.parametrize("heading", ["The source", "Your own publication", "The target"])
def test_each_documented_right_is_needed_and_check_names_it(lab: Lab, heading: str) -> None:
    def without(left_out: str) -> Pipeline:
        pipeline = lab.pipeline()
        owner = owned_by_another(pipeline.source, ITEM)
        if heading == "Your own publication":
            pipeline.source.execute("create publication by_the_dba for table item")
            pipeline.config["source"]["publication"] = "by_the_dba"
        side = "target" if heading == "The target" else "source"
        grant_only(pipeline, side, [grant for grant in grants if grant != left_out], owner)
        return pipeline

    grants = documented_grants(heading)
    assert_copies_and_streams(without(""))
    for grant in grants:
        without(grant).command("check").assert_refused("GRANT")


def test_foreign_keys_in_the_target_need_the_replica_role(pipeline: Pipeline) -> None:
    schema = f"{ITEM} create table part (id int primary key, item int references item on delete cascade);"
    pipeline.source.execute(schema + "insert into part values (1, 1)")
    role = pipeline.target.create_role()
    pipeline.target.execute(f"""
        grant create on database {pipeline.target.name} to {role}; grant create on schema public to {role};
        set role {role}; {schema} delete from item;
    """)
    pipeline.log_in_as("target", role)
    pipeline.once().assert_refused("session_replication_role")
    pipeline.target.execute(f"grant set on parameter session_replication_role to {role}")
    assert_copies_and_streams(pipeline)


@pytest.mark.parametrize("place", ["key", "variable", "url", "PGPASSWORD", "pgpass"])
def test_a_password_is_taken_from(pipeline: Pipeline, place: str) -> None:
    pipeline.source.execute(ITEM)
    for side in ("source", "target"):
        role = pipeline.database(side).create_role("superuser")
        pipeline.log_in_as(side, role, {"key": PASSWORD, "variable": "${THE_PASSWORD}"}.get(place))
        if place == "url":
            pipeline.config[side]["url"] = pipeline.config[side]["url"].replace("@", f":{PASSWORD}@")
    if place in ("variable", "PGPASSWORD"):
        pipeline.environment["THE_PASSWORD" if place == "variable" else place] = PASSWORD
    if place == "pgpass":
        file = pipeline.directory / ".pgpass"
        file.touch(0o600)
        file.write_text(f"127.0.0.1:*:*:*:{PASSWORD}\n")
    assert_copies_and_streams(pipeline)


def test_a_password_from_the_environment_is_not_parsed(pipeline: Pipeline) -> None:
    password = "a: b #c 'd' \"e\" \\ @/%41 ${F}"
    role = pipeline.source.create_role("superuser")
    pipeline.source.execute(f"{ITEM} alter role {role} password $pw${password}$pw$")
    pipeline.log_in_as("source", role, "${THE_PASSWORD}")
    pipeline.environment["THE_PASSWORD"] = password
    assert_copies_and_streams(pipeline)


def make_certificate(server: Server, name: str, *options: str) -> Path:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-noenc", "-keyout", f"{name}.key"]
    certificate = ["-x509", "-subj", f"/CN={name}", "-out", f"{name}.crt"]
    server.run(server.tool("openssl"), "req", *key, *certificate, *options)
    return server.directory / f"{name}.crt"


def test_tls_with_a_verified_certificate(lab: Lab) -> None:
    server = lab.server()
    authority, stranger = make_certificate(server, "authority"), make_certificate(server, "stranger")
    signed = ["-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    make_certificate(server, "server", *signed)
    server.stop()
    server.settings |= {"ssl": "on", "ssl_cert_file": "../server.crt", "ssl_key_file": "../server.key"}
    server.write_file("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n")
    server.start()
    pipeline = lab.pipeline(Database.create(server), Database.create(server))
    pipeline.source.execute(ITEM)

    def trust(certificate: Path) -> None:
        for side in ("source", "target"):
            url = pipeline.database(side).url
            pipeline.config[side]["url"] = f"{url}?sslmode=verify-full&sslrootcert={certificate}"

    trust(stranger)
    pipeline.once().assert_refused("certificate")
    trust(authority)
    assert_copies_and_streams(pipeline)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("port=1,2,3", "could not match"), ("service=none", "service"), ("require_auth=md5", "requirement")],
)
def test_a_setting_that_can_never_connect_stops_the_run(pipeline: Pipeline, setting: str, cause: str) -> None:
    pipeline.config["source"]["url"] += f"?{setting}"
    pipeline.once().assert_refused(cause, "Correct source.url")


def test_a_right_to_the_catalog_that_was_taken_away_is_named(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + "revoke select on pg_locks from public")
    role = pipeline.source.create_role("replication")
    pipeline.log_in_as("source", role)
    pipeline.command("check").assert_refused("pg_locks", f"{role}", "By default every role has it")
