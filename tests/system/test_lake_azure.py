"""Lakes on Azurite: the three ways to sign in, missing rights, a failing network, and kills."""

import random
import re
import time
from collections.abc import Callable, Iterator
from urllib.parse import unquote, urlsplit

import pytest

from tests.system.support.azure_mocks import (
    CLIENT_ID,
    CLIENT_SECRET,
    TENANT_ID,
    Fault,
    FaultyProxy,
    TokenService,
)
from tests.system.support.azurite import ACCOUNT, ACCOUNT_KEY, Certificate, Container, azurite
from tests.system.support.bank import open_bank, transfers
from tests.system.support.lab import Lab
from tests.system.support.lake import MAIN_KINDS, Kind, Lake
from tests.system.support.lake_bank import (
    CONSTANT_MAINTENANCE,
    assert_books_are_right,
    kill_at_random,
    wait_for_new_transfers,
)
from tests.system.support.lake_history import assert_nothing_is_left_over, history_of
from tests.system.support.tables import ITEM
from tests.system.support.waiting import wait_until
from tools.lake import data_files, query_deltalake

TOKEN_WAYS = ["service_principal", "managed_identity"]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory: pytest.TempPathFactory) -> Certificate:
    return Certificate.create(tmp_path_factory.mktemp("certificate"))


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with azurite(tmp_path_factory.mktemp("azurite")) as url:
        yield url


@pytest.fixture(scope="module")
def https_endpoint(tmp_path_factory: pytest.TempPathFactory, certificate: Certificate) -> Iterator[str]:
    with azurite(tmp_path_factory.mktemp("azurite"), certificate) as url:
        yield url


@pytest.fixture
def tokens(certificate: Certificate) -> Iterator[TokenService]:
    with TokenService(certificate) as service:
        yield service


@pytest.fixture
def proxy(endpoint: str) -> Iterator[FaultyProxy]:
    with FaultyProxy(endpoint) as made:
        yield made


@pytest.fixture
def https_lake(lab: Lab, https_endpoint: str, certificate: Certificate, tokens: TokenService) -> Lake:
    lake = lab.lake(storage=Container(https_endpoint, certificate))
    lake.environment["SSL_CERT_FILE"] = str(certificate.path)
    lake.ask_for_tokens_at(tokens.http_port, tokens.https_port)
    lake.source.execute(ITEM)
    return lake


def sign_in_by_token(lake: Lake, auth: str) -> None:
    del lake.settings["account_key"]
    lake.settings["auth"] = auth
    if auth == "service_principal":
        for key, value in {
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "tenant_id": TENANT_ID,
        }.items():
            lake.environment[f"AZURE_{key.upper()}"] = value
            lake.settings[key] = f"${{AZURE_{key.upper()}}}"


def lake_behind(proxy: FaultyProxy, lab: Lab, endpoint: str, kind: Kind = Kind.MERGE) -> Lake:
    lake = lab.lake(kind, storage=Container(endpoint))
    lake.settings["endpoint"] = proxy.endpoint
    return lake


def once_each(faults: dict[str, Fault]) -> Callable[[str, str], Fault | None]:
    """Each is for the first request whose method and path match its pattern."""
    left = dict(faults)

    def choose(method: str, path: str) -> Fault | None:
        matching = [pattern for pattern in list(left) if re.search(pattern, f"{method} {unquote(path)}")]
        return left.pop(matching[0], None) if matching else None

    return choose


@pytest.mark.parametrize("kind", MAIN_KINDS)
def test_a_pipelines_life_under_an_account_key(lab: Lab, endpoint: str, kind: Kind) -> None:
    lake = lab.lake(kind, storage=Container(endpoint))
    lake.source.execute(
        ITEM + 'create table "Ünï %20+" (id int primary key); insert into "Ünï %20+" values (1)'
    )
    lake.command("check").assert_done()
    assert not lake.folder("item").parent.exists()
    lake.sync()
    lake.source.execute('update item set note = null where id = 1; update "Ünï %20+" set id = 2')
    lake.sync()
    lake.assert_copied_once()
    if kind.is_iceberg:
        host = f"{lake.settings['container']}@{ACCOUNT}.dfs.core.windows.net"
        assert lake.metadata("item")["location"] == f"abfss://{host}/public/item"
    lake.command("drop", "--yes").assert_done()
    lake.assert_equal()


