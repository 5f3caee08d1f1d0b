"""Recognizes coordinates that are a receiver's own output, and so have had no datum shift.

NMEA sentences give WGS84 degrees and decimal minutes, so positions that are converted from them
lie on a grid. The GCJ-02 and BD-09 shifts vary continuously with position, and leave no grid.
"""

import numpy as np

from trajlib.core.arrays import Floats

# Grid lines per degree for minutes with three and four decimals, each with the finest decimal
# rounding of degrees that falls on that grid whatever the datum.
DECIMAL_STEPS_BY_GRID = {60_000: 10_000, 600_000: 100_000}
# The mean cosine of the phase is 1 on the grid, and 0 with a deviation of 0.04 for 300 values off
# it. Later rounding to five decimals, or to 32-bit floats, lowers it to about 0.4.
MIN_DISTINCT_VALUES = 300
MIN_ALIGNMENT = 0.25


def is_on_nmea_grid(lon: Floats, lat: Floats) -> bool:
    """Return whether both coordinates are multiples of a decimal fraction of an arcminute."""
    return any(
        _is_aligned(lon, grid_steps, decimal_steps) and _is_aligned(lat, grid_steps, decimal_steps)
        for grid_steps, decimal_steps in DECIMAL_STEPS_BY_GRID.items()
    )


def _is_aligned(degrees: Floats, grid_steps: int, decimal_steps: int) -> bool:
    # Each value once, so that a parked vehicle does not decide.
    distinct = np.unique(degrees)
    # Within half a grid step, which allows for a rounded value that was then stored as a float32.
    decimal_offset = np.abs(distinct - np.round(distinct * decimal_steps) / decimal_steps)
    informative = distinct[decimal_offset * grid_steps > 0.5]
    alignment = np.cos(2 * np.pi * grid_steps * informative)
    return len(informative) >= MIN_DISTINCT_VALUES and bool(alignment.mean() > MIN_ALIGNMENT)
