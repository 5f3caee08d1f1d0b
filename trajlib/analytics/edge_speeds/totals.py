"""The partial aggregate from which a date's paces are estimated: sums for each edge."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajlib.analytics.edge_speeds.drives import (
    MIN_DURATION_S,
    Drives,
    is_drivable,
    measure_gap,
    measure_part_m,
)
from trajlib.analytics.edge_speeds.road_priors import RoadPriors
from trajlib.analytics.edge_speeds.sampling import (
    IRREGULAR,
    PERIODIC,
    GapSamples,
    Sampling,
    count_fixes_before,
    count_steps,
    find_sampling,
)
from trajlib.core.arrays import Ints
from trajlib.core.jit import inlined, kernel
from trajlib.core.readings import speed_at
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE

# The columns of the sums. A gap's time is divided among its edges by the map's paces.
LENGTH_M, DURATION_S = 0, 1
# The gaps' speeds and their squares, weighted by kilometres.
SPEED_SUM, SQ_SPEED_SUM = 2, 3
# The fixes on the edge, and the number that its share of the time would put there.
PERIODIC_FIXES, PERIODIC_EXPECTED = 4, 5
IRREGULAR_FIXES, IRREGULAR_EXPECTED = 6, 7
# For irregular trips: the fixes expected at each trip's mean rate, how many more are expected at
# the rates of the gaps that cross the edge, and the sampling variance of that excess.
MEAN_RATE_FIXES, RATE_EXCESS, RATE_EXCESS_VARIANCE = 8, 9, 10
READING_COUNT, READING_SUM_MPS = 11, 12
COLUMN_COUNT = 13
# The sums are fixed-point integers, so they do not depend on the order of the trips.
FIXED_POINT_SCALE = 1e6
M_PER_KM = 1000.0


class EdgeTotals(NamedTuple):
    """A row of fixed-point `sums` for each driven `edge`."""

    edge: Ints
    sums: Ints

    @classmethod
    def from_drives(cls, drives: Drives, trips: Trips, priors: RoadPriors) -> EdgeTotals:
        """Sum the gaps of `drives`, which are the routes of `trips`."""
        edge, row_of_edge = _index_edges(drives.legs["edge"], len(priors.pace_s_per_m))
        sums = np.zeros((len(edge) + 1, COLUMN_COUNT), np.int64)
        _add_trips(sums, row_of_edge, drives, trips, priors)
        return cls(edge, sums[:-1])

    @classmethod
    def from_parts(cls, parts: Sequence[EdgeTotals], priors: RoadPriors) -> EdgeTotals:
        """Merge the totals of several batches."""
        all_edges = np.concatenate([part.edge for part in parts])
        edge, row_of_edge = _index_edges(all_edges, len(priors.pace_s_per_m))
        sums = np.zeros((len(edge), COLUMN_COUNT), np.int64)
        for part in parts:
            sums[row_of_edge[part.edge]] += part.sums
        return cls(edge, sums)


def _index_edges(edges: Ints, index_count: int) -> tuple[Ints, Ints]:
    """Return the distinct `edges` in order, and each edge's row. NO_EDGE gets a row after them."""
    is_driven = np.zeros(index_count, bool)
    is_driven[edges] = True
    is_driven[NO_EDGE] = True
    return np.flatnonzero(is_driven[:-1]), np.cumsum(is_driven) - 1


@inlined
def _add(row: Ints, column: int, value: float) -> None:
    row[column] += int(FIXED_POINT_SCALE * value)


@kernel
def _add_trips(
    sums: Ints, row_of_edge: Ints, drives: Drives, trips: Trips, priors: RoadPriors
) -> None:
    for trip in range(len(trips.offsets) - 1):
        first, end = trips.offsets[trip], trips.offsets[trip + 1]
        sampling = find_sampling(drives.fixes[first:end])
        for fix in range(first, end - 1):
            gap_s = float(drives.fixes[fix].gap_s)
            if gap_s == 0:
                continue
            # A trip's ends are reported wherever they are, so they are no sample of its time.
            start_weight = 0.5 if fix > first else 0.0
            end_weight = 0.5 if fix + 2 < end else 0.0
            samples = GapSamples(gap_s, count_steps(sampling, gap_s), start_weight, end_weight)
            _add_gap(sums, row_of_edge, drives, priors, fix, sampling, samples)
            if fix > first and not math.isnan(speed_at(trips.readings, fix)):
                row = sums[row_of_edge[drives.legs[drives.fixes[fix].leg].edge]]
                _add(row, READING_COUNT, 1.0)
                _add(row, READING_SUM_MPS, speed_at(trips.readings, fix))


@inlined
def _add_gap(
    sums: Ints,
    row_of_edge: Ints,
    drives: Drives,
    priors: RoadPriors,
    fix: int,
    sampling: Sampling,
    samples: GapSamples,
) -> None:
    gap_s = samples.gap_s
    length_m, map_s, min_s = measure_gap(drives, priors.pace_s_per_m, priors.top_speed_mps, fix)
    if not is_drivable(drives, fix, length_m, min_s):
        return
    time_scale = gap_s / map_s
    mean_mps = length_m / gap_s
    fixes_per_s = (samples.start_weight + samples.end_weight + samples.step_count - 1) / gap_s
    is_inner_gap = samples.start_weight > 0 and samples.end_weight > 0
    elapsed_s = fixes_before = 0.0
    for leg in range(drives.fixes[fix].leg, drives.fixes[fix + 1].leg + 1):
        edge = drives.legs[leg].edge
        row = sums[row_of_edge[edge]]
        part_m = measure_part_m(drives, fix, leg)
        part_s = time_scale * (part_m * priors.pace_s_per_m[edge] + MIN_DURATION_S)
        _add(row, LENGTH_M, part_m)
        _add(row, DURATION_S, part_s)

        # These speeds bound the edge's from above, so take the faster of two divisions of the
        # gap's time: an even one, and the map's.
        speed_mps = min(max(mean_mps, part_m / part_s), priors.top_speed_mps[edge])
        _add(row, SPEED_SUM, part_m / M_PER_KM * speed_mps)
        _add(row, SQ_SPEED_SUM, part_m / M_PER_KM * speed_mps**2)

        elapsed_s += part_s
        fix_count = count_fixes_before(samples, elapsed_s) - fixes_before
        fixes_before += fix_count
        expected_count = part_s * fixes_per_s
        if sampling.mode == PERIODIC:
            _add(row, PERIODIC_FIXES, fix_count)
            _add(row, PERIODIC_EXPECTED, expected_count)
        if sampling.mode == IRREGULAR:
            _add(row, IRREGULAR_FIXES, fix_count)
            _add(row, IRREGULAR_EXPECTED, expected_count)
        if sampling.mode == IRREGULAR and is_inner_gap:
            mean_rate_count = part_s / sampling.interval_s
            _add(row, MEAN_RATE_FIXES, mean_rate_count)
            _add(row, RATE_EXCESS, expected_count - mean_rate_count)
            _add(row, RATE_EXCESS_VARIANCE, (expected_count - mean_rate_count) ** 2)
