"""The hidden Markov model's probabilities, as costs in nats: the lower, the likelier."""

import math
from typing import NamedTuple

from trajlib.config.kernel_settings import Tuning
from trajlib.core.geo import RADIANS
from trajlib.core.jit import inlined
from trajlib.core.reach import compute_reach_m

SPARSE_GAP_S = 60.0


class Pace(NamedTuple):
    """How far the car should have gone in a gap's time, and what another distance costs."""

    expected_m: float
    nats_per_short_m: float
    nats_per_long_m: float
    most_nats: float


class Hop(NamedTuple):
    """What the model expects of the drive between two fixes."""

    base_m: float  # The length of a route with no detour.
    base_cost_per_m: float  # The cost per metre of road that is not charged.
    max_length_m: float
    nats_per_detour_m: float
    nats_per_preference_m: float
    top_cost_m: float
    nats_per_speeding_m: float
    most_m_per_nat: float
    handicap_m_per_nat: float  # Converts the states' costs to metres for the router.
    pace: Pace


@inlined
def emission_cost(tuning: Tuning, sigmas: float) -> float:
    """Price a fix by its distance from the road: Gaussian nearby, with a heavy tail."""
    near = min(sigmas, tuning.tail_sigmas)
    return near * (sigmas - near / 2)


@inlined
def heading_cost(tuning: Tuning, cosine: float) -> float:
    """Price the angle between a fix's heading and an edge. A turning car points along neither."""
    sq_sigmas = 2 * (1 - cosine) / (tuning.heading_tolerance_deg * RADIANS) ** 2
    return tuning.heading_nats * sq_sigmas / (sq_sigmas + 2 * tuning.heading_nats)


@inlined
def wrong_way_cost(tuning: Tuning, gap_s: float) -> float:
    """Price a fix that goes against a one-way street. Sparse fixes are weaker evidence of that."""
    return tuning.wrong_way_nats + tuning.long_wrong_way_nats * gap_s / (gap_s + SPARSE_GAP_S)


@inlined
def search_width(tuning: Tuning, gap_s: float) -> float:
    """Give the share of the beam and margin to use. A long gap's route makes up for little."""
    return min(max(math.sqrt(tuning.full_width_gap_s / gap_s), tuning.least_width), 1.0)


@inlined
def any_pace() -> Pace:
    """Expect no distance more than another."""
    return Pace(0.0, 0.0, 0.0, 0.0)


@inlined
def pace_cost(pace: Pace, length_m: float) -> float:
    """Price a distance by the time that it took."""
    short_m = pace.expected_m - length_m
    return min(
        max(short_m * pace.nats_per_short_m, -short_m * pace.nats_per_long_m), pace.most_nats
    )


@inlined
def border_nats(tuning: Tuning, elapsed_s: float) -> float:
    """Price leaving the map, or joining it, in one gap."""
    nearness = tuning.long_gap_s / (tuning.long_gap_s + elapsed_s)
    return (tuning.long_jump_nats + nearness * (tuning.jump_nats - tuning.long_jump_nats)) / 2


@inlined
def _compute_scales_m(tuning: Tuning, distance_m: float, elapsed_s: float) -> tuple[float, float]:
    """Return the metres of detour, and of road and turn costs, that cost one nat in a gap."""
    detour_m = (
        tuning.detour_m + tuning.detour_m_per_s * elapsed_s + tuning.detour_share * distance_m
    )
    ramp = elapsed_s / (elapsed_s + tuning.preference_ramp_s)
    return detour_m, tuning.preference_m * ramp + tuning.preference_ratio * detour_m


@inlined
def describe_hop(
    tuning: Tuning, straight_m: float, elapsed_s: float, clock_share: float, pace: Pace
) -> Hop:
    """Set the scales for one gap: the longer it is, the more a driver may wander.

    Only `clock_share` of the time counts for that, which is less than 1 on a slow track.
    """
    detour_m, preference_m = _compute_scales_m(tuning, straight_m, clock_share * elapsed_s)
    return Hop(
        base_m=straight_m,
        base_cost_per_m=1.0,
        max_length_m=compute_reach_m(elapsed_s),
        nats_per_detour_m=1 / detour_m,
        nats_per_preference_m=1 / preference_m,
        top_cost_m=tuning.speeding_slack_m + tuning.top_cost_m_per_s * elapsed_s,
        nats_per_speeding_m=1 / tuning.speeding_m,
        most_m_per_nat=max(detour_m, preference_m),
        handicap_m_per_nat=preference_m,
        pace=pace,
    )


@inlined
def describe_steady_hop(
    tuning: Tuning, elapsed_s: float, speed_mps: float, cost_per_m: float
) -> Hop:
    """Set the scales for a gap driven at `speed_mps`, on roads that cost `cost_per_m`.

    Neither the bends nor the class of such a road are the driver's choice, so neither is charged.
    The route is charged for its turns, and for the change of speed that its length implies.
    """
    expected_m = speed_mps * elapsed_s
    _, preference_m = _compute_scales_m(tuning, expected_m, elapsed_s)
    faster_m = tuning.detour_m + tuning.steady_faster_share * expected_m
    return Hop(
        base_m=expected_m,
        base_cost_per_m=cost_per_m,
        max_length_m=compute_reach_m(elapsed_s),
        nats_per_detour_m=0.0,
        nats_per_preference_m=tuning.steady_turn_weight / preference_m,
        top_cost_m=math.inf,
        nats_per_speeding_m=0.0,
        most_m_per_nat=max(cost_per_m * faster_m, preference_m),
        handicap_m_per_nat=preference_m,
        pace=Pace(expected_m, tuning.steady_slower_cost / expected_m, 1 / faster_m, math.inf),
    )


@inlined
def transition_cost(hop: Hop, cost_m: float, length_m: float) -> float:
    """Price a route by its detour, its roads and turns, the speed it needs and the time it took."""
    if length_m > hop.max_length_m:
        return math.inf
    return (
        math.fabs(length_m - hop.base_m) * hop.nats_per_detour_m
        + max(cost_m - hop.base_cost_per_m * length_m, 0.0) * hop.nats_per_preference_m
        + max(cost_m - hop.top_cost_m, 0.0) * hop.nats_per_speeding_m
        + pace_cost(hop.pace, length_m)
    )


@inlined
def affordable_cost_m(tuning: Tuning, hop: Hop, nats: float) -> float:
    """Bound the cost of any route that `transition_cost` prices below `nats`."""
    wandering_m = hop.base_cost_per_m * hop.base_m + nats * hop.most_m_per_nat
    return min(wandering_m, hop.top_cost_m + nats * tuning.speeding_m)
