"""Replicates a throw-away database into Delta tables under load, through a kill -9, and compares them."""

import argparse
import os
import signal
import tempfile
import textwrap
import time
from pathlib import Path

from psycopg import sql

from tools.lake import mirror_differences, query_deltalake, query_duckdb, table_folder
from tools.replicator import Failure, Pipeline, Process, background, local_target, run_main
from tools.servers import BINARY, ROOT, Server

DATABASE = "shop"
TABLES = ("pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history")

BUSIEST_TELLERS = """
    SELECT tid AS teller, count(*) AS transfers, sum(delta) AS amount, max(mtime) AS latest
    FROM t GROUP BY tid ORDER BY transfers DESC, teller LIMIT 3
"""

NEXT_STEPS = """
The server and the lake are gone. To do the same with your own database, write twincommit.yaml:

    pipeline: shop
    source:
      type: postgres
      url: postgresql://user@source-host/shop
    target:
      type: local
      root: /data/lake

Passwords come from ~/.pgpass, or add `password: ${{SOURCE_PASSWORD}}` under the url. Then:

    {binary} check    # says what the source and the lake lack; --fix runs the statements
    {binary} run      # copies the tables, then follows the log
"""


def step(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def row_count(server: Server, table: str) -> int:
    with server.connect(DATABASE) as connection:
        query = sql.SQL("SELECT count(*) FROM {}").format(sql.Identifier(table))
        return int(connection.execute(query).fetchall()[0][0])


def lake_row_count(lake: Path, table: str) -> int:
    return int(query_duckdb(table_folder(lake, "public", table), "SELECT count(*) FROM t")[0][0].as_py())


def watch(source: Server, lake: Path, seconds: int) -> None:
    for _ in range(seconds):
        time.sleep(1)
        copied, made = lake_row_count(lake, "pgbench_history"), row_count(source, "pgbench_history")
        print(f"    transfers: in PostgreSQL {made:>6,}   in Delta, read by DuckDB {copied:>6,}", flush=True)


def compare(source: Server, lake: Path) -> None:
    for table in TABLES:
        print(
            f"    {table:<17} source {row_count(source, table):>7,}   lake {lake_row_count(lake, table):>7,}"
        )
    if found := mirror_differences(source.url(DATABASE), lake):
        raise Failure("the lake differs from the source:\n" + "\n".join(found))
    print("    Both sides are equal, row for row.")


def show_busiest_tellers(lake: Path) -> None:
    result = query_deltalake(table_folder(lake, "public", "pgbench_history"), BUSIEST_TELLERS)
    for cells in [result.column_names, *(row.values() for row in result.to_pylist())]:
        print("    " + "".join(f"{cell!s:<12}" for cell in cells).rstrip())


def replicate_through_a_kill(source: Server, lake: Path, pipeline: Pipeline) -> None:
    step("twincommit run: copy the tables while pgbench writes to them, then follow the log")
    with pipeline.start("run") as process:
        pipeline.wait_until_streaming(process)
        watch(source, lake, seconds=4)
        pipeline.require_running(process)
        step(f"kill -9 {process.pid}: each table stands still, at a whole transaction")
        process.kill()
    watch(source, lake, seconds=3)

    step("twincommit run: go on from the checkpoints in the tables")
    with pipeline.start("run") as process:
        pipeline.wait_until_streaming(process)
        watch(source, lake, seconds=4)
        pipeline.stop(process)


def finish(pgbench: Process, log: Path) -> None:
    if pgbench.wait() != 0:
        raise Failure(f"pgbench failed:\n{log.read_text()}")


def demonstrate(source: Server, directory: Path) -> None:
    source.create_database(DATABASE)
    pgbench, url, log = source.tool("pgbench"), source.url(DATABASE), directory / "pgbench.log"
    with background(pgbench, "--initialize", "--scale=2", url, log=log) as filling:
        finish(filling, log)

    step("twincommit check --fix: pgbench_history has no key, so it needs REPLICA IDENTITY FULL")
    lake = directory / "lake"
    lake.mkdir()
    pipeline = Pipeline(directory, url, local_target(lake) | {"target.commit_interval": "1s"})
    print(textwrap.indent(pipeline.run("check", "--fix").rstrip(), "    "))

    with background(pgbench, "--no-vacuum", "--client=4", "--rate=500", "--time=600", url, log=log) as load:
        replicate_through_a_kill(source, lake, pipeline)
        load.send_signal(signal.SIGALRM)  # how pgbench learns that its time is up: it ends its transactions
        finish(load, log)

    step("Stop pgbench, apply the rest with twincommit run --once, and compare")
    pipeline.run("run", "--once")
    compare(source, lake)

    step("Ask another reader, deltalake, for the busiest tellers")
    show_busiest_tellers(lake)


def main() -> None:
    argparse.ArgumentParser(prog="./dev demo", description=__doc__).parse_args()
    step("Start a throw-away PostgreSQL server, and fill it with pgbench's bank")
    with (
        Server() as source,
        tempfile.TemporaryDirectory(prefix="twincommit-demo-") as directory,
    ):
        demonstrate(source, Path(directory))
    print(NEXT_STEPS.format(binary=os.path.relpath(BINARY, ROOT)), end="")


if __name__ == "__main__":
    run_main(main)
