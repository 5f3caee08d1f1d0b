"""The section on street speeds: a map by the hour, a street's day, and the slowest streets.

`speeds.js` drives the figures, and finds their parts by the names given here.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from bokeh.models import ColumnDataSource, LinearColorMapper
from bokeh.transform import transform

from trajlib.core.arrays import Floats
from trajlib.report import charts, maps, streets
from trajlib.report.pages import Drawing, Section
from trajlib.report.roads import Roads
from trajlib.report.streets import HOURS, WHOLE_DAY

CLOCKS = [f"{hour:02}:00" for hour in range(HOURS)]
INK = "#222222"
HALO = "#00d5ff"
THINNEST_PX, THICKEST_PX = 0.9, 3.5


class Bands(NamedTuple):
    """Colours by the least whole number that takes each. Zero stands for no figure."""

    colours: dict[int, str]

    def mapper(self, name: str) -> Any:
        """Give Bokeh a colour for each whole number."""
        top = max(self.colours)
        band = np.searchsorted(list(self.colours), np.arange(top + 1), "right")
        palette = np.array([maps.PALE, *self.colours.values()])[band].tolist()
        return LinearColorMapper(palette=palette, low=-0.5, high=top + 0.5, name=name)

    def key(self) -> dict[str, str]:
        """Give each band's colour by its label."""
        labels = [f"{low}\N{EN DASH}{high - 1}" for low, high in pairwise(self.colours)]
        labels.append(f"{max(self.colours):,}+")
        return dict(zip(labels, self.colours.values(), strict=True))


# The bands are the same every night, and narrowest where a city's traffic is worst.
SPEED_BANDS = Bands(
    {1: "#111111", 5: "#6a1b9a", 10: "#e8341c", 15: "#f99a2b", 20: "#d9c400"}
    | {30: "#4fb99f", 45: "#5b9bd9"}
)
PASSES_BANDS = Bands(
    {1: "#b5d4ea", 5: "#7db8dc", 20: "#4292c6", 100: "#1561a9", 300: "#08306b", 1000: "#000000"}
)


def speeds_section(database: Any, roads: Roads) -> Section:
    """Draw the driven edges, and list the slowest streets."""
    totals = streets.edge_totals(database, roads.driven["edge_id"])
    gathered = streets.gather_streets(roads.driven, totals)
    passes = totals.passes[:, WHOLE_DAY]
    inferred_share = totals.inferred[:, WHOLE_DAY] / totals.timed[:, WHOLE_DAY].clip(min=1)
    roads.lanes.data.update(
        _hourly_columns("km_per_h", _whole_speeds(totals.km_per_h))
        | _hourly_columns("passes", totals.passes.astype(np.uint32)),
        street=gathered.of_edge.astype(np.int32),
        heading=streets.headings(streets.chords_m(roads.driven["line"])),
        inferred_percent=(100 * inferred_share).round().astype(np.uint8),
        width=np.interp(np.sqrt(passes / passes.max()), (0, 1), (THINNEST_PX, THICKEST_PX))
        .round(1)
        .astype(np.float32),
    )
    by_street = _hourly_columns("km_per_h", _whole_speeds(gathered.totals.km_per_h))
    by_street |= gathered.facts[["name", "heading"]].to_dict("list")
    speed_colours = SPEED_BANDS.mapper("km_per_h_colours")
    traffic = _traffic_map(roads, speed_colours)
    # Tags bring along the models that only the script uses.
    traffic.tags = [ColumnDataSource(by_street, name="streets")]
    traffic.tags.append(PASSES_BANDS.mapper("passes_colours"))
    facts = {
        "keys": {"km_per_h": SPEED_BANDS.key(), "passes": PASSES_BANDS.key()},
        "slowest": streets.slowest_busy(gathered).to_dict("records"),
        "first_edge": len(roads.driven) - 1,
        "left_out": roads.left_out,
        "most_listed": streets.MOST_LISTED,
        "shortest_m": streets.SHORTEST_LISTED_M,
    }
    drawings = {
        "traffic": Drawing(traffic, []),
        "street_day": Drawing(_day_chart(speed_colours), []),
    }
    return Section(facts, drawings)


def _whole_speeds(km_per_h: Floats) -> Any:
    """Fit speeds into a byte each, with zero for none."""
    return np.nan_to_num(km_per_h.round().clip(1, 255)).astype(np.uint8)


def _hourly_columns(name: str, by_hour: Any) -> dict[str, Any]:
    return {f"{name}_{hour}": values.copy() for hour, values in enumerate(by_hour.T)}


def _traffic_map(roads: Roads, speed_colours: Any) -> Any:
    drawn = maps.blank_map(roads.frame)
    drawn.multi_line("xs", "ys", source=roads.rest, color=maps.PALE)
    colour_of_edge = transform(f"km_per_h_{WHOLE_DAY}", speed_colours)
    drawn.multi_line(
        "xs", "ys", source=roads.lanes, color=colour_of_edge, line_width="width", name="lanes"
    )
    # On the overlay, a halo can move without the roads being drawn again.
    style = {"color": HALO, "line_width": 12, "line_cap": "round", "level": "overlay"}
    for name, alpha in (("pointed", 0.3), ("chosen", 0.55)):
        halo = ColumnDataSource({"x": [], "y": []}, name=name)
        drawn.line("x", "y", source=halo, alpha=alpha, **style)
    return drawn


def _day_chart(speed_colours: Any) -> Any:
    drawn = charts.day_chart(CLOCKS, "km/h", height=220)
    unknown = np.full(HOURS, np.nan)
    day = ColumnDataSource(
        {"x": np.arange(HOURS) + 0.5, "edge": unknown, "street": unknown}, name="day"
    )
    drawn.vbar("x", 0.85, "edge", source=day, color=transform("edge", speed_colours))
    drawn.line("x", "street", source=day, color=INK)
    drawn.scatter("x", "street", source=day, color=INK, fill_color="white", size=5)
    return drawn
