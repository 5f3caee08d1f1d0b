"""Chooses the times at which a trip is recovered."""

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import kernel
from trajlib.core.trips import MAX_GAP_US, Trips
from trajlib.recovery.interface import Queries


def at_fixes(trips: Trips) -> Queries:
    """Ask only for the fixes' own times."""
    return Queries(trips.offsets, trips.time_us, np.arange(len(trips.time_us)))


@kernel
def most_points(trips: Trips, step_us: int) -> Ints:
    """Bound the number of times that `on_grid` gives each trip."""
    counts = np.ones(len(trips.offsets) - 1, np.int64)
    for trip in range(len(counts)):
        for fix in range(trips.offsets[trip] + 1, trips.offsets[trip + 1]):
            gap_us = trips.time_us[fix] - trips.time_us[fix - 1]
            counts[trip] += 2 + gap_us // step_us if gap_us <= MAX_GAP_US else 1
    return counts


@kernel
def on_grid(trips: Trips, step_us: int) -> Queries:
    """Ask for each fix's time, and for every `step_us` from the trip's first."""
    offsets = np.zeros(len(trips.offsets), np.int64)
    count = 0
    time_us, latest = np.empty((2, most_points(trips, step_us).sum()), np.int64)
    for trip in range(len(offsets) - 1):
        first, end = trips.offsets[trip], trips.offsets[trip + 1]
        for fix in range(first, end):
            now_us = trips.time_us[fix]
            next_us = trips.time_us[fix + 1] if fix + 1 < end else now_us
            time_us[count] = now_us
            latest[count] = fix
            count += 1
            if next_us - now_us <= MAX_GAP_US:
                slot_us = now_us + step_us - (now_us - trips.time_us[first]) % step_us
                for grid_us in range(slot_us, next_us, step_us):
                    time_us[count] = grid_us
                    latest[count] = fix
                    count += 1
        offsets[trip + 1] = count
    return Queries(offsets, time_us[:count], latest[:count])


@kernel
def at_times(trips: Trips, wanted_us: Ints, starts: Ints, ends: Ints) -> Queries:
    """Ask for each fix's time, and for `wanted_us[starts[i]:ends[i]]` of trip `i`.

    Those times must rise and lie within the trip.
    """
    offsets = np.zeros(len(trips.offsets), np.int64)
    count = 0
    time_us, latest = np.empty((2, len(trips.time_us) + (ends - starts).sum()), np.int64)
    for trip in range(len(offsets) - 1):
        wanted = starts[trip]
        for fix in range(trips.offsets[trip], trips.offsets[trip + 1]):
            while wanted < ends[trip] and wanted_us[wanted] < trips.time_us[fix]:
                is_bridged = trips.time_us[fix] - trips.time_us[fix - 1] <= MAX_GAP_US
                if is_bridged and wanted_us[wanted] > time_us[count - 1]:
                    time_us[count] = wanted_us[wanted]
                    latest[count] = fix - 1
                    count += 1
                wanted += 1
            time_us[count] = trips.time_us[fix]
            latest[count] = fix
            count += 1
        offsets[trip + 1] = count
    return Queries(offsets, time_us[:count], latest[:count])


def at_dense_times(sparse: Trips, dense: Trips) -> tuple[Queries, Ints]:
    """Ask for the times of denser forms of the same trips, as far as the sparse ones reach.

    Also gives the dense fix at each query's time, or -1 for a sparse fix that has none.
    """
    starts, ends = _within(sparse, dense)
    queries = at_times(sparse, dense.time_us, starts, ends)
    fix = latest_at(queries, dense.offsets, dense.time_us)
    return queries, np.where(dense.time_us[fix] == queries.time_us, fix, -1)


@kernel
def _within(sparse: Trips, dense: Trips) -> tuple[Ints, Ints]:
    starts, ends = np.empty((2, len(sparse.offsets) - 1), np.int64)
    for trip, first in enumerate(dense.offsets[:-1]):
        time_us = dense.time_us[first : dense.offsets[trip + 1]]
        starts[trip] = first + np.searchsorted(time_us, sparse.time_us[sparse.offsets[trip]])
        ends[trip] = first + np.searchsorted(time_us, sparse.time_us[sparse.offsets[trip + 1] - 1])
    return starts, ends


@kernel
def latest_at(queries: Queries, offsets: Ints, time_us: Ints) -> Ints:
    """Find the last of the same trips' other times at or before each query, or else the first."""
    found = np.empty(len(queries.time_us), np.int64)
    for trip, other in enumerate(offsets[:-1]):
        for query in range(queries.offsets[trip], queries.offsets[trip + 1]):
            while other + 1 < offsets[trip + 1] and time_us[other + 1] <= queries.time_us[query]:
                other += 1
            found[query] = other
    return found


def evenly(trips: Trips, step_us: int) -> Queries:
    """Ask for each fix's time, and cut each gap into equal steps of about `step_us`."""
    gap_us = np.diff(trips.time_us, append=0)
    gap_us[trips.offsets[1:] - 1] = 0
    steps = np.where(gap_us > MAX_GAP_US, 1, np.maximum((gap_us + step_us // 2) // step_us, 1))
    starts, step = ragged.spans(0 * steps, steps)
    fix = ragged.row_of_each(starts)
    time_us = trips.time_us[fix] + gap_us[fix] * step // steps[fix]
    return Queries(starts[trips.offsets], time_us, fix)


def share_of_gap(time_us: Ints, before: Ints, at_us: Ints) -> Floats:
    """Give how far each of `at_us` is from `time_us[before]` to the time after that."""
    since_us = at_us - time_us[before]
    gap_us = time_us[np.minimum(before + 1, len(time_us) - 1)] - time_us[before]
    return np.divide(since_us, gap_us, out=np.zeros(len(at_us)), where=since_us > 0)


def interpolate(offsets: Ints, time_us: Ints, values: Floats, queries: Queries) -> Floats:
    """Read rows that are known at some of each trip's times, in straight lines between those."""
    before = latest_at(queries, offsets, time_us)
    share = share_of_gap(time_us, before, queries.time_us).astype(values.dtype)
    return values[before] + (share * (values[before + (share > 0)] - values[before]).T).T
