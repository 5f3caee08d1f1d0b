"""The forward process: how much noise each level has, and how the levels' noises go together."""

import functools

import torch
from torch import Tensor

LEVELS = 500
BETAS = torch.linspace(1e-4**0.5, 0.05**0.5, LEVELS, dtype=torch.float64).square()
_SIGNAL = (1 - BETAS).cumprod(0)


def signal(level: Tensor) -> Tensor:
    """Give the share of a noisy trace's variance that is the trace's: the paper's alpha bar."""
    return _signals_on(level.device)[level]


@functools.cache
def _signals_on(device: torch.device) -> Tensor:
    """Copy the table once, since each copy waits for the card to finish all that it was given."""
    with torch.inference_mode(False):
        return _SIGNAL.to(device)


def ladder(steps: int) -> Tensor:
    """Give the levels that a sampler visits, from the noisiest down."""
    return torch.linspace(LEVELS - 1, 0, steps).round().long()


def noised(clean: Tensor, noise: Tensor, level: Tensor) -> Tensor:
    """Give a trace at a level. Levels broadcast against traces, here and below."""
    share = signal(level)
    return share.sqrt().to(clean.dtype) * clean + (1 - share).sqrt().to(clean.dtype) * noise


def correlation(upper: Tensor, lower: Tensor) -> Tensor:
    """Give the correlation of two levels' noises along one forward chain."""
    above, below = signal(upper), signal(lower)
    return (above / below * (1 - below) / (1 - above)).sqrt()


def noise_below(noise: Tensor, fresh: Tensor, upper: Tensor, lower: Tensor) -> Tensor:
    """Draw a lower level's noise given an upper one's, so that no chain need be stored."""
    shared = correlation(upper, lower)
    own = (1 - shared**2).clamp(min=0).sqrt()
    return shared.to(noise.dtype) * noise + own.to(noise.dtype) * fresh
