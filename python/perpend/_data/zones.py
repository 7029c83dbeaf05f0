"""Time zones, as names and as the offsets of their clocks from UTC."""

import datetime
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.errors import InputError

Integers = NDArray[np.int64]

DAY = 86_400
#: The seconds since 1970 of the years 1 to 9999, which Python's datetime holds.
YEARS_HELD = range(-62_135_596_800, 253_402_300_800)
#: The zone of times that each state their own offset, as text such as "2024-03-04 10:00+01:00".
OWN_OFFSETS = "own offsets"
#: The seconds since 1970 that Python's datetime can hold in every zone.
_EARLIEST, _LATEST = YEARS_HELD.start + 2 * DAY, YEARS_HELD.stop - 2 * DAY


def zone_name(zone: Any) -> str | None:
    """The name of a time zone from any library, or None for times without a zone."""
    if zone is None:
        return None
    name = zone if isinstance(zone, str) else getattr(zone, "key", getattr(zone, "zone", None))
    if name is None:
        fixed = zone.utcoffset(None)
        return OWN_OFFSETS if fixed is None else offset_name(int(fixed.total_seconds()))
    return "UTC" if name in ("+00:00", "Z", "Etc/UTC") else str(name).removeprefix("dateutil/")


def offset_name(offset: int) -> str:
    """The name of the zone whose clocks are always so many seconds ahead of UTC."""
    if offset % 60:
        return OWN_OFFSETS
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'+' if offset > 0 else '-'}{hours:02}:{minutes:02}" if offset else "UTC"


def offsets_at(seconds: Integers, zone: str) -> Integers:
    """How many seconds a zone's clocks are ahead of UTC at each instant."""
    if zone == "UTC":
        return np.zeros_like(seconds)
    if fixed := re.fullmatch(r"([-+])(\d\d):?(\d\d)", zone):
        sign = -1 if fixed[1] == "-" else 1
        return np.full_like(seconds, sign * (3600 * int(fixed[2]) + 60 * int(fixed[3])))
    import zoneinfo

    try:
        rules = zoneinfo.ZoneInfo(zone)
    except (LookupError, ValueError, OSError) as error:
        raise InputError(
            f"the time zone {zone!r} is not known here: convert the times to UTC"
        ) from error
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)

    def look_up(instants: Integers) -> Integers:
        since = np.clip(instants, _EARLIEST, _LATEST).astype("m8[s]").tolist()
        found = [(epoch + elapsed).astimezone(rules).utcoffset() for elapsed in since]
        return np.array(found, "m8[s]").view(np.int64)

    # Only the rows of a day on which the clocks change need a look-up of their own.
    days, day_of_row = np.unique(seconds // DAY, return_inverse=True)
    at_start, at_end = look_up(days * DAY), look_up((days + 1) * DAY)
    offsets, changing = at_start[day_of_row], (at_start != at_end)[day_of_row]
    distinct, position = np.unique(seconds[changing], return_inverse=True)
    offsets[changing] = look_up(distinct)[position]
    return offsets


def offsets_of_clock(clock: Integers, zone: str) -> tuple[Integers, NDArray[np.bool_]]:
    """The offsets at these clock readings, and whether the clocks show each exactly once."""
    before, after = offsets_at(clock - DAY, zone), offsets_at(clock + DAY, zone)
    fits_before = offsets_at(clock - before, zone) == before
    fits_after = offsets_at(clock - after, zone) == after
    once = (before == after) | (fits_before != fits_after)
    return np.where(fits_after & ~fits_before, after, before), once
