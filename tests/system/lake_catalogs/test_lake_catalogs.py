"""Iceberg tables in a REST catalog and in a Hive metastore."""

import json
import re
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pyarrow as pa
import pytest
from pyiceberg.exceptions import NamespaceAlreadyExistsError
from pyiceberg.table import Table
from pyiceberg.transforms import IdentityTransform

from tests.system.support.azurite import Certificate
from tests.system.support.bank import transfers
from tests.system.support.catalogs import TYPES, Catalog, CatalogServers, Make
from tests.system.support.catalogs_relay import (
    CLIENT_ID,
    CLIENT_SECRET,
    Gateway,
    refusal,
)
from tests.system.support.instance import Json
from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.lake_bank import assert_books_are_right, wait_for_new_transfers
from tests.system.support.memory_cap import CAPPED
from tests.system.support.spark import Spark
from tests.system.support.tables import CHANGES, OTHER
from tests.system.support.waiting import wait_until

VERSIONS = [Kind.ICEBERG2_MERGE, Kind.ICEBERG3_MERGE]


def premade(catalog: Catalog, location: Path, **properties: str) -> Table:
    with suppress(NamespaceAlreadyExistsError):
        catalog.client.create_namespace(catalog.name("item")[:-1])
    schema = pa.schema([pa.field("id", pa.int32(), nullable=False), ("note", pa.string())])
    return catalog.client.create_table(
        catalog.name("item"), schema, f"file://{location}", properties=properties
    )


# Names


@pytest.mark.parametrize("kind", VERSIONS)
@pytest.mark.parametrize("catalog_type", TYPES)
def test_readers_find_tables_by_name(
    make: Make, spark_if_full: Spark | None, catalog_type: str, kind: Kind
) -> None:
    catalog = make(catalog_type, kind)
    lake = catalog.lake
    lake.sync()
    lake.source.execute(CHANGES)
    lake.sync()
    lake.assert_copied_once()
    table = catalog.table("item")
    assert table.format_version == kind.settings["format_version"]
    assert all(snapshot.summary["twincommit.position"] for snapshot in table.snapshots())
    assert not list(lake.root.rglob("version-hint.text"))
    found = [table.scan().to_arrow()]
    if spark_if_full:
        name = ".".join((lake.name, *catalog.name("item")))
        found.append(spark_if_full.sql(f"select * from {name}", catalog.spark_settings(lake.name)))
    for rows in found:
        assert sorted(tuple(row.values()) for row in rows.to_pylist()) == sorted(
            lake.source.rows("table item")
        )


def test_the_default_namespace_is_the_schema(catalog: Catalog) -> None:
    lake = catalog.lake
    del catalog.settings["namespace"]
    lake.source.execute(f"create schema {lake.name}; alter table item set schema {lake.name}")
    lake.once().assert_done()
    assert catalog.client.list_tables(lake.name) == [(lake.name, "item")]


def test_awkward_names(catalog: Catalog) -> None:
    names = ["Mixed Case", "a.b", "a/b\\c", "100%+x?#&;=", "naïve 表", "..", "unit\x1fsep", "history"]
    for name in names:
        catalog.lake.source.execute(f"""
            create schema "{name}";
            create table "{name}"."{name}"
                (id int primary key, "Odd, name" numeric(9, 2), tags text[], at timestamptz);
            insert into "{name}"."{name}" values (1, 2.5, '{{a}}', now());
        """)
    catalog.lake.once().assert_done()
    for name in names:
        catalog.lake.source.execute(f'insert into "{name}"."{name}" values (2)')
    catalog.lake.once().assert_done()
    catalog.lake.assert_copied_once()
    for name in names:
        assert catalog.table(name, name).scan().to_arrow().num_rows == 2, name