def test_a_large_file_goes_up_in_blocks(lab: Lab, endpoint: str, proxy: FaultyProxy) -> None:
    lake = lake_behind(proxy, lab, endpoint)
    paths: list[str] = []
    first_fails = once_each({"blockid=": Fault.LOST_REPLY, "comp=blocklist": Fault.LOST_REPLY})
    proxy.choose = lambda method, path: paths.append(path) or first_fails(method, path)
    lake.source.execute("""
        create table item (id int primary key, noise bytea);
        insert into item select i, string_agg(sha512((i * 1000 + j)::text::bytea), '')
        from generate_series(1, 2500) i, generate_series(1, 256) j group by i;
    """)
    lake.sync()
    assert max(path.stat().st_size for path in data_files(lake.folder("item"))) > 8 * 2**20
    assert sum("blockid=" in path for path in paths) > 2
    assert proxy.faults[Fault.LOST_REPLY] == 2


def test_the_documented_example(https_lake: Lake) -> None:
    sign_in_by_token(https_lake, "service_principal")
    https_lake.settings |= {
        "path": "replica/{schema}/{table}",
        "commit_interval": "60s",
        "target_file_size": "128MiB",
    }
    https_lake.once().assert_done()
    https_lake.download()
    assert query_deltalake(https_lake.root / "replica/public/item").num_rows == 3


@pytest.mark.parametrize("auth", TOKEN_WAYS)
def test_a_run_outlives_its_tokens(https_lake: Lake, tokens: TokenService, auth: str) -> None:
    sign_in_by_token(https_lake, auth)
    tokens.lifetime_seconds = 2
    instance = https_lake.stream()
    time.sleep(tokens.lifetime_seconds + 1.5)
    https_lake.source.execute("update item set note = 'later'")
    https_lake.wait_equal(instance)
    assert {way for way, _ in tokens.issued} == {auth}
    assert len({token for _, token in tokens.issued}) > 1
    shown = instance.log() + instance.request("/status")[1] + instance.request("/metrics")[1]
    assert not [
        secret for secret in (CLIENT_SECRET, *(token for _, token in tokens.issued)) if secret in shown
    ]


def test_a_wrong_client_secret_is_named_but_not_shown(https_lake: Lake) -> None:
    sign_in_by_token(https_lake, "service_principal")
    https_lake.environment["AZURE_CLIENT_SECRET"] = "wrong-9b1e"
    outcome = https_lake.command("check")
    outcome.assert_refused("client_secret")
    assert "wrong-9b1e" not in outcome.output


@pytest.mark.parametrize("auth", TOKEN_WAYS)
def test_a_token_whose_reply_is_cut_is_not_shown(https_lake: Lake, tokens: TokenService, auth: str) -> None:
    sign_in_by_token(https_lake, auth)
    tokens.cuts_replies = True
    outcome = https_lake.command("check")
    outcome.assert_refused("no token was given")
    assert tokens.issued
    assert not [token for _, token in tokens.issued if token in outcome.output]


def test_a_wrong_account_key_is_named_but_not_shown(https_lake: Lake) -> None:
    https_lake.settings["account_key"] = wrong = ACCOUNT_KEY[4:8] + ACCOUNT_KEY[:4] + ACCOUNT_KEY[8:]
    outcome = https_lake.command("check")
    outcome.assert_refused("account_key")
    assert wrong not in outcome.output


def test_an_unknown_certificate_is_refused(https_lake: Lake) -> None:
    del https_lake.environment["SSL_CERT_FILE"]
    https_lake.command("check").assert_refused("certificate")


def test_a_missing_container_is_named(https_lake: Lake) -> None:
    https_lake.settings["container"] = "never-made"
    https_lake.command("check").assert_refused("never-made")


def test_check_names_the_missing_role(lab: Lab, endpoint: str, proxy: FaultyProxy) -> None:
    lake = lake_behind(proxy, lab, endpoint)
    lake.source.execute(ITEM)
    proxy.choose = lambda method, _: Fault.FORBIDDEN if method == "PUT" else None
    lake.command("check").assert_refused("Storage Blob Data Contributor", "ACL")


@pytest.mark.parametrize("kind", MAIN_KINDS)
def test_a_commit_whose_reply_is_lost_counts_once(
    lab: Lab, endpoint: str, proxy: FaultyProxy, kind: Kind
) -> None:
    lake = lake_behind(proxy, lab, endpoint, kind)
    lake.source.execute(ITEM)
    lake.sync()
    seen: set[str] = set()

    def first_write_of_each_blob(method: str, path: str) -> Fault | None:
        if method != "PUT" or "/item/" not in path.replace("%2F", "/") or path in seen:
            return None
        seen.add(path)
        return Fault.LOST_REPLY

    proxy.choose = first_write_of_each_blob
    lake.source.execute("insert into item values (4); delete from item where id = 1")
    lake.sync()
    assert proxy.faults[Fault.LOST_REPLY] >= 2
    lake.assert_copied_once()


