"""The summary says where CR1 has too few or too uneven clusters, and is quiet elsewhere."""

import numpy as np
import pytest

import perpend


def fit_of(sizes, treated, *, kind="CR1", cluster_weights=None):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(len(sizes)), sizes)
    x, y = rng.normal(size=(2, len(g)))
    data = {"y": y, "x": x, "d": 1.0 * np.isin(g, treated), "g": g}
    weights = None if cluster_weights is None else np.asarray(cluster_weights)[g]
    return perpend.ols("y ~ d + x", data, weights=weights, cov=perpend.Cluster("g", kind=kind))


def note_of(fit):
    return "".join(note for note in fit.to_dict()["summary"]["notes"] if "too uneven" in note)


@pytest.mark.parametrize(
    ("sizes", "treated"),
    [
        ([20] * 5, [0, 1]),
        ([20] * 50, range(6)),
        ([1300] + [30] * 99, range(0, 100, 2)),
        (1000 // np.arange(1, 51), range(0, 50, 2)),
    ],
    ids=["few", "few treated", "one large", "uneven"],
)
def test_the_note_names_the_coefficient_and_a_remedy(sizes, treated, tmp_path):
    fit = fit_of(sizes, treated)
    assert "'d'" in note_of(fit)
    assert 'kind="CR2"' in note_of(fit)
    assert not note_of(fit_of(sizes, treated, kind="CR2"))
    fit.save(tmp_path / "fit.json")
    assert note_of(perpend.load(tmp_path / "fit.json")) == note_of(fit)


def test_uneven_weights_count_as_uneven_sizes():
    design = [20] * 100, range(0, 100, 2)
    assert "'d'" in note_of(fit_of(*design, cluster_weights=[43] + [1] * 99))
    assert not note_of(fit_of(*design, cluster_weights=np.linspace(1, 2, 100)))


@pytest.mark.parametrize("sizes", [[50] * 24, [5] * 30, np.arange(10, 60)])
def test_enough_clusters_get_no_note(sizes):
    assert not note_of(fit_of(sizes, range(0, len(sizes), 2)))


def test_a_coefficient_without_an_error_is_not_named():
    note = note_of(fit_of([20] * 6, [0]))
    assert "'x'" in note
    assert "'d'" not in note


def test_the_note_offers_only_what_the_fit_accepts(tmp_path):
    y, x, z = np.random.default_rng(0).normal(size=(3, 120))
    data = {"y": y, "x": x + z, "z": z, "g": np.arange(120) % 6, "h": np.arange(120) // 6}
    two_way = perpend.ols("y ~ x", data, cov=perpend.Cluster("g", "h"))
    instrumented = perpend.iv("y ~ [x ~ z]", data, cov=perpend.Cluster("g"))
    for fit, remedy in (two_way, "the one way"), (instrumented, "to the instruments with ols"):
        assert remedy in note_of(fit)
        assert "bootstrap" not in note_of(fit)
        fit.save(tmp_path / "model.json")
        assert note_of(perpend.load(tmp_path / "model.json")) == note_of(fit)
