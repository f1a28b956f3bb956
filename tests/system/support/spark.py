"""Spark with delta-spark as a reader. It runs in a process of its own, from the first query on."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import pyarrow as pa

from tools.lake import read_parquet
from tools.servers import ROOT

_PREFIX = ROOT / ".env/spark"
_JAVA_HOME = ROOT / ".env/java/lib/jvm"


class Spark(ExitStack):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory
        self._log = directory / "spark.log"
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def query(self, folder: Path, query: str) -> pa.Table:
        """Runs a query in which `t` is the Delta table."""
        self._process = self._process or self._start()
        result = self._directory / "result"
        request = {"table": str(folder), "query": query, "result": str(result)}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, f"Spark ended:\n{self._log.read_text()[-3000:]}"
        reply = json.loads(line)
        assert "error" not in reply, reply["error"]
        table = read_parquet(result).rename_columns(reply["columns"])
        shutil.rmtree(result)
        return table

    def _start(self) -> subprocess.Popen[str]:
        assert _PREFIX.exists(), f"{_PREFIX} is missing: ./dev test --full installs it"
        python = _PREFIX / "bin/python"
        settings = {
            "JAVA_HOME": str(_JAVA_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": str(python),
        }
        # Leaving the block closes its input, which ends it.
        return self.enter_context(
            subprocess.Popen(
                [python, "-P", Path(__file__).with_name("spark_worker.py"), ROOT / ".env/delta-jars"],
                cwd=self._directory,
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.enter_context(self._log.open("w")),
                text=True,
            )
        )
