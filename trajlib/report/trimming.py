"""Lays a trip's points along its route, and cuts off the ends that would show an address."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from trajlib.core.arrays import Bools, Floats, Ints

STEP_M = 10.0
# A point lies within a metre of its route, and so within this of one of its steps.
ON_ROUTE_M = STEP_M
# The page rounds and simplifies its lines, which must not bring them back within the limit.
SPARE_M = 5.0
FIX_XY = ["fix_x", "fix_y"]


class Track(NamedTuple):
    """A trip in a map's plane."""

    route: Floats  # Rows of x and y, at most STEP_M apart.
    points: pd.DataFrame  # In order, with x, y, fix_x, fix_y, and the `step` of the route at each.


def lay_out(route: shapely.LineString, points: pd.DataFrame) -> Track:
    """Find each point's step. A route may cross itself, so each is sought from the last on."""
    has_length = route.length > 0
    steps = shapely.get_coordinates(shapely.segmentize(route, STEP_M) if has_length else route)
    found = []
    step = 0
    for place in points[["x", "y"]].to_numpy():
        apart_m = np.hypot(*(steps[step:] - place).T)
        step += int(np.argmax(apart_m <= max(ON_ROUTE_M, apart_m.min())))
        found.append(step)
    return Track(steps, points.assign(step=found))


def without_ends(track: Track, hidden_m: float) -> Track:
    """Keep the longest stretch that stays so far, as the crow flies, from both of a trip's ends.

    Were a route cut wherever it came near an end, the cuts would trace a circle round it.
    """
    if not hidden_m:
        return track
    route, points = track
    ends = np.r_[route[[0, -1]], points[FIX_XY].dropna().to_numpy()[[0, -1]]]

    def is_near(xy: Floats) -> Bools:
        apart_m = np.linalg.norm(xy[:, None] - ends, axis=2)
        return (apart_m < hidden_m + SPARE_M).any(axis=1)

    first, end = _longest_run(~is_near(route))
    is_kept = points["step"].between(first, end - 1)
    is_kept &= ~is_near(points[["x", "y"]].to_numpy()) & ~is_near(points[FIX_XY].to_numpy())
    kept = points[is_kept]
    return Track(route[first:end], kept.assign(step=kept["step"] - first))


def runs_of(flags: Bools) -> Ints:
    """Give a row of the first index and the end of each run of true flags."""
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)


def _longest_run(flags: Bools) -> tuple[int, int]:
    first, end = max(runs_of(flags).tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
    return first, end