@pytest.mark.parametrize(("catalog_type", "twin"), [("rest", "a/b"), ("hive", "A_2fB")])
def test_tables_that_would_share_a_name_are_refused(make: Make, catalog_type: str, twin: str) -> None:
    tables = f'create table a_2fb (id int primary key); create table "{twin}" (id int primary key)'
    catalog = make(catalog_type, tables=tables)
    catalog.lake.command("check").assert_refused("public.a_2fb", f"public.{twin}")
    catalog.lake.once().assert_refused("public.a_2fb", f"public.{twin}")


def test_a_later_table_does_not_take_the_name_of_another(hive: Catalog) -> None:
    hive.lake.sync()
    instance = hive.lake.stream()
    hive.lake.source.execute('create table "Item" (id int primary key); insert into "Item" values (9)')
    instance.wait_table("public.Item", "blocked")
    hive.lake.assert_equal(["public.item"])


def test_a_name_too_long_for_hive_is_refused(hive: Catalog) -> None:
    hive.lake.source.execute(f'create table "{"-" * 60}" (id int primary key)')
    hive.lake.command("check").assert_refused("-" * 60, "too long")


# Configuration and `check`


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"uri": "http://127.0.0.1:1"}, "type"),
        ({"type": "glue"}, "type"),
        ({"type": "rest"}, "uri"),
        ({"type": "rest", "uri": "http://me:never-shown@127.0.0.1:1"}, "uri"),
        ({"type": "rest", "uri": "http://127.0.0.1:1", "credential": "never-shown"}, "credential"),
        ({"type": "rest", "uri": "http://127.0.0.1:1", "token": "Bearer never-shown"}, "token"),
        ({"type": "rest", "uri": "http://127.0.0.1:1", "token": "never-shown", "credential": "a:b"}, "token"),
        ({"type": "rest", "uri": "http://127.0.0.1:1", "scope": "all"}, "scope"),
        ({"type": "rest", "uri": "http://127.0.0.1:1", "namespace": "a..{schema}"}, "namespace"),
        ({"type": "rest", "uri": "http://127.0.0.1:1", "namespace": "{table}"}, "namespace"),
        ({"type": "hive", "uri": "thrift://127.0.0.1"}, "uri"),
        ({"type": "hive", "uri": "thrift://127.0.0.1:1", "namespace": "a.b"}, "namespace"),
        ({"type": "hive", "uri": "thrift://127.0.0.1:1", "token": "never-shown"}, "token"),
    ],
)
def test_a_wrong_key_is_named(lab: Lab, settings: Json, key: str) -> None:
    lake = lab.lake(Kind.ICEBERG2_MERGE)
    lake.settings["catalog"] = settings
    outcome = lake.command("check")
    outcome.assert_refused(f"target.catalog.{key}", code=2)
    assert "never-shown" not in outcome.output


def test_check_leaves_nothing(catalog: Catalog) -> None:
    catalog.lake.command("check").assert_done()
    assert catalog.is_untouched()
    assert not list(catalog.lake.root.iterdir())


def test_check_names_a_catalog_that_is_not_there(catalog: Catalog) -> None:
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        catalog.settings["uri"] = uri = catalog.uri.replace(
            f":{catalog.port}", f":{dead_end.getsockname()[1]}"
        )
        catalog.lake.command("check").assert_refused(uri)


def test_check_names_a_uri_with_the_wrong_path(rest: Catalog) -> None:
    rest.settings["uri"] += "/v1"
    rest.lake.command("check").assert_refused("target.catalog.uri")


def test_check_names_a_server_that_is_no_metastore(hive: Catalog, servers: CatalogServers) -> None:
    hive.settings["uri"] = f"thrift://127.0.0.1:{servers.port('rest')}"
    hive.lake.command("check").assert_refused("target.catalog.uri")


# REST


def test_a_token(rest: Catalog, gateway: Gateway) -> None:
    gateway.tokens = {"right-never-shown"}
    rest.lake.command("check").assert_refused("401", "target.catalog.token")
    rest.settings["token"] = "wrong-never-shown"
    for outcome in (rest.lake.command("check"), rest.lake.once()):
        outcome.assert_refused("401", "target.catalog.token")
        assert "never-shown" not in outcome.output
    assert rest.is_untouched()
    rest.settings["token"] = "right-never-shown"
    rest.lake.sync()
    assert not any(
        b"never-shown" in path.read_bytes() for path in rest.lake.root.rglob("*") if path.is_file()
    )


