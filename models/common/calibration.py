"""Scales a model's radii to hold nine hidden fixes in ten, both near a fix and far from one."""

import numpy as np

from trajlib.core.arrays import Floats
from trajlib.core.clocks import US_PER_S
from trajlib.core.trips import Trips
from trajlib.recovery.interface import Queries

COVERAGE = 0.9
BANDS = 4
type Scales = dict[str, list[float]]


def wait_s(trips: Trips, queries: Queries) -> Floats:
    """Give each query's time from the nearest fix."""
    since_us = queries.time_us - trips.time_us[queries.fix]
    until_us = trips.time_us[np.minimum(queries.fix + 1, len(trips.time_us) - 1)] - queries.time_us
    return np.minimum(since_us, np.abs(until_us)) / US_PER_S


def fit_scales(waits_s: Floats, error_m: Floats, radius_m: Floats) -> Scales:
    """Find the scale in each band of waits that holds a like share of the points."""
    band = np.searchsorted(np.quantile(waits_s, np.arange(1, BANDS) / BANDS), waits_s)
    bands = [band == number for number in np.unique(band)]
    return {
        "wait_s": [float(np.median(waits_s[rows])) for rows in bands],
        "scale": [float(np.quantile((error_m / radius_m)[rows], COVERAGE)) for rows in bands],
    }


def scale_at(scales: Scales, waits_s: Floats) -> Floats:
    """Interpolate between the bands. A fix's own radius is left as it is."""
    return np.where(waits_s > 0, np.interp(waits_s, scales["wait_s"], scales["scale"]), 1.0)
