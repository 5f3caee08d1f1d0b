"""Represents each fix, and lets a window's fixes attend to each other by their intervals."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trajlib_models.common.layers import mlp, sinusoids
from trajlib_models.common.place_grid import PlaceGrid
from trajlib_models.grftrajrec.graph import Rcp, RoadRepresentation
from trajlib_models.grftrajrec.road_tables import ROAD_FEATURES, RoadTables
from trajlib_models.grftrajrec.settings import GrfSettings
from trajlib_models.trainable import Batch

CELLS_M = (50.0,)
CELL_WIDTH = 32
TIME_WIDTH = 8
CONTEXT_WIDTH = 8
TIME_AND_SPACE = CELL_WIDTH + 2 * TIME_WIDTH + 4


class IntervalTransformer(nn.Module):
    """One pre-norm layer whose attention is biased towards fixes near in time and space."""

    def __init__(self, settings: GrfSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.query_key_value = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.feed_forward = mlp(width, width, width)
        self.dropout = nn.Dropout(settings.dropout)
        self.bias_weights = nn.Parameter(torch.ones(2))  # The paper's constant would cancel.

    def forward(self, hidden: Tensor, slot: Tensor, xy: Tensor, is_fix: Tensor) -> Tensor:
        """Keep the shape: windows, fixes, width."""
        bias = torch.where(is_fix, 0.0, -torch.inf)[:, None]
        if self.settings.interval_bias:
            km = (xy[:, :, None] - xy[:, None]).norm(dim=-1) / 1000
            apart = torch.stack([(slot[:, :, None] - slot[:, None]).abs(), km], -1)
            nearness = 1 / (math.e + self.settings.interval_scale * apart).log()
            bias = bias + (nearness * self.bias_weights).sum(-1)
        parts = self.query_key_value(self.norms[0](hidden)).unflatten(
            -1, (3, self.settings.heads, -1)
        )
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, bias[:, None].to(query.dtype))
        hidden = hidden + self.dropout(self.out(attended.transpose(1, 2).flatten(2)))
        return self.norms[2](hidden + self.dropout(self.feed_forward(self.norms[1](hidden))))


class Encoder(nn.Module):
    """A window's fixes in; a vector for each, and the decoder's first state, out."""

    def __init__(
        self,
        settings: GrfSettings,
        arrays: dict[str, Any],
        rows: int,
        vehicles: int,
        gap_width: int,
    ) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.road = RoadRepresentation(settings, rows) if settings.graph != "none" else None
        self.cells = PlaceGrid(arrays, CELLS_M, CELL_WIDTH)
        self.time = nn.Linear(1, TIME_WIDTH)
        inputs = ROAD_FEATURES + 1 + gap_width * settings.priors
        inputs += 2 * width * (settings.graph != "none") + TIME_AND_SPACE * settings.time_and_space
        self.project = nn.Linear(inputs, width)
        self.transformer = IntervalTransformer(settings)
        self.vehicle = nn.Embedding.from_pretrained(
            torch.zeros(vehicles + 1, CONTEXT_WIDTH), freeze=False
        )  # type: ignore[no-untyped-call]
        self.clock = nn.Linear(24 + 1, CONTEXT_WIDTH)
        self.first_state = nn.Linear(CONTEXT_WIDTH + width, width)

    def forward(self, roads: RoadTables, rcp: Rcp, batch: Batch) -> tuple[Tensor, Tensor]:
        """Encode windows that are padded to the same number of fixes."""
        is_fix, slot = batch["is_fix"], batch["fix_slot"]
        edge = batch["fix_edge"][is_fix]
        trip = batch["trip"][:, None].expand_as(is_fix)[is_fix]
        parts = [roads.features[edge], batch["fix_fraction"][is_fix, None]]
        if self.road:
            parts.append(self.road(roads, rcp, trip, edge))
        if self.settings.time_and_space:
            start, end = slot.amin(1, keepdim=True), slot.amax(1, keepdim=True)
            share = ((slot - start) / (end - start + 1e-6))[is_fix, None]
            xy = batch["fix_cell_xy"][is_fix]
            parts += [self.time(share), self.cells(xy), sinusoids(slot[is_fix], TIME_WIDTH)]
            parts += [
                (xy / 5000).tanh(),
                (slot[is_fix, None] / 50).tanh(),
                batch["fix_speed"][is_fix, None],
            ]
        if self.settings.priors:
            parts.append(batch["fix_gap"][is_fix])
        fixes = self.project(torch.cat(parts, -1)).float()
        hidden = fixes.new_zeros(*is_fix.shape, fixes.shape[1]).masked_scatter(
            is_fix[..., None], fixes
        )
        # Up to the norms that follow, this is multiplying the fixes by √d.
        index = sinusoids(torch.arange(is_fix.shape[1], device=slot.device), fixes.shape[1])
        hidden = self.transformer(
            hidden + index / fixes.shape[1] ** 0.5, slot, batch["fix_xy"], is_fix
        )

        hour = batch["hour"]
        clock = torch.cat([F.one_hot(hour % 24, 24), hour[:, None] >= 120], -1).float()
        context = self.vehicle(batch["vehicle"]) + self.clock(clock).tanh()
        mean = (hidden * is_fix[..., None]).sum(1) / is_fix.sum(1, keepdim=True)
        return hidden, self.first_state(torch.cat([context, mean], -1)).tanh()
