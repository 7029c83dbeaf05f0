"""A call of every public member of `Fit`, so that a new kind of fit can be tested on them all."""

from functools import partial
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

import perpend
from perpend._inference.margins.predictors import Predictors

ATTRIBUTES = (
    *("names", "coef", "se", "t", "p", "vcov", "aliased", "null_space", "condition_number"),
    *("nobs", "rank", "df_model", "df_resid", "dropped_rows", "absorbed", "active", "f_test"),
    *("sigma", "sigma_mle", "rss", "ess", "tss", "r2", "adj_r2", "r2_within"),
    *("loglik", "aic", "bic", "press", "fitted", "residuals", "leverage", "hat"),
    "goodness_of_fit",
)
WITHOUT_ARGUMENTS = (
    *("conf_int", "coefficients", "effects", "verify", "anova", "cross_validate", "influence"),
    *("dfbetas", "vif", "condition_indices", "diagnose", "summary", "to_dict"),
)


def calls(fit, new, y=None):
    """A function of no arguments for each member. `new` and `y` are rows to predict and score."""
    last = np.eye(len(fit.names))[-1:]
    variable, at = _variable(fit)
    listed = {name: partial(attrgetter(name), fit) for name in ATTRIBUTES}
    listed |= {name: getattr(fit, name) for name in WITHOUT_ARGUMENTS}
    listed |= {
        "contrast": lambda: fit.contrast(last),
        "test": lambda: fit.test(last),
        "bootstrap": lambda: fit.bootstrap(last, draws=99),
        "means": lambda: fit.means(variable, at=at),
        "pairwise": lambda: fit.pairwise(variable, at=at),
        "slopes": lambda: fit.slopes(variable),
        "delta": lambda: fit.delta(f"`{fit.names[-1]}` ** 2"),
        "with_cov": lambda: fit.with_cov("HC1"),
        "simulate": lambda: fit.simulate(5, seed=0),
        "predict": lambda: fit.predict(new),
        "predict_interval": lambda: fit.predict_interval(new),
        "score": lambda: fit.score(new, y),
        "plot": lambda: fit.plot(ax=Figure().subplots()),
        "report": lambda: _written(fit.report, lambda path: path.read_text(encoding="utf-8")),
        "save": lambda: _written(fit.save, perpend.load),
    }
    public = {name for name in dir(perpend.Fit) if not name.startswith("_")}
    assert public == set(listed), f"list these members here: {public ^ set(listed)}"
    return listed


def walk(fit, new, y=None, skip=()):
    """The value of each member that answers, and the message of each that raises `InputError`.

    The value of ``report`` is the page, and that of ``save`` is the fit loaded again.
    """
    values, refusals = {}, {}
    for name, call in calls(fit, new, y).items():
        if name not in skip:
            try:
                values[name] = call()
            except perpend.InputError as error:
                refusals[name] = str(error)
    return values, refusals


def _variable(fit):
    """The first numeric variable with two values for it, or else a category."""
    predictors = Predictors(fit._estimate.rows.encoding)
    for name in predictors.variables:
        if name not in predictors.categories:
            return name, {name: [0.25, 0.5]}
    return next(iter(predictors.variables), None), None


def _written(write, read):
    with TemporaryDirectory() as folder:
        write(path := Path(folder) / "written")
        return read(path)
