"""Tells the two passes of a repeated hour apart by the order in which a feed's rows were written.

In a file that is written in time order, the clock steps back once. What comes before the step is
of the first pass, and what follows it of the second. A file may be in that order as a whole, or
only within each vehicle or trip, and oldest or newest first. A file that was sorted by its local
times has no such step, and says nothing.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy.ndimage import median_filter

from trajlib.core.arrays import Bools, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.columns import codes_of

UNKNOWN = -1
FIRST_PASS = 0
SECOND_PASS = 1
# Rows in order of arrival are a little out of order. A running median gives the file's own clock.
SMOOTHED_ROWS = 15
FEWEST_TO_SMOOTH = 60
JITTER_US = 300 * US_PER_S
LATEST_ARRIVAL_US = 1200 * US_PER_S
# What it takes to believe that the rows are in order at all.
FEWEST_SURE_ROWS = 5
LEAST_ORDERED_SHARE = 0.8
# A feed may hold the repeated hours of several years.
APART_US = 24 * 3600 * US_PER_S


def passes_by_order(rows: pa.Table) -> Ints:
    """Give each row's pass, or UNKNOWN, from all of a feed's rows near a repeated hour.

    They have `trip_id`, `vehicle_id`, `source_file`, `position` in it, `time_us` as if of the first
    pass, `repeat_us`, which is 0 for a time that is not in doubt, and a `row_hash` of their time
    and position.
    """
    time_us = rows["time_us"].to_numpy()
    repeat_us = rows["repeat_us"].to_numpy()
    file = _file_ranks(rows["source_file"])
    vehicle = codes_of(rows["vehicle_id"]) + 1
    trip = vehicle * (len(rows) + 1) + codes_of(rows["trip_id"]) + 1
    device = np.where(vehicle > 0, -vehicle, trip)
    written = np.lexsort((rows["position"].to_numpy(), file))
    passes = np.full(len(rows), UNKNOWN, np.int8)
    row_hash = rows["row_hash"].to_numpy()

    def assign_passes(ambiguous: Ints) -> None:
        decided = _decide(time_us[ambiguous], int(repeat_us[ambiguous].max(initial=0)))
        if not _is_resent(decided, time_us[ambiguous], row_hash[ambiguous]):
            passes[ambiguous] = np.where(decided == UNKNOWN, passes[ambiguous], decided)

    for night in _nights(time_us, written):
        for key in (np.zeros_like(file), file, vehicle, trip):
            is_whole_file = key is not vehicle and key is not trip
            for order in (night, night[::-1]):
                sequences = _split_by(key, order)
                if is_whole_file:
                    sequences = [each for each in sequences if _is_interleaved(trip[each])]
                if _are_in_order(sequences, time_us, repeat_us):
                    for sequence in sequences:
                        assign_passes(_select_ordered(sequence, device, time_us, repeat_us))
            if (passes[night][repeat_us[night] > 0] != UNKNOWN).mean() > LEAST_ORDERED_SHARE:
                break
    return passes


def _file_ranks(files: pa.ChunkedArray) -> Ints:
    """Rank files by their names, with part-2 before part-10."""
    names = sorted(
        pc.unique(files).to_pylist(),
        key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name or ""),
    )
    return pc.index_in(files, pa.array(names, files.type)).to_numpy().astype(np.int64)


def _nights(time_us: Ints, written: Ints) -> Iterator[Ints]:
    in_order = np.sort(time_us)
    starts_us = in_order[1:][np.diff(in_order) > APART_US]
    yield from _split_by(np.searchsorted(starts_us, time_us, "right"), written)


def _split_by(key: Ints, order: Ints) -> list[Ints]:
    grouped = order[np.argsort(key[order], kind="stable")]
    return np.split(grouped, np.flatnonzero(np.diff(key[grouped])) + 1)


def _is_interleaved(trip: Ints) -> bool:
    """Tell a file in time order from one of whole tracks, where each new track may step back."""
    return bool(np.count_nonzero(np.diff(trip)) >= 2 * (len(np.unique(trip)) - 1))


def _smoothed(time_us: Ints) -> Ints:
    return median_filter(time_us, SMOOTHED_ROWS, mode="nearest")


def _are_in_order(sequences: list[Ints], time_us: Ints, repeat_us: Ints) -> bool:
    """Judge by the times that are not in doubt."""
    sure_us = [time_us[rows[repeat_us[rows] == 0]] for rows in sequences]
    sure_us = [times for times in sure_us if len(times) > 1]
    if sum(map(len, sure_us)) < FEWEST_SURE_ROWS:
        return False
    return bool(np.mean([_rises(times) for times in sure_us]) >= LEAST_ORDERED_SHARE)


def _select_ordered(sequence: Ints, device: Ints, time_us: Ints, repeat_us: Ints) -> Ints:
    """Return the ambiguous rows of one sequence whose order the sequence's other rows bear out."""
    is_ambiguous = repeat_us[sequence] > 0
    ambiguous = sequence[is_ambiguous]
    if not len(ambiguous):
        return ambiguous
    # -1 before the repeated hour, 0 within it and 1 after it.
    period = np.where(is_ambiguous, 0, np.sign(time_us[sequence] - time_us[ambiguous[0]]))
    is_long = len(sequence) >= FEWEST_TO_SMOOTH
    if (np.diff(_smoothed(period)[::SMOOTHED_ROWS] if is_long else period) < 0).any():
        return ambiguous[:0]
    # A device that is ever later than LATEST_ARRIVAL_US may be an hour late in the repeated hour.
    for unambiguous in (sequence[period < 0], sequence[period > 0]):
        clock_us = np.maximum.accumulate(_smoothed(time_us[unambiguous]))
        late = unambiguous[clock_us - time_us[unambiguous] > LATEST_ARRIVAL_US]
        ambiguous = ambiguous[~np.isin(device[ambiguous], device[late])]
    return ambiguous


