"""The configuration file: what it selects, and how its mistakes are reported."""

import json
import re
import subprocess
from collections.abc import Callable

import pytest

from tests.system.support.command import twincommit
from tests.system.support.instance import tables_of
from tests.system.support.lab import Lab
from tests.system.support.lake import Lake
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM, OTHER
from tools.compare import user_tables
from tools.servers import BINARY


def test_a_mistyped_key_gives_its_line_and_the_nearest_key(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.config["batch"] = {"max_rwos": 10}
    line = pipeline.write_config().read_text().splitlines().index("  max_rwos: 10") + 1
    before = pipeline.objects()
    outcome = pipeline.once()
    outcome.assert_refused("max_rwos", "max_rows", code=2)
    assert re.search(rf"(line |:){line}\b", outcome.output)
    assert pipeline.objects() == before


@pytest.mark.parametrize(
    ("section", "key", "value", "noun"),
    [
        ("source", "password", "${NEVER_SET_ANYWHERE}", "NEVER_SET_ANYWHERE"),
        ("source", "type", "gopher", "type"),
        ("source", "columns", {"public.item.note": "scramble"}, "public.item.note"),
        ("source", "columns", {"public.item.note": "decimal(2,x)"}, "decimal"),
        ("source", "columns", {"note": "omit"}, "note"),
        ("source", "columns", {"public.item.note": "hash"}, "hash_key"),
        ("batch", "max_rows", 0, "max_rows"),
        ("batch", "flush_interval", "soon", "flush_interval"),
        ("batch", "max_txn_memory_bytes", "-1MiB", "max_txn_memory_bytes"),
        ("snapshot", "workers", "many", "workers"),
    ],
)
def test_a_bad_value_is_named(pipeline: Pipeline, section: str, key: str, value: object, noun: str) -> None:
    pipeline.config.setdefault(section, {})[key] = value
    pipeline.command("check").assert_refused(noun, code=2)


def test_a_missing_key_is_named(pipeline: Pipeline) -> None:
    del pipeline.config["target"]["url"]
    pipeline.command("check").assert_refused("url", code=2)


def test_wrong_usage_exits_2(pipeline: Pipeline) -> None:
    assert [pipeline.command(word).code for word in ("frobnicate", "resync")] == [2, 2]


def test_the_default_file_is_in_the_working_directory(pipeline: Pipeline) -> None:
    def check() -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [BINARY, "check"],
            cwd=pipeline.directory,
            env=pipeline.environment,
            capture_output=True,
            text=True,
            check=False,
        )

    pipeline.source.execute(ITEM)
    missing = check()
    assert missing.returncode == 2
    assert "twincommit.yaml" in missing.stdout + missing.stderr
    pipeline.write_config()
    assert check().returncode == 0


def test_tables_and_exclude_choose_what_is_published_and_copied(pipeline: Pipeline) -> None:
    pipeline.source.execute(f"""
        {ITEM} create table tmp_keyless (id int);
        create schema private; create table private.item (id int primary key);
    """)
    pipeline.config["source"] |= {"tables": ["public.*"], "exclude": ["public.tmp_*"]}
    pipeline.once().assert_done()
    pipeline.assert_equal(["public.item"])
    assert user_tables(pipeline.target.url) == ["public.item"]
    assert pipeline.source.rows("select schemaname, tablename from pg_publication_tables") == [
        ("public", "item")
    ]


def test_an_exclude_that_keeps_no_table_out_gives_a_warning(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + "create table secret (id int primary key)")
    pipeline.config["source"]["exclude"] = ["public.secret", "public.secrte"]
    checked = pipeline.command("check")
    checked.assert_done()
    assert "public.secrte of source.exclude" in checked.output
    assert "public.secret of source.exclude" not in checked.output


