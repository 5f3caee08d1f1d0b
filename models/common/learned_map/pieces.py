"""Cuts each gap's route into pieces for the network, and turns its answers back into places.

Progress along a gap is measured in effort: the usual time, plus a little for each metre. Pieces
are even in effort, so they are short where cars stand, and they are finer at the gap's ends.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import inlined, kernel
from trajlib.core.routes import Places, Routes
from trajlib.core.vertices import NO_EDGE
from trajlib.recovery.pacing import OFF_MAP_S_PER_M
from trajlib_models.common.learned_map.edge_statistics import EdgeStatistics

EFFORT_S_PER_M = 0.04
NEARBY_LEGS = 3
INSET_S = 0.3
MOVE_PRICE = 0.67  # In probability, for each spread that a place is moved.
# What is summed along a route. The last two say where each knot is.
EFFORT, METRES, SECONDS, STANDING, BEND, TRAFFIC, OFF_MAP, LEG, ALONG = range(9)
SUMS = OFF_MAP + 1


class Gaps(NamedTuple):
    """The routes of a batch, and which of their gaps are meant."""

    routes: Routes
    fixes: Places
    band: Ints  # For each fix.
    first_fix: Ints  # For each gap.
    unfolded_edge: Ints  # For each leg: its edge in the router's graph, which has via-way bans.


def cuts(pieces: int) -> Floats:
    """Give the share of the effort at which each piece starts, and 1."""
    even = np.linspace(0, 1, pieces + 1)
    return even - 0.11 * np.sin(2 * np.pi * even)


@inlined
def _add_knot(
    knots: Floats, count: int, leg: int, along_m: float, metres: float, seconds: float
) -> None:
    for column in range(SUMS):
        knots[count, column] = knots[count - 1, column]
    knots[count, EFFORT] += seconds + EFFORT_S_PER_M * metres + 1e-6
    knots[count, METRES] += metres
    knots[count, SECONDS] += seconds
    knots[count, LEG] = leg
    knots[count, ALONG] = along_m


@inlined
def _trace(statistics: EdgeStatistics, gaps: Gaps, fix: int, knots: Floats) -> int:
    """Write the running sums at the end of each cell of a gap's route; return how many."""
    legs = gaps.routes.legs
    places = gaps.fixes
    count = 1
    knots[0, :] = 0.0
    for i in range(places.leg[fix], places.leg[fix + 1] + 1):
        from_m = places.along_m[fix] if i == places.leg[fix] else legs[i].from_m
        to_m = places.along_m[fix + 1] if i == places.leg[fix + 1] else legs[i].to_m
        edge = legs[i].edge
        _add_knot(knots, count, i, from_m, 0.0, 0.0)
        count += 1
        if edge == NO_EDGE:
            _add_knot(knots, count, i, to_m, to_m - from_m, (to_m - from_m) * OFF_MAP_S_PER_M)
            knots[count, OFF_MAP] += to_m - from_m
            count += 1
            continue
        if i > places.leg[fix] and legs[i - 1].edge != NO_EDGE:
            knots[count - 1, BEND] += 1 - math.cos(
                statistics.heading[edge, 0] - statistics.heading[legs[i - 1].edge, 1]
            )
        first = statistics.cell_offsets[edge]
        cells = statistics.cell_offsets[edge + 1] - statistics.cell_offsets[edge]
        cell_m = max(statistics.length_m[edge], 1e-6) / cells
        factor = statistics.band_factor[gaps.band[fix], edge]
        for cell in range(min(int(from_m / cell_m), cells - 1), cells):
            end_m = to_m if cell == cells - 1 else min(max((cell + 1) * cell_m, from_m), to_m)
            seconds = factor * statistics.cell_s[first + cell] * (end_m - from_m) / cell_m
            _add_knot(knots, count, i, end_m, end_m - from_m, seconds)
            knots[count, STANDING] += seconds * statistics.cell_standing[first + cell]
            knots[count, TRAFFIC] += (end_m - from_m) * statistics.log_passes[edge]
            count = count + 1
            from_m = end_m
            if end_m >= to_m:
                break
    return count


@kernel
def _room_for_knots(statistics: EdgeStatistics, gaps: Gaps) -> Floats:
    most = 0
    for fix in gaps.first_fix:
        count = 1
        for leg in gaps.routes.legs[gaps.fixes.leg[fix] : gaps.fixes.leg[fix + 1] + 1]:
            count += (
                2
                if leg.edge == NO_EDGE
                else 1 + statistics.cell_offsets[leg.edge + 1] - statistics.cell_offsets[leg.edge]
            )
        most = max(most, count)
    return np.empty((most, ALONG + 1))


