"""Sorts fixes, filters their outliers, and gives every fix a trip or a reason."""

from typing import NamedTuple

import numpy as np

from trajlib.cleaning import faults, splitting
from trajlib.cleaning.driving import mark_driving
from trajlib.cleaning.faults import RawFixes
from trajlib.cleaning.misdated import drop_misdated_fixes
from trajlib.cleaning.occupancy import repair_flickers
from trajlib.cleaning.outlier_filter import allocate_workspace, filter_outliers
from trajlib.cleaning.splitting import OVERRUN_US, day_of
from trajlib.config.kernel_settings import Rules
from trajlib.core import ragged
from trajlib.core.arrays import Bools, Ints, Records
from trajlib.core.clocks import midnights_around
from trajlib.core.jit import borrowing, kernel
from trajlib.core.readings import readings_at
from trajlib.core.reasons import Boundary, Reason
from trajlib.core.trips import MAX_GAP_US, NO_TIME, Trips

# A group is a named trip, a whole vehicle, or a vehicle between two of its named trips.
NAMED, UNNAMED, VACANT = range(3)


class Cleaned(NamedTuple):
    """The trips found, in order of group and time. Rejects are the fixes given a reason."""

    trips: Trips
    rows: Ints  # Where each of the trips' fixes is in the input.
    date: Ints  # For each input fix, its trip's local date or else its own, in days since 1970.
    track: Ints  # As `rows`, with the parked and isolated fixes too.
    boundary: Ints  # Before each fix of the track, and after the last. NAMED at a group's ends.
    is_driving: Bools  # What `mark_driving` gives each fix of the track.

    @property
    def first_rows(self) -> Ints:
        """Where each trip's first fix is in the input."""
        return self.rows[self.trips.offsets[:-1]]


def clean_fixes(
    raw: RawFixes, readings: Records, group_kind: Ints, rules: Rules, timezone: str
) -> Cleaned:
    """Clean whole groups of fixes, writing reasons to `raw.reason` and repairing `raw.occupied`.

    `group_kind` is NAMED, UNNAMED or VACANT for each fix.
    """
    days, midnights_us = midnights_around(raw.time_us, timezone)
    groups, order = sort_fixes(raw)
    track, boundary, is_driving, day = _clean_groups(
        raw, readings, group_kind, groups, order, rules, midnights_us
    )
    is_kept = raw.reason[track] == Reason.KEPT.value
    rows = track[is_kept]
    offsets = np.append(np.flatnonzero(boundary[:-1][is_kept]), len(rows))
    columns = raw.time_us[rows], raw.lon[rows], raw.lat[rows], readings_at(readings, rows)
    return Cleaned(Trips(offsets, *columns), rows, days[day], track, boundary, is_driving)


@kernel
def _clean_groups(
    raw: RawFixes,
    readings: Records,
    group_kind: Ints,
    groups: Ints,
    order: Ints,
    rules: Rules,
    midnights_us: Ints,
) -> tuple[Ints, Ints, Bools, Ints]:
    track, day = np.empty((2, len(order)), np.int64)
    boundaries = np.zeros(len(order) + 1, np.int8)
    follows_jump, is_driving = np.zeros((2, len(order)), np.bool_)
    workspace = allocate_workspace(np.diff(groups).max() if len(order) else 0)
    fixes = Trips(groups, raw.time_us, raw.lon, raw.lat, readings)
    count = 0
    for group in range(len(groups) - 1):
        group_rows = order[groups[group] : groups[group + 1]]
        rows = track[count:]
        rows = rows[: faults.drop_impossible(raw, group_rows, rows)]
        rows = rows[: faults.drop_duplicates(raw, rows)]
        kind = group_kind[rows[0]] if len(rows) else NAMED
        if kind == NAMED:
            rows = rows[: drop_misdated_fixes(raw, rows, midnights_us)]
        filter_outliers(raw, readings, rows, rules.max_speed_mps, workspace, follows_jump)
        rows = rows[: faults.keep_unrefused(raw, rows)]
        repair_flickers(raw, rows)
        mark_driving(fixes, rows, is_driving[count:])
        boundary = boundaries[count : count + len(rows) + 1]
        for index, row in enumerate(rows):
            boundary[index] = Boundary.JUMP.value * follows_jump[row]
        boundary[0] = boundary[-1] = Boundary.NAMED.value
        if kind != NAMED:
            splitting.mark_breaks(raw, rows, is_driving[count:], rules, boundary)
        splitting.mark_new_days(raw, rows, midnights_us, boundary)
        # One fix between two fares is a trip, since it has the driving from one to the other.
        if kind == UNNAMED or (kind == VACANT and len(rows) > 1):
            splitting.drop_lone_fixes(raw, rows, rules.stay_radius_m, boundary)
        _assign_days(raw, group_rows, rows, boundary, midnights_us, day)
        count += len(rows)
    return track[:count], boundaries[: count + 1], is_driving[:count], day


