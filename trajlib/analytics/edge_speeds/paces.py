"""Estimates each edge's pace for a date, and the most that its speed may be assumed to be.

A receiver that reports on a timer leaves more fixes where it is slow. That evidence is used only
where the reporting rate does not depend on the location, and only within what the road allows and
the gaps' own speeds show. The paces divide a gap's time, which always comes from its timestamps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajlib.analytics.edge_speeds import totals
from trajlib.analytics.edge_speeds.road_priors import FREE_FLOW_SHARE, RoadPriors
from trajlib.analytics.edge_speeds.totals import EdgeTotals
from trajlib.core.arrays import Bools, Floats

# Unless a comment says otherwise, these constants were chosen on 60,000 trips of Porto's history
# that no benchmark scores, sampled by time, at random, by distance and at turns.

# The prior speed has the weight of this many fixes.
PRIOR_FIXES = 15.0
# A speed reading has the weight of this many fixes.
FIXES_PER_READING = 1.5
# An edge may be this many standard deviations faster than the mean of the gaps that cross it.
MAX_SPEED_DEVIATIONS = 2.0
# The relative variance of the reporting rate between edges at which fix counts keep 1/e of their
# weight. It is 0.008 for fixes at random times, 0.09 by distance, and 0.3 to 0.6 at turns.
MAX_RATE_VARIANCE = 0.03
# One edge's rate is judged by its deficit beyond this many standard errors, which few of a city's
# thousands of edges reach by chance.
RATE_STANDARD_ERRORS = 3.0
# A floor that keeps the pace of an edge finite when all its vehicles stand.
MIN_SPEED_MPS = 0.1
EPSILON = 1e-9


class EdgePaces(NamedTuple):
    """A date's estimates, indexed like RoadPriors."""

    pace_s_per_m: Floats
    # No traversal is assumed to be faster than this, unless its gap's timestamps require it.
    min_pace_s_per_m: Floats


def estimate_paces(parts: Sequence[EdgeTotals], priors: RoadPriors) -> EdgePaces:
    """Return the paces of a date from the totals of all its batches."""
    edge, fixed_point_sums = EdgeTotals.from_parts(parts, priors)
    sums = fixed_point_sums.T / totals.FIXED_POINT_SCALE
    length_m, duration_s = sums[totals.LENGTH_M], sums[totals.DURATION_S]
    map_s_per_m = priors.pace_s_per_m[edge]
    traffic_level = (length_m @ map_s_per_m + EPSILON) / (duration_s.sum() + EPSILON)
    map_mps = traffic_level / map_s_per_m
    gap_mps = np.divide(length_m, duration_s, out=map_mps.copy(), where=duration_s > 0)
    # The gaps that cross an edge describe its neighbourhood too, so they get half of the weight.
    prior_mps = np.sqrt(map_mps * gap_mps)
    counted_mps = prior_mps * _compute_count_correction(sums, priors.is_tunnel[edge])

    reading_count, reading_sum_mps = sums[totals.READING_COUNT], sums[totals.READING_SUM_MPS]
    fix_count = sums[totals.PERIODIC_FIXES] + sums[totals.IRREGULAR_FIXES]
    weight = (fix_count + PRIOR_FIXES) / FIXES_PER_READING
    speed_mps = (counted_mps * weight + reading_sum_mps) / (weight + reading_count)
    max_mps = _compute_max_speeds_mps(sums, gap_mps, priors.top_speed_mps[edge])

    paces = EdgePaces(
        priors.pace_s_per_m.astype(np.float32),
        (1 / (FREE_FLOW_SHARE * priors.top_speed_mps)).astype(np.float32),
    )
    paces.pace_s_per_m[edge] = 1 / np.clip(speed_mps, MIN_SPEED_MPS, max_mps)
    paces.min_pace_s_per_m[edge] = 1 / max_mps
    return paces


def _compute_count_correction(sums: Floats, is_tunnel: Bools) -> Floats:
    """Return the fixes expected on each edge over those counted: above 1 if the edge is fast."""
    irregular_weight = _weigh_irregular_counts(sums)
    fix_count = sums[totals.PERIODIC_FIXES] + irregular_weight * sums[totals.IRREGULAR_FIXES]
    expected = sums[totals.PERIODIC_EXPECTED] + irregular_weight * sums[totals.IRREGULAR_EXPECTED]
    return np.where(is_tunnel, 1.0, (expected + PRIOR_FIXES) / (fix_count + PRIOR_FIXES))


def _weigh_irregular_counts(sums: Floats) -> Floats:
    """Return each edge's weight, from 0 to 1, for the fix counts of trips with no period.

    Fixes at random times come at the same mean rate everywhere. If the rate varies between edges
    by more than chance, the location sets it: the logger reports by distance or at turns, or has
    no signal in some places. Its counts then do not measure time.
    """
    expected = sums[totals.MEAN_RATE_FIXES]
    excess, noise = sums[totals.RATE_EXCESS], sums[totals.RATE_EXCESS_VARIANCE]
    # An edge's relative variance is weighted by its count, and the quietest edges by less.
    shrinkage = 1 / (expected + PRIOR_FIXES)
    fleet_variance = (excess**2 - noise) @ shrinkage / (expected**2 @ shrinkage + EPSILON)
    # A loss of signal is too local to move the fleet's variance, so each edge is tested for it.
    deficit = np.maximum(-excess - RATE_STANDARD_ERRORS * np.sqrt(noise), 0)
    edge_variance = (deficit / (expected + EPSILON)) ** 2
    variance = np.maximum(edge_variance, max(fleet_variance, 0.0))
    return np.exp(-((variance / MAX_RATE_VARIANCE) ** 2))


def _compute_max_speeds_mps(sums: Floats, gap_mps: Floats, top_speed_mps: Floats) -> Floats:
    """Return the highest speed on each edge that its road and its gaps or readings support."""
    length_km = sums[totals.LENGTH_M] / totals.M_PER_KM + EPSILON
    mean_mps = sums[totals.SPEED_SUM] / length_km
    deviation_mps = np.sqrt(np.maximum(sums[totals.SQ_SPEED_SUM] / length_km - mean_mps**2, 0))
    gap_bound_mps = mean_mps + MAX_SPEED_DEVIATIONS * deviation_mps
    # A road whose gaps are faster than free flow on average is better than the map says.
    road_bound_mps = np.maximum(FREE_FLOW_SHARE * top_speed_mps, gap_mps)
    reading_mps = sums[totals.READING_SUM_MPS] / np.maximum(sums[totals.READING_COUNT], 1)
    max_mps = np.maximum(np.minimum(gap_bound_mps, road_bound_mps), reading_mps)
    return np.clip(max_mps, MIN_SPEED_MPS, top_speed_mps)
