"""The status page, in headless Chromium."""

import re
import signal
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from tests.system.support.gate import BAIT, Gate
from tests.system.support.instance import Instance, Json
from tests.system.support.lab import Lab
from tests.system.support.outside import program
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import BIG, ITEM, OTHER, big_rows
from tools.servers import free_port

expect.set_options(timeout=60_000)

POLL_OFTEN = "{ const later = setTimeout; window.setTimeout = (step, ms) => later(step, ms / 8); }"


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = program("chromium", "chromium-browser", "google-chrome")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", only_loopback])


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails the test if a script fails, opens a dialog, breaks the page's policy or asks another origin."""
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(POLL_OFTEN)
        faults, requests, complaints = [], [], []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append((page.url, request)))
        page.on("console", lambda message: complaints.append(message.text))
        yield page
        assert not faults
        assert not [text for text in complaints if not text.startswith("Failed to load resource: net::")]
        asked = {
            request.url.removeprefix(own) for own, request in requests if not request.is_navigation_request()
        }
        assert asked == {"status", "history"}


def visit(page: Page, instance: Instance) -> None:
    instance.status()
    page.goto(f"http://127.0.0.1:{instance.port}/")


def verdict(page: Page) -> Locator:
    return page.get_by_role("status")


def row(page: Page, name: str) -> Locator:
    return page.locator("#tables li").filter(has=page.get_by_text(name, exact=True))


def assert_fits_a_phone(page: Page) -> None:
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_a_healthy_pipeline_is_shown_live(pipeline: Pipeline, page: Page) -> None:
    pipeline.source.execute(ITEM + OTHER)
    visit(page, pipeline.stream())
    expect(verdict(page)).to_have_text("Healthy")
    expect(page).to_have_title(f"Healthy · {pipeline.name} · TwinCommit")
    expect(row(page, "public.item")).to_contain_text("streaming3 rows copied")

    pipeline.source.execute(
        "alter table item add price int; insert into item select generate_series(4, 1203)"
    )
    expect(page.locator("#changes")).to_contain_text(re.compile(r"\d:\d\d.*public\.item.*price"))
    expect(page.locator("#totals")).to_contain_text("1,200 changes")
    expect(page.locator("#retained .figure")).to_have_text(re.compile(r"[\d.]+ (B|KiB|MiB)"))
    for chart in ("#lag", "#throughput", "#retained"):
        expect(page.locator(f"{chart} .curve.busy").last).to_have_attribute("d", re.compile(r"^M[\d.,]+[Lh]"))

    def brightness(scheme: str) -> int:
        page.emulate_media(color_scheme=scheme)
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness("dark") < 50 < 200 < brightness("light")
    assert_fits_a_phone(page)


def test_a_copy_shows_its_progress_and_time_left(lab: Lab, pipeline: Pipeline, page: Page) -> None:
    pipeline.source.execute(f"""
        {BIG} {big_rows(10)} insert into big values (0, 0, '{BAIT}');
        insert into big select -id, n, body from big where id > 0; analyze big;
    """)
    gate = lab.enter_context(Gate(pipeline.source))
    pipeline.config["source"]["url"] = gate.url
    gate.shut()
    visit(page, pipeline.start())
    expect(verdict(page)).to_have_text("Copying 1 table")
    expect(row(page, "public.big")).to_contain_text(re.compile(r"copying[1-5]\d% · \S+ of ~20K · \d.* left"))
    assert 0.1 <= float(page.get_by_role("progressbar").get_attribute("value")) <= 0.51
    assert_fits_a_phone(page)

    gate.open()
    expect(verdict(page)).to_have_text("Healthy")
    expect(row(page, "public.big")).to_contain_text("20,001 rows copied")
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_failures_come_with_their_fix_and_names_are_only_text(
    lab: Lab, pipeline: Pipeline, page: Page
) -> None:
    image = "<img src=x onerror=alert(1)>"
    pipeline.source.execute(f"""
        create table "<script>" (id int primary key);
        create table "{image}" (id int constraint k primary key);
        create table {"w" * 63} (id int primary key);
    """)
    link = lab.link(pipeline, "target")
    instance = pipeline.stream()
    pipeline.source.execute(
        f'alter table "<script>" add "{image}" int; alter table "{image}" drop constraint k'
    )
    instance.wait_table(f"public.{image}", "blocked")
    visit(page, instance)
    expect(verdict(page)).to_have_text("1 table blocked")
    blocked = instance.table(f"public.{image}")
    for text in (blocked["name"], blocked["reason"], f"Fix: {blocked['fix']}"):
        expect(page.locator("#problems")).to_contain_text(text.replace("`", ""))
    expect(page.locator("#tables .name")).to_have_text([f"public.{n}" for n in (image, "<script>", "w" * 63)])
    expect(page.locator("#changes")).to_contain_text(re.compile(rf"public\.<script>.*{re.escape(image)}"))
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert_fits_a_phone(page)

    link.__exit__()
    pipeline.source.execute('insert into "<script>" values (1)')
    expect(verdict(page)).to_have_text("Reconnecting")
    expect(page.locator(".problem").first).to_contain_text(re.compile(r"target.*Fix: \w", re.DOTALL))


