"""Times TwinCommit beside its peers, on two throw-away servers.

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

`shapes` stands for all of these. Each is timed for its first copy and a backlog, at a usual size and at ten
times that, and for Iceberg 3 only if --target names it.

  wide       200 columns                                  tables      100 tables, and 1,000
  text       text keys                                    partitions  100 partitions, and 1,000
  uuid       UUID keys                                    append      a lake in append mode
  toast      large JSON and text, mostly left unchanged   parquet     plain Parquet
  hot        updates of one row                           azure       a lake in Azurite, 20 ms away
  deletes    single deletes, and one of half the table    far         a PostgreSQL target 20 ms away
  nokey      no key, with REPLICA IDENTITY FULL

`commands` stands for these two. They time check, changes, verify, maintain, /status, resync and a restart
after kill -9.

  commands-rows    on a table of 100 k rows, and of 1 M
  commands-tables  on 100 tables, and on 1,000

The peers:

  builtin    PostgreSQL's logical replication, for copy, small, bulk, latency and the shapes
  pgcopydb   for copy, if a recent one is on PATH
  debezium   its embedded engine, only reading small and bulk
  merge      deltalake's MERGE, for commit
  bare       psql, only reading copy, small and bulk

At scale 1 it needs about 6 GiB of memory, and 16 GiB of disk under TMPDIR, besides the lakes of
a measurement's earlier rounds.
"""

import argparse
import math
import sys
import tempfile
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from tools.bench import chart, commands, db2, goals, oracle, report, shapes, sqlserver
from tools.bench.contender import scalar
from tools.bench.results import PEERS, SIZES, TARGETS, Results
from tools.bench.runner import PEER_KINDS, SERVER_SETTINGS, Measurement, Runner, warm_up
from tools.replicator import Failure, run_main
from tools.servers import Server

MEASUREMENTS = goals.MEASUREMENTS | shapes.MEASUREMENTS | commands.MEASUREMENTS
DECODERS = {sqlserver.NAME: sqlserver.report, oracle.NAME: oracle.report, db2.NAME: db2.report}
NAMES = [*MEASUREMENTS, *DECODERS]
GROUPS = {"shapes": list(shapes.MEASUREMENTS), "commands": list(commands.MEASUREMENTS)}

type Plan = dict[str, list[str]]  # the contenders of each measurement


def setting(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as batch.max_rows=100000")
    return key, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--repeat", type=int, default=3, metavar="N", help="rounds to run (default 3)")
    add("--scale", type=float, default=1, metavar="F", help="multiply sizes by F (default 1)")
    add(
        "--only",
        nargs="+",
        action="extend",
        choices=[*NAMES, *GROUPS],
        metavar="NAME",
        help="measure only these",
    )
    add("--size", type=int, choices=SIZES, help="where there are two sizes, run only this one")
    add("--target", nargs="+", action="extend", choices=TARGETS, help="time only these")
    add("--peer", nargs="+", choices=PEERS, default=list(PEERS), help="time only these peers")
    add("--no-peer", dest="peer", action="store_const", const=[], help="time no peer")
    add(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a TwinCommit setting, such as batch.max_rows=100000; may be repeated",
    )
    add("--save", type=Path, metavar="FILE", help="keep the samples in FILE, as each round ends")
    add(
        "--load", type=Path, nargs="+", metavar="FILE", help="measure nothing, and report these saved samples"
    )
    add("--chart", type=Path, metavar="FILE", help="draw copy, small and bulk in FILE, as SVG")
    add("--needs", action="store_true", help=argparse.SUPPRESS)  # ./dev asks what to install
    arguments = parser.parse_args()
    if arguments.repeat < 1 or not 0 < arguments.scale < math.inf:
        parser.error("--repeat and --scale must be positive")
    return arguments


def describe(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def contenders(measurement: Measurement, arguments: argparse.Namespace) -> list[str]:
    """None if it has no target among those chosen."""
    chosen = arguments.target or TARGETS.keys() - measurement.left_out
    targets = [name for name in measurement.targets if name in chosen]
    return targets and targets + [name for name in measurement.peers if name in arguments.peer]


def chosen_names(arguments: argparse.Namespace) -> list[str]:
    names = [name for each in arguments.only or NAMES for name in GROUPS.get(each, [each])]
    return [] if arguments.load else names


def plan_of(arguments: argparse.Namespace) -> Plan:
    names = [name for name in chosen_names(arguments) if name in MEASUREMENTS]
    return {name: found for name in names if (found := contenders(MEASUREMENTS[name], arguments))}


def everyone(plan: Plan) -> set[str]:
    return {name for names in plan.values() for name in names}


def needs(arguments: argparse.Namespace) -> list[str]:
    """The steps of ./dev that install what these measurements need."""
    plan = plan_of(arguments)
    is_needed = {"need_azurite": "azure" in plan, "need_debezium": "debezium" in everyone(plan)}
    return [step for step in is_needed if is_needed[step]]


def time_postgres_source(arguments: argparse.Namespace, plan: Plan) -> Generator[Results]:
    settings = dict(arguments.set)
    sizes = [arguments.size] if arguments.size else SIZES
    with Server(settings=SERVER_SETTINGS) as source, Server(settings=SERVER_SETTINGS) as target:
        with source.connect() as connection:
            version = scalar(connection, "SHOW server_version")
        servers = f"Servers: PostgreSQL {version} on loopback TCP, {describe(SERVER_SETTINGS)}"
        yield Results(notes=[servers, f"TwinCommit: {describe(settings) or 'default settings'}"])
        if everyone(plan) & {"postgres", "builtin"}:
            warm_up(target, arguments.scale)
        for name, order in plan.items():
            with tempfile.TemporaryDirectory(prefix="twincommit-bench-") as scratch:
                for number in range(arguments.repeat):
                    print(f"{name}, round {number + 1} of {arguments.repeat}", file=sys.stderr)
                    first = number * len(order) // arguments.repeat
                    runner = Runner(
                        source,
                        target,
                        arguments.scale,
                        sizes,
                        settings,
                        order[first:] + order[:first],
                        Path(scratch),
                    )
                    MEASUREMENTS[name].run(runner)
                    yield runner.results


def measure(arguments: argparse.Namespace) -> Generator[Results]:
    """Gives each round's results, once they have been checked."""
    yield Results(notes=[f"Hardware: {report.hardware()}"])
    for peer in sorted(everyone(plan_of(arguments)) & PEERS.keys()):
        if obstacle := PEER_KINDS[peer].obstacle():
            arguments.peer = [name for name in arguments.peer if name != peer]
            yield Results(notes=[f"{peer} was left out, as {obstacle}."])
    if plan := plan_of(arguments):
        yield from time_postgres_source(arguments, plan)
    for name in chosen_names(arguments):
        if name in DECODERS:
            yield Results(notes=[DECODERS[name](arguments.scale, arguments.repeat)])


def load(paths: Sequence[Path]) -> Generator[Results]:
    for path in paths:
        try:
            yield Results.load(path)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Failure(f"cannot read saved samples from {path}: {error}") from error


def main() -> None:
    arguments = parse_arguments()
    if arguments.needs:
        print(*needs(arguments))
        return
    results = Results()
    with closing(load(arguments.load) if arguments.load else measure(arguments)) as parts:
        for part in parts:
            results.join(part)
            if arguments.save:
                results.save(arguments.save)
    print(f"\n{report.text(results)}")
    if arguments.chart:
        arguments.chart.write_text(chart.svg(results))


if __name__ == "__main__":
    run_main(main)