@inlined
def _seek(knots: Floats, count: int, knot: int, effort: float) -> tuple[int, float]:
    """Move on to the knot that ends the stretch holding an effort; also give the share of it."""
    while knot < count - 1 and knots[knot, EFFORT] < effort:
        knot += 1
    share = (effort - knots[knot - 1, EFFORT]) / (knots[knot, EFFORT] - knots[knot - 1, EFFORT])
    return knot, min(max(share, 0.0), 1.0)


@kernel
def measure(statistics: EdgeStatistics, gaps: Gaps, shares: Floats) -> tuple[Floats, Ints]:
    """Give each piece's sums, and the embedding of the edge at its middle."""
    knots = _room_for_knots(statistics, gaps)
    pieces = len(shares) - 1
    sums = np.zeros((len(gaps.first_fix), pieces, SUMS), np.float32)
    embedding = np.zeros((len(sums), pieces), np.int64)
    so_far = np.empty(SUMS)
    for gap, fix in enumerate(gaps.first_fix):
        count = _trace(statistics, gaps, fix, knots)
        knot = 1
        total = knots[count - 1, EFFORT]
        so_far[:] = 0.0
        for piece in range(pieces):
            knot, _ = _seek(knots, count, knot, total * (shares[piece] + shares[piece + 1]) / 2)
            edge = gaps.routes.legs[int(knots[knot, LEG])].edge
            embedding[gap, piece] = statistics.embedding[edge] if edge != NO_EDGE else 0
            knot, share = _seek(knots, count, knot, total * shares[piece + 1])
            for column in range(SUMS):
                value = knots[knot - 1, column] + share * (
                    knots[knot, column] - knots[knot - 1, column]
                )
                sums[gap, piece, column] = max(value - so_far[column], 0.0)
                so_far[column] = value
    return sums, embedding


@inlined
def _on_likeliest_leg(starts: Floats, median: float, spread: float) -> float:
    """Give the effort nearest the median on the leg whose probability best pays for the move."""
    own = min(max(int(np.searchsorted(starts, median)) - 1, 0), len(starts) - 2)
    first, end = max(own - NEARBY_LEGS, 0), min(own + NEARBY_LEGS + 1, len(starts) - 1)
    best = median
    best_worth = -math.inf
    below = 1 / (1 + math.exp((median - starts[first]) / spread)) if first else 0.0
    for leg in range(first, end):
        is_last = leg == len(starts) - 2
        up_to = 1.0 if is_last else 1 / (1 + math.exp((median - starts[leg + 1]) / spread))
        inset = min(INSET_S, (starts[leg + 1] - starts[leg]) / 2)
        effort = (
            median if leg == own else min(max(median, starts[leg] + inset), starts[leg + 1] - inset)
        )
        worth = up_to - below - MOVE_PRICE * abs(effort - median) / spread
        if worth > best_worth:
            best = effort
            best_worth = worth
        below = up_to
    return best


@kernel
def places_at(
    statistics: EdgeStatistics, gaps: Gaps, offsets: Ints, shares: Floats, spread: Floats
) -> Places:
    """Find where shares of the effort are reached; `offsets` says which are each gap's.

    A place that is uncertain by `spread` moves onto a likelier edge close by.
    """
    knots = _room_for_knots(statistics, gaps)
    starts = np.empty(len(knots) + 1)
    places = Places(np.empty(len(shares), np.int64), np.empty(len(shares)))
    for gap, fix in enumerate(gaps.first_fix):
        count = _trace(statistics, gaps, fix, knots)
        knot = 1
        effort = 0.0
        legs = gaps.fixes.leg[fix + 1] - gaps.fixes.leg[fix] + 1
        for k in range(count - 1, 0, -1):
            starts[int(knots[k, LEG]) - gaps.fixes.leg[fix]] = knots[k, EFFORT]
        starts[legs] = knots[count - 1, EFFORT]
        for i in range(offsets[gap], offsets[gap + 1]):
            total = knots[count - 1, EFFORT]
            wanted = shares[i] * total
            if spread[i] > 0:
                wanted = _on_likeliest_leg(starts[: legs + 1], wanted, spread[i] * total + 1e-6)
            effort = max(effort, wanted)
            knot, share = _seek(knots, count, knot, effort)
            to_m = knots[knot, ALONG]
            from_m = (
                knots[knot - 1, ALONG]
                if knot > 1 and knots[knot - 1, LEG] == knots[knot, LEG]
                else to_m
            )
            places.leg[i] = int(knots[knot, LEG])
            places.along_m[i] = min(from_m + share * (to_m - from_m), to_m)
    return places


@kernel
def usual_seconds(statistics: EdgeStatistics, gaps: Gaps) -> Floats:
    """Give the usual time for each gap's route."""
    knots = _room_for_knots(statistics, gaps)
    seconds = np.empty(len(gaps.first_fix))
    for gap, fix in enumerate(gaps.first_fix):
        seconds[gap] = knots[_trace(statistics, gaps, fix, knots) - 1, SECONDS]
    return seconds
