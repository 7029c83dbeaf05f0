"""Pickles of an Accumulator and of the estimator open in every later version."""

import copy
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import perpend
from perpend import _core
from perpend._storage.old_names import OLD_NAMES, StandIn
from support.pickled_cases import ACCUMULATORS, ESTIMATORS, accumulator_answers, estimator_answers

#: Written by release 0.2, with the answers that it gave. They are never written again.
RELEASED = Path(__file__).parents[1] / "fixtures" / "pickles_0.2"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
KINDS = {
    "accumulator": (ACCUMULATORS, accumulator_answers),
    "estimator": (ESTIMATORS, estimator_answers),
}
CASES = [(kind, name) for kind, (cases, _) in KINDS.items() for name in cases]

# The pipeline also holds scikit-learn's own classes, from the version of that day.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def assert_released_answers(kind, name, thawed):
    found, expected = KINDS[kind][1](name, thawed), EXPECTED[f"{kind}_{name}"]
    for own, wanted in zip(found, expected, strict=True):
        assert own["names"] == wanted["names"]
        np.testing.assert_allclose(own["numbers"], wanted["numbers"], rtol=1e-11, atol=1e-13)
        # The wide fit is perfect, so its summary prints rounding noise.
        assert name == "wide" or own["summary"] == wanted["summary"]


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_pickle_of_the_release_gives_the_answers_that_it_gave(kind, name):
    contents = (RELEASED / f"{kind}_{name}.pickle").read_bytes()
    assert_released_answers(kind, name, pickle.loads(contents))
    assert_released_answers(kind, name, pickle.loads(pickle.dumps(pickle.loads(contents))))


def test_a_pipeline_that_joblib_stored_opens_too():
    thawed = joblib.load(RELEASED / "estimator_pipeline.joblib")
    assert_released_answers("estimator", "pipeline", thawed)


@pytest.mark.parametrize("case", ["accumulator_gaps", "estimator_outputs"])
def test_a_pickle_of_the_release_opens_before_anything_is_imported(case):
    code = "import pickle, sys; print(type(pickle.load(open(sys.argv[1], 'rb'))).__name__)"
    command = [sys.executable, "-c", code, str(RELEASED / f"{case}.pickle")]
    assert subprocess.check_output(command, text=True).strip() in (
        "Accumulator",
        "LinearRegression",
    )


def test_no_record_of_the_extension_takes_an_old_name():
    stub = (Path(perpend.__file__).parent / "_core.pyi").read_text(encoding="utf-8")
    for name in OLD_NAMES["_core"].split():
        assert getattr(_core, name) is StandIn
        assert f"class {name}(" not in stub


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_new_pickle_names_no_private_module_and_loses_nothing(kind, name):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    original = KINDS[kind][0][name][2]()
    thawed = Recorder(io.BytesIO(pickle.dumps(original))).load()
    assert {module for module in named if "perpend" in module} <= {"perpend", "perpend.sklearn"}
    assert_released_answers(kind, name, thawed)
    assert_released_answers(kind, name, copy.deepcopy(original))


def test_a_newer_state_asks_for_an_upgrade():
    accumulator, estimator = ACCUMULATORS["arrays"][2](), ESTIMATORS["arrays"][2]()
    with pytest.raises(perpend.InputError, match=r"version 2.*upgrade"):
        accumulator.__setstate__(accumulator.__getstate__() | {"version": 2})
    with pytest.raises(perpend.InputError, match=r"version 2.*upgrade"):
        estimator.__setstate__({"_trained": {"version": 2}})
