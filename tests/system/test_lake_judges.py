"""The judges of lakes accept a right table that deltalake wrote, and notice faults."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.system.support.lab import Lab
from tests.system.support.lake_content import expected_tables
from tests.system.support.tables import ITEM
from tools.lake import mirror_differences


def test_the_comparison_accepts_right_rows_and_notices_wrong_ones(lab: Lab) -> None:
    lake = lab.lake()
    lake.source.execute(r"""
        create table heap (f real, n numeric(4, 2), d date, z timestamptz, c char(2), a text[], b bytea);
        insert into heap
        values ('-0', 1.5, 'infinity', '2024-01-01Z', 'a', array['NULL', null, '"\'], '\x00');
    """)
    right = {
        "f": pa.array([-0.0], pa.float32()),
        "n": [Decimal("1.50")],
        "d": [date.max],
        "z": [datetime(2024, 1, 1, tzinfo=UTC)],
        "c": ["a "],
        "a": [["NULL", None, '"\\']],
        "b": [b"\0"],
        "_tc_rescued": ['{"d": "infinity"}'],
    }
    assert lake.differences() == ["public.heap: missing from delta-merge"]
    write_deltalake(lake.folder("heap"), pa.table(right))
    assert lake.differences() == []
    write_deltalake(lake.folder("heap"), pa.table(right), mode="append")
    assert len(lake.differences()) == len(lake.readers)

    table = expected_tables(lake.source)["public.heap"]
    for fault in ({"f": [0.0]}, {"n": [1.5]}, {"c": ["a"]}, {"_tc_rescued": [None]}, {"more": [1]}):
        assert table.difference(pa.table(right | fault), is_log=False), fault


@pytest.mark.parametrize(
    ("extra", "complaint"),
    [
        ([], None),
        ([("update", 1, "other", 4), ("update", 1, "one", 5)], None),
        ([("update", 1, "one", 3)], "places repeat"),
        ([("insert", 1, "one", 4)], "present key"),
        ([("delete", 9, None, 4)], "absent row"),
        ([("delete", 1, None, 4)], "1 rows only in the source"),
    ],
)
def test_the_replay_notices(lab: Lab, extra: list[tuple], complaint: str | None) -> None:
    source = lab.source()
    source.execute(ITEM)
    copy = [("snapshot", number, note, number) for number, note in source.rows("table item")]
    log = [
        {"id": key, "note": note, "_tc_op": operation, "_tc_seq": place}
        | dict.fromkeys(["_tc_lsn", "_tc_commit_ts", "_tc_txn"], "0")
        for operation, key, note, place in [*extra, ("truncate", None, None, 0), *copy]
    ]
    difference = expected_tables(source)["public.item"].difference(pa.Table.from_pylist(log), is_log=True)
    assert complaint in difference if complaint else difference is None


def test_the_fast_comparison_notices(lab: Lab) -> None:
    lake = lab.lake()
    lake.source.execute("create table heap (id int8, note text); insert into heap values (1, ''), (2, null)")
    write_deltalake(lake.folder("heap"), pa.table({"id": [1, 2], "note": ["", None]}))
    assert mirror_differences(lake.source.url, lake.root) == []
    lake.source.execute("update heap set note = null")
    assert len(mirror_differences(lake.source.url, lake.root)) == 1


def test_a_changed_log_is_judged_by_its_successors_since_the_last_truncate(lab: Lab) -> None:
    source = lab.source()
    source.execute("create table item (id int primary key, v int); insert into item values (1, 7)")
    table = expected_tables(source)["public.item"]
    log = {
        "id": [None, 1, None, 1],
        "v": [None, "old", None, None],
        "v_2": [None, None, None, 7],
        "_tc_op": ["truncate", "snapshot", "truncate", "snapshot"],
        "_tc_lsn": ["0"] * 4,
        "_tc_seq": [0, 1, 2, 3],
    }
    assert table.difference_from_changed_log(pa.table(log)) is None
    for fault in ({"v_2": [None, 7, None, None]}, {"id": [None, 1, None, 2]}, {"_tc_seq": [2, 3, 0, 1]}):
        assert table.difference_from_changed_log(pa.table(log | fault)), fault
    assert table.difference_from_changed_log(pa.table(log).drop_columns(["v", "v_2"]))
