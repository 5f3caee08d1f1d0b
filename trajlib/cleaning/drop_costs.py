"""The outlier filter's cost of dropping each fix, and the reason that a dropped fix gets."""

import math

from trajlib.cleaning.faults import NOISE_ALLOWANCE_M, RawFixes, apart_m
from trajlib.cleaning.step_costs import (
    BREAK_COST,
    DROP_COST,
    IMPOSSIBLE_COST,
    MAX_BRIDGE_S,
    STANDING_RADIUS_M,
    TOWN_MPS,
    compute_length_m,
    measure_step,
)
from trajlib.core.arrays import Ints, Record, Records
from trajlib.core.jit import borrowing, inlined, unsigned
from trajlib.core.readings import MOVING_MPS
from trajlib.core.reasons import Reason

SMOOTH_DROP_COST = 8.0  # Added for a fix that continues its two neighbours on one side.
SMOOTH_TURN_COST = 2.0  # A turn that costs this much is not smooth at all.
WINDING_FACTOR = 0.6  # Of the cost of three turns beside a fix, where that exceeds DROP_COST.
STALE_DROP_COST = 0.2  # For a position that the receiver has reported before.
# For a repeat of the last position, by its speed reading: zero, none or moving. A longer run than
# BREAK_COST pays for, which is 17 minutes at a reading of zero, is a stop and no freeze.
REPEAT_DROP_COSTS_PER_S = (0.02, 0.004, 0.001)
REPLAY_TURN_COST = 10.0  # More than a U-turn on a fast road costs.
POSITION_CACHE_SIZE = 4096
GOOD_ACCURACY_M = 40.0
MAX_STRAY_M = 1000.0  # A lone fix that is further from a standing car may be a real errand.
MAX_REVISIT_FIXES = 64
MIN_REVISIT_S = 20.0  # A moving car has left STANDING_RADIUS_M by then.


@borrowing
def fill_drop_costs(raw: RawFixes, rows: Ints, nodes: Records, last_index_by_hash: Ints) -> None:
    """Write each node's `drop_cost` and `reason`. `last_index_by_hash` is a cache of positions."""
    last_fault, was_resent, is_replay = -MAX_REVISIT_FIXES, False, False
    for index, node in enumerate(nodes):
        previous = nodes[unsigned(max(index - 1, 0))]
        slot = unsigned(int(node.lon * 7_919e6 + node.lat * 104_729e6) & (POSITION_CACHE_SIZE - 1))
        older = nodes[unsigned(min(last_index_by_hash[slot], index))]
        last_index_by_hash[slot] = index
        last_fault = index if node.turn_cost > DROP_COST else last_fault
        if index and _has_same_position(node, previous):
            motion = 1 + (node.speed_mps >= MOVING_MPS) - (node.speed_mps < MOVING_MPS)
            node.drop_cost = REPEAT_DROP_COSTS_PER_S[motion] * (node.time_s - previous.time_s)
            node.reason = Reason.FROZEN.value
            continue
        is_resent = (
            _has_same_position(node, older) and 0 < node.time_s - older.time_s <= MAX_BRIDGE_S
        )
        # Several resent positions are a route that is driven again, unless the track leapt back.
        if is_resent and not was_resent:
            is_replay = previous.turn_cost > REPLAY_TURN_COST
        node.reason = Reason.JUMP.value
        if (
            _is_lone_stray(nodes, index)
            and raw.occupied[rows[index]] == raw.occupied[rows[index - 1]]
        ):
            node.drop_cost = -DROP_COST
        elif (is_resent and was_resent and is_replay) or _is_revisit(nodes, index, last_fault):
            node.drop_cost = STALE_DROP_COST
        else:
            node.drop_cost = _compute_drop_cost(nodes, index, is_resent and not was_resent)
        was_resent = is_resent


@inlined
def _has_same_position(a: Record, b: Record) -> bool:
    return bool(a.lon == b.lon and a.lat == b.lat)


