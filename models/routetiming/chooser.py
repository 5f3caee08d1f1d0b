"""Weighs a long gap's routes against each other and against the time that the gap took."""

import torch
from torch import Tensor, nn

from trajlib_models.common.layers import mlp
from trajlib_models.routetiming.alternatives import MARKS
from trajlib_models.trainable import Batch

FEATURES = 18
ENTROPY_WEIGHT = 0.02


class Chooser(nn.Module):
    """Gives each option's log-probability of being the best one to publish."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.each = mlp(FEATURES, width, width)
        self.rivals = nn.Linear(width, width)
        self.score = nn.Linear(width, 1)
        nn.init.zeros_(self.score.weight)

    def forward(self, batch: Batch) -> Tensor:
        """Score the options. Untrained, it prefers the cheapest."""
        facts = batch["facts"]
        cost, plateau, length, usual, traffic, rarest, shared = facts.unbind(-1)
        is_unused = cost == 0
        elapsed = batch["elapsed_s"][:, None].expand_as(cost)
        cost, length, usual = cost + 100, length + 50, usual + 10
        extra = ((cost - cost[:, :1]).clamp(min=0) / cost[:, :1].sqrt() / 10).masked_fill(
            is_unused, 0
        )
        lateness = (elapsed / usual).log()
        # With the gaps last, the sums run along memory.
        east, north = batch["marks"].permute(3, 2, 1, 0).contiguous()
        sq_east = (east[:, None] - east[:, :, None]).square_()
        sq_north = (north[:, None] - north[:, :, None]).square_()
        apart_m = sq_east.add_(sq_north).sqrt_().mean(0).permute(2, 0, 1)
        prior = (-2 * extra).masked_fill(is_unused, -1e4)
        aside = (apart_m * prior.softmax(-1)[:, None]).sum(-1) / length[:, :1]
        columns = [
            extra,
            3 * (cost / cost[:, :1]).log(),
            plateau / cost,
            (plateau / 300 + 0.1).log(),
        ]
        columns += [
            3 * (length / length[:, :1]).log(),
            3 * (usual / usual[:, :1]).log(),
            shared / length,
        ]
        columns += [
            2 * lateness,
            2 * lateness.abs(),
            2 * lateness[:, :1].expand_as(cost),
            (elapsed / 250).log(),
        ]
        columns += [
            (length / 1500).log(),
            (length / usual / 7).log(),
            traffic / length / 2 - 4,
            rarest / 3 - 2,
        ]
        columns += [
            10 * aside,
            10 * apart_m[:, 0] / length[:, :1],
            batch["is_quiet"][:, None].expand_as(cost),
        ]
        hidden = self.each(torch.stack(columns, -1).masked_fill(is_unused[..., None], 0))
        others = self.rivals(hidden.masked_fill(is_unused[..., None], -10).amax(1, keepdim=True))
        return (self.score((hidden + others).relu()).squeeze(-1).float() + prior).log_softmax(-1)


def choose(log_probability: Tensor, marks: Tensor) -> tuple[Tensor, Tensor]:
    """Give the best option, and how far from it the likely ones run."""
    best = log_probability.argmax(-1)
    apart_m = (marks - marks[torch.arange(len(best)), best][:, None]).norm(dim=-1).mean(-1)
    return best, (log_probability.exp() * apart_m).sum(-1)


def choice_loss(log_probability: Tensor, batch: Batch) -> Tensor:
    """Give the expected distance from the hidden fixes, with options driven at the usual pace."""
    gap = batch["query_gap"]
    at = batch["when"] * (MARKS - 1)
    mark = at.long().clamp(max=MARKS - 2)
    place = torch.lerp(
        batch["marks"][gap, :, mark], batch["marks"][gap, :, mark + 1], (at - mark)[:, None, None]
    )
    error_m = (place - batch["true_xy"][:, None]).norm(dim=-1)
    regret = (error_m - error_m[:, :1]) / (batch["elapsed_s"][gap, None] + 60)
    probability = log_probability.exp()
    return (probability * ENTROPY_WEIGHT * log_probability).sum(-1)[gap].mean() + (
        probability[gap] * regret
    ).sum(-1).mean()
