"""The trajectory-aware graph representation: GeoGAT, CandiGNN, and the layer that fuses them.

Each runs on the edges that the fixes were matched to and on those leading onto them, and no others.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trajlib_models.common.layers import mlp
from trajlib_models.grftrajrec.road_tables import RoadTables
from trajlib_models.grftrajrec.settings import GrfSettings

EDGE_BITS = 32


class Rcp(NamedTuple):
    """Road candidate probabilities, as multiples of each trip's mean one."""

    key: Tensor  # Rising: the trip above EDGE_BITS, and the edge below. Ends with a sentinel.
    value: Tensor

    def at(self, trip: Tensor, edge: Tensor) -> Tensor:
        """Look some up. An edge far from the trip's fixes has 0."""
        key = (trip << EDGE_BITS) + edge
        found = torch.searchsorted(self.key, key)
        return self.value[found] * (self.key[found] == key)


def attend(scores: Tensor, values: Tensor, owner: Tensor, owners: int) -> Tensor:
    """Average each owner's values by the softmax of their scores."""
    scores = scores.float()
    top = scores.new_zeros(owners).scatter_reduce(
        0, owner, scores.detach(), "amax", include_self=False
    )
    weight = (scores - top[owner]).exp()
    weight = weight / weight.new_zeros(owners).index_add(0, owner, weight)[owner]
    return weight.new_zeros(owners, values.shape[1]).index_add(0, owner, weight[:, None] * values)


class GeoGat(nn.Module):
    """Two layers of graph attention over node2vec's vectors."""

    def __init__(self, settings: GrfSettings) -> None:
        super().__init__()
        widths = (settings.graph_width, settings.width)
        self.layers = nn.ModuleList(nn.Linear(settings.graph_width, width) for width in widths)
        self.scorers = nn.ParameterList(torch.randn(2, width) / width**0.5 for width in widths)
        self.dropout = nn.Dropout(settings.embedding_dropout)
        self.width = settings.width
        self.kept: tuple[Tensor, Tensor] | None = None

    def train(self, mode: bool = True) -> Self:
        """Forget the kept embeddings, since the weights may change."""
        self.kept = None
        return super().train(mode)

    def forward(self, roads: RoadTables, edge: Tensor) -> Tensor:
        """Embed edges. They do not depend on the trip, so a worker computes each only once."""
        if self.training:
            return self.dropout(self._smooth(roads, edge, len(self.layers)))
        if self.kept is None:
            is_done = torch.zeros_like(roads.row, dtype=torch.bool)
            self.kept = roads.vectors.new_empty(len(is_done), self.width), is_done
        table, is_done = self.kept
        new = torch.unique(edge[~is_done[edge]])
        table[new] = self._smooth(roads, new, len(self.layers))
        is_done[new] = True
        return table[edge]

    def _smooth(self, roads: RoadTables, edge: Tensor, depth: int) -> Tensor:
        if depth == 0:
            return roads.vectors[roads.row[edge]]
        (owner, source, loops), layer = roads.entries(edge), self.layers[depth - 1]
        below = self._smooth(roads, source, depth - 1)
        # The layer is linear, so it can wait until after the averaging, which leaves fewer rows.
        as_source, as_owner = F.linear(below, self.scorers[depth - 1] @ layer.weight).unbind(-1)
        scores = F.leaky_relu(as_source + as_owner[loops][owner], 0.2)
        return layer(attend(scores, below, owner, len(edge))).relu()


class CandiGnn(nn.Module):
    """Attends to the edges that lead onto one, by how the trip's RCP differs between them."""

    def __init__(self, settings: GrfSettings, rows: int) -> None:
        super().__init__()
        width = settings.graph_width
        self.is_gcn = settings.graph == "gcn"
        self.table = nn.Embedding.from_pretrained(torch.rand(rows, width), freeze=False)  # type: ignore[no-untyped-call]
        self.score = nn.Sequential(
            nn.Linear(width, width), nn.LeakyReLU(0.2), nn.Linear(width, 1, bias=False)
        )
        self.mix = nn.Linear(2 * width, width, bias=False)
        self.out = mlp(width, width, settings.width)

    def forward(self, roads: RoadTables, rcp: Rcp, trip: Tensor, edge: Tensor) -> Tensor:
        """Embed each fix's edge for its own trip."""
        owner, source, loops = roads.entries(edge)
        vectors = self.table(roads.row[source])
        own = vectors[loops]
        if self.is_gcn:
            degree = (roads.entry_offsets[source + 1] - roads.entry_offsets[source]).float()
            weight = (degree * degree[loops][owner]).rsqrt()[:, None]
            return self.out(torch.zeros_like(own).index_add(0, owner, weight * vectors))
        probability = rcp.at(trip[owner], source)
        difference = (probability - probability[loops][owner])[:, None] * (vectors - own[owner])
        # An edge attends to its own loop only if nothing leads onto it.
        scores = self.score(difference)[:, 0].index_fill(0, loops, -1e4)
        return self.out(self.mix(torch.cat([own, attend(scores, vectors, owner, len(edge))], -1)))


class RoadRepresentation(nn.Module):
    """Fuses the two embeddings of each fix's edge by attention between them."""

    def __init__(self, settings: GrfSettings, rows: int) -> None:
        super().__init__()
        width = settings.width
        self.geo = GeoGat(settings)
        self.candidates = CandiGnn(settings, rows)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.feed_forward = mlp(width, width // 2, width).append(nn.Dropout(settings.dropout))
        self.norm = nn.LayerNorm(width)

    def forward(self, roads: RoadTables, rcp: Rcp, trip: Tensor, edge: Tensor) -> Tensor:
        """Give twice the width for each fix."""
        pair = torch.stack([self.geo(roads, edge), self.candidates(roads, rcp, trip, edge)], 1)
        query, key, value = self.query_key_value(pair).chunk(3, -1)
        # A softmax over two is a sigmoid of their difference.
        first = (query * (key[:, :1] - key[:, 1:])).sum(-1, keepdim=True) / key.shape[-1] ** 0.5
        fused = value[:, 1:] + first.sigmoid() * (value[:, :1] - value[:, 1:])
        return self.norm(fused + self.feed_forward(fused)).flatten(1)
