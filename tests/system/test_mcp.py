"""`twincommit mcp`, as the official SDK's client sees it, and as a broken client does."""

import asyncio
import json
import os
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mcp import Client, StdioServerParameters
from mcp_types import CallToolResult

from tests.system.support.command import twincommit
from tests.system.support.database import PASSWORD
from tests.system.support.instance import Json, tables_of
from tests.system.support.lab import Lab
from tests.system.support.pipeline import AnyPipeline, Pipeline
from tests.system.support.tables import ITEM, OTHER
from tests.system.support.waiting import repeating, wait_until
from tools.servers import BINARY

STATUS = ("pipeline_status", {})
ITEM_DETAIL = ("table_detail", {"table": "public.item"})
DIAGNOSE = ("diagnose", {})


def call(pipeline: AnyPipeline, *calls: tuple[str, Json], mode: str = "auto") -> list[CallToolResult]:
    """Lists the tools, and makes the calls, in one session."""
    server = StdioServerParameters(
        command=str(BINARY), args=["mcp", "-c", str(pipeline.write_config())], env=pipeline.environment
    )

    async def session() -> list[CallToolResult]:
        async with Client(server, mode=mode) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["pipeline_status", "table_detail", "diagnose"]
            assert all(tool.description and tool.annotations.read_only_hint for tool in tools)
            assert [tool.input_schema["required"] for tool in tools] == [[], ["table"], []]
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return asyncio.run(session())


def answers(pipeline: AnyPipeline, *calls: tuple[str, Json], mode: str = "auto") -> list[Json]:
    results = call(pipeline, *calls, mode=mode)
    for result in results:
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
    return [result.structured_content for result in results]


