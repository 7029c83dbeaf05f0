"""What users would run in place of perpend."""

from typing import Any

import numpy as np
import scipy.linalg

from harness import fastest


def normal_equations(X: Any, y: Any) -> Any:
    """Unchecked and inaccurate, with no intercept and no standard errors."""
    return np.linalg.solve(X.T @ X, X.T @ y)


def fastest_lapack(X: Any, y: Any, *, full_rank: bool = True) -> tuple[str, float]:
    """The fastest driver that gives the answer: gels needs full rank."""
    jobs = {
        "LAPACK gelsy": lambda: scipy.linalg.lstsq(X, y, lapack_driver="gelsy", check_finite=False),
        "LAPACK gelsd": lambda: np.linalg.lstsq(X, y),
    }
    if full_rank:
        work = int(scipy.linalg.lapack.dgels_lwork(*X.shape, 1)[0])
        padded = np.resize(y, max(X.shape))
        jobs["LAPACK gels"] = lambda: scipy.linalg.lapack.dgels(X, padded, lwork=work)
    return fastest(jobs)
