"""The summary names the level from which a category's coefficients are measured."""

import numpy as np
import pytest

import perpend

RNG = np.random.default_rng(2)
DATA = {"y": RNG.normal(size=60), "x": RNG.normal(size=60), "k": np.arange(60) % 2}
DATA["g"] = np.array(["<a>", "b", "c"] * 20)


@pytest.mark.parametrize(
    ("terms", "line"),
    [
        ("g * C(k)", "g = <a>; C(k) = 0"),
        ("0 + g + C(k)", "C(k) = 0"),
        ("x + g:x", "g = <a>"),
        ("C(g, Treatment('b'))", "C(g, Treatment('b')) = b"),
        ("C(g, contr.SAS)", "C(g, contr.SAS) = c"),
        *((terms, None) for terms in ("x", "0 + g", "g:x", "C(g, Sum)", "C(g, contr.poly)")),
        *((terms, None) for terms in ("C(k, Helmert)", "C(k, Diff)", "C(g, [[0], [1], [2]])")),
    ],
)
def test_only_a_true_baseline_is_named(terms, line, tmp_path):
    fit = perpend.ols(f"y ~ {terms}", DATA)
    fit.save(tmp_path / "model.json")
    for model in (fit, perpend.load(tmp_path / "model.json")):
        assert model.to_dict()["summary"].get("baselines") == line
        assert ("Baselines" in model.summary()) == (line is not None)


def test_the_line_is_in_the_text_and_escaped_in_html():
    summary = perpend.ols("y ~ g", DATA).summary()
    assert "Baselines     g = <a>\n" in str(summary)
    assert "<dd>g = &lt;a&gt;</dd>" in summary._repr_html_()


def test_many_categories_are_counted():
    data = {f"g{k}": RNG.choice(["a", "b"], 60) for k in range(20)}
    assert "g7 = a; and 12 more" in perpend.ols("y ~ .", {**data, "y": DATA["y"]}).summary()
