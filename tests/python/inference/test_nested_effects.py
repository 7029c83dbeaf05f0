"""Effects that are nested in the clusters do not count in the factor (n − 1)/(n − K)."""

import numpy as np
import pandas as pd
import pytest

import perpend
from perpend import Cluster

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")


def panel(n_firms: int = 24, n_years: int = 5) -> pd.DataFrame:
    rng = np.random.default_rng(3)
    firm, t = np.divmod(rng.permutation(n_firms * n_years), n_years)
    x, z, y = rng.normal(size=(3, len(firm)))
    columns = {"firm": firm, "t": t, "state": firm % 6, "kind": rng.integers(3, size=len(firm))}
    return pd.DataFrame(columns | {"x": x, "z": z, "y": y + x, "w": rng.uniform(1, 2, len(x))})


DATA = panel()


def counted(fit: perpend.Fit, data: pd.DataFrame, dummies: str, *ways: str) -> float:
    """The K that the error of x implies, from its sandwich written out."""
    others = perpend.ols(f"x ~ {dummies}", data).residuals
    scores = pd.Series(others * fit.residuals / (others @ others), data.index)

    def variance(*keys: str) -> float:
        sums = scores.groupby([data[key] for key in keys]).sum()
        return float(sums @ sums * len(sums) / (len(sums) - 1))

    total = sum(map(variance, ways)) - (variance(*ways) if ways[1:] else 0)
    return len(data) - (len(data) - 1) * total / fit.se[fit.names.index("x")] ** 2


CASES = [
    ("firm", "C(firm)", ["firm"], 2),
    ("firm", "C(firm)", ["state"], 2),
    ("state", "C(state)", ["firm"], 7),
    ("firm + t", "C(firm) + C(t)", ["firm"], 6),
    ("firm + t", "C(firm) + C(t)", ["t"], 25),
    ("firm + t + kind", "C(firm) + C(t) + C(kind)", ["firm", "t"], 4),
    ("firm + state", "C(state) + C(firm)", ["state"], 2),
    ("firm + state:t", "C(firm) + C(state):C(t)", ["state"], 2),
    ("firm + state:t", "C(firm) + C(state)*C(t)", ["firm"], 26),
    ("firm[z]", "C(firm) + C(firm):z", ["firm"], 26),
    ("firm + kind", "0 + C(kind) + C(firm, contr.sum)", ["firm"], 4),
]


@pytest.mark.parametrize(("absorbed", "dummies", "ways", "expected"), CASES)
def test_both_spellings_leave_the_nested_sets_out(absorbed, dummies, ways, expected):
    for formula in (f"y ~ x | {absorbed}", f"y ~ x + {dummies}"):
        fit = perpend.ols(formula, DATA, cov=Cluster(*ways))
        assert counted(fit, DATA, dummies, *ways) == pytest.approx(expected, abs=1e-8)


def test_absorbed_and_written_sets_have_a_joint_rank():
    fit = perpend.ols("y ~ x + C(state):C(t) | firm", DATA, cov=Cluster("state"))
    assert counted(fit, DATA, "C(firm) + C(state):C(t)", "state") == pytest.approx(2, abs=1e-8)


def test_two_periods_give_the_errors_of_first_differences():
    data = panel(200, 2).sort_values(["firm", "t"])
    data["d"] = data.t * (data.firm % 2)
    changes = data.groupby("firm")[["y", "x", "d"]].diff().dropna()
    expected = perpend.ols("y ~ 0 + x + d", changes, cov="HC1").se
    # The factors are 200/199 · 399/397 and 200/198.
    ratio = np.sqrt(198 / 199 * 399 / 397)
    written = perpend.ols("y ~ x + d + C(firm)", data, cov=Cluster("firm"))
    absorbed = perpend.ols("y ~ x + d | firm", data, cov=Cluster("firm"))
    np.testing.assert_allclose([written.se[1:3], absorbed.se], [ratio * expected] * 2, rtol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ x | firm + t", "y ~ x + C(t) + C(firm)"])
def test_rows_that_do_not_count_cannot_undo_the_nesting(formula):
    expected = perpend.ols(formula, DATA, weights="w", cov=Cluster("state"))
    moved = DATA[:4].assign(state=(DATA.state[:4] + 1) % 6)
    data = pd.concat([moved[:2].assign(w=0.0), DATA, moved[2:].assign(y=np.nan)], ignore_index=True)
    fit = perpend.ols(formula, data, weights="w", missing="drop", cov=Cluster("state"))
    position = fit.names.index("x")
    assert fit.se[position] == pytest.approx(expected.se[position], rel=1e-12)


@pytest.mark.parametrize("sets", ["firm", "firm + t", "firm[z] + t"])
def test_singletons_change_no_error(sets):
    alone = DATA[:2].assign(firm=[100, 101])
    if "+" in sets:  # This row is alone in its period, and in another state than its firm.
        alone = pd.concat([alone, DATA[:1].assign(t=9, state=(DATA.state[0] + 1) % 6)])
    data = pd.concat([DATA, alone], ignore_index=True)
    found, expected = (
        perpend.ols(f"y ~ x | {sets}", d, cov=Cluster("state")) for d in (data, DATA)
    )
    np.testing.assert_allclose(found.se, expected.se, rtol=1e-12)


def test_one_late_row_in_another_cluster_undoes_the_nesting():
    data = panel(1500, 4).sort_values("firm", ignore_index=True)
    for row, expected in [(None, 2), (5999, 1501), (2047, 1501)]:
        state = data.state.mask(data.index == row, 7)
        fit = perpend.ols("y ~ x | firm", data.assign(state=state), cov=Cluster("state"))
        found = counted(fit, data.assign(state=state), "1 | firm", "state")
        assert found == pytest.approx(expected, abs=1e-6)


def test_constraints_take_from_the_nested_rank_only_what_they_fix():
    tied = "C(firm)[T.1] = 0, C(firm)[T.2] = C(firm)[T.3], z = 0"
    fit = perpend.ols("y ~ x + z + C(firm)", DATA, constraints=tied, cov=Cluster("firm"))
    merged = DATA.assign(merged=DATA.firm.replace({1: 0, 3: 2}))
    assert counted(fit, merged, "C(merged)", "firm") == pytest.approx(2, abs=1e-8)


def test_a_coding_with_few_columns_counts_as_covariates():
    scores = [[k, k * k] for k in range(6)]
    fit = perpend.ols(f"y ~ x + C(state, {scores})", DATA, cov=Cluster("state"))
    assert counted(fit, DATA, "state + I(state**2)", "state") == pytest.approx(4, abs=1e-8)


@pytest.mark.parametrize(("absorbed", "dummies", "ways", "expected"), CASES)
@pytest.mark.parametrize("order", ["t", "firm"])
def test_chunks_judge_the_nesting_over_all_rows(absorbed, dummies, ways, expected, order, tmp_path):
    data = DATA.sort_values(order)
    data.to_parquet(path := tmp_path / "panel.parquet", index=False)
    for formula in (f"y ~ x | {absorbed}", f"y ~ x + {dummies}"):
        fit = perpend.ols(formula, path, chunk_rows=24, cov=Cluster(*ways))
        whole = perpend.ols(formula, data, cov=Cluster(*ways))
        position = fit.names.index("x")
        assert fit.se[position] == pytest.approx(whole.se[position], rel=1e-11)
