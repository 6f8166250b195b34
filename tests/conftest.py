import os
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

# Slowest first. Paths are relative to tests/.
EXECUTION_ORDER = (
    "e2e/test_pipeline.py",
    "e2e/test_workers.py",
    "e2e/test_studies.py",
    "e2e/test_packaging.py",
    "e2e/test_paper_profile.py",
    "e2e",
    "integration",
)


def pytest_collection_modifyitems(items):
    """Start the slowest modules first, so that parallel workers finish together."""
    prefixes = [ROOT / "tests" / name for name in EXECUTION_ORDER]
    items.sort(key=lambda item: [not item.path.is_relative_to(prefix) for prefix in prefixes])


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and test checkpoints, which cannot be distributed with the project."""
    directory = Path(os.environ.get("T2F_TEST_DATA", ROOT.parent / "shared")).resolve()
    if not (directory / "data").is_dir():
        pytest.skip(f"no real test data in {directory}; set T2F_TEST_DATA")
    return directory


@pytest.fixture(autouse=True)
def subnormal_float_reset():
    """A stage that runs in this process enables flush-to-zero, which Hypothesis rejects in later tests."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)
