"""Expands observations to the dense matrices that the core never forms."""

import numpy as np

from perpend._data.column_groups import Coded


def used_rows(observations):
    return np.arange(observations.n_rows) if observations.used is None else observations.used


def dense(observations):
    """The used rows of the design, with its intercept."""
    rows = used_rows(observations)
    columns = [np.ones((len(rows), int(observations.encoding.intercept)))]
    for group in observations.column_groups:
        if isinstance(group, Coded):
            assert group.codes.dtype == np.int32 and group.codes.flags.c_contiguous
            assert (group.codes[rows] >= 0).all()
            factor = 1 if group.factor is None else group.factor[rows, None]
            columns.append(group.table[group.codes[rows]] * factor)
        else:
            assert group.dtype.isnative and len(group) == observations.n_rows
            columns.append(group[rows])
    matrix = np.column_stack(columns)
    assert matrix.shape[1] == len(observations.encoding.names)
    return matrix


def coefficients(observations):
    X, y = dense(observations), observations.response[used_rows(observations)]
    norms = np.linalg.norm(X, axis=0)
    return np.linalg.lstsq(X / norms, y.astype(float))[0] / norms
