"""Draws one trip: its route and direction, its fixes, and how doubtful each point is."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from bokeh.models import Arrow, ColumnDataSource, OpenHead

from trajlib.report import maps, wording
from trajlib.report.charts import BLUE, ORANGE
from trajlib.report.pages import Drawing, Tip
from trajlib.report.roads import Roads
from trajlib.report.trimming import FIX_XY, Track, runs_of

PADDING_SHARE = 0.25  # Clear of the scale and the buttons.
ARROWS = 6
DOUBTFUL_M = 25.0
MAGENTA = "#c2008a"


def trip_map(track: Track, roads: Roads | None) -> Drawing:
    """Draw a track over the roads around it."""
    points = track.points.round(dict.fromkeys(("x", "y", "radius90_m", *FIX_XY), 0))
    points["moved_m"] = np.hypot(points["fix_x"] - points["x"], points["fix_y"] - points["y"])
    is_doubtful = points[["radius90_m", "moved_m"]].max(axis=1) >= DOUBTFUL_M
    points["is_doubtful"] = points["observed"] & (is_doubtful | points["is_off_road"])
    fixes = points[points["observed"]]
    inferred = points[~points["observed"]]

    box = maps.box_around(np.r_[track.route, fixes[FIX_XY]], margin_m=50)
    drawn = maps.blank_map(box, PADDING_SHARE)
    if roads:
        drawn.multi_line(**maps.line_columns(roads.around(box)), color=maps.PALE)
    _add_radii(drawn, inferred, "inferred_radii", color=ORANGE, fill_alpha=0.06, line_alpha=0.3)
    if len(track.route) > 1:
        _add_route(drawn, track)
        _add_direction(drawn, track.route)
    drawn.scatter(*_columns(inferred, "x", "y"), color=ORANGE, size=5)
    doubtful = fixes[fixes["is_doubtful"]]
    _add_radii(drawn, doubtful, "doubtful_radii", color=MAGENTA, fill_alpha=0.15, line_width=1.5)
    drawn.segment(*_columns(doubtful, "x", "y", *FIX_XY), color=MAGENTA)
    colours = np.where(fixes["is_doubtful"], MAGENTA, "black").tolist()
    drawn.scatter(*_columns(fixes, *FIX_XY), color=colours, size=6)
    first_time = points["time"].iloc[0]
    return Drawing(drawn, [_tip(point, first_time) for point in points.itertuples()])


def _columns(rows: pd.DataFrame, *names: str) -> list[Any]:
    """Hand Bokeh only what it draws, since all that it is given goes into the page."""
    return [rows[name].to_numpy(np.float32) for name in names]


def _add_radii(drawn: Any, points: pd.DataFrame, name: str, **style: Any) -> None:
    drawn.circle(*_columns(points, "x", "y", "radius90_m"), name=name, **style)


def _add_route(drawn: Any, track: Track) -> None:
    """Draw the route, with dashes where its nearest point is off the road."""
    steps = np.arange(len(track.route) - 1)
    is_off_road = np.interp(steps, track.points["step"], track.points["is_off_road"]) > 0.5
    for is_wanted, dash in ((~is_off_road, "solid"), (is_off_road, "dashed")):
        parts = [track.route[first : end + 1] for first, end in runs_of(is_wanted)]
        lines = np.array([shapely.LineString(part) for part in parts], object)
        drawn.multi_line(**maps.line_columns(lines), color=BLUE, line_width=2, line_dash=dash)


def _add_direction(drawn: Any, route: Any) -> None:
    step = ((np.arange(ARROWS) + 0.5) / ARROWS * (len(route) - 1)).astype(int)
    ends = np.c_[route[step], route[step + 1]].round().T
    steps = ColumnDataSource(dict(zip(("x_start", "y_start", "x_end", "y_end"), ends, strict=True)))
    head = OpenHead(size=10, line_color=BLUE, line_width=2.5)
    drawn.add_layout(Arrow(source=steps, end=head, line_alpha=0, name="arrows"))
    drawn.text(
        *route[[0, -1]].round().T,
        ["from", "to"],
        anchor="bottom_center",
        y_offset=-7,
        text_color=BLUE,
        text_font_size="12px",
        text_font_style="bold",
        background_fill_color="white",
        background_fill_alpha=0.8,
    )


def _tip(point: Any, first_time: pd.Timestamp) -> Tip:
    """Time a point from the first one shown, since the clock would help to tell whose it is."""
    kind = "A doubtful fix" if point.is_doubtful else "A fix" if point.observed else "Inferred"
    lines = [f"{kind}, {wording.duration((point.time - first_time).total_seconds())} along"]
    if point.is_off_road:
        lines.append("On no road of the map")
    elif point.moved_m >= 1:
        lines.append(f"Moved {point.moved_m:,.0f} m onto the route")
    if not pd.isna(point.radius90_m):
        lines.append(f"Likely within {point.radius90_m:,.0f} m of the truth")
    xy = (point.fix_x, point.fix_y) if point.observed else (point.x, point.y)
    return maps.tip_at(np.array(xy), "\n".join(lines))
