"""A date's map: the edges that were driven, and the rest as a background."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from bokeh.models import ColumnDataSource

from trajlib.report import maps

# A browser pans this many lines with ease.
MOST_DRIVEN = 30_000
MOST_IN_BACKGROUND = 15_000
MOST_AROUND_A_TRIP = 3000
FRAMED_TAIL = 0.01
LANE_OFFSET_M = 4.0
REACH_PER_SIDE = 0.9  # From a box's middle, since a map's place may be wider or taller than it.
EDGES = """
    SELECT edge_id, name, length_m, geometry, coalesce(passes, 0) AS passes,
        hash(coalesce(osm_way_id, source_edge_id, edge_id)) AS way,
        hash(least(u, v), greatest(u, v), round(length_m)) AS both_directions
    FROM edges LEFT JOIN (
        SELECT edge_id, sum(traversals)::BIGINT AS passes FROM edge_speeds GROUP BY edge_id
    ) USING (edge_id)
    WHERE network_id = $network_id ORDER BY edge_id
"""


class Roads:
    """The edges of a network. Their lines are stored once for all the maps that show them."""

    def __init__(self, edges: pd.DataFrame, least_passes: int) -> None:
        in_degrees = shapely.from_wkb(edges.pop("geometry").to_numpy())
        self.plane = maps.Plane(*shapely.get_coordinates(in_degrees[len(edges) // 2])[0])
        edges["line"] = self.plane.shapes(in_degrees)
        driven = edges[edges["passes"] >= least_passes]
        # The busiest come last, and so are drawn on top.
        self.driven = driven.nlargest(MOST_DRIVEN, "passes")[::-1].reset_index(drop=True)
        self.left_out = len(driven) - len(self.driven)
        self._streets = edges.drop_duplicates("both_directions")
        self._bounds = shapely.bounds(self._streets["line"].to_numpy())

        framed = self.driven if len(self.driven) else edges
        corners = shapely.bounds(framed["line"].to_numpy())[:, :2]
        self.frame = maps.box_around(corners, framed["passes"].clip(lower=1), FRAMED_TAIL)
        self.lanes = ColumnDataSource(maps.line_columns(_lanes(self.driven["line"].to_numpy())))
        is_undrawn = ~self._streets["both_directions"].isin(self.driven["both_directions"])
        rest = self._longest_near(self.frame, MOST_IN_BACKGROUND, is_undrawn.to_numpy())
        self.rest = ColumnDataSource(maps.line_columns(rest))

    def background(self, box: maps.Box) -> Any:
        """Start a map with the city's roads in grey."""
        drawn = maps.blank_map(box)
        for source in (self.rest, self.lanes):
            drawn.multi_line("xs", "ys", source=source, color=maps.PALE)
        return drawn

    def around(self, box: maps.Box) -> maps.Shapes:
        """Give the roads for a small map."""
        return self._longest_near(box, MOST_AROUND_A_TRIP, True)

    def _longest_near(self, box: maps.Box, most: int, is_wanted: Any) -> maps.Shapes:
        """Choose by the map alone, so that the choice says nothing of where anyone drove."""
        low, high = np.reshape(box, (2, 2))
        middle = (low + high) / 2
        reach_m = REACH_PER_SIDE * (high - low).max()
        is_near = self._bounds[:, 2:] >= middle - reach_m
        is_near &= self._bounds[:, :2] <= middle + reach_m
        near = self._streets[is_near.all(axis=1) & is_wanted]
        return near.nlargest(most, "length_m")["line"].to_numpy()


def read_roads(database: Any, network_id: str | None, least_passes: int) -> Roads | None:
    """Give a run's map, if it had one."""
    edges = database.sql(EDGES, params={"network_id": network_id}).to_arrow_table().to_pandas()
    return Roads(edges, least_passes) if len(edges) else None


def _lanes(lines: maps.Shapes) -> maps.Shapes:
    """Move each direction to the right of its road, so that neither hides the other."""
    simple = shapely.simplify(lines, maps.DETAIL_M)
    lanes = shapely.offset_curve(simple, -LANE_OFFSET_M, join_style="bevel")
    is_one_line = shapely.get_type_id(lanes) == shapely.GeometryType.LINESTRING
    return np.where(is_one_line & ~shapely.is_empty(lanes), lanes, lines)
