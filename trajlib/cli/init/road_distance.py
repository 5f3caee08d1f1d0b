"""Measures how far a sample's fixes lie from the roads that its config will name."""

import numpy as np
lazy import shapely

from trajlib.core import geo
from trajlib.core.arrays import Floats
from trajlib.roads.network import Network

MEASURED_FIXES = 1000


class RoadDistance:
    """A network's lines, indexed for finding the nearest."""

    def __init__(self, network: Network) -> None:
        self.origin = network.origin
        vertices = network.vertices
        points = np.c_[vertices.x, vertices.y].astype(float)
        kind = shapely.GeometryType.LINESTRING
        self.lines = shapely.STRtree(shapely.from_ragged_array(kind, points, (vertices.offsets,)))

    def median_m(self, lon: Floats, lat: Floats) -> float:
        """Give the median distance of some places, which is infinite if they are not on Earth."""
        # Each place once, so that a depot where the fleet parks does not decide.
        places = np.unique(np.c_[lon, lat][geo.is_position(lon, lat)].round(5), axis=0)
        if not len(places):
            return np.inf
        spread = places[:: 1 + len(places) // MEASURED_FIXES]
        x, y = geo.project(self.origin, spread[:, 0].copy(), spread[:, 1].copy())
        _, distances_m = self.lines.query_nearest(
            shapely.points(x, y), return_distance=True, all_matches=False
        )
        return float(np.median(distances_m))
