"""Finds a sample's coordinates, and refuses a table that holds only the ends of trips."""

import re

import numpy as np
import pandas as pd

from trajlib.cli.init.roles import Roles, mostly, numbers, to_arrow_texts, words
from trajlib.cli.init.tracks import Places
from trajlib.core.errors import DataError
from trajlib.feeds.points import split_points

AXES = ("lon", "lat")
POLYLINE = r"(?s)\[\s*(\[.*\])?\s*\]"
POLYLINES_READ = 2000
# WKT, JSON objects and WKB fix the order of their coordinates.
ORDERED_POINT = r"(?i)(srid=\d+;\s*)?point.*|\{.*:.*|[0-9a-f]{42,}"
TRIP_END = (
    r"(^|_)(pick_?up|drop_?off|pu|do|origin|orig|dest|destination|start|starting|end|ending|o|d"
    r"|from|to|(get_?)(on|off))(_|$|lon|lng|lat)|上车|下车|起点|终点"
)
SAME_REGION_DEG = 2.0
SAME_REGION_M = 2e5
# Raw and snapped positions, or two datums, differ by nearly the same on every row.
TRIP_LENGTHS_VARY_M = 300.0


def guess_position_columns(roles: Roles) -> None:
    """Assign `polyline`, `point`, or `lon` and `lat`, where names or values show them."""
    if roles.position_role not in roles.columns:
        polylines = [name for name in roles.free() if mostly(POLYLINE, roles.values[name])]
        if polylines:
            roles.assign("polyline", polylines[0], "its values")
    if roles.position_role != "lon":
        return
    for axis in AXES:
        numeric = (n for n in roles.named(axis) if numbers(roles.values[n]).notna().mean() > 0.5)
        name = next(numeric, None)
        # A fix's coordinates under names that we do not know may stand beside its trip's ends.
        if axis not in roles.columns and name and not _is_trip_end(name):
            roles.assign(axis, name, "its name")
    if roles.columns.keys().isdisjoint(AXES) and (points := _find_point_columns(roles)):
        is_ordered = mostly(ORDERED_POINT, roles.values[points[0]])
        roles.assign("point", points[0], "its format" if is_ordered else "its values")
        return
    for axis in AXES:
        if axis not in roles.columns and (found := _coordinates(roles)):
            roles.assign(axis, found[0], "its values")


def _find_point_columns(roles: Roles) -> list[str]:
    """List the free columns that hold a position in each cell, those of fixes first."""

    def is_point(texts: pd.Series) -> bool:
        axes = _split_point_texts(texts)
        if axes[0].notna().mean() <= 0.5:
            return False
        # A number with a decimal comma looks like a pair too, but not like two coordinates.
        return mostly(ORDERED_POINT, texts) or all(_is_coordinate(a.dropna(), 2) for a in axes)

    names = (name for name in roles.free() if is_point(roles.values[name]))
    return sorted(names, key=lambda name: (_is_trip_end(name), -roles.values[name].nunique()))


def _split_point_texts(texts: pd.Series) -> list[pd.Series]:
    return [axis.to_pandas().astype("str") for axis in split_points(to_arrow_texts(texts))]


def _is_trip_end(name: str) -> bool:
    return bool(re.search(TRIP_END, words(name)))


def _coordinates(roles: Roles) -> list[str]:
    """List the free columns that hold coordinates, those of fixes before those of trips."""
    found = dict.fromkeys(
        name
        for decimals in (4, 2)
        for name in roles.free()
        if _is_coordinate(roles.values[name], decimals)
    )
    distinct = {name: roles.values[name].nunique() for name in found}

    def belongs_to_trip(name: str) -> bool:
        """Tell a column that repeats its values, where another of the same axis does not."""
        alike = (other for other in found if _are_near(roles, name, other))
        return any(distinct[other] > 2 * distinct[name] for other in alike)

    return sorted(found, key=lambda name: (_is_trip_end(name), belongs_to_trip(name)))


