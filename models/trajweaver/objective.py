"""What the network is shown of a noisy trace, what its answer means, and how that is scored."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajlib_models.trajweaver.schedule import signal

# A trace far from its guess would otherwise outweigh a whole batch.
WORST_SQ_ERROR = 25.0


class Reading(NamedTuple):
    """The clean trace is `base + gain * answer`, where the network answers `shown`."""

    shown: Tensor
    base: Tensor
    gain: Tensor

    def clean(self, answer: Tensor) -> Tensor:
        """Give the clean trace."""
        return self.base + self.gain * answer

    def loss(self, answer: Tensor, clean: Tensor, is_hidden: Tensor) -> Tensor:
        """Give each window's mean squared error of the answer, over its hidden slots."""
        sq_error = (answer - (clean - self.base) / self.gain).square()
        sq_error = WORST_SQ_ERROR * (sq_error / WORST_SQ_ERROR).log1p()
        return (sq_error.mean(-1) * is_hidden).sum(-1) / is_hidden.sum(-1).clamp(min=1)


def as_noise(noisy: Tensor, level: Tensor) -> Reading:
    """Have the network answer with the noise, as the paper does."""
    share = signal(level)
    return Reading(noisy, noisy / share.sqrt().to(noisy), -((1 - share) / share).sqrt().to(noisy))


def round_guess(noisy: Tensor, level: Tensor, guess: Tensor) -> Reading:
    """Have it correct the answer that is exact if the trace is the guess plus standard noise.

    This is Salimans and Ho's v, about the guess. It stays well scaled at the noisiest levels, where
    the paper's form multiplies the network's error by 84.
    """
    kept, lost = (torch.sqrt(share).to(noisy) for share in (signal(level), 1 - signal(level)))
    shown = noisy - kept * guess
    return Reading(shown, guess + kept * shown, lost)
