"""Finds the gaps between roads at which many trips' routes break.

A sparse trip leaves the map far before such a gap and joins it far after, often with no fix in
between. Each break therefore votes for the shortest new link that would have mended it.
"""

import math
from collections.abc import Iterator

import numpy as np

from trajlib.core.arrays import Ints, Records
from trajlib.core.jit import int64, kernel
from trajlib.core.vertices import NO_EDGE
from trajlib.fleet.map_issues.issue import LEAST_TRIPS, Issue, groups, is_borne_out
from trajlib.fleet.map_issues.missing_roads import traffic_near
from trajlib.fleet.map_issues.sightings import HALF_KEY, cells_of
from trajlib.roads import search as searching
from trajlib.roads.alternatives import Searches
from trajlib.roads.costs import Costs
from trajlib.roads.network import Network
from trajlib.roads.search import HALF, TOUCHED, Graph, Search

NEW_ROAD_RELUCTANCE = 3.0
SHUT_RELUCTANCE = 1000.0
# How much longer than the straight line a mended route may be.
WINDING_SHARE = 0.4
WINDING_M = 200.0
LONGEST_BREAK_M = 4000.0
MOST_SEARCHES = 5000  # The commonest breaks of a large night are enough to place its gaps.
LEAST_TRAFFIC_SHARE = 0.1
SAME_GAP_M = 60.0


def missing_links(network: Network, breaks: Records, traffic: Records) -> Iterator[Issue]:
    """Give the links with enough votes. Those for one gap are counted together."""
    if len(breaks) < LEAST_TRIPS:
        return
    keys, which, counts = np.unique(breaks["key"], return_inverse=True, return_counts=True)
    searched = np.argsort(-counts, kind="stable")[:MOST_SEARCHES]
    ends = np.full((len(keys), 2), NO_EDGE)
    ends[searched] = _mending_links(_by_length(network), *np.divmod(keys[searched], 1 << HALF_KEY))
    # A link runs from the start of one edge to the end of another.
    vertex = network.vertices.offsets[ends.clip(0) + np.array([0, 1])] - np.array([0, 1])
    is_link = (ends[:, 0] != NO_EDGE) & (network.edges.u[ends[:, 0]] != network.edges.v[ends[:, 1]])
    ends_m = network.vertices.x[vertex] + 1j * network.vertices.y[vertex]
    links, link = np.unique(ends_m, axis=0, return_inverse=True)
    votes = np.bincount(link, counts * is_link)
    gap = np.full(len(links), -1)
    for best in np.argsort(-votes, kind="stable")[: np.count_nonzero(votes)]:
        if gap[best] < 0:
            gap[(gap < 0) & (np.abs(links - links[best]).max(1) <= SAME_GAP_M)] = best
    gap_of_key = np.where(is_link, gap[link], -1)
    for best, rows in zip(
        np.unique(gap_of_key[is_link]), groups(breaks, gap_of_key[which]), strict=True
    ):
        own = vertex[np.argmax(link == best)]
        lon, lat = network.vertices.lon[own], network.vertices.lat[own]
        passing = traffic_near(traffic, cells_of(network, lon, lat)).min()
        if is_borne_out(rows) and len(rows) >= LEAST_TRAFFIC_SHARE * passing:
            yield Issue("missing_road", np.c_[lon, lat], rows)


def _by_length(network: Network) -> Searches:
    per_m = np.where(network.is_wrong_way, SHUT_RELUCTANCE, 1.0)
    graph = searching.build_graph(network, Costs(per_m, np.zeros(len(network.turns.onto))))
    backward = searching.reverse(graph, network)
    return Searches(graph, searching.new_search(graph), backward, searching.new_search(graph))


@kernel
def _mending_links(searches: Searches, left: Ints, joined: Ints) -> Ints:
    """Give for each break the edge whose start its link leaves, and that whose end it reaches."""
    ends = np.full((len(left), 2), NO_EDGE)
    forward, backward = searches.forward, searches.backward
    for i in range(len(left)):
        goal = searching.start_of(forward, joined[i])
        origin = searching.start_of(backward, left[i])
        straight_m = math.hypot(goal.x - origin.x, goal.y - origin.y)
        if straight_m > LONGEST_BREAK_M:
            continue
        limit_m = int(straight_m * (1 + WINDING_SHARE) + WINDING_M)
        out = _within(forward, searches.out, left[i], goal, limit_m)
        back = _within(backward, searches.back, joined[i], origin, limit_m)
        least_m = math.inf
        for a in out:
            for b in back:
                link_m = math.sqrt(
                    (forward.start_x[a] - backward.start_x[b]) ** 2
                    + (forward.start_y[a] - backward.start_y[b]) ** 2
                )
                driven_m = (searches.out.label[a] >> HALF) + (searches.back.label[b] >> HALF)
                if (
                    driven_m + link_m <= limit_m
                    and driven_m + NEW_ROAD_RELUCTANCE * link_m < least_m
                ):
                    least_m = driven_m + NEW_ROAD_RELUCTANCE * link_m
                    ends[i, 0] = a
                    ends[i, 1] = b
    return ends


@kernel
def _within(graph: Graph, search: Search, source: int, goal: searching.Goal, limit_m: int) -> Ints:
    """List the edges that can be reached on a way to the goal of at most `limit_m`."""
    searching.restart(search)
    searching.seed(graph, search, goal, source, 0, 0)
    searching.expand(graph, search, goal, limit_m, int64(0), int64(0))
    touched = search.touched[: search.counts[TOUCHED]]
    return np.array(
        [
            edge
            for edge in touched
            if (search.label[edge] >> HALF) + searching.estimate_m(graph, goal, edge) <= limit_m
        ]
    )
