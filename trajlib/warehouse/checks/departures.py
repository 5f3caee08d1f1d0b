"""Tells when a night is unlike the recent ones, and in what."""

import datetime
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trajlib.warehouse.day import ENOUGH_TRIPS
from trajlib.warehouse.ledger import RunRow

RECENT_DAYS = 28
ENOUGH_NIGHTS = 3
ENOUGH_HIDDEN = 300
# A change must also be this many times the recent nights' median distance from their middle.
SPREADS = 5.0
WEEKEND = (4, 5, 6)  # Friday to Sunday holds every country's.
FIRST_WEEKEND_SHARE = 0.3  # With no such day to go by, this share of the vehicles may be all.
EVERYDAY_SHARE = 0.03
LOSING_RATIO = 1.05


class Measure(NamedTuple):
    """A column of `runs` that should be steady, and how far it may fall or rise."""

    column: str
    words: str
    shown: str
    least_ratio: float
    most_ratio: float
    least_change: float
    hint: str


MEASURES = (
    Measure(
        "holdout_error_m",
        "The holdout's error",
        "{:.0f} m",
        0,
        1.3,
        3,
        "Are the fixes noisier or sparser?",
    ),
    Measure(
        "mean_snap_m", "The snap distance", "{:.1f} m", 0, 1.25, 1, "Have some receivers gone bad?"
    ),
    Measure(
        "median_interval_s",
        "The fix interval",
        "{:g} s",
        0.7,
        1.3,
        1,
        "Have the loggers changed, or are rows missing?",
    ),
    Measure(
        "vehicles",
        "The number of vehicles",
        "{:,.0f}",
        0.8,
        2.5,
        2,
        "Is part of the fleet missing, or have its ids changed?",
    ),
    Measure(
        "matched_share",
        "The matched share",
        "{:.0%}",
        0.95,
        float("inf"),
        0.03,
        "Have the fixes or the map changed?",
    ),
)


def recent_nights(date: datetime.date, nights: Mapping[datetime.date, RunRow]) -> list[RunRow]:
    """Give those of some whole nights that a date is compared with, oldest first."""
    return [nights[other] for other in sorted(nights) if 0 < (date - other).days <= RECENT_DAYS]


def comparable(measure: Measure, night: RunRow, recent: Sequence[RunRow]) -> list[RunRow]:
    """Keep the nights on which a measure means the same as on this one."""
    is_of_model = measure.column == "holdout_error_m"
    return [
        other
        for other in recent
        if _is_telling(measure, other) and (not is_of_model or other["model"] == night["model"])
    ]


def departs(measure: Measure, night: RunRow, recent: Sequence[RunRow]) -> float | None:
    """Give the usual value if a night's is far from it, and from its own weekday's too."""
    others = comparable(measure, night, recent)
    if len(others) < ENOUGH_NIGHTS or not _is_telling(measure, night):
        return None
    weekday = night["date"].weekday()
    alike = [other for other in others if other["date"].weekday() == weekday]
    if measure.column == "vehicles" and weekday in WEEKEND and not alike:
        measure = measure._replace(least_ratio=FIRST_WEEKEND_SHARE)
    # A weekday's own nights are few, but they alone know what that day is like.
    values = [other[measure.column] for other in alike or others]
    usual = statistics.median(values)
    everyday = [other[measure.column] for other in others]
    middle = statistics.median(everyday)
    spread = statistics.median(abs(value - middle) for value in everyday)
    value = night[measure.column]
    if abs(value - usual) <= max(measure.least_change, SPREADS * spread):
        return None
    is_usual = measure.least_ratio * usual <= value <= measure.most_ratio * usual
    # One odd week must not make the next look odd.
    is_everyday = abs(value - middle) <= max(measure.least_change, EVERYDAY_SHARE * middle)
    return None if is_usual or (len(alike) == 1 and is_everyday) else usual


def departures(night: RunRow, nights: Mapping[datetime.date, RunRow]) -> list[str]:
    """Give a warning for each measure in which a night departs from the recent ones."""
    recent = recent_nights(night["date"], nights)
    return [
        f"{measure.words} is {measure.shown.format(night[measure.column])}, and on recent nights "
        f"it was about {measure.shown.format(usual)}. {measure.hint}"
        for measure in MEASURES
        if (usual := departs(measure, night, recent)) is not None
    ]


def losing_to_hmm(night: RunRow, version: str) -> list[str]:
    """Warn of a trained model that the untrained one beats on the holdout."""
    ratio = night.get("holdout_vs_hmm") or 0
    if ratio <= LOSING_RATIO or night["holdout_fixes"] < ENOUGH_HIDDEN:
        return []
    return [
        f"On the holdout, {version} misses by {ratio:.2f} times as much as hmm. Train it again on "
        "recent trips with `trajlib train`, or go back with `trajlib rollback`."
    ]


def _is_telling(measure: Measure, night: RunRow) -> bool:
    if night.get(measure.column) is None:
        return False
    if measure.column == "holdout_error_m":
        return bool(night["holdout_fixes"] >= ENOUGH_HIDDEN)
    return measure.column == "vehicles" or night["trips"] >= ENOUGH_TRIPS
