"""Repairs the `occupied` flag where it flickers in a vehicle that had no time to stop."""

from trajlib.cleaning.faults import RawFixes, apart_m, elapsed_s
from trajlib.core.arrays import Ints
from trajlib.core.jit import borrowing, inlined

# A longer run is believed, since drivers often press the meter while they move.
MAX_FLICKER_FIXES = 3
MAX_FLICKER_S = 45.0
# A step has time for a stop if it is slow, or leaves STOP_S to spare at a brisk CRUISING_MPS.
SLOW_MPS = 3.0
CRUISING_MPS = 20.0
STOP_S = 15.0
MIN_STOP_S = 8.0  # For a passenger to get in or out of a car that already stands.


@borrowing
def repair_flickers(raw: RawFixes, rows: Ints) -> None:
    """Give each brief run of `raw.occupied` the value around it, unless the vehicle could stop."""
    run_start = last_known = -1
    for index, row in enumerate(rows):
        if raw.occupied[row] < 0:
            continue
        if last_known >= 0 and raw.occupied[row] != raw.occupied[rows[last_known]]:
            if run_start >= 0 and _is_flicker(raw, rows[run_start : index + 1]):
                for flickered in rows[run_start + 1 : index]:
                    raw.occupied[flickered] = raw.occupied[row]
                run_start = -1  # The run before the flicker goes on.
            else:
                run_start = last_known
        last_known = index


@inlined
def _is_flicker(raw: RawFixes, rows: Ints) -> bool:
    """Judge the run `rows[1:-1]`. A fare needs two stops, and a change of passengers needs one."""
    if len(rows) - 2 > MAX_FLICKER_FIXES and elapsed_s(raw, rows[1], rows[-2]) > MAX_FLICKER_S:
        return False
    stop_count = 0
    for index in range(1, len(rows)):
        step_m = apart_m(raw, rows[index - 1], rows[index])
        step_s = elapsed_s(raw, rows[index - 1], rows[index])
        stop_count += step_m < SLOW_MPS * step_s or step_m <= CRUISING_MPS * (step_s - STOP_S)
    is_fare = raw.occupied[rows[0]] == 0
    stop_count = min(stop_count, int(elapsed_s(raw, rows[0], rows[-1]) / MIN_STOP_S))
    return bool(stop_count < (2 if is_fare else 1))
