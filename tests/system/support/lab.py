"""Makes the servers, databases and pipelines that a test asks for, and clears them away."""

from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tests.system.support.database import Database
from tests.system.support.lake import Kind, Lake, Storage
from tests.system.support.link import Link
from tests.system.support.pipeline import Pipeline
from tests.system.support.spark import Spark
from tools.servers import Server

# Tests crash processes, never the machine, so nothing needs to reach the disk.
_SETTINGS = {"fsync": "off"}
_ACCESS_RULES = """
host all,replication postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""


class SharedServers(ExitStack):
    """One server for each side and version, started when first needed. Only `postgres` has no password."""

    def __init__(self) -> None:
        super().__init__()
        self._servers: dict[tuple[str, int], Server] = {}

    def __enter__(self) -> Self:
        return self

    def get(self, side: str, version: int) -> Server:
        if (side, version) not in self._servers:
            server = self.enter_context(Server(version, _SETTINGS))
            server.write_file("pg_hba.conf", _ACCESS_RULES)
            Database(server, "postgres").execute("select pg_reload_conf()")
            self._servers[side, version] = server
        return self._servers[side, version]


class Lab(ExitStack):
    def __init__(self, shared: SharedServers, directory: Path, spark: Spark | None) -> None:
        super().__init__()
        self._spark = spark
        self._shared = shared
        self._directory = directory
        self._pipelines = 0

    def __enter__(self) -> Self:
        return self

    def source(self, version: int = 18, options: str = "") -> Database:
        return self._shared_database("source", version, options)

    def target(self, version: int = 18) -> Database:
        return self._shared_database("target", version, "")

    def server(self, settings: dict[str, str] | None = None, standby_of: Server | None = None) -> Server:
        """A server that this test alone may stop, crash or set up its own way."""
        return self.enter_context(Server(18, _SETTINGS | (settings or {}), standby_of=standby_of))

    def private_database(self, settings: dict[str, str] | None = None) -> Database:
        return Database.create(self.server(settings))

    def pipeline(self, source: Database | None = None, target: Database | None = None) -> Pipeline:
        pipeline = Pipeline(source or self.source(), target or self.target(), self._new_directory())
        self.callback(pipeline.close)
        return pipeline

    def lake(
        self, kind: Kind = Kind.MERGE, source: Database | None = None, storage: Storage | None = None
    ) -> Lake:
        """A pipeline into an empty lake, which is on local disk unless `storage` is given."""
        lake = Lake(source or self.source(), kind, self._new_directory(), storage, self._spark)
        self.callback(lake.close)
        return lake

    def link(self, pipeline: Pipeline, side: str, *, slow: bool = False) -> Link:
        """Routes one side of the pipeline through a link."""
        link = self.enter_context(Link(pipeline.database(side), slow=slow))
        pipeline.config[side]["url"] = link.url
        return link

    def _new_directory(self) -> Path:
        self._pipelines += 1
        return self._directory / f"pipeline-{self._pipelines}"

    def _shared_database(self, side: str, version: int, options: str) -> Database:
        database = Database.create(self._shared.get(side, version), options)
        self.callback(database.drop)
        return database
