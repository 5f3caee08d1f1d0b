"""Counts how long cars spend on each 10 m of road, and how that changes with the hour.

Fixes fall evenly in time, so their number on a stretch over the number of passes gives its usual
time. That holds for a fix a minute as it does for a fix a second.
"""

from typing import Any, NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import borrowing, inlined
from trajlib.core.routes import Places, Routes, route_m_at
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.learning.history_tables import Dense
from trajlib.roads.costs import map_pace_s_per_m
from trajlib.roads.network import Network
from trajlib_models.common.local_time import local_hours

CELL_M = 10.0
# Night, morning rush, midday, evening rush and evening, by weekday hour; then a weekend's day.
BAND_OF_HOUR = np.repeat([0, 1, 2, 3, 4, 0], [7, 3, 6, 4, 3, 1])
WEEKEND_BAND = 5
BANDS = 6
LONGEST_CREDIT_S = 120.0
STANDING_M = 10.0
KERB_M = 30.0  # Time this near a trip's ends is for passengers, and not the road's.
# How many passes each estimate's prior is worth.
EDGE_PRIOR_S = 30.0
CELL_PRIOR_FIXES = 1.5
BAND_PRIOR_FIXES = 25.0


def bands_of(hours: Floats) -> Ints:
    """Group the hours of the week by their traffic."""
    band = BAND_OF_HOUR[hours.astype(np.int64) % 24]
    return np.where((hours >= 120) & (band > 0) & (band < 4), WEEKEND_BAND, band)


class Tally(NamedTuple):
    """Sums over the history."""

    cell_offsets: Ints
    length_m: Floats
    cell_s: Floats
    cell_standing_s: Floats
    cell_pass_changes: Floats
    band_s: Floats
    band_passes: Floats
    edge_fixes: Floats


class DwellCounter:
    """Adds up matched trips, in memory that follows the network's size."""

    def __init__(self, network: Network, timezone: str) -> None:
        self.network, self.timezone, length_m = network, timezone, network.edges.length_m
        offsets = ragged.offsets_of(np.maximum(np.round(length_m / CELL_M), 1).astype(np.int64))
        by_cell = np.zeros((3, offsets[-1] + 1))
        by_band = np.zeros((2, BANDS, len(network)))
        self.tally = Tally(offsets, length_m, *by_cell, *by_band, np.zeros(len(network)))  # type: ignore[call-arg]

    def add(self, dense: Dense) -> None:
        """Count a batch."""
        start_us = dense.trips.time_us[dense.trips.offsets[:-1]]
        band = bands_of(local_hours(start_us, self.timezone))
        _count(self.tally, dense.trips, dense.routes, dense.places, band)

    def estimates(self) -> dict[str, Any]:
        """Shrink each cell towards its edge, and each edge towards the map and the whole city."""
        tally = self.tally
        edge = ragged.row_of_each(self.tally.cell_offsets)
        passes, total_s = tally.band_passes.sum(0), tally.band_s.sum(0)
        fix_s = np.maximum(total_s.sum(), 1) / np.maximum(tally.edge_fixes.sum(), 1)
        map_s = map_pace_s_per_m(self.network) * np.maximum(tally.length_m, 0.1)
        slowness = (total_s.sum() + 1) / ((passes * map_s).sum() + 1)
        prior_s = EDGE_PRIOR_S + 2 * fix_s
        edge_s = slowness * map_s * (total_s + prior_s) / (passes * slowness * map_s + prior_s)

        even_s = (edge_s / np.diff(tally.cell_offsets))[edge]
        expected_s = np.cumsum(tally.cell_pass_changes)[:-1] * even_s
        prior_s = CELL_PRIOR_FIXES * fix_s
        cell_s = even_s * (tally.cell_s[:-1] + prior_s) / (expected_s + prior_s)
        standing = tally.cell_standing_s[:-1] / (tally.cell_s[:-1] + prior_s)

        expected_s = tally.band_passes * edge_s
        prior_s = BAND_PRIOR_FIXES * fix_s
        city = (tally.band_s.sum(1, keepdims=True) + prior_s) / (
            expected_s.sum(1, keepdims=True) + prior_s
        )
        return {
            "edge_passes": passes,
            "edge_fixes": tally.edge_fixes,
            "band_factor": (tally.band_s + city * prior_s) / (expected_s + prior_s),
            "city_factor": city[:, 0] * slowness,
            "cell_offsets": tally.cell_offsets,
            "cell_s": cell_s,
            "cell_standing": standing,
        }


@inlined
def _cell(tally: Tally, edge: int, along_m: float) -> int:
    first, end = tally.cell_offsets[edge], tally.cell_offsets[edge + 1]
    return int(min(first + int((end - first) * along_m / max(tally.length_m[edge], 1e-9)), end - 1))


@borrowing
def _count(tally: Tally, trips: Trips, routes: Routes, places: Places, band: Ints) -> None:
    legs = routes.legs
    for trip in range(len(band)):
        first, last = trips.offsets[trip], trips.offsets[trip + 1] - 1
        end_m = route_m_at(legs, places.leg[last], places.along_m[last]) - KERB_M
        for leg in legs[routes.offsets[trip] : routes.offsets[trip + 1]]:
            from_m = leg.from_m + max(KERB_M - leg.route_m, 0.0)
            to_m = min(leg.to_m, leg.from_m + end_m - leg.route_m)
            if leg.edge != NO_EDGE and from_m < to_m:
                tally.band_passes[band[trip], leg.edge] += (to_m - from_m) / tally.length_m[
                    leg.edge
                ]
                tally.cell_pass_changes[_cell(tally, leg.edge, from_m)] += 1
                tally.cell_pass_changes[_cell(tally, leg.edge, to_m) + 1] -= 1
        for fix in range(first, last + 1):
            edge = legs[places.leg[fix]].edge
            if edge == NO_EDGE:
                continue
            tally.edge_fixes[edge] += 1
            route_m = route_m_at(legs, places.leg[fix], places.along_m[fix])
            if KERB_M < route_m < end_m:
                credit_s = min(
                    (trips.time_us[fix + 1] - trips.time_us[fix - 1]) / (2 * US_PER_S),
                    LONGEST_CREDIT_S,
                )
                cell = _cell(tally, edge, places.along_m[fix])
                tally.cell_s[cell] += credit_s
                tally.band_s[band[trip], edge] += credit_s
                if (
                    route_m - route_m_at(legs, places.leg[fix - 1], places.along_m[fix - 1])
                    < STANDING_M
                ):
                    tally.cell_standing_s[cell] += credit_s
