"""What another engine, or a person, does to a table never leaves it silently wrong."""

import shutil

import pytest
from deltalake import DeltaTable

from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.tables import ITEM
from tests.system.support.waiting import wait_until

LARGE = "(select string_agg(md5(i::text || '{}'), '') from generate_series(1, 2000) i)"


@pytest.mark.parametrize("kind", [Kind.MERGE, Kind.APPEND])
def test_a_restore_is_noticed_behind_a_checkpoint(lab: Lab, kind: Kind) -> None:
    lake = lab.lake(kind)
    lake.config["target"]["compatibility"] = "synapse"  # which deltalake can write
    lake.source.execute(ITEM)
    lake.sync()
    lake.source.execute("insert into item values (4, 'four')")
    lake.sync()
    table = DeltaTable(lake.folder("item"))
    table.restore(0)
    table.create_checkpoint()
    lake.once().assert_refused("rolled back", "twincommit resync public.item")
    lake.command("resync", "public.item").assert_done()
    lake.sync()


def test_another_engines_compaction_is_absorbed(lab: Lab) -> None:
    lake = lab.lake()
    lake.config["target"]["compatibility"] = "synapse"
    lake.source.execute(ITEM)
    lake.sync()
    lake.source.execute("insert into item values (4, 'four')")
    lake.sync()
    assert DeltaTable(lake.folder("item")).optimize.compact()["numFilesRemoved"] == 2
    lake.source.execute("update item set note = 'new' where id in (1, 4)")
    lake.sync()
    lake.assert_copied_once()


def test_a_large_value_is_not_taken_from_a_log_with_deleted_rows(lab: Lab) -> None:
    lake = lab.lake(Kind.APPEND)
    lake.source.execute("create table doc (id int primary key, n int, body text)")
    lake.source.execute(f"insert into doc values (1, 0, {LARGE.format('a')})")
    lake.sync()
    lake.source.execute(f"update doc set body = {LARGE.format('b')}")
    lake.sync()
    DeltaTable(lake.folder("doc")).delete("_tc_op = 'update'")
    lake.source.execute("update doc set n = 1")
    lake.once().assert_refused("large value", "twincommit resync public.doc")
    lake.command("resync", "public.doc").assert_done()
    lake.source.execute("update doc set n = 2")
    lake.sync()


def test_a_parquet_table_that_is_removed_under_a_run_is_copied_again(lab: Lab) -> None:
    lake = lab.lake(Kind.PARQUET)
    lake.config["target"]["commit_interval"] = "100ms"
    lake.source.execute(ITEM)
    instance = lake.stream()
    shutil.rmtree(lake.folder("item"))
    lake.source.execute("insert into item values (4, 'four')")
    wait_until(lambda: instance.table("public.item")["copies"] == 2, "the table is copied again")
    instance.stop()
    lake.assert_equal()
