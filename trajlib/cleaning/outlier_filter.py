"""Keeps the cheapest chain through a track's fixes, and gives the other fixes a reason."""

import math

import numpy as np

from trajlib.cleaning import drop_costs
from trajlib.cleaning import step_costs as costs
from trajlib.cleaning.chain_search import STATE, STATES_PER_FIX, has_suspect, search_chains
from trajlib.cleaning.faults import NOISE_ALLOWANCE_M, RawFixes, elapsed_s, is_drivable
from trajlib.cleaning.segments import drop_false_segments
from trajlib.cleaning.step_costs import (
    BREAK_COST,
    STANDING_RADIUS_M,
    Step,
    compute_length_m,
    measure_step,
)
from trajlib.core.arrays import Bools, Ints, Record, Records
from trajlib.core.jit import borrowing, inlined, int64, kernel
from trajlib.core.reasons import Reason


@kernel
def allocate_workspace(fix_count: int) -> tuple[Records, Records, Ints, Ints]:
    """Return the arrays that `filter_outliers` needs for tracks of up to `fix_count` fixes."""
    nodes, states = np.empty(fix_count, costs.NODE), np.empty((fix_count, STATES_PER_FIX), STATE)
    return (
        nodes,
        states,
        np.empty(fix_count, np.int64),
        np.zeros(drop_costs.POSITION_CACHE_SIZE, np.int64),
    )


@borrowing
def filter_outliers(
    raw: RawFixes,
    readings: Records,
    rows: Ints,
    max_speed_mps: float,
    workspace: tuple[Records, Records, Ints, Ints],
    follows_jump: Bools,
) -> None:
    """Give a reason to the outliers among `rows`, and set `follows_jump` by row at each break."""
    start, last_kept = 0, -1
    for end in range(1, len(rows) + 1):
        if end == len(rows) or elapsed_s(raw, rows[end - 1], rows[end]) > costs.MAX_BRIDGE_S:
            first_kept, next_last_kept = _filter_section(
                raw, readings, rows[start:end], max_speed_mps, workspace, follows_jump
            )
            if start and not is_drivable(raw, last_kept, first_kept, max_speed_mps):
                follows_jump[first_kept] = True
            start, last_kept = end, next_last_kept


@borrowing
def _filter_section(
    raw: RawFixes,
    readings: Records,
    rows: Ints,
    max_speed_mps: float,
    workspace: tuple[Records, Records, Ints, Ints],
    follows_jump: Bools,
) -> tuple[int, int]:
    """Filter `rows`, which have no gap over MAX_BRIDGE_S, and return the first and last kept."""
    nodes, states, chain, last_index_by_hash = workspace
    nodes = nodes[: len(rows)]
    costs.fill_nodes(raw, readings, rows, max_speed_mps, nodes)
    drop_costs.fill_drop_costs(raw, rows, nodes, last_index_by_hash)
    if len(readings):
        drop_costs.discount_inaccurate_fixes(raw, readings, rows, nodes)
    if not has_suspect(nodes):
        return rows[0], rows[-1]
    index, rank, first = search_chains(nodes, states, max_speed_mps), 0, len(rows)
    while index >= 0:
        first -= 1
        chain[first], state = index, states[index, rank]
        node = nodes[index]
        ends_freeze = state.previous < index - 1 and nodes[index - 1].reason == Reason.FROZEN
        node.follows_break = state.is_break
        node.follows_leap = state.is_break or (ends_freeze and node.turn_cost >= BREAK_COST)
        index, rank = int64(state.previous), int64(state.rank)
    chain = chain[first : len(rows)]
    chain = chain[: drop_false_segments(nodes, chain, max_speed_mps)]
    for index in chain:
        follows_jump[rows[index]] = nodes[index].follows_break
    _assign_reasons(raw, rows, nodes, chain, max_speed_mps)
    return rows[chain[0]], rows[chain[-1]]


@borrowing
def _assign_reasons(
    raw: RawFixes, rows: Ints, nodes: Records, chain: Ints, max_speed_mps: float
) -> None:
    """Give each fix that is not in `chain` the reason of its node, or `clashing_time`."""
    previous, position = chain[0], 0
    for index, node in enumerate(nodes):
        following = chain[min(position, len(chain) - 1)]
        if index == following:
            previous, position = index, position + 1
            continue
        before, after = measure_step(nodes[previous], node), measure_step(node, nodes[following])
        # A fix that stands where its segment ends has nothing after it to fit.
        is_at_end = position == len(chain) or nodes[following].follows_break
        is_standing = node.reason == Reason.JUMP and compute_length_m(before) < STANDING_RADIUS_M
        if not before[2] or not after[2]:
            raw.reason[rows[index]] = Reason.CLASHING_TIME
        elif (is_at_end and is_standing) or _fits_between(node, before, after, max_speed_mps):
            previous = index
        elif node.reason == Reason.FROZEN and compute_length_m(before) > 0:
            raw.reason[rows[index]] = Reason.JUMP  # It repeats a false position.
        else:
            raw.reason[rows[index]] = node.reason


@inlined
def _fits_between(node: Record, before: Step, after: Step, max_speed_mps: float) -> bool:
    """Return whether a dropped fix is within noise of the chain, and so is no outlier."""
    before_m, after_m = compute_length_m(before), compute_length_m(after)
    if node.reason == Reason.INACCURATE or not costs.is_possible(after, max_speed_mps / 2):
        return False
    if not costs.is_possible(before, max_speed_mps):
        return False
    if node.reason == Reason.FROZEN:
        return max(before_m, after_m) < costs.POSITION_NOISE_M
    share = before[2] / (before[2] + after[2])
    east_m = before[0] - share * (before[0] + after[0])
    north_m = before[1] - share * (before[1] + after[1])
    return before_m < STANDING_RADIUS_M or math.hypot(east_m, north_m) < NOISE_ALLOWANCE_M
