"""Where in time a trip's fixes are, or would have been had the receiver reported them all."""

from typing import NamedTuple

from trajlib.core.arrays import Floats, Records
from trajlib.core.jit import inlined

PERIODIC, BY_DISTANCE, IRREGULAR = range(3)
# Durations or lengths that differ by less than this share are one step, with some jitter. On
# Porto's history, 0.15 takes five times as many trips logged by distance for periodic ones.
STEP_TOLERANCE = 0.05
# A trip has a constant step if all its inner gaps have it, but for one gap or this share of them.
MAX_OUTAGE_SHARE = 0.25
MIN_CONSTANT_STEPS = 2
# A fix counts for the route within this time of it, which averages out its position error.
# Chosen on Porto's history.
SMOOTHING_S = 9.0


class Sampling(NamedTuple):
    """How a trip was sampled, judged by its inner gaps: a trip's ends are not set by a timer."""

    mode: int
    interval_s: float  # The period if PERIODIC, and the mean inner gap if IRREGULAR.


class GapSamples(NamedTuple):
    """The fixes of one gap, which are evenly spaced in time."""

    gap_s: float
    step_count: int  # More than 1 if a periodic receiver missed fixes in the gap.
    start_weight: float  # Half of a fix, since the previous gap has the rest; 0 at a trip's start.
    end_weight: float


@inlined
def _is_same_step(value: float, step: float) -> bool:
    return abs(value - step) <= STEP_TOLERANCE * step


@inlined
def _find_constant_step(values: Floats) -> tuple[int, float]:
    """Return the count and the mean of `values` that share one step, or zeros if too few do."""
    # Boyer and Moore's majority vote finds the step, if there is one, with no sort.
    candidate = 0.0
    votes = 0
    for value in values:
        candidate = candidate if votes else float(value)
        votes += 1 if _is_same_step(value, candidate) else -1
    count = 0
    total = 0.0
    for value in values:
        if _is_same_step(value, candidate):
            count += 1
            total += value
    has_few_outages = len(values) - count <= max(1.0, MAX_OUTAGE_SHARE * len(values))
    if has_few_outages and count >= MIN_CONSTANT_STEPS and total > 0:
        return count, total / count
    return 0, 0.0


@inlined
def find_sampling(fixes: Records) -> Sampling:
    """Return the sampling of a trip, from its DRIVEN_FIX rows."""
    inner = fixes[1:-2]
    periodic_count, period_s = _find_constant_step(inner["gap_s"])
    equidistant_count, _ = _find_constant_step(inner["straight_m"])
    # A tie is a drive at constant speed, whose fixes could show no contrast between its edges.
    if equidistant_count >= max(periodic_count, 1):
        return Sampling(BY_DISTANCE, 0.0)
    if periodic_count:
        return Sampling(PERIODIC, period_s)
    return Sampling(IRREGULAR, inner["gap_s"].sum() / max(len(inner), 1))


@inlined
def count_steps(sampling: Sampling, gap_s: float) -> int:
    """Return the number of sampling intervals in a gap, which is 1 unless fixes were missed."""
    return max(round(gap_s / sampling.interval_s), 1) if sampling.mode == PERIODIC else 1


@inlined
def count_fixes_before(samples: GapSamples, elapsed_s: float) -> float:
    """Return the weight of the gap's fixes, missed ones included, in its first `elapsed_s`.

    Each fix is smoothed over a triangle in time, which is centred on it.
    """
    step_s = samples.gap_s / samples.step_count
    step = min(int(elapsed_s / step_s), samples.step_count - 1)
    since_s = elapsed_s - step * step_s
    smoothing_s = min(SMOOTHING_S, step_s / 2)
    start_weight = samples.start_weight if step == 0 else 0.5
    end_weight = samples.end_weight if step == samples.step_count - 1 else 0.5
    earlier_steps = samples.start_weight + step - 0.5 if step else 0.0
    start_share = 1 - max(1 - since_s / smoothing_s, 0.0) ** 2
    end_share = max(1 - (step_s - since_s) / smoothing_s, 0.0) ** 2
    return earlier_steps + start_weight * start_share + end_weight * end_share
