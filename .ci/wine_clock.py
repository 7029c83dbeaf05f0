"""Makes the clock under Wine as coarse as it is on Windows.

Before Python 3.13, a Dask cluster waits until the clock gives the same time five times running.
"""

import functools
import time

time.time = functools.partial(lambda clock: round(clock(), 3), time.time)