def sort_fixes(raw: RawFixes) -> tuple[Ints, Ints]:
    """Return each group's offset, and the rows by group and time, however they arrived."""
    groups = ragged.offsets_of(np.bincount(raw.group))
    order, tied = _sort_by_time(raw, groups)
    keys = (raw.tiebreak, raw.lat, raw.lon, raw.time_us, raw.group)
    order[tied] = order[tied][np.lexsort([key[order[tied]] for key in keys])]
    return groups, order


@kernel
def _sort_by_time(raw: RawFixes, groups: Ints) -> tuple[Ints, Ints]:
    """Return the rows by group and time, and the positions in that list that share a time."""
    order, time_us = np.empty((2, len(raw.group)), np.int64)
    is_tied = np.zeros(len(order), np.bool_)
    cursor = groups.copy()
    is_sorted = np.ones(len(groups) - 1, np.bool_)
    for row, group in enumerate(raw.group):
        index = cursor[group]
        order[index], time_us[index] = row, raw.time_us[row]
        if index > groups[group] and time_us[index - 1] > time_us[index]:
            is_sorted[group] = False
        cursor[group] += 1
    for group in range(len(groups) - 1):
        if not is_sorted[group]:
            rows = order[groups[group] : groups[group + 1]]
            times_us = time_us[groups[group] : groups[group + 1]]
            by_time = np.argsort(times_us)
            rows[:], times_us[:] = rows[by_time], times_us[by_time]
        for index in range(groups[group] + 1, groups[group + 1]):
            if time_us[index] == time_us[index - 1]:
                is_tied[index - 1] = is_tied[index] = True
    return order, np.flatnonzero(is_tied)


@borrowing
def _assign_days(
    raw: RawFixes, group_rows: Ints, track: Ints, boundary: Ints, midnights_us: Ints, day: Ints
) -> None:
    """File each fix under its trip's day, and each reject under that of a trip at its time."""
    following, trip_day = 0, 0  # The position in `track` of the next kept fix, and the last's day.
    previous_us = NO_TIME - MAX_GAP_US - 1
    for row in group_rows:
        now_us, reason = raw.time_us[row], raw.reason[row]
        if reason == Reason.KEPT:
            while track[following] != row:
                following += 1
            if boundary[following]:
                trip_day = day_of(midnights_us, now_us)
            day[row], previous_us = trip_day, now_us
            following += 1
            continue
        day[row] = day_of(midnights_us, now_us)
        if reason == Reason.PARKED or reason == Reason.ISOLATED:
            continue
        while following < len(track) and raw.reason[track[following]] != Reason.KEPT:
            following += 1
        has_next = following < len(track)
        until_us = raw.time_us[track[following]] - now_us if has_next else MAX_GAP_US + 1
        if not boundary[following] or now_us - previous_us <= min(until_us - 1, MAX_GAP_US):
            if now_us < midnights_us[trip_day + 1] + OVERRUN_US:
                day[row] = trip_day
        elif until_us <= MAX_GAP_US:
            day[row] = day_of(midnights_us, raw.time_us[track[following]])