def test_a_reply_past_the_limit_is_refused(rest: Catalog, gateway: Gateway) -> None:
    gateway.config["defaults"]["padding"] = "x" * 120 * 2**20
    rest.lake.launcher = CAPPED
    rest.lake.command("check").assert_refused("larger than 120 MiB")


def test_a_wrong_credential(rest: Catalog, gateway: Gateway) -> None:
    rest.settings["credential"] = f"{CLIENT_ID}:wrong-never-shown"
    outcome = rest.lake.command("check")
    outcome.assert_refused("credential", f"{gateway.uri}/v1/oauth/tokens")
    assert "never-shown" not in outcome.output
    assert gateway.forms[0]["scope"] == "catalog"


def test_tokens_are_renewed_when_refused_and_before_they_expire(rest: Catalog, gateway: Gateway) -> None:
    lake = rest.lake
    gateway.tokens = set()
    rest.settings |= {
        "credential": f"{CLIENT_ID}:{CLIENT_SECRET}",
        "token_uri": f"{gateway.uri}/login",
        "scope": "PRINCIPAL_ROLE:ALL",
    }
    instance = lake.stream()

    def tokens_for_a_change() -> int:
        before = len(gateway.issued)
        lake.source.execute("insert into item select max(id) + 1 from item")
        lake.wait_equal(instance)
        return len(gateway.issued) - before

    tokens_for_a_change()
    assert tokens_for_a_change() == 0
    gateway.lifetime_seconds = 1
    gateway.tokens = set()
    tokens_for_a_change()
    wait_until(tokens_for_a_change, "a token that is still taken is renewed")
    status = json.dumps(instance.status())
    instance.stop()
    assert {(form["grant_type"], form["scope"]) for form in gateway.forms} == {
        ("client_credentials", "PRINCIPAL_ROLE:ALL")
    }
    assert "HTTP 401" not in instance.log()
    assert not any(secret in instance.log() + status for secret in ("never-shown", "issued-"))


def test_a_token_that_has_since_been_renewed_is_not_quoted(rest: Catalog, gateway: Gateway) -> None:
    gateway.tokens, gateway.lifetime_seconds = set(), 0
    rest.settings["credential"] = f"{CLIENT_ID}:{CLIENT_SECRET}"
    gateway.intercept = lambda method, path, body: (
        refusal(400, f"{gateway.issued[-1]} may not commit") if b"add-snapshot" in body else None
    )
    outcome = rest.lake.once()
    outcome.assert_refused("may not commit")
    assert "issued-" not in outcome.output


def test_the_catalogs_settings_are_followed_over_few_connections(rest: Catalog, gateway: Gateway) -> None:
    gateway.prefix = "main%7Clake/"
    gateway.config = {
        "defaults": {"prefix": "overridden", "namespace-separator": "%2E"},
        "overrides": {"prefix": "main%7Clake"},
    }
    rest.settings["warehouse"] = "sales & more"
    rest.lake.sync()
    assert gateway.requests[0] == "GET /api/v1/config?warehouse=sales%20%26%20more"
    assert f"POST /api/v1/main%7Clake/namespaces/{rest.lake.name}%2Epublic/tables/item" in gateway.requests
    assert len(gateway.connections) * 2 < len(gateway.requests)


def test_https_needs_a_known_authority(lab: Lab, rest: Catalog, tmp_path: Path) -> None:
    certificate = Certificate.create(tmp_path)
    lab.enter_context(Gateway(rest, certificate))
    rest.lake.command("check").assert_refused("SSL_CERT_FILE")
    rest.lake.environment["SSL_CERT_FILE"] = str(certificate.path)
    rest.lake.sync()


