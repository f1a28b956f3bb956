"""Replicates a throw-away database under pgbench load, through a kill -9, and compares both sides."""

import argparse
import os
import signal
import tempfile
import textwrap
import time
from pathlib import Path

from psycopg import sql

from tools.replicator import Failure, Pipeline, Process, background, run_main
from tools.servers import BINARY, ROOT, Server, differences

DATABASE = "shop"
TABLES = ("pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history")

# Each transfer adds one amount to all four tables, so the sums differ only if part of a transfer shows.
BOOKS = """
    SELECT (SELECT count(*) FROM pgbench_history),
           (SELECT coalesce(sum(delta), 0) FROM pgbench_history),
           (SELECT sum(abalance) FROM pgbench_accounts),
           (SELECT sum(bbalance) FROM pgbench_branches),
           (SELECT sum(tbalance) FROM pgbench_tellers)
"""

NEXT_STEPS = """
The servers and their files are gone. To do the same with your own database, write twincommit.yaml:

    pipeline: shop
    source:
      type: postgres
      url: postgresql://user@source-host/shop
    target:
      type: postgres
      url: postgresql://user@target-host/shop

Passwords come from ~/.pgpass, or add `password: ${{SOURCE_PASSWORD}}` under a url. Then:

    {binary} check    # says what the servers lack; --fix runs the statements
    {binary} run      # copies the tables, then follows the log
"""


def step(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def balanced_transfers(server: Server, name: str) -> int:
    """How many transfers the server holds, having checked that it holds only whole ones."""
    with server.connect(DATABASE) as connection:
        [(transfers, *sums)] = connection.execute(BOOKS).fetchall()
    if len(set(sums)) != 1:
        raise Failure(f"the {name}'s books do not balance: its tables add up to {sums}")
    return int(transfers)


def watch(source: Server, target: Server, seconds: int) -> None:
    for _ in range(seconds):
        time.sleep(1)
        copied = balanced_transfers(target, "target")
        made = balanced_transfers(source, "source")
        print(f"    transfers: source {made:>6,}   target {copied:>6,}   books balance", flush=True)


def row_count(server: Server, table: str) -> int:
    with server.connect(DATABASE) as connection:
        query = sql.SQL("SELECT count(*) FROM {}").format(sql.Identifier(table))
        return int(connection.execute(query).fetchall()[0][0])


def compare(source: Server, target: Server) -> None:
    for table in TABLES:
        print(
            f"    {table:<17} source {row_count(source, table):>7,}   target {row_count(target, table):>7,}"
        )
    if found := differences(source.url(DATABASE), target.url(DATABASE)):
        raise Failure("the target differs from the source:\n" + "\n".join(found))
    print("    Both sides are equal, row for row.")


def replicate_through_a_kill(source: Server, target: Server, pipeline: Pipeline) -> None:
    step("twincommit run: copy the tables while pgbench writes to them, then follow the log")
    with pipeline.start("run") as process:
        pipeline.wait_until_streaming(process)
        watch(source, target, seconds=4)
        pipeline.require_running(process)
        step(f"kill -9 {process.pid}: the target stands still, at a whole transaction")
        process.kill()
    watch(source, target, seconds=3)

    step("twincommit run: go on from the checkpoint in the target")
    with pipeline.start("run") as process:
        pipeline.wait_until_streaming(process)
        watch(source, target, seconds=4)
        pipeline.stop(process)


def finish(pgbench: Process, log: Path) -> None:
    if pgbench.wait() != 0:
        raise Failure(f"pgbench failed:\n{log.read_text()}")


def demonstrate(source: Server, target: Server, directory: Path) -> None:
    source.create_database(DATABASE)
    target.create_database(DATABASE)
    pgbench, url, log = source.tool("pgbench"), source.url(DATABASE), directory / "pgbench.log"
    with background(pgbench, "--initialize", "--scale=2", url, log=log) as filling:
        finish(filling, log)

    step("twincommit check --fix: pgbench_history has no key, so it needs REPLICA IDENTITY FULL")
    pipeline = Pipeline(directory, url, target.url(DATABASE))
    print(textwrap.indent(pipeline.run("check", "--fix").rstrip(), "    "))

    with background(pgbench, "--no-vacuum", "--client=4", "--rate=500", "--time=600", url, log=log) as load:
        replicate_through_a_kill(source, target, pipeline)
        load.send_signal(signal.SIGALRM)  # how pgbench learns that its time is up: it ends its transactions
        finish(load, log)

    step("Stop pgbench, apply the rest with twincommit run --once, and compare")
    pipeline.run("run", "--once")
    compare(source, target)


def main() -> None:
    argparse.ArgumentParser(prog="./dev demo", description=__doc__).parse_args()
    step("Start two throw-away PostgreSQL servers, and fill the source with pgbench's bank")
    with (
        Server() as source,
        Server() as target,
        tempfile.TemporaryDirectory(prefix="twincommit-demo-") as directory,
    ):
        demonstrate(source, target, Path(directory))
    print(NEXT_STEPS.format(binary=os.path.relpath(BINARY, ROOT)), end="")


if __name__ == "__main__":
    run_main(main)
