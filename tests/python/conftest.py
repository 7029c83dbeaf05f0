import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_dir():
    """The folder of NIST and R reference results, which is kept outside the repository."""
    default = Path(__file__).resolve().parents[3] / "shared" / "reference"
    folder = Path(os.environ.get("PERPEND_REFERENCE_DIR", default))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("PERPEND_REQUIRE_REFERENCE") else pytest.skip
        stop("no reference results: set PERPEND_REFERENCE_DIR")
    return folder
