"""Two ways to score edges from the decoder's state: over the whole map, and over the corridor."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trajlib.core.vertices import NO_EDGE
from trajlib_models.common.layers import zeroed
from trajlib_models.grftrajrec.candidates import ENTER, FACTS, LEAVE, LOG_WEIGHT, OF_FIX
from trajlib_models.grftrajrec.road_tables import RoadTables
from trajlib_models.grftrajrec.settings import GrfSettings
from trajlib_models.trainable import Batch

MASKED = -1e4
HIDDEN = 48


class Scores(NamedTuple):
    """By window, then by option."""

    logits: Tensor
    edge: Tensor
    span: Tensor  # The fractions between which the car may be.
    lean: Tensor  # A logit to add to the fraction's.


class FullHead(nn.Module):
    """The paper's: a softmax over every edge, masked only at a fix."""

    def __init__(self, settings: GrfSettings, rows: int) -> None:
        super().__init__()
        self.out = nn.Linear(settings.width, rows)

    def begin(self, roads: RoadTables, batch: Batch) -> Batch:
        """Lay the weights onto today's edges, and give what `forward` needs of each slot."""
        rows = roads.row[:-1]
        weight = self.out.weight.index_select(0, rows)
        if torch.is_autocast_enabled("cuda") and weight.is_cuda:
            weight = weight.to(torch.get_autocast_dtype("cuda"))  # Or every slot would convert it.
        self.today = weight, self.out.bias.index_select(0, rows)
        self.edges = torch.arange(len(rows), device=rows.device)
        self.span = torch.arange(2.0, device=rows.device)
        return {"label": batch["label_edge"]} if "label_edge" in batch else {}

    def forward(self, state: Tensor, slot: Batch, last_edge: Tensor) -> Scores:
        """Score one slot of each window."""
        edge_count = len(self.edges)
        # Every window gets a mask, since selecting those at a fix would synchronize with the host.
        is_at_fix = slot["edge"][:, :1] != NO_EDGE
        mask = (is_at_fix * MASKED).expand(-1, edge_count + 1)  # The last column is for NO_EDGE.
        mask = mask.scatter(1, slot["edge"] % (edge_count + 1), slot["facts"][..., LOG_WEIGHT])
        logits = F.linear(state, *self.today) + mask[:, :-1]
        span = self.span.expand(*logits.shape, 2)
        return Scores(logits, self.edges.expand_as(logits), span, span[..., 0])


class CorridorHead(nn.Module):
    """A softmax over a slot's few candidates.

    With `priors`, the state also says how far ahead of the usual time the car is, and how surely.
    The chance of that falling on an edge, times the edge's flow, is where its score starts from.
    """

    def __init__(self, settings: GrfSettings, rows: int) -> None:
        super().__init__()
        self.has_priors = settings.priors
        self.sizes = [settings.edge_width, HIDDEN, 2]
        self.table = zeroed(nn.Embedding(rows, settings.edge_width))
        self.from_state = nn.Linear(settings.width, sum(self.sizes))
        self.from_facts = nn.Linear(FACTS + settings.edge_width + 3, HIDDEN, bias=False)
        self.out = nn.Sequential(
            nn.Linear(HIDDEN, HIDDEN // 2), nn.ReLU(inplace=True), zeroed(nn.Linear(HIDDEN // 2, 2))
        )

    def begin(self, roads: RoadTables, batch: Batch) -> Batch:
        """Give what `forward` needs of each slot, looked up for all at once."""
        slots = {"embedding": self.table(roads.row[batch["slot_edge"]])}
        return slots | ({"label": batch["label_option"]} if "label_option" in batch else {})

    def forward(self, state: Tensor, slot: Batch, last_edge: Tensor) -> Scores:
        """Score one slot of each window."""
        edge, facts, embedding = slot["edge"], slot["facts"], slot["embedding"]
        query, gate, warp = self.from_state(state).float().split(self.sizes, -1)
        logits = (embedding * query[:, None]).sum(-1)
        if self.has_priors:
            centre = slot["when"][:, None] + warp[:, :1]
            sharpness = (warp[:, 1:] + 0.7).exp()
            enter, leave = ((facts[..., side] - centre) * sharpness for side in (ENTER, LEAVE))
            by_enter, by_leave = enter.sigmoid(), leave.sigmoid()
            log_mass = (by_leave - by_enter + 1e-4).log()
            # The median of the car's place, if it is on the edge.
            median = (
                (centre + ((by_enter + by_leave) / 2).logit(1e-6) / sharpness).detach().sigmoid()
            )
            start, end = facts[..., ENTER].sigmoid(), facts[..., LEAVE].sigmoid()
            lean = ((median - start) / (end - start + 1e-6)).logit(0.03)
            known = torch.stack([log_mass / 2, lean / 2, (edge == last_edge[:, None]).float()], -1)
            hidden = self.from_facts(torch.cat([facts, known, embedding], -1)).add_(gate[:, None])
            score, nudge = self.out(hidden.relu_()).float().unbind(-1)
            logits = logits + score + log_mass + facts[..., LOG_WEIGHT]
            lean = lean + nudge
        else:
            logits, lean = (
                logits + facts[..., LOG_WEIGHT] * facts[..., OF_FIX],
                torch.zeros_like(logits),
            )
        return Scores(logits.masked_fill(edge == NO_EDGE, MASKED), edge, slot["span"], lean)
