"""The section ``instruments`` of a saved model: the residuals' norm, and the instruments' tests."""

from typing import Any

import numpy as np

from perpend._base.saved_values import (
    FINITE,
    Section,
    expect,
    write_matrix,
    write_number,
)
from perpend._inference.distributions import Test, chi2_test, f_test
from perpend._inference.estimate import Estimate
from perpend._inference.instruments.anderson_rubin import AndersonRubin
from perpend._inference.instruments.estimate import InstrumentedEstimate
from perpend._inference.instruments.evidence import Evidence, ModelTests


def write_instruments(estimate: Estimate) -> dict[str, Any]:
    """The section under its key, if the fit has instruments. It measures what it still can."""
    if not isinstance(estimate, InstrumentedEstimate):
        return {}
    evidence, readable = estimate.evidence, estimate.rows.readable
    saved: dict[str, Any] = {
        "names": list(evidence.instruments),
        "residual_norm": write_number(estimate.residual_norm),
        "first_stage": list(map(_write_test, evidence.strength.values())),
        "tests": None,
        "anderson_rubin": None,
    }
    if readable or "model_tests" in vars(evidence):
        tests = evidence.model_tests._asdict()
        saved["tests"] = {name: _write_test(test) for name, test in tests.items()}
    if len(evidence.strength) == 1 and (readable or "inversion" in vars(evidence)):
        saved["anderson_rubin"] = _write_inversion(evidence.inversion)
    return {"instruments": saved}


def read_instruments(saved: Section, second_stage: Estimate) -> InstrumentedEstimate:
    """The estimate, given that of its second stage."""
    rows, settings, names = second_stage.rows, second_stage.settings, second_stage.names
    expect(settings.sigma is None and settings.collinear != "min_norm", "options that iv has")
    norm = saved.number("residual_norm", 0, FINITE)
    estimate = InstrumentedEstimate(rows, second_stage.system, settings, norm)
    instruments, listed = tuple(saved.items("names", str)), saved.typed("first_stage", list)
    fits = 0 < len(listed) <= min(len(instruments), len(names))
    saved.expect(fits, "first_stage", "a test for each endogenous column")
    tests = (_read_test(Section(each, "a test of model.instruments")) for each in listed)
    evidence = Evidence(rows, instruments, dict(zip(names[-len(listed) :], tests, strict=True)))
    if saved.has("tests"):
        own = saved.section("tests")
        evidence.model_tests = ModelTests(*(_read_test(own.section(n)) for n in ModelTests._fields))
    if saved.has("anderson_rubin"):
        evidence.inversion = _read_inversion(saved, len(instruments))
    estimate.evidence = evidence
    return estimate


def _write_test(test: Test) -> dict[str, Any]:
    df = [int(each) for each in test.df]
    return {"statistic": write_number(test.statistic), "df": df, "reason": test.reason}


def _read_test(saved: Section) -> Test:
    df, reason = saved.items("df", int), saved.typed("reason", str)
    in_range = all(bool(not reason) <= each < 2**63 for each in df)
    saved.expect(in_range and len(df) in (1, 2), "df", "one or two counts")
    statistic = saved.number("statistic", None if reason else 0)
    return (
        f_test(statistic, df[0], df[1], reason) if df[1:] else chi2_test(statistic, df[0], reason)
    )


def _write_inversion(inversion: AndersonRubin | str) -> dict[str, Any] | str:
    if isinstance(inversion, str):
        return inversion
    return {
        "centre": inversion.centre,
        "step": inversion.step,
        "df": inversion.df[1],
        "size": inversion.effects.shape[1],
        "effects": write_matrix(inversion.effects),
        "covariances": write_matrix(np.vstack(list(inversion.covariances))),
    }


def _read_inversion(instruments: Section, count: int) -> AndersonRubin | str:
    if isinstance(reason := instruments["anderson_rubin"], str):
        return reason
    saved = instruments.section("anderson_rubin")
    size = saved.count("size", 1, count)
    covariances = saved.matrix("covariances", 3 * size, size).reshape(3, size, size)
    positive = np.linalg.eigvalsh(covariances[0]).min() > 0
    saved.expect(positive, "covariances", "positive definite at the centre")
    centre, step = saved.number("centre", -FINITE, FINITE), saved.number("step", 0, FINITE)
    effects = saved.matrix("effects", 2, size)
    return AndersonRubin(centre, step, effects, covariances, (count, saved.count("df", 1)))
