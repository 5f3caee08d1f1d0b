"""The outlier filter's costs of a turn, of a skip and of a break.

The constants were chosen on real drives with injected faults, and on fleets' real faults.
docs/cleaning.md describes the model.
"""

import math

import numpy as np

from trajlib.cleaning.faults import (
    NOISE_ALLOWANCE_M,
    NORTH_M_PER_DEG,
    RawFixes,
    get_east_m_per_deg,
)
from trajlib.core import geo
from trajlib.core.arrays import Ints, Record, Records
from trajlib.core.jit import borrowing, inlined
from trajlib.core.reasons import Reason

type Step = tuple[float, float, float]  # Metres east, metres north, and seconds.

# One for each fix. `turn_cost` is that of the unfiltered track, and `reason` applies if dropped.
NODE = np.dtype(
    [(name, "f8") for name in ("time_s", "lon", "lat", "east_m_per_deg", "speed_mps")]
    + [("turn_cost", "f8"), ("drop_cost", "f8"), ("reason", "i4")]
    + [("follows_break", "?"), ("follows_leap", "?")],  # A leap is a break, or a freeze's end.
    align=True,
)
NO_STEP = (0.0, 0.0, 0.0)  # Precedes the first fix, and the first after a break.
IMPOSSIBLE_COST = 100.0
BREAK_COST = 20.0
SMALL_JUMP_M = 400.0  # A shorter jump is a receiver's drift, and is bridged if at all possible.
SMALL_DRIVABLE_JUMP_M = 1000.0  # The same for a step that is possible, as after a lost fix or two.
FAULT_COST = 3.0  # For each run of dropped fixes.
DROP_COST = 4.0
READING_COST = 4.0  # For a step that wholly contradicts the speed readings at its ends.
POSITION_NOISE_M = 10.0
MAX_BRIDGE_S = 7200.0  # No decision spans a longer time, so a run's margins hold all its evidence.
STANDING_RADIUS_M = 50.0
MAX_STANDING_CHECKS = 16  # At each end of a skip. So many standing fixes cost more than a break.
TOWN_MPS = 12.0  # Any car can keep this up, so a step at this speed is no evidence of a fault.


@inlined
def measure_step(start: Record, end: Record) -> Step:
    """Return the step between two NODEs."""
    east_m = geo.wrap_degrees(end.lon - start.lon) * end.east_m_per_deg
    return east_m, (end.lat - start.lat) * NORTH_M_PER_DEG, end.time_s - start.time_s


@inlined
def compute_length_m(step: Step) -> float:
    """Return the straight length of `step`."""
    return math.sqrt(step[0] ** 2 + step[1] ** 2)


@inlined
def is_possible(step: Step, max_speed_mps: float) -> bool:
    """Return whether a car can drive `step`."""
    reach_m = max_speed_mps * step[2] + NOISE_ALLOWANCE_M
    return step[2] > 0 and step[0] ** 2 + step[1] ** 2 <= reach_m**2


@inlined
def compute_turn_cost(before: Step, after: Step, max_speed_mps: float) -> float:
    """Return the cost of the change of velocity between two consecutive steps.

    It is linear in the change, so braking costs the same whichever fixes record it, and only a
    velocity that overshoots makes dropping a fix worthwhile.
    """
    if before[2] <= 0 or after[2] <= 0:
        return 0.0
    per_product_s = 1 / (before[2] * after[2])  # One division serves both steps.
    before_hz, after_hz = after[2] * per_product_s, before[2] * per_product_s
    east_mps = after[0] * after_hz - before[0] * before_hz
    north_mps = after[1] * after_hz - before[1] * before_hz
    # The usual change grows from 3 to 12 m/s with the interval, and noise adds to it.
    interval_s = (before[2] + after[2]) / 2
    scale_mps = 3 + 9 * interval_s / (interval_s + 60)
    scale_mps += POSITION_NOISE_M * (before_hz + after_hz) / 2
    cost = math.sqrt(east_mps**2 + north_mps**2) / scale_mps
    if is_possible(before, max_speed_mps / 2) and is_possible(after, max_speed_mps / 2):
        return cost
    # A steady high speed is free, but a car does not reach one abruptly.
    before_mps = (compute_length_m(before) - NOISE_ALLOWANCE_M) * before_hz
    after_mps = (compute_length_m(after) - NOISE_ALLOWANCE_M) * after_hz
    reachable_mps = max(max_speed_mps / 2, 1.5 * min(before_mps, after_mps))
    return cost + max(max(before_mps, after_mps) - reachable_mps, 0.0) / 2


