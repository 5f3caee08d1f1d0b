"""Splits the hop in which one trip hands over to the next, so that its driving is not lost."""

from typing import NamedTuple

import numpy as np

from trajlib.cleaning.cleaner import Cleaned
from trajlib.cleaning.faults import RawFixes
from trajlib.cleaning.splitting import FIRST_IN_MOTION
from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.clocks import US_PER_MS, US_PER_S
from trajlib.core.reasons import Boundary, Reason
from trajlib.core.trips import MAX_GAP_US, Trips

NO_TRIP = -1
STANDING_MPS = 0.5


class Handovers(NamedTuple):
    """A value for each such hop."""

    ending: Ints  # The trip before it, or NO_TRIP if that fix is parked.
    starting: Ints
    time_us: Ints  # Halfway.
    lon: Floats  # Where the car stood at one end of the hop, or else NaN.
    lat: Floats
    around: Trips  # The hop's fixes, with one more on each side where there is one.


def find_handovers(raw: RawFixes, cleaned: Cleaned) -> Handovers:
    """List a batch's."""
    track, boundary = cleaned.track, cleaned.boundary
    after = np.flatnonzero(boundary[:-1] >= FIRST_IN_MOTION)
    hop_us = raw.time_us[track[after]] - raw.time_us[track[after - 1]]
    is_split = (hop_us >= 2 * US_PER_MS) & (hop_us <= MAX_GAP_US)
    after, hop_us = after[is_split], hop_us[is_split]
    before = after - 1
    is_kept = raw.reason[track] == Reason.KEPT
    trip = np.where(is_kept, np.cumsum(is_kept & (boundary[:-1] > 0)) - 1, NO_TRIP)

    # Passengers get in and out where the car stands, so the other trip has all of the driving.
    stands_before = _stands_before(raw, cleaned, before)
    stands_after = _stands_before(raw, cleaned, after + 1)
    place = np.select(
        [
            ~is_kept[before],
            ~is_kept[after],
            stands_before > stands_after,
            stands_after > stands_before,
        ],
        [before, after, before, after],
        -1,
    )
    lon, lat = (np.where(place < 0, np.nan, axis[track[place]]) for axis in (raw.lon, raw.lat))

    first = before - (boundary[before] == Boundary.NONE)
    last = after + (boundary[after + 1] == Boundary.NONE)
    offsets, fix = ragged.spans(first, last + 1 - first)
    around = Trips(offsets, raw.time_us[track[fix]], raw.lon[track[fix]], raw.lat[track[fix]])
    time_us = raw.time_us[track[before]] + hop_us // (2 * US_PER_MS) * US_PER_MS
    return Handovers(trip[before], trip[after], time_us, lon, lat, around)


def _stands_before(raw: RawFixes, cleaned: Cleaned, fix: Ints) -> Bools:
    """Tell whether the hops that end at some fixes of the track are within a trip, and standing."""
    is_within = cleaned.boundary[fix] == Boundary.NONE
    a, b = cleaned.track[fix * is_within - 1], cleaned.track[fix * is_within]
    hop_m = geo.distances_m(raw.lon[a], raw.lat[a], raw.lon[b], raw.lat[b])
    return is_within & (hop_m < STANDING_MPS * (raw.time_us[b] - raw.time_us[a]) / US_PER_S)
