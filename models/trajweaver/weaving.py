"""Runs the denoiser along trips of any length, in overlapping windows.

After every step each slot takes its value from the window whose middle it is nearest, so the
windows go on from one trace and leave no seam.
"""

import numpy as np
import torch
from torch import Tensor

from trajlib.core import ragged
from trajlib.core.arrays import Bools, Ints
from trajlib_models.trainable import Batch
from trajlib_models.trajweaver.denoiser import PADDING, Denoiser
from trajlib_models.trajweaver.unet import State

MARGIN_SHARE = 8  # A window's first and last eighths are only context for the rest.


def window_slots(starts: Ints, ends: Ints, length: int) -> tuple[Ints, Bools]:
    """List the slots of windows that stop at `ends`, and tell which are padding."""
    slot = starts[:, None] + np.arange(length)
    return np.minimum(slot, ends[:, None] - 1), slot >= ends[:, None]


def in_windows(conditions: Batch, slot: Tensor, is_padding: Tensor) -> Batch:
    """Lay slots' conditions out by window."""
    windows = {name: values[slot] for name, values in conditions.items()}
    return windows | {"mask": windows["mask"].masked_fill(is_padding, PADDING)}


class Weaver:
    """A denoiser for whole trips, as the samplers take one. It carries the state between steps."""

    def __init__(self, denoiser: Denoiser, conditions: Batch, offsets: Ints, length: int) -> None:
        margin = length // MARGIN_SHARE
        sizes = np.diff(offsets)
        stride = length - 2 * margin
        counts = np.maximum(-((2 * margin - sizes) // stride), 1)
        first_window, number = ragged.spans(0 * counts, counts)
        trip = ragged.row_of_each(first_window)
        starts = offsets[trip] + np.minimum(number * stride, np.maximum(sizes[trip] - length, 0))
        slot, is_padding = window_slots(starts, offsets[trip + 1], length)
        trip = ragged.row_of_each(offsets)
        every = np.arange(offsets[-1])
        home = first_window[trip] + ((every - offsets[trip] - margin) // stride).clip(
            0, counts[trip] - 1
        )
        self.slot, padding, self.home = (
            torch.as_tensor(values, device=conditions["xy"].device)
            for values in (slot, is_padding, home * length + every - starts[home])
        )
        self.denoiser, self.windows = denoiser, in_windows(conditions, self.slot, padding)
        self.conditions = denoiser.aggregate(self.windows)
        self.state: State = []

    def __call__(self, noisy: Tensor, level: Tensor) -> Tensor:
        """Take one step. A ladder's last, at level 0, leaves the state ready for another run."""
        levels = torch.full((len(self.slot),), int(level), device=noisy.device)
        reading, answer, self.state = self.denoiser(
            noisy[self.slot],
            levels,
            self.windows,
            self.conditions,
            self.state,
            goes_on=bool(level > 0),
        )
        return reading.clean(answer).flatten(0, 1)[self.home]
