"""A model from release 0.2 computes its terms as that release did, whatever has changed since.

The fixtures hold files that the release wrote, and what it predicted from them.
"""

import json
import pickle

import numpy as np
import pytest

import perpend
from support.saved_cases import FIXTURES, read_json

RELEASED = read_json(FIXTURES / "formulas_0.2.json")
RELEASED["models"] |= read_json(FIXTURES / "formulas_0.2_text.json")["models"]
DATA = RELEASED["data"] | {"f": np.float32(RELEASED["data"]["f"])}


def released(term, path):
    path.write_text(json.dumps(RELEASED["models"][term]["file"]), encoding="ascii")
    return perpend.load(path)


@pytest.mark.parametrize("term", RELEASED["models"])
def test_a_released_model_predicts_what_it_predicted(term, tmp_path):
    model, case = released(term, path := tmp_path / "model.json"), RELEASED["models"][term]
    model.save(path)
    for each in (model, perpend.load(path), pickle.loads(pickle.dumps(model))):
        assert list(each.names) == case["file"]["model"]["names"]
        np.testing.assert_allclose(each.predict(DATA), case["predictions"], rtol=1e-12)
        assert np.isfinite(each.score(DATA).rmse)


def test_old_and_new_rules_stay_apart_in_one_process(tmp_path):
    for _ in range(2):
        old = released("I(f <= 0.2)", tmp_path / "old.json")
        perpend.ols("y ~ I(f <= 0.2)", DATA).save(tmp_path / "new.json")
        first, second = old.predict(DATA)[:2]
        assert first != second
        first, second = perpend.load(tmp_path / "new.json").predict(DATA)[:2]
        assert first == second