def test_every_tool_tells_of_a_running_pipeline(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    instance = pipeline.stream()
    pipeline.source.execute("alter table item add price int; insert into item values (4)")
    pipeline.wait_equal(instance)
    instance.wait_counted("changes_total")
    status, detail, diagnosis = answers(pipeline, STATUS, ITEM_DETAIL, DIAGNOSE)
    assert (status["pipeline"], status["running"], status["counters"]["changes"]) == (pipeline.name, True, 1)
    assert (detail["name"], detail["state"], detail["rows_copied"]) == ("public.item", "streaming", 3)
    assert "price" in detail["schema_changes"][0]["message"]
    assert (diagnosis["healthy"], diagnosis["findings"]) == (True, [])


def test_diagnose_tells_why_it_reconnects_and_why_a_table_is_blocked(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    link = lab.link(pipeline, "target")
    instance = pipeline.stream()
    pipeline.source.execute("alter table item drop constraint item_pkey")
    instance.wait_table("public.item", "blocked")
    link.__exit__()
    pipeline.source.execute("insert into other values (4)")
    instance.wait_state("reconnecting")
    detail, diagnosis = answers(pipeline, ITEM_DETAIL, DIAGNOSE)
    assert (detail["state"], diagnosis["healthy"]) == ("blocked", False)
    connection, table = diagnosis["findings"]
    assert "target" in connection["cause"]
    assert "public.item is blocked" in table["cause"]
    assert (table["severity"], table["fix"]) == ("error", detail["fix"])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_every_tool_says_that_nothing_runs_and_changes_nothing(pipeline: Pipeline, mode: str) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.source.execute(f"insert into item values (4); {OTHER}")
    slots = "from pg_replication_slots where database = current_database()"
    wait_until(lambda: not pipeline.source.value(f"select active {slots}"), "the slot is released")

    def everything() -> object:
        published = pipeline.source.rows("select tablename from pg_publication_tables")
        slot = pipeline.source.rows(f"select confirmed_flush_lsn {slots}")
        state = [pipeline.target.rows(f"table twincommit.{name}") for name in ("pipelines", "tables")]
        return pipeline.objects(), published, slot, state, pipeline.target.rows("table item")

    before = everything()
    status, detail, diagnosis = answers(pipeline, STATUS, ITEM_DETAIL, DIAGNOSE, mode=mode)
    for answer in (status, detail, diagnosis):
        assert answer["running"] is False
        assert "Nothing is running" in answer["note"]
    assert tables_of(status)["public.item"]["rows_copied"] == 3
    assert "twincommit run" in diagnosis["findings"][0]["fix"]
    assert everything() == before


def test_a_pipeline_whose_tables_are_all_gone_is_not_healthy(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    instance = pipeline.stream()
    pipeline.source.execute("drop table item")
    instance.wait_table("public.item", "dropped")
    [diagnosis] = answers(pipeline, DIAGNOSE)
    assert (diagnosis["healthy"], diagnosis["findings"][0]["cause"]) == (
        False,
        "No table matches source.tables.",
    )


def test_diagnose_finds_the_gap_that_stopped_a_run(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.sync()
    pipeline.source.drop_slots()
    [diagnosis] = answers(pipeline, DIAGNOSE)
    for gap in (diagnosis["findings"][0], pipeline.status()["error"]):
        assert "slot" in gap["cause"]
        assert "resync" in gap["fix"]


def test_it_answers_without_a_checkpoint_or_a_server(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    status, unknown, unnamed = call(pipeline, STATUS, ITEM_DETAIL, ("table_detail", {}))
    assert (status.structured_content["running"], status.structured_content["tables"]) == (False, [])
    assert (unknown.is_error, unnamed.is_error) == (True, True)
    assert "Nothing is running" in unknown.content[0].text

    for side in ("source", "target"):
        lab.link(pipeline, side).__exit__()
        pipeline.config[side]["password"] = PASSWORD
    status, diagnosis = answers(pipeline, STATUS, DIAGNOSE)
    assert (status["running"], diagnosis["healthy"]) == (False, False)
    assert "target" in status["error"]["cause"]
    assert PASSWORD not in json.dumps([status, diagnosis])


def request(method: object, params: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}).encode()


def replies(pipeline: Pipeline, *lines: bytes) -> list[Json]:
    outcome = twincommit(
        pipeline.directory, "mcp", "-c", str(pipeline.write_config()), stdin=b"\r\n".join(lines)
    )
    outcome.assert_done()
    return [json.loads(line) for line in outcome.stdout.splitlines()]


def stateless(revision: object = "2026-07-28", capabilities: object = None) -> Json:
    meta = {"protocolVersion": revision, "clientCapabilities": {} if capabilities is None else capabilities}
    return {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}


def test_a_malformed_request_is_refused_and_the_next_is_served(pipeline: Pipeline) -> None:
    unread = "no id"
    refusals = [
        (b'{"jsonrpc": ', unread, -32700),
        (b'"\xff\xfe"', unread, -32700),
        (b"\0", unread, -32700),
        (request("ping", {}) + b"\0}", unread, -32700),
        (b"42", unread, -32600),
        (b"[]", unread, -32600),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "ping"}', unread, -32600),
        (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', unread, -32600),
        (b'{"jsonrpc": "2.0", "id": true, "method": "ping"}', unread, -32600),
        (b"[" * 100_000, unread, -32600),
        (request("ping", {"deep": json.loads("[" * 63 + "]" * 63)}), unread, -32600),
        (request("ping", {"wide": [0] * 10_000}), unread, -32600),
        (request("ping", {}).ljust(2**20), unread, -32600),
        (request(5, {}), 7, -32600),
        (request("resources/write", {}), 7, -32601),
        (request("ping", stateless()), 7, -32601),
        (request("tools/call", [1]), 7, -32602),
        (request("tools/call", {"name": "drop"}), 7, -32602),
        (request("tools/call", {"name": ["diagnose"]}), 7, -32602),
        (request("tools/call", {"name": "table_detail", "arguments": 5}), 7, -32602),
        (request("tools/list", {"cursor": "2"}), 7, -32602),
        (request("tools/list", stateless(capabilities=5)), 7, -32602),
        (request("tools/list", stateless(revision=5)), 7, -32602),
        (request("server/discover", {}), 7, -32602),
        (request("tools/list", stateless("2099-01-01")), 7, -32022),
    ]
    unanswered = [
        b"",
        b'{"jsonrpc": "2.0", "method": "notifications/initialized"}',
        b'[{"jsonrpc": "2.0", "method": "notifications/unknown"}]',
        b'{"jsonrpc": "2.0", "id": 1, "result": {}}',
    ]
    at_the_limits = [
        request("ping", {"deep": json.loads("[" * 62 + "]" * 62)}),
        request("ping", {"wide": [0] * 9_990}),
        request("ping", {}).ljust(2**20),
    ]
    *refused, deep, wide, long = replies(pipeline, *(r[0] for r in refusals), *unanswered, *at_the_limits)
    assert [(r.get("id", unread), r["error"]["code"]) for r in refused] == [r[1:] for r in refusals]
    assert deep == wide == long == {"jsonrpc": "2.0", "id": 7, "result": {}}


def test_each_revision_with_a_handshake_is_agreed_on_and_a_batch_is_answered(pipeline: Pipeline) -> None:
    known = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
    hellos = [request("initialize", {"protocolVersion": asked}) for asked in [*known, "2023-01-01"]]
    *agreed, batch = replies(pipeline, *hellos, b"[1, " + request("ping", {}) + b"]")
    assert [reply["result"]["protocolVersion"] for reply in agreed] == [*known, known[-1]]
    assert [sorted(reply) for reply in batch] == [["error", "jsonrpc"], ["id", "jsonrpc", "result"]]


def test_a_status_of_another_form_does_not_end_the_session(pipeline: Pipeline) -> None:
    status = pipeline.status()
    del status["tables"]

    class OtherRelease(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(status).encode())

    detail = request("tools/call", {"name": ITEM_DETAIL[0], "arguments": ITEM_DETAIL[1]})
    with HTTPServer(("127.0.0.1", pipeline.port), OtherRelease) as server:
        server.timeout = 0.1
        with repeating(server.handle_request, pause=0):
            failure, pong = replies(pipeline, detail, request("ping", {}))
    assert (failure["error"]["code"], pong["result"]) == (-32603, {})


def test_another_pipeline_of_the_same_name_is_not_taken_for_this_one(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.stream()
    other = lab.pipeline()
    other.config["pipeline"], other.port = pipeline.name, pipeline.port
    [status] = answers(other, STATUS)
    assert (status["running"], status["tables"]) == (False, [])


def test_a_stalled_stream_shows_as_lag(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    instance = pipeline.stream()
    slot = "select active_pid from pg_replication_slots where database = current_database()"
    wait_until(lambda: pipeline.source.value(slot), "the slot is read")
    walsender = pipeline.source.value(slot)
    os.kill(walsender, signal.SIGSTOP)
    try:
        pipeline.source.execute("insert into item select generate_series(10, 50000)")
        wait_until(lambda: instance.status()["lag_seconds"] > 1, "the lag shows")
    finally:
        os.kill(walsender, signal.SIGCONT)
    wait_until(lambda: instance.status()["lag_seconds"] == 0, "it has caught up")


def test_retained_log_shows_while_the_target_is_down(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    link = lab.link(pipeline, "target")
    instance = pipeline.stream()
    link.__exit__()
    pipeline.source.execute("insert into item select generate_series(10, 50000)")
    instance.wait_state("reconnecting")
    wait_until(lambda: (instance.status()["retained_log_bytes"] or 0) > 2**20, "the retained log shows")
