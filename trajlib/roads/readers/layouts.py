"""Tells which tool saved a table of roads, and which of its columns plays each role."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from trajlib.config.roads import RoadColumns
from trajlib.core.errors import DataError
from trajlib.core.names import plain
from trajlib.roads.classes import ROAD_CLASSES
from trajlib.roads.readers.cells import texts
from trajlib.roads.readers.way_kinds import NOT_ROADS

SHAPEFILE_NAME_LETTERS = 10
USUAL_NAMES = {
    "edge_id": ("edge_id",),
    "u": ("u",),
    "v": ("v",),
    "oneway": ("oneway", "one_way"),
    "forward": (),
    "backward": (),
    "cost": ("cost",),
    "reverse_cost": ("reverse_cost",),
    "name": ("name", "osm_name"),
    "highway": ("highway", "fclass", "tag_value"),
    "maxspeed": ("maxspeed", "kmh"),
    "maxspeed_forward": ("maxspeed_forward",),
    "maxspeed_backward": ("maxspeed_backward",),
    "osm_way_id": ("osm_way_id", "osmid", "osm_id"),
    "restricted": ("restricted",),
    "level": ("layer", "level"),
    "bridge": ("bridge",),
    "tunnel": ("tunnel",),
    "row_id": (),  # An id that the next export will give to another road.
}
PAIRS = (("u", "v"), ("cost", "reverse_cost"), ("forward", "backward"))
DIRECTION_ROLES = ("oneway", "cost", "forward")
# Columns with these names give the class only if they hold OpenStreetMap's words for it.
CLASS_NAME = re.compile("class|type|kind|categ")


class Tool(NamedTuple):
    """A program that saves roads."""

    name: str
    marks: tuple[str, ...]  # The columns that together give it away.
    names: Mapping[str, tuple[str, ...]] = {}  # Tried after the usual ones.


_TOPOLOGY = {"u": ("source",), "v": ("target",), "row_id": ("gid", "id")}
OSM2PO = Tool("osm2po", ("clazz", "source", "target"), _TOPOLOGY | {"highway": ("clazz",)})
OSM2PGROUTING = Tool(
    "osm2pgrouting", ("tag_id", "source", "target"), _TOPOLOGY | {"highway": ("tag_id",)}
)
OSMNX = Tool("osmnx", ("u", "v", "key"))
OTHER = Tool("edge file", ())
TOOLS = (
    OSM2PO,
    OSM2PGROUTING,
    OSM2PGROUTING._replace(
        marks=("class_id", "source_osm"), names=_TOPOLOGY | {"highway": ("class_id",)}
    ),
    Tool("pgRouting", ("source", "target", "cost"), _TOPOLOGY),
    OSMNX,
    Tool("Geofabrik", ("osm_id", "fclass")),
    OTHER,
)


@dataclasses.dataclass
class Layout:
    """A table's columns by role. It remembers which have been read, to report the others."""

    given: pd.DataFrame
    settings: RoadColumns
    tool: Tool = OTHER
    roles: dict[str, str] = dataclasses.field(default_factory=dict)
    used: set[str] = dataclasses.field(default_factory=set)

    def __post_init__(self) -> None:
        self._by_plain_name = {plain(name): name for name in reversed(self.given.columns)}

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> pd.Series:
        return self.read(self.roles[role])

    def read(self, column: str) -> pd.Series:
        """Give a column, and count it as used."""
        self.used.add(column)
        return self.given[column]

    def find(self, *names: str) -> str | None:
        """Find the first of some columns, in any letter case, or as a shapefile cuts its name."""
        spellings = (plain(name[:end]) for name in names for end in (None, SHAPEFILE_NAME_LETTERS))
        return next(filter(None, map(self._by_plain_name.get, spellings)), None)

    def unused(self) -> list[str]:
        """List the columns that have no role and have not been read."""
        taken = {*self.used, *self.roles.values()}
        return [name for name in self.given if name not in taken]


def find_layout(given: pd.DataFrame, settings: RoadColumns) -> Layout:
    """Give roles to columns: as the settings say, else by the names that known tools use."""
    layout = Layout(given, settings)
    layout.tool = next(tool for tool in TOOLS if all(map(layout.find, tool.marks)))
    chosen = settings.model_dump(include=set(USUAL_NAMES), exclude_none=True)
    has_own_directions = not chosen.keys().isdisjoint(DIRECTION_ROLES)
    for role, names in USUAL_NAMES.items():
        if isinstance(chosen.get(role), str):
            layout.roles[role] = _chosen_column(layout, role, chosen[role])
        elif role not in chosen and (
            column := layout.find(*names, *layout.tool.names.get(role, ()))
        ):
            layout.roles[role] = column
    if has_own_directions:
        _drop_unchosen_directions(layout, chosen)
    for pair in PAIRS:
        if not all(role in layout for role in pair):
            if any(isinstance(chosen.get(role), str) for role in pair):
                raise DataError(
                    f"roads.columns needs both `{pair[0]}` and `{pair[1]}`, or neither."
                )
            _forget(layout, pair)
    if "highway" not in layout and "highway" not in chosen and (column := _class_column(layout)):
        layout.roles["highway"] = column
    if "u" in layout and "u" not in chosen:
        _follow_drawn_ends(layout)
    return layout


def _chosen_column(layout: Layout, role: str, name: str) -> str:
    if column := name if name in layout.given else layout.find(name):
        return column
    raise DataError(
        f"roads.columns.{role} names {name}, which the roads lack. "
        f"Their columns are: {', '.join(layout.given) or 'none'}."
    )


def _forget(layout: Layout, roles: Iterable[str]) -> None:
    for role in roles:
        layout.roles.pop(role, None)


def _drop_unchosen_directions(layout: Layout, chosen: Mapping[str, object]) -> None:
    """Let the columns that the user names for directions be the only ones."""
    if any(chosen.get(role) for role in DIRECTION_ROLES):
        _forget(layout, (role for role in DIRECTION_ROLES if role not in chosen))


def _class_column(layout: Layout) -> str | None:
    for column in layout.unused():
        if CLASS_NAME.search(plain(column)):
            words = texts(layout.given[column]).str.lower()
            if words.isin({*ROAD_CLASSES, *NOT_ROADS}).mean() > 0.5:
                return column
    return None


def _follow_drawn_ends(layout: Layout) -> None:
    """Prefer osmnx's `from` and `to`, since an undirected graph's `u` and `v` may be swapped."""
    start, end = layout.find("from"), layout.find("to")
    if start and end:
        u, v, first, last = map(
            texts, (layout["u"], layout["v"], layout.given[start], layout.given[end])
        )
        if ((u == first) & (v == last) | (u == last) & (v == first)).all():
            layout.roles |= {"u": start, "v": end}
