"""Today's map as tensors. None of it is stored with the weights, so a map can be updated."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trajlib.core import ragged
from trajlib.roads.network import Network
from trajlib_models.common.learned_map.edge_statistics import by_edge

CLASSES = ("motorway", "trunk", "primary", "secondary", "tertiary", "residential")
ROAD_FEATURES = len(CLASSES) + 4
MARKS = 5


def learned_edges(arrays: dict[str, Any], least_passes: int) -> Any:
    """Tell which of the stored edges have a row in the network's tables."""
    return arrays["edge_passes"] >= least_passes


class RoadTables(nn.Module):
    """Tables by edge, with one more row last for NO_EDGE."""

    row: Tensor  # In the learned tables; 0 for an edge that has none.
    vectors: Tensor  # node2vec's, by row.
    features: Tensor
    marks: Tensor  # Metres east and north at even fractions of the edge.
    entry_offsets: Tensor
    entry_from: Tensor  # The edge itself, then those that lead onto it.

    def __init__(self, network: Network, arrays: dict[str, Any], least_passes: int) -> None:
        super().__init__()
        is_learned = learned_edges(arrays, least_passes)
        edges = np.arange(len(network) + 1)
        self.rows = int(is_learned.sum()) + 1
        left, onto = _lawful_turns(network)
        onto = np.r_[edges, onto]
        entry_from = np.r_[edges, left]
        tables = {
            "row": np.r_[by_edge(network, arrays, np.cumsum(is_learned) * is_learned, 0), 0],
            "vectors": np.pad(arrays["node2vec"], ((1, 0), (0, 0))),
            "features": np.pad(_features(network), ((0, 1), (0, 0))),
            "marks": np.pad(_marks(network), ((0, 1), (0, 0), (0, 0))),
            "entry_offsets": ragged.offsets_of(np.bincount(onto)),
            "entry_from": entry_from[np.argsort(onto, kind="stable")],
        }
        for name, values in tables.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)

    def entries(self, edge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give the arcs into some edges: whose each is, where from, and each edge's own loop."""
        edge = edge % len(self.row)
        counts = self.entry_offsets[edge + 1] - self.entry_offsets[edge]
        owner = torch.repeat_interleave(counts)
        loops = counts.cumsum(0) - counts
        arc = (self.entry_offsets[edge] - loops)[owner] + torch.arange(
            len(owner), device=edge.device
        )
        return owner, self.entry_from[arc], loops

    def locate(self, edge: Tensor, fraction: Tensor) -> Tensor:
        """Give metres east and north, nearly enough for a feature."""
        at = fraction * (MARKS - 1)
        mark = at.long().clamp(0, MARKS - 2)
        return self.marks[edge, mark].lerp(self.marks[edge, mark + 1], (at - mark)[..., None])


def _lawful_turns(network: Network) -> tuple[Any, Any]:
    """Give the edges left and entered by the turns that go against no one-way street."""
    left = ragged.row_of_each(network.turns.offsets)
    onto = network.turns.onto
    is_lawful = ~(network.is_wrong_way[left] | network.is_wrong_way[onto])
    return left[is_lawful], onto[is_lawful]


def _features(network: Network) -> Any:
    """Give the degrees of each edge's ends, its class, and its length."""
    codes, which = np.unique(network.edges.highway, return_inverse=True)
    names = [network.label(code).removesuffix("_link") for code in codes]
    kind = np.array([(*CLASSES, name).index(name) for name in names])[which]
    degrees = (np.bincount(ends, minlength=len(network)) for ends in _lawful_turns(network)[::-1])
    columns = [*(degree / 4 for degree in degrees), np.log1p(network.edges.length_m) / 2 - 2]
    return np.column_stack([*columns, np.eye(len(CLASSES) + 1)[kind]]).astype(np.float32)


def _marks(network: Network) -> Any:
    vertices = network.vertices
    length_m = network.edges.length_m.astype(float)
    start_m = np.cumsum(length_m + 1) - length_m - 1  # Lays all the edges along one line.
    laid_m = np.repeat(start_m, np.diff(vertices.offsets)) + vertices.along_m
    wanted_m = start_m[:, None] + length_m[:, None] * np.linspace(0, 1, MARKS)
    axes = [np.interp(wanted_m, laid_m, axis) for axis in (vertices.x, vertices.y)]
    return np.stack(axes, -1, dtype=np.float32)
