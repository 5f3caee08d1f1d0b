"""Maps in metres from their own middle. The city's roads are their background, not tiles."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyproj
import shapely
from bokeh.models import PanTool, ScaleBar, WheelZoomTool
from bokeh.plotting import figure
from numpy.typing import ArrayLike, NDArray

from trajlib.core.arrays import Floats
from trajlib.report.pages import Tip

type Shapes = NDArray[np.object_]
type Box = tuple[float, float, float, float]  # West, south, east and north.

PALE = "#dcdcdc"
DETAIL_M = 2.0


class Plane:
    """A projection in which a metre is a metre, so that scales and radii need no correction."""

    def __init__(self, lon: float, lat: float) -> None:
        # The middle is rounded, so that the page's numbers do not point to where a trip began.
        self._projection = pyproj.Proj(
            proj="stere", lon_0=round(lon, 1), lat_0=round(lat, 1), ellps="WGS84"
        )

    def xy(self, lon: ArrayLike, lat: ArrayLike) -> Floats:
        """Give a row of metres east and north for each place."""
        return np.column_stack(self._projection(np.asarray(lon, float), np.asarray(lat, float)))

    def shapes(self, in_degrees: Shapes) -> Shapes:
        """Project lines or points."""
        return shapely.transform(in_degrees, lambda places: self.xy(*places.T))


def line_columns(lines: Shapes) -> dict[str, list[list[int]]]:
    """List each line's coordinates in whole metres, which keeps the page small."""
    xy, line = shapely.get_coordinates(shapely.simplify(lines, DETAIL_M), return_index=True)
    spans = list(pairwise(np.searchsorted(line, np.arange(len(lines) + 1)).tolist()))
    xs, ys = xy.round().astype(np.int64).T.tolist()
    return {"xs": [xs[a:b] for a, b in spans], "ys": [ys[a:b] for a, b in spans]}


def box_around(
    xy: Floats, weights: Floats | None = None, tail: float = 0.0, margin_m: float = 150.0
) -> Box:
    """Frame places, less a share at each side, so that one far trip does not shrink the city."""
    ends = np.quantile(xy, [tail, 1 - tail], 0, weights=weights, method="inverted_cdf")
    west, south, east, north = ends.ravel().round().tolist()
    return west - margin_m, south - margin_m, east + margin_m, north + margin_m


def blank_map(box: Box, padding_share: float = 0.05) -> Any:
    """Start a map with a scale that shows all of a box, undistorted in a place of any size.

    `maps.js` turns its tools on, since on a touch screen they would stop the page from scrolling.
    """
    drawn = figure(
        sizing_mode="stretch_both",
        match_aspect=True,
        tools=[PanTool(), WheelZoomTool(modifiers="ctrl")],
        active_drag=None,
        active_scroll=None,
        toolbar_location=None,
        x_axis_type=None,
        y_axis_type=None,
        min_border=1,
    )
    west, south, east, north = box
    frame = drawn.scatter([west, east], [south, north], alpha=0)
    drawn.x_range.renderers = drawn.y_range.renderers = [frame]
    drawn.x_range.range_padding = drawn.y_range.range_padding = padding_share
    scale = ScaleBar(range=drawn.x_range, unit="m", location="bottom_left", bar_length=0.2)
    scale.update(margin=4, padding=4, background_fill_alpha=0.6, border_line_color=None)
    drawn.add_layout(scale)
    return drawn


def add_numbers(drawn: Any, xy: Floats, colour: str) -> None:
    """Mark places with their numbers in a list, from 1, with the first on top."""
    drawn.text(
        *xy[::-1].round().T,
        [str(number) for number in range(len(xy), 0, -1)],
        anchor="center",
        padding=(5, 4),
        border_radius=8,
        background_fill_color=colour,
        border_line_color="white",
        text_color="white",
        text_font_size="11px",
        text_font_style="bold",
    )


def tip_at(xy: Floats, text: str) -> Tip:
    """Give a tooltip for a place."""
    return Tip(round(xy[0]), round(xy[1]), text)
