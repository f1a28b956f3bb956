"""Finds what real servers wrote. It is not in the repository."""

import os
from pathlib import Path

import pytest


def corpus_folder(source: str, *names: str) -> Path:
    """Skips the test if there is no corpus."""
    if not (root := os.environ.get("TWINCOMMIT_CORPUS")):
        pytest.skip(f"TWINCOMMIT_CORPUS does not name a folder that has {source}/")
    path = Path(root, source, *names)
    assert path.is_dir(), f"{path} is missing"
    return path
