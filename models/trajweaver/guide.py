"""The guide: a condition that guesses each moment's offset from the straight line, and its error.

The batch manager spends many updates on each window, far too few windows to learn a city's streets
from. The guide learns them from thousands of gaps in every update, and diffusion starts from it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trajlib_models.common.layers import mlp, zeroed
from trajlib_models.common.place_grid import PlaceGrid
from trajlib_models.trainable import Batch, radius_loss
from trajlib_models.trajweaver.contexts import ContextEmbedding
from trajlib_models.trajweaver.gaps import MOTION_FEATURES, SPACING_FEATURES

WAVES = 6
KNOTS = (0.2, 0.5, 0.8)
NOTES = 16
PLACELESS_SHARE = 0.08  # Of training gaps, so that a street that the history lacks works too.


class Guess(NamedTuple):
    """By moment."""

    offsets_m: list[Tensor]  # Each better than the one before.
    log_radius_m: Tensor
    notes: Tensor  # For the denoiser.


def straight(gaps: Batch, gap: Tensor, when: Tensor) -> Tensor:
    """Interpolate between the fixes."""
    return gaps["xy"][gap].lerp(gaps["xy"][gaps["after"][gap]], when[..., None])


def usual_offset_m(gaps: Batch, gap: Tensor, when: Tensor) -> Tensor:
    """Give the size of offset to expect, from the gap's length and the time from its ends."""
    return gaps["scale_m"][gap] * (4 * when * (1 - when) + 0.01).sqrt()


def _in_metres(gaps: Batch, gap: Tensor, parts: Tensor) -> Tensor:
    """Add up four parts in the gap's scale: along its chord, across it, east and north."""
    (along, across, east, north) = parts.float().unbind(-1)
    (cos, sin) = gaps["heading"][gap].unbind(-1)
    turned = [east + along * cos - across * sin, north + along * sin + across * cos]
    return torch.stack(turned, -1) * gaps["scale_m"][gap][..., None]


def _waves(when: Tensor) -> Tensor:
    number = torch.arange(1, WAVES + 1, device=when.device)
    return (when[..., None] * number * math.pi).sin()


def _on_curve(curve: Tensor, when: Tensor) -> Tensor:
    weights = _waves(when) / torch.arange(1, WAVES + 1, device=when.device)
    return (torch.unflatten(curve.float(), -1, (4, WAVES)) * weights[..., None, :]).sum(-1)


class Guide(nn.Module):
    """Draws each gap as a curve, looks at where that runs, redraws it, then mends each moment."""

    def __init__(
        self, width: int, context: ContextEmbedding, places: PlaceGrid | None, reading_width: int
    ) -> None:
        super().__init__()
        self.context, self.places, seen = context, places, places.width if places else 0
        motion = MOTION_FEATURES + reading_width
        self.embed = nn.Linear(motion + context.width + 3 * seen, width)
        self.message = nn.Linear(width, width // 4)
        self.listen = nn.Linear(width // 2, width)
        self.look = nn.Linear(len(KNOTS) * (seen + 4), width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), mlp(width, width, width)) for _ in range(3)
        )
        self.curves = nn.ModuleList(zeroed(nn.Linear(width, 4 * WAVES)) for _ in range(2))
        self.spline = zeroed(nn.Linear(motion, 4 * WAVES))
        self.to_moment = nn.Linear(width, width // 2)
        self.moment = nn.Linear(WAVES + 5 + SPACING_FEATURES + seen, width // 2)
        self.mend = mlp(width // 2, width // 2, NOTES)
        self.out = zeroed(nn.Linear(NOTES, 5))

    def forward(self, gaps: Batch, moments: Batch) -> Guess:
        """Guess for each moment on its own, so that the others asked for change nothing."""
        xy = gaps["xy"]
        every = torch.arange(len(gaps["xy"]), device=gaps["xy"].device)
        has_places = torch.rand_like(xy[:, :1]) >= PLACELESS_SHARE * self.training
        at_fix = self._see(xy)
        middle = self._see((xy + xy[gaps["after"]]) / 2)
        seen = torch.cat([at_fix, at_fix.index_select(0, gaps["after"]), middle], -1) * has_places
        hidden = self.embed(torch.cat([gaps["motion"], self.context(gaps["context"]), seen], -1))
        hidden = hidden + self.blocks[0](hidden)
        messages = F.pad(self.message(hidden), (0, 0, 0, 1)).index_select(
            0, gaps["neighbours"].flatten()
        )
        hidden = hidden + self.listen(messages.view(len(xy), -1))
        hidden = hidden + self.blocks[1](hidden)
        rough = self.curves[0](hidden) + self.spline(gaps["motion"])

        knots = xy.new_tensor(KNOTS)
        parts = _on_curve(rough[:, None], knots)
        seen = self._see(
            straight(gaps, every[:, None], knots) + _in_metres(gaps, every[:, None], parts)
        )
        hidden = hidden + self.look(torch.cat([seen * has_places[..., None], parts], -1).flatten(1))
        hidden = hidden + self.blocks[2](hidden)
        fine = rough + self.curves[1](hidden)

        gap, when = moments["gap"], moments["when"]
        both = [_on_curve(curve.index_select(0, gap), when) for curve in (rough, fine)]
        offsets_m = [_in_metres(gaps, gap, parts) for parts in both]
        seen = self._see(straight(gaps, gap, when) + offsets_m[-1]) * has_places[gap]
        own = torch.cat(
            [_waves(when), 2 * when[:, None] - 1, both[-1], moments["spacing"], seen], -1
        )
        notes = self.mend((self.moment(own) + self.to_moment(hidden).index_select(0, gap)).relu_())
        out = self.out(notes).float()
        usual_m = usual_offset_m(gaps, gap, when)
        mended = out[:, :4] * (usual_m / gaps["scale_m"][gap])[:, None]
        offsets_m.append(offsets_m[-1] + _in_metres(gaps, gap, mended))
        return Guess(offsets_m, out[:, 4] + usual_m.log() + 0.5, notes.float())

    def _see(self, xy: Tensor) -> Tensor:
        return self.places(xy) if self.places else xy[..., :0]


def guide_loss(guess: Guess, gaps: Batch, moments: Batch, power: float) -> Tensor:
    """Score the guesses at hidden fixes as a share of the straight line's error, and the radius."""
    true_m = moments["true_xy"] - straight(gaps, moments["gap"], moments["when"])
    weight = gaps["elapsed_s"][moments["gap"]] ** (
        -0.5 * power
    )  # Or long gaps would drown the rest.
    errors_m = [
        (true_m - m).square().sum(-1).add(0.1).sqrt() for m in (0 * true_m, *guess.offsets_m)
    ]
    linear, rough, fine, mended = ((weight * error_m**power).sum() for error_m in errors_m)
    doubt = radius_loss(errors_m[-1], guess.log_radius_m).sum() / max(len(weight), 1)
    return (mended + 0.2 * (rough + fine)) / (linear + 1e-9) + 0.5 * doubt
