"""Road candidate probabilities: how much each edge is surrounded by a trip's fixes.

An edge counts once for each fix within reach of it, and a trip's counts are scaled to sum to 1.
A fix reaches half as far as the longer of its two hops, as in GRFTrajRec's released code.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core import geo, ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import borrowing, kernel
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.roads.grid import CELL_M, RING_M, SEGMENT_BITS, SEGMENT_MASK, entries_at
from trajlib.roads.network import Grid, Network

# A standing car must still reach its own street, and a long gap must not list half the city.
MIN_REACH_M = 25.0
MAX_REACH_M = 1000.0
# The index is asked on a lattice this many cells apart, from which no point is further than so.
STRIDE = 2
LATTICE_REACH_M = STRIDE * CELL_M / math.sqrt(2)


class Candidates(NamedTuple):
    """For each trip, edges in rising order of index, and their probabilities."""

    offsets: Ints
    edge: Ints
    probability: Floats

    @classmethod
    def none(cls, trips: int) -> Candidates:
        """Give so many trips no candidates."""
        return cls(np.zeros(trips + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    def take(self, rows: Ints) -> Candidates:
        """Select trips."""
        offsets, items = ragged.take_rows(self.offsets, rows)
        return Candidates(offsets, self.edge[items], self.probability[items])


def reach_m(trips: Trips) -> Floats:
    """Give each fix's radius."""
    hop_m = trips.hops_m()
    return np.clip(np.maximum(hop_m, np.roll(hop_m, -1)) / 2, MIN_REACH_M, MAX_REACH_M)


def candidate_probabilities(network: Network, trips: Trips) -> Candidates:
    """Compute each trip's RCP. A trip that is wholly off the map has no candidates."""
    x, y = geo.project(network.origin, trips.lon, trips.lat)
    return _count(network.grid, network.edges.twin, trips.offsets, x, y, reach_m(trips))


@kernel
def _count(
    grid: Grid, twin: Ints, trips: Ints, x: Floats, y: Floats, radius_m: Floats
) -> Candidates:
    counts = np.zeros(len(twin), np.int32)
    last_fix = np.full(len(twin), -1)
    found, offsets = np.empty(len(twin), np.int32), np.zeros(len(trips), np.int64)
    edge, probability = np.empty(0, np.int32), np.empty(0, np.float32)
    for trip in range(len(trips) - 1):
        size = 0
        for fix in range(trips[trip], trips[trip + 1]):
            size = _count_fix(
                grid, twin, fix, x[fix], y[fix], radius_m[fix], counts, last_fix, found, size
            )
        start = offsets[trip]
        offsets[trip + 1] = start + size
        if start + size > len(edge):
            edge = np.concatenate((edge, np.empty(start + size, np.int32)))
            probability = np.concatenate((probability, np.empty(start + size, np.float32)))
        found[:size].sort()
        total = counts[found[:size]].sum()
        for i in range(size):
            edge[start + i], probability[start + i] = found[i], counts[found[i]] / total
            counts[found[i]] = 0
    return Candidates(offsets, edge[: offsets[-1]], probability[: offsets[-1]])


@borrowing
def _count_fix(
    grid: Grid,
    twin: Ints,
    fix: int,
    x: float,
    y: float,
    radius_m: float,
    counts: Ints,
    last_fix: Ints,
    found: Ints,
    size: int,
) -> int:
    steps = math.ceil((radius_m + CELL_M) / (STRIDE * CELL_M))
    for row in range(-steps, steps + 1):
        for column in range(-steps, steps + 1):
            dx, dy = column * STRIDE * CELL_M, row * STRIDE * CELL_M
            if dx * dx + dy * dy > (radius_m + LATTICE_REACH_M) ** 2:
                continue
            first, end = entries_at(grid, x + dx, y + dy)
            for entry in grid.entries[first:end]:
                if (entry >> SEGMENT_BITS) * RING_M > LATTICE_REACH_M:
                    break
                s = grid.segments[entry & SEGMENT_MASK]
                if (
                    last_fix[s.edge] != fix
                    and geo.foot_on_segment(x - s.x, y - s.y, s.dx, s.dy)[1] <= radius_m**2
                ):
                    last_fix[s.edge] = fix
                    for edge in (s.edge, twin[s.edge]):
                        if edge != NO_EDGE:
                            if counts[edge] == 0:
                                found[size] = edge
                                size += 1
                            counts[edge] += 1
    return size
