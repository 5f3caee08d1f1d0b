"""Small drawn maps, and fixes on them, in metres east and north of a point in Porto."""

from itertools import pairwise

import geopandas as gpd
import numpy as np
import osmium
import pandas as pd
import shapely
from pyproj import Transformer

import trajlib

LOCAL_CRS = "+proj=aeqd +lon_0=-8.6 +lat_0=41.15 +ellps=WGS84"
_TO_DEGREES = Transformer.from_crs(LOCAL_CRS, 4326, always_xy=True)
NOON = pd.Timestamp("2024-05-06 12:00", tz="UTC")


def degrees(x, y):
    return _TO_DEGREES.transform(x, y)


def metres(rows):
    return np.column_stack(_TO_DEGREES.transform(rows.lon, rows.lat, direction="INVERSE"))


class Drawing:
    """A map from text: a letter is a node, a column is `scale_m` wide and a line is as high.

    A road such as "AB" is two-way and "A>B" one-way. Lower-case letters are bends, not junctions.
    """

    def __init__(self, text, *roads, scale_m=25, **columns):
        lines = text.strip("\n").splitlines()
        self.at = {
            letter: np.array([column, -row], float) * scale_m
            for row, line in enumerate(lines)
            for column, letter in enumerate(line)
            if letter.isalpha()
        }
        origin = self.at["A"].copy()
        self.at = {letter: place - origin for letter, place in self.at.items()}
        rows = []
        for number, road in enumerate(roads):
            letters = road.replace(">", "")
            cuts = [i for i, letter in enumerate(letters) if letter.isupper()]
            for a, b in pairwise(cuts):
                rows.append(
                    {"u": ord(letters[a]), "v": ord(letters[b]), "oneway": ">" in road}
                    | {"name": letters[a : b + 1], "highway": "secondary"}
                    | {name: values[number] for name, values in columns.items()}
                    | {"geometry": shapely.LineString([self.at[x] for x in letters[a : b + 1]])}
                )
        self.lines = gpd.GeoDataFrame(rows, crs=LOCAL_CRS).assign(edge_id=range(len(rows)))
        self.roads = trajlib.read_roads(self.lines)
        edges = trajlib.edges_frame(self.roads)
        is_drawn_way = edges.edge_id == edges.source_edge_id
        self.names = dict(
            zip(edges.edge_id, edges.name.where(is_drawn_way, edges.name.str[::-1]), strict=True)
        )

    def along(self, letters, every_m):
        """Places at even distances along a chain of letters, from just past the first."""
        line = shapely.LineString([self.at[letter] for letter in letters])
        spots = line.interpolate(np.arange(10, line.length - 5, every_m))
        return shapely.get_coordinates(spots).tolist()

    def route(self, result):
        """The edges driven, as "AB BC", with "|" at each break."""
        pieces = result.traversals.groupby("piece").edge_id
        return " | ".join(" ".join(ids.map(self.names)) for _, ids in pieces)

    def match(self, places, every_s=15):
        return trajlib.match(fixes(places, every_s), self.roads)


def fixes(places, every_s=15, *, start=NOON, **ids):
    """Fixes at (x, y) places, `every_s` apart or at a list of seconds."""
    lon, lat = degrees(*np.array(places, float).reshape(-1, 2).T)
    seconds = np.arange(len(lon)) * every_s if np.isscalar(every_s) else every_s
    time = start + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame({**(ids or {"trip_id": "t"}), "time": time, "lon": lon, "lat": lat})


def without_ways(source, target, is_gone):
    with osmium.SimpleWriter(target) as writer:
        for item in osmium.FileProcessor(source):
            if not (item.is_way() and is_gone(item.id)):
                writer.add(item)
    return trajlib.read_roads(target)
