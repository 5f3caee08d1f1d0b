"""Finds the vehicle of a named trip's fixes that name none."""

import numpy as np

from trajlib.cleaning.faults import RawFixes, apart_m, elapsed_s, is_drivable
from trajlib.cleaning.splitting import REUSE_GAP_US
from trajlib.core import geo
from trajlib.core.arrays import Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, kernel
from trajlib.core.trips import NO_TIME

NO_VEHICLE = -1
USUAL_MPS = 10.0  # Weighs time against distance.
OUT_OF_REACH_M = 1e9


def fill_in_vehicles(raw: RawFixes, vehicle: Ints, max_speed_mps: float) -> Ints:
    """Give each fix without a vehicle that of the nearest fix with the same trip id.

    `raw.group` numbers the trip ids. Several vehicles may use one id, even at once.
    """
    is_timed = raw.time_us != NO_TIME
    nameless = np.flatnonzero(is_timed & (vehicle == NO_VEHICLE))
    if not len(nameless):
        return vehicle
    is_witness = is_timed & (vehicle != NO_VEHICLE) & geo.is_position(raw.lon, raw.lat)
    witnesses = np.flatnonzero(is_witness & np.isin(raw.group, raw.group[nameless]))
    order = np.lexsort([values[witnesses] for values in (raw.tiebreak, raw.time_us, raw.group)])
    witnesses = witnesses[order]
    nearest = _nearest(
        raw, nameless, witnesses, raw.group[witnesses], raw.time_us[witnesses], max_speed_mps
    )
    filled = vehicle.copy()
    filled[nameless] = np.where(nearest < 0, NO_VEHICLE, vehicle[nearest])
    return filled


@inlined
def _remoteness_m(raw: RawFixes, a: int, b: int, max_speed_mps: float) -> float:
    """Weigh the time and distance from one fix to a later one. A jump is the last resort."""
    by_time_m = USUAL_MPS * elapsed_s(raw, a, b)
    if is_drivable(raw, a, b, max_speed_mps):
        return by_time_m + apart_m(raw, a, b)
    return by_time_m + OUT_OF_REACH_M


@kernel
def _nearest(
    raw: RawFixes, nameless: Ints, witnesses: Ints, group: Ints, time_us: Ints, max_speed_mps: float
) -> Ints:
    nearest = np.full(len(nameless), -1)
    for number, row in enumerate(nameless):
        first = np.searchsorted(group, raw.group[row], "left")
        end = np.searchsorted(group, raw.group[row], "right")
        at = first + np.searchsorted(time_us[first:end], raw.time_us[row])
        least_m = np.inf
        for start, stop, step in ((at - 1, first - 1, -1), (at, end, 1)):
            for i in range(start, stop, step):
                apart_us = abs(time_us[i] - raw.time_us[row])
                if apart_us > REUSE_GAP_US or USUAL_MPS * apart_us / US_PER_S > least_m:
                    break
                earlier, later = (witnesses[i], row) if step < 0 else (row, witnesses[i])
                remoteness_m = _remoteness_m(raw, earlier, later, max_speed_mps)
                if remoteness_m < least_m:
                    least_m = remoteness_m
                    nearest[number] = witnesses[i]
    return nearest
