"""The curve through two fixes that leaves and arrives at their own velocities.

It is a spline in tension: the likeliest path if a velocity is forgotten over some seconds. In a
short gap that is the cubic Hermite curve. In a long one it bends near the ends alone.
"""

import math

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, kernel
from trajlib.core.readings import heading_at, speed_at
from trajlib.core.trips import MAX_GAP_US, Trips
from trajlib.recovery.interface import Queries

# How long a car keeps its speed along its way, and across it.
MEMORY_S = np.array([30.0, 100.0])
# With no readings, a fix's velocity is guessed from its neighbours, and less so in longer gaps.
GUESSING_S = 60.0
SLACKEST = 0.05  # With less tension than this, the formulas lose their digits.


@inlined
def bend(share: float, tension: float, start: float, end: float) -> float:
    """Give the offset from an even pace, in gaps' lengths, for extra slopes at the two ends.

    `tension` is the gap's time over the time in which a velocity is forgotten.
    """
    tension = max(tension, SLACKEST)
    whole = math.exp(-tension)
    after_start = math.exp(-tension * share)
    before_end = math.exp(-tension * (1 - share))
    bulge = (1 + whole - after_start - before_end) / (tension * (1 - whole))
    wave = before_end - after_start - (2 * share - 1) * (1 - whole)
    wave /= tension * (1 + whole) - 2 * (1 - whole)
    return (start - end) / 2 * bulge + (start + end) / 2 * wave


@inlined
def forward_share(share: float, tension: float, start: float, end: float) -> float:
    """Bend a share of a gap's time into a share of its way, which never runs backwards."""
    # Two fast ends make a slow middle, which can at most stand still.
    steepest = max(4.0, tension)
    scale = steepest / max(start + end, start, end, steepest)
    return min(max(share + bend(share, tension, scale * start, scale * end), 0.0), 1.0)


@kernel
def offsets_m(trips: Trips, queries: Queries, is_wanted: Bools, guesses: bool) -> Floats:
    """Give the wanted queries' metres east and north from the straight line to the curve.

    Where a fix has no readings its velocity is the gap's own or, with `guesses`, its neighbours'.
    """
    offset_m = np.zeros((len(queries.fix), 2))
    for trip in range(len(trips.offsets) - 1):
        for query in range(queries.offsets[trip], queries.offsets[trip + 1]):
            fix = queries.fix[query]
            since_us = queries.time_us[query] - trips.time_us[fix]
            if not (since_us and is_wanted[query]):
                continue
            mean, gap_s = compute_mean_velocity(trips, fix)
            before = after = mean
            if guesses and fix > trips.offsets[trip]:
                before = _guessed_velocity(trips, fix - 1, mean, gap_s)
            if guesses and fix + 2 < trips.offsets[trip + 1]:
                after = _guessed_velocity(trips, fix + 1, mean, gap_s)
            ahead = mean / abs(mean) if abs(mean) else 1 + 0j
            start = (_velocity(trips, fix, before) - mean) / ahead
            end = (_velocity(trips, fix + 1, after) - mean) / ahead
            share = since_us / US_PER_S / gap_s
            along = bend(share, gap_s / MEMORY_S[0], start.real, end.real)
            across = bend(share, gap_s / MEMORY_S[1], start.imag, end.imag)
            bent_m = gap_s * complex(along, across) * ahead
            offset_m[query, 0] = bent_m.real
            offset_m[query, 1] = bent_m.imag
    return offset_m


@inlined
def compute_mean_velocity(trips: Trips, fix: int) -> tuple[complex, float]:
    """Give the velocity to the next fix, with east real and north imaginary, and the seconds."""
    gap_s = (trips.time_us[fix + 1] - trips.time_us[fix]) / US_PER_S
    hop_m = geo.offset_m(trips.lon[fix], trips.lat[fix], trips.lon[fix + 1], trips.lat[fix + 1])
    return complex(hop_m[0] / gap_s, hop_m[1] / gap_s), gap_s


@inlined
def _guessed_velocity(trips: Trips, neighbour: int, own: complex, own_s: float) -> complex:
    """Guess the velocity where a gap meets its neighbour. The shorter of the two says more."""
    other, other_s = compute_mean_velocity(trips, neighbour)
    # A car that stands between two fixes has not been anywhere.
    if other_s > MAX_GAP_US / US_PER_S or own == 0:
        return own
    trust = GUESSING_S / (GUESSING_S + other_s) * abs(own) / max(abs(own), abs(other) / 2)
    return own + (other - own) * trust * own_s / (own_s + other_s)


@inlined
def _velocity(trips: Trips, fix: int, guess: complex) -> complex:
    """Give a fix's velocity, taking from a guess whatever its readings leave unknown."""
    speed_mps = speed_at(trips.readings, fix)
    heading = heading_at(trips.readings, fix)
    if math.isnan(heading):
        return guess if math.isnan(speed_mps) or guess == 0 else guess / abs(guess) * speed_mps
    if math.isnan(speed_mps):
        speed_mps = abs(guess)
    return complex(speed_mps * math.sin(heading), speed_mps * math.cos(heading))
