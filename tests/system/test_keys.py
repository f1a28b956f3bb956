"""Changes are applied by a key only while the source enforces it, row by row."""

import pytest

from tests.system.support.lab import Lab
from tests.system.support.lake import Kind
from tests.system.support.verifying import POSTGRES, pipeline_into

on_targets = pytest.mark.parametrize("target", [POSTGRES, Kind.MERGE])
SEAT = "create table seat (place int primary key, guest text) partition by range (place);"
DEFERRING = """
    create table front (place int primary key deferrable, guest text);
    alter table front replica identity full;
    insert into front values (1, 'first'), (2, 'second'), (3, 'third');
    alter table seat attach partition front for values from (0) to (100);
"""


@on_targets
def test_a_partitions_deferrable_key_is_no_key(lab: Lab, target: str) -> None:
    pipeline = pipeline_into(lab, target)
    for statement in (SEAT + DEFERRING, "update seat set place = place + 1"):
        pipeline.source.execute(statement)
        pipeline.sync()


def test_a_new_partition_with_a_deferrable_key_is_held_back(lab: Lab) -> None:
    pipeline = lab.pipeline()
    pipeline.source.execute(SEAT + "create table back partition of seat for values from (100) to (200)")
    pipeline.sync()
    pipeline.source.execute(DEFERRING)
    pipeline.once().assert_refused("public.seat", "deferrable")


@on_targets
@pytest.mark.parametrize("is_partitioned", [True, False])
def test_a_key_was_doubled_while_its_index_was_gone(lab: Lab, target: str, is_partitioned: bool) -> None:
    pipeline = pipeline_into(lab, target)
    index = "create unique index once on seat (place); alter table seat replica identity using index once;"
    parts = "partition by range (place); create table rest partition of seat default"
    log_whole_rows = f"alter table {'rest' if is_partitioned else 'seat'} replica identity full;"
    pipeline.source.execute(f"""
        create table seat (place varchar(9) not null, guest text) {parts if is_partitioned else ""};
        {log_whole_rows} {index} insert into seat values (1, 'old');
    """)
    pipeline.sync()
    pipeline.source.execute("reindex table concurrently seat")
    pipeline.sync()
    if not is_partitioned:
        pipeline.source.execute(
            "alter table seat alter place type varchar(20); grant select on seat to public"
        )
        pipeline.sync()
    pipeline.assert_copied_once()
    pipeline.source.execute(f"""
        drop index once; {log_whole_rows}
        insert into seat values (1, 'new'); delete from seat where guest = 'old'; {index}
    """)
    pipeline.sync()
