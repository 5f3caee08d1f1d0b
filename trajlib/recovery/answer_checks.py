"""Validates a model's answer: that kernels can read it, and that it is physically possible."""

import math

import numpy as np

from trajlib.core import geo
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import borrowing, inlined
from trajlib.core.reach import MAX_CAR_MPS
from trajlib.core.routes import LEG, Places, Routes, locate
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE, Vertices
from trajlib.recovery.interface import Queries, Recovery

ERROR_MESSAGES = (
    "a trip has no leg",
    "a leg names an edge or line that does not exist",
    "a leg's length is negative or not a number",
    "a place is not on its own trip's route, or goes back to an earlier leg",
    "a line is off the globe",
    "a position is out of reach of the fix before or after it",
    "a radius90_m is infinite or not positive",
)
NO_LEG, NO_SUCH_EDGE, BAD_LENGTH, OFF_ROUTE, OFF_GLOBE, OUT_OF_REACH, BAD_RADIUS = range(7)
VALID = -1

# Lengths are stored as 32-bit floats, and may be out by their rounding.
ROUNDING_M = 0.01
# A position lies between two fixes if the way through it is at most this multiple of their
# distance. It is then only early or late, which `bound_speeds` corrects, and not out of reach.
MAX_BETWEEN_RATIO = 2.0
# A model may move a fix this far for its noise. The matcher moves one by up to 100 m onto a road,
# and the route on which it puts a skipped fix may pass 150 m from it.
NOISE_ALLOWANCE_M = 250.0
# A model may also treat a fix as an outlier, and move it as far as any fix within this time, or the
# first on either side beyond NOISE_ALLOWANCE_M. The matcher skips fixes within 45 s, and in any gap
# a single fix or the fixes of one stop.
OUTLIER_WINDOW_US = 60 * US_PER_S
# A hundredth more than any degree of latitude or longitude measures.
MAX_M_PER_DEGREE = 113_000.0


def validate_recovery(
    recovery: Recovery, trips: Trips, queries: Queries, vertices: Vertices
) -> Recovery:
    """Return `recovery` in the types that kernels take, or raise a ValueError with its error."""
    (offsets, legs, lines), (leg, along_m), radius90_m = recovery
    offsets, leg = (np.require(indices, np.int64, ["C", "W"]) for indices in (offsets, leg))
    lines, along_m, radius90_m = (
        np.require(values, np.float64, ["C", "W"]) for values in (lines, along_m, radius90_m)
    )
    routes = Routes(offsets, np.require(legs, LEG, ["C", "W"]), lines)
    if not leg.shape == along_m.shape == radius90_m.shape == queries.time_us.shape:
        raise ValueError("The model did not give one place and one radius for each query.")
    has_shapes = offsets.shape == queries.offsets.shape and lines.shape[1:] == (4,)
    if not (has_shapes and routes.legs.ndim == 1 and offsets[0] == 0 and offsets[-1] == len(legs)):
        raise ValueError("The model did not give one route for each trip.")
    recovery = Recovery(routes, Places(leg, along_m), radius90_m)
    error = _find_route_error(routes, recovery.places, queries, len(vertices.offsets) - 1)
    if error == VALID:  # Only then is it safe to read the positions.
        error = _find_position_error(recovery, trips, queries, vertices)
    if error != VALID:
        raise ValueError(f"In the model's answer, {ERROR_MESSAGES[error]}.")
    return recovery


@inlined
def _is_on_globe(lon: float, lat: float) -> bool:
    return abs(lon) <= 180 and abs(lat) <= 90


@borrowing
def _find_route_error(routes: Routes, places: Places, queries: Queries, edge_count: int) -> int:
    for leg in routes.legs:
        if leg.edge != NO_EDGE:
            if not 0 <= leg.edge < edge_count:
                return NO_SUCH_EDGE
        elif not 0 <= leg.line < len(routes.lines):
            return NO_SUCH_EDGE
        else:
            line = routes.lines[leg.line]
            if not (_is_on_globe(line[0], line[1]) and _is_on_globe(line[2], line[3])):
                return OFF_GLOBE
        if not -ROUNDING_M <= leg.to_m - leg.from_m < math.inf:
            return BAD_LENGTH
    for trip in range(len(routes.offsets) - 1):
        earliest = routes.offsets[trip]
        end = routes.offsets[trip + 1]
        if not earliest < end <= len(routes.legs):
            return NO_LEG
        for query in range(queries.offsets[trip], queries.offsets[trip + 1]):
            if not (earliest <= places.leg[query] < end and math.isfinite(places.along_m[query])):
                return OFF_ROUTE
            earliest = places.leg[query]
    return VALID


