"""Memory stays bounded whatever the size of a transaction or table, and the number of tables."""

import re
import stat
from contextlib import suppress
from os import stat_result
from pathlib import Path

from tests.system.support.instance import Instance
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import BIG, ITEM, big_rows
from tests.system.support.waiting import wait_until

LIMIT_BYTES = 256 * 2**20


def open_spill_files(pipeline: Pipeline, instance: Instance) -> list[stat_result]:
    files = []
    for descriptor in instance.open_files(pipeline.spill_dir):
        with suppress(FileNotFoundError):
            files.append(descriptor.stat())
    return [file for file in files if stat.S_ISREG(file.st_mode) and file.st_size > 0]


def test_a_huge_transaction_arrives_whole_in_bounded_memory(pipeline: Pipeline, full: bool) -> None:
    megabytes = 2150 if full else 300
    pipeline.source.execute(BIG)
    instance = pipeline.stream()
    pipeline.source.execute(big_rows(megabytes))

    def arrived() -> bool:
        instance.assert_alive()
        return bool(pipeline.target.rows("select from big where id = 1"))

    wait_until(arrived, "the first row shows", seconds=900, pause=0.2)
    assert pipeline.target.value("select count(*) from big") == megabytes * 1000
    assert instance.peak_memory_bytes() < LIMIT_BYTES
    pipeline.assert_equal()
    pipeline.assert_copied_once()


def test_a_huge_table_is_copied_in_bounded_memory(pipeline: Pipeline, full: bool) -> None:
    pipeline.source.execute(BIG + big_rows(2150 if full else 300))
    instance = pipeline.stream(seconds=900)
    assert instance.peak_memory_bytes() < LIMIT_BYTES
    pipeline.assert_equal()


def test_many_tables_fit_in_bounded_memory(pipeline: Pipeline, full: bool) -> None:
    tables = 2000 if full else 100
    pipeline.source.commit_each("execute format('create table t%s (id int primary key)', i)", tables)
    instance = pipeline.stream(seconds=900)
    pipeline.source.commit_each("execute format('insert into t%s values (%s)', i, i)", tables)
    pipeline.wait_equal(instance, seconds=300)
    assert instance.peak_memory_bytes() < LIMIT_BYTES


def test_wide_tables_fit_in_bounded_memory_here_and_in_the_target(pipeline: Pipeline) -> None:
    """Their statements are more than a session keeps prepared."""
    tables = 200
    columns = ", ".join(f"c{number} int" for number in range(500))
    create = f"execute format('create table t%s (id int primary key, {columns})', i)"
    pipeline.source.commit_each(create, tables)
    instance = pipeline.stream(seconds=300)
    for change in ("insert into t%s values (1, 1)", "update t%s set c0 = 2", "update t%s set id = 2"):
        pipeline.source.commit_each(f"execute format('{change}', i)", tables)
        last = f"select id, c0 from t{tables}"
        wait_until(lambda last=last: pipeline.target.rows(last) == pipeline.source.rows(last), change, 300)
    pipeline.assert_copied_once()
    assert instance.peak_memory_bytes() < LIMIT_BYTES
    sizes = []
    for session in pipeline.target.column("select pid from pg_stat_activity where datname = current_catalog"):
        with suppress(FileNotFoundError):
            sizes += re.findall(r"RssAnon:\s+(\d+) kB", Path(f"/proc/{session}/status").read_text())
    assert 100 < max(map(int, sizes)) / 1024 < 450


def test_an_open_transaction_spills_privately_and_holds_nothing_up(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + BIG)
    pipeline.config["batch"] = {"max_txn_memory_bytes": "1MiB"}
    instance = pipeline.stream()
    with pipeline.source.connect() as writer:
        writer.execute("begin;" + big_rows(40))
        pipeline.source.execute("insert into item values (4)")
        pipeline.wait_equal(instance)
        wait_until(lambda: open_spill_files(pipeline, instance), "the transaction spills")
        assert {stat.S_IMODE(file.st_mode) for file in open_spill_files(pipeline, instance)} == {0o600}
        assert not list(pipeline.spill_dir.iterdir())

        instance.kill()
        instance = pipeline.stream()
        writer.execute("commit")
    pipeline.wait_equal(instance)
    pipeline.assert_copied_once()
    wait_until(lambda: not open_spill_files(pipeline, instance), "the spilled bytes are freed")
