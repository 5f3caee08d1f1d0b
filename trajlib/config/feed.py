"""The settings of a feed or a history."""

import codecs
import datetime
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from trajlib.config.section import Crs, Location, Section, Timezone
from trajlib.core import tables
from trajlib.core.file_names import id_roles
from trajlib.core.names import plain
from trajlib.core.occupied_values import DEFAULT_STATE_MAP, build_state_map, normalize_value
from trajlib.core.time_formats import check_time_format
lazy from trajlib.core.listing import exists

ISO_DATE = "%Y-%m-%d"  # How a bare `{date}` is spelt.
DATE_FIELD = r"\{date(?::([^}]+))?\}"
# YAML 1.1 parses each of these words as a boolean, and does not keep which was written.
BOOLEAN_WORDS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}


def _check_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding such as windows-1252 or UTF-16") from None
    # What pandas' users write, in Java's spelling.
    spelling = {"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "iso8859-1": "ISO-8859-1"}
    return spelling.get(codecs.lookup(name).name, name)


class Columns(Section):
    """What the feed calls each thing."""

    trip: str | None = None
    vehicle: str | None = None
    date: str | None = None
    time: str
    lon: str | None = None
    lat: str | None = None
    point: str | None = None
    polyline: str | None = None
    occupied: str | None = None
    speed: str | None = None
    heading: str | None = None
    accuracy: str | None = None

    @model_validator(mode="after")
    def _is_enough(self) -> Self:
        position_count = sum(map(bool, (self.lon, self.point, self.polyline)))
        if bool(self.lon) != bool(self.lat) or position_count != 1:
            raise ValueError("name lon and lat, or else point, or else polyline")
        if self.lon and self.lon == self.lat:
            raise ValueError(f"name {self.lon} as point if it holds both lon and lat")
        if self.polyline and (self.speed or self.heading or self.accuracy):
            raise ValueError("speed, heading and accuracy need a row for each fix, not a polyline")
        return self


class OccupiedValues(Section):
    """The values of the `occupied` column for each state. They replace the default ones."""

    occupied: tuple[str, ...] = Field(min_length=1)
    vacant: tuple[str, ...] = Field(min_length=1)

    @field_validator("*", mode="before")
    @classmethod
    def _to_texts(cls, values: Any) -> list[str]:
        texts: list[str] = []
        for value in values if isinstance(values, list | tuple | set) else [values]:
            if isinstance(value, bool):
                texts += BOOLEAN_WORDS[value]
            else:
                texts.append("" if value is None else str(value))
        return texts

    @model_validator(mode="after")
    def _check_disjoint(self) -> Self:
        occupied = set(map(normalize_value, self.occupied))
        if shared := occupied.intersection(map(normalize_value, self.vacant)):
            raise ValueError(f"{min(shared)!r} is listed as both occupied and vacant")
        return self


def get_state_map(values: OccupiedValues | None) -> dict[str, int]:
    """Return the state of each `occupied` value: the configured ones, or else the defaults."""
    return build_state_map(values.occupied, values.vacant) if values else DEFAULT_STATE_MAP


class FeedConfig(Section):
    """Files of fixes, and how to read them."""

    path: Location
    columns: Columns
    keep: tuple[str, ...] = ()
    format: Literal["csv", "parquet", "json", "delta"] | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    header: tuple[str, ...] = ()
    encoding: Annotated[str, AfterValidator(_check_encoding)] = "UTF-8"
    file_name: str | None = None
    date_partition: bool | str = True
    time_format: Annotated[str, AfterValidator(check_time_format)] = "auto"
    timezone: Timezone | None = None
    datum: Literal["wgs84", "gcj02", "bd09"] = "wgs84"
    crs: Crs | None = None
    polyline_step_s: Annotated[float, Field(gt=0, le=86_400)] | None = None
    polyline_order: Literal["lon_lat", "lat_lon"] = "lon_lat"
    point_order: Literal["lon_lat", "lat_lon"] = "lon_lat"
    occupied_values: OccupiedValues | None = None
    speed_unit: Literal["m/s", "km/h", "mph", "knots"] = "m/s"
    heading_unit: Literal["compass", "radians"] = "compass"

    @property
    def has_motion(self) -> bool:
        """Whether its fixes say how fast or which way they were going."""
        return bool(self.columns.speed or self.columns.heading)

    @property
    def ids(self) -> list[str]:
        """Which of `trip` and `vehicle` it has, in its columns or its files' names."""
        in_columns = [role for role in ("trip", "vehicle") if getattr(self.columns, role)]
        return in_columns + id_roles(self.file_name)

    @property
    def column_names(self) -> dict[str, str]:
        """The feed's name for each role, and for the kept columns as `keep_0` and so on."""
        kept = {f"keep_{i}": name for i, name in enumerate(self.keep)}
        return self.columns.model_dump(exclude_none=True) | kept

    def is_delta_at(self, location: str) -> bool:
        """Tell whether a location is to be read as a Delta table."""
        return self.format == "delta" or exists(f"{location}/_delta_log")

    def path_for(self, date: datetime.date) -> str:
        """Fill in the path's `{date}`, if it has one."""
        return re.sub(DATE_FIELD, lambda field: date.strftime(field[1] or ISO_DATE), self.path)

    @model_validator(mode="after")
    def _has_its_columns(self) -> Self:
        if self.file_name is not None and not id_roles(self.file_name):
            raise ValueError("file_name is a name with the id in it, such as 'taxi_{vehicle}.txt'")
        if not self.ids:
            raise ValueError("name trip, vehicle or both, in columns or in file_name")
        if len(set(self.ids)) < len(self.ids):
            raise ValueError("an id is named twice in columns and file_name")
        for name in self.column_names.values() if self.header else ():
            if plain(name) not in map(plain, self.header):
                raise ValueError(f"header has no column {name}")
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.columns.polyline) != bool(self.polyline_step_s):
            raise ValueError("columns.polyline and polyline_step_s go together")
        if self.occupied_values and not self.columns.occupied:
            raise ValueError("occupied_values needs columns.occupied")
        parts = re.findall(DATE_FIELD, self.path)
        if parts and all(parts) and not re.search("%-?[djF]", "".join(parts)):
            raise ValueError("the {date:…} in path must include the day, as %d")
        kept = [name.lower() for name in self.keep]
        for name in kept:
            if name in tables.TRIPS.names or kept.count(name) > 1:
                raise ValueError(f"keep: `trips` already has a column called {name}")
            if set(name) & set(" ,;{}()\n\t=`"):
                raise ValueError(f"keep: write {name!r} with underscores for spaces and symbols")
        return self
