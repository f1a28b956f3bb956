"""What the source holds and what is written to it. Sizes are those at scale 1; the data is repeatable."""

from collections.abc import Callable
from dataclasses import dataclass

from tools.servers import Connection

# The built-in replication needs these on its target too. TwinCommit creates its own.
SCHEMA = """
    CREATE TABLE accounts (
        id bigint PRIMARY KEY,
        name text NOT NULL,
        email varchar(80),
        balance numeric(14, 2) NOT NULL,
        active boolean NOT NULL,
        updated_at timestamptz NOT NULL
    );
    CREATE TABLE orders (
        id bigint PRIMARY KEY,
        account_id bigint NOT NULL,
        reference uuid NOT NULL,
        status text NOT NULL,
        quantity integer NOT NULL,
        total numeric(12, 2) NOT NULL,
        placed_at timestamptz NOT NULL,
        note text
    );
"""

# A target that shows a mark holds everything that was committed before it.
MARKS = "CREATE TABLE marks (id integer PRIMARY KEY)"

# Two updates and one insert. The rows are scattered, and locked in key order so that clients cannot deadlock.
_TRANSFER = """
    CREATE SEQUENCE transfers;
    CREATE FUNCTION transfer(account_count bigint) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        n bigint := nextval('transfers');
        payer bigint := 1 + (hashint8(n) & 2147483647) % (account_count - 1);
        payee bigint := payer + 1 + (hashint8(n + 1000000007) & 2147483647) % (account_count - payer);
        amount numeric := round((1 + n % 50000) / 100.0, 2);
    BEGIN
        UPDATE accounts SET balance = balance - amount, updated_at = now() WHERE id = payer;
        UPDATE accounts SET balance = balance + amount, updated_at = now() WHERE id = payee;
        INSERT INTO orders VALUES (n, payer, md5(n::text)::uuid, 'paid', 1, amount, now(), NULL);
    END $$
"""


def scaled(count: int, scale: float) -> int:
    return max(2, round(count * scale))


def _insert_accounts(source: Connection, count: int) -> None:
    source.execute(
        """
        INSERT INTO accounts
        SELECT n, 'Customer ' || left(md5(n::text), 6 + mod(n, 12)::int),
               CASE WHEN mod(n, 10) <> 0 THEN 'customer' || n || '@example.com' END,
               mod(n * 7919, 10000000) / 100.0, mod(n, 7) <> 0,
               timestamptz '2024-01-01 UTC' + n * interval '17.3 seconds'
        FROM generate_series(1, %s::bigint) AS n
        """,
        [count],
    )


def _insert_orders(source: Connection, count: int) -> None:
    source.execute(
        """
        INSERT INTO orders
        SELECT n, 1 + mod(n * 7919, 1 + %(count)s::bigint / 2), md5(n::text)::uuid,
               (ARRAY['new', 'paid', 'shipped', 'delivered'])[1 + mod(n, 4)], 1 + mod(n, 9),
               mod(n * 104729, 500000) / 100.0, timestamptz '2024-01-01 UTC' + n * interval '7.1 seconds',
               CASE WHEN mod(n, 5) = 0 THEN 'Leave with the neighbour at number ' || mod(n, 200) END
        FROM generate_series(1, %(count)s::bigint) AS n
        """,
        {"count": count},
    )


def fill_for_copy(source: Connection, scale: float) -> None:
    _insert_accounts(source, scaled(1_000_000, scale))
    _insert_orders(source, scaled(2_000_000, scale))


def fill_for_transfers(source: Connection, scale: float) -> None:
    _insert_accounts(source, scaled(1_000_000, scale))
    source.execute(_TRANSFER)


def transfer_call(scale: float) -> str:
    """The SQL expression that makes one transfer, after `fill_for_transfers` at the same scale."""
    return f"transfer({scaled(1_000_000, scale)})"


def _write_small_transactions(source: Connection, scale: float) -> None:
    source.execute("SET synchronous_commit = off")
    source.execute(
        f"""
        DO $$ BEGIN
            FOR i IN 1..{scaled(200_000, scale)} LOOP
                PERFORM {transfer_call(scale)};
                COMMIT;
            END LOOP;
        END $$
        """
    )
    source.execute("RESET synchronous_commit")


def _fill_for_bulk(source: Connection, scale: float) -> None:
    _insert_accounts(source, scaled(1_000_000, scale))


def _write_bulk_statements(source: Connection, scale: float) -> None:
    """1,000,000 inserts, then 500,000 and 200,000 updates, each statement a transaction."""
    _insert_orders(source, scaled(1_000_000, scale))
    source.execute("UPDATE accounts SET balance = balance * 1.01, updated_at = now() WHERE mod(id, 2) = 0")
    source.execute("UPDATE orders SET status = 'archived' WHERE mod(id, 5) = 0")


def fill_accounts(source: Connection, scale: float, *, rows: int) -> None:
    _insert_accounts(source, scaled(rows, scale))


def update_scattered_accounts(source: Connection, count: int, turn: int) -> None:
    """One transaction. Stepping by a large prime hits `count` different rows, and others on each turn."""
    source.execute(
        """
        UPDATE accounts SET balance = balance + 1, updated_at = now()
        WHERE id = ANY (ARRAY(
            SELECT 1 + mod((n + %(skipped)s::bigint) * 2654435761, (SELECT max(id) FROM accounts))
            FROM generate_series(1, %(count)s::bigint) AS n
        ))
        """,
        {"count": count, "skipped": turn * count},
    )


Writer = Callable[[Connection, float], None]


@dataclass(frozen=True)
class Backlog:
    fill: Writer  # copied before the clock starts
    write: Writer  # written while nothing replicates


SMALL = Backlog(fill_for_transfers, _write_small_transactions)
BULK = Backlog(_fill_for_bulk, _write_bulk_statements)
