"""Small extracts and tables of roads."""

import geopandas as gpd
import osmium
import shapely

import trajlib
from tests.drawing import LOCAL_CRS, degrees

ROAD = {"highway": "residential"}


def table(*lines, **columns):
    geometry = list(map(shapely.LineString, lines))
    return gpd.GeoDataFrame(columns, range(len(lines)), geometry=geometry, crs=LOCAL_CRS)


def write_osm(path, nodes, ways, relations=(), node_tags=None):
    """Places are in hundreds of metres. A relation is from, via (a node or ways), to and tags."""
    with osmium.SimpleWriter(path, overwrite=True) as writer:
        for number, (x, y) in nodes.items():
            place = degrees(100 * x, 100 * y)
            own_tags = (node_tags or {}).get(number, {})
            writer.add_node(osmium.osm.mutable.Node(id=number, location=place, tags=own_tags))
        for number, (refs, way_tags) in ways.items():
            writer.add_way(osmium.osm.mutable.Way(id=number, nodes=refs, tags=way_tags))
        for number, (start, via, end, rule) in enumerate(relations, 1):
            vias = (
                [("w", way, "via") for way in via] if isinstance(via, list) else [("n", via, "via")]
            )
            members = [("w", start, "from"), *vias, ("w", end, "to")]
            writer.add_relation(osmium.osm.mutable.Relation(id=number, members=members, tags=rule))
    return trajlib.read_roads(path)


def ends(network):
    edges = lawful(network)
    return sorted(zip(edges.u.tolist(), edges.v.tolist(), strict=True))


def lawful(network):
    return trajlib.edges_frame(network).query("not wrong_way")
