"""What a gap's time says of its route: how far the car went, and whether it lost the sky."""

import math

from trajlib.config.kernel_settings import Tuning
from trajlib.core.jit import inlined
from trajlib.core.readings import speed_at
from trajlib.matching.scoring import Pace, any_pace
from trajlib.matching.states import Fixes, apart_m, apart_s

# A gap is a silence if it is this many times as long as the gaps round it, and those are alike.
SILENT_BEATS = 2.5
STEADY_RATIO = 1.3
NEIGHBOURS = 2
NOISY_SPEED_S = 40.0  # In much shorter gaps, a speed from two fixes is mostly their noise.


@inlined
def expected_pace(tuning: Tuning, fixes: Fixes, last: int, fix: int, first: int, end: int) -> Pace:
    """Give the pace since the `last` fix that was used. Those passed over add only their creep."""
    if last < 0:
        return any_pace()
    pace = _gap_pace(tuning, fixes, fix - 1, fix, first, end)
    crept_m = apart_m(fixes, last, fix - 1) if last < fix - 1 else 0.0
    return Pace(
        pace.expected_m + crept_m, pace.nats_per_short_m, pace.nats_per_long_m, pace.most_nats
    )


@inlined
def _gap_pace(tuning: Tuning, fixes: Fixes, a: int, b: int, first: int, end: int) -> Pace:
    """Expect the speeds read at a gap's ends or else, more weakly, those of the gaps beside it."""
    elapsed_s = apart_s(fixes, a, b)
    read_mps = (speed_at(fixes.readings, a) + speed_at(fixes.readings, b)) / 2
    if not math.isnan(read_mps):
        nats_per_m = 1 / (tuning.read_pace_m + tuning.read_pace_m_per_s2 * elapsed_s**2)
        return Pace(read_mps * elapsed_s, nats_per_m, nats_per_m, tuning.read_pace_nats)
    if a == first or b + 1 == end:
        return any_pace()
    before_mps = apart_m(fixes, a - 1, a) / apart_s(fixes, a - 1, a)
    after_mps = apart_m(fixes, b, b + 1) / apart_s(fixes, b, b + 1)
    slower_mps = min(before_mps, after_mps)
    nats = tuning.lingering_nats * (slower_mps / (max(before_mps, after_mps) + 1)) ** 2
    nats *= elapsed_s / (elapsed_s + NOISY_SPEED_S)
    expected_m = slower_mps * elapsed_s
    return Pace(expected_m, nats / (expected_m + 1), 0.0, nats)


@inlined
def is_silence(fixes: Fixes, fix: int, first: int, end: int, most_s: float) -> bool:
    """Tell whether the gap that a fix ends is a break in a steady beat, of at most `most_s`."""
    if apart_s(fixes, fix - 1, fix) > most_s:
        return False
    shortest_s = math.inf
    longest_s = 0.0
    beats = 0
    for other in range(max(fix - NEIGHBOURS, first + 1), min(fix + NEIGHBOURS + 1, end)):
        if other != fix:
            shortest_s = min(shortest_s, apart_s(fixes, other - 1, other))
            longest_s = max(longest_s, apart_s(fixes, other - 1, other))
            beats += 1
    is_steady = beats >= NEIGHBOURS and longest_s <= STEADY_RATIO * shortest_s
    return is_steady and apart_s(fixes, fix - 1, fix) >= SILENT_BEATS * longest_s


@inlined
def mean_gap_s(fixes: Fixes, fix: int, first: int, end: int) -> float:
    """Give the mean of the gaps on either side of a fix. A trip's ends have one of no time."""
    return apart_s(fixes, max(fix - 1, first), min(fix + 1, end - 1)) / 2
