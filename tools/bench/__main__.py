"""Times TwinCommit beside PostgreSQL's built-in logical replication, on two throw-away servers.

  copy       the first copy of 3 M rows in two tables
  small      a backlog of 200 k transactions, each of two updates and one insert
  bulk       a backlog of one INSERT ... SELECT and two UPDATEs, 1.7 M changes in all
  commit     one lake commit of 20 k random updates, on 2 M rows and on 20 M
  aging      2,000 lake commits of 500 random updates on 1 M rows, with a retention of 10 s: the time of a
             commit at the start and at the end, the files left, and a DuckDB scan against one of a fresh copy
  verify     the first copy of a table of 20 M rows, then verify, which must find the one changed byte, one
             missing row and one doubled row that were put in the target
  nothing    run --once with nothing to do
  idle       the CPU that run uses while nothing is written
  latency    from commit on the source to visible on the target, at 2,000 transactions a second
  sqlserver  the MB/s of SQL Server's log that one core decodes, from generated backups
  oracle     the same for Oracle's redo, from generated archived logs
  db2        the same for Db2's log, generated and read through a stand-in for its client

copy, small, bulk and verify are timed for PostgreSQL and for Delta and Iceberg (2 and 3) on local disk.
At scale 1 it needs about 6 GiB of memory, and 16 GiB of disk under TMPDIR.
"""

import argparse
import math
import sys

from tools.bench import db2, oracle, sqlserver
from tools.bench.contenders import BuiltIn, TwinCommit, scalar
from tools.bench.report import LEGEND, Results, hardware
from tools.bench.runner import MEASUREMENTS, ONLY_FOR, SERVER_SETTINGS, Runner
from tools.replicator import run_main
from tools.servers import Server

TARGETS = {"postgres": [TwinCommit.name], "delta": ["delta"], "iceberg": ["iceberg2", "iceberg3"]}
DECODERS = {sqlserver.NAME: sqlserver.report, oracle.NAME: oracle.report, db2.NAME: db2.report}
NAMES = [*MEASUREMENTS, *DECODERS]


def setting(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as batch.max_rows=100000")
    return key, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="rounds to run (default 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="multiply sizes by F (default 1)")
    parser.add_argument(
        "--only", nargs="+", action="extend", choices=NAMES, metavar="NAME", help="measure only these"
    )
    parser.add_argument("--target", nargs="+", action="extend", choices=TARGETS, help="time only these")
    parser.add_argument("--no-peer", action="store_true", help="leave out the built-in replication")
    parser.add_argument(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a TwinCommit setting, such as batch.max_rows=100000; may be repeated",
    )
    arguments = parser.parse_args()
    if arguments.repeat < 1 or not 0 < arguments.scale < math.inf:
        parser.error("--repeat and --scale must be positive")
    return arguments


def time_postgres_source(arguments: argparse.Namespace, names: list[str]) -> str:
    settings = dict(arguments.set)
    contenders = [
        name for key, each in TARGETS.items() if key in (arguments.target or TARGETS) for name in each
    ]
    if not arguments.no_peer:
        contenders.append(BuiltIn.name)
    results = Results()
    with Server(settings=SERVER_SETTINGS) as source, Server(settings=SERVER_SETTINGS) as target:
        with source.connect() as connection:
            version = scalar(connection, "SHOW server_version")
        runner = Runner(source, target, arguments.scale, settings, contenders, results)
        runner.warm_up()
        for name in names:
            if not set(ONLY_FOR.get(name, contenders)) & set(contenders):
                continue
            for number in range(arguments.repeat):
                print(f"{name}, round {number + 1} of {arguments.repeat}", file=sys.stderr)
                runner.round = number
                MEASUREMENTS[name](runner)

    return (
        f"{results.table()}\n\n{LEGEND}\n\n"
        f"Servers:    PostgreSQL {version} on loopback TCP, {describe(SERVER_SETTINGS)}\n"
        f"TwinCommit: {describe(settings) or 'default settings'}"
    )


def main() -> None:
    arguments = parse_arguments()
    chosen = arguments.only or NAMES
    reports = []
    if names := [name for name in chosen if name in MEASUREMENTS]:
        reports.append(time_postgres_source(arguments, names))
    reports += [DECODERS[name](arguments.scale, arguments.repeat) for name in chosen if name in DECODERS]
    print("", *reports, f"Hardware:   {hardware()}", sep="\n\n")


def describe(settings: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


if __name__ == "__main__":
    run_main(main)
