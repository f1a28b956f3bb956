"""`status`, `drop`, signals, and what `run` shows on its address, its log and a terminal."""

import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.system.support.bank import audit, open_bank, transfers, wait_for_new_transfers
from tests.system.support.instance import tables_of
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import BIG, ITEM, OTHER, big_rows
from tests.system.support.waiting import wait_until
from tools.servers import BINARY


def test_status_asks_the_running_instance(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.stream()
    status = pipeline.status()
    assert (status["pipeline"], status["running"], status["state"]) == (pipeline.name, True, "running")
    assert status["error"] is None
    item = tables_of(status)["public.item"]
    assert (item["state"], item["copies"], item["rows_copied"]) == ("streaming", 1, 3)
    plain = pipeline.command("status")
    plain.assert_done()
    assert re.search(r"public\.item.*streaming", plain.stdout)


def test_status_reads_the_checkpoint_when_nothing_runs(pipeline: Pipeline) -> None:
    pipeline.source.execute(BIG)
    pipeline.sync()
    pipeline.source.execute(big_rows(5))
    behind = pipeline.status()
    assert (behind["running"], behind["state"]) == (False, "stopped")
    assert behind["lag_bytes"] > 5_000_000
    assert behind["retained_log_bytes"] > 5_000_000
    pipeline.sync()
    caught_up = pipeline.status()
    assert caught_up["lag_bytes"] < 1_000_000
    assert caught_up["position"] not in (None, behind["position"])


def test_metrics_count_the_work(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    instance = pipeline.stream()
    pipeline.source.commit_each("insert into item values (10 + i), (100 + i)", 5)
    wait_until(lambda: instance.metric("changes_total") == 10, "ten changes are counted")
    wait_until(lambda: instance.metric("transactions_total") >= 5, "five transactions are counted")
    assert instance.metric("copied_rows_total") == 3
    assert instance.metric('tables{state="streaming"}') == 1
    text = instance.request("/metrics")[1]
    for gauge in ("lag_bytes", "lag_seconds", "retained_log_bytes"):
        assert f"# TYPE twincommit_{gauge} gauge" in text


def test_endpoints_are_read_only(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    instance = pipeline.stream()
    for path in ("/healthz", "/status", "/metrics"):
        assert instance.request(path)[0] == 200
        assert instance.request(path, "POST")[0] >= 400
    assert instance.request("/nothing")[0] == 404


def test_a_taken_address_is_an_error(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    before = pipeline.objects()
    # The holder allows sharing, so a server that asks to share too would bind without complaint.
    with socket.create_server(("127.0.0.1", pipeline.port), reuse_port=True):
        pipeline.outcome_of(pipeline.start(), seconds=20).assert_refused(str(pipeline.port), "metrics_addr")
    assert pipeline.objects() == before


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_signal_stops_the_run_cleanly(pipeline: Pipeline, how: signal.Signals) -> None:
    open_bank(pipeline.source)
    with transfers(pipeline.source):
        instance = pipeline.stream()
        wait_for_new_transfers(pipeline.source, pipeline.target)
        instance.stop(how)
    audit(pipeline.target)
    lines = [json.loads(line) for line in instance.log().splitlines()]
    assert lines
    assert all(line.keys() >= {"time", "level", "message"} for line in lines)
    assert "error" not in {line["level"] for line in lines}
    pipeline.sync()


def test_once_ends_under_load_with_all_that_was_committed(pipeline: Pipeline) -> None:
    open_bank(pipeline.source)
    with transfers(pipeline.source):
        for _ in range(3):
            committed = set(pipeline.source.column("select id from transfer"))
            pipeline.once().assert_done()
            assert set(pipeline.target.column("select id from transfer")) >= committed
            audit(pipeline.target)


@pytest.mark.parametrize("options", [(), ("--json",)], ids=["progress", "json"])
def test_a_terminal_shows_progress_unless_asked_for_json(pipeline: Pipeline, options: tuple[str]) -> None:
    pipeline.source.execute(ITEM)
    pipeline.environment["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    shown = bytearray()

    def shows_the_table() -> bool:
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return b"public.item" in shown if options else b"streaming" in shown

    try:
        instance = pipeline.start(*options, terminal=terminal)
        wait_until(shows_the_table, "the terminal shows the table's progress")
        instance.stop()
    finally:
        os.close(screen)
        os.close(terminal)
    assert (b'"level"' in shown) == bool(options)


def test_drop_removes_all_but_the_replicated_tables(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    untouched = pipeline.source.objects()
    pipeline.sync()
    installed = pipeline.objects()
    assert pipeline.command("drop").code == 2
    assert pipeline.objects() == installed

    pipeline.command("drop", "--yes").assert_done()
    assert pipeline.source.objects() == untouched
    pipeline.assert_equal()
    for state in ("twincommit.pipelines", "twincommit.tables"):
        if f"relation {state}" in pipeline.target.objects():
            assert pipeline.target.rows(f"select from {state}") == []
    pipeline.once().assert_refused("public.item")


def test_drop_refuses_while_an_instance_runs(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    instance = pipeline.stream()
    pipeline.command("drop", "--yes").assert_refused("running")
    pipeline.source.execute("insert into item values (4)")
    pipeline.wait_equal(instance)


def test_a_pattern_resyncs_no_dropped_table(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    pipeline.sync()
    pipeline.source.execute("drop table other")
    pipeline.once().assert_done()
    pipeline.command("resync", "public.*").assert_done()
    assert tables_of(pipeline.status())["public.item"]["copies"] == 2


@pytest.mark.parametrize("words", [("verify",), ("status", "--json")])
def test_output_that_cannot_be_written_fails_its_command(pipeline: Pipeline, words: tuple[str, ...]) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    with Path("/dev/full").open("w") as full:
        command = [BINARY, *words, "-c", pipeline.write_config()]
        done = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, env=pipeline.environment, check=False
        )
    assert (done.returncode, b"could not be written" in done.stderr) == (1, True)
