"""The Viterbi search over one trip's fixes.

Every fix may also be off the map, so a trip always has an answer: it leaves the road where that
is likelier than a detour, and joins it again where it can.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.config.kernel_settings import Tuning
from trajlib.core import geo
from trajlib.core.arrays import Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import borrowing, inlined
from trajlib.core.readings import heading_at, noise_at
from trajlib.core.trips import MAX_GAP_US
from trajlib.core.vertices import NO_EDGE
from trajlib.matching.candidates import list_candidates
from trajlib.matching.noise import error_memory, first_noise, updated_noise
from trajlib.matching.scoring import (
    Pace,
    any_pace,
    border_nats,
    describe_hop,
    describe_steady_hop,
    pace_cost,
    search_width,
)
from trajlib.matching.slowness import blend_by_slowness, compute_slowness
from trajlib.matching.states import JUMP, Fixes, Roads, apart_m, apart_s
from trajlib.matching.steady_speed import weigh_steady_hypothesis
from trajlib.matching.timing import expected_pace, is_silence, mean_gap_s
from trajlib.matching.transitions import Step, relax

# Off the map any heading is as likely as another, which is this share of its worst cost.
AIMLESS_SHARE = 0.4
# The hypotheses for a gap: a direct route, a route driven at a steady speed, and a bad last fix.
HYPOTHESIS_COUNT = 3
DIRECT, STEADY, SKIP = range(HYPOTHESIS_COUNT)


class Layer(NamedTuple):
    """One fix's states: those on the road in order of likelihood, then the one off the map."""

    fix: int
    first: int
    off_map: int
    left_us: int  # The time of the last fix that was still at this one's spot.


class Arrival(NamedTuple):
    """What is known of a fix, and of the gap that it ends."""

    fix: int
    trip_end: int
    usual_sigma_m: float
    memory: float  # The share of its error that the last fix's holds too.
    clock_share: float  # Of the gap's time, what counts towards the model's scales.
    pace: Pace
    is_silent: bool
    beam_nats: float


@borrowing
def decode(
    roads: Roads, tuning: Tuning, fixes: Fixes, first: int, end: int, states: Records
) -> int:
    """Fill `states` for the fixes from `first` to `end`; return the last of the best chain."""
    noise = first_noise(tuning)
    last = older = Layer(-1, 0, -1, 0)
    for fix in range(first, end):
        if last.fix >= 0 and _adds_nothing(tuning, fixes, last.fix, fix, end, noise.sigma_m):
            last = Layer(last.fix, last.first, last.off_map, fixes.time_us[fix])
            continue
        start = last.off_map + 1
        slowness = 0.0
        clock_share = 1.0
        memory = 0.0
        if last.fix >= 0:
            slowness = compute_slowness(tuning, fixes, last.fix, fix, first, end)
            clock_share = blend_by_slowness(slowness, tuning.slow_clock_share)
            memory = error_memory(tuning, clock_share * apart_s(fixes, last.fix, fix))
        sigma_m = noise_at(fixes.readings, fix, noise.sigma_m)
        gap_s = mean_gap_s(fixes, fix, first, end)
        beam_nats = tuning.beam_nats * search_width(tuning, gap_s)
        beam_nats *= blend_by_slowness(slowness, tuning.slow_beam_ratio)
        count = list_candidates(
            roads, tuning, fixes, fix, sigma_m, 1 - memory, gap_s, states[start:]
        )
        pace = expected_pace(tuning, fixes, last.fix, fix, first, end)
        new = states[start : start + count + 1]
        _enter_by_jumping(roads, tuning, fixes, states, last, fix, pace, slowness, new)
        if count:
            is_silent = is_silence(fixes, fix, first, end, roads.longest_silence_s)
            arrival = Arrival(
                fix, end, noise.sigma_m, memory, clock_share, pace, is_silent, beam_nats
            )
            # First, since the steady hypothesis overwrites `roads.feet`.
            noise = updated_noise(tuning, noise, sigma_m, roads.feet[0].distance_m)
            _enter_by_driving(roads, tuning, fixes, states, older, last, arrival, new[:count])
        kept = _keep_beam(beam_nats, states[start:], count)
        older = last
        last = Layer(fix, start, start + kept, fixes.time_us[fix])
    return _best_ending(tuning, states, last)


@inlined
def _enter_by_driving(
    roads: Roads,
    tuning: Tuning,
    fixes: Fixes,
    states: Records,
    older: Layer,
    last: Layer,
    arrival: Arrival,
    targets: Records,
) -> None:
    """Improve the road states with routes from the last fix, or from the one before it."""
    fix = arrival.fix
    sigma_m = noise_at(fixes.readings, fix, arrival.usual_sigma_m)
    # One loop over the hypotheses, so that `relax` is compiled into the kernel once.
    for hypothesis in range(HYPOTHESIS_COUNT):
        is_skip = hypothesis == SKIP
        if is_skip and not _may_skip(tuning, fixes, states, older, last, fix, targets):
            break
        layer = older if is_skip else last
        elapsed_us = fixes.time_us[fix] - layer.left_us
        if layer.first >= layer.off_map or elapsed_us > MAX_GAP_US:
            continue
        elapsed_s = elapsed_us / US_PER_S
        if hypothesis == STEADY:
            prior_cost, speed_mps = weigh_steady_hypothesis(
                roads, tuning, fixes, states, last.first, fix, arrival.trip_end, targets
            )
            if prior_cost == math.inf:
                continue
            cost_per_m = roads.router.graph.cost_per_m
            road_cost_per_m = min(cost_per_m[states[last.first].edge], cost_per_m[targets[0].edge])
            hop = describe_steady_hop(tuning, elapsed_s, speed_mps, np.float64(road_cost_per_m))
        else:
            prior_cost = is_skip * tuning.skip_nats
            pace = any_pace() if is_skip else arrival.pace
            straight_m = apart_m(fixes, layer.fix, fix)
            hop = describe_hop(tuning, straight_m, elapsed_s, arrival.clock_share, pace)
        worse_sigma_m = max(sigma_m, noise_at(fixes.readings, layer.fix, arrival.usual_sigma_m))
        step = Step(
            hop=hop,
            x=float(fixes.x[fix]),
            y=float(fixes.y[fix]),
            noise_m=sigma_m,
            extra_nats=prior_cost,
            beam_nats=arrival.beam_nats,
            nats_per_drift_m=arrival.memory / (tuning.drift_sigmas * worse_sigma_m),
            is_silent=arrival.is_silent,
        )
        relax(roads, tuning, step, states, layer.first, layer.off_map, targets)