def _is_coordinate(texts: pd.Series, decimals: int) -> bool:
    """Tell degrees or metres that stay within a region, as speeds and headings do not."""
    values = numbers(texts)
    low, high = values[values != 0].quantile([0.1, 0.9])
    if abs(low) <= 180:
        return bool(high - low < 5 and texts.str.contains(rf"[.,]\d{{{decimals}}}").mean() > 0.5)
    return bool(high - low < 5e5 and mostly(r"-?\d{5,8}[.,]\d+", texts))


def _are_near(roles: Roles, name: str, other: str) -> bool:
    middle, others_middle = (numbers(roles.values[each]).median() for each in (name, other))
    return bool(
        abs(middle - others_middle) < (SAME_REGION_DEG if abs(middle) <= 180 else SAME_REGION_M)
    )


def row_places(roles: Roles) -> Places:
    """Give each row's position. A row that is a whole polyline has none."""
    if "polyline" in roles.columns:
        nowhere = np.full(len(roles.rows), np.nan)
        return Places(nowhere, nowhere, is_degrees=True)
    if "point" in roles.columns:
        return _places(*_split_point_texts(roles.texts("point")))
    return _places(roles.texts("lon"), roles.texts("lat"))


def polyline_places(roles: Roles) -> Places:
    """Give the points of the first polylines."""
    text = " ".join(roles.texts("polyline").dropna()[:POLYLINES_READ])
    pairs = pd.DataFrame(re.findall(r"\[\s*([^][,]+),([^][,]+)", text), columns=AXES, dtype=str)
    return _places(pairs["lon"], pairs["lat"])


def _places(x_texts: pd.Series, y_texts: pd.Series) -> Places:
    x, y = (numbers(texts).to_numpy(float) for texts in (x_texts, y_texts))
    is_real = np.isfinite(x + y) & ((x != 0) | (y != 0))  # Zeros are a receiver with no lock.
    is_degrees = not is_real.any() or np.median(np.maximum(abs(x), abs(y))[is_real]) <= 180
    return Places(np.where(is_real, x, np.nan), np.where(is_real, y, np.nan), bool(is_degrees))


def refuse_trip_ends(roles: Roles, places: Places) -> None:
    """Refuse rows that each hold a trip's pick-up or drop-off, unless the columns were given."""
    if "polyline" in roles.columns or roles.reasons[roles.position_role] == "given":
        return
    if point := roles.columns.get("point"):
        if _is_trip_end(point):
            raise _build_trip_ends_error(point, f"--set feed.columns.point={point}")
        return
    lon, lat = (roles.columns[axis] for axis in AXES)
    second = _second_place(roles, places) if roles.reasons["lon"] != "its name" else None
    if second or _is_trip_end(lon):
        shown = f"{lon}, {lat}" + (f" and {', '.join(second)}" if second else "")
        options = f"--set feed.columns.lon={lon} --set feed.columns.lat={lat}"
        raise _build_trip_ends_error(shown, options)


def _build_trip_ends_error(columns: str, options: str) -> DataError:
    return DataError(
        f"This looks like a table of trips' pick-ups and drop-offs ({columns}), and trajlib "
        "needs GPS fixes along the way, one on each row. If these are such fixes, name their "
        f"columns: {options}"
    )


def _second_place(roles: Roles, places: Places) -> list[str] | None:
    """Find another position that is new on each row, and a trip's length from the first."""
    pair = []
    for axis in AXES:
        own = roles.columns[axis]
        alike = [n for n in _coordinates(roles) if n not in pair and _are_near(roles, own, n)]
        if not alike or 2 * roles.values[alike[0]].nunique() < roles.values[own].nunique():
            return None
        pair.append(alike[0])
    others = _places(*(roles.rows[name] for name in pair))
    rows = np.flatnonzero(np.isfinite(places.x + others.x))
    if not len(rows):
        return None
    short_m, long_m = np.quantile(places.distances_m(rows, others, rows), [0.1, 0.9])
    return pair if long_m - short_m > TRIP_LENGTHS_VARY_M else None
