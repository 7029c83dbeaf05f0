"""With aliased columns, a term's test is still the comparison of two fits."""

import numpy as np
import pytest

import perpend

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
RNG = np.random.default_rng(2)
N = 40
DATA = dict(zip("uvxzy", RNG.normal(size=(5, N)), strict=True))
DATA |= {"a": RNG.integers(4, size=N), "b": RNG.integers(7, size=N)}
DATA |= {"total": 1e6 * (DATA["u"] + DATA["v"]), "half": DATA["a"] // 2}
WIDE = {f"s{j}": RNG.normal(size=3)[DATA["b"] % 3] for j in range(60)}


@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
@pytest.mark.parametrize(
    "terms",
    [
        ["u", "v", "total", "x"],
        ["C(half)", "C(a)", "x", "C(a):x"],
        ["C(a)", "C(b)", "z", "C(a):C(b)"],
        ["u", "v", "total", "x", "u:x", "v:x", "total:x", "z:x"],
        ["x", *WIDE, "C(b)", "z"],
    ],
)
def test_type_two_compares_the_fits_with_and_without_each_term(terms, collinear):
    def fit(chosen, **options):
        return perpend.ols(f"y ~ {' + '.join(['1', *chosen])}", DATA | WIDE, **options)

    table = fit(terms, collinear=collinear).anova(2)
    for term in terms[:3] + terms[-2:]:
        others = [each for each in terms if not set(term.split(":")) <= set(each.split(":"))]
        smaller, larger = fit(others), fit([*others, term])
        row, df = list(table.index).index(term), larger.rank - smaller.rank
        assert table["df"][row] == df
        expected = smaller.rss - larger.rss if df else np.nan
        assert table["ss"][row] == pytest.approx(expected, rel=1e-9, nan_ok=True)


def test_type_three_of_a_wide_design_is_that_of_its_sum_coding():
    wide = " + ".join(WIDE)
    table, coded = (
        perpend.ols(f"y ~ {category} * x + {wide}", DATA | WIDE).anova(3)
        for category in ("C(a)", "C(a, contr.sum)")
    )
    assert table["df"][1:3].tolist() == [3, 1]
    np.testing.assert_allclose(table["ss"], coded["ss"], rtol=1e-10)
    assert len(table.notes) == 1
