"""What Db2's types become in each target, and the values that no target's column holds."""

from decimal import Decimal

import pytest

from tests.system.support.db2 import values as types
from tests.system.support.db2.tables import Column
from tests.system.support.db2_live.shop import Shop
from tests.system.support.files import TARGETS
from tests.system.support.lab import Lab
from tests.system.support.lake_content import Row
from tests.system.support.pipeline import Pipeline

COLUMNS = [
    Column("UNTIL", types.timestamp(6), is_nullable=False),
    Column("EXACT", types.timestamp(12), is_nullable=False),
    Column("RATE", types.DECFLOAT16, is_nullable=False),
    Column("AMOUNT", types.DECFLOAT34),
    Column("N", types.INTEGER),
]
ODD = [
    ("9999-12-31 24:00:00", "2026-10-15 24:00:00", "-0.00", "sNaN"),
    ("9999-12-31 23:59:59.999999", "2026-10-15 24:00:00", "-0.00", "-NaN"),
    ("9999-12-31 24:00:00", "2026-10-16 00:00:00", "-0.00", "-0"),
    ("9999-12-31 24:00:00", "2026-10-16 00:00:00.000000000001", "-0.00", "1.50"),
    ("2026-10-15 13:14:15", "2026-10-16 00:00:00", "9.999999999999999E+384", "NaN"),
]


class LateShop(Shop):
    """Reads PostgreSQL's rows as JSON, since Python has no year 10000."""

    def rows(self, table: str) -> list[Row]:
        if not isinstance(self.pipeline, Pipeline):
            return super().rows(table)
        return list(self.pipeline.target.value(f'select jsonb_agg(t) from "APP"."{table}" t'))


@pytest.mark.parametrize("target", TARGETS)
def test_rescued_values_are_kept_and_found_again(lab: Lab, target: str) -> None:
    shop = LateShop(lab, target, [])
    keyed = shop.ddl.create_table("KEYED", COLUMNS, ["UNTIL", "EXACT", "RATE"])
    tables = [keyed, shop.ddl.create_table("LOOSE", COLUMNS)]
    with shop.database.begin() as transaction:
        for table in tables:
            for until, exact, rate, amount in ODD:
                row = {"UNTIL": until, "EXACT": exact, "RATE": Decimal(rate), "AMOUNT": Decimal(amount)}
                transaction.insert(table, row)
    shop.catch_up()
    for number in range(2):
        with shop.database.begin() as transaction:
            for table in tables:
                first, *others = table.scan()
                transaction.delete(table, first)
                for other in others:
                    transaction.update(table, other, {"N": number})
        shop.catch_up()
        shop.pipeline.command("verify").assert_done()
    shop.pipeline.assert_copied_once()


def test_postgresql_gets_the_nearest_types(lab: Lab) -> None:
    nearest = {
        types.decimal(31, 7): "numeric(31,7)",
        types.DECFLOAT34: "numeric",
        types.TIME: "text",
        types.timestamp(12): "timestamp without time zone",
        types.char(3): "character varying(3)",
        types.varchar(9): "character varying(9)",
        types.graphic(4): "character varying(4)",
        types.varchar(9, 0): "bytea",
        types.CLOB: "text",
    }
    shop = Shop(lab, tables=[])
    shop.ddl.create_table("T", [Column(f"C{at}", of) for at, of in enumerate(nearest)])
    shop.catch_up()
    assert isinstance(shop.pipeline, Pipeline)
    declared = shop.pipeline.target.value(
        """select array_agg(format_type(atttypid, atttypmod) order by attnum) from pg_attribute
        where attrelid = '"APP"."T"'::regclass and attnum > 0"""
    )
    assert declared == list(nearest.values())