@inlined
def _compute_drop_cost(nodes: Records, index: int, is_stale: bool) -> float:
    """Return the cost of dropping a fix, which is higher where it fits the fixes around it."""
    last = len(nodes) - 1
    previous, following = nodes[unsigned(max(index - 1, 0))], nodes[unsigned(min(index + 1, last))]
    side_cost = min(
        previous.turn_cost if index >= 2 else math.inf,
        following.turn_cost if index + 2 <= last else math.inf,
    )
    smooth_cost = SMOOTH_DROP_COST * max(1 - side_cost / SMOOTH_TURN_COST, 0.0)
    # In a dense feed a slow drift is smooth too, and a few fixes of it are only seconds.
    span_s = following.time_s - previous.time_s
    smooth_cost *= span_s / (span_s + 4)
    base_cost = DROP_COST
    if side_cost >= IMPOSSIBLE_COST:
        base_cost *= 1.5  # Between two faults a fix cannot show that it is smooth.
    elif _precedes_snap(nodes, index):
        base_cost, smooth_cost = 0.75 * DROP_COST, smooth_cost / 4
    # On a winding road every turn costs, and dropping the whole stretch must cost more.
    winding_cost = WINDING_FACTOR * _sum_turn_costs(nodes, index - 3, index)
    if winding_cost > base_cost:
        after_cost = WINDING_FACTOR * _sum_turn_costs(nodes, index + 1, index + 4)
        base_cost = max(base_cost, min(winding_cost, after_cost))
    return smooth_cost + (STALE_DROP_COST if is_stale else base_cost)


@inlined
def _precedes_snap(nodes: Records, index: int) -> bool:
    """Return whether the next turns grow into an impossible step, as a drift's do."""
    for snap in range(index + 1, min(index + 3, len(nodes) - 1)):
        turn_cost = min(nodes[unsigned(snap)].turn_cost, nodes[unsigned(snap + 1)].turn_cost)
        if turn_cost >= IMPOSSIBLE_COST:
            return bool(DROP_COST < nodes[snap - 1].turn_cost < IMPOSSIBLE_COST)
    return False


@inlined
def _sum_turn_costs(nodes: Records, start: int, end: int) -> float:
    """Return the total cost of the turns from `start` to before `end` that a car could make."""
    total = 0.0
    for index in range(max(start, 0), min(end, len(nodes))):
        turn_cost = nodes[unsigned(index)].turn_cost
        total += turn_cost if turn_cost < BREAK_COST else 0.0
    return total


@inlined
def _is_lone_stray(nodes: Records, index: int) -> bool:
    """Return whether a car stands at one spot before and after a fix that lies a little way off."""
    if not 2 <= index < len(nodes) - 2 or nodes[index].speed_mps >= MOVING_MPS:
        return False
    spot = nodes[unsigned(index - 1)]
    for other in (index + 1, index + 2, index - 2):
        step = measure_step(spot, nodes[unsigned(other)])
        if step[0] ** 2 + step[1] ** 2 > STANDING_RADIUS_M**2 or abs(step[2]) > MAX_BRIDGE_S / 2:
            return False
    return NOISE_ALLOWANCE_M < compute_length_m(measure_step(spot, nodes[index])) < MAX_STRAY_M


@inlined
def _is_revisit(nodes: Records, index: int, last_fault: int) -> bool:
    """Return whether the track has leapt away and come back, as to a parked second receiver."""
    has_leapt = False
    if index - last_fault < MAX_REVISIT_FIXES:
        for older in range(index - 1, max(index - MAX_REVISIT_FIXES, -1), -1):
            step = measure_step(nodes[older], nodes[index])
            length_m = compute_length_m(step)
            if length_m < STANDING_RADIUS_M:
                if has_leapt and MIN_REVISIT_S <= step[2] <= MAX_BRIDGE_S:
                    return True
            elif length_m > TOWN_MPS * step[2]:
                has_leapt |= nodes[older].turn_cost > DROP_COST
            elif length_m > 2 * STANDING_RADIUS_M:  # It came here by driving.
                break
    return False


@borrowing
def discount_inaccurate_fixes(raw: RawFixes, readings: Records, rows: Ints, nodes: Records) -> None:
    """Lower the `drop_cost` of each fix that says less than an accurate fix near it in time.

    It can fall below zero. A feed in which every fix is poor has nothing better, and keeps them.
    """
    for first, end, direction in ((0, len(rows), 1), (len(rows) - 1, -1, -1)):
        accurate = -1
        for index in range(first, end, direction):
            accuracy_m = readings[rows[index]].accuracy_m
            if accuracy_m <= GOOD_ACCURACY_M:
                accurate = index
            elif accurate >= 0 and accuracy_m > 2 * GOOD_ACCURACY_M:
                elapsed_s = abs(nodes[index].time_s - nodes[accurate].time_s)
                moved_m = min(apart_m(raw, rows[index], rows[accurate]) / 4, elapsed_s)
                cost = max(2 * DROP_COST * (1 - accuracy_m / (100 + moved_m)), -DROP_COST)
                if elapsed_s <= MAX_BRIDGE_S and cost <= min(nodes[index].drop_cost, DROP_COST):
                    nodes[index].drop_cost, nodes[index].reason = cost, Reason.INACCURATE.value
