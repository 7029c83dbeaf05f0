import os
from pathlib import Path

import pytest

from perpend import _core

# Without this, polars 1 turns periods and other extension types into plain numbers.
os.environ["POLARS_UNKNOWN_EXTENSION_TYPE_BEHAVIOR"] = "load_as_extension"
# No test may open a window.
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def reference_dir():
    """The folder of NIST and R reference results, which is kept outside the repository."""
    default = Path(__file__).resolve().parents[3] / "shared" / "reference"
    folder = Path(os.environ.get("PERPEND_REFERENCE_DIR", default))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("PERPEND_REQUIRE_REFERENCE") else pytest.skip
        stop("no reference results: set PERPEND_REFERENCE_DIR")
    return folder


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    """Runs a test on every set of kernels that this processor has."""
    before = _core.instruction_set()
    _core.use_instruction_set(request.param)
    yield request.param
    _core.use_instruction_set(before)
