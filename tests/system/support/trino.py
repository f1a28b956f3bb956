"""A Trino server on loopback, with its connectors for Delta and Iceberg."""

import http.client
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tests.system.support.waiting import wait_until
from tools.replicator import background
from tools.servers import ROOT, free_port

_PREFIX = ROOT / ".env/trino"
_HOME = _PREFIX / "opt/trino-server"


@dataclass(frozen=True)
class Trino:
    port: int

    def register(self, entry: Path) -> str:
        """Returns a new name for a Delta folder, or for the table that an Iceberg metadata file describes."""
        name = f"t{uuid.uuid4().hex}"
        if entry.is_file():
            catalog, place = "iceberg", f"'{entry.parent.parent.as_uri()}', '{entry.name}'"
        else:
            catalog, place = "delta", f"'{entry.as_uri()}'"
        self.rows(f"create schema if not exists {catalog}.lake")
        self.rows(f"call {catalog}.system.register_table('lake', '{name}', {place})")
        return f"{catalog}.lake.{name}"

    def rows(self, statement: str) -> list[list[Any]]:
        reply = self._request("POST", "/v1/statement", statement.encode())
        rows = reply.get("data", [])
        while "nextUri" in reply:
            reply = self._request("GET", urlsplit(reply["nextUri"]).path)
            rows += reply.get("data", [])
        assert "error" not in reply, json.dumps(reply["error"])[:3000]
        return rows

    def _request(self, method: str, path: str, body: bytes | None = None) -> dict[str, Any]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, {"X-Trino-User": "test", "X-Trino-Time-Zone": "UTC"})
            return json.load(connection.getresponse())
        finally:
            connection.close()


@contextmanager
def trino_server(directory: Path) -> Iterator[Trino]:
    assert _HOME.exists(), f"{_HOME} is missing: ./dev test --full installs it"
    port = free_port()
    files = {
        "config": {
            "node.environment": "test",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": port,
            "discovery.uri": f"http://127.0.0.1:{port}",
        },
        "catalog/delta": {
            "connector.name": "delta_lake",
            "hive.metastore": "file",
            "hive.metastore.catalog.dir": (directory / "delta").as_uri(),
            "delta.register-table-procedure.enabled": "true",
        },
        "catalog/iceberg": {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "hive.metastore.catalog.dir": (directory / "iceberg").as_uri(),
            "iceberg.register-table-procedure.enabled": "true",
        },
    }
    (directory / "etc/catalog").mkdir(parents=True)
    for name, properties in files.items():
        lines = "".join(f"{key}={value}\n" for key, value in properties.items())
        (directory / f"etc/{name}.properties").write_text(lines)
    (directory / "plugin").mkdir()
    for plugin in ("delta-lake", "iceberg"):
        (directory / "plugin" / plugin).symlink_to(_HOME / "plugin" / plugin)

    log = directory / "trino.log"
    java = [_PREFIX / "bin/java", "-Xmx2g", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
    program = ["-Dconfig=etc/config.properties", "-cp", f"{_HOME}/lib/*", "io.trino.server.TrinoServer"]
    with background("env", "--chdir", directory, *java, *program, log=log) as process:

        def started() -> bool:
            assert process.poll() is None, log.read_text()[-3000:]
            return "SERVER STARTED" in log.read_text()

        wait_until(started, "Trino starts", seconds=600, pause=0.5)
        yield Trino(port)
