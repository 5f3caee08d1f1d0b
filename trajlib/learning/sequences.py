"""The metrics that compare two sequences or two places on the road, one trip or pair at a time."""

import math

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import inlined, int64, kernel
from trajlib.roads import search as searching
from trajlib.roads.search import LOW_HALF, Graph, Search

# Warping further than this many points gains nothing, and would make long trips quadratic.
WARPING_BAND = 1000
NETWORK_CAP_M = 4000.0


@kernel
def _without_repeats(edges: Ints) -> Ints:
    is_new = np.ones(len(edges), np.bool_)
    is_new[1:] = edges[1:] != edges[:-1]
    return edges[is_new]


@kernel
def recall_and_precision(offsets: Ints, true_edge: Ints, found_edge: Ints) -> tuple[Floats, Floats]:
    """Merge repeats, then divide the longest common subsequence by each side's length."""
    recall, precision = np.full((2, len(offsets) - 1), np.nan)
    for trip in range(len(recall)):
        true = _without_repeats(true_edge[offsets[trip] : offsets[trip + 1]])
        found = _without_repeats(found_edge[offsets[trip] : offsets[trip + 1]])
        longest = np.zeros(len(found) + 1, np.int64)
        for edge in true:
            diagonal = 0
            for j in range(len(found)):
                best = diagonal + 1 if edge == found[j] else max(longest[j], longest[j + 1])
                diagonal = longest[j + 1]
                longest[j + 1] = best
        if len(true):
            recall[trip], precision[trip] = longest[-1] / len(true), longest[-1] / len(found)
    return recall, precision


@kernel
def warped_distances_m(
    offsets: Ints, true_lon: Floats, true_lat: Floats, lon: Floats, lat: Floats
) -> Floats:
    """Give each trip's dynamic time warping distance over its number of points."""
    metres = np.full(len(offsets) - 1, np.nan)
    for trip, first in enumerate(offsets[:-1]):
        count = offsets[trip + 1] - first
        total = np.full(count + 1, math.inf)
        for i in range(count):
            east_m, north_m = geo.metres_per_degree(true_lat[first + i])
            low = max(i - WARPING_BAND, 0)
            diagonal = total[low] if i else 0.0
            total[low] = math.inf
            for j in range(low, min(i + WARPING_BAND, count)):
                x = geo.wrap_degrees(lon[first + j] - true_lon[first + i]) * east_m
                y = (lat[first + j] - true_lat[first + i]) * north_m
                best = math.sqrt(x * x + y * y) + min(diagonal, total[j], total[j + 1])
                diagonal = total[j + 1]
                total[j + 1] = best
        if count:
            metres[trip] = total[count] / count
    return metres


@kernel
def driving_distances_m(
    graph: Graph, search: Search, edge_a: Ints, a_m: Floats, edge_b: Ints, b_m: Floats
) -> Floats:
    """Give the shorter drive between two places, up to the cap, on a graph whose cost is length."""
    metres = np.empty(len(edge_a))
    for i in range(len(metres)):
        a, b = int64(edge_a[i]), int64(edge_b[i])
        if a == b:
            metres[i] = min(abs(a_m[i] - b_m[i]), NETWORK_CAP_M)
        else:
            metres[i] = _drive_m(graph, search, a, a_m[i], b, b_m[i], NETWORK_CAP_M)
            metres[i] = _drive_m(graph, search, b, b_m[i], a, a_m[i], metres[i])
    return metres


@inlined
def _drive_m(
    graph: Graph, search: Search, a: int, a_m: float, b: int, b_m: float, cap_m: float
) -> float:
    ends_m = graph.length_m[a] - a_m + b_m
    if ends_m >= cap_m or not searching.reach(graph, search, a, b, int(cap_m - ends_m) + 1):
        return cap_m
    return float(min(ends_m + (search.label[b] & LOW_HALF), cap_m))