def _rises(time_us: Ints) -> bool:
    if len(time_us) < FEWEST_TO_SMOOTH:
        return bool((np.diff(time_us) >= 0).all())
    clock_us = _smoothed(time_us)
    is_near_clock = abs(time_us - clock_us) <= LATEST_ARRIVAL_US
    never_falls = (np.maximum.accumulate(clock_us) - clock_us).max() <= JITTER_US
    return bool(never_falls and clock_us[-1] > clock_us[0] and is_near_clock.mean() > 0.9)


def _is_clock_change(time_us: Ints, step_index: int) -> bool:
    """Return whether a backward step is the clock's, and not the arrival of a device's buffer.

    Buffered rows fill a gap in the earlier rows, and then the sequence resumes where it was.
    """
    before_us, after_us = np.split(time_us, [step_index + 1])
    step_us = before_us[-1] - after_us[0]
    stepped_back_us = after_us[after_us <= before_us[-1]]
    is_overlapped = (before_us >= stepped_back_us.min()) & (before_us <= stepped_back_us.max())
    if is_overlapped.sum() > 1:
        return bool(step_us > LATEST_ARRIVAL_US)
    has_resumed = len(stepped_back_us) < len(after_us)
    unfilled_us = before_us[before_us >= stepped_back_us.max()].min() - stepped_back_us.max()
    return bool(unfilled_us > LATEST_ARRIVAL_US and not has_resumed)


def _decide(time_us: Ints, period_us: int) -> Ints:
    """Return the passes of one sequence's ambiguous rows, if its clock steps back exactly once."""
    passes = np.full(len(time_us), UNKNOWN, np.int8)
    # A step this far forward may lead from a row of the second pass to a late one of the first.
    min_unwrap_us = max(period_us - LATEST_ARRIVAL_US, LATEST_ARRIVAL_US)
    steps_us = np.diff(time_us)
    if np.count_nonzero(steps_us < 0) == 1:
        if _is_clock_change(time_us, int(steps_us.argmin())):
            passes[:] = np.r_[FIRST_PASS, np.cumsum(steps_us < 0)]
    elif len(time_us) >= FEWEST_TO_SMOOTH:
        clock_us = _smoothed(time_us)
        steps_us = np.diff(clock_us, prepend=clock_us[0])
        # While both passes' rows are arriving, the median may flicker between them.
        is_wrap = steps_us < -LATEST_ARRIVAL_US
        wraps = np.cumsum(is_wrap.astype(int) - (steps_us > min_unwrap_us))
        wraps_once = wraps[-1] == wraps.max() == 1 and wraps.min() == 0
        if wraps_once and _is_clock_change(clock_us, int(wraps.argmax()) - 1):
            behind_us = clock_us + wraps * period_us - time_us
            for number in (FIRST_PASS, SECOND_PASS):
                passes[abs(behind_us - number * period_us) <= period_us / 3] = number
    passes[_find_overtaking_rows(passes, time_us, min_unwrap_us)] = UNKNOWN
    return passes


def _find_overtaking_rows(passes: Ints, time_us: Ints, min_unwrap_us: int) -> Bools:
    """Return the rows that a long forward step within one pass leaves in doubt."""
    is_doubtful = np.zeros(len(passes), bool)
    is_long_step = (np.diff(time_us) > min_unwrap_us) & (passes[1:] == passes[:-1])
    for step in np.flatnonzero(is_long_step):
        if passes[step] == FIRST_PASS:
            is_doubtful[: step + 1] |= time_us[: step + 1] < time_us[step + 1] - min_unwrap_us
        elif passes[step] == SECOND_PASS:
            is_doubtful[step + 1 :] |= time_us[step + 1 :] > time_us[step] + min_unwrap_us
    return is_doubtful


def _is_resent(passes: Ints, time_us: Ints, row_hash: Ints) -> bool:
    """Return whether the second pass mostly repeats rows of the first, as overlapping files do."""
    is_first = passes == FIRST_PASS
    is_overlap = (passes == SECOND_PASS) & (time_us <= time_us[is_first].max(initial=0))
    is_copy = np.isin(row_hash[is_overlap], row_hash[is_first])
    return 2 * int(is_copy.sum()) > len(is_copy)
