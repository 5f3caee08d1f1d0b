"""Reads roads from a table of lines: a GeoDataFrame, or any vector file in any CRS."""

import logging
from collections import Counter
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from trajlib.config.roads import RoadColumns
from trajlib.core import geo, ragged
from trajlib.core.arrays import Ints
from trajlib.core.errors import DataError
from trajlib.roads.compiler import find_origin
from trajlib.roads.lines import Lines, RoadMap, place_ids, stable_ids
from trajlib.roads.readers import cells, duplicates, joining, orientation, overture
from trajlib.roads.readers.attributes import read_attributes
from trajlib.roads.readers.layouts import DIRECTION_ROLES, OSMNX, Layout, find_layout

log = logging.getLogger(__name__)

JUNCTION_SIZE_M = 150.0
LEAST_PAIRED_SHARE = 0.2
SEEMS_DIRECTED = (
    "many streets are listed once in each direction, so if the others are one-way, "
    "set roads.columns.oneway to true"
)


def read_table(
    roads: gpd.GeoDataFrame, columns: RoadColumns, *, is_directed: bool = False
) -> RoadMap:
    """Read WGS84 lines. Those of a graph that `is_directed` are each one direction of travel."""
    if roads.empty:
        raise DataError("The table of roads is empty.")
    given = pd.DataFrame(roads.drop(columns=roads.geometry.name))
    given = given.reset_index(drop=bool(set(given.index.names) & {None, *given.columns}))
    given = given.rename(columns=str)
    layout = find_layout(given.loc[:, ~given.columns.duplicated()], columns)
    geometry = roads.geometry.to_numpy()
    is_duplicate = duplicates.find_duplicate_rows(layout, geometry)
    layout.given = layout.given[~is_duplicate].reset_index(drop=True)
    geometry = geometry[~is_duplicate]
    if overture.is_overture(layout):
        table = overture.read_segments(layout)
        road_map = overture.connect(layout, _road_lines(geometry, table), _dropped(table))
    else:
        road_map = _read_edges(layout, geometry, is_directed=is_directed)
    if is_duplicate.any():
        road_map.dropped["listed twice"] = int(is_duplicate.sum())
    return road_map


def _read_edges(layout: Layout, geometry: Any, *, is_directed: bool) -> RoadMap:
    table, notes = read_attributes(layout, is_directed=is_directed)
    lines = _road_lines(geometry, table)
    may_cut = "u" not in layout and "edge_id" not in layout
    if not may_cut and (is_in_parts := lines.table["row"].duplicated()).any():
        row = lines.table["row"][is_in_parts].iloc[0]
        raise DataError(f"Road {row} is in parts that do not join, so it cannot be one edge.")
    lines = _with_nodes(lines, layout, notes)
    # Only now, so that a street is cut, and so named, alike with and without its footpaths' class.
    lines = lines.take(np.flatnonzero(lines.table["is_road"]))
    joined_ends = 0
    if "u" not in layout:
        lines = joining.part_levels(lines)
    if layout.tool is not OSMNX:  # Its nodes are OpenStreetMap's, where a gap is meant.
        lines, joined_ends = joining.join_ends(lines, may_cut=may_cut)
    if _seems_directed(lines, layout):
        log.warning("In the roads, %s.", SEEMS_DIRECTED)
        notes.append(SEEMS_DIRECTED)
    notes.append(f"unused columns: {', '.join(layout.unused()) or 'none'}")
    return RoadMap(
        lines, layout.tool.name, dropped=_dropped(table), joined_ends=joined_ends, notes=notes
    )


def _seems_directed(lines: Lines, layout: Layout) -> bool:
    """Tell a list of directed edges that has no column to say so."""
    if layout.settings.oneway is not None or any(role in layout for role in DIRECTION_ROLES):
        return False
    u, v = lines.table["u"], lines.table["v"]
    paired_share = np.isin(stable_ids(u, v), stable_ids(v, u)).mean()
    return bool(LEAST_PAIRED_SHARE < paired_share < 1 and lines.table["backward"].all())


def _dropped(table: pd.DataFrame) -> Counter[str]:
    return Counter(table["highway"][~table["is_road"]].replace("", "other"))


