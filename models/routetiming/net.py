"""The timing network: from a gap's pieces, the distribution of the time at which each is passed.

The network shares the gap's time out among its pieces, which gives each piece's median time, and
adds a spread. Read the other way round, that is the distribution of the position at any time, and
its median never goes backwards. One pass therefore serves all of a gap's queries.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trajlib_models.common.layers import mlp
from trajlib_models.common.learned_map import pieces
from trajlib_models.trainable import Batch, radius_loss

PIECE_FEATURES = 10
EDGE_WIDTH = 12
VEHICLE_WIDTH = 4
ERROR_WEIGHT = 1.0
RADIUS_WEIGHT = 0.1


class Timing(NamedTuple):
    """By gap and piece."""

    start: Tensor  # The share of the gap's time at which the piece is entered.
    share: Tensor  # The share spent on it.
    log_sharpness: Tensor
    log_radius_m: Tensor
    radius_power: Tensor  # How the radius shrinks towards the gap's ends.


class Block(nn.Module):
    """Mixes each piece with its neighbours and with the whole gap."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.near = nn.Linear(3 * width, width)
        self.whole = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width)
        nn.init.zeros_(self.out.weight)

    def forward(self, hidden: Tensor) -> Tensor:
        """Keep the shape: gaps, pieces, width."""
        padded = F.pad(hidden, (0, 0, self.reach, self.reach))
        pieces_ = hidden.shape[1]
        window = torch.cat([padded[:, :pieces_], hidden, padded[:, -pieces_:]], -1)
        mixed = self.near(window).add_(self.whole(hidden.mean(1, keepdim=True)))
        return self.out(mixed.relu_()).add_(hidden)


class TimingNet(nn.Module):
    """Pieces and gap in; `Timing` out."""

    def __init__(
        self, width: int, blocks: int, edges: int, vehicles: int, gap_width: int, *, is_gated: bool
    ) -> None:
        super().__init__()
        self.edge = nn.Embedding(edges + 1, EDGE_WIDTH, padding_idx=0)
        self.vehicle = nn.Embedding(vehicles + 1, VEHICLE_WIDTH, padding_idx=0)
        for table in (self.edge, self.vehicle):
            nn.init.zeros_(table.weight)
        self.gap = mlp(gap_width + VEHICLE_WIDTH, 2 * width, width)
        self.piece = nn.Linear(PIECE_FEATURES + EDGE_WIDTH, width)
        # The gap's slack decides which of a piece's traits count, such as a queue's in a slow gap.
        self.gate = nn.Linear(width, width) if is_gated else None
        self.blocks = nn.Sequential(*(Block(width, 1 + i % 2) for i in range(blocks)))
        self.head = nn.Linear(width, 4)
        nn.init.zeros_(self.head.weight)
        self.head.bias.data = torch.tensor([0.0, 1.0, 0.0, 0.5])

    def forward(self, batch: Batch) -> Timing:
        """Time a batch of gaps that have the same number of pieces."""
        gap, cuts = batch["gap"], batch["cuts"]
        hidden = self.piece(
            torch.cat([*_describe(batch["sums"], cuts), self.edge(batch["edge"])], -1)
        )
        whole = self.gap(torch.cat([gap, self.vehicle(batch["vehicle"])], -1))[:, None]
        hidden = whole.addcmul(hidden, 1 + self.gate(whole)) if self.gate else hidden.add_(whole)
        dwell, sharpness, radius, power = self.head(self.blocks(hidden)).float().unbind(-1)
        share = (dwell + cuts.diff().log()).softmax(-1)
        # The radius is learned as a multiple of one that grows with the gap's time.
        return Timing(
            share.cumsum(-1) - share, share, sharpness, radius + 0.8 * gap[:, :1] + 4.5, power
        )


def _describe(sums: Tensor, cuts: Tensor) -> list[Tensor]:
    effort, metres = sums[..., pieces.EFFORT] + 1e-3, sums[..., pieces.METRES] + 1e-2
    middle = ((cuts[1:] + cuts[:-1]) / 2).expand_as(effort)
    columns = [
        (effort + 0.1).log() / 2,
        (metres / effort).clamp(min=0.3).log() - 1.5,
        3 * sums[..., pieces.STANDING] / effort,
        sums[..., pieces.BEND].clamp(max=2),
        sums[..., pieces.TRAFFIC] / metres / 4 - 1.5,
        sums[..., pieces.OFF_MAP] / metres,
        2 * middle - 1,
        (-25 * middle).exp() * 2,
        (25 * (middle - 1)).exp() * 2,
        (
            sums[..., pieces.STANDING] / (sums[..., pieces.STANDING].mean(1, keepdim=True) + 0.2)
        ).log1p(),
    ]
    return [torch.stack(columns, -1)]


def read_out(timing: Timing, gap: Tensor, when: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give the share of each piece behind the median position, its spread, and its log radius.

    `when` is the share of the time of gap number `gap` that has passed.
    """
    behind = ((when[:, None] - timing.start[gap]) / (timing.share[gap] + 1e-9)).clamp(0, 1)
    piece = behind.sum(-1).long().clamp(max=behind.shape[1] - 1)
    blindness = (4 * when * (1 - when) + 1e-3).log()
    spread = when * (1 - when) / timing.log_sharpness[gap, piece].exp()
    return (
        behind,
        spread,
        timing.log_radius_m[gap, piece] + timing.radius_power[gap, piece] * blindness,
    )


def timing_loss(timing: Timing, batch: Batch) -> Tensor:
    """Score the distribution, its median and its radius against hidden fixes.

    The likelihood is that of the car being past each piece or not, weighed by how much nearer the
    fix that piece brings it. It needs no match of the hidden fix, so wrong routes can teach too.
    """
    gap, when = batch["query_gap"], batch["when"]
    offset_m = batch["cut_xy"][gap] - batch["true_xy"][:, None]
    gain_m = -offset_m.square().sum(-1).add(1).sqrt().diff(dim=1)
    middle = torch.logit(timing.start + timing.share / 2, 1e-4)
    is_past = (torch.logit(when, 1e-4)[:, None] - middle[gap]) * timing.log_sharpness.exp()[gap]
    surprise_m = (F.softplus(-is_past * gain_m.sign()) * gain_m.abs()).sum(1)

    behind, _, log_radius_m = read_out(timing, gap, when)
    miss_m = offset_m[:, 0] + (behind[..., None] * offset_m.diff(dim=1)).sum(1)
    error_m = miss_m.square().sum(-1).add(1).sqrt()
    pinball = radius_loss(error_m, log_radius_m)
    # Errors count against a scale that grows with the gap, or long gaps would drown short ones.
    scale_m = 80 * (0.6 * batch["gap"][gap, 0]).exp()
    return ((surprise_m + ERROR_WEIGHT * error_m) / scale_m + 10 * RADIUS_WEIGHT * pinball).mean()