def test_a_standby_and_an_instance_that_stops_answering_are_told(
    pipeline: Pipeline, page: Page, full: bool
) -> None:
    pipeline.source.execute(ITEM)
    active = pipeline.stream()
    standby = pipeline.start(port=free_port())
    standby.wait_state("standby")
    visit(page, standby)
    expect(verdict(page)).to_have_text("Standing by")
    expect(page.locator("main")).to_be_hidden()

    if full:  # the page waits 5 s for an answer
        standby.process.send_signal(signal.SIGSTOP)
        expect(verdict(page)).to_have_text("Not answering")
        standby.process.send_signal(signal.SIGCONT)
    active.kill()
    expect(verdict(page)).to_have_text("Healthy")

    standby.kill()
    expect(verdict(page)).to_have_text("Not answering")
    expect(page.locator("#summary")).to_contain_text(re.compile(r"from \d+:\d\d"))
    expect(row(page, "public.item")).to_be_visible()


def answer_with(page: Page, status: Json) -> None:
    """Makes /status say what would take a real pipeline minutes to reach."""
    page.route("**/status", lambda route: route.fulfill(json=status))


def test_lag_beyond_the_commit_interval_and_much_retained_log_are_warned_of(lab: Lab, page: Page) -> None:
    lake = lab.lake()
    lake.source.execute(ITEM)
    del lake.settings["commit_interval"]
    instance = lake.stream()
    status = instance.status() | {"lag_seconds": 59}
    answer_with(page, status)
    visit(page, instance)
    expect(page.locator("#lag")).to_contain_text(re.compile("59 s.*commits every 1 min"))
    expect(verdict(page)).to_have_text("Healthy")
    status["lag_seconds"] = 3725
    expect(verdict(page)).to_have_text("Behind by 1 h 2 min")
    status |= {"lag_seconds": 0, "retained_log_bytes": 12 * 2**30}
    expect(verdict(page)).to_have_text("Retaining 12 GiB of log")


def test_among_a_thousand_tables_trouble_comes_first(pipeline: Pipeline, page: Page) -> None:
    pipeline.source.execute(ITEM)
    instance = pipeline.stream()
    status = instance.status()
    states = {990: "pending", 995: "copying", 999: "blocked"}
    status["tables"] = [
        status["tables"][0] | {"name": f"public.t{i:03}", "state": states.get(i, "streaming")}
        for i in range(1000)
    ]
    answer_with(page, status)
    visit(page, instance)
    names = page.locator("#tables .name")
    expect(names).to_have_count(50)
    assert names.all_inner_texts()[:4] == ["public.t999", "public.t995", "public.t990", "public.t000"]
    page.get_by_role("button", name="Show all 1,000").click()
    expect(names).to_have_count(1000)
    page.get_by_role("searchbox").fill("T99")
    expect(names).to_have_count(10)
    page.get_by_role("button", name="1 pending").click()
    expect(names).to_have_text(["public.t990"])
