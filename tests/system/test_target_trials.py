"""The unit tests' trials of what other sources send, against a real PostgreSQL target."""

import os
import re
import subprocess

from tests.system.support.lab import Lab
from tools.servers import ROOT


def test_postgres_takes_what_other_sources_send(lab: Lab) -> None:
    outcome = subprocess.run(
        [ROOT / "build/release/unit_tests", "--gtest_filter=*OtherSource*/postgres", "--gtest_brief=1"],
        env=os.environ | {"TWINCOMMIT_TRIAL_DATABASE": lab.target().url},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    assert outcome.returncode == 0, outcome.stdout[-4000:] + outcome.stderr
    assert re.search(r"PASSED +\] [1-9]", outcome.stdout)
    assert "SKIPPED" not in outcome.stdout
