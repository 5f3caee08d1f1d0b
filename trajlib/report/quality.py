"""The section on what became of the fixes: rejects, trips' statuses, snap distances and gaps."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from bokeh.models import NumeralTickFormatter

from trajlib.core.delta import open_delta
from trajlib.report import charts, wording
from trajlib.report.pages import Drawing, Section, Tip
from trajlib.warehouse.delta import dataset_of, table_location
from trajlib.warehouse.ledger import RunRow

BINS = 30
USUAL_SHARE = 0.99
REJECTS = "SELECT reason, count(*) FROM rejects GROUP BY ALL ORDER BY 1"
STATUSES = "SELECT status, count(*), sum(length_m) / 1000 FROM trips GROUP BY ALL ORDER BY 2 DESC"


class Histogram(NamedTuple):
    """A column to count by its values."""

    rows: str
    column: str
    unit: str
    axis: str
    noun: str


HISTOGRAMS = {
    "snaps": Histogram("trips", "mean_snap_m", "m", "metres", "trip"),
    "gaps": Histogram("points WHERE NOT observed", "gap_s", "s", "seconds", "point"),
}


def quality_section(database: Any, warehouse: str, run: RunRow) -> Section:
    """Count a whole date's rejects and trips."""
    rejects = dict(database.sql(REJECTS).fetchall())
    for reason, count in _undated_rejects(warehouse, run).items():
        rejects[reason] = rejects.get(reason, 0) + count
    facts = {
        "rejects": sorted(rejects.items(), key=lambda counted: -counted[1]),
        "parked": rejects.get("parked", 0),
        "statuses": database.sql(STATUSES).fetchall(),
    }
    drawn = {name: _draw(database, histogram) for name, histogram in HISTOGRAMS.items()}
    return Section(facts, {name: drawing for name, drawing in drawn.items() if drawing})


def _undated_rejects(warehouse: str, run: RunRow) -> dict[str, int]:
    """Count the rejects with no date by reason, if they are all stored under this one."""
    if not run["fixes_undated"]:
        return {}
    if (stored := open_delta(table_location(warehouse, "rejects"))) is not None:
        is_ours = pc.field("date").is_null() & (pc.field("filed_date") == run["date"])
        is_ours &= pc.field("city") == run["city"]
        reasons = dataset_of("rejects", stored).to_table(["reason"], is_ours)["reason"]
        if len(reasons) == run["fixes_undated"]:
            return dict(reasons.to_pandas().value_counts().items())
    return {wording.NO_TIME: run["fixes_undated"]}


def _draw(database: Any, histogram: Histogram) -> Drawing | None:
    query = f"SELECT round({histogram.column}, 1) AS value, count(*) AS n FROM {histogram.rows}"
    counts = database.sql(f"{query} GROUP BY 1 ORDER BY 1").df().dropna()
    if counts.empty:
        return None
    usual_top = counts["value"][counts["n"].cumsum() >= USUAL_SHARE * counts["n"].sum()].iloc[0]
    width = _round_step(max(usual_top, 1) / (BINS - 1))
    overflow_bin = usual_top // width + 1
    heights = counts["n"].groupby((counts["value"] // width).clip(upper=overflow_bin)).sum()
    left = np.array(heights.index) * width
    drawn = charts.chart(histogram.axis, f"{histogram.noun}s")
    drawn.quad(left, left + width, heights.to_numpy(), 0, color=charts.BLUE, line_color="white")
    drawn.x_range.start = drawn.y_range.start = 0
    drawn.yaxis.formatter = NumeralTickFormatter(format="0,0.[0]")
    tips = []
    for number, count in heights.items():
        low = number * width
        span = f"{low:g} or more" if number == overflow_bin else f"{low:g} to {low + width:g}"
        text = f"{span} {histogram.unit}\n{wording.counted(count, histogram.noun)}"
        tips.append(Tip(low + width / 2, None, text))
    return Drawing(drawn, tips)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least)
