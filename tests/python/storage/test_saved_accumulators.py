"""An Accumulator is saved whole, and one from release 0.2 remembers the rounding that it has."""

import copy
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

import perpend
from perpend import Accumulator, _core
from perpend._cli.main import main
from perpend._storage import envelope
from perpend._storage.old_names import StandIn
from support import constrained_cases, hard_cases
from support.exact import digits, exact_fit
from support.pickled_cases import ACCUMULATORS, accumulator_answers

RELEASED = Path(__file__).parents[1] / "fixtures" / "pickles_0.2"

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")


def reopened(accumulator, folder):
    accumulator.save(folder / "sums.json")
    return perpend.load(folder / "sums.json")


@pytest.mark.parametrize("name", ACCUMULATORS)
@pytest.mark.parametrize("is_released", [False, True])
def test_a_saved_accumulator_goes_on_as_the_original_does(name, is_released, tmp_path):
    released = (RELEASED / f"accumulator_{name}.pickle").read_bytes()
    original = pickle.loads(released) if is_released else ACCUMULATORS[name][2]()
    loaded = reopened(original, tmp_path)
    assert type(loaded) is Accumulator
    np.testing.assert_equal(accumulator_answers(name, loaded), accumulator_answers(name, original))


@pytest.mark.parametrize("family", ["cond_1e12_large", "stiff_weights", "all_1e-160", "all_1e160"])
def test_saving_between_chunks_loses_no_digit(family, tmp_path):
    case = hard_cases.make(family, 0, 90)
    accumulator = Accumulator(False)
    for part in np.split(np.arange(90), 3):
        weights = None if case.weights is None else case.weights[part]
        accumulator = reopened(accumulator.update(case.X[part], case.y[part], weights), tmp_path)
    assert digits(accumulator.fit().coef, exact_fit(case.X, case.y, case.weights).coef) >= 14


def test_rows_that_count_for_nothing_are_saved_too(tmp_path):
    accumulator = Accumulator(missing="drop").update([np.nan], [1]).update([5], [5], [0])
    fit = reopened(accumulator, tmp_path).update([1, 2, 3], [2, 4, 6]).fit()
    assert fit.coef.tolist() == [0, 2]
    assert "1 row with missing values" in str(fit.summary())


@pytest.fixture
def saved(tmp_path):
    ACCUMULATORS["no_intercept"][2]().save(tmp_path / "sums.json")
    return tmp_path / "sums.json"