@borrowing
def _find_position_error(
    recovery: Recovery, trips: Trips, queries: Queries, vertices: Vertices
) -> int:
    routes, places, radius90_m = recovery
    for trip in range(len(trips.offsets) - 1):
        for query in range(queries.offsets[trip], queries.offsets[trip + 1]):
            fix, time_us = queries.fix[query], queries.time_us[query]
            is_inferred = time_us != trips.time_us[fix]
            # NaN passes, as the interface's value for unknown. So does 0 at a fix taken as exact.
            radius_m = radius90_m[query]
            if radius_m < 0 or radius_m == math.inf or (radius_m == 0 and is_inferred):
                return BAD_RADIUS
            lon, lat = locate(routes, vertices, places.leg[query], places.along_m[query])
            for side in range(fix, fix + 1 + is_inferred):
                elapsed_s = abs(time_us - trips.time_us[side]) / US_PER_S
                # This bound needs no trigonometry, and passes nearly every position.
                sq_degrees = (lon - trips.lon[side]) ** 2 + (lat - trips.lat[side]) ** 2
                reach_m = NOISE_ALLOWANCE_M + MAX_CAR_MPS * elapsed_s
                if sq_degrees * MAX_M_PER_DEGREE**2 <= reach_m**2:
                    continue
                if is_inferred and _is_between_fixes(trips, fix, lon, lat):
                    continue
                moved_m = _measure_displacement_m(recovery, trips, queries, vertices, query, side)
                reach_m += min(moved_m, _measure_outlier_m(trips, trip, side))
                if not geo.distance_m(lon, lat, trips.lon[side], trips.lat[side]) <= reach_m:
                    return OUT_OF_REACH
    return VALID


@borrowing
def _measure_displacement_m(
    recovery: Recovery, trips: Trips, queries: Queries, vertices: Vertices, query: int, fix: int
) -> float:
    """Return how far the model moved `fix`, which is at one end of the gap of `query`."""
    step = 1 if trips.time_us[fix] > queries.time_us[query] else -1
    while queries.time_us[query] != trips.time_us[fix]:
        query += step
    routes, places, _ = recovery
    lon, lat = locate(routes, vertices, places.leg[query], places.along_m[query])
    return geo.distance_m(lon, lat, trips.lon[fix], trips.lat[fix])


@borrowing
def _measure_outlier_m(trips: Trips, trip: int, fix: int) -> float:
    """Return how far a model that takes `fix` for an outlier may move it."""
    outlier_m = 0.0
    for step in (-1, 1):
        other = fix + step
        side_m = 0.0
        while trips.offsets[trip] <= other < trips.offsets[trip + 1]:
            is_in_window = abs(trips.time_us[other] - trips.time_us[fix]) <= OUTLIER_WINDOW_US
            if side_m > NOISE_ALLOWANCE_M and not is_in_window:
                break
            side_m = max(side_m, _measure_m(trips, fix, other))
            other += step
        outlier_m = max(outlier_m, side_m)
    return outlier_m


@inlined
def _is_between_fixes(trips: Trips, fix: int, lon: float, lat: float) -> bool:
    """Tell whether a position is on a plausible way from `fix` to the next fix."""
    via_m = geo.distance_m(lon, lat, trips.lon[fix], trips.lat[fix])
    via_m += geo.distance_m(lon, lat, trips.lon[fix + 1], trips.lat[fix + 1])
    return via_m <= MAX_BETWEEN_RATIO * _measure_m(trips, fix, fix + 1)


@inlined
def _measure_m(trips: Trips, a: int, b: int) -> float:
    return geo.distance_m(trips.lon[a], trips.lat[a], trips.lon[b], trips.lat[b])
