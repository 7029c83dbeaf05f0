"""The bounds that formulas and the solver both keep to."""

import os

#: The most columns, or rows if there are fewer. The factor is a square of this size.
MAX_COLUMNS = 20_000


def physical_memory() -> int:
    """The machine's memory in bytes, or no bound where the system does not say."""
    if not hasattr(os, "sysconf"):
        return 2**62
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
