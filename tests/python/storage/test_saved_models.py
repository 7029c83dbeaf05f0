"""A saved model answers as the fit did, holds no rows, and is written whole or not at all."""

import os
import pickle
import stat
import warnings

import numpy as np
import pandas as pd
import pytest

import perpend
from perpend._base import saved_values as values
from perpend._storage import envelope
from support import hard_cases, saved_cases
from support.saved_cases import ALL_CASES, CASES, FIXTURES, answers, read_json

VERSION_1 = FIXTURES / "version_1"
VERSION_2 = FIXTURES / "version_2"
posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows has no such permissions")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(fit, path):
    fit.save(path)
    return perpend.load(path)


def assert_same_answers(found, expected, rtol=0):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert (found[name] is None) == (value is None), name
        if value is not None and (np.size(value) or found[name].size):
            np.testing.assert_allclose(found[name], np.array(value, float), rtol, err_msg=name)


@pytest.mark.parametrize("name", ALL_CASES)
def test_a_loaded_fit_answers_as_the_original(name, path):
    fit = saved_cases.fit(name)
    loaded = reloaded(fit, path)
    expected = answers(fit) | ({"intervals": None} if len(fit.absorbed) else {})
    assert str(loaded.summary()) == str(fit.summary())
    np.testing.assert_array_equal(loaded.coef, fit.coef)
    assert_same_answers(answers(loaded), expected)
    assert_same_answers(answers(pickle.loads(pickle.dumps(loaded))), expected)
    np.testing.assert_allclose(loaded.simulate(3, seed=1), fit.simulate(3, seed=1), rtol=1e-9)


@pytest.mark.parametrize("name", ALL_CASES)
def test_saving_again_gives_the_same_strict_json(name, path, tmp_path):
    reloaded(saved_cases.fit(name), path).save(tmp_path / "again.json")
    assert read_json(tmp_path / "again.json") == read_json(path)


@pytest.mark.parametrize("name", CASES)
def test_version_1_files_give_the_numbers_that_they_gave_when_written(name, instruction_set):
    """Never write these files again: they stand for those that users hold."""
    expected = read_json(VERSION_1 / "expected.json")[name]
    assert read_json(VERSION_1 / f"{name}.json")["version"] == 1
    assert_same_answers(answers(perpend.load(VERSION_1 / f"{name}.json")), expected, rtol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_a_version_1_file_is_saved_again_as_version_2_with_nothing_lost(name, path):
    perpend.load(VERSION_1 / f"{name}.json").save(path)
    old, new = read_json(VERSION_1 / f"{name}.json"), read_json(path)
    assert new["version"] == 2
    assert new["model"]["solution"] == old["model"]["solution"]
    assert_same_answers(
        answers(perpend.load(path)), answers(perpend.load(VERSION_1 / f"{name}.json")), 1e-13
    )


@pytest.mark.parametrize("name", [*ALL_CASES, "without_effects"])
def test_version_2_files_give_the_numbers_that_they_gave_when_written(name, instruction_set):
    """Never write these files again either."""
    expected = read_json(VERSION_2 / "expected.json")[name]
    assert read_json(VERSION_2 / f"{name}.json")["version"] == 2
    assert_same_answers(answers(perpend.load(VERSION_2 / f"{name}.json")), expected, rtol=1e-9)


def test_a_version_1_file_agrees_with_an_independent_fit():
    data = saved_cases.table()
    X = np.column_stack([data["x"], data["z"]])
    coef, rss = np.linalg.lstsq(X, data["y"])[:2]
    loaded = perpend.load(VERSION_1 / "arrays.json")
    np.testing.assert_allclose(loaded.coef, coef, rtol=1e-13)
    np.testing.assert_allclose(loaded.vcov, rss / 58 * np.linalg.inv(X.T @ X), rtol=1e-12)


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize("name", [*hard_cases.FULL_RANK, *hard_cases.DEFICIENT])
def test_hard_designs_keep_every_digit(name, cov, path):
    case = hard_cases.make(name, n=200)
    X = case.X[:, case.intercept :]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", perpend.PerpendWarning)
        fit = perpend.ols(X, case.y, weights=case.weights, intercept=case.intercept, cov=cov)
        loaded = reloaded(fit, path)
        np.testing.assert_array_equal(loaded.predict(X), fit.predict(X))
    np.testing.assert_array_equal(loaded.coef, fit.coef)
    np.testing.assert_allclose(loaded.se, fit.se, rtol=1e-13)


@pytest.mark.filterwarnings("ignore::perpend.PerpendWarning")
@pytest.mark.parametrize("cov", ["classical", "HC0"])
@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ([1, 2], [1, 3], {}),
        ([1], [2], {}),
        ([1, 2, 3], [0, 0, 0], {}),
        ([1, 2, 3], [3, 5, 7], {}),
        ([0, 0, 0], [1, 2, 4], {"intercept": False}),
        ([1e160, 2e160, 4e160], [1e-70, 3e-70, 2e-70], {}),
        ([1, 2, 4], [1e300, 3e300, 2e300], {}),
        ([1, 2, 4], [1, 3, 2], {"weights": [1e-300, 2e-300, 1e-300]}),
        ([1, 2, 4], [1, 3, 2], {"constraints": "x0 = 1, Intercept = 2"}),
    ],
)
def test_degenerate_fits_survive(x, y, options, cov, path):
    fit = perpend.ols(x, y, cov=cov, **options)
    assert str(reloaded(fit, path).summary()) == str(fit.summary())


