"""Tells the ground that a map covers from what lies beyond its outer border."""

import functools
from typing import NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.roads.network import Network

# ENCLOSED has roads to the north, south, east and west. BORDER has one, or lies between two.
OUTSIDE, BORDER, ENCLOSED = range(3)
FINEST_CELL_M = 100.0
MOST_CELLS_ACROSS = 1000
WIDEST_BREAK_M = 1000.0


class Cover(NamedTuple):
    """A raster over the map, with a rim that is OUTSIDE."""

    cells: Ints
    corner_m: Floats
    cell_m: float

    def at(self, x: Floats, y: Floats) -> Ints:
        """Class some places."""
        cell = ((np.c_[x, y] - self.corner_m) // self.cell_m).clip(
            0, np.array(self.cells.shape) - 1
        )
        return self.cells[*cell.astype(np.int64).T]


@functools.lru_cache(maxsize=2)
def cover_of(network: Network) -> Cover:
    """Draw a network's."""
    segments = network.grid.segments
    start_m = np.c_[segments["x"], segments["y"]].astype(float)
    step_m = np.c_[segments["dx"], segments["dy"]]
    ends_m = np.r_[start_m, start_m + step_m]
    cell_m = max(FINEST_CELL_M, np.ptp(ends_m, axis=0).max() / MOST_CELLS_ACROSS)
    corner_m = ends_m.min(0) - 1.5 * cell_m
    marks = ((segments["to_m"] - segments["from_m"]) // (cell_m / 2)).astype(np.int64) + 2
    offsets, mark = ragged.spans(0 * marks, marks)
    segment = ragged.row_of_each(offsets)
    marks_m = start_m[segment] + step_m[segment] * (mark / (marks[segment] - 1))[:, None]
    cell = ((marks_m - corner_m) // cell_m).astype(np.int64)
    has_road = np.zeros(cell.max(0) + 2, bool)
    has_road[*cell.T] = True

    across, down = _gaps_in_rows(has_road), _gaps_in_rows(has_road.T).T
    is_border = has_road | (np.minimum(across, down) * cell_m <= WIDEST_BREAK_M)
    is_enclosed = np.isfinite(across) & np.isfinite(down)
    return Cover(
        np.select([is_enclosed, is_border], [ENCLOSED, BORDER]).astype(np.int8), corner_m, cell_m
    )


def _gaps_in_rows(has_road: np.ndarray) -> Floats:
    """Count the cells from the last road before each cell to the first after it, or infinity."""
    index = np.arange(has_road.shape[1])
    before = np.maximum.accumulate(np.where(np.roll(has_road, 1, 1), index - 1, -np.inf), 1)
    after = np.where(np.roll(has_road, -1, 1), index + 1, np.inf)
    return np.minimum.accumulate(after[:, ::-1], 1)[:, ::-1] - before
