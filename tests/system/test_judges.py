"""The judges that the other tests rely on do notice faults."""

import pytest

from tests.system.support.bank import audit, open_bank, transfers, wait_for_new_transfers
from tests.system.support.pipeline import Pipeline

TABLE = """
    create table heap (f float8, n numeric, t varchar(9));
    insert into heap values (0, 1.0, ''), (0, 1.0, ''), (0.3, 2, 'a');
"""


@pytest.mark.parametrize(
    "fault",
    [
        "drop table heap",
        "alter table heap rename t to u",
        "alter table heap alter t type varchar(10)",
        "insert into heap select * from heap where f = 0",
        "update heap set f = '-0' where f = 0",
        "update heap set f = 0.30000000000000004 where f > 0",
        "update heap set n = 1.00 where n = 1",
        "update heap set t = null where t = ''",
    ],
)
def test_the_comparison_notices(pipeline: Pipeline, fault: str) -> None:
    for database in (pipeline.source, pipeline.target):
        database.execute(f"{TABLE} alter database {database.name} set extra_float_digits = -5")
    assert pipeline.differences() == []
    pipeline.target.execute(fault)
    [difference] = pipeline.differences()
    assert difference.startswith("public.heap: ")


@pytest.mark.parametrize(
    "fault",
    [
        "insert into ledger select * from ledger where amount <> 0 limit 1",
        "delete from transfer where id = (select min(id) from transfer)",
        "update account set balance = balance + 1 where id = 1",
    ],
)
def test_the_audit_notices(pipeline: Pipeline, fault: str) -> None:
    bank = pipeline.source
    open_bank(bank)
    with transfers(bank):
        wait_for_new_transfers(bank, bank)
        audit(bank)
    bank.execute(fault)
    with pytest.raises(AssertionError):
        audit(bank)
