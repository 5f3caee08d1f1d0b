"""The whole network: the conditions of each slot, and the denoiser that they are given to."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from trajlib.recovery.radii import RADIUS90_PER_SIGMA
from trajlib_models.common.place_grid import PlaceGrid
from trajlib_models.trainable import Batch
from trajlib_models.trajweaver.contexts import ContextEmbedding
from trajlib_models.trajweaver.denoiser import HIDDEN, SEEN, Denoiser
from trajlib_models.trajweaver.gaps import MOTION_FEATURES
from trajlib_models.trajweaver.guide import NOTES, Guess, Guide, straight, usual_offset_m
from trajlib_models.trajweaver.settings import WeaverSettings

PLACE_WIDTH = 16


class WeaverNet(nn.Module):
    """A slot's position is `anchor + unit_m * trace`, and the trace is what is diffused."""

    city: Tensor  # The mean and the deviation of the history's positions.

    def __init__(
        self,
        settings: WeaverSettings,
        arrays: dict[str, Any],
        context_sizes: Sequence[int],
        reading_width: int,
    ) -> None:
        super().__init__()
        self.has_offsets = settings.offsets
        self.register_buffer("city", torch.tensor(arrays["city_moments"]), persistent=False)
        places = PlaceGrid(arrays, settings.cells_m, PLACE_WIDTH) if settings.places else None
        self.guide = (
            Guide(settings.guide_width, ContextEmbedding(context_sizes), places, reading_width)
            if settings.guide
            else None
        )
        facts = 3 + 6 * settings.offsets + (NOTES if settings.guide else reading_width)
        self.denoiser = Denoiser(
            settings, facts, ContextEmbedding(context_sizes), None if self.guide else places
        )

    def conditions(self, gaps: Batch, slots: Batch, guess: Guess | None) -> Batch:
        """Describe slots for the denoiser, which does not teach the guide."""
        gap, when = slots["gap"], slots["when"]
        xy = straight(gaps, gap, when)
        usual_m = usual_offset_m(gaps, gap, when)[:, None]
        prior = (xy - self.city[0]) / self.city[1]
        radius_m = RADIUS90_PER_SIGMA * usual_m
        facts, anchor, unit_m, trace = (
            [slots["day"][:, None], prior],
            *self.city[:, None].expand(2, len(xy), 2),
            prior,
        )
        if self.has_offsets:
            radius_m = guess.log_radius_m.detach().exp()[:, None] if guess else radius_m
            anchor = xy
            unit_m = radius_m / RADIUS90_PER_SIGMA
            trace = guess.offsets_m[-1].detach() / unit_m if guess else torch.zeros_like(xy)
            facts += [gaps["heading"][gap], trace.asinh(), unit_m.log() / 2 - 1.5, when[:, None]]
            facts += [guess.notes.detach().asinh()] if guess else []
        if guess is None:  # Otherwise the guide has read them.
            facts.append(gaps["motion"][gap, MOTION_FEATURES:])
        return {
            "mask": torch.where(when > 0, HIDDEN, SEEN),
            "facts": torch.cat(facts, -1),
            "context": gaps["context"][gap],
            "xy": xy,
            "guess": trace,
            "anchor": anchor,
            "unit_m": unit_m,
            "radius_m": radius_m,
        }
