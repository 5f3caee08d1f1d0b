"""Routes as chains of legs, on the road or across free space, and places along them."""

from typing import NamedTuple

import numpy as np

from trajlib.core import geo, ragged
from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.jit import inlined, kernel
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE, Vertices, locate_on_edge

# A leg covers `from_m` to `to_m` of an edge or, where `edge` is NO_EDGE, of a straight `line`.
# `route_m` is the distance that its trip has covered when the leg starts.
LEG = np.dtype(
    [("edge", "i4"), ("line", "i4"), ("from_m", "f8"), ("to_m", "f8"), ("route_m", "f8")]
)
NO_VERTICES = Vertices(
    np.zeros(1, np.int64), np.empty(0), np.empty(0), *np.empty((3, 0), np.float32)
)


class Routes(NamedTuple):
    """One unbroken chain of legs for each trip."""

    offsets: Ints
    legs: Records
    lines: Floats  # A row per straight line: longitude and latitude of its start, then its end.


class Places(NamedTuple):
    """Positions on routes. Within a trip they never go backwards."""

    leg: Ints
    along_m: Floats  # Measured like the leg's `from_m` and `to_m`.


@inlined
def locate(routes: Routes, vertices: Vertices, leg: int, along_m: float) -> tuple[float, float]:
    """Give the longitude and latitude of a place."""
    edge = routes.legs[leg].edge
    if edge == NO_EDGE:
        line = routes.lines[routes.legs[leg].line]
        share = along_m / routes.legs[leg].to_m if along_m > 0 else 0.0
        return geo.between(line[0], line[1], line[2], line[3], share)
    return locate_on_edge(vertices, edge, along_m)


@inlined
def route_m_at(legs: Records, leg: int, along_m: float) -> float:
    """Give the distance from the trip's start to a place."""
    return float(legs[leg].route_m + along_m - legs[leg].from_m)


@inlined
def add_up(legs: Records) -> None:
    """Set the `route_m` of one trip's legs."""
    route_m = 0.0
    for leg in legs:
        leg.route_m = route_m
        route_m += leg.to_m - leg.from_m


@kernel
def straight_routes(trips: Trips) -> tuple[Routes, Places]:
    """Join each trip's positions with straight lines. Each position ends a leg of its own."""
    legs = np.empty(len(trips.lon), LEG)
    lines = np.empty((len(trips.lon), 4))
    along_m = np.empty(len(legs))
    for trip in range(len(trips.offsets) - 1):
        route_m = 0.0
        for i in range(trips.offsets[trip], trips.offsets[trip + 1]):
            before = max(i - 1, trips.offsets[trip])
            lines[i, 0], lines[i, 1] = trips.lon[before], trips.lat[before]
            lines[i, 2], lines[i, 3] = trips.lon[i], trips.lat[i]
            along_m[i] = geo.distance_m(lines[i, 0], lines[i, 1], lines[i, 2], lines[i, 3])
            legs[i].edge = NO_EDGE
            legs[i].line = i
            legs[i].from_m, legs[i].to_m, legs[i].route_m = 0.0, along_m[i], route_m
            route_m += along_m[i]
    return Routes(trips.offsets, legs, lines), Places(np.arange(len(legs)), along_m)


def take_routes(routes: Routes, places: Places, offsets: Ints, rows: Ints) -> tuple[Routes, Places]:
    """Select routes, and move onto them those trips' own places, which lie in rows by `offsets`."""
    leg_offsets, legs = ragged.take_rows(routes.offsets, rows)
    shift = np.repeat(leg_offsets[:-1] - routes.offsets[rows], np.diff(offsets))
    taken = Routes(leg_offsets, routes.legs[legs], routes.lines)
    return taken, Places(places.leg + shift, places.along_m)
