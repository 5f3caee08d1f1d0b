"""A sample's columns, the roles given to them so far, and the names that each role goes by."""

import re
from collections.abc import Mapping

import pandas as pd
import pyarrow as pa

from trajlib.core.errors import ConfigError
from trajlib.core.names import plain
from trajlib.feeds.values import PLAIN_NUMBER

_ID = "_?(id|no|nr|num|number|号)"
_GPS = "((gps|fix|pos|position|current)_?)?"
_VEHICLE = "taxi|vehicle|veh|cab|car|bus|plate|licen[cs]e_plate|medallion|车牌|车辆"
_TIME = "(time|timestamp|date_?time|ts|时间)(_(utc|gmt|local|s|ms))?"
_UNIT = "(_(deg|wgs_?84|gcj_?(02)?|bd_?(09)?))?"
_LON = f"(longitude|long?|lng|经度){_UNIT}"
_LAT = f"(latitude|lat|纬度){_UNIT}"
# Whole names, likeliest first. A `pickup_lon` or a `start_time` is taken only for want of better.
NAMES = {
    "lon": [_GPS + _LON, "(easting|x)(_m)?", f".*_{_LON}"],
    "lat": [_GPS + _LAT, "(northing|y)(_m)?", f".*_{_LAT}"],
    "time": [f"(gps|fix)_?{_TIME}", f"(utc_)?{_TIME}", f".*_{_TIME}|.*_at(_(utc|local))?"],
    "date": [f"{_GPS}(date|day)"],
    "trip": [
        f"(.*_)?(trip|order|ride|traj|trajectory|journey|booking|track|订单){_ID}",
        "trip|ride",
    ],
    "vehicle": [f"(.*_)?({_VEHICLE}){_ID}|{_VEHICLE}", f"(device|unit|driver)({_ID})?|imei"],
    "occupied": ["(is_)?(occupied|occupancy|passenger|hired|meter|载客)(_(on|flag|status))?"],
    "speed": [f"{_GPS}(ground_?|vehicle_?)?(speed|spd|velocity|vel|sog|速度)(_.*)?"],
    "heading": [
        f"{_GPS}(heading|bearing|course|direction|dir|azimuth|angle|cog|方向|方向角)(_.*)?"
    ],
    "accuracy": [f"{_GPS}(horizontal_?|h_?)?(accuracy|acc|精度)(_(m|meters|metres))?"],
}
LOOKED_AT_ROWS = 5000
NEARLY_ALL = 0.9


class Roles:
    """The column of each role found so far, and why."""

    def __init__(self, rows: pd.DataFrame, given: Mapping[str, str], *, has_names: bool) -> None:
        self.rows = rows
        self.has_names = has_names
        spread = rows.iloc[:: 1 + len(rows) // LOOKED_AT_ROWS]
        filled = {name: spread[name].dropna().str.strip() for name in rows}
        self.values = {name: texts for name, texts in filled.items() if len(texts)}
        spelling = {plain(name): name for name in rows}
        for role, name in given.items():
            if plain(str(name)) not in spelling:
                raise ConfigError(
                    f"feed.columns.{role}: there is no column {name}, only {', '.join(rows)}."
                )
        self.columns = {role: spelling[plain(str(name))] for role, name in given.items()}
        self.reasons = dict.fromkeys(self.columns, "given")

    @property
    def position_role(self) -> str:
        """The role of the column that holds the longitude: `polyline`, `point` or `lon`."""
        return next((role for role in ("polyline", "point") if role in self.columns), "lon")

    def free(self) -> list[str]:
        """List the columns that have values and no role, in the file's order."""
        return [name for name in self.values if name not in self.columns.values()]

    def named(self, role: str, *, best: int | None = None) -> list[str]:
        """List the free columns whose names fit a role, or its `best` few patterns."""
        # What belongs to the fix varies more than what belongs to its trip.
        varied = sorted(self.free(), key=lambda name: -self.values[name].nunique())
        patterns = NAMES[role][:best]
        names = (n for pattern in patterns for n in varied if re.fullmatch(pattern, words(n)))
        return list(dict.fromkeys(names))

    def assign(self, role: str, name: str, reason: str) -> None:
        """Give a column a role."""
        self.columns[role] = name
        self.reasons[role] = reason

    def texts(self, role: str) -> pd.Series:
        """Give all the values of a role's column."""
        return self.rows[self.columns[role]]


def numbers(texts: pd.Series) -> pd.Series:
    """Read text as numbers, with a decimal point or comma; NaN where it is neither."""
    return pd.to_numeric(texts.str.translate(str.maketrans(PLAIN_NUMBER)), errors="coerce")


def to_arrow_texts(texts: pd.Series) -> pa.Array:
    """Convert a sample's column to the type that the job's parsers take."""
    return pa.array(texts, pa.string(), from_pandas=True)


def mostly(pattern: str, texts: pd.Series) -> bool:
    """Tell whether nearly all texts match a pattern in full."""
    return bool(texts.str.fullmatch(pattern).mean() > NEARLY_ALL)


def words(name: str) -> str:
    """Spell a column's name in lower case, with underscores between its words."""
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
