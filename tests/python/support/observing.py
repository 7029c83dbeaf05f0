"""Reads arrays, tables and formulas as a fit would, without fitting them."""

from perpend._data.specification import Roles, Specification
from perpend._engine import observe as engine


def specify(X, y, *, weights=None, groups=(), several=False, **options):
    formula, data, response = (X, y, None) if isinstance(X, str) else (None, X, y)
    roles = Roles(response, weights, clusters=tuple(groups))
    return Specification(formula, data, roles, several_responses=several, **options)


def observe(X, y, **options):
    return engine.observe(specify(X, y, **options))
