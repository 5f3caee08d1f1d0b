"""Rejects the fixes of a named trip whose clock or date was wrong, and would stretch the trip."""

from trajlib.cleaning.faults import RawFixes, apart_m, keep_unrefused
from trajlib.cleaning.splitting import MARGIN_AFTER_US, MARGIN_BEFORE_US, REUSE_GAP_US, day_of
from trajlib.core.arrays import Ints
from trajlib.core.clocks import US_PER_HOUR
from trajlib.core.jit import borrowing, inlined
from trajlib.core.reasons import Reason
from trajlib.core.trips import MAX_GAP_US

MIN_DRIVE_FIXES = 4
MIN_STEP_M = 30.0  # Where the vehicle stands, any time would fit.


@borrowing
def drop_misdated_fixes(raw: RawFixes, rows: Ints, midnights_us: Ints) -> int:
    """Move the fixes that are not misdated to the front of `rows`, and return their count.

    A burst is a run of fixes with no gap over MAX_GAP_US. Each is judged by longer ones beside it.
    """
    previous_start = start = 0
    end = _find_burst_end(raw, rows, start)
    if end >= len(rows):
        return len(rows)
    while start < len(rows):
        next_end = _find_burst_end(raw, rows, end)
        burst = rows[start:end]
        # Only the fixes that a run of the burst's own date reads can be evidence.
        day = day_of(midnights_us, raw.time_us[burst[0]])
        first, last = previous_start, next_end - 1
        while raw.time_us[rows[first]] < midnights_us[day] - MARGIN_BEFORE_US:
            first += 1
        while last >= end and raw.time_us[rows[last]] > midnights_us[day + 1] + MARGIN_AFTER_US:
            last -= 1
        if _is_misdated(raw, burst, rows[first:start], rows[end : last + 1]):
            for row in burst:
                raw.reason[row] = Reason.MISDATED
        previous_start, start, end = start, end, next_end
    return keep_unrefused(raw, rows)


@inlined
def _find_burst_end(raw: RawFixes, rows: Ints, start: int) -> int:
    end = min(start + 1, len(rows))
    while end < len(rows) and raw.time_us[rows[end]] - raw.time_us[rows[end - 1]] <= MAX_GAP_US:
        end += 1
    return end


@borrowing
def _is_misdated(raw: RawFixes, burst: Ints, before: Ints, after: Ints) -> bool:
    """Return whether `burst` belongs in a drive beside it, or is one fix hours beyond its end."""
    for drive, other, adjacent in ((before, after, -1), (after, before, 0)):
        if len(drive) < max(MIN_DRIVE_FIXES, len(burst) + 1):
            continue
        is_lone_end = len(burst) == 1 and not len(other)
        gap_us = abs(raw.time_us[burst[0]] - raw.time_us[drive[adjacent]])
        if is_lone_end and gap_us > REUSE_GAP_US:
            return True
        for index in range(1, len(drive)):
            start, end = drive[index - 1], drive[index]
            is_outer_step = index == 1 or index == len(drive) - 1
            if _lies_on_step(raw, burst[0], start, end, 2 * is_outer_step):
                if is_lone_end and not is_outer_step:
                    return True
                if _fits_at_whole_hours(raw, burst, start, end, 2 * is_outer_step):
                    return True
    return False


@inlined
def _lies_on_step(raw: RawFixes, row: int, start: int, end: int, extra_steps: int) -> bool:
    """Return whether a fix lies along a moving step, or up to `extra_steps` beyond it."""
    step_m = apart_m(raw, start, end)
    detour_m = apart_m(raw, start, row) + apart_m(raw, row, end) - step_m
    return step_m > MIN_STEP_M and detour_m < (1 + 2 * extra_steps) * step_m


@inlined
def _fits_at_whole_hours(
    raw: RawFixes, burst: Ints, start: int, end: int, extra_steps: int
) -> bool:
    """Return whether a shift of whole hours puts `burst` within a step, or `extra_steps` beyond."""
    step_us = raw.time_us[end] - raw.time_us[start]
    since_us = (raw.time_us[burst[0]] - raw.time_us[start] + extra_steps * step_us) % US_PER_HOUR
    # A few fixes may each be misdated in a step of their own.
    if len(burst) >= MIN_DRIVE_FIXES:
        since_us += raw.time_us[burst[-1]] - raw.time_us[burst[0]]
    return bool(since_us < (1 + 2 * extra_steps) * step_us)
