"""Measures how close a track is to walking pace around a fix.

The model's scales grow with the time between fixes, because a car covers more road in it. A slow
track does not, and the same error then spans many of its fixes. It is therefore matched much like
the same positions driven at a car's speed.
"""

from trajlib.config.kernel_settings import Tuning
from trajlib.core.jit import inlined
from trajlib.matching.states import Fixes, apart_m, apart_s

# Over a shorter time, a burst of noise would pass for speed.
MIN_BASELINE_S = 20.0


@inlined
def compute_slowness(
    tuning: Tuning, fixes: Fixes, last: int, fix: int, first: int, end: int
) -> float:
    """Return 0 for a step from `last` to `fix` at a car's speed, and up to 1 at walking pace.

    A car at a red light is not slow: it has a car's speed before or after the step.
    """
    step_share = apart_m(fixes, last, fix) / tuning.slow_step_m
    if step_share >= 1:
        return 0.0
    before_mps = _measure_speed_mps(tuning, fixes, fix, first, last - fix)
    after_mps = _measure_speed_mps(tuning, fixes, last, end - 1, fix - last)
    speed_share = max(before_mps, after_mps) / tuning.slow_mps
    return min(max(2 * (1 - max(speed_share, step_share)), 0.0), 1.0)


@inlined
def _measure_speed_mps(tuning: Tuning, fixes: Fixes, fix: int, limit: int, stride: int) -> float:
    """Return the highest straight-line speed from `fix`, doubling `stride` up to index `limit`."""
    speed_mps = 0.0
    while True:
        stride *= 2
        other = min(fix + stride, limit) if stride > 0 else max(fix + stride, limit)
        elapsed_s = abs(apart_s(fixes, fix, other))
        speed_mps = max(speed_mps, apart_m(fixes, fix, other) / max(elapsed_s, MIN_BASELINE_S))
        if elapsed_s >= tuning.slow_baseline_s or other == limit or speed_mps >= tuning.slow_mps:
            return speed_mps


@inlined
def blend_by_slowness(slowness: float, slow_ratio: float) -> float:
    """Return a factor that is 1 at a car's speed and `slow_ratio` at walking pace."""
    return 1 + slowness * (slow_ratio - 1)
