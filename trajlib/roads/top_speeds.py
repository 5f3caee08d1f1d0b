"""The highest speed that a car can reach on each edge, from its class and its speed limit."""

import numpy as np

from trajlib.core.arrays import Floats
from trajlib.roads.classes import KMH_PER_MPS, by_edge
from trajlib.roads.network import Network

# A road is built for more than its limit, so a high limit raises its class's top speed to this
# multiple of the limit.
MIN_TOP_SPEED_PER_LIMIT = 1.3
# A low limit marks a road that is slower than the best of its class. The top speed is at most this
# multiple of the limit plus this margin: 115 km/h for a limit of 50, and 220 km/h for one of 120.
# Both are generous, because drivers speed and a map's limits may be out of date.
MAX_TOP_SPEED_PER_LIMIT = 1.5
SPEEDING_MARGIN_MPS = 40 / KMH_PER_MPS


def compute_top_speeds_mps(network: Network) -> Floats:
    """Return each edge's top speed. With no class and no limit, it is the top speed of a car."""
    limit_mps = network.edges.speed_limit_mps.astype(float)
    class_top_mps = by_edge(network, "top_speed_kmh") / KMH_PER_MPS
    # fmax and fmin ignore the NaN of a missing limit.
    raised_mps = np.fmax(class_top_mps, MIN_TOP_SPEED_PER_LIMIT * limit_mps)
    return np.fmin(raised_mps, MAX_TOP_SPEED_PER_LIMIT * limit_mps + SPEEDING_MARGIN_MPS)