@inlined
def compute_reading_cost(start: Record, end: Record, bend_share: float) -> float:
    """Return the cost of a step's disagreement with the speed readings at its ends, or else 0.

    Only `bend_share` of it counts for a step that is too short, as a bend or a U-turn makes one.
    """
    step = measure_step(start, end)
    read_m = (start.speed_mps + end.speed_mps) / 2 * step[2]
    if math.isnan(read_m):
        return 0.0
    length_m = compute_length_m(step)
    weight = bend_share if STANDING_RADIUS_M < length_m < read_m else 1.0
    disagreement = abs(length_m - read_m) / (max(length_m, read_m) + POSITION_NOISE_M)
    return float(READING_COST * weight * disagreement)


@borrowing
def compute_hidden_jump_cost(nodes: Records, start: int, end: int, max_speed_mps: float) -> float:
    """Return the cost of the signs that a skip only spreads a jump over the dropped fixes' time.

    Such a skip is faster than the steps beside it, or drops fixes that stand at its own ends.
    """
    skip = measure_step(nodes[start], nodes[end])
    skip_m = compute_length_m(skip)
    if skip_m < SMALL_JUMP_M:
        return 0.0
    cost, reference_mps = 0.0, math.nan
    for index in (start, end + 1):
        if 0 < index < len(nodes):
            step = measure_step(nodes[index - 1], nodes[index])
            if is_possible(step, max_speed_mps):
                reference_mps = np.fmax(reference_mps, compute_length_m(step) / step[2])
    if nodes[end - 1].reason == Reason.JUMP and not math.isnan(reference_mps):
        skip_mps = (skip_m - NOISE_ALLOWANCE_M) / skip[2]
        cost += max(skip_mps - max(1.3 * reference_mps, TOWN_MPS), 0.0) / 2
    for offset in range(1, min(end - start, MAX_STANDING_CHECKS)):
        for kept, dropped in ((start, start + offset), (end, end - offset)):
            distance_m = compute_length_m(measure_step(nodes[kept], nodes[dropped]))
            is_standing = distance_m < STANDING_RADIUS_M and nodes[dropped].reason == Reason.JUMP
            cost += DROP_COST * is_standing
    return cost


@inlined
def compute_break_cost(step: Step, max_speed_mps: float) -> float:
    """Return the cost of breaking the track across `step`, which is higher if it is short."""
    small_m = SMALL_DRIVABLE_JUMP_M if is_possible(step, max_speed_mps) else SMALL_JUMP_M
    return BREAK_COST * (1 + min((small_m / (compute_length_m(step) + 1)) ** 2, 4.0))


@borrowing
def fill_nodes(
    raw: RawFixes, readings: Records, rows: Ints, max_speed_mps: float, nodes: Records
) -> None:
    """Write the position, speed and `turn_cost` of each fix in `rows` to `nodes`."""
    before = NO_STEP
    for index, row in enumerate(rows):
        node = nodes[index]
        node.time_s, node.lon, node.lat = raw.time_us[row] * 1e-6, raw.lon[row], raw.lat[row]
        node.east_m_per_deg = get_east_m_per_deg(node.lat)
        node.speed_mps = readings[row].speed_mps if len(readings) else math.nan
        node.turn_cost = 0.0
        if index:
            after = measure_step(nodes[index - 1], node)
            nodes[index - 1].turn_cost += compute_turn_cost(before, after, max_speed_mps)
            if not is_possible(after, max_speed_mps):
                nodes[index - 1].turn_cost = node.turn_cost = IMPOSSIBLE_COST
            before = after
