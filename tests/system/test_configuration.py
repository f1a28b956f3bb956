"""The configuration file: what it selects, and how its mistakes are reported."""

import re
import subprocess

import pytest

from tests.system.support.instance import tables_of
from tests.system.support.lab import Lab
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
