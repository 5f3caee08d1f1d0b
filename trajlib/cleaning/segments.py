"""Decides whether a segment, which is a chain of fixes between two breaks, is real driving."""

from trajlib.cleaning import step_costs as costs
from trajlib.cleaning.step_costs import MAX_BRIDGE_S, compute_length_m, measure_step
from trajlib.core.arrays import Ints, Records
from trajlib.core.jit import borrowing, inlined

STANDING_FIX_EVIDENCE = 0.05  # A fix that has moved on counts 1.
# A segment with less evidence than this, and no longer than that, is no drive in itself.
MIN_DRIVE_EVIDENCE = 4.0
MAX_STRAY_S = 900.0
MAX_EXCURSION_LEAPS = 8


@borrowing
def drop_false_segments(nodes: Records, chain: Ints, max_speed_mps: float) -> int:
    """Remove the excursions and stray segments from `chain`, and return its new length."""
    count = start = 0
    while start < len(chain):
        end = _find_next_break(nodes, chain, start)
        first_false = count
        for _ in range(MAX_EXCURSION_LEAPS if start else 0):
            first_real = first_false - 1
            while first_real and not nodes[chain[first_real]].follows_leap:
                first_real -= 1
            real, false = chain[first_real:first_false], chain[first_false:count]
            if _is_excursion(nodes, real, false, chain[start:end], max_speed_mps):
                count = first_false
                nodes[chain[start]].follows_break = nodes[chain[start]].follows_leap = False
                break
            if (first_false := first_real) == 0:
                break
        for index in chain[start:end]:
            chain[count] = index
            count += 1
        start = end
    return _drop_strays(nodes, chain[:count])


@inlined
def _find_next_break(nodes: Records, chain: Ints, start: int) -> int:
    end = min(start + 1, len(chain))
    while end < len(chain) and not nodes[chain[end]].follows_break:
        end += 1
    return end


@borrowing
def _sum_evidence(nodes: Records, segment: Ints) -> float:
    """Return how many of the first two hours' fixes have moved on, and a little for the others."""
    evidence, anchor = 1.0, segment[0]
    for index in segment[1:]:
        if abs(nodes[index].time_s - nodes[segment[0]].time_s) > MAX_BRIDGE_S:
            break
        step_m = compute_length_m(measure_step(nodes[anchor], nodes[index]))
        has_moved = step_m > 1.5 * costs.STANDING_RADIUS_M
        evidence += 1.0 if has_moved else STANDING_FIX_EVIDENCE
        anchor = index if has_moved else anchor
    return evidence


@borrowing
def _is_excursion(
    nodes: Records, before: Ints, between: Ints, after: Ints, max_speed_mps: float
) -> bool:
    """Return whether `after` continues `before`, and the fixes `between` them are false."""
    bridge = measure_step(nodes[before[-1]], nodes[after[0]])
    if bridge[2] > MAX_BRIDGE_S or not costs.is_possible(bridge, max_speed_mps):
        return False
    arrival = measure_step(nodes[before[max(len(before) - 2, 0)]], nodes[before[-1]])
    if 2 * costs.compute_turn_cost(arrival, bridge, max_speed_mps) > costs.BREAK_COST:
        return False
    if not len(between):  # Only dropped fixes lie between them.
        hidden_cost = costs.compute_hidden_jump_cost(nodes, before[-1], after[0], max_speed_mps)
        return bool(after[0] - before[-1] > 3 and hidden_cost < costs.DROP_COST)
    evidence = _sum_evidence(nodes, between)
    if evidence > _sum_evidence(nodes, before[::-1]) + _sum_evidence(nodes, after):
        return False
    away = measure_step(nodes[before[-1]], nodes[between[0]])
    back = measure_step(nodes[between[-1]], nodes[after[0]])
    # The two jumps of a shifted stretch cancel, and a stuck receiver's stretch goes nowhere.
    net_jump_m = compute_length_m((away[0] + back[0], away[1] + back[1], 0.0))
    jump_m = min(compute_length_m(away), compute_length_m(back))
    return min(net_jump_m, compute_length_m(bridge)) < jump_m / 2 or evidence < MIN_DRIVE_EVIDENCE


@borrowing
def _drop_strays(nodes: Records, chain: Ints) -> int:
    """Remove the brief segments that have under half of the evidence of one beside them."""
    count = start = 0
    previous_evidence = 0.0
    end = _find_next_break(nodes, chain, start)
    while start < len(chain) and end - start < len(chain):
        next_end = _find_next_break(nodes, chain, end)
        evidence = _sum_evidence(nodes, chain[start:end])
        next_evidence = _sum_evidence(nodes, chain[end:next_end]) if end < next_end else 0.0
        is_weak = evidence < min(MIN_DRIVE_EVIDENCE, max(previous_evidence, next_evidence) / 2)
        if not is_weak or nodes[chain[end - 1]].time_s - nodes[chain[start]].time_s > MAX_STRAY_S:
            nodes[chain[start]].follows_break = count > 0
            previous_evidence = _sum_evidence(nodes, chain[start:end][::-1])
            for index in chain[start:end]:
                chain[count] = index
                count += 1
        start, end = end, next_end
    return count or len(chain)
