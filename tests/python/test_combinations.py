"""Kinds of fit, in random combinations, answer as their plain spellings do, by every route."""

import datetime
import json
import os
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import perpend
from perpend._cli.main import main
from support.combinations import COVARIANCES, EFFECTS, RESTRICTIONS, answers, draw
from support.members import walk

#: A longer campaign sets this in the environment.
CASES = [draw(seed) for seed in range(int(os.environ.get("PERPEND_COMBINATIONS", "28")))]
#: The questions that a fit may refuse once it has no rows.
NEED_ROWS = ("bootstrap", "derivative", "intervals")


def cases(condition=lambda case: True):
    return pytest.mark.parametrize("case", [case for case in CASES if condition(case)], ids=repr)


def is_stackable(case):
    return not (case.instrumented or case.restriction or case.weighting == "noise_cov")


def assert_close(found, expected, name=""):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-11, err_msg=name)


def assert_same(fit, expected, may_refuse=()):
    answered = answers(fit)
    for name, wanted in expected.items():
        if isinstance(found := answered[name], str):
            assert name in may_refuse or isinstance(wanted, str), found
        else:
            assert not isinstance(wanted, str), wanted
            assert_close(found, wanted, name)


def inference(fit):
    return np.array([fit.coef, fit.se, fit.p])


def plain_fit(case):
    """The fit of the rows that count, with dummies, repeats and equalities written out."""
    kept = np.ones(len(case.table), bool)
    kept[case.fit().dropped_rows] = False
    table, changes = case.table[kept], {"missing": "raise"}
    if case.weighting == "frequency":
        table = table.loc[table.index.repeat(table["count"].astype(int))].reset_index(drop=True)
        changes |= {"weights": None, "weight_kind": "precision"}
    if case.weighting == "precision":
        table = table[table["w"] > 0]
    if case.weighting == "sigma":
        changes |= {"weights": table["err"] ** -2, "sigma": 1}
    if case.weighting == "noise_cov":
        changes |= {"noise_cov": case.noise_cov[kept][:, kept]}
    if case.restriction:
        changes |= {"bounds": None, "constraints": RESTRICTIONS[case.restriction][1]}
    formula = case.formula
    if case.effects:
        formula = formula.replace(f"| {case.effects}", f"+ {EFFECTS[case.effects]}")
    return case.fit(table, formula, **changes)


@cases()
def test_a_combination_is_its_plain_spelling(case):
    fit, expected = case.fit(), answers(plain_fit(case))
    if case.effects and case.covariance != "classical":
        # A robust covariance gives the means of an absorbed fit no errors.
        del expected["means"]
        assert_close(fit.means("g")["estimate"], plain_fit(case).means("g")["estimate"])
    assert_same(fit, expected, ["intervals"] if case.effects else [])


@cases()
def test_tables_files_and_copies_agree(case, tmp_path):
    fit = case.fit()
    expected = answers(fit)
    assert_same(pickle.loads(pickle.dumps(case.fit())), expected)
    fit.save(tmp_path / "model.json")
    need_rows = (*NEED_ROWS, "means") if case.effects else NEED_ROWS
    assert_same(perpend.load(tmp_path / "model.json"), expected, need_rows)
    assert_same(case.fit(pl.from_pandas(case.table)), expected)
    case.table.to_parquet(path := tmp_path / "t.parquet")
    if case.weighting == "noise_cov":
        with pytest.raises(perpend.InputError, match="chunk_rows"):
            case.fit(path, chunk_rows=60)
    elif case.seed % 7:
        assert_same(case.fit(path, chunk_rows=60), expected)
    else:
        assert_same(case.fit(dd.from_pandas(case.table, npartitions=2)), expected)


@cases(lambda case: case.weighting != "noise_cov" and case.restriction != "bounds")
def test_the_command_line_agrees(case, tmp_path, capfd):
    case.table.to_csv(tmp_path / "t.csv", index=False)
    flags = [f"--{k.replace('_', '-')}={v}" for k, v in case.options.items() if k != "cov"]
    flags += COVARIANCES[case.covariance][1].split()
    assert not main(["fit", str(tmp_path / "t.csv"), case.formula, "--json", *flags])
    found = json.loads(capfd.readouterr().out)
    assert_close(np.array([found[k] for k in ("coef", "se", "p")], float), inference(case.fit()))


@pytest.mark.filterwarnings("ignore::perpend.EstimabilityWarning")
@cases()
def test_every_member_answers_or_refuses(case):
    values, refusals = walk(case.fit(), case.table.dropna(), skip=("plot", "report"))
    assert str(values["save"].summary()) == str(values["summary"])
    assert ("leverage" in refusals) == (case.instrumented or case.weighting == "noise_cov")


@cases(lambda case: not case.instrumented)
def test_a_sparse_design_is_the_dense_one(case):
    table = case.table
    dummies = pd.get_dummies(table[["g", "shift"]].astype("category"), drop_first=True, dtype=float)
    design = pd.concat([table[["x", "z", "d"]], dummies], axis=1)
    options = {k: table[v] if k in ("weights", "sigma") else v for k, v in case.options.items()}
    if case.covariance.startswith("CR"):
        options["cov"] = perpend.Cluster(table["firm"], kind=case.covariance)
    elif case.covariance in ("HAC", "DK"):
        options["cov"] = perpend.HAC(2, time=table["year"], unit=table["firm"])
    elif case.covariance in ("crossed", "two ways"):
        options["cov"] = perpend.Cluster(table["firm"], table["year"])
    options |= {"names": list(design), "absorb": [table["firm"]] if case.effects else None}
    dense = perpend.ols(design.to_numpy(), table["y"], **options)
    fit = perpend.ols(sparse.csr_array(design.to_numpy()), table["y"], **options)
    assert_close(inference(fit), inference(dense))
    assert_close(fit.residuals, dense.residuals)
    assert fit.active == dense.active


@cases(is_stackable)
def test_responses_groups_and_windows_are_single_fits(case):
    table = case.table.assign(half=case.table.index % 2)
    many = perpend.ols_many(f"q2 + {case.formula}", table, **case.options)
    assert_close(inference(many)[:, 1], inference(case.fit()))
    assert_same(many["y"], answers(case.fit()))

    groups = perpend.ols_by(case.formula, table, by="half", **case.options)
    assert_close(inference(groups)[:, 1], inference(case.fit(table[table["half"] == 1])))

    table["day"] = pd.date_range("2024-01-01", periods=len(table))[::-1]
    formula, window = "y ~ x * g + z + d", datetime.timedelta(80)
    windows = perpend.ols_rolling(
        formula, table, window=window, min_rows=70, on="day", **case.options
    )
    alone = case.fit(table[9:89][::-1], formula)
    assert_close(inference(windows)[:, 9], inference(alone))
    assert_same(windows[9], answers(alone))