@pytest.mark.parametrize(
    ("answer", "nouns"),
    [
        (refusal(403, "Not an owner"), ["403", "Not an owner", "create"]),
        (refusal(400, "Unknown version"), ["400", "Unknown version", "format_version"]),
        (refusal(409, "A view has that name"), ["public.item", "A view has that name"]),
        ((200, {"metadata": {"location": "file:///theirs"}}), ["file:///theirs", "target.path"]),
    ],
    ids=["forbidden", "invalid", "view", "elsewhere"],
)
def test_a_refusal_to_create_is_explained(
    rest: Catalog, gateway: Gateway, answer: tuple[int, Json], nouns: list[str]
) -> None:
    gateway.intercept = lambda method, path, body: answer if b"stage-create" in body else None
    rest.lake.once().assert_refused(*nouns)
    assert not rest.table("item")


@pytest.mark.parametrize(
    "answer",
    [
        refusal(503, "Busy"),
        (404, {}),
        (404, {"error": "Not Found"}),
        (404, {"error": {"type": "NotFoundException", "message": "No such metadata file", "code": 404}}),
        (200, {}),
    ],
    ids=["503", "404", "no-route", "no-file", "empty"],
)
def test_an_outage_is_waited_out(rest: Catalog, gateway: Gateway, answer: tuple[int, Json]) -> None:
    instance = rest.lake.stream()
    gateway.intercept = lambda method, path, body: answer if "/namespaces/" in path else None
    rest.lake.source.execute(CHANGES)
    wait_until(lambda: f"HTTP {answer[0]}" in instance.log(), "the outage is logged")
    gateway.intercept = lambda *_: None
    rest.lake.wait_equal(instance)
    rest.lake.assert_copied_once()


def test_a_catalog_whose_clock_is_behind_ours_is_waited_for(rest: Catalog, gateway: Gateway) -> None:
    instance = rest.lake.stream()
    gateway.rewrite = lambda body: re.sub(
        rb'(?<="timestamp-ms":)\d+', lambda time: b"%d" % (int(time[0]) + 3_600_000), body
    )
    rest.lake.source.execute(CHANGES)
    instance.wait_logged("Set the clocks")
    gateway.rewrite = lambda body: body
    rest.lake.wait_equal(instance)
    rest.lake.assert_copied_once()


def test_a_commit_that_an_upgrade_of_the_format_outruns_is_made_anew(make: Make, lab: Lab) -> None:
    rest = make("rest", Kind.ICEBERG2_APPEND)
    gateway = lab.enter_context(Gateway(rest))
    instance = rest.lake.stream()

    def upgrade(table: str) -> None:
        gateway.choose = lambda table: None
        url = f"{rest.uri}/v1/namespaces/{'%1F'.join(rest.name(table)[:-1])}/tables/{table}"
        body = {"requirements": [], "updates": [{"action": "upgrade-format-version", "format-version": 3}]}
        urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})).close()

    gateway.choose = upgrade
    rest.lake.source.execute(CHANGES)
    rest.lake.wait_equal(instance)
    assert rest.table("item").format_version == 3


# Tables that others made or dropped


def test_an_empty_table_made_beforehand_is_used(catalog: Catalog) -> None:
    made = premade(catalog, catalog.lake.folder("item"))
    catalog.lake.sync()
    catalog.lake.source.execute(CHANGES)
    catalog.lake.sync()
    assert catalog.table("item").metadata.table_uuid == made.metadata.table_uuid


def test_a_table_with_rows_is_refused(catalog: Catalog) -> None:
    made = premade(catalog, catalog.lake.folder("item"))
    made.append(pa.table({"id": [9], "note": ["theirs"]}, made.schema().as_arrow()))
    catalog.lake.command("check").assert_refused("public.item")
    catalog.lake.once().assert_refused("public.item")
    assert catalog.table("item").metadata_location == made.metadata_location


