"""`verify --repair` mends the tables that differ, or says that it could not."""

from tests.system.support.lab import Lab
from tests.system.support.lake import Kind, Lake
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM, MANY_ITEMS, OTHER
from tests.system.support.verifying import (
    POSTGRES,
    apply,
    assert_found,
    assert_verified,
    copied,
    ids,
    on_targets,
    plant_three_faults,
    results,
    tamper,
    verify,
)
from tools.lake import data_files


@on_targets(POSTGRES, Kind.MERGE, Kind.PARQUET, Kind.ICEBERG2_MERGE, Kind.ICEBERG3_APPEND, if_full=list(Kind))
def test_a_changed_a_missing_and_a_doubled_row_are_found_and_repaired(lab: Lab, target: str) -> None:
    pipeline = copied(lab, target, MANY_ITEMS + OTHER)
    apply(pipeline, "delete from item where id > 4990; update item set note = 'new' where id % 100 = 0")
    item = assert_verified(pipeline)["public.item"]
    assert (item["rows"], item["pending_changes"]) == (4990, 0)
    assert item["position"]

    plant_three_faults(pipeline)
    tamper(pipeline, "item", {"id": 200}, {"note": None})
    tables = verify(pipeline, code=1)
    assert results(tables) == {"item": "differs", "other": "equal"}
    assert_found(tables["public.item"], differing=ids(1, 200), missing=ids(2), extra=ids(3))

    tables = verify(pipeline, "--repair", code=0)
    assert [tables[f"public.{name}"]["repaired"] for name in ("item", "other")] == [True, False]
    assert [pipeline.table(f"public.{name}")["copies"] for name in ("item", "other")] == [2, 1]
    if isinstance(pipeline, Lake):
        pipeline.may_have_past_columns = True  # so that a log is judged from its last truncate on
    pipeline.assert_equal()
    assert_verified(pipeline)


@on_targets(POSTGRES, Kind.MERGE)
def test_a_running_instance_does_the_repair(lab: Lab, target: str) -> None:
    pipeline = copied(lab, target, MANY_ITEMS + OTHER)
    tamper(pipeline, "item", {"id": 1}, {"note": "onf"})
    instance = pipeline.stream()
    item = verify(pipeline, "--repair", code=0)["public.item"]
    assert (item["differing"], item["repaired"]) == (ids(1), True)
    assert instance.metric("copied_rows_total") == 5000
    pipeline.source.execute("delete from item where id = 2")
    pipeline.wait_equal(instance)


def test_a_repair_that_cannot_mend_a_log_says_so(lab: Lab) -> None:
    lake = lab.lake(Kind.APPEND)
    apply(lake, ITEM)
    data_files(lake.folder("item"))[0].unlink()
    assert not verify(lake, "--repair", code=1)["public.item"]["repaired"]


def test_a_copy_whose_schema_is_gone_is_repaired(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + "create schema sales; create table sales.sale (id int primary key)")
    pipeline.sync()
    pipeline.target.execute("drop schema sales cascade")
    pipeline.command("verify", "--repair").assert_done()
    pipeline.assert_equal()


def test_a_row_that_outlasts_the_new_copy_of_a_log_fails_the_repair(lab: Lab) -> None:
    lake = lab.lake(Kind.APPEND)
    lake.source.execute(MANY_ITEMS)
    lake.once().assert_done()
    tamper(lake, "item", {"id": 1}, {"note": "foreign", "_tc_seq": 10**9})
    lake.command("verify", "--repair").assert_refused("A new copy does not mend public.item")


def test_a_copy_by_an_instance_with_other_settings_is_no_repair(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM)
    pipeline.stream()
    pipeline.config["target"]["table"] = "public.{table}_copy"
    pipeline.command("verify", "--repair").assert_refused("A new copy does not mend public.item")
