"""Small charts in one style."""

from collections.abc import Sequence
from typing import Any

from bokeh.models import FixedTicker
from bokeh.plotting import figure

# Okabe and Ito's colours, which stay distinct to the colour-blind.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#9a9a9a"
PINK = "#cc79a7"
HOURS_PER_LABEL = 4


def chart(x_label: str, y_label: str, height: int = 260, **options: Any) -> Any:
    """Start a chart that is as wide as its place. It has no tools, so a swipe scrolls past it."""
    made = figure(
        x_axis_label=x_label,
        y_axis_label=y_label,
        height=height,
        sizing_mode="stretch_width",
        toolbar_location=None,
        tools="",
        **options,
    )
    made.axis.axis_label_text_font_style = "normal"
    made.axis.minor_tick_line_color = None
    made.xgrid.visible = False
    return made


def day_chart(clocks: Sequence[str], y_label: str, height: int = 260) -> Any:
    """Start a chart of a day, in which the hour that begins at `clocks[n]` spans n to n + 1."""
    made = chart("", y_label, height, x_range=(0, len(clocks)))
    labels = dict(list(enumerate(clocks))[::HOURS_PER_LABEL])
    made.xaxis.ticker = FixedTicker(ticks=list(labels))
    made.xaxis.major_label_overrides = labels
    made.y_range.start = 0
    return made


def add_curve(drawn: Any, x: Sequence[Any], y: Sequence[float], colour: str) -> None:
    """Draw a line with a dot at each value."""
    drawn.line(list(x), list(y), color=colour, line_width=2)
    drawn.scatter(list(x), list(y), color=colour, size=7)
