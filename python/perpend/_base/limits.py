"""The bounds that formulas and the solver both keep to."""

from perpend._base.memory import usable_memory

#: The most columns, or rows if there are fewer. The factor is a square of this size.
MAX_COLUMNS = 20_000


def check_table_size(cells: int, name: str) -> None:
    """Refuse to load a table that would not fit, since the system may kill rather than say no."""
    # A table is held twice while its batches are joined.
    if (needed := 16 * cells) > usable_memory():
        raise MemoryError(
            f"loading {name} needs about {needed / 2**30:.0f} GiB, which is more than this "
            "machine or container has: fit a part of the rows at a time"
        )
