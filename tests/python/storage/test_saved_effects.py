"""A saved model keeps its absorbed effects exactly, or on request holds nothing of any level."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import perpend
from perpend._storage import envelope
from support import saved_cases
from support.saved_cases import ABSORBED_CASES, FIXTURES, answers, read_json


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def panel(workers, seed=0):
    """Two islands of workers and firms, with no worker numbered 1."""
    rng, n = np.random.default_rng(seed), 8 * workers
    worker = np.delete(np.arange(workers + 1), 1)[np.arange(n) % workers]
    firm = np.char.add(np.where(worker % 2, "odd", "even"), rng.integers(0, 3, n).astype(str))
    x, z, noise = rng.normal(size=(3, n))
    columns = {"x": 1e9 + x, "z": z, "y": x + worker + noise, "age": worker % 7 + z}
    return pd.DataFrame({"worker": worker, "firm": firm, **columns})


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize("right", ["x + z", "x + z + age", "1"])
@pytest.mark.parametrize("bar", ["worker + firm", "worker[z] + firm"])
def test_unseen_and_unlinked_levels_are_treated_as_before(right, bar, path):
    data = panel(30)
    fit = perpend.ols(f"y ~ {right} | {bar}", data)
    fit.save(path)
    new = data.assign(firm=np.roll(data["firm"], 3))
    results = []
    for model in (fit, perpend.load(path), pickle.loads(pickle.dumps(fit))):
        with pytest.warns(perpend.EstimabilityWarning) as warned:
            results.append((model.predict(new).tobytes(), str(warned[0].message)))
        assert str(model.summary()) == str(fit.summary())
        for name, level in (("worker", 1), ("worker", 99), ("firm", "other")):
            with pytest.raises(perpend.InputError, match=f"'{name}.*' has the level {level!r}"):
                model.predict(data.assign(**{name: level}))
    assert results[0] == results[1] == results[2]
    linked = (new["worker"] % 2 == 1) == new["firm"].str.startswith("odd")
    assert_array_equal(np.isfinite(np.frombuffer(results[1][0])), linked)


def test_a_version_2_file_agrees_with_an_independent_fit():
    data = saved_cases.table()
    dummies = [data[name][:, None] == np.unique(data[name]) for name in ("k", "firm", "g")]
    X = np.column_stack([data["x"], data["z"], *dummies])
    coef, _, rank, _ = np.linalg.lstsq(X, data["y"])
    loaded = perpend.load(FIXTURES / "version_2" / "absorbed.json")
    assert_allclose(loaded.coef[:2], coef[:2], 1e-11)
    assert_allclose(loaded.predict(data), X @ coef, 1e-11)
    assert loaded.rank == rank


def test_an_interval_says_that_it_needs_the_rows(path):
    perpend.ols("y ~ x | worker", panel(10)).save(path)
    with pytest.raises(perpend.InputError, match=r"interval.*leverage.*fitted rows"):
        perpend.load(path).predict_interval(panel(10))


def test_a_costly_leverage_is_not_measured(path):
    data = panel(1500).assign(firm=lambda table: table.index // 8)
    fit = perpend.ols("y ~ x | worker + firm", data)
    fit.save(path)
    assert "leverage_model" not in vars(fit._estimate)
    with pytest.raises(perpend.InputError, match="needs the fitted rows"):
        _ = perpend.load(path).press


@pytest.mark.parametrize("name", ABSORBED_CASES)
def test_a_model_without_its_effects_keeps_all_else(name, path, tmp_path):
    fit = saved_cases.fit(name)
    fit.save(path, effects=False)
    loaded = perpend.load(path)
    assert str(loaded.summary()) == str(fit.summary())
    refused = dict.fromkeys(["predict", "intervals", "score", "effects"])
    np.testing.assert_equal(answers(pickle.loads(pickle.dumps(loaded))), answers(fit) | refused)
    for ask in (loaded.effects, lambda: loaded.predict(saved_cases.table())):
        with pytest.raises(perpend.InputError, match="saved without the levels"):
            ask()
    loaded.save(tmp_path / "again.json")
    assert read_json(tmp_path / "again.json") == read_json(path)


def test_a_file_without_effects_does_not_grow_with_the_levels(path):
    sizes = []
    for workers in (10, 3000):
        perpend.ols("y ~ x | worker + firm", panel(workers)).save(path, effects=False)
        assert "odd" not in path.read_text()
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] + 200


def test_effects_takes_only_a_truth_value(path):
    with pytest.raises(TypeError, match="True or False"):
        saved_cases.fit("absorbed").save(path, effects="no")


def test_effects_that_are_too_large_point_to_the_remedy(path, monkeypatch):
    monkeypatch.setattr(envelope, "MAX_BYTES", 10_000)
    fit = perpend.ols("y ~ x | worker", panel(1000))
    with pytest.raises(perpend.InputError, match=r"effects=False.*limit"):
        fit.save(path)
    fit.save(path, effects=False)
    assert_array_equal(perpend.load(path).se, fit.se)


@pytest.mark.parametrize("name", ABSORBED_CASES)
def test_a_pickled_fit_keeps_its_effects_and_its_rows(name):
    fit = saved_cases.fit(name)
    before = pickle.loads(pickle.dumps(fit))
    expected = answers(fit)
    for copy in (before, pickle.loads(pickle.dumps(fit))):
        np.testing.assert_equal(answers(copy), expected)
        assert_array_equal(copy.leverage, fit.leverage)
