"""Finds where each vehicle waits: standing, creeping in a queue, or silent in one place."""

import numpy as np

from trajlib.cleaning.faults import apart_m, elapsed_s
from trajlib.cleaning.splitting import day_of
from trajlib.config.kernel_settings import Rules
from trajlib.core import geo
from trajlib.core.arrays import Ints, Record, Records
from trajlib.core.clocks import US_PER_HOUR, US_PER_S
from trajlib.core.jit import inlined, kernel
from trajlib.core.occupied_values import UNKNOWN
from trajlib.fleet.timeline.hops import MIN_CREEP_S, Hops, change_us, occupied_in_hop

STAY = np.dtype(
    [(name, "i8") for name in ("first", "last", "start_us", "end_us", "silent_us", "occupied")]
    + [("lon", "f8"), ("lat", "f8"), ("is_off_duty", "i8")]
)
# A dense feed's first and last seconds within the radius are still driving.
ARRIVING_MPS = 1.5
LONGEST_ARRIVAL_S = 15.0
# Two stands are one queue if it moves up between them by little, soon, and slowly on the whole.
QUEUE_STEP_M = 250.0
QUEUE_STEP_S = 300.0
QUEUE_MPS = 0.8
BRISK_MPS = 20.0
# Two fixes alone that are further apart may be a crawl, or a drive round a block.
SAME_SPOT_M = 20.0
# A stay that goes on this long after its date is cut, so that a run's margins hold all of it.
OVERRUN_US = 10 * US_PER_HOUR


@kernel
def find_stays(hops: Hops, rules: Rules, midnights_us: Ints) -> Records:
    """Give a STAY for each, in order. `first` and `last` are fixes."""
    found: Records = np.zeros(len(hops.is_still) // 2 + 2 * len(hops.offsets), STAY)
    count = 0
    for vehicle in range(len(hops.offsets) - 1):
        end = hops.offsets[vehicle + 1]
        first, last = _next_stand(hops, hops.offsets[vehicle], end)
        while first < last:
            latest = first, last
            following = _next_stand(hops, last, end)
            while following[0] < following[1] and _is_one_queue(hops, latest, following):
                latest = following
                following = _next_stand(hops, latest[1], end)
            last = latest[1]
            start_us = hops.fixes.time_us[first] - _unseen_wait_us(hops, first)
            end_us = hops.fixes.time_us[last]
            end_us += _unseen_wait_us(hops, last + 1) if last + 1 < end else 0
            is_long_enough = _is_wait(hops, first, last, end_us - start_us, rules.shortest_wait_s)
            is_off_duty = end_us - start_us >= rules.off_duty_s * US_PER_S
            while is_long_enough and start_us < end_us:
                cut_us = min(midnights_us[day_of(midnights_us, start_us) + 1] + OVERRUN_US, end_us)
                if count == len(found):
                    found = np.concatenate((found, found))
                _describe(hops, first, last, start_us, cut_us, found[count])
                found[count].is_off_duty = is_off_duty
                first = found[count].last - 1
                count += 1
                start_us = cut_us
            first, last = following
    return found[:count]


@inlined
def _is_wait(hops: Hops, first: int, last: int, likely_us: int, shortest_s: float) -> bool:
    """Tell a wait from the many shorter stops that a sparse feed makes look like one."""
    seen_s = elapsed_s(hops.fixes, first, last)
    is_one_hop = last == first + 1 and not hops.is_silent[last] and seen_s < MIN_CREEP_S
    if is_one_hop and apart_m(hops.fixes, first, last) > SAME_SPOT_M:
        return False
    return bool((seen_s + likely_us / US_PER_S) / 2 >= shortest_s)


@inlined
def _next_stand(hops: Hops, fix: int, end: int) -> tuple[int, int]:
    """Give the first and last fix of the next run of still hops, or one fix twice if none."""
    first = fix
    while first + 1 < end and not hops.is_still[first + 1]:
        first += 1
    last = first
    while last + 1 < end and hops.is_still[last + 1]:
        last += 1
    arrived, left = first, last
    while arrived + 1 < left and _is_arriving(hops, arrived + 1, first, arrived + 1):
        arrived += 1
    while arrived + 1 < left and _is_arriving(hops, left, left - 1, last):
        left -= 1
    hops.is_still[first + 1 : arrived + 1] = False
    hops.is_still[left + 1 : last + 1] = False
    return arrived, left


@inlined
def _is_arriving(hops: Hops, fix: int, first: int, last: int) -> bool:
    """Tell whether the hop to a fix is fast, and the fixes from `first` to `last` are brief."""
    is_fast = apart_m(hops.fixes, fix - 1, fix) > ARRIVING_MPS * elapsed_s(hops.fixes, fix - 1, fix)
    return is_fast and elapsed_s(hops.fixes, first, last) <= LONGEST_ARRIVAL_S


@inlined
def _is_one_queue(hops: Hops, earlier: tuple[int, int], later: tuple[int, int]) -> bool:
    step_m = apart_m(hops.fixes, earlier[1], later[0])
    is_soon = elapsed_s(hops.fixes, earlier[1], later[0]) <= QUEUE_STEP_S
    is_soon &= hops.is_heard[later[0]]
    whole_s = elapsed_s(hops.fixes, earlier[0], later[1])
    return is_soon and step_m <= min(QUEUE_STEP_M, QUEUE_MPS * whole_s)


@inlined
def _unseen_wait_us(hops: Hops, fix: int) -> int:
    """Give a stay its part of the hop beside it: half, if that leaves time for the driving."""
    if not hops.is_heard[fix] or hops.is_silent[fix]:
        return 0
    hop_s = elapsed_s(hops.fixes, fix - 1, fix)
    spare_s = hop_s - apart_m(hops.fixes, fix - 1, fix) / BRISK_MPS
    return int(max(min(hop_s / 2, spare_s), 0.0) * 1000) * 1000


@inlined
def _describe(hops: Hops, first: int, last: int, start_us: int, end_us: int, stay: Record) -> None:
    """Sum up the part of a stand that lies between two times."""
    fixes = hops.fixes
    while first + 1 < last and fixes.time_us[first + 1] <= start_us:
        first += 1
    lon, lat = fixes.lon[first], fixes.lat[first]
    so_far_us = silent_us = occupied_us = empty_us = 0
    fix = first
    while fix < last and (fix == first or fixes.time_us[fix] < end_us):
        fix += 1
        from_us = max(fixes.time_us[fix - 1], start_us)
        to_us = max(min(fixes.time_us[fix], end_us), from_us)
        silent_us += hops.is_silent[fix] * (to_us - from_us)
        turn_us = min(max(change_us(hops, fix), from_us), to_us)
        for side, part_us in ((fix - 1, turn_us - from_us), (fix, to_us - turn_us)):
            occupied_us += part_us * (occupied_in_hop(hops, fix, side) == 1)
            empty_us += part_us * (occupied_in_hop(hops, fix, side) == 0)
            so_far_us += part_us
            share = part_us / max(so_far_us, 1)
            lon, lat = geo.between(lon, lat, fixes.lon[side], fixes.lat[side], share)
    stay.first, stay.last = first, fix
    stay.start_us, stay.end_us = start_us, end_us
    stay.lon, stay.lat = lon, lat
    stay.silent_us = silent_us
    stay.occupied = int(occupied_us > empty_us) if occupied_us + empty_us else UNKNOWN
