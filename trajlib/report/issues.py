"""The section on the map's issues, and on where fixes lie on no road."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from trajlib.report import charts, maps, wording
from trajlib.report.pages import Drawing, Section, Tip
from trajlib.report.privacy import Privacy
from trajlib.report.roads import Roads

ISSUES_SHOWN = 100
DIGITS = 5  # Of a degree: about a metre.
ISSUES_NUMBERED = 20  # More numbers would hide each other.
CELL_DEGREES = 0.002
MOST_CELLS = 3000
FAR_SHARE = 0.005
ISSUES = f"""
    SELECT kind, name, trips, vehicles, lon, lat, geometry, count(*) OVER () AS of_all
    FROM map_issues ORDER BY trips DESC, lon, lat LIMIT {ISSUES_SHOWN}
"""
OFF_MAP = f"""
    SELECT round(lon / {CELL_DEGREES}) * {CELL_DEGREES} AS cell_lon,
        round(lat / {CELL_DEGREES}) * {CELL_DEGREES} AS cell_lat, count(*) AS trips
    FROM (
        SELECT any_value(lon) AS lon, any_value(lat) AS lat, trip_id, vehicle_id
        FROM points WHERE observed AND edge_id IS NULL
        GROUP BY round(lon / {CELL_DEGREES}), round(lat / {CELL_DEGREES}), trip_id, vehicle_id
    ) GROUP BY cell_lon, cell_lat HAVING {{is_crowd}}
    ORDER BY trips DESC, cell_lon, cell_lat LIMIT {MOST_CELLS}
"""


def issues_section(database: Any, roads: Roads | None, privacy: Privacy) -> Section:
    """List the busiest issues, and draw them among the cells that have fixes on no road."""
    issues = database.sql(ISSUES).to_arrow_table().to_pylist()
    for issue in issues:
        issue["words"] = wording.phrase(wording.ISSUE_KINDS, issue["kind"])
        issue["coordinates"] = wording.coordinates(issue["lon"], issue["lat"], DIGITS)
    cells = database.sql(OFF_MAP.format(is_crowd=privacy.is_crowd_sql)).df()
    facts = {"listed": issues, "count": issues[0]["of_all"] if issues else 0}
    if cells.empty and not issues:
        return Section(facts, {})

    lon = [*cells["cell_lon"], *(issue["lon"] for issue in issues)]
    lat = [*cells["cell_lat"], *(issue["lat"] for issue in issues)]
    plane = roads.plane if roads else maps.Plane(lon[0], lat[0])
    xy = plane.xy(lon, lat)
    cell_xy, issue_xy = np.split(xy, [len(cells)])
    if roads:
        corners = np.reshape(roads.frame, (2, 2))
        drawn = roads.background(maps.box_around(np.r_[corners, issue_xy]))
    else:
        drawn = maps.blank_map(maps.box_around(xy, tail=FAR_SHARE))
    cell_tips = _add_cells(drawn, cells, cell_xy) if len(cells) else []
    issue_tips = _add_issues(drawn, issues, issue_xy, plane) if issues else []
    return Section(facts, {"issues": Drawing(drawn, issue_tips + cell_tips)})


def _add_cells(drawn: Any, cells: pd.DataFrame, xy: Any) -> list[Tip]:
    size_px = 3 + 14 * np.sqrt(cells["trips"] / cells["trips"].max()).to_numpy(np.float32)
    x, y = xy.round().astype(np.int32).T
    drawn.scatter(x, y, size=size_px, color=charts.ORANGE, alpha=0.55, line_color=None)
    tips = []
    for at, (lon, lat, trips) in zip(xy, cells.itertuples(index=False), strict=True):
        where = wording.coordinates(lon, lat, 3)
        tips.append(maps.tip_at(at, f"{wording.counted(trips, 'trip')} on no road\nNear {where}"))
    return tips


def _add_issues(drawn: Any, issues: list[dict[str, Any]], xy: Any, plane: maps.Plane) -> list[Tip]:
    lines = plane.shapes(shapely.from_wkb([issue["geometry"] for issue in issues]))
    drawn.multi_line(**maps.line_columns(lines), color=charts.RED, line_width=3)
    drawn.scatter(*xy.round().T, size=8, color=charts.RED, line_color="white")
    maps.add_numbers(drawn, xy[:ISSUES_NUMBERED], charts.RED)
    tips = []
    for index, issue in enumerate(issues):
        trips = wording.counted(issue["trips"], "trip")
        told = (f"{index + 1}. {issue['words']}", issue["name"], trips)
        tips.append(maps.tip_at(xy[index], "\n".join(filter(None, told))))
    return tips
