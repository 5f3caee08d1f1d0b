"""A compiled road network: flat arrays that kernels read, and its cache file."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any, NamedTuple, cast, get_type_hints

import numpy as np

from trajlib.core.arrays import Bools, Floats, Ints, Records
from trajlib.core.vertices import NO_EDGE, Vertices


class Edges(NamedTuple):
    """Directed edges, in an order that keeps neighbours on the map near each other in memory."""

    edge_id: Ints
    u: Ints
    v: Ints
    osm_way_id: Ints
    source_edge_id: Ints
    name: Ints  # An index into the network's labels.
    highway: Ints  # Likewise.
    length_m: Floats
    speed_limit_mps: Floats  # NaN where the map gives none.
    speed_mps: Floats  # What a car does between junctions in light traffic.
    restricted: Bools  # Private or closed to cars: driven at a price.
    twin: Ints  # The same street the other way if both ways are allowed, or NO_EDGE.


class Turns(NamedTuple):
    """Every way of going from one edge onto the next, in rows by the edge left."""

    offsets: Ints
    onto: Ints
    angle_deg: Floats  # Zero is straight on, and positive is to the left.
    banned: Bools


class BannedPaths(NamedTuple):
    """Runs of three edges or more that may not be driven from end to end, in rows."""

    offsets: Ints
    edge: Ints


class Barriers(NamedTuple):
    """The first bollard or gate on each edge that has one."""

    edge: Ints
    along_m: Floats
    is_shut: Bools  # Otherwise a gate of which the map does not say who may pass.


class WrongWays(NamedTuple):
    """The edges that run against one-way streets. They come after all the lawful ones."""

    edge: Ints
    against: Ints


NO_EDGES = np.empty(0, np.int64)
NO_WRONG_WAYS = WrongWays(NO_EDGES, NO_EDGES)
NO_BANNED_PATHS = BannedPaths(np.zeros(1, np.int64), np.empty(0, np.int64))
NO_BARRIERS = Barriers(np.empty(0, np.int64), np.empty(0), np.empty(0, bool))


class Grid(NamedTuple):
    """For each cell of the map, the segments within reach of it, nearest first."""

    bucket_offsets: Ints
    entries: Ints
    segments: Records
    frame: Ints  # The first column and row, and the numbers of columns and rows.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A road network, ready for matching. `trajlib.read_roads` makes one."""

    network_id: str
    origin: Floats  # The longitude and latitude at which x and y are zero.
    label_offsets: Ints
    label_bytes: Ints
    edges: Edges
    vertices: Vertices
    turns: Turns
    grid: Grid
    banned_paths: BannedPaths = NO_BANNED_PATHS
    barriers: Barriers = NO_BARRIERS
    wrong_ways: WrongWays = NO_WRONG_WAYS
    tunnels: Ints = dataclasses.field(default_factory=NO_EDGES.copy)  # Edges with no sky.
    summary: str = ""  # What was understood of the source, for people to read.

    def __len__(self) -> int:
        return len(self.edges.edge_id)

    def __repr__(self) -> str:
        return f"<Network {self.network_id}: {len(self):,} edges>"

    def __getstate__(self) -> dict[str, Any]:
        # Without the cached properties, to which another thread may be adding.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def is_wrong_way(self) -> Bools:
        """Which edges run against a one-way street."""
        return np.bincount(self.wrong_ways.edge, minlength=len(self)) > 0

    @functools.cached_property
    def opposite(self) -> Ints:
        """Each edge's street in the other direction, lawful or not, or else NO_EDGE."""
        opposite = self.edges.twin.copy()
        opposite[self.wrong_ways.edge] = self.wrong_ways.against
        opposite[self.wrong_ways.against] = self.wrong_ways.edge
        return opposite

    @functools.cached_property
    def _by_id(self) -> Ints:
        return np.argsort(self.edges.edge_id)

    def index_of(self, edge_ids: Ints) -> Ints:
        """Find edges by their ids, giving NO_EDGE for those that this network lacks."""
        rank = np.searchsorted(self.edges.edge_id, edge_ids, sorter=self._by_id)
        index = self._by_id[rank.clip(max=len(self) - 1)]
        return np.where(self.edges.edge_id[index] == edge_ids, index, NO_EDGE)

    def label(self, code: int) -> str:
        """Give the text that a `name` or `highway` code stands for."""
        start, end = self.label_offsets[code : code + 2]
        return self.label_bytes[start:end].tobytes().decode()

    def save(self, path: Path) -> None:
        """Write the arrays to one file, which appears whole or not at all."""
        arrays: dict[str, Any] = {}
        for name in get_type_hints(Network):
            part = getattr(self, name)
            if isinstance(part, tuple):
                arrays |= {
                    f"{name}.{field}": array for field, array in cast(Any, part)._asdict().items()
                }
            else:
                arrays[name] = part
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(unfinished, allow_pickle=False, **arrays)
        unfinished.replace(path)

    @classmethod
    def load(cls, path: Path) -> Network:
        """Read what `save` wrote. A part that an older file lacks takes its default."""
        parts: dict[str, Any] = {}
        with np.load(path) as arrays:
            for name, kind in get_type_hints(cls).items():
                if name in arrays:
                    parts[name] = str(arrays[name]) if kind is str else arrays[name]
                elif any(key.startswith(f"{name}.") for key in arrays):
                    parts[name] = kind(*(arrays[f"{name}.{field}"] for field in kind._fields))
        return cls(**parts)
