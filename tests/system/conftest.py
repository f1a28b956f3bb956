"""System tests drive the built binary against real servers, as a user would."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.system.support")

from tests.system.support.lab import Lab, SharedServers  # noqa: E402
from tests.system.support.lake import Readers  # noqa: E402
from tests.system.support.pipeline import Pipeline  # noqa: E402
from tests.system.support.spark import Spark  # noqa: E402
from tools.lake import query_deltalake, query_duckdb  # noqa: E402
from tools.servers import BINARY  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="run the system tests at full size")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(1800 if config.getoption("--full") else 240))


@pytest.fixture(scope="session")
def full(request: pytest.FixtureRequest) -> bool:
    return bool(request.config.getoption("--full"))


@pytest.fixture(scope="session")
def shared_servers() -> Iterator[SharedServers]:
    assert BINARY.exists(), f"{BINARY} is missing: run ./dev build"
    with SharedServers() as servers:
        yield servers


@pytest.fixture(scope="session")
def delta_readers(full: bool, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Readers]:
    with Spark(tmp_path_factory.mktemp("spark")) as spark:
        yield {"deltalake": query_deltalake, "DuckDB": query_duckdb} | (
            {"Spark": spark.query} if full else {}
        )


@pytest.fixture
def lab(shared_servers: SharedServers, tmp_path: Path, delta_readers: Readers) -> Iterator[Lab]:
    with Lab(shared_servers, tmp_path, delta_readers) as made:
        yield made


@pytest.fixture
def pipeline(lab: Lab) -> Pipeline:
    """A pipeline that has not run, between two empty databases on separate servers."""
    return lab.pipeline()
