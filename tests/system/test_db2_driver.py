"""IBM's real small driver, which TWINCOMMIT_DB2_DRIVER names: clidriver/lib of PyPI's ibm-db.

It lacks db2ReadLog, so these reach as far as the login, against a server on loopback that knows no more.
"""

import os
import socket
from pathlib import Path

import pytest

from tests.system.support.db2_live.drda import DrdaServer
from tests.system.support.files import list_changes
from tests.system.support.pipeline import Outcome

DRIVER = os.environ.get("TWINCOMMIT_DB2_DRIVER", "")
PASSWORD = "{a} b=c'-never-shown"
WRONG_CLIENT = ("lacks db2ReadLog", "IBM Data Server Client", "source.client_library")

pytestmark = pytest.mark.skipif(not DRIVER, reason="TWINCOMMIT_DB2_DRIVER does not name IBM's driver")


def connect(directory: Path, place: str, password: str = PASSWORD) -> Outcome:
    source = {"type": "db2", "url": f"db2://cdc@{place}", "password": password, "client_library": DRIVER}
    outcome = list_changes(directory, source)
    assert "never-shown" not in outcome.output
    return outcome


def test_it_logs_in_and_is_named_as_the_wrong_client(tmp_path: Path) -> None:
    with DrdaServer(PASSWORD) as server:
        place = f"127.0.0.1:{server.port}/shop"
        outcome = connect(tmp_path, place)
        outcome.assert_refused(*WRONG_CLIENT)
        assert "Cannot connect" not in outcome.output
        connect(tmp_path, place, "wrong-never-shown").assert_refused("SQL30082N", *WRONG_CLIENT)


@pytest.mark.parametrize(
    ("server_class", "product", "nouns"),
    [
        ("QDB2", "DSN12015", ("z/OS", "program on the host")),
        ("QAS", "QSQ07040", ("IBM i", "journals")),
        ("QDB2/AIX64", "SQL09076", ("Db2 9.7", "10.1 or later")),
    ],
)
def test_it_tells_what_a_server_is(
    tmp_path: Path, server_class: str, product: str, nouns: tuple[str]
) -> None:
    with DrdaServer(PASSWORD) as server:
        server.server_class, server.product = server_class, product
        connect(tmp_path, f"127.0.0.1:{server.port}/shop").assert_refused(*nouns)


def test_it_gives_up_a_silent_server(tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}/shop?timeout=1"
        connect(tmp_path, place).assert_refused("SQL30081N", "Timeout", *WRONG_CLIENT)
        connect(tmp_path, f"{place}&tls=on&certificate={tmp_path}/none.pem").assert_refused("CLI0157E")


def test_it_knows_no_alias(tmp_path: Path) -> None:
    connect(tmp_path, "unknown").assert_refused("SQL1531N")
