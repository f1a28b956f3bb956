"""Programs that ./dev cannot install everywhere."""

import os
import shutil

import pytest

from tools.servers import ROOT


def program(name: str, *other_names: str) -> str:
    """Its path. Without it the test is skipped, or fails if TWINCOMMIT_REQUIRE_TOOLS is set."""
    path = f"{os.environ['PATH']}:{ROOT / '.env/promtool/usr/bin'}"
    for each in (name, *other_names):
        if found := shutil.which(each, path=path):
            return found
    if os.environ.get("TWINCOMMIT_REQUIRE_TOOLS"):
        pytest.fail(f"{name} is not on PATH, and TWINCOMMIT_REQUIRE_TOOLS is set")
    pytest.skip(f"{name} is not on PATH")
