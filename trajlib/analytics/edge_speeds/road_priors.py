"""What the map alone says of each edge's speed."""

import functools
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Bools, Floats
from trajlib.recovery.pacing import OFF_MAP_S_PER_M
from trajlib.roads.classes import KMH_PER_MPS, UNKNOWN_CLASS
from trajlib.roads.costs import map_pace_s_per_m
from trajlib.roads.network import Network
from trajlib.roads.top_speeds import compute_top_speeds_mps

# Traffic in free flow reaches this share of a road's top speed: 54 km/h on a residential street,
# and 132 km/h on a motorway with a limit of 120. On Porto's history, 0.5 underestimates the
# fastest tenth of roads by 5%, and 0.6 by 2% or less.
FREE_FLOW_SHARE = 0.6


class RoadPriors(NamedTuple):
    """One value for each edge, then one for legs off the map, which the index NO_EDGE selects."""

    pace_s_per_m: Floats
    top_speed_mps: Floats
    is_tunnel: Bools


@functools.lru_cache(maxsize=2)
def get_road_priors(network: Network) -> RoadPriors:
    """Return the priors of `network`, which are computed once in each process."""
    is_tunnel = np.zeros(len(network) + 1, bool)
    is_tunnel[network.tunnels] = True
    return RoadPriors(
        np.append(map_pace_s_per_m(network), OFF_MAP_S_PER_M).astype(np.float64),
        np.append(compute_top_speeds_mps(network), UNKNOWN_CLASS.top_speed_kmh / KMH_PER_MPS),
        is_tunnel,
    )