def _road_lines(geometry: Any, table: pd.DataFrame) -> Lines:
    """Make a line of each part of each `row`. Rows that are not roads may be of any shape."""
    if not table["is_road"].any():
        raise DataError(
            f"The map holds no road that a taxi can drive, only: {', '.join(_dropped(table))}."
        )
    kind = shapely.get_type_id(geometry)
    is_multiple = kind == shapely.GeometryType.MULTILINESTRING
    is_line = (is_multiple | (kind == shapely.GeometryType.LINESTRING)) & ~shapely.is_empty(
        geometry
    )
    if (is_amiss := ~is_line & table["is_road"].to_numpy()).any():
        raise DataError(
            f"Roads must be lines, but {is_amiss.sum():,} of {len(is_line):,} are not; "
            f"the first is row {is_amiss.argmax()}."
        )
    geometry = np.where(is_line, geometry, None)
    if (bad_row := cells.find_non_finite_geometry(geometry)) is not None:
        raise DataError(
            f"Road {bad_row} has a coordinate that is NaN, or that does not fit the roads' CRS."
        )
    geometry[is_multiple] = shapely.line_merge(geometry[is_multiple], directed=True)
    parts, row = shapely.get_parts(shapely.remove_repeated_points(geometry), return_index=True)
    coordinates, part = shapely.get_coordinates(parts, return_index=True)
    lon, lat = np.ascontiguousarray(coordinates.T)
    table = table.iloc[row].assign(row=row).reset_index(drop=True)
    lines = Lines(table, ragged.offsets_of(np.bincount(part)), lon, lat)
    find_origin(lines)  # Refuses a wrong CRS before anything is measured in it.
    return lines


def _with_nodes(lines: Lines, layout: Layout, notes: list[str]) -> Lines:
    """Set `u` and `v`, and the names of the ends that the lines' ids are made from."""
    if "u" not in layout and "edge_id" not in layout:
        lines = lines.cut_at_junctions(place_ids(lines.lon, lines.lat))
    name = node = lines.end_places()
    if "u" in layout:
        rows = lines.table["row"].to_numpy()
        node = _node_ids(pd.concat([layout["u"].iloc[rows], layout["v"].iloc[rows]]))
        lines = _orient_lines(lines, node, layout, notes)
        name = lines.end_places()
        _check_nodes_meet(lines, node)
        # pgRouting's tools number the nodes anew at each export, so names from places last longer.
        if layout.roles["u"] == layout.find("source") and layout.settings.u is None:
            node = _named_by_place(node, name)
        else:
            name = node
    lines.table["u"], lines.table["v"] = np.split(node, 2)
    lines.table["id_u"], lines.table["id_v"] = np.split(name, 2)
    return lines


def _orient_lines(lines: Lines, node: Ints, layout: Layout, notes: list[str]) -> Lines:
    """Reverse the lines that are drawn from `v` to `u`, and add a note if there are any."""
    is_reversed = orientation.find_reversed_lines(lines, node)
    if not is_reversed.any():
        return lines
    is_one_way = (lines.table["forward"] != lines.table["backward"]).to_numpy()
    if layout.tool is OSMNX and (is_reversed & is_one_way).any():
        # In an undirected graph the geometry, and not `u` and `v`, has the direction of travel.
        row = lines.table["row"][is_reversed & is_one_way].iloc[0]
        raise DataError(
            f"One-way road {row} is drawn from its `v` to its `u`, as in an undirected osmnx "
            "graph. Keep the graph's `from` and `to` columns or, if traffic follows the lines as "
            "drawn, set roads.columns.u to false."
        )
    note = f"{is_reversed.sum():,} lines are drawn from `v` to `u`, and are read from `u` to `v`"
    log.warning("In the roads, %s.", note)
    notes.append(note)
    return lines.reverse(is_reversed)


def _named_by_place(node: Ints, place: Ints) -> Ints:
    name = pd.Series(place).groupby(node).min()
    repeat = name.groupby(name).cumcount()
    return name.where(repeat == 0, stable_ids(name, repeat)).loc[node].to_numpy()


def _check_nodes_meet(lines: Lines, node: Ints) -> None:
    lon, lat = lines.lon[lines.end_vertices], lines.lat[lines.end_vertices]
    _, first, which = np.unique(node, return_index=True, return_inverse=True)
    apart_m = geo.distances_m(lon, lat, lon[first][which], lat[first][which])
    if apart_m.max() > JUNCTION_SIZE_M:
        raise DataError(
            f"The roads at node {node[apart_m.argmax()]} end {apart_m.max():,.0f} m apart. "
            "Lines that share a `u` or `v` must meet there. To join lines where they meet "
            "instead, set roads.columns.u to false."
        )


def _node_ids(values: pd.Series) -> Ints:
    if values.isna().any():
        raise DataError("The roads' `u` and `v` must name a node in every row.")
    ids = cells.whole_numbers(values)
    return cells.text_ids(values) if ids is None else ids
