"""Spark with Delta and Iceberg. It runs in a process of its own, from the first query on."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import pyarrow as pa

from tools.lake import read_parquet
from tools.servers import ROOT

_PREFIX = ROOT / ".env/spark"
_JAVA_HOME = ROOT / ".env/java/lib/jvm"


class SparkError(Exception):
    """A statement failed. Spark itself goes on."""


class Spark(ExitStack):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory
        self._log = directory / "spark.log"
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def query(self, table: Path, query: str) -> pa.Table:
        """Runs a query in which `t` is the table: a Delta folder, or an Iceberg metadata file."""
        table_format = "iceberg" if table.is_file() else "delta"
        return self._ask({"statement": query, "table": str(table), "format": table_format})

    def sql(self, statement: str, settings: Mapping[str, str] | None = None) -> pa.Table:
        """Runs any statement. With settings, such as a catalog's, it gets a new session."""
        return self._ask({"statement": statement, "settings": settings})

    def _ask(self, request: dict[str, object]) -> pa.Table:
        self._process = self._process or self._start()
        result = self._directory / "result"
        print(json.dumps(request | {"result": str(result)}), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, f"Spark ended:\n{self._log.read_text()[-3000:]}"
        reply = json.loads(line)
        if "error" in reply:
            raise SparkError(reply["error"])
        if not reply["columns"]:
            return pa.table({})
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
                [python, "-P", Path(__file__).with_name("spark_worker.py"), ROOT / ".env/spark-jars"],
                cwd=self._directory,
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.enter_context(self._log.open("w")),
                text=True,
            )
        )
