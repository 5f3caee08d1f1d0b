"""Sets a night's figures beside those of the nights before it."""

import datetime
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from trajlib.report import wording
from trajlib.warehouse import ledger
from trajlib.warehouse.checks import departures
from trajlib.warehouse.ledger import RunRow

NIGHTS_SHOWN = 14
CHECKED = {measure.column: measure for measure in departures.MEASURES}


class Figure(NamedTuple):
    """A column of `runs`, as a reader knows it."""

    column: str
    label: str
    meaning: str
    written: Callable[[float], str] = wording.number


FIGURES = (
    Figure("fixes_read", "Fixes read", "Positions that the receivers reported."),
    Figure("trips", "Trips", "Those that began on this date."),
    Figure("vehicles", "Vehicles", "Those that were heard from."),
    Figure(
        "median_interval_s",
        "Fix interval",
        "The usual time from one fix to the next.",
        "{:,.4g} s".format,
    ),
    Figure(
        "matched_share",
        "Fixes on roads",
        "The matched share: used fixes that lie on a road of the map.",
        wording.percent,
    ),
    Figure(
        "mean_snap_m",
        "Snap distance",
        "How far fixes lie from their roads. It rises when receivers go bad.",
        "{:,.1f} m".format,
    ),
    Figure(
        "holdout_error_m",
        "Holdout error",
        "Some fixes are hidden and recovered as a test. This is the mean miss.",
        "{:,.0f} m".format,
    ),
    Figure(
        "holdout_vs_linear",
        "Against straight lines",
        "That miss as a share of what straight lines would miss by. Less is better.",
        "{:.0%}".format,
    ),
    Figure(
        "holdout_within_radius90",
        "Within their radius",
        "Hidden fixes that lay within the stated radius. It should be near 90%.",
        "{:.0%}".format,
    ),
)
NEED_ROADS = ("matched_share", "mean_snap_m")


class Bar(NamedTuple):
    """One night's value of a figure."""

    height: float  # As a share of the tallest.
    tip: str


class Comparison(NamedTuple):
    """A figure on this night, and as it usually is."""

    figure: Figure
    value: str
    usual: str
    departs: bool
    bars: list[Bar]


def is_matched(run: RunRow) -> bool:
    """Tell whether a run put fixes on roads, which needs a map and a model that uses it."""
    return run["median_snap_m"] is not None


def dates_shown(date: datetime.date, latest: Mapping[datetime.date, RunRow]) -> list[datetime.date]:
    """List the dates up to one, from the city's first if that is recent."""
    count = min(NIGHTS_SHOWN, (date - min(latest)).days + 1)
    return [date - datetime.timedelta(days_ago) for days_ago in reversed(range(count))]


def comparisons(
    run: RunRow, latest: Mapping[datetime.date, RunRow], warnings: Sequence[str]
) -> list[Comparison]:
    """Compare each figure that this night or a recent one has."""
    nights = ledger.whole_nights(latest)
    recent = departures.recent_nights(run["date"], nights)
    dates = dates_shown(run["date"], latest)
    shown = nights | {run["date"]: run}
    compared = []
    for figure in FIGURES:
        value = _value(figure, run)
        usual = _usual(figure, run, recent)
        if value is None and usual is None:
            continue
        measure = CHECKED.get(figure.column)
        departs = measure is not None and any(measure.words in text for text in warnings)
        values = {date: _value(figure, shown.get(date)) for date in dates}
        value_text, usual_text = (_written(figure, known) for known in (value, usual))
        compared.append(Comparison(figure, value_text, usual_text, departs, _bars(figure, values)))
    return compared


def _value(figure: Figure, run: RunRow | None) -> float | None:
    if run is None or (figure.column in NEED_ROADS and not is_matched(run)):
        return None
    return run[figure.column]


def _usual(figure: Figure, run: RunRow, recent: Sequence[RunRow]) -> float | None:
    """Give what the night's check went by if it found a departure, and otherwise the median."""
    measure = CHECKED.get(figure.column)
    if measure and (usual := departures.departs(measure, run, recent)) is not None:
        return usual
    values = [value for night in recent if (value := _value(figure, night)) is not None]
    return statistics.median(values) if values else None


def _written(figure: Figure, value: float | None) -> str:
    return wording.UNKNOWN if value is None else figure.written(value)


def _bars(figure: Figure, values: Mapping[datetime.date, float | None]) -> list[Bar]:
    tallest = max(value or 0 for value in values.values()) or 1
    return [
        Bar(
            (value or 0) / tallest,
            f"{wording.day(date)}: {'no figure' if value is None else figure.written(value)}",
        )
        for date, value in values.items()
    ]
