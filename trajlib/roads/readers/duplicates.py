"""Finds the rows that a table of roads lists twice, as concatenated tiles or releases do."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from trajlib.core.arrays import Bools
from trajlib.roads.readers import cells, overture
from trajlib.roads.readers.layouts import Layout

# An export numbers its rows anew, so these may differ between two copies of a road.
ROW_NUMBER_NAMES = ("fid", "ogc_fid", "objectid", "gid", "unnamed_0")


def find_duplicate_rows(layout: Layout, geometry: Any) -> Bools:
    """Return which rows have a newer `version`, or are exact copies of an earlier row."""
    is_duplicate = _find_outdated_rows(layout)
    if overture.is_overture(layout) and "id" in layout.given:
        current = np.flatnonzero(~is_duplicate)
        ids = layout.given["id"].iloc[current]
        is_duplicate[current] = ids.duplicated() & ids.notna()
        return is_duplicate
    # Equal bounds are cheap to find, and leave few rows to compare in full.
    has_equal_bounds = pd.DataFrame(shapely.bounds(geometry)).duplicated(keep=False).to_numpy()
    rows = np.flatnonzero(has_equal_bounds & ~is_duplicate)
    rows = rows[pd.Series(shapely.to_wkb(geometry[rows])).duplicated(keep=False)]
    row_numbers = {layout.find(name) for name in ROW_NUMBER_NAMES} - {*layout.roles.values()}
    compared = layout.given.iloc[rows].drop(columns=[*filter(None, row_numbers)]).astype(str)
    is_duplicate[rows] = compared.assign(_wkb=shapely.to_wkb(geometry[rows])).duplicated()
    return is_duplicate


def _find_outdated_rows(layout: Layout) -> Bools:
    version_column = layout.find("version", "osm_version")
    id_column = layout.roles.get("edge_id") or layout.roles.get("osm_way_id")
    if overture.is_overture(layout):
        id_column = layout.find("id")
    if not (version_column and id_column):
        return np.zeros(len(layout.given), bool)
    version = cells.numbers(layout.read(version_column))
    road_id = cells.texts(layout.given[id_column])
    is_outdated = (version < version.groupby(road_id).transform("max")) & (road_id != "")
    return is_outdated.to_numpy(copy=True)
