"""Checks each trip's readings against its own track, and sets aside those that contradict it."""

import math

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, kernel
from trajlib.core.readings import heading_at, speed_at
from trajlib.core.trips import Trips

# For each trip and reading: 1 if it was believed, -1 if it was set aside, 0 if there was none.
VERDICT = np.dtype(
    [
        ("speed_mps", "i1"),
        ("heading_deg", "i1"),
        ("accuracy_m", "i1"),
        ("speed_ratio", "f4"),  # The speeds read over the track's own. NaN if it cannot tell.
    ]
)
BELIEVED = 1
SET_ASIDE = -1

LONGEST_HOP_S = 600.0
TELLING_HOP_S = 60.0  # In a longer hop, the motion at its ends says ever less of the rest.
WINDING_PER_S = 0.001  # How much longer than its straight line a hop's road usually is.
STANDING_NOISE_M = 20.0
# The nearest two units, m/s and knots, differ by 1.94. Few hops must differ from the track by more.
SURE_SPEED_RATIO = 1.35
ONE_HOP_SPEED_RATIO = 1.9
# Speeds must rise and fall with the track's, unless they are this near it anyway.
LEAST_CORRELATION = 0.45  # Times the hops' mean weight.
HARMLESS_MISFIT_SHARE = 0.25
FEWEST_CORRELATED_HOPS = 3
SHORTEST_AIMED_HOP_M = 25.0
LEAST_AGREEMENT = 0.4  # The mean cosine between the headings and the hops beside them.
STUCK_AGREEMENT = 0.97  # A heading that never changes is true only of a straight road.
STUCK_SPREAD_DEG = 2 * math.pi  # Radians that are read as degrees lie within this.
NORTHWARD_COS = 0.9
# A receiver whose best fifth is worse than this gives centimetres, or some figure of its own.
WORST_BEST_ACCURACY_M = 40.0


@kernel
def vet_readings(trips: Trips) -> Records:
    """Make the readings that a trip's track contradicts unknown, in place; give each a VERDICT."""
    verdicts: Records = np.zeros(len(trips.offsets) - 1, VERDICT)
    if not len(trips.readings):
        return verdicts
    hop_m = np.zeros((len(trips.time_us), 2))  # East and north, to the next fix.
    for trip, verdict in enumerate(verdicts):
        first, end = trips.offsets[trip], trips.offsets[trip + 1]
        for fix in range(first, end - 1):
            hop_m[fix, 0], hop_m[fix, 1] = geo.offset_m(
                trips.lon[fix], trips.lat[fix], trips.lon[fix + 1], trips.lat[fix + 1]
            )
        own = trips.readings[first:end]
        verdict.speed_mps, verdict.speed_ratio = _judge_speeds(trips, hop_m, first, end)
        if verdict.speed_mps == SET_ASIDE:
            for reading in own:
                reading.speed_mps = np.nan
        verdict.heading_deg = _judge_headings(trips, hop_m, first, end)
        _drop_default_norths(trips, hop_m, first, end)
        verdict.accuracy_m = _judge_accuracies(own)
        for reading in own:
            if verdict.heading_deg == SET_ASIDE:
                reading.heading_deg = np.nan
            if verdict.accuracy_m == SET_ASIDE:
                reading.accuracy_m = np.nan
    return verdicts


def as_seen(dense: Trips, is_seen: Bools) -> Trips:
    """Keep some fixes, and check their readings as a night would with no more than those."""
    sparse = dense.where(is_seen)
    vet_readings(sparse)
    return sparse


@inlined
def _hop_s(trips: Trips, fix: int) -> float:
    return float((trips.time_us[fix + 1] - trips.time_us[fix]) / US_PER_S)


@inlined
def _weight(elapsed_s: float) -> float:
    return 1 / (1 + elapsed_s / TELLING_HOP_S) if elapsed_s <= LONGEST_HOP_S else 0.0


@inlined
def _judge_speeds(trips: Trips, hop_m: Floats, first: int, end: int) -> tuple[int, float]:
    """Compare the distance that the speeds add up to with the distance that the fixes cover."""
    read_m = covered_m = hops = 0.0
    known = 0
    for fix in range(first, end):
        known += not math.isnan(trips.readings[fix].speed_mps)
        weight, read_mps, track_mps = _hop_speeds(trips, hop_m, fix, end)
        if weight:
            read_m += weight * read_mps * _hop_s(trips, fix)
            covered_m += weight * track_mps * _hop_s(trips, fix)
            hops += weight
    if not hops:
        return BELIEVED * (known > 0), math.nan
    ratio = (read_m + STANDING_NOISE_M) / (covered_m + STANDING_NOISE_M)
    limit = SURE_SPEED_RATIO * (ONE_HOP_SPEED_RATIO / SURE_SPEED_RATIO) ** (1 / (0.5 + hops))
    is_believed = 1 / limit < ratio < limit and _follow_track(trips, hop_m, first, end)
    return BELIEVED if is_believed else SET_ASIDE, ratio


