"""Finds the cheapest chain through a track, by dynamic programming over pairs of fixes."""

import math

import numpy as np

from trajlib.cleaning import step_costs as costs
from trajlib.cleaning.step_costs import BREAK_COST, FAULT_COST, compute_length_m, measure_step
from trajlib.core.arrays import Records
from trajlib.core.jit import borrowing, inlined
from trajlib.core.reasons import Reason

# The cheapest chain that ends with the step from fix `previous`, whose own STATE is of that `rank`.
STATE = np.dtype([("cost", "f8"), ("previous", "i4"), ("rank", "i2"), ("is_break", "?")], True)
STATES_PER_FIX = 3
BEND_SHARE = 0.25  # A reported step gets the benefit of doubt against readings, and a skip none.
END_DROP_FACTOR = 2.5  # At a track's ends, where nothing shows that the fault is over.
FIRST_STEP_COST_PER_MPS = 0.02  # Prefers the slower step where there is no turn to judge by.


@borrowing
def search_chains(nodes: Records, states: Records, max_speed_mps: float) -> int:
    """Fill `states`, and return the index of the last fix of the cheapest chain."""
    # The cheapest chain that stops before the current instant, for a break and for the track's end.
    break_source = last_index = -1
    break_cost = end_cost = math.inf
    pending_source, pending_cost = -1, math.inf
    dropped_cost = end_dropped_cost = 0.0
    for index in range(len(nodes)):
        if index and nodes[index].time_s > nodes[index - 1].time_s:
            break_source, break_cost = pending_source, pending_cost
        for state in states[index]:
            state.cost = math.inf
        if index:
            _offer_step(nodes, states, index - 1, index, 0.0, math.inf, max_speed_mps)
        if index == 0 or _may_follow_fault(nodes, index):
            # Another way here can be worth no more than the turn that it avoids at this fix.
            max_cost = states[index, 0].cost + nodes[index].turn_cost
            start_cost = end_dropped_cost + FAULT_COST * (index > 0)
            if start_cost < max_cost:
                _offer_state(states[index], start_cost, -1, 0, False)
            cost = break_cost + dropped_cost
            if cost + BREAK_COST < max_cost:
                cost += costs.compute_break_cost(
                    measure_step(nodes[break_source], nodes[index]), max_speed_mps
                )
                _offer_state(states[index], cost, break_source, 0, True)
            _offer_skips(nodes, states, index, max_cost, max_speed_mps)
        drop_cost = nodes[index].drop_cost
        dropped_cost += drop_cost
        # One fix of a shared instant must go wherever the instant lies, so no end adds to its cost.
        is_exempt = drop_cost < 0 or _shares_instant(nodes, index)
        end_dropped_cost += drop_cost if is_exempt else END_DROP_FACTOR * max(drop_cost, 1.0)
        cost = states[index, 0].cost
        if cost - dropped_cost < pending_cost:
            pending_source, pending_cost = index, cost - dropped_cost
        cost += FAULT_COST * (index + 1 < len(nodes)) - end_dropped_cost
        if cost < end_cost:
            last_index, end_cost = index, cost
    return last_index


@inlined
def _shares_instant(nodes: Records, index: int) -> bool:
    time_s = nodes[index].time_s
    is_shared = index > 0 and nodes[index - 1].time_s == time_s
    return bool(is_shared or (index + 1 < len(nodes) and nodes[index + 1].time_s == time_s))


@inlined
def has_suspect(nodes: Records) -> bool:
    """Return whether any fix may be worth dropping. In most short tracks none is."""
    for index in range(1, len(nodes)):
        if _may_follow_fault(nodes, index):
            return True
    last_turn_cost = nodes[max(len(nodes) - 2, 0)].turn_cost
    return bool(last_turn_cost > FAULT_COST + END_DROP_FACTOR * nodes[-1].drop_cost)


