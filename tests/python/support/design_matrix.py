"""Expands observations to the dense matrices that the core never forms."""

import numpy as np

from perpend._data.column_groups import Coded


def used_rows(observations):
    return np.arange(observations.n_rows) if observations.used is None else observations.used


def dense(observations):
    """The used rows of the design, with its intercept."""
    rows = used_rows(observations)
    columns = [np.ones((len(rows), int(observations.encoding.intercept)))]
    for block in observations.blocks:
        if isinstance(block, Coded):
            assert block.codes.dtype == np.int32 and block.codes.flags.c_contiguous
            assert (block.codes[rows] >= 0).all()
            factor = 1 if block.factor is None else block.factor[rows, None]
            columns.append(block.table[block.codes[rows]] * factor)
        else:
            assert block.dtype.isnative and len(block) == observations.n_rows
            columns.append(block[rows])
    matrix = np.column_stack(columns)
    assert matrix.shape[1] == len(observations.encoding.names)
    return matrix


def coefficients(observations):
    X, y = dense(observations), observations.response[used_rows(observations)]
    norms = np.linalg.norm(X, axis=0)
    return np.linalg.lstsq(X / norms, y.astype(float))[0] / norms