def test_a_changed_or_cut_or_newer_file_is_refused(saved):
    text = saved.read_text()
    faults = {
        text.replace('"complete_rows": 40', '"complete_rows": 41'): "damaged.*checksum",
        text[: len(text) // 2]: "damaged",
        text.replace('"version": 1', '"version": 2'): "upgrade perpend",
    }
    for changed, message in faults.items():
        saved.write_text(changed)
        with pytest.raises(perpend.InputError, match=message):
            perpend.load(saved)


def places(value, path=()):
    members = value.items() if type(value) is dict else enumerate(value)
    for key, member in members:
        yield (*path, key)
        if type(member) in (dict, list):
            yield from places(member, (*path, key))


@pytest.mark.filterwarnings("ignore::perpend.AccuracyWarning")
def test_any_wrong_member_under_a_right_checksum_gives_a_fit_or_a_clear_error(saved):
    body, refused = json.loads(saved.read_text())["accumulator"], 0
    for *parents, key in places(body):
        for wrong in (None, -1, 3000, "nan", [], True):
            changed = owner = copy.deepcopy(body)
            for parent in parents:
                owner = owner[parent]
            owner[key] = wrong
            saved.write_bytes(envelope.seal(changed, envelope.ACCUMULATOR))
            try:
                perpend.load(saved).fit()
            except perpend.PerpendError:
                refused += 1
    assert refused > 300


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()
    monkeypatch.setattr(envelope, "MAX_BYTES", 100)
    with pytest.raises(perpend.InputError, match="the accumulator takes"):
        Accumulator().update([1, 2], [3, 5]).save(saved)
    assert saved.read_bytes() == before


def test_the_command_line_asks_for_a_fit(saved, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("x\n1\n")
    assert main(["predict", str(saved), str(tmp_path / "new.csv")]) != 0
    assert "holds an Accumulator" in capsys.readouterr().err


def stand_in(*arguments, **state):
    old = StandIn(*arguments)
    old.__setstate__(state)
    return old


def migrated(X, y, weights=None, intercept=True):
    """An accumulator from the state in which release 0.2 would have pickled these rows."""
    own = _core.factorize(
        _core.view(len(y), (X,), y, weights, intercept, not intercept, None, None, ()), 1
    )
    factor = stand_in(
        shape={"intercept": intercept},
        frame=own.scaling.fields(),
        triangle={
            "values": own.triangle,
            "squares": own.leftover_squares,
            "tally": stand_in(**own.weight_totals.fields()),
        },
    )
    names = ["Intercept"] * intercept + [f"x{j}" for j in range(X.shape[1])]
    encoding = stand_in(names=names, intercept=intercept, response_names=["y"], named=False)
    accumulator = Accumulator.__new__(Accumulator)
    accumulator.__setstate__(
        {
            "_settings": stand_in(None, 0, None, False, None),
            "_intercept": intercept,
            "_names": None,
            "_missing": "raise",
            "_state": stand_in(encoding, [stand_in(factor)], weights is not None, len(y), 0, {}),
        }
    )
    return accumulator


def fit_unless_it_warns(accumulator, **options):
    with warnings.catch_warnings(record=True, action="always") as given:
        fit = accumulator.fit(**options)
    return None if any(each.category is perpend.AccuracyWarning for each in given) else fit


@pytest.mark.parametrize("family", hard_cases.FULL_RANK)
@pytest.mark.parametrize("n_old", [3, 100, 200])
def test_migrated_rows_keep_their_digits_or_say_so(family, n_old):
    case = hard_cases.make(family, 0, 200)
    columns = [case.X[:, int(case.intercept) :], case.y, case.weights]
    old = [None if each is None else each[:n_old] for each in columns]
    new = [None if each is None else each[n_old:] for each in columns]
    fit = fit_unless_it_warns(migrated(*old, case.intercept).update(*new))
    if family.startswith(("time", "all", "mixed", "huge")):
        assert fit is not None
    if fit is not None:
        truth = exact_fit(case.X, case.y, case.weights)
        assert digits(fit.coef, truth.coef) >= 13
        assert digits(fit.se, truth.stderr) >= 11


def test_constraints_that_identify_migrated_rows_have_their_digits_or_say_so():
    silent = 0
    for case in map(constrained_cases.draw, range(60)):
        accumulator = migrated(case.X[:, 1:], case.y, case.weights)
        fit = fit_unless_it_warns(accumulator, constraints=(case.matrix, case.targets))
        if fit and not fit.aliased:
            (coef, se), silent = case.exact(), silent + 1
            assert (np.abs(fit.coef - coef) <= 1e-11 * np.maximum(np.abs(coef), se)).all()
            assert digits(fit.se, se) >= 10
    assert silent > 5


def test_the_loss_is_remembered_through_updates_merges_and_saves(tmp_path):
    case = hard_cases.make("year_quintic", 0, 300)
    X, y = case.X[:, 1:], case.y
    backwards = {f"x{j}": X[200:, j] for j in reversed(range(5))}
    old = migrated(X[:100], y[:100]).update(X[100:200], y[100:200])
    whole = (
        Accumulator().update(X[:0], y[:0]).merge(reopened(old, tmp_path)).update(backwards, y[200:])
    )
    with pytest.warns(perpend.AccuracyWarning, match=r"perpend 0\.2"):
        fit = pickle.loads(pickle.dumps(reopened(whole, tmp_path))).fit()
    assert digits(fit.coef, exact_fit(case.X, y).coef) >= 6
    fit.save(tmp_path / "fit.json")
    assert "fewer correct digits" in str(perpend.load(tmp_path / "fit.json").summary())


def test_a_perfect_fit_of_migrated_rows_has_no_tests():
    X = np.random.default_rng(0).normal(size=(500, 4))
    for y in (X @ [1, 2, 0, -3] + 0.5, np.full(500, 0.1)):
        assert np.isnan(migrated(X, y).fit().p).all()
