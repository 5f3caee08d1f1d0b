"""What each class of road is like to drive, where the map says no more than its class."""

from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats
from trajlib.roads.network import Network

KMH_PER_MPS = 3.6
STREET, COLLECTOR, MAIN_ROAD, EXPRESSWAY = range(4)


class RoadClass(NamedTuple):
    """A value of OpenStreetMap's `highway` tag."""

    speed_kmh: float  # Between junctions, in light traffic.
    reluctance: float  # Metres of the best road that a driver would take to avoid one of these.
    rank: int
    # The most that a car can reach on the best road of the class. These are round figures from
    # design speeds and sight distances, not fitted ones. 250 km/h is where most cars are governed.
    top_speed_kmh: float


ROAD_CLASSES = {
    "motorway": RoadClass(85, 1.0, EXPRESSWAY, 250),
    "motorway_link": RoadClass(48, 1.07, EXPRESSWAY, 140),
    "trunk": RoadClass(60, 1.05, EXPRESSWAY, 200),
    "trunk_link": RoadClass(45, 1.15, EXPRESSWAY, 130),
    "primary": RoadClass(38, 1.27, MAIN_ROAD, 150),
    "primary_link": RoadClass(30, 1.35, MAIN_ROAD, 100),
    "secondary": RoadClass(34, 1.27, MAIN_ROAD, 130),
    "secondary_link": RoadClass(28, 1.35, MAIN_ROAD, 90),
    "tertiary": RoadClass(31, 1.3, COLLECTOR, 110),
    "tertiary_link": RoadClass(26, 1.4, COLLECTOR, 80),
    "unclassified": RoadClass(26, 1.6, STREET, 110),
    "road": RoadClass(26, 1.6, STREET, 110),
    "residential": RoadClass(24, 1.7, STREET, 90),
    "busway": RoadClass(30, 1.7, STREET, 100),
    "living_street": RoadClass(15, 2.2, STREET, 50),
    "service": RoadClass(15, 2.5, STREET, 70),
    "pedestrian": RoadClass(12, 2.5, STREET, 50),
}
UNKNOWN_CLASS = RoadClass(30, 1.3, STREET, 250)


def by_edge(network: Network, field: str) -> Floats:
    """Give one field of each edge's class."""
    codes, which = np.unique(network.edges.highway, return_inverse=True)
    classes = (ROAD_CLASSES.get(network.label(code), UNKNOWN_CLASS) for code in codes)
    return np.array([getattr(road, field) for road in classes], float)[which]