def test_target_table_and_state_schema_choose_the_names(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.config["target"] |= {"table": "mirror.{schema}_{table}", "state_schema": "bookkeeping"}
    pipeline.once().assert_done()
    pipeline.source.execute("delete from item where id > 1")
    pipeline.once().assert_done()
    assert pipeline.target.rows("select * from mirror.public_item") == [(1, "one")]
    assert pipeline.target.value("select count(*) from bookkeeping.pipelines") == 1
    assert "schema twincommit" not in pipeline.target.objects()


def test_pipelines_of_disjoint_tables_share_a_target(lab: Lab, pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    second = lab.pipeline(pipeline.source, pipeline.target)
    pipeline.config["source"]["tables"] = ["public.item"]
    second.config["source"]["tables"] = ["public.other"]
    first_instance, second_instance = pipeline.start(), second.start()
    first_instance.wait_streaming()
    second_instance.wait_streaming()
    pipeline.source.execute("insert into item values (4); insert into other values (2)")
    pipeline.wait_equal(first_instance)

    second_instance.stop()
    second.command("drop", "--yes").assert_done()
    pipeline.source.execute("insert into item values (5)")
    pipeline.wait_equal(first_instance)
    assert list(tables_of(pipeline.status())) == ["public.item"]


def typed_by_hand(lake: Lake) -> str:
    return f"""\
# Größe: as in the ticket
pipeline: {lake.name}
source:
    type: PostgreSQL
    url: {lake.source.url}
    tables: public.größe   # only this one
target:
    type: Local
    root: {lake.root}/
    format: Delta
    mode: Merge
    target_file_size: 128MB
    retain_snapshots: 7 days
    commit_interval: 90 s
metrics_addr: 127.0.0.1:{lake.port}
"""


SAVED_AS: dict[str, Callable[[str], bytes]] = {
    "utf-8": str.encode,
    "byte order mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16, as by PowerShell": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16, big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "spaces at the ends and no last newline": lambda text: text.replace("\n", "  \n").rstrip("\n").encode(),
    "document marks": lambda text: f"---\n{text}...\n".encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_file_means_the_same_however_it_is_saved(lab: Lab, saved_as: str) -> None:
    lake = lab.lake()
    lake.source.execute(f'{OTHER} create table "größe" (id int primary key); insert into "größe" values (1)')
    (lake.directory / "twincommit.yaml").write_bytes(SAVED_AS[saved_as](typed_by_hand(lake)))
    twincommit(lake.directory, "run", "--once").assert_done()
    status = json.loads(twincommit(lake.directory, "status", "--json").stdout)
    assert (status["commit_interval_seconds"], list(tables_of(status))) == (90, ["public.größe"])
    assert lake.actions("größe", "add")


@pytest.mark.parametrize(
    ("right", "wrong", "nouns"),
    [
        ("    format", "\tformat", ["line 10", "tabs"]),
        ("format: Delta", "format:Delta", ["line", "colon"]),
        ("format: Delta", "format: “delta”", ["line 10", "format"]),
        ("format:", "Format:", ["line 10", "mean format"]),
        ("90 s", "90", ["line 14", "unit"]),
        ("90 s", "1,5 min", ["line 14", "commit_interval"]),
        ("128MB", "128", ["line 12", "unit"]),
        ("7 days", "1 month", ["line 13", "retain_snapshots"]),
        ("tables: public.größe", "exclude: [“public.secret”]", ["line 6", "quot"]),
    ],
)
def test_a_slip_of_the_hand_is_named(lab: Lab, right: str, wrong: str, nouns: list[str]) -> None:
    lake = lab.lake()
    (lake.directory / "twincommit.yaml").write_bytes(typed_by_hand(lake).replace(right, wrong).encode())
    twincommit(lake.directory, "check").assert_refused(*nouns, code=2)


def test_a_name_in_a_legacy_code_page_is_not_misread(lab: Lab) -> None:
    """As a pattern it would match nothing, and an exclusion would silently not hold."""
    lake = lab.lake()
    text = typed_by_hand(lake).replace("tables:", "exclude:")
    (lake.directory / "twincommit.yaml").write_bytes(text.encode("cp1252"))
    twincommit(lake.directory, "check").assert_refused("UTF-8", code=2)