def test_a_version_hint_that_arrives_late_takes_no_reader_back(
    lab: Lab, endpoint: str, proxy: FaultyProxy
) -> None:
    lake = lake_behind(proxy, lab, endpoint, Kind.ICEBERG2_MERGE)
    for script in (ITEM, "insert into item values (4)"):
        lake.source.execute(script)
        proxy.choose = once_each({"PUT .*version-hint": Fault.LATE})
        lake.once().assert_done()
    methods: list[str] = []
    proxy.choose = lambda method, path: methods.append(method) if "version-hint" in path else None
    lake.source.execute("insert into item values (5)")
    lake.once().assert_done()
    assert [method for method in methods if method != "GET"] == ["PUT"]
    assert len(proxy.late) == 2
    for arrive in proxy.late:
        arrive()
        lake.assert_equal()


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.APPEND, Kind.PARQUET, Kind.ICEBERG2_MERGE])
def test_a_run_goes_on_through_lost_replies_and_throttling(
    lab: Lab, endpoint: str, proxy: FaultyProxy, full: bool, kind: Kind
) -> None:
    lake = lake_behind(proxy, lab, endpoint, kind)
    open_bank(lake.source)
    instance = lake.stream()
    proxy.choose = lambda *_: random.choices([None, Fault.LOST_REPLY, Fault.BUSY], [8, 1, 1])[0]
    with transfers(lake.source):
        while min(proxy.faults[Fault.LOST_REPLY], proxy.faults[Fault.BUSY]) < (100 if full else 2):
            wait_for_new_transfers(lake, instance)
    proxy.choose = lambda *_: None
    instance.stop()
    assert_books_are_right(lake)


@pytest.mark.parametrize(
    "fault",
    [Fault.CUT_IN_HEADERS, Fault.CUT_IN_BODY, Fault.CUT_IN_CHUNK_SIZE, Fault.THROTTLED_UNTIL_A_DATE],
    ids=lambda fault: fault.name,
)
def test_a_request_that_fails_once_is_sent_again(
    lab: Lab, endpoint: str, proxy: FaultyProxy, fault: Fault
) -> None:
    lake = lake_behind(proxy, lab, endpoint)
    lake.source.execute(ITEM)
    lake.once().assert_done()
    lake.wipe_spill_dir()
    requests = ["comp=list", r"GET .*0\.json", r"GET .*\.parquet", r"PUT .*\.bin", r"PUT .*\.json"]
    proxy.choose = once_each(dict.fromkeys(requests, fault))
    lake.source.execute("update item set note = 'new' where id = 1")
    lake.outcome_of(lake.start("--once"), seconds=30).assert_done()
    assert proxy.faults[fault] == len(requests)
    lake.assert_equal()
    lake.assert_copied_once()


def test_a_run_gets_over_connections_that_fall_silent(lab: Lab, endpoint: str, proxy: FaultyProxy) -> None:
    lake = lake_behind(proxy, lab, endpoint, Kind.APPEND)
    lake.source.execute(ITEM)
    instance = lake.stream()
    proxy.forget()
    lake.source.execute("insert into item values (4)")
    lake.wait_equal(instance, seconds=45)
    assert proxy.faults[Fault.STALLED]

    proxy.choose = once_each(
        {
            "PUT .*/owner/": Fault.LOST_SILENTLY,
            r"PUT .*\.parquet": Fault.STALLED,
            r"PUT .*\.json": Fault.LOST_SILENTLY,
        }
    )
    lake.source.execute("insert into item values (5)")
    wait_until(lambda: proxy.faults[Fault.LOST_SILENTLY] == 2, "the commit is sent", seconds=45)
    lake.source.execute("insert into item values (6)")
    lake.wait_equal(instance, seconds=45)
    instance.stop()
    lake.assert_copied_once()


@pytest.mark.parametrize("fault", [Fault.STALLED, Fault.THROTTLED], ids=lambda fault: fault.name)
def test_a_run_that_waits_for_the_storage_can_be_stopped(
    lab: Lab, endpoint: str, proxy: FaultyProxy, fault: Fault
) -> None:
    lake = lake_behind(proxy, lab, endpoint, Kind.APPEND)
    lake.source.execute(ITEM)
    instance = lake.stream()
    proxy.choose = lambda method, _: fault if method == "PUT" else None
    lake.source.execute("insert into item values (4)")
    wait_until(lambda: proxy.faults[fault] >= 2, "an upload and the lease's renewal wait")
    instance.stop()
    assert "could not be handed over" in instance.log()
    proxy.choose = lambda *_: None
    lake.sync()
    lake.assert_copied_once()


