"""Times the decoding of a log from files, and sets it against the goal."""

import os
import statistics
import subprocess
from pathlib import Path

from tools.bench.report import markdown, spread
from tools.replicator import Failure
from tools.servers import BINARY

GOAL = 300  # MB/s a core


def decoding_seconds(directory: Path, source: str, changes: int) -> float:
    """The CPU time of `twincommit changes`, less that of its first thread, which only prints."""
    (directory / "twincommit.yaml").write_text(
        f"pipeline: bench\nsource: {source}\nspill_dir: '{directory}'\n"
    )
    messages = directory / "messages"
    with (
        messages.open("wb") as log,
        subprocess.Popen([BINARY, "changes"], cwd=directory, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout
        lines = 0
        while text := process.stdout.read(1 << 20):
            lines += text.count(b"\n")
        # The first thread's own time can be read until the process is reaped.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        printing = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0 or lines != changes:
        ending = f"status {process.returncode}, after {lines} lines of {changes}"
        raise Failure(f"changes ended with {ending}:\n{messages.read_text()}")
    return usage.ru_utime + usage.ru_stime - printing


def figures(megabytes: float, changes: int, times: list[float]) -> list[str]:
    speeds = [megabytes / seconds for seconds in times]
    rate = changes / statistics.median(times)
    return [f"{megabytes:.0f}", f"{rate:,.0f}", spread(speeds), f"{statistics.median(speeds) / GOAL:.2f}"]


def table_of(title: str, rows: list[list[str]]) -> str:
    return markdown([title, "MB", "Changes/s", "MB/s a core", f"To the goal of {GOAL}"], rows)