@inlined
def _hop_speeds(trips: Trips, hop_m: Floats, fix: int, end: int) -> tuple[float, float, float]:
    """Give how much the hop after a fix tells, its speed as read, and its speed on the track."""
    if fix + 1 == end:
        return 0.0, 0.0, 0.0
    elapsed_s = _hop_s(trips, fix)
    start_mps = speed_at(trips.readings, fix)
    end_mps = speed_at(trips.readings, fix + 1)
    # One end is evidence too: in a wrong unit, most speeds may be too high to have been read.
    read_mps = (np.fmin(start_mps, end_mps) + np.fmax(start_mps, end_mps)) / 2
    straight_m = math.hypot(hop_m[fix, 0], hop_m[fix, 1])
    # A standing receiver's noise is no distance.
    is_moving = max(read_mps * elapsed_s, straight_m) > STANDING_NOISE_M or read_mps > 1
    if math.isnan(read_mps) or not is_moving:
        return 0.0, 0.0, 0.0
    return _weight(elapsed_s), read_mps, straight_m * (1 / elapsed_s + WINDING_PER_S)


@inlined
def _follow_track(trips: Trips, hop_m: Floats, first: int, end: int) -> bool:
    """Tell speeds that belong to their fixes from stuck or stray ones of the right size."""
    hops = 0
    weights = read = track = read_sq = track_sq = product = 0.0
    for fix in range(first, end):
        weight, read_mps, track_mps = _hop_speeds(trips, hop_m, fix, end)
        if weight:
            hops += 1
            weights += weight
            read += read_mps
            track += track_mps
            read_sq += read_mps**2
            track_sq += track_mps**2
            product += read_mps * track_mps
    misfit_sq = read_sq - 2 * product + track_sq
    if hops < FEWEST_CORRELATED_HOPS or misfit_sq < HARMLESS_MISFIT_SHARE**2 * track_sq:
        return True
    spreads = (read_sq - read**2 / hops) * (track_sq - track**2 / hops)
    correlation = (product - read * track / hops) / math.sqrt(max(spreads, 1e-6))
    return correlation > LEAST_CORRELATION * weights / hops


@inlined
def _cosine(heading: float, hop_m: Floats, hop: int) -> float:
    """Give the cosine between a heading and a hop, or NaN if either has no direction."""
    east_m, north_m = hop_m[hop, 0], hop_m[hop, 1]
    straight_m = math.hypot(east_m, north_m)
    if straight_m < SHORTEST_AIMED_HOP_M:
        return math.nan
    return float((math.sin(heading) * east_m + math.cos(heading) * north_m) / straight_m)


@inlined
def _judge_headings(trips: Trips, hop_m: Floats, first: int, end: int) -> int:
    """Compare the headings with the way that the fixes go, as they are and counted from east."""
    agreement = from_east = weights = 0.0
    least_deg = math.inf
    most_deg = -math.inf
    aim_m = np.float64(0.0), np.float64(0.0)
    start = first
    for fix in range(first + 1, end):
        # A dense track's hops are joined until they are long enough to have a direction.
        aim_m = aim_m[0] + hop_m[fix - 1, 0], aim_m[1] + hop_m[fix - 1, 1]
        straight_m = math.hypot(*aim_m)
        if straight_m < SHORTEST_AIMED_HOP_M:
            continue
        weight = _weight((trips.time_us[fix] - trips.time_us[start]) / US_PER_S)
        for side in (start, fix):
            heading = heading_at(trips.readings, side)
            if not math.isnan(heading):
                east, north = math.sin(heading), math.cos(heading)
                agreement += weight * (east * aim_m[0] + north * aim_m[1]) / straight_m
                from_east += weight * (north * aim_m[0] + east * aim_m[1]) / straight_m
                weights += weight
                least_deg = min(least_deg, trips.readings[side].heading_deg)
                most_deg = max(most_deg, trips.readings[side].heading_deg)
        aim_m = np.float64(0.0), np.float64(0.0)
        start = fix
    if not weights:
        return 0
    is_stuck = most_deg == least_deg or most_deg <= STUCK_SPREAD_DEG
    needed = STUCK_AGREEMENT if is_stuck else LEAST_AGREEMENT
    is_believed = agreement >= needed * weights and from_east < agreement + 0.1 * weights
    return BELIEVED if is_believed else SET_ASIDE


@inlined
def _drop_default_norths(trips: Trips, hop_m: Floats, first: int, end: int) -> None:
    """Many receivers write 0 when they have no heading, so believe it only on the way north."""
    for fix in range(first, end):
        if trips.readings[fix].heading_deg == 0:
            before = _cosine(0.0, hop_m, fix - 1) if fix > first else math.nan
            if not (before > NORTHWARD_COS or _cosine(0.0, hop_m, fix) > NORTHWARD_COS):
                trips.readings[fix].heading_deg = np.nan


@inlined
def _judge_accuracies(readings: Records) -> int:
    known = good = 0
    for reading in readings:
        known += not math.isnan(reading.accuracy_m)
        good += reading.accuracy_m <= WORST_BEST_ACCURACY_M
    if not known:
        return 0
    return BELIEVED if 5 * good >= known else SET_ASIDE
