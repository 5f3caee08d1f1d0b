"""The user's zones as a raster in the stored model, so that workers need no polygons."""

from typing import Any

import numpy as np
lazy import shapely

from trajlib.core.arrays import Floats, Ints
from trajlib_models.common.place_grid import Area

CELLS_ACROSS = 1000


def fit_zones(polygons: Any, places: dict[str, Any]) -> dict[str, Any]:
    """Give each cell of the history's area the first zone, by name, that holds its middle."""
    if polygons is None:
        return {"zone_cells": np.zeros((1, 1), np.int32)}

    def project(degrees: Floats) -> Floats:
        return Area.of(places).metres(*degrees.T.copy())

    (low, high), cells = places["place_bounds"], np.zeros((CELLS_ACROSS, CELLS_ACROSS), np.int32)
    x, y = (low + (np.arange(CELLS_ACROSS)[:, None] + 0.5) * (high - low) / CELLS_ACROSS).T
    numbers = polygons["zone"].fillna("").factorize(sort=True)[0] + 1
    for row in np.argsort(-numbers):
        shape = shapely.transform(polygons.geometry.iloc[row], project)
        west, south, east, north = shape.bounds
        box = np.ix_((x >= west) & (x <= east), (y >= south) & (y <= north))
        cells[box] = np.where(
            shapely.contains_xy(shape, x[box[0]], y[box[1]]), numbers[row], cells[box]
        )
    return {"zone_cells": cells}


def zone_at(arrays: dict[str, Any], xy: Floats) -> Ints:
    """Give each place's zone, or 0."""
    (low, high), cells = arrays["place_bounds"], arrays["zone_cells"]
    column, row = ((xy - low) / (high - low) * len(cells)).clip(0, len(cells) - 1).astype(int).T
    return cells[column, row]