def test_rows_that_a_table_gets_during_the_first_copy_stay(rest: Catalog, gateway: Gateway) -> None:
    made = premade(rest, rest.lake.folder("item"))

    def append(table: str) -> None:
        gateway.choose = lambda table: None
        made.append(pa.table({"id": [9], "note": ["theirs"]}, made.schema().as_arrow()))

    gateway.choose = append
    rest.lake.once().assert_refused("public.item", "holds rows")
    assert rest.table("item").metadata_location == made.metadata_location


def test_a_table_in_another_place_is_refused(catalog: Catalog, tmp_path: Path) -> None:
    made = premade(catalog, tmp_path / "elsewhere")
    catalog.lake.command("check").assert_refused("public.item", "elsewhere")
    catalog.lake.once().assert_refused("public.item")
    assert catalog.table("item").metadata_location == made.metadata_location


def test_a_hive_table_that_is_not_iceberg_is_refused(hive: Catalog, tmp_path: Path) -> None:
    premade(hive, tmp_path / "plain")
    with hive.metastore() as client:
        entry = client.get_table(*hive.name("item"))
        entry.parameters = {"EXTERNAL": "TRUE"}
        client.alter_table(*hive.name("item"), entry)
    for outcome in (hive.lake.command("check"), hive.lake.once()):
        outcome.assert_refused("public.item", ".".join(hive.name("item")), "not an Iceberg table")


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
def test_a_dropped_table_is_blocked_until_its_files_are_gone(catalog: Catalog, running: bool) -> None:
    lake = catalog.lake
    lake.source.execute(OTHER)
    lake.sync()
    instance = lake.stream() if running else None
    catalog.client.drop_table(catalog.name("item"))
    lake.source.execute(CHANGES)
    instance = instance or lake.start()
    instance.wait_table("public.item", "blocked")
    lake.source.execute("insert into other values (2)")
    wait_until(lambda: not lake.differences(["public.other"]), "the other table goes on")
    instance.stop()
    assert not catalog.table("item")
    shutil.rmtree(lake.folder("item"))
    lake.command("resync", "public.item").assert_done()
    lake.sync()


def test_a_renamed_table_keeps_its_files(catalog: Catalog) -> None:
    lake = catalog.lake
    lake.sync()
    catalog.client.rename_table(catalog.name("item"), catalog.name("archive"))
    lake.settings["retain_snapshots"] = "1ms"
    lake.once().assert_refused("public.item")
    lake.command("resync", "public.item").assert_refused("public.item")
    lake.command("maintain")
    assert catalog.table("archive").scan().to_arrow().num_rows == 3


@pytest.mark.parametrize(("catalog_type", "copies_properties"), [("hive", False), ("rest", True)])
def test_a_renamed_table_keeps_its_folder_from_a_new_one_of_its_name(
    make: Make, catalog_type: str, copies_properties: bool
) -> None:
    catalog = make(catalog_type)
    lake = catalog.lake
    lake.sync()
    archive = catalog.client.rename_table(catalog.name("item"), catalog.name("archive"))
    premade(catalog, lake.folder("item"), **(archive.properties if copies_properties else {}))
    lake.once().assert_refused("public.item")
    lake.command("resync", "public.item").assert_refused("public.item", "renamed")
    lake.command("maintain")
    assert catalog.table("archive").scan().to_arrow().num_rows == 3


def test_an_empty_table_does_not_pass_for_the_one_whose_name_it_is_given(rest: Catalog) -> None:
    lake = rest.lake
    lake.sync()
    lake.source.execute("create table fresh (like item including all)")
    lake.sync()
    rest.client.drop_table(rest.name("item"))
    rest.client.rename_table(rest.name("fresh"), rest.name("item"))
    lake.once().assert_refused("twincommit resync public.item")


# Pipelines with one folder


def rival_of(catalog: Catalog, make: Make) -> Catalog:
    """It has other namespaces, and the same folders."""
    rival = make(catalog.kind)
    rival.lake.settings["root"] = catalog.lake.settings["root"]
    return rival


