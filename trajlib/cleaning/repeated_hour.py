"""Assigns local times in the repeated hour to their pass, where the track leaves no doubt.

This is for the fixes that the order of the feed's rows leaves ambiguous. That a fix continues a
track proves nothing, since the vehicle may have been off for an hour and resumed where it stopped.
Only what a vehicle cannot do counts:

1. Two fixes that are out of each other's reach in the clock time between them belong to different
   passes. Chains of such pairs divide fixes into two sides.
2. A fix that is out of reach of the last fix before the hour is not of the first pass, and one that
   is out of reach of the first fix after it is not of the second. That says which side is which.
"""

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from trajlib.cleaning.faults import RawFixes
from trajlib.core import geo
from trajlib.core.arrays import Bools, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.reasons import Reason

FIRST_PASS = 0
SECOND_PASS = 1
NOISE_ALLOWANCE_M = 200.0
COMPARED_NEIGHBOURS = 8
# An outlier or a lasting jump also makes two sides, but they do not keep alternating.
MIN_ALTERNATIONS = 10


def settle_repeated_hours(raw: RawFixes, max_speed_mps: float, repeat_us: int) -> None:
    """Keep each `ambiguous_time` fix whose pass is certain, and give it its true time.

    Such fixes arrive timed as in the first pass, which is `repeat_us` before the second.
    """
    is_ambiguous = raw.reason == Reason.AMBIGUOUS_TIME
    if not is_ambiguous.any():
        return
    is_usable = (is_ambiguous | (raw.reason == Reason.KEPT)) & geo.is_position(raw.lon, raw.lat)
    rows = np.flatnonzero(is_usable & np.isin(raw.group, raw.group[is_ambiguous]))
    rows = rows[np.lexsort([key[rows] for key in (raw.lat, raw.lon, raw.time_us, raw.group)])]
    ambiguous = rows[is_ambiguous[rows]]
    if not len(ambiguous):
        return
    side = _label_sides(raw, ambiguous, max_speed_mps)
    is_impossible = _find_impossible_passes(raw, rows, max_speed_mps, repeat_us)
    is_refuted = np.isin(side, side[is_impossible])
    is_certain = is_refuted[FIRST_PASS] != is_refuted[SECOND_PASS]
    is_certain &= _count_alternations(side) >= MIN_ALTERNATIONS
    is_certain &= ~_find_repeated_positions(raw, ambiguous, side)
    raw.reason[ambiguous[is_certain]] = Reason.KEPT
    raw.time_us[ambiguous[is_certain & is_refuted[FIRST_PASS]]] += repeat_us


def _is_out_of_reach(
    raw: RawFixes, earlier: Ints, later: Ints, max_speed_mps: float, shift_us: int = 0
) -> Bools:
    """Compare pairs of fixes, adding `shift_us` to the time between them. Groups are unrelated."""
    elapsed_s = (raw.time_us[later] - raw.time_us[earlier] + shift_us) / US_PER_S
    distance_m = geo.distances_m(raw.lon[earlier], raw.lat[earlier], raw.lon[later], raw.lat[later])
    is_same_group = raw.group[earlier] == raw.group[later]
    return is_same_group & (distance_m > max_speed_mps * elapsed_s + NOISE_ALLOWANCE_M)


def _label_sides(raw: RawFixes, ambiguous: Ints, max_speed_mps: float) -> Ints:
    """Label each hypothesis, by pass and then by fix. Those with one label imply each other."""
    fix_count = len(ambiguous)
    earlier = np.repeat(np.arange(fix_count), COMPARED_NEIGHBOURS)
    later = earlier + np.tile(np.arange(1, COMPARED_NEIGHBOURS + 1), fix_count)
    later = np.minimum(later, fix_count - 1)
    is_conflict = _is_out_of_reach(raw, ambiguous[earlier], ambiguous[later], max_speed_mps)
    earlier = earlier[is_conflict]
    later = later[is_conflict]
    links = (np.r_[earlier, later], np.r_[later, earlier] + fix_count)
    graph = coo_array((np.ones(2 * len(earlier), bool), links), shape=(2 * fix_count,) * 2)
    _, label = connected_components(graph, directed=False)
    return label.reshape(2, fix_count)


def _find_impossible_passes(
    raw: RawFixes, rows: Ints, max_speed_mps: float, repeat_us: int
) -> Bools:
    """Return which passes the fixes around the hour rule out, by pass and then by ambiguous fix."""
    is_ambiguous = raw.reason[rows] == Reason.AMBIGUOUS_TIME
    ambiguous = rows[is_ambiguous]
    anchors = rows[~is_ambiguous]
    if not len(anchors):
        return np.zeros((2, len(ambiguous)), bool)
    # A jump among the anchors means an outlier or a second receiver, so they prove nothing.
    is_jump = _is_out_of_reach(raw, anchors[:-1], anchors[1:], max_speed_mps)
    jump_count = np.cumsum(np.r_[False, is_jump])
    following = np.cumsum(~is_ambiguous)[is_ambiguous]
    previous = following - 1

    def is_reliable(anchor: Ints, direction: int) -> Bools:
        neighbour = anchor + direction
        has_neighbour = (neighbour >= 0) & (neighbour < len(anchors))
        is_same_group = raw.group[anchors.take(neighbour, mode="clip")] == raw.group[ambiguous]
        outermost = anchor + direction * COMPARED_NEIGHBOURS
        has_jump = jump_count.take(outermost, mode="clip") != jump_count.take(anchor, mode="clip")
        return has_neighbour & is_same_group & ~has_jump

    before = anchors.take(previous, mode="clip")
    after = anchors.take(following, mode="clip")
    is_not_first = _is_out_of_reach(raw, before, ambiguous, max_speed_mps)
    is_not_first &= is_reliable(previous, -1)
    is_not_second = _is_out_of_reach(raw, ambiguous, after, max_speed_mps, -repeat_us)
    is_not_second &= is_reliable(following, 1)
    return np.array([is_not_first, is_not_second])


def _count_alternations(side: Ints) -> Ints:
    """Return, for each fix, how often its two sides take turns in clock order."""
    component = side.min(axis=0)
    order = np.argsort(component, kind="stable")
    is_alternation = (np.diff(component[order]) == 0) & (np.diff(side[FIRST_PASS][order]) != 0)
    counts = np.bincount(component[order][1:][is_alternation], minlength=side.max() + 1)
    return counts[component]


def _find_repeated_positions(raw: RawFixes, ambiguous: Ints, side: Ints) -> Bools:
    """Return which fixes have a side with few distinct positions, as a stale or tower fix makes."""
    positions = np.unique(np.c_[side[FIRST_PASS], raw.lon[ambiguous], raw.lat[ambiguous]], axis=0)
    counts = np.bincount(positions[:, 0].astype(np.int64), minlength=side.max() + 1)
    return counts[side].min(axis=0) < MIN_ALTERNATIONS // 2
