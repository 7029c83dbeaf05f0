"""What all the checks of a diagnosis share."""

#: Each check's chance of a false alarm. Together they stay quiet on about 95% of clean data sets.
LEVEL = 0.01


def p_text(p: float) -> str:
    """A p-value as evidence. Far in the tail, approximations support only a bound."""
    return "p < 1e-10" if p < 1e-10 else f"p = {p:.2g}"
