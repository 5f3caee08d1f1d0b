"""Picks the reader for a file, folder or zip of roads."""

from pathlib import Path

from trajlib.config.roads import RoadColumns
from trajlib.core.errors import DataError
from trajlib.roads.lines import RoadMap
lazy from trajlib.roads.readers import vector_files
lazy from trajlib.roads.readers.edge_table import read_table
lazy from trajlib.roads.readers.osm_file import read_osm
lazy from trajlib.roads.readers.osmnx_graph import read_graphml

OSM_ENDINGS = (".pbf", ".osm", ".osm.gz", ".osm.bz2")
GRAPHML_ENDINGS = (".graphml", ".graphml.gz")
# What osmnx, osm2pgrouting, Overture, Geofabrik and osm2po call their roads, among other lines.
ROAD_LAYERS = r"edges|ways|segment|gis_osm_roads.*|.*_2po_4pgr"


def read_file(path: Path, layer: str | None, columns: RoadColumns, crs: str | None) -> RoadMap:
    """Read the one map that a path holds, or the layer that is named."""
    name = path.name.lower()
    if name.endswith(OSM_ENDINGS):
        if columns != RoadColumns():
            raise DataError(f"{path} is an OpenStreetMap extract, which has no roads.columns.")
        return read_osm(path)
    if name.endswith(GRAPHML_ENDINGS):
        return read_graphml(path, columns)
    with vector_files.unpacked(path) as source:
        if source.is_dir() and not vector_files.list_layers(source):
            files = vector_files.files_in(source)
            maps = [
                file for file in files if file.name.lower().endswith(OSM_ENDINGS + GRAPHML_ENDINGS)
            ]
            if len(maps) == 1:
                return read_file(maps[0], layer, columns, crs)
        found = vector_files.choose_layer(
            source, path, layer, shape="LineString", usual=ROAD_LAYERS
        )
        return read_table(found.read(path, crs), columns)
