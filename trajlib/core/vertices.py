"""The lines of a network's edges, and places along them."""

from typing import NamedTuple

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import inlined

NO_EDGE = -1


class Vertices(NamedTuple):
    """Each edge's line, in the direction of travel."""

    offsets: Ints
    lon: Floats
    lat: Floats
    x: Floats
    y: Floats
    along_m: Floats


@inlined
def segment_at(vertices: Vertices, edge: int, along_m: float) -> int:
    """Find the vertex that starts the segment holding a place on an edge."""
    low, high = vertices.offsets[edge], vertices.offsets[edge + 1] - 2
    while low < high:
        middle = (low + high + 1) >> 1
        if vertices.along_m[middle] <= along_m:
            low = middle
        else:
            high = middle - 1
    return int(low)


@inlined
def locate_on_edge(vertices: Vertices, edge: int, along_m: float) -> tuple[float, float]:
    """Give the longitude and latitude of a place on an edge."""
    a = segment_at(vertices, edge, along_m)
    share = (along_m - vertices.along_m[a]) / max(
        vertices.along_m[a + 1] - vertices.along_m[a], 1e-9
    )
    lon, lat = vertices.lon, vertices.lat
    return geo.between(lon[a], lat[a], lon[a + 1], lat[a + 1], share)
