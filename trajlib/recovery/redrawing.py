"""Redraws a route's straight lines through points that a curve or a model has moved."""

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats, Ints, Record
from trajlib.core.jit import inlined, kernel
from trajlib.core.routes import LEG, Places, Routes, add_up
from trajlib.core.vertices import NO_EDGE


@kernel
def redrawn(
    routes: Routes, places: Places, is_redrawn: Bools, lon: Floats, lat: Floats
) -> tuple[Routes, Places]:
    """Break each line that holds a redrawn point into lines through all the points on it."""
    old = routes.legs
    query = 0
    count = 0
    line = len(routes.lines)
    legs = np.empty(len(old) + len(lon), LEG)
    first = np.empty(len(old) + 1, np.int64)
    lines = np.concatenate((routes.lines, np.empty((2 * len(lon), 4))))
    moved = Places(places.leg.copy(), places.along_m.copy())
    for i in range(len(old)):
        first[i] = count
        end = query
        while end < len(lon) and places.leg[end] == i:
            end += 1
        if is_redrawn[query:end].any():
            ends = routes.lines[old[i].line]
            start = ends[0], ends[1]
            for point in range(query, end + 1):
                finish = (lon[point], lat[point]) if point < end else (ends[2], ends[3])
                _draw(legs[count], lines, line, start, finish)
                if point < end:
                    moved.leg[point], moved.along_m[point] = count, legs[count].to_m
                count = count + 1
                line = line + 1
                start = finish
        else:
            legs[count] = old[i]
            moved.leg[query:end] = count
            count += 1
        query = end
    first[-1] = count
    offsets: Ints = first[routes.offsets]
    for trip in range(len(offsets) - 1):
        add_up(legs[offsets[trip] : offsets[trip + 1]])
    return Routes(offsets, legs[:count], lines[:line]), moved


@inlined
def _draw(
    leg: Record, lines: Floats, line: int, start: tuple[float, float], end: tuple[float, float]
) -> None:
    lines[line, 0], lines[line, 1], lines[line, 2], lines[line, 3] = (*start, *end)
    leg.edge, leg.line, leg.from_m, leg.to_m = NO_EDGE, line, 0.0, geo.distance_m(*start, *end)
