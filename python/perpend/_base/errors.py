"""The errors and warnings that perpend raises."""

import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType


class PerpendError(Exception):
    """Base of every error that perpend raises for a bad value."""


class InputError(PerpendError, ValueError):
    """The data or an option cannot be used. The message says where, and what to do."""


class RankError(PerpendError, ValueError):
    """The columns do not determine what was asked for."""


class BadCellError(InputError):
    """The core met an unusable value, at the row and column in `args`. Its caller explains it."""


class OutOfRangeError(InputError):
    """A result is beyond the range of float64. Among many groups, such a one gets a status."""


class TooFewClustersError(InputError):
    """A clustered covariance needs two clusters. Among many fits, one without gets a status."""


class LeverageLimitError(InputError):
    """Absorbed effects have too many levels for the leverage. Results that can do without it do."""


class PerpendWarning(UserWarning):
    """Base of every warning that perpend gives."""


class CollinearityWarning(PerpendWarning):
    """Some columns depend on the others, exactly or nearly."""


class EstimabilityWarning(PerpendWarning):
    """A prediction or a contrast lies outside what the fitted rows determine."""


class AccuracyWarning(PerpendWarning):
    """The result may have fewer correct digits than perpend promises."""


class LevelWarning(PerpendWarning):
    """Two levels of a category differ only by letter case, width, outer spaces or a full stop."""


def warn(message: str, category: type[PerpendWarning]) -> None:
    """Give a warning that points at the first caller outside this package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which the extra '{extra}' installs: "
            f'run pip install ".[{extra}]" in perpend\'s source folder'
        ) from error


@contextmanager
def unstable_interface(library: str, remedy: str) -> Iterator[None]:
    """Mark calls that a library may change in any release, and explain it if it has."""
    try:
        yield
    except (AttributeError, TypeError) as error:
        raise ImportError(
            f"this version of perpend does not work with {library} "
            f"{sys.modules[library].__version__} here ({error}): upgrade both, or {remedy}"
        ) from error
