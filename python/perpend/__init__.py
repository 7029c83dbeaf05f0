"""Least squares that is faster than the normal equations and right to 14 digits."""

from perpend._errors import (
    AccuracyWarning,
    CollinearityWarning,
    EstimabilityWarning,
    InputError,
    PerpendError,
    PerpendWarning,
    RankError,
)

__all__ = [
    "AccuracyWarning",
    "CollinearityWarning",
    "EstimabilityWarning",
    "InputError",
    "PerpendError",
    "PerpendWarning",
    "RankError",
]
