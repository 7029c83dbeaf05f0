"""Whatever a file holds, loading and using it raise only the project's own errors."""

import base64
import copy
import json
import os
import random
from contextlib import suppress

import numpy as np
import pytest

import perpend
from perpend._storage import envelope
from support import combinations, saved_cases
from support.instrumented import table
from support.saved_cases import ALL_CASES, read_json

JUNK = [None, True, False, "", "x", "nan", "inf", "-inf", [], {}, [[]], {"array": 1}, 10**400]
EXTREMES = [0, 1, -1, 2, 7, 0.5, 2**62, 5e-324, 1e-300, 1e-30, 1e30, 1e300, 2.0**200, 2.0**-1000]
#: A longer campaign sets this in the environment.
ROUNDS = int(os.environ.get("PERPEND_FUZZ_ROUNDS", "120"))
KERNEL = np.exp(-20 * np.subtract.outer(np.linspace(0, 1, 40), np.linspace(0, 1, 30)) ** 2)
BOUNDED = {
    "inequalities": lambda: perpend.ols(
        "y ~ x + z", saved_cases.table(), bounds=(0, 9), constraints="x + z <= 0.5"
    ),
    "own basis": lambda: perpend.ols(KERNEL, KERNEL[:, 9] + np.cos(range(40)) / 9, bounds=(0, 9)),
}


@pytest.fixture
def path(tmp_path):
    saved_cases.fit("clustered").save(tmp_path / "model.json")
    return tmp_path / "model.json"


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def mutate(model, rng):
    parent, key = rng.choice(list(places(model)))
    value = parent[key]
    if key == "float64" and isinstance(value, str) and len(value) > 8:
        cells = np.frombuffer(base64.b64decode(value)).copy()
        where = rng.choice([rng.randrange(len(cells)), slice(None)])
        cells[where] = rng.choice([*EXTREMES, np.nan, np.inf])
        parent[key] = base64.b64encode(cells.tobytes()).decode()
    elif type(value) in (int, float) and rng.random() < 0.8:
        parent[key] = rng.choice([*EXTREMES, -value, value + 1])
    elif type(value) is bool and rng.random() < 0.8:
        parent[key] = not value
    elif rng.random() < 0.2:
        del parent[key]
    else:
        other, other_key = rng.choice(list(places(model)))
        parent[key] = copy.deepcopy(rng.choice([rng.choice(JUNK), other[other_key]]))


