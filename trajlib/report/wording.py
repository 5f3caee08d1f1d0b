"""Plain phrases for the tables' codes, and the way that numbers are written."""

import datetime
import re
from collections.abc import Mapping

import pandas as pd

NO_TIME = "no_usable_time"  # For undated rejects whose own reasons are stored under another date.
REJECT_REASONS = {
    "malformed_row": "The row is cut short or garbled",
    "unreadable_time": "The time cannot be read",
    "ambiguous_time": "The clocks showed that time twice",
    "misfiled_time": "The time is far from its folder's date",
    "missing_id": "No trip or vehicle is named",
    "unreadable_id": "The id is rounded or garbled",
    "empty_polyline": "The trip has no positions",
    "unreadable_position": "The position cannot be read",
    "impossible_position": "The position is zero, or off the globe",
    "outside_area": "Outside the service area",
    "duplicate": "A copy of another fix",
    "clashing_time": "Two places at one time; the likelier was kept",
    "jump": "Further away than a car could have gone",
    "frozen": "The receiver was stuck while the car drove on",
    "inaccurate": "The receiver declared it far less accurate than its neighbours",
    "misdated": "Its time lies hours from the rest of its trip",
    "isolated": "A lone fix, too far in time from the others to make a trip",
    "parked": "Standing between trips, which is no fault",
    NO_TIME: "No usable time",
}
TRIP_STATUSES = {
    "on_road": "On the map's roads all the way",
    "partial": "Partly off the map's roads",
    "off_road": "On no road of the map",
    "model_failed": "The model failed, so straight lines were drawn",
}
RUN_STATUSES = {"succeeded": "Written", "failed": "Failed", "running": "Still going, or stopped"}
ISSUE_KINDS = {
    "missing_road": "A road that the map lacks",
    "wrong_way": "Driven against the map's one-way",
    "banned_turn": "A turn that the map bans",
}
MODELS = {
    "linear": "straight lines between fixes",
    "spline": "curves between fixes",
    "hmm": "the likeliest route on the map, with no training",
}
COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
UNNAMED_ROAD = "Unnamed road"
UNKNOWN = "\N{EN DASH}"


def phrase(phrases: Mapping[str, str], code: str) -> str:
    """Give a code's phrase. One that a later release wrote is made readable."""
    return phrases.get(code, code.replace("_", " ").capitalize())


def with_phrases(message: str) -> str:
    """Explain the reject reasons that a run's warning or error names."""

    def explained(found: re.Match[str]) -> str:
        words = REJECT_REASONS[found["code"]]
        return f"{found[0]} ({words[0].lower()}{words[1:]})"

    codes = "|".join(REJECT_REASONS)
    return re.sub(rf"(rejected as|rejects are) (?P<code>{codes})\b", explained, message)


def number(value: float | None, digits: int = 0) -> str:
    """Write a number with its thousands marked."""
    return UNKNOWN if pd.isna(value) else f"{value:,.{digits}f}"


def percent(share: float | None) -> str:
    """Write a share, without rounding a few to none or nearly all to all."""
    if share is None or pd.isna(share):
        return UNKNOWN
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def counted(count: float, noun: str) -> str:
    """Write a count with its noun, which must take a plain s."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def duration(seconds: float) -> str:
    """Write minutes and seconds."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def day(date: datetime.date) -> str:
    """Write a date of the last few weeks, with its weekday."""
    return f"{date:%a} {date.day} {date:%b}"


def heading(bearing_deg: float) -> str:
    """Name the nearest of eight points of the compass."""
    return COMPASS[round(bearing_deg / 45) % len(COMPASS)]


def coordinates(lon: float, lat: float, digits: int) -> str:
    """Write a place as map sites read it, with the latitude first."""
    return f"{lat:.{digits}f}, {lon:.{digits}f}"