def test_floats_round_trip_exactly():
    numbers = np.array([np.nan, np.inf, -np.inf, -0.0, 5e-324, 0.1, np.finfo(float).max])
    sealed = envelope.seal({"numbers": values.write_vector(numbers)})
    found = envelope.unseal(sealed, "test")[1].vector("numbers", len(numbers))
    assert found.tobytes() == numbers.tobytes()


def test_a_robust_covariance_follows_another_basis_of_the_constraints(path):
    fit = saved_cases.fit("constrained")
    fit.save(path)
    model = read_json(path)["model"]
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(fit.rank, fit.rank))).Q
    model["covariance"]["added"] = values.write_matrix(fit._covariance.added @ turn)
    model["covariance"]["directions"] = values.write_matrix(fit._estimate.directions @ turn)
    path.write_bytes(envelope.seal(model))
    np.testing.assert_allclose(perpend.load(path).se, fit.se, rtol=1e-12)


def test_the_file_holds_no_rows_or_labels_and_does_not_grow_with_them(path):
    sizes = []
    for n in (100, 10_000):
        rng = np.random.default_rng(0)
        data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["y", "x", "secret_column"])
        data.index = [f"secret_row{row}" for row in range(n)]
        data["firm"] = [f"secret_firm{row // 4}" for row in range(n)]
        data.iloc[::10, 1] = np.nan
        perpend.ols("y ~ x", data, missing="drop", cov=perpend.Cluster("firm")).save(path)
        text = path.read_text()
        assert "secret" not in text
        assert not any(repr(value) in text for value in data["y"].tolist())
        sizes.append(len(text))
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.residuals,
        lambda fit: fit.fitted,
        lambda fit: fit.leverage,
        lambda fit: fit.dropped_rows,
        lambda fit: fit.with_cov("HC3"),
        lambda fit: fit.cross_validate(),
        lambda fit: fit.verify(),
    ],
)
def test_what_needs_rows_is_refused(ask, path):
    with pytest.raises(perpend.InputError, match=r"needs the fitted rows.*loaded from a file"):
        ask(reloaded(saved_cases.fit("clustered"), path))


def test_a_formula_that_runs_the_callers_code_is_not_saved(path):
    def double(values):
        return 2 * values

    with pytest.raises(perpend.InputError, match=r"double\(x\)"):
        perpend.ols("y ~ double(x)", saved_cases.table()).save(path)
    assert not path.exists()


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(failure, path, monkeypatch):
    def fail(_):
        raise failure

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        saved_cases.fit("arrays").save(path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_an_error_in_writing_names_the_callers_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        saved_cases.fit("arrays").save(tmp_path / "absent" / "model.json")


@posix_only
def test_permissions_and_links_are_treated_as_open_treats_them(path, tmp_path):
    fit, plain, link = saved_cases.fit("arrays"), tmp_path / "plain", tmp_path / "link"
    plain.touch()
    fit.save(path)
    assert path.stat().st_mode == plain.stat().st_mode
    plain.chmod(0o600)
    link.symlink_to(plain)
    fit.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(plain.stat().st_mode) == 0o600
    assert plain.read_bytes() == path.read_bytes()