def use(fit, path):
    others = [fit.summary, fit.to_dict, lambda: fit.simulate(2), lambda: fit.null_space]
    others += [fit.vif, fit.condition_indices, fit.diagnose]
    for ask in [*saved_cases.questions(fit).values(), *others, lambda: fit, lambda: fit.save(path)]:
        with suppress(perpend.PerpendError):
            str(ask())


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::perpend.PerpendWarning")
@pytest.mark.parametrize("name", [*ALL_CASES, *BOUNDED])
def test_edits_under_a_fresh_checksum_raise_only_our_errors(name, path):
    (BOUNDED[name]() if name in BOUNDED else saved_cases.fit(name)).save(path)
    original, rng, loaded = read_json(path)["model"], random.Random(name), 0
    for _ in range(ROUNDS):
        model = copy.deepcopy(original)
        for _ in range(rng.choice([1, 1, 2])):
            mutate(model, rng)
        path.write_bytes(envelope.seal(model))
        with suppress(perpend.InputError):
            use(perpend.load(path), path)
            loaded += 1
    assert 0 < loaded < ROUNDS


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_edited_instruments_raise_only_our_errors(cov, path):
    perpend.iv("y ~ x + [d1 ~ z1 + z2 + z3]", table(strength=0.2), cov=cov).save(path)
    original, rng, loaded = read_json(path)["model"], random.Random(cov), 0
    for _ in range(ROUNDS):
        model = copy.deepcopy(original)
        mutate(model["instruments"], rng)
        path.write_bytes(envelope.seal(model))
        with suppress(perpend.InputError):
            fit = perpend.load(path)
            loaded += 1
            for ask in (fit.summary, fit.to_dict, fit.instrument_tests, fit.anderson_rubin):
                str(ask())
    assert 0 < loaded < ROUNDS


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::perpend.PerpendWarning")
@pytest.mark.parametrize("seed", range(12))
def test_edited_combinations_answer_or_raise_only_our_errors(seed, path):
    combinations.draw(seed).fit().save(path, effects=seed % 5 > 0)
    original, rng, loaded = read_json(path)["model"], random.Random(seed), 0
    for _ in range(ROUNDS // 4):
        model = copy.deepcopy(original)
        # Each section is as likely as the next, or the long ones would take all the edits.
        section = {(key := rng.choice(list(model))): model.pop(key)}
        mutate(section, rng)
        path.write_bytes(envelope.seal(model | section))
        with suppress(perpend.PerpendError):
            fit = perpend.load(path)
            loaded += 1
            combinations.answers(fit)
            str(fit.summary())
    assert 0 < loaded < ROUNDS // 4


def test_a_slope_in_a_column_of_labels_is_refused(path):
    model = read_json(path)["model"]
    model["design"]["numeric"]["x"] = False
    path.write_bytes(envelope.seal(model))
    with pytest.raises(perpend.InputError, match="levels for a column of labels"):
        perpend.load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    contents, rng = path.read_bytes(), random.Random(0)
    original = json.loads(contents)
    for position in rng.sample(range(len(contents)), 300):
        byte = rng.choice([contents[position] ^ 1, rng.randrange(256)])
        path.write_bytes(contents[:position] + bytes([byte]) + contents[position + 1 :])
        with suppress(perpend.InputError):
            perpend.load(path)
            assert read_json(path) == original


def test_a_changed_digit_is_named_as_damage(path):
    whole = read_json(path)
    whole["model"]["sample"]["dropped_rows"] += 1
    path.write_text(json.dumps(whole))
    with pytest.raises(perpend.InputError, match=r"model\.json is damaged.*checksum"):
        perpend.load(path)


def test_a_file_cut_short_is_refused(path):
    contents = path.read_bytes()
    for length in range(0, len(contents) - 1, 97):
        path.write_bytes(contents[:length])
        with pytest.raises(perpend.InputError, match="damaged"):
            perpend.load(path)


def test_indentation_and_line_endings_may_change(path):
    expected = perpend.load(path).coef
    text = json.dumps(read_json(path), indent=2, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(perpend.load(path).coef, expected)


def test_a_newer_version_asks_for_an_upgrade(path):
    path.write_text(json.dumps({"format": "perpend-model", "version": 3}))
    with pytest.raises(perpend.InputError, match=r"version 3.*upgrade"):
        perpend.load(path)


@pytest.mark.parametrize(
    "contents", [b"[]", b"{}", b"NaN", b"\x80\x04K\x01.", b"[" * 100_000, b"9" * 5000, b"y,x\n1,2"]
)
def test_other_files_are_refused(contents, path):
    path.write_bytes(contents)
    with pytest.raises(perpend.InputError, match="not a saved model"):
        perpend.load(path)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "absent.json"):
        with pytest.raises(perpend.InputError, match=path.name):
            perpend.load(path)


@pytest.mark.parametrize(("limit", "message"), [("MAX_BYTES", "bytes"), ("MAX_VALUES", "values")])
def test_limits_hold_before_parsing_and_before_writing(limit, message, path, monkeypatch):
    monkeypatch.setattr(envelope, limit, 100)
    path.write_bytes(b"[," * 100)
    with pytest.raises(perpend.InputError, match=f"{message}.*limit"):
        perpend.load(path)
    with pytest.raises(perpend.InputError, match=f"{message}.*limit"):
        saved_cases.fit("arrays").save(path)
    assert path.read_bytes() == b"[," * 100


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "np.save('ran', x)",
        "x.tofile('ran')",
        "(lambda: open('ran', 'w'))()",
        "I(np.log.__class__)",
        "-" * 50_000 + "x",
    ],
    ids=lambda code: code[:20],
)
def test_code_in_a_file_is_refused_and_not_run(code, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    perpend.ols("y ~ log(x + 1)", saved_cases.table()).save(path)
    model = json.dumps(read_json(path)["model"]).replace("log(x + 1)", code)
    path.write_bytes(envelope.seal(json.loads(model)))
    with pytest.raises(perpend.InputError):
        perpend.load(path)
    assert list(path.parent.iterdir()) == [path]
