"""Real clips and stills, which are not in the repository (docs/developers/development.md)."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
_DATA = Path(os.environ.get("COLONOQ_TEST_DATA", ROOT.parent / "shared" / "data"))


def shared(relative):
    """The path of a real file. Without it a test is skipped, or fails in CI."""
    path = _DATA / relative
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"Needs the real test data ({relative}); set COLONOQ_TEST_DATA to its folder.")
    return path
