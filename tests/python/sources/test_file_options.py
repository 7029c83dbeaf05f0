"""`File` refuses options that make no sense, before it touches a file."""

import numpy as np
import pytest

from perpend import File, InputError


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("rows", 0, InputError),
        ("rows", 2.0, TypeError),
        ("rows", True, TypeError),
        ("skip_after_header", -1, InputError),
        ("skip_after_header", None, TypeError),
        ("sheet", -1, InputError),
        ("sheet", ["a"], TypeError),
        ("date_format", "dd/mm/yyyy", InputError),
        ("date_format", "%d/%m", InputError),
        ("date_format", "%d/%d/%Y", InputError),
        ("date_format", "%Y-%Q", InputError),
        ("date_format", 3, TypeError),
    ],
)
def test_a_bad_option_is_named(option, value, error):
    with pytest.raises(error, match=f"^{option} must be"):
        File("a.csv", **{option: value})


def test_numpy_integers_are_counts():
    assert File("a.csv", rows=np.int64(3), sheet=np.int8(0)) == File("a.csv", rows=3, sheet=0)
