"""Describes gaps and the moments inside them from the sparse fixes alone, with no map.

Motion is given along and across each gap's own chord and in its own scale, so what is learned of
one turn serves for a turn of any heading or size.
"""

from typing import Any

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.trips import MAX_GAP_US, Trips
from trajlib.recovery.interface import Queries
from trajlib.recovery.queries import share_of_gap

NEIGHBOURS = (-1, 1, -2, 2, -3, 3)
MOTION_FEATURES = 4 * len(NEIGHBOURS) + 17
AROUND = 4
SPACING_FEATURES = 4
LEAST_SCALE_M = 3.0


def describe_gaps(trips: Trips, xy: Floats) -> dict[str, Any]:
    """Give a row for the gap after each fix. A trip's last fix has one of no length."""
    trip = ragged.row_of_each(trips.offsets)
    fix = np.arange(len(xy))
    first, last = trips.offsets[trip], trips.offsets[trip + 1] - 1
    after = np.minimum(fix + 1, last)
    place = np.ascontiguousarray(xy).view(np.complex64)[:, 0]
    gap_us = trips.time_us[after] - trips.time_us
    is_gap = (fix < last) & (gap_us <= MAX_GAP_US)
    elapsed_s = np.asarray(gap_us / US_PER_S + 1e-3, np.float32)
    chord = place[after] - place
    chord_m = np.abs(chord)
    velocity = chord / elapsed_s
    log_s = np.log(elapsed_s + 0.5)
    heading = np.where(chord_m > 0, chord / np.maximum(chord_m, 1e-9), 1)

    others = (fix[:, None] + NEIGHBOURS).clip(0, max(len(fix) - 1, 0))
    exists = (
        (trip[others] == trip[:, None]) & (others - fix[:, None] == NEIGHBOURS) & is_gap[others]
    )
    near_m, near_s = ((v[others] * exists)[:, :2].sum(1) + v for v in (chord_m, elapsed_s))
    scale_m = 0.12 * (chord_m + near_m / near_s * elapsed_s) + LEAST_SCALE_M
    change = (velocity[others] - velocity[:, None]) * (elapsed_s / heading / scale_m / 4)[:, None]
    columns = [np.arcsinh(change.real), np.arcsinh(change.imag), log_s[others] - log_s[:, None], 1]
    own = [
        log_s / 2 - 1.5,
        np.log(scale_m) / 2 - 1.5,
        np.log(chord_m / elapsed_s + 0.2),
        chord_m / scale_m / 2 - 2,
    ]
    own += [heading.real, heading.imag]
    for end, here in ((first, fix), (last, after)):
        way = (place[end] - place[here]) / heading / 300
        apart_s = np.abs(trips.time_us[end] - trips.time_us[here]) / US_PER_S
        own += [np.arcsinh(way.real) / 2, np.arcsinh(way.imag) / 2, np.exp(-apart_s / 120)]
    # Where the fixes round about lie tells a stray fix from a sharp turn.
    around = place[
        (fix[:, None] + np.arange(-AROUND, AROUND + 2)).clip(first[:, None], last[:, None])
    ]
    around = (around - (place + chord / 2)[:, None]) / (4 * heading * scale_m)[:, None]
    for part in (around.real, around.imag):
        own += [np.arcsinh(part.mean(1)), np.arcsinh(np.sort(part)[:, AROUND : AROUND + 2].mean(1))]
    own.append(np.log(np.abs(np.diff(around)).mean(1) + 0.1))
    motion = np.column_stack([*(column * exists for column in columns), *own])
    return {
        "xy": xy,
        "after": after,
        "neighbours": np.where(exists, others, len(fix))[:, :2],
        "heading": np.asarray(np.c_[heading.real, heading.imag], np.float32),
        "scale_m": scale_m,
        "elapsed_s": elapsed_s,
        "motion": np.asarray(motion, np.float32),
    }


def describe_moments(
    trips: Trips, moments: Queries, rows: Ints, *, tells_spacing: bool
) -> dict[str, Any]:
    """Give the gap of some of the moments, and the share of it that has passed.

    Where the moments are those at which a logger really reported, their spacing says something too.
    """
    fix, time_us = moments.fix[rows], moments.time_us[rows]
    when = share_of_gap(trips.time_us, fix, time_us)
    spacing = np.zeros((*rows.shape, SPACING_FEATURES), np.float32)
    if tells_spacing:
        first, end = np.searchsorted(moments.fix, [fix, fix + 1])
        even_us = (trips.time_us[fix + (when > 0)] - trips.time_us[fix] + 1) / (end - first)
        steps_us = (
            np.abs(moments.time_us[rows + side * (when > 0)] - time_us) + 1 for side in (-1, 1)
        )
        # A receiver that freezes makes up the distance in its longest silence.
        silence = np.cumsum(np.diff(moments.time_us, prepend=0).clip(0, MAX_GAP_US) ** 2 // 10**6)
        silent = (silence[rows] - silence[first]) / (
            silence[end - (when == 0)] - silence[first] + 1
        )
        columns = [8 * (share - when) for share in ((rows - first) / (end - first), silent)]
        columns += [np.log(step_us / even_us) for step_us in steps_us]
        spacing[:] = np.stack(columns, -1) * (when > 0)[:, None]
    day = np.asarray(time_us % (86_400 * US_PER_S) / (86_400 * US_PER_S), np.float32)
    return {"gap": fix, "when": np.asarray(when, np.float32), "spacing": spacing, "day": day}