@inlined
def _best_ending(tuning: Tuning, states: Records, last: Layer) -> int:
    """Pick the last state. A trip that ends at a junction should not list the edge after it."""
    best = last.off_map
    best_nats = states[last.off_map].nats
    for index in range(last.first, last.off_map):
        is_barely_on = states[index].along_m < tuning.barely_on_m
        nats = states[index].nats + tuning.barely_on_nats * is_barely_on
        if nats < best_nats:
            best = index
            best_nats = nats
    return best


@inlined
def _adds_nothing(
    tuning: Tuning, fixes: Fixes, last: int, fix: int, end: int, noise_m: float
) -> bool:
    if fix == end - 1 or fixes.time_us[fix] - fixes.time_us[fix - 1] > MAX_GAP_US:
        return False
    return apart_m(fixes, last, fix) < tuning.still_sigmas * noise_m


@inlined
def _enter_by_jumping(
    roads: Roads,
    tuning: Tuning,
    fixes: Fixes,
    states: Records,
    last: Layer,
    fix: int,
    pace: Pace,
    slowness: float,
    new: Records,
) -> None:
    """Start every new state, the last being off the map, with the way in that needs no route."""
    before = -1
    off_map_nats = 0.0
    joining_nats = 0.0
    if last.fix >= 0:
        joining_nats = border_nats(tuning, (fixes.time_us[fix] - last.left_us) / US_PER_S)
        before = last.off_map
        off_map_nats = states[last.off_map].nats
        if states[last.first].nats + joining_nats < off_map_nats:
            before = last.first
            off_map_nats = states[last.first].nats + joining_nats
        off_map_nats += pace_cost(pace, apart_m(fixes, last.fix, fix))
    off_map = new[len(new) - 1]
    off_map.edge = NO_EDGE
    off_map.foot_m = 0.0
    off_map.emission_cost = tuning.off_map_nats
    off_map.emission_cost *= blend_by_slowness(slowness, tuning.slow_off_map_share)
    if not math.isnan(heading_at(fixes.readings, fix)):
        off_map.emission_cost += AIMLESS_SHARE * tuning.heading_nats
    for state in new:
        state.nats = off_map_nats + state.emission_cost
        state.fix, state.before, state.along_m = fix, before, state.foot_m
        state.link = JUMP
        state.turned_round = 0
        state.step_m = 0.0
        if state.edge != NO_EDGE:
            is_at_end = roads.router.graph.length_m[state.edge] - state.foot_m < tuning.barely_on_m
            state.nats += joining_nats + tuning.barely_on_nats * is_at_end


@inlined
def _may_skip(
    tuning: Tuning,
    fixes: Fixes,
    states: Records,
    older: Layer,
    suspect: Layer,
    fix: int,
    targets: Records,
) -> bool:
    """Tell whether dropping the last fix could be the best reading, and would lose little."""
    if older.fix < 0:
        return False
    least_nats = states[older.first].nats + tuning.skip_nats + targets[0].emission_cost
    for target in targets:
        if target.nats <= least_nats:
            return False
    if fixes.time_us[fix] - older.left_us <= tuning.skip_within_s * US_PER_S:
        return True
    # In a sparse feed every fix counts, and one far out of line is likelier a real excursion.
    if (
        states[suspect.first].edge != NO_EDGE
        and states[suspect.first].emission_cost < tuning.off_map_nats
    ):
        return False
    x, y = fixes.x[older.fix], fixes.y[older.fix]
    aside = fixes.x[suspect.fix] - x, fixes.y[suspect.fix] - y, fixes.x[fix] - x, fixes.y[fix] - y
    return geo.foot_on_segment(*aside)[1] <= tuning.skip_within_m**2


@inlined
def _keep_beam(beam_nats: float, new: Records, count: int) -> int:
    """Sort the likely road states to the front, with the off-map one after; return how many."""
    ceiling = math.inf
    kept = 0
    spare = count + 1
    for i in range(count):
        ceiling = min(ceiling, new[i].nats + beam_nats)
    for i in range(count):
        if new[i].nats < ceiling:
            new[spare] = new[i]
            slot = kept
            while slot and new[slot - 1].nats > new[spare].nats:
                new[slot] = new[slot - 1]
                slot -= 1
            new[slot] = new[spare]
            kept += 1
    new[kept] = new[count]
    return kept
