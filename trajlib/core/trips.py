"""The batch of trips that flows through cleaning, matching and every model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.occupied_values import OCCUPIED, UNKNOWN, UNRECOGNIZED
from trajlib.core.readings import NO_READINGS, readings_at

# Across a longer silence nothing is inferred: no route, no points and no speed.
MAX_GAP_US = 30 * 60 * US_PER_S
# Times outside 1970 to 2200 count as unreadable.
EARLIEST_US = 0
LATEST_US = 7_258_118_400 * US_PER_S
NO_TIME = -1

# One value per trip, by column: `vehicle_id`, `occupied` and whatever the feed keeps.
type Context = Mapping[str, NDArray[Any]]


class Trips(NamedTuple):
    """Fixes of many trips, end to end. Each trip has at least one, and its times rise strictly."""

    offsets: Ints
    time_us: Ints
    lon: Floats
    lat: Floats
    readings: Records = NO_READINGS  # A READING for each fix, or none at all.

    @property
    def size(self) -> int:
        """The number of trips."""
        return len(self.offsets) - 1

    def hops_m(self) -> Floats:
        """Give each fix's distance from the one before it, which is 0 for a trip's first."""
        hop_m = geo.distances_m(np.roll(self.lon, 1), np.roll(self.lat, 1), self.lon, self.lat)
        hop_m[self.offsets[:-1]] = 0
        return hop_m

    def where(self, is_kept: Bools) -> Trips:
        """Select fixes, which must leave each trip one."""
        return self._select(ragged.offsets_of(is_kept)[self.offsets], is_kept)

    def take(self, rows: Ints) -> Trips:
        """Select trips."""
        return self._select(*ragged.take_rows(self.offsets, rows))

    def _select(self, offsets: Ints, fixes: Ints | Bools) -> Trips:
        readings = readings_at(self.readings, fixes)
        return Trips(offsets, self.time_us[fixes], self.lon[fixes], self.lat[fixes], readings)


def any_occupied(occupied: Ints, offsets: Ints) -> Ints:
    """Return OCCUPIED for a trip with such a fix, VACANT if no fix can be one, or else UNKNOWN."""
    states = np.maximum.reduceat(occupied, offsets[:-1])
    is_in_doubt = np.minimum.reduceat(occupied, offsets[:-1]) == UNRECOGNIZED
    states[is_in_doubt & (states != OCCUPIED)] = UNKNOWN
    return states
