"""Draws a made-up city as an OpenStreetMap file: avenues, side streets, a river and a ring road."""

import dataclasses
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import geopandas as gpd
import numpy as np
import osmium
import shapely

from trajlib.core import geo
from trajlib.core.arrays import Floats

CENTRE = (-30.0, 40.0)  # In mid-Atlantic, so that nobody takes it for a real place.
TIMEZONE = "Atlantic/Azores"
BLOCK_M = 140.0
AVENUE_EVERY = 6
type Corner = tuple[int, int]


def to_degrees(x: Floats | float, y: Floats | float) -> tuple[Floats, Floats]:
    """Place metres east and north of the centre on the globe."""
    east_m, north_m = geo.metres_per_degree(CENTRE[1])
    return CENTRE[0] + np.asarray(x) / east_m, CENTRE[1] + np.asarray(y) / north_m


@dataclasses.dataclass
class _Drawing:
    blocks: int
    rng: np.random.Generator
    nodes: list[Floats] = dataclasses.field(default_factory=list)
    corners: dict[Corner, int] = dataclasses.field(default_factory=dict)

    def node(self, place: Floats) -> int:
        self.nodes.append(place)
        return len(self.nodes)

    def corner(self, corner: Corner) -> int:
        if corner not in self.corners:
            x, y = (np.array(corner) - self.blocks / 2) * BLOCK_M
            bent = np.array([x + 70 * np.sin(y / 600), y + 90 * np.sin(x / 800)])
            self.corners[corner] = self.node(bent + self.rng.normal(0, 9, 2))
        return self.corners[corner]

    def block(self, a: Corner, b: Corner, bow_m: float) -> list[int]:
        start, end = self.corner(a), self.corner(b)
        middle = (self.nodes[start - 1] + self.nodes[end - 1]) / 2
        return [start, self.node(middle + self.rng.normal(0, bow_m, 2)), end]


def _street_tags(line: int, blocks: int, kind: str) -> dict[str, str]:
    if line in (0, blocks):
        return {"highway": "trunk", "name": "Ring Road", "maxspeed": "80"}
    name = f"{kind} {line}"
    if line % AVENUE_EVERY == 0:
        highway = "secondary" if line % (2 * AVENUE_EVERY) else "primary"
        return {"highway": highway, "name": f"{name} Avenue", "maxspeed": "50"}
    if line % AVENUE_EVERY == AVENUE_EVERY // 2:
        return {"highway": "tertiary", "name": f"{name} Road"}
    oneway = {1: "yes", 2: "-1"}.get(line % AVENUE_EVERY, "no")
    return {"highway": "residential", "name": f"{name} Street", "oneway": oneway}


def _ways(drawing: _Drawing) -> Iterator[tuple[list[int], dict[str, str]]]:
    blocks = drawing.blocks
    river = drawing.blocks // 3 + 1
    for kind in ("Harbour", "Hill"):
        for line in range(blocks + 1):
            tags = _street_tags(line, blocks, kind)
            is_main = "maxspeed" in tags
            is_minor = tags["highway"] == "residential"
            corners = [(line, i) if kind == "Hill" else (i, line) for i in range(blocks + 1)]
            for i, (a, b) in enumerate(pairwise(corners)):
                lacks_bridge = kind == "Hill" and i == river and not is_main
                is_cut = is_minor and tags["oneway"] == "no" and drawing.rng.random() < 0.15
                if not (lacks_bridge or is_cut):
                    yield drawing.block(a, b, 7 if is_minor else 2), tags
                elif lacks_bridge and line % 4 == 1:
                    yield drawing.block(a, b, 2), {"highway": "footway", "bridge": "yes"}


def write_city(path: Path, *, blocks: int = 30, seed: int = 0) -> None:
    """Write a square city of so many blocks a side, as `.osm` or `.osm.pbf`."""
    drawing = _Drawing(blocks, np.random.default_rng(seed))
    ways = list(_ways(drawing))
    lon, lat = to_degrees(*np.array(drawing.nodes).T)
    with osmium.SimpleWriter(path, overwrite=True) as writer:
        for number, location in enumerate(zip(lon.tolist(), lat.tolist(), strict=True), 1):
            writer.add_node(osmium.osm.mutable.Node(id=number, location=location))
        for number, (nodes, tags) in enumerate(ways, 1):
            writer.add_way(osmium.osm.mutable.Way(id=number, nodes=nodes, tags=tags))


def districts(*, blocks: int = 30) -> gpd.GeoDataFrame:
    """Divide the city and its outskirts into nine named zones."""
    cuts_m = np.array([-1, -1 / 6, 1 / 6, 1]) * blocks * BLOCK_M
    lon, lat = to_degrees(cuts_m, cuts_m)
    names = ["South-west", "South", "South-east", "West", "Centre", "East"]
    names += ["North-west", "North", "North-east"]
    boxes = [shapely.box(w, s, e, n) for s, n in pairwise(lat) for w, e in pairwise(lon)]
    return gpd.GeoDataFrame({"name": names}, geometry=boxes, crs=4326)
