"""Finds what real servers wrote. It is not in the repository."""

import os
from pathlib import Path

import pytest

ROOT = os.environ.get("TWINCOMMIT_CORPUS")


def corpus_folder(source: str, *names: str) -> Path:
    """Skips the test if there is no corpus."""
    if not ROOT:
        pytest.skip(f"TWINCOMMIT_CORPUS does not name a folder that has {source}/")
    path = Path(ROOT, source, *names)
    assert path.is_dir(), f"{path} is missing"
    return path
