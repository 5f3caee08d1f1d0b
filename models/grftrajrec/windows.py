"""Cuts trips into overlapping windows, and packs windows of like size into batches.

A window decodes the slots of some whole gaps, and its encoder also sees a few fixes on either side.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.recovery.interface import Queries
from trajlib_models.trainable import Batch, tensors

OVERLAP_FIXES = 3


class Inputs(NamedTuple):
    """All that the network is told of a batch of trips, by the names that it knows."""

    by_slot: dict[str, Any]
    by_fix: dict[str, Any]  # Padded into windows.
    by_first_fix: dict[str, Any]  # By fix too, but a window takes only its first slot's.
    shared: dict[str, Any]
    slot_number: Floats  # Time since the trip's start, in slots.


class Windows(NamedTuple):
    """Ranges of slots, and of the fixes in sight."""

    first_slot: Ints
    slots: Ints
    first_fix: Ints
    fixes: Ints


def cut(fix_offsets: Ints, slots: Queries, window_slots: int) -> Windows:
    """Cut each trip at fixes into parts of about equal length, which depend on it alone."""
    trip = ragged.row_of_each(fix_offsets)
    slot_of_fix = np.searchsorted(slots.fix, np.arange(len(trip)))
    lengths = np.diff(slots.offsets)
    # A trip's last fix stays with the gap before it.
    gap = np.maximum(np.minimum(np.arange(len(trip)), fix_offsets[1:][trip] - 2), fix_offsets[trip])
    part = (
        (slot_of_fix[gap] - slots.offsets[trip])
        * -(-lengths // window_slots)[trip]
        // lengths[trip]
    )
    first = np.flatnonzero(np.diff(part, prepend=-1) | np.diff(trip, prepend=-1))
    end = np.r_[first, len(trip)][1:]
    first_slot = slot_of_fix[first]
    low = np.maximum(first - OVERLAP_FIXES, fix_offsets[trip[first]])
    high = np.minimum(end + 1 + OVERLAP_FIXES, fix_offsets[trip[first] + 1])
    return Windows(first_slot, np.diff(first_slot, append=len(slots.fix)), low, high - low)


def packed_batches(
    inputs: Inputs, slots: Queries, windows: Windows, size: int
) -> Iterator[tuple[Batch, Ints]]:
    """Give batches of about `size` windows, each with the slots that it holds, in its order."""
    slot_of_fix = np.flatnonzero(np.diff(slots.fix, prepend=-1))
    # Attention costs by the most fixes in a batch, and the loop by its longest window.
    order = np.lexsort((windows.slots, windows.fixes // 8))
    for rows in filter(len, np.array_split(order, -(-len(order) // size) or 1)):
        rows = rows[np.argsort(-windows.slots[rows], kind="stable")]
        first_slot, lengths, first_fix, fixes = (values[rows] for values in windows)
        step, window = np.nonzero(np.arange(lengths[0])[:, None] < lengths)
        slot = first_slot[window] + step
        column = np.arange(fixes.max())
        fix = first_fix[:, None] + np.minimum(column, fixes[:, None] - 1)
        start = inputs.slot_number[first_slot]
        arrays = {name: values.take(slot, 0) for name, values in inputs.by_slot.items()}
        arrays |= {name: values.take(fix, 0) for name, values in inputs.by_fix.items()}
        arrays |= {
            name: values[slots.fix[first_slot]] for name, values in inputs.by_first_fix.items()
        }
        arrays |= {
            "is_fix": column < fixes[:, None],
            "windows_by_step": np.bincount(step),
            "slot_number": np.asarray(inputs.slot_number[slot] - start[window], np.float32),
            "fix_slot": np.asarray(
                inputs.slot_number[slot_of_fix[fix]] - start[:, None], np.float32
            ),
        }
        yield tensors(**arrays, **inputs.shared), slot
