"""Finds the lines along which many vehicles stray from the map's roads."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints, Records
from trajlib.fleet.map_issues.issue import (
    LEAST_VEHICLES,
    Issue,
    distinct_by_key,
    groups,
    is_borne_out,
    looked_up,
    witnesses,
)
from trajlib.fleet.map_issues.sightings import CELL_M, HALF_KEY

# In cells: how far a stray counts, how far the traffic that may explain it, and the widest break.
STRAY_REACH = 1
TRAFFIC_REACH = 2
LINK_REACH = 4
LEAST_STRAY_SHARE = 0.3
SHORTEST_M = 30.0
VERTEX_EVERY_M = 25.0


def missing_roads(strays: Records, traffic: Records) -> Iterator[Issue]:
    """Join the cells in which strays are many, and more than a nearby road's noise would give."""
    seen, vehicles = distinct_by_key(
        (strays["key"][:, None] + _around(STRAY_REACH)).ravel(),
        np.repeat(witnesses(strays), len(_around(STRAY_REACH))),
    )
    cell, count = np.unique(strays["key"], return_counts=True)
    core = cell[looked_up(seen, vehicles, cell) >= LEAST_VEHICLES]
    astray = looked_up(cell, count, core[:, None] + _around(TRAFFIC_REACH)).sum(1)
    core = core[astray >= LEAST_STRAY_SHARE * (astray + traffic_near(traffic, core))]
    if not len(core):
        return
    links = _links(core)
    _, place = csgraph.connected_components(links, directed=False)
    for rows in groups(strays, looked_up(core, place + 1, strays["key"]) - 1):
        if is_borne_out(rows):
            cells = np.searchsorted(core, np.unique(rows["key"]))
            line = _middle_line(links[cells][:, cells], rows)
            if geo.distances_m(*line[:-1].T.copy(), *line[1:].T.copy()).sum() >= SHORTEST_M:
                yield Issue("missing_road", line, rows)


def traffic_near(traffic: Records, cells: Ints) -> Ints:
    """Count the fixes on the road round each of some cells."""
    near = cells[:, None] + _around(TRAFFIC_REACH)
    return looked_up(traffic["key"], traffic["count"], near).sum(1)


def _around(reach: int) -> Ints:
    """Give what is added to a cell's key for those of the square round it."""
    steps = range(-reach, reach + 1)
    return np.array([(column << HALF_KEY) + row for column, row in product(steps, steps)])


def _links(cells: Ints) -> Any:
    """Give the metres between those of some rising cells that are near each other."""
    steps = np.arange(-LINK_REACH, LINK_REACH + 1)
    step_m = CELL_M * np.hypot(*np.meshgrid(steps, steps)).ravel()
    other = looked_up(cells, np.arange(len(cells)) + 1, cells[:, None] + _around(LINK_REACH)) - 1
    cell, step = np.nonzero((other >= 0) & (step_m <= CELL_M * LINK_REACH))
    return coo_array((step_m[step], (cell, other[cell, step])), shape=(len(cells),) * 2).tocsr()


def _middle_line(links: Any, rows: Records) -> Floats:
    """Follow the longest way through a place's cells, along the middle of its strays."""
    start = csgraph.dijkstra(links, indices=0).argmax()
    along_m = csgraph.dijkstra(links, indices=start)
    length_m = along_m.max()
    to_end_m = csgraph.dijkstra(links, indices=along_m.argmax())
    _, cell = np.unique(rows["key"], return_inverse=True)
    # A branch would pull the line aside.
    is_on_way = (along_m + to_end_m <= length_m + 2 * CELL_M)[cell]
    vertices = max(round(length_m / VERTEX_EVERY_M), 1)
    vertex = np.rint(along_m[cell] / max(length_m, 1) * vertices).astype(np.int64)
    parts = groups(rows, np.where(is_on_way, vertex, -1))
    return np.array([(np.median(part["lon"]), np.median(part["lat"])) for part in parts])
