"""What a file declares, and what it is called, reach the formula, loaded or in chunks."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend
from perpend import File, InputError

pytestmark = pytest.mark.parametrize("chunk_rows", [None, 2])


@pytest.fixture(params=["csv", "parquet"])
def save(request, tmp_path):
    def save(**columns):
        path = tmp_path / f"data.{request.param}"
        getattr(pd.DataFrame(columns), f"to_{request.param}")(path, index=False)
        return path

    return save


@pytest.mark.parametrize("last", ["3", "other"])
def test_a_text_column_is_a_category_with_sorted_levels(save, last, chunk_rows, tmp_path):
    path = save(y=[9, 5, 7, 1, 3, 4], z=[last, "03", "03", "01", "01", "02"])
    fit = perpend.ols("y ~ z", File(path, text="z"), chunk_rows=chunk_rows)
    assert fit.names == ("Intercept", "z[T.02]", "z[T.03]", f"z[T.{last}]")
    assert_allclose(fit.coef, [2, 2, 4, 7])
    fit.save(tmp_path / "model.json")
    for model in (fit, perpend.load(tmp_path / "model.json")):
        assert_allclose(model.predict({"z": ["03", last]}), [6, 9])
        with pytest.raises(InputError, match="level '04'"):
            model.predict({"z": ["04"]})


def test_a_text_column_is_no_response(save, chunk_rows):
    with pytest.raises(InputError, match="response 'y' is a category"):
        perpend.ols("y ~ x", File(save(y=[1, 3, 2], x=[1, 2, 3]), text="y"), chunk_rows=chunk_rows)


def test_levels_match_however_their_accents_are_written(save, chunk_rows):
    path = save(y=[1, 3, 5, 7], g=["e\u0301", "e\u0301", "a", "a"])
    fit = perpend.ols("y ~ g", path, chunk_rows=chunk_rows)
    assert_allclose(fit.predict({"g": ["é", "e\u0301", "a"]}), [2, 2, 6])


@pytest.mark.parametrize(
    ("formula", "text", "options"),
    [
        ("y ~ dos", (), {}),
        ("y ~ log(dos)", (), {}),
        ("y ~ . - dos", (), {}),
        ("y ~ dose", "dos", {}),
        ("y ~ dose", (), {"weights": "dos"}),
        ("y ~ dose", (), {"cov": perpend.Cluster("dos")}),
    ],
)
def test_an_unknown_column_names_the_file(save, formula, text, options, chunk_rows):
    file = File(save(y=[1, 3, 2], dose=[1, 2, 3]), text=text)
    with pytest.raises(InputError, match=r"data\.\w+ has no column 'dos': did you mean 'dose'"):
        perpend.ols(formula, file, chunk_rows=chunk_rows, **options)


def test_a_removed_column_is_not_read(save, chunk_rows):
    path = save(y=[1, 3, 2], x=[1, 2, 3], w=[1, 1, 2], note=["1", "2", "oops"])
    fit = perpend.ols("y ~ x - note", path, chunk_rows=chunk_rows)
    assert fit.names == ("Intercept", "x")
    assert perpend.ols("y ~ . - note - w", path, weights="w", chunk_rows=chunk_rows).rank == 2