def test_a_folder_goes_to_the_pipeline_whose_copy_began_first(
    rest: Catalog, gateway: Gateway, make: Make
) -> None:
    rival, outcomes = rival_of(rest, make), []
    gateway.intercept = lambda method, path, body: (
        outcomes.append(rival.lake.once()) if b"stage-create" in body else None
    )
    rest.lake.sync()
    outcomes[0].assert_refused("public.item", "claimed")
    assert not rival.table("item")


def test_a_folder_whose_first_copy_failed_is_free_after_a_drop(
    rest: Catalog, gateway: Gateway, make: Make
) -> None:
    rival = rival_of(rest, make)
    gateway.intercept = lambda method, path, body: refusal(403, "No") if b"stage-create" in body else None
    rest.lake.once().assert_refused("403")
    rival.lake.command("check").assert_refused("public.item", "claimed")
    rest.lake.command("drop", "--yes").assert_done()
    rival.lake.sync()


def test_an_empty_table_of_a_dropped_pipeline_is_taken_over(rest: Catalog, make: Make) -> None:
    rest.lake.source.execute("truncate item")
    rest.lake.sync()
    rest.lake.command("drop", "--yes").assert_done()
    heir = rival_of(rest, make)
    heir.lake.command("check").assert_refused("public.item")
    heir.settings["namespace"] = rest.settings["namespace"]
    heir.lake.sync()


# Schemas and statistics


def test_a_copy_may_change_the_types_of_columns(catalog: Catalog) -> None:
    """A metastore refuses such a change to its own list of columns."""
    lake = catalog.lake
    lake.sync()
    lake.source.execute("alter table item alter note type date using date '1999-12-31'")
    lake.command("resync", "public.item").assert_done()
    lake.sync()


def test_a_sort_order_goes_with_its_column(catalog: Catalog) -> None:
    lake = catalog.lake
    lake.sync()
    with catalog.table("item").update_sort_order() as order:
        order.asc("note", IdentityTransform())
    lake.source.execute(CHANGES + "alter table item add extra int")
    lake.sync()
    assert catalog.table("item").sort_order().fields
    lake.source.execute("alter table item drop note")
    lake.command("resync", "public.item").assert_done()
    lake.sync()
    assert catalog.table("item").sort_order().is_unsorted


def test_the_metastore_keeps_no_figures_that_a_commit_outdates(hive: Catalog) -> None:
    hive.lake.sync()
    with hive.metastore() as client:
        entry = client.get_table(*hive.name("item"))
        outdated = {"COLUMN_STATS_ACCURATE": '{"BASIC_STATS":"true"}', "twincommit.position": "0"}
        entry.parameters |= outdated | {"comment": "kept"}
        client.alter_table(*hive.name("item"), entry)
        hive.lake.source.execute(CHANGES)
        hive.lake.sync()
        parameters = client.get_table(*hive.name("item")).parameters
    assert parameters["comment"] == "kept"
    assert not outdated.keys() & parameters.keys()


def test_spark_compacts_through_the_catalog_beside_a_busy_pipeline(bank: Catalog, spark: Spark) -> None:
    lake = bank.lake
    name, settings = ".".join((lake.name, *bank.name("transfer"))), bank.spark_settings(lake.name)
    lake.settings["commit_interval"] = "2s"
    instance = lake.stream()
    # By default Spark gives up after losing five races.
    patience = "'commit.retry.num-retries' = '50', 'commit.retry.max-wait-ms' = '500'"
    spark.sql(f"alter table {name} set tblproperties ({patience})", settings)
    with transfers(lake.source):
        for _ in range(3):
            wait_for_new_transfers(lake, instance)
            call = (
                f"call {lake.name}.system.rewrite_data_files('{name}', options => map('rewrite-all', 'true'))"
            )
            spark.sql(call, settings)
        wait_for_new_transfers(lake, instance)
    instance.stop()
    assert_books_are_right(lake)