@pytest.mark.parametrize("fault", [Fault.GATEWAY_NOT_FOUND, Fault.GATEWAY_JSON], ids=lambda fault: fault.name)
def test_a_gateways_error_is_not_taken_for_the_storages_answer(
    lab: Lab, endpoint: str, proxy: FaultyProxy, fault: Fault
) -> None:
    lake = lake_behind(proxy, lab, endpoint)
    lake.source.execute(ITEM)
    lake.once().assert_done()
    proxy.choose = lambda method, path: fault if method == "GET" and ".json" in path else None
    lake.once().assert_refused("Cannot read", "00000.json", "target.endpoint")
    proxy.choose = lambda *_: None
    lake.sync()
    lake.assert_copied_once()


def test_a_refusal_comes_with_its_own_fix(lab: Lab, endpoint: str, proxy: FaultyProxy) -> None:
    lake = lake_behind(proxy, lab, endpoint)
    lake.source.execute(ITEM)
    for fault, fix in [
        (Fault.IMMUTABLE, "immutability policy"),
        (Fault.FIREWALLED, "firewall"),
        (Fault.DISABLED, "enable the container"),
        (Fault.OLD_VERSION, "version of the Blob API"),
    ]:
        proxy.choose = lambda method, _, fault=fault: fault if method == "DELETE" else None
        lake.command("check").assert_refused(fix)


def test_listings_may_have_empty_pages(lab: Lab, endpoint: str, proxy: FaultyProxy) -> None:
    lake = lake_behind(proxy, lab, endpoint, Kind.PARQUET)
    markers: list[str] = []
    proxy.choose = lambda _, path: markers.extend(re.findall("marker=[^&]+", path))
    proxy.has_tiny_pages = True
    lake.source.execute(ITEM)
    lake.sync()
    lake.source.execute("insert into item values (4)")
    lake.sync()
    lake.command("verify").assert_done()
    assert len(set(markers)) > 4
    lake.assert_copied_once()


def test_folders_that_other_tools_made_are_not_taken_for_files(lab: Lab, endpoint: str) -> None:
    container = Container(endpoint)
    container.put_empty("public/item/")
    container.put_empty("public/item/_delta_log", hdi_isfolder="true")
    lake = lab.lake(storage=container)
    lake.source.execute(ITEM)
    lake.sync()


def test_a_data_file_that_is_gone_is_named(lab: Lab, endpoint: str) -> None:
    container = Container(endpoint)
    lake = lab.lake(storage=container)
    lake.source.execute(ITEM)
    lake.once().assert_done()
    [file] = data_files(lake.folder("item"))
    container.remove(f"public/item/{file.name}")
    lake.wipe_spill_dir()
    lake.source.execute("delete from item where id = 1")
    outcome = lake.outcome_of(lake.start("--once"), seconds=30)
    outcome.assert_done()
    assert f"{file.name} is gone" in outcome.output
    lake.assert_equal()


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.ICEBERG3_MERGE])
def test_the_files_of_a_commit_that_was_cut_short_are_removed(
    lab: Lab, endpoint: str, proxy: FaultyProxy, kind: Kind
) -> None:
    lake = lake_behind(proxy, lab, endpoint, kind)
    lake.source.execute(ITEM)
    lake.sync()
    instance = lake.stream()
    lake.source.execute("insert into item values (4)")
    lake.wait_equal(instance)
    history = history_of(lake)
    committed = history.stored_files()

    def commits(method: str, path: str) -> Fault | None:
        is_commit = method == "PUT" and re.search(r"/item/.*\.json$", unquote(urlsplit(path).path))
        return Fault.BUSY if is_commit else None

    proxy.choose = commits
    lake.source.execute("update item set note = 'new' where id = 1")
    wait_until(lambda: proxy.faults[Fault.BUSY], "the commit is tried")
    instance.kill()
    lake.settings["endpoint"] = endpoint
    orphans = history.stored_files() - committed
    assert orphans
    lake.sync()
    assert_nothing_is_left_over(lake, "item")
    assert not orphans & history.stored_files()


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.APPEND, Kind.PARQUET, Kind.ICEBERG3_MERGE])
def test_random_kills(lab: Lab, endpoint: str, full: bool, kind: Kind) -> None:
    lake = lab.lake(kind, storage=Container(endpoint))
    if not kind.is_log:
        lake.settings |= CONSTANT_MAINTENANCE | {"maintenance_interval": "500ms"}
    open_bank(lake.source)
    with transfers(lake.source):
        kill_at_random(lake, 200 if full else 3)
    assert_books_are_right(lake)
