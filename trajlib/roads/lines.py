"""Street lines as the readers hand them to the compiler, and the ids that edges get."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.columns import NO_ID
from trajlib.core.vertices import Vertices

ATTRIBUTE_DEFAULTS: dict[str, Any] = {
    "forward": True,
    "backward": False,
    "osm_way_id": NO_ID,
    "source_edge_id": NO_ID,
    "name": "",
    "highway": "",
    "forward_limit_kmh": np.nan,
    "backward_limit_kmh": np.nan,
    "forward_restricted": False,
    "backward_restricted": False,
    "is_tunnel": False,
    "keeps_source_id": True,  # Not where the file's ids are row numbers, new at each export.
}
# Columns that a reader sets only if they differ from another. Edge ids are hashed from the `id_`
# ones, which joining ends leaves alone, and turn restrictions name roads by `way`.
ALIASES = {"id_u": "u", "id_v": "v", "id_way": "osm_way_id", "way": "osm_way_id"}
SAME_VERTEX_M = 0.2


@dataclasses.dataclass(frozen=True)
class Lines:
    """WGS84 lines, each with a row of `table`: `u`, `v`, ATTRIBUTE_DEFAULTS, ALIASES."""

    table: pd.DataFrame
    offsets: Ints
    lon: Floats
    lat: Floats

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def end_vertices(self) -> Ints:
        """Every line's first vertex, and then every line's last."""
        return np.r_[self.offsets[:-1], self.offsets[1:] - 1]

    def end_places(self) -> Ints:
        """Name the `end_vertices` by where they are."""
        return place_ids(self.lon[self.end_vertices], self.lat[self.end_vertices])

    def running_m(self) -> Floats:
        """Give each vertex's distance from the very first, with the lines laid end to end."""
        lon, lat = self.lon, self.lat
        step_m = np.r_[0, geo.distances_m(lon[:-1], lat[:-1], lon[1:], lat[1:])]
        step_m[self.offsets[:-1]] = 0
        return np.cumsum(step_m)

    def lengths_m(self) -> Floats:
        """Measure each line."""
        start_m, end_m = np.split(self.running_m()[self.end_vertices], 2)
        return end_m - start_m

    def measure(self, origin: Floats) -> Vertices:
        """Give the vertices, with their metres from `origin` and along their lines."""
        total_m = self.running_m()
        along_m = total_m - np.repeat(total_m[self.offsets[:-1]], np.diff(self.offsets))
        x, y = geo.project(origin, self.lon, self.lat)
        return Vertices(self.offsets, self.lon, self.lat, x, y, along_m.astype(np.float32))

    def take(self, rows: Ints) -> Lines:
        """Select lines."""
        offsets, vertex = ragged.take_rows(self.offsets, rows)
        table = self.table.iloc[rows].reset_index(drop=True)
        return Lines(table, offsets, self.lon[vertex], self.lat[vertex])

    def reverse(self, is_reversed: Bools) -> Lines:
        """Return the lines with the vertices of the selected ones in the opposite order."""
        is_vertex_reversed = np.repeat(is_reversed, np.diff(self.offsets))
        vertex = np.arange(len(self.lon))
        vertex = np.where(is_vertex_reversed, ragged.mirrored(self.offsets), vertex)
        return Lines(self.table, self.offsets, self.lon[vertex], self.lat[vertex])

    def cut_at_junctions(self, node: Ints) -> Lines:
        """Cut the lines wherever they share a node, given each vertex's, and set `u` and `v`."""
        _, which, uses = np.unique(node, return_inverse=True, return_counts=True)
        return self.cut_at_vertices(uses[which] > 1, node)

    def cut_at_vertices(self, is_cut: Bools, node: Ints) -> Lines:
        """Cut the lines at some vertices, and set `u` and `v` from each vertex's node."""
        is_cut = is_cut.copy()
        is_cut[self.offsets[:-1]] = is_cut[self.offsets[1:] - 1] = True
        cuts = np.flatnonzero(is_cut)
        line = ragged.row_of_each(self.offsets)[cuts]
        within = line[1:] == line[:-1]
        first, last = cuts[:-1][within], cuts[1:][within]
        offsets, vertex = ragged.spans(first, last - first + 1)
        table = self.table.iloc[line[1:][within]].assign(u=node[first], v=node[last])
        return Lines(table.reset_index(drop=True), offsets, self.lon[vertex], self.lat[vertex])

    def cut_along(self, line: Ints, along_m: Floats, node: Ints) -> Lines:
        """Cut lines that have `u` and `v` at new nodes, adding a vertex where none is near.

        A cut at a line's end renames that end. The pieces are named for their ids by place.
        """
        all_m = self.running_m()
        first, last = self.offsets[line], self.offsets[line + 1] - 1
        cut_m = np.clip(all_m[first] + along_m, all_m[first], all_m[last])
        after = np.searchsorted(all_m, cut_m).clip(first + 1, last)
        nearest = np.where(all_m[after] - cut_m < cut_m - all_m[after - 1], after, after - 1)
        is_new = np.abs(all_m[nearest] - cut_m) > SAME_VERTEX_M

        nodes = np.full(len(all_m), NO_ID)
        nodes[self.end_vertices] = np.r_[self.table["u"], self.table["v"]]
        nodes[nearest[~is_new]] = node[~is_new]
        new = np.flatnonzero(is_new)[np.argsort(cut_m[is_new], kind="stable")]
        lon, lat = (
            np.insert(axis, after[new], np.interp(cut_m[new], all_m, axis))
            for axis in (self.lon, self.lat)
        )
        nodes = np.insert(nodes, after[new], node[new])
        offsets = self.offsets + ragged.offsets_of(np.bincount(line[new], minlength=len(self)))
        pieces = Lines(self.table, offsets, lon, lat).cut_at_vertices(nodes != NO_ID, nodes)
        pieces.table["id_u"], pieces.table["id_v"] = np.split(pieces.end_places(), 2)
        return pieces


class Restriction(NamedTuple):
    """A turn that is banned, or is the only one allowed, at a node or by way of other roads."""

    from_way: int
    via_node: int  # Where `from_way` is left. May be NO_ID if there are `via_ways`.
    to_way: int
    only: bool = False
    is_u_turn: bool = False
    via_ways: tuple[int, ...] = ()
    from_heading: int = 0  # 1 binds only traffic along the way as drawn, and -1 only against it.
    to_heading: int = 0


@dataclasses.dataclass(frozen=True)
class RoadMap:
    """All that a reader understood of a source."""

    lines: Lines
    layout: str
    restrictions: Sequence[Restriction] = ()
    barriers: Mapping[int, bool] = dataclasses.field(default_factory=dict)  # By place: is it shut?
    dropped: Counter[str] = dataclasses.field(default_factory=Counter)  # By kind of way.
    joined_ends: int = 0
    notes: Sequence[str] = ()


def stable_ids(*columns: Any) -> Ints:
    """Hash rows of integers to 53 bits, which survive JSON and float columns.

    Stored tables and models hold these ids, so the mixing (SplitMix64's) must never change.
    """
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state = state + np.asarray(column, np.int64).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)).astype(np.int64)


def place_ids(lon: Floats, lat: Floats) -> Ints:
    """Name points by where they are, to about a decimetre."""
    return stable_ids(np.round(lon * 1e6), np.round(lat * 1e6))
