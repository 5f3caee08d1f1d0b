"""The feature-difference decoder: a GRU that takes one slot after another, and its loss."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trajlib_models.common.layers import mlp
from trajlib_models.grftrajrec.graph import Rcp
from trajlib_models.grftrajrec.heads import MASKED, CorridorHead, FullHead, Scores
from trajlib_models.grftrajrec.road_tables import ROAD_FEATURES, RoadTables
from trajlib_models.grftrajrec.settings import GrfSettings
from trajlib_models.trainable import Batch, radius_loss

SLOT_FEATURES = 6


class Decoded(NamedTuple):
    """By slot, then by choice, likeliest first. In training they are that and the truth."""

    edge: Tensor
    fraction: Tensor
    log_probability: Tensor
    xy: Tensor
    log_radius_m: Tensor  # By slot.


class _DenseOnce(torch.autograd.Function):
    """Lets a loop's lookups have sparse gradients, and makes their sum dense at the end."""

    @staticmethod
    def forward(context: Any, table: Tensor) -> Tensor:
        return table.view_as(table)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient.to_dense()


class Decoder(nn.Module):
    """Takes slots packed step by step, with the windows from longest to shortest."""

    def __init__(self, settings: GrfSettings, rows: int, gap_width: int) -> None:
        super().__init__()
        self.settings, width, attention = settings, settings.width, settings.attention_width
        self.table = nn.Parameter(0.1 * torch.randn(rows, settings.edge_width))
        self.dropout = nn.Dropout(settings.embedding_dropout)
        self.keys = nn.Linear(width, attention)
        self.query = nn.Linear(width, attention, bias=False)
        self.differences = nn.Linear(3, attention, bias=False)
        self.score = nn.Linear(attention, 1, bias=False)
        known = gap_width + SLOT_FEATURES
        self.timing = mlp(known, width, width // 2) if settings.priors else None
        inputs = width + settings.edge_width + 1 + ROAD_FEATURES + width // 2 * settings.priors
        self.gru = nn.GRUCell(inputs, width)
        nn.init.xavier_uniform_(self.gru.weight_ih)
        nn.init.orthogonal_(self.gru.weight_hh)
        self.head = (CorridorHead if settings.corridor else FullHead)(settings, rows)
        self.fraction_of_state = nn.Linear(width, attention)
        self.fraction_of_edge = nn.Linear(settings.edge_width, attention, bias=False)
        self.fraction_of_last, self.fraction = nn.Linear(ROAD_FEATURES, 1), nn.Linear(attention, 1)
        self.radius = mlp(width + known + 1, 32, 1)

    def forward(
        self, roads: RoadTables, rcp: Rcp, batch: Batch, fixes: Tensor, state: Tensor
    ) -> Decoded:
        """Decode greedily. Labels are read only in training, to be fed back or scored."""
        table = _DenseOnce.apply(self.table)
        counts = batch["windows_by_step"].tolist()

        def embed(edge: Tensor) -> Tensor:
            return self.dropout(F.embedding(roads.row[edge], table, sparse=True))

        slots = {
            name.removeprefix("slot_"): v for name, v in batch.items() if name.startswith("slot_")
        }
        known = slots.pop("known")
        slots |= self.head.begin(roads, batch) | (
            {"timing": self.timing(known)} if self.timing else {}
        )
        if self.training:
            slots["label_fraction"] = batch["label_fraction"]
        window = {name: batch[name] for name in ("fix_xy", "fix_slot", "trip", "is_fix")}
        window |= {"fixes": fixes, "keys": self.keys(fixes), "state": state}
        if self.settings.feature_differences:
            window["fix_rcp"] = rcp.at(batch["trip"][:, None], batch["fix_edge"])
        last = [batch[name] for name in ("first_edge", "first_fraction", "first_xy")]
        steps = []
        for values in zip(*(torch.split(values, counts) for values in slots.values()), strict=True):
            slot = dict(zip(slots, values, strict=True))
            if (count := len(slot["edge"])) < len(window["state"]):
                window = {name: values[:count] for name, values in window.items()}
            edge, fraction, xy = (values[:count] for values in last)
            road = roads.features[edge]
            attended = self._attend(window, rcp, slot["number"], edge, xy)
            inputs = [attended, embed(edge), fraction[:, None], road]
            inputs += [slot["timing"]] if self.timing else []
            state = window["state"] = self.gru(torch.cat(inputs, -1), window["state"])
            scores = self.head(state, slot, edge)
            log_probability, choice = self._choose(scores, slot)
            edge = scores.edge.gather(1, choice)
            fraction = self._fraction(scores, choice, state, embed(edge), road)
            xy = roads.locate(edge, fraction.detach())
            steps.append((edge, fraction, log_probability, xy, state))
            last = self._feed_back(roads, slot, edge, fraction.detach(), xy)
        edge, fraction, log_probability, xy, states = map(torch.cat, zip(*steps, strict=True))
        doubt = torch.cat([states, log_probability[:, :1], known], -1).detach()
        return Decoded(edge, fraction, log_probability, xy, self.radius(doubt)[:, 0].float() + 4.5)

    def _attend(self, window: Batch, rcp: Rcp, number: Tensor, edge: Tensor, xy: Tensor) -> Tensor:
        hidden = window["keys"] + self.query(window["state"])[:, None]
        if self.settings.feature_differences:
            km = (window["fix_xy"] - xy[:, None]).norm(dim=-1) / 1000
            slots_apart = (window["fix_slot"] - number[:, None]).abs() / 8
            rcp_apart = window["fix_rcp"] - rcp.at(window["trip"], edge)[:, None]
            differences = torch.stack([km, slots_apart, rcp_apart], -1)
            hidden = hidden + self.differences(differences)
        # This is tanh, but for a constant that the softmax ignores, and is faster on a CPU.
        scores = 2 * self.score(hidden.mul_(2).sigmoid_())[..., 0]
        scores = scores.masked_fill(~window["is_fix"], MASKED)
        return (scores.softmax(-1)[:, None] @ window["fixes"])[:, 0]

    def _choose(self, scores: Scores, slot: Batch) -> tuple[Tensor, Tensor]:
        if self.training:
            choice = torch.stack([scores.logits.argmax(-1), slot["label"].clamp(min=0)], -1)
        else:
            choice = scores.logits.topk(min(self.settings.choices, scores.logits.shape[1])).indices
        return scores.logits.log_softmax(-1).gather(1, choice), choice

    def _fraction(
        self, scores: Scores, choice: Tensor, state: Tensor, embedding: Tensor, last_road: Tensor
    ) -> Tensor:
        hidden = self.fraction_of_edge(embedding) + self.fraction_of_state(state)[:, None]
        logit = self.fraction(hidden.relu_())[..., 0] + self.fraction_of_last(last_road)
        start, end = scores.span.gather(1, choice[..., None].expand(-1, -1, 2)).unbind(-1)
        return start + (end - start) * (logit + scores.lean.gather(1, choice)).sigmoid()

    def _feed_back(
        self, roads: RoadTables, slot: Batch, edge: Tensor, fraction: Tensor, xy: Tensor
    ) -> list[Tensor]:
        if not (self.training and self.settings.teacher_forcing):
            return [edge[:, 0], fraction[:, 0], xy[:, 0]]
        is_forced = (
            (torch.rand_like(fraction[:, 0]) < self.settings.teacher_forcing)
            & (slot["label"] >= 0)
            & (slot["label_fraction"] >= 0)
        )
        edge = edge[:, 1].where(is_forced, edge[:, 0])
        fraction = slot["label_fraction"].where(is_forced, fraction[:, 0])
        return [edge, fraction, roads.locate(edge, fraction)]


def decoding_loss(decoded: Decoded, batch: Batch, fraction_weight: float) -> Tensor:
    """Give the paper's two parts over the slots whose true edge was an option, and the radius's."""
    is_scored = (decoded.edge[:, 1] == batch["label_edge"]) & (batch["label_edge"] >= 0)
    is_scored &= decoded.log_probability[:, 1] > MASKED / 2
    sq_error = (decoded.fraction[:, 1] - batch["label_fraction"]).square()
    sq_error = sq_error * (batch["label_fraction"] >= 0)  # A slot on a link has none.
    each = fraction_weight * sq_error - decoded.log_probability[:, 1]
    error_m = (decoded.xy[:, 0] - batch["true_xy"]).norm(dim=-1).clamp(1, 5000)
    doubt = radius_loss(error_m, decoded.log_radius_m) * (decoded.edge[:, 0] >= 0)
    return (each * is_scored).sum() / is_scored.sum().clamp(min=1) + doubt.mean()
