"""Lists the edges that each slot may be on, with what the router and the history say of them.

A fix's are the edges near it. Any other slot's are the likeliest of its gap's corridor.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, int64, kernel
from trajlib.core.vertices import NO_EDGE
from trajlib.recovery.interface import Queries
from trajlib.roads.grid import FOOT, nearest_feet
from trajlib.roads.network import Grid
from trajlib_models.common.learned_map.pieces import EFFORT_S_PER_M, Gaps
from trajlib_models.grftrajrec import corridor
from trajlib_models.grftrajrec.corridor import (
    AFTER,
    BEFORE,
    METRES,
    OWN,
    SECONDS,
    STANDING,
    CorridorSearch,
)

MASK_SCALE_M = 15.0
MASK_FLOOR = 1e-3
NEAR_M = 30.0
FAR_LOGIT = 9.0
# The facts. The first three are the prior: the logits of the shares of the gap's usual time at
# which the edge is entered and left, and the logarithm of its flow or of a fix's constraint mask.
ENTER = 0
LEAVE = 1
LOG_WEIGHT = 2
TRAFFIC = 3
IS_LINK = 4
OF_GAP = 5
OF_FIX = 20
FACTS = 26


class Candidates(NamedTuple):
    """By slot, then by candidate. An unused one has NO_EDGE."""

    edge: Ints
    span: Floats  # The fractions of the edge between which the car may be.
    facts: Floats


@kernel
def list_candidates(
    corridors: CorridorSearch,
    grid: Grid,
    opposite: Ints,
    map_edges: int,
    gaps: Gaps,
    fix_xy: Floats,
    slots: Queries,
    most: int,
    in_gaps: bool,
) -> Candidates:
    """Give up to `most` for each fix's slot and, if `in_gaps`, for the others."""
    count = len(slots.fix)
    feet = np.empty(most // 2, FOOT)
    statistics = corridors.statistics
    found = Candidates(
        np.full((count, most), NO_EDGE, np.int64),
        np.zeros((count, most, 2), np.float32),
        np.zeros((count, most, FACTS), np.float32),
    )
    first_slots = np.searchsorted(slots.fix, np.arange(len(fix_xy) + 1))
    for fix in range(len(fix_xy)):
        slot = first_slots[fix]
        end = first_slots[fix + 1]
        near = nearest_feet(grid, float(fix_xy[fix, 0]), float(fix_xy[fix, 1]), NEAR_M, feet)
        _near_fix(corridors, opposite, gaps, fix, feet[:near], found, slot)
        if in_gaps and end > slot + 1:
            elapsed_s = (slots.time_us[end] - slots.time_us[slot]) / US_PER_S
            stops = corridor.find_stops(corridors, gaps, fix, elapsed_s)
            _in_gap(stops, statistics.length_m, elapsed_s, found, slot, end - slot)
    for slot in range(count):
        for i, edge in enumerate(found.edge[slot]):
            if edge != NO_EDGE:
                found.facts[slot, i, TRAFFIC] = statistics.log_passes[edge] / 3 - 2
                found.facts[slot, i, IS_LINK] = edge >= map_edges
    return found


@inlined
def _near_fix(
    corridors: CorridorSearch,
    opposite: Ints,
    gaps: Gaps,
    fix: int,
    feet: Records,
    found: Candidates,
    slot: int,
) -> None:
    graph = corridors.searches.forward
    legs = gaps.routes.legs
    leg = gaps.fixes.leg[fix]
    count = 0
    for foot in feet:
        for is_twin in range(2):
            edge = int64(graph.twin[foot.edge]) if is_twin else foot.edge
            if edge == NO_EDGE and opposite[foot.edge] == legs[leg].edge:
                edge = int64(legs[leg].edge)  # The wrong way is an option if the matcher took it.
            if edge == NO_EDGE or edge in found.edge[slot, :count]:
                continue
            length_m = max(graph.length_m[edge], 1e-9)
            fact = found.facts[slot, count]
            along_m = min(max(length_m - foot.along_m if is_twin else foot.along_m, 0.0), length_m)
            found.edge[slot, count] = edge
            found.span[slot, count] = along_m / length_m
            fact[ENTER] = -FAR_LOGIT
            fact[LEAVE] = FAR_LOGIT
            fact[LOG_WEIGHT] = max(-((foot.distance_m / MASK_SCALE_M) ** 2), math.log(MASK_FLOOR))
            fact[OF_FIX], fact[OF_FIX + 1] = 1.0, 2.0 * (edge == legs[leg].edge)
            # A route's first leg starts at 0 m, which keeps this within the fix's own trip.
            is_before = legs[leg].route_m > 0 and legs[leg - 1].edge == edge
            is_after = (
                leg + 1 < len(legs) and legs[leg + 1].route_m > 0 and legs[leg + 1].edge == edge
            )
            fact[OF_FIX + 2] = 2.0 * (is_before or is_after)
            fact[OF_FIX + 3] = math.log1p(foot.distance_m - feet[0].distance_m)
            fact[OF_FIX + 4] = 2 * math.exp(-along_m / 8)
            fact[OF_FIX + 5] = 2 * math.exp((along_m - length_m) / 8)
            count += 1


@inlined
def _logit(share: float) -> float:
    return min(max(math.log((share + 1e-9) / (1 - share + 1e-9)), -FAR_LOGIT), FAR_LOGIT)


@inlined
def _shares(stop: Floats, seconds: float, standing: float, metres: float) -> tuple[float, float]:
    """Give the shares of a blend of the clocks at which a stop is entered and left."""
    before = (
        seconds * stop[BEFORE] + standing * stop[BEFORE + STANDING] + metres * stop[BEFORE + METRES]
    )
    own = seconds * stop[OWN] + standing * stop[OWN + STANDING] + metres * stop[OWN + METRES] + 1e-3
    after = (
        seconds * stop[AFTER] + standing * stop[AFTER + STANDING] + metres * stop[AFTER + METRES]
    )
    return before / (before + own + after), (before + own) / (before + own + after)


@kernel
def _in_gap(
    stops: Floats, length_m: Floats, elapsed_s: float, found: Candidates, first: int, steps: int
) -> None:
    stops = stops[stops[:, corridor.EDGE] != NO_EDGE]
    most = found.edge.shape[1]
    enter, leave, bulk = np.empty((3, len(stops)))
    for i, stop in enumerate(stops):
        enter[i], leave[i] = _shares(stop, 1.0, 0.0, EFFORT_S_PER_M)
        bulk[i] = (stop[corridor.FLOW] + 1e-3) * (leave[i] - enter[i] + 1 / elapsed_s)
    described = np.empty((len(stops), OF_FIX), np.float32)
    is_described = np.zeros(len(stops), np.bool_)
    best = np.empty(most + 1, np.int64)
    priors = np.empty(most + 1)
    for step in range(1, steps):
        when = step / steps
        slot = first + step
        count = 0
        sq_spread = when * (1 - when) * 20 / (elapsed_s + 100)
        for i in range(len(stops)):
            prior = bulk[i] / (1 + max(enter[i] - when, when - leave[i], 0.0) ** 2 / sq_spread) ** 2
            rank = count
            while rank and priors[rank - 1] < prior:
                best[rank], priors[rank], rank = best[rank - 1], priors[rank - 1], rank - 1
            best[rank], priors[rank], count = i, prior, min(count + 1, most)
        timing = _logit(when), when, math.log(when * elapsed_s), math.log((1 - when) * elapsed_s)
        for rank in range(count):
            i = best[rank]
            edge = int64(stops[best[rank], corridor.EDGE])
            if not is_described[i]:
                _describe(stops[i], enter[i], leave[i], elapsed_s, steps, described[i])
                is_described[i] = True
            found.edge[slot, rank] = edge
            for side in range(2):
                found.span[slot, rank, side] = stops[i, corridor.FROM_M + side] / max(
                    length_m[edge], 1e-9
                )
            _against_time(described[i], timing, found.facts[slot, rank])


@inlined
def _describe(
    stop: Floats, enter: float, leave: float, elapsed_s: float, steps: int, fact: Floats
) -> None:
    """Write what holds of a stop for all its gap's slots."""
    fact[ENTER], fact[LEAVE] = _logit(enter), _logit(leave)
    fact[LOG_WEIGHT] = math.log(stop[corridor.FLOW] + 1e-3)
    i = OF_GAP
    fact[i], fact[i + 1] = fact[ENTER], fact[LEAVE]
    fact[i + 2], fact[i + 3] = _shares(stop, 0.02, 1.0, 0.0)
    fact[i + 4], fact[i + 5] = _shares(stop, 0.0, 0.0, 1.0)
    fact[i + 6] = math.log((stop[BEFORE + METRES] + 20) / 8)
    fact[i + 7] = math.log((stop[AFTER + METRES] + 20) / 8)
    fact[i + 8] = math.log((leave - enter) * steps + 0.02) / 2
    fact[i + 9] = math.log(stop[OWN + STANDING] + 0.1) / 2
    fact[i + 10] = math.log(stop[OWN + METRES] + 3) - 3.5
    fact[i + 11] = min(stop[corridor.EXTRA], 6.0) / 2
    usual_s = stop[BEFORE + SECONDS] + stop[OWN + SECONDS] + stop[AFTER + SECONDS]
    fact[i + 12] = 2 * math.log((elapsed_s + 5) / (usual_s + 5))
    fact[i + 13], fact[i + 14] = enter == 0, stop[AFTER + METRES] == 0


@inlined
def _against_time(described: Floats, timing: tuple[float, ...], fact: Floats) -> None:
    """Copy a stop's facts, with those that are times or distances set against the slot's time."""
    for i in range(OF_FIX):
        fact[i] = described[i]
    logit, when, log_since, log_until = timing
    for i in range(OF_GAP, OF_GAP + 2):
        fact[i] = min(max(fact[i] - logit, -3.0), 3.0)
    for i in range(OF_GAP + 2, OF_GAP + 6):
        fact[i] = 4 * (fact[i] - when)
    fact[OF_GAP + 6] -= log_since
    fact[OF_GAP + 7] -= log_until
