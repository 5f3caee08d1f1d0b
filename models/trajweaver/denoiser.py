"""Joins the conditions, the UNet and the objective into one step of denoising."""

from typing import Self

import torch
from torch import Tensor, nn

from trajlib_models.common.place_grid import PlaceGrid
from trajlib_models.trainable import Batch
from trajlib_models.trajweaver import objective
from trajlib_models.trajweaver.contexts import ContextEmbedding
from trajlib_models.trajweaver.gpu_unet import GpuUNet
from trajlib_models.trajweaver.settings import WeaverSettings
from trajlib_models.trajweaver.unet import State, UNet

CONTEXT_CHANNELS = 6
HIDDEN = 1
SEEN = 0
PADDING = -1


class Denoiser(nn.Module):
    """Works on windows of slots, which have a `mask`, a `guess`, `facts`, `context` and `xy`."""

    def __init__(
        self,
        settings: WeaverSettings,
        facts: int,
        context: ContextEmbedding,
        places: PlaceGrid | None,
    ) -> None:
        super().__init__()
        self.has_offsets = settings.offsets
        self.context = context
        self.places = places
        self.mix_context = nn.Sequential(
            nn.Conv1d(context.width, 2 * CONTEXT_CHANNELS, 3, padding=1),
            nn.SiLU(),
            nn.Conv1d(2 * CONTEXT_CHANNELS, CONTEXT_CHANNELS, 3, padding=1),
        )
        self.unet = UNet(settings, 3 + facts + CONTEXT_CHANNELS + (places.width if places else 0))
        self.gpu_unet: GpuUNet | None = None

    def train(self, mode: bool = True) -> Self:
        """Drop the inference copy of the UNet, since the weights may change."""
        self.gpu_unet = None
        return super().train(mode)

    def aggregate(self, windows: Batch) -> Tensor:
        """Lay every condition out along the slots. They are the same at each step."""
        mask = windows["mask"][..., None]
        parts = [windows["facts"], self.mix_context(self.context(windows["context"]).mT).mT]
        parts += [self.places(windows["xy"])] if self.places else []
        return torch.cat([mask, torch.cat(parts, -1) * (mask != PADDING)], -1)

    def forward(
        self,
        noisy: Tensor,
        level: Tensor,
        windows: Batch,
        conditions: Tensor,
        state: State,
        *,
        goes_on: bool,
    ) -> tuple[objective.Reading, Tensor, State]:
        """Give how to read the network's answer, that answer, and the next state."""
        mask = windows["mask"]
        guess = windows["guess"]
        each = level[:, None, None]
        if self.has_offsets:
            reading = objective.round_guess(noisy, each, guess)
            known = torch.zeros_like(guess)
        else:
            reading = objective.as_noise(noisy, each)
            known = guess * (mask == SEEN)[..., None]
        inputs = torch.cat([reading.shown.where(mask[..., None] == HIDDEN, known), conditions], -1)
        unet = self._get_unet(inputs)
        answer, state = unet(inputs, level, (mask != PADDING).sum(1), state, goes_on=goes_on)
        return reading, answer, state

    def _get_unet(self, inputs: Tensor) -> UNet | GpuUNet:
        if not (inputs.is_cuda and torch.is_inference_mode_enabled()):
            return self.unet
        if self.gpu_unet is None:
            self.gpu_unet = GpuUNet(self.unet)
        return self.gpu_unet
