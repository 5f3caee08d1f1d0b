"""Gives the direction in which a route runs at each of its places."""

import math

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import inlined, kernel
from trajlib.core.routes import Places, Routes
from trajlib.core.vertices import NO_EDGE, Vertices, segment_at


@kernel
def headings_deg(vertices: Vertices, routes: Routes, offsets: Ints, places: Places) -> Floats:
    """Give whole degrees from north. A car that stands off the map keeps its last, or has NaN."""
    heading_deg = np.empty(len(places.leg))
    lon, lat = vertices.lon, vertices.lat
    for trip in range(len(offsets) - 1):
        held_deg = math.nan
        held_segment = -1
        for i in range(offsets[trip], offsets[trip + 1]):
            leg = routes.legs[places.leg[i]]
            if leg.edge == NO_EDGE:
                held_segment = -1
                east_m, north_m = _along_line(routes, trip, places.leg[i], places.along_m[i])
                held_deg = _bearing_deg(east_m, north_m, held_deg)
            else:
                a = segment_at(vertices, leg.edge, places.along_m[i])
                if a != held_segment:
                    east_m, north_m = geo.offset_m(lon[a], lat[a], lon[a + 1], lat[a + 1])
                    held_deg = _bearing_deg(east_m, north_m, held_deg)
                held_segment = a
            heading_deg[i] = held_deg
    return heading_deg


@inlined
def _along_line(routes: Routes, trip: int, leg: int, along_m: float) -> tuple[float, float]:
    """Give a line's metres east and north. At its end, the way goes on to the next line's end."""
    line = routes.lines[routes.legs[leg].line]
    last = line
    is_at_end = along_m >= routes.legs[leg].to_m
    if is_at_end and leg + 1 < routes.offsets[trip + 1] and routes.legs[leg + 1].edge == NO_EDGE:
        last = routes.lines[routes.legs[leg + 1].line]
    return geo.offset_m(line[0], line[1], last[2], last[3])


@inlined
def _bearing_deg(east_m: float, north_m: float, otherwise: float) -> float:
    if east_m == 0 and north_m == 0:
        return otherwise
    return round(math.atan2(east_m, north_m) / geo.RADIANS) % 360