@inlined
def _may_follow_fault(nodes: Records, index: int) -> bool:
    """Return whether dropping the previous fix could save more than it costs. Mostly it cannot."""
    previous = nodes[index - 1]
    if nodes[index].reason == Reason.FROZEN:
        return False  # A position is as true at its first report as at a later one.
    if nodes[index].drop_cost < 0 and previous.drop_cost < 0:
        return False  # Within a run that is better dropped.
    if previous.reason == Reason.FROZEN:
        return True
    max_saving = previous.turn_cost + nodes[index].turn_cost
    max_saving += nodes[max(index - 2, 0)].turn_cost + nodes[max(index - 3, 0)].turn_cost
    max_saving += 0.0 if math.isnan(previous.speed_mps) else costs.READING_COST
    return bool(max_saving >= FAULT_COST + previous.drop_cost)


@inlined
def _offer_skips(
    nodes: Records, states: Records, end: int, max_cost: float, max_speed_mps: float
) -> None:
    """Offer each chain that reaches fix `end` over a run of dropped fixes for under `max_cost`."""
    dropped_cost = gross_cost = 0.0
    last_dropped = nodes[max(end - 1, 0)]
    last_reading_cost = costs.compute_reading_cost(last_dropped, nodes[end], BEND_SHARE)
    max_reading_cost = 0.0 if math.isnan(nodes[end].speed_mps) else costs.READING_COST
    ends_impossibly = not costs.is_possible(measure_step(last_dropped, nodes[end]), max_speed_mps)
    for start in range(end - 2, -1, -1):
        dropped_cost += nodes[start + 1].drop_cost
        gross_cost += max(nodes[start + 1].drop_cost, 0.0)
        skip_s = nodes[end].time_s - nodes[start].time_s
        if gross_cost > 3 * BREAK_COST or skip_s > costs.MAX_BRIDGE_S:
            break
        if states[start, 0].cost + dropped_cost - last_reading_cost - max_reading_cost >= max_cost:
            continue
        # A run between two impossible steps is known to be a fault.
        first_step = measure_step(nodes[start], nodes[start + 1])
        is_known_fault = ends_impossibly and not costs.is_possible(first_step, max_speed_mps)
        # Readings count only against the steps that the skip replaces, so a wrong unit cancels.
        reading_cost = 2 * costs.compute_reading_cost(nodes[start], nodes[end], 1.0)
        reading_cost -= costs.compute_reading_cost(nodes[start], nodes[start + 1], BEND_SHARE)
        reading_cost -= last_reading_cost
        skip_cost = dropped_cost + reading_cost + FAULT_COST * (not is_known_fault)
        skip_cost += costs.compute_hidden_jump_cost(nodes, start, end, max_speed_mps)
        _offer_step(nodes, states, start, end, skip_cost, max_cost, max_speed_mps)


@inlined
def _offer_step(
    nodes: Records,
    states: Records,
    start: int,
    end: int,
    skip_cost: float,
    max_cost: float,
    max_speed_mps: float,
) -> None:
    """Offer the cheapest chain that ends with the step from fix `start` to fix `end`."""
    step = measure_step(nodes[start], nodes[end])
    if not costs.is_possible(step, max_speed_mps):
        return
    best_cost, best_rank = max_cost, -1
    for rank, state in enumerate(states[start]):
        cost = state.cost + skip_cost
        if cost >= best_cost:
            break
        if state.previous >= 0 and not state.is_break:
            if end - state.previous == 2:
                cost += nodes[start].turn_cost
            else:
                before = measure_step(nodes[state.previous], nodes[start])
                cost += costs.compute_turn_cost(before, step, max_speed_mps)
        else:
            cost += FIRST_STEP_COST_PER_MPS * compute_length_m(step) / step[2]
        if cost < best_cost:
            best_cost, best_rank = cost, rank
    if best_rank >= 0:
        _offer_state(states[end], best_cost, start, best_rank, False)


@inlined
def _offer_state(ranked: Records, cost: float, previous: int, rank: int, is_break: bool) -> None:
    """Insert a STATE into a fix's `ranked` states, if it is among the cheapest."""
    slot = len(ranked) - 1
    if cost < ranked[slot].cost:
        while slot and cost < ranked[slot - 1].cost:
            ranked[slot] = ranked[slot - 1]
            slot -= 1
        state = ranked[slot]
        state.cost, state.previous, state.rank, state.is_break = cost, previous, rank, is_break
