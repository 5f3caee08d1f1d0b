"""The settings of a city's map."""

from typing import Any, Literal, Self

import pydantic
from pydantic import model_validator

from trajlib.config.section import Crs, Location, Section


class OnewayValues(Section):
    """The values by which an edge file's `oneway` column names each case."""

    forward: tuple[str, ...] = ()
    backward: tuple[str, ...] = ()
    both: tuple[str, ...] = ()
    closed: tuple[str, ...] = ()

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _as_list(cls, values: Any) -> Any:
        listed = values if isinstance(values, list | tuple) else [values]
        return ["" if value is None else str(value) for value in listed]


type RoadColumn = str | Literal[False] | None


class RoadColumns(Section):
    """What an edge file calls each thing. False says that it has no such column."""

    edge_id: RoadColumn = None
    u: RoadColumn = None
    v: RoadColumn = None
    oneway: str | bool | None = None  # True: every line is one-way, as drawn.
    oneway_values: OnewayValues | None = None
    forward: RoadColumn = None
    backward: RoadColumn = None
    cost: RoadColumn = None
    reverse_cost: RoadColumn = None
    name: RoadColumn = None
    highway: RoadColumn = None
    not_roads: tuple[str, ...] = ()  # Values of `highway`.
    maxspeed: RoadColumn = None
    maxspeed_forward: RoadColumn = None
    maxspeed_backward: RoadColumn = None
    osm_way_id: RoadColumn = None
    restricted: RoadColumn = None
    level: RoadColumn = None
    bridge: RoadColumn = None
    tunnel: RoadColumn = None


class RoadsConfig(Section):
    """Where the map comes from."""

    path: Location | None = None
    layer: str | None = None
    crs: Crs | None = None  # Of an edge file that declares none.
    columns: RoadColumns | None = None
    place: str | None = None
    bbox: tuple[float, float, float, float] | None = None
    edition: str | None = None  # Any label. A new one has the map downloaded anew.
    overpass_url: str | None = None
    nominatim_url: str | None = None

    @pydantic.field_validator("edition", mode="before")
    @classmethod
    def _as_text(cls, label: Any) -> str | None:
        return None if label is None else str(label)  # YAML reads 2027-01-05 as a date.

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.path, self.place, self.bbox)) != 1:
            raise ValueError("give exactly one of path, place and bbox")
        if self.bbox and not (self.bbox[0] < self.bbox[2] and self.bbox[1] < self.bbox[3]):
            raise ValueError("bbox is [west, south, east, north]")
        if self.columns and not self.path:
            raise ValueError("columns are those of an edge file, so they need a path")
        if self.crs and not self.path:
            raise ValueError("crs is that of an edge file, so it needs a path")
        if self.edition and self.path:
            raise ValueError("edition labels a download, so it needs a place or bbox")
        return self
