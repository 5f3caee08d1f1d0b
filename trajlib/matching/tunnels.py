"""What a map's tunnels mean for a receiver that falls silent."""

import numpy as np

from trajlib.core.arrays import Ints
from trajlib.matching.states import SKY_COST_PER_M
from trajlib.roads import search
from trajlib.roads.network import Network
from trajlib.roads.router import Router, new_router

SILENT_CACHE_BYTES = 8 << 20
CRAWL_MPS = 5.0
FINDING_SKY_S = 90.0  # For the beats on either side, and for the receiver to find itself again.


def longest_silence_s(network: Network) -> float:
    """Give the time of a crawl through the longest tunnel. A longer silence has another cause."""
    tunnels = network.tunnels
    if not len(tunnels):
        return 0.0
    offsets = network.vertices.offsets
    ends = np.array([offsets[tunnels], offsets[tunnels + 1] - 1])
    system = _systems(np.array([network.edges.u[tunnels], network.edges.v[tunnels]]))
    xy = np.stack([network.vertices.x[ends], network.vertices.y[ends]], -1)
    low, high = xy.min(0), xy.max(0)
    np.minimum.at(low, system, low.copy())
    np.maximum.at(high, system, high.copy())
    longest_m = max(np.linalg.norm(high - low, axis=1).max(), network.edges.length_m[tunnels].max())
    return float(longest_m / CRAWL_MPS + FINDING_SKY_S)


def _systems(ends: Ints) -> Ints:
    """Give each edge the first of those that it is joined to. scipy is slow to import in a task."""
    nodes, node = np.unique(ends, return_inverse=True)
    system = np.arange(ends.shape[1])
    while True:
        at_node = np.full(len(nodes), len(system))
        np.minimum.at(at_node, node.ravel(), np.tile(system, 2))
        joined = system[at_node[node].min(0)]
        if (joined == system).all():
            return system
        system = joined


def in_silence(router: Router, tunnels: Ints) -> Router:
    """Price the sky, under which a receiver would have gone on reporting."""
    if not len(tunnels):
        return router
    graph = router.graph
    sky_per_m = np.full(len(graph.twin), SKY_COST_PER_M)
    sky_per_m[tunnels] = 0
    sky_m = sky_per_m * (graph.edge_label & search.LOW_HALF)
    graph = graph._replace(
        cost_per_m=graph.cost_per_m + sky_per_m,
        edge_label=graph.edge_label + (sky_m << search.HALF),
    )
    return new_router(graph, SILENT_CACHE_BYTES)
