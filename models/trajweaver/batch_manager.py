"""Trains over adjacent steps, with the batch's windows evenly staggered down the ladder.

Each update lets fresh windows in at the top rung and moves the rest down one, so the batch is a
queue with equally many on every rung, and each window's state is the one that it really built up.
"""

import torch
from torch import Tensor

from trajlib_models.trainable import Batch
from trajlib_models.trajweaver import schedule
from trajlib_models.trajweaver.denoiser import HIDDEN, Denoiser
from trajlib_models.trajweaver.unet import State


class BatchManager:
    """The windows that are on their way down, each with its levels, noise and state."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.windows: Batch = {}
        self.state: State = []

    def loss(self, denoiser: Denoiser, fresh: Batch) -> Tensor:
        """Admit windows that have a `clean` trace, and score two steps of every window."""
        self._admit(fresh)
        windows = self.windows
        clean = self.windows["clean"]
        upper, lower = windows["levels"][:, 0], windows["levels"][:, 1]
        below = schedule.noise_below(
            windows["noise"], torch.randn_like(clean), upper[:, None, None], lower[:, None, None]
        )
        conditions = denoiser.aggregate(windows)
        state = self.state
        losses = []
        for level, noise in ((upper, windows["noise"]), (lower, below)):
            noisy = schedule.noised(clean, noise, level[:, None, None])
            reading, answer, made = denoiser(
                noisy, level, windows, conditions, state, goes_on=level is upper
            )
            losses.append(reading.loss(answer, clean, windows["mask"] == HIDDEN).mean())
            state = made or state
        windows |= {
            "noise": below,
            "levels": windows["levels"].roll(-1, 1),
            "rung": windows["rung"] + 1,
        }
        # Windows are in order of rung, so those that go on are a prefix.
        goes_on = slice(int((windows["rung"] < self.steps - 1).sum()))
        self.windows = {name: values[goes_on] for name, values in windows.items()}
        self.state = [values.detach()[goes_on] for values in state]
        return losses[0] + losses[1]

    def _admit(self, fresh: Batch) -> None:
        count = len(fresh["clean"])
        device = fresh["clean"].device
        # The inner rungs shift at random, so that the network meets the levels of any other ladder.
        levels = schedule.ladder(self.steps).repeat(count, 1)
        levels[:, 1:-1] += (
            (torch.rand(count, 1) - 0.5) * 2 * (schedule.LEVELS // self.steps - 1)
        ).long()
        fresh = fresh | {
            "noise": torch.randn_like(fresh["clean"]),
            "levels": levels.to(device, non_blocking=True),
            "rung": torch.zeros(count, dtype=torch.long),  # On the host, which slices by it.
        }
        self.state = [
            torch.cat([held.new_zeros(count, *held.shape[1:]), held]) for held in self.state
        ]
        self.windows = {
            name: torch.cat([v, self.windows.get(name, v[:0])]) for name, v in fresh.items()
        }
