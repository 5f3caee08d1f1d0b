"""Lets a network know where it is: a learned vector for each cell that the history visits."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.trips import Trips

LEAST_TRIPS = 4  # A cell that fewer cross would only memorise them.
MOST_CELLS = 150_000  # Of each size.
MOST_CELLS_ACROSS = 3000
STRAY_SHARE = 1e-4
MARGIN_M = 500.0


class Area(NamedTuple):
    """Where a history lies."""

    origin: Floats
    bounds: Floats  # The south-west and north-east corners, in metres from the origin.

    @classmethod
    def of(cls, arrays: dict[str, Any]) -> Area:
        """Read what `fit_places` gave."""
        return cls(arrays["place_origin"].copy(), arrays["place_bounds"])

    def metres(self, lon: Floats, lat: Floats) -> Floats:
        """Give rows of metres east and north, as a `PlaceGrid` takes them."""
        return np.column_stack(geo.project(self.origin, lon, lat))

    def holds(self, xy: Floats) -> Bools:
        """Tell which places are inside."""
        return np.asarray(((xy > self.bounds[0]) & (xy < self.bounds[1])).all(1))


def fit_places(batches: Iterable[Trips], cells_m: Sequence[float]) -> dict[str, Any]:
    """Find the area of some trips, and the cells of each size that enough of them cross."""
    parts = list(batches)
    lon, lat = (np.concatenate([getattr(p, axis) for p in parts]) for axis in ("lon", "lat"))
    trip = ragged.row_of_each(
        ragged.offsets_of(np.concatenate([np.diff(p.offsets) for p in parts]))
    )
    origin = np.array([np.quantile(axis, 0.5, method="lower") for axis in (lon, lat)])
    xy = np.column_stack(geo.project(origin, lon, lat))
    reach_m = min(cells_m) * MOST_CELLS_ACROSS / 2
    bounds = np.quantile(xy, [STRAY_SHARE, 1 - STRAY_SHARE], 0) + np.c_[[-MARGIN_M, MARGIN_M]]
    bounds = bounds.clip(-reach_m, reach_m)
    is_inside = Area(origin, bounds).holds(xy)
    arrays = {"place_origin": origin, "place_bounds": bounds}
    for level, cell_m in enumerate(cells_m):
        column, row = np.rint((xy[is_inside] - bounds[0]) / cell_m).astype(np.int64).T
        visits = np.unique((row * _shape(bounds, cell_m)[0] + column) << 32 | trip[is_inside])
        cells, trips = np.unique(visits >> 32, return_counts=True)
        busiest = np.argsort(-trips, kind="stable")[: min((trips >= LEAST_TRIPS).sum(), MOST_CELLS)]
        arrays[f"place_cells_{level}"] = np.sort(cells[busiest]).astype(np.int32)
    return arrays


def _shape(bounds: Floats, cell_m: float) -> list[int]:
    return ((bounds[1] - bounds[0]) // cell_m + 2).astype(int).tolist()


class PlaceGrid(nn.Module):
    """Metres in, and a vector for each size of cell out. An unknown cell's is zero."""

    index: Tensor
    bounds: Tensor
    cell_m: Tensor
    corners: Tensor

    def __init__(self, arrays: dict[str, Any], cells_m: Sequence[float], width: int) -> None:
        super().__init__()
        self.width = width * len(cells_m)
        rows = 1
        indexes: list[Ints] = []
        corners = []
        for level, cell_m in enumerate(cells_m):
            cells = arrays[f"place_cells_{level}"]
            across, up = _shape(arrays["place_bounds"], cell_m)
            corners.append(sum(map(len, indexes)) + np.array([0, 1, across, across + 1]))
            indexes.append(np.zeros(across * up, np.int32))
            indexes[-1][cells] = rows + np.arange(len(cells))
            rows += len(cells)
        buffers = {"index": np.concatenate(indexes), "corners": np.array(corners)}
        buffers |= {
            "bounds": np.asarray(arrays["place_bounds"], np.float32),
            "cell_m": np.asarray(cells_m, np.float32),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.table = nn.Parameter(torch.zeros(rows, width))

    def forward(self, xy: Tensor) -> Tensor:
        """Blend the four cells round each place."""
        rows, weights = self._cells(xy.detach())
        vectors = _Blend.apply(self.table, rows.view(-1, 4), weights.view(-1, 4))
        return vectors.view(*xy.shape[:-1], self.width)

    def _cells(self, xy: Tensor) -> tuple[Tensor, Tensor]:
        inside = xy.clamp(self.bounds[0], self.bounds[1] - 0.1)
        spot = (inside - self.bounds[0])[..., None, :] / self.cell_m[:, None]
        (column, row), (east, north) = spot.long().unbind(-1), spot.frac().unbind(-1)
        first = row * (self.corners[:, 2] - self.corners[:, 0]) + column
        rows = self.index[first[..., None] + self.corners] * (inside == xy).all(-1)[..., None, None]
        west, south = 1 - east, 1 - north
        weights = torch.stack([west * south, east * south, west * north, east * north], -1)
        return rows, weights * (rows > 0)


class _Blend(torch.autograd.Function):
    """`embedding_bag`, whose own gradient sorts the rows first and so is slower."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        context.saved = table, rows, weights
        return F.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        table, rows, weights = context.saved
        total = torch.zeros_like(table)
        for row, weight in zip(rows.long().T, weights.T, strict=True):
            total.scatter_add_(0, row[:, None].expand_as(gradient), weight[:, None] * gradient)
        return total, None, None
