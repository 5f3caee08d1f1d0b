"""Picks the reader for a source of roads, and caches what it compiles.

The readers are imported lazily, so a cached network loads without the geo libraries.
"""

import glob
import hashlib
import logging
import os
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy import pandas as pd

from trajlib.config.roads import RoadColumns, RoadsConfig
from trajlib.config.section import check_crs, validated
from trajlib.core.cache import cache_folder, digest
from trajlib.core.errors import ConfigError, DataError
from trajlib.core.listing import local_copy
from trajlib.roads.downloads import COMPILED, kept_download
from trajlib.roads.network import Network
lazy from trajlib.roads.compiler import compile_network
lazy from trajlib.roads.extending import with_wrong_ways
lazy from trajlib.roads.readers.edge_table import read_table
lazy from trajlib.roads.readers.files import read_file
lazy from trajlib.roads.readers.osmnx_graph import read_graph
lazy from trajlib.roads.readers.vector_files import in_wgs84
lazy from trajlib.roads.readers.wkt_tables import parse_geometry_column

log = logging.getLogger(__name__)


def read_roads(
    source: Any,
    *,
    layer: str | None = None,
    columns: Mapping[str, Any] | RoadColumns | None = None,
    crs: str | None = None,
) -> Network:
    """Compile a road network. Its `summary` says what was understood.

    Parameters
    ----------
    source
        The path of an OpenStreetMap extract (`.osm.pbf`, `.osm`), of osmnx's GraphML, or of an
        edge file (GeoPackage, GeoParquet, Shapefile, GeoJSON, CSV with WKT), alone or in a folder
        or zip; an osmnx graph; a GeoDataFrame of lines; or a DataFrame with a column of WKT. The
        layouts of osm2po, osm2pgrouting, osmnx, Geofabrik and Overture are known, as are the
        columns `edge_id`, `u`, `v`, `oneway`, `name`, `highway` and `maxspeed`.
    layer
        The layer to read, if the source has several.
    columns
        What any other layout calls each thing, as in `{"oneway": "DIR"}`; see docs/roads.md.
    crs
        The CRS of a table that declares none, such as "EPSG:3763". WKT in degrees needs none.
    """
    columns = validated(
        RoadColumns, dict(columns) if isinstance(columns, Mapping) else columns or {}
    )
    crs = None if crs is None else check_crs(str(crs))
    if isinstance(source, str | os.PathLike):
        return _read_path(Path(source), layer, columns, crs)
    if hasattr(source, "to_crs") and hasattr(source, "columns"):
        return compile_network(read_table(in_wgs84(source, "The GeoDataFrame", crs), columns))
    if isinstance(source, pd.DataFrame):
        shapes = parse_geometry_column(source, "The DataFrame", crs)
        return compile_network(read_table(in_wgs84(shapes, "The DataFrame"), columns))
    if hasattr(source, "is_multigraph"):
        return compile_network(read_graph(source, columns))
    kind = type(source).__name__
    raise ConfigError(f"Roads come from a path, an osmnx graph or a GeoDataFrame, not a {kind}.")


def configured_roads(roads: RoadsConfig | None) -> Network | None:
    """Read or download the roads that a config names, if it names any, and log what they are."""
    if roads is None:
        return None
    if roads.path:
        with tempfile.TemporaryDirectory() as scratch:
            path = local_copy(roads.path, Path(scratch))
            network = read_roads(path, layer=roads.layer, columns=roads.columns, crs=roads.crs)
    else:
        network = download_roads(roads)
    log.info("Roads: %s", network.summary or f"{len(network):,} directed edges")
    return network


def download_roads(roads: RoadsConfig) -> Network:
    """Fetch a place or box once; later runs keep that map until `edition` changes."""
    path = kept_download(roads)
    return with_wrong_ways(Network.load(path)) if path.suffix == COMPILED else read_roads(path)


def _read_path(path: Path, layer: str | None, columns: RoadColumns, crs: str | None) -> Network:
    if not path.exists():
        raise DataError(f"There is no road file at {path}.")
    package = Path(__file__).parent
    code = sorted(package.rglob("*.py"))
    key = [f"{layer} {crs} {columns!r}".encode(), _fingerprint(path), *map(Path.read_bytes, code)]
    cached = cache_folder("networks") / f"{digest(key)}.npz"
    try:
        return Network.load(cached)
    except OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile:
        pass  # Outside the handler, so that a fault in the map is not reported as the cache's.
    network = compile_network(read_file(path, layer, columns, crs))
    try:
        network.save(cached)
    except OSError as error:
        log.warning("The network will be compiled again next time: %s", error)
    return network


def _fingerprint(path: Path) -> bytes:
    """Hash a file, a shapefile with its companions, or everything in a folder."""
    parts = [path]
    if path.is_dir():
        parts = sorted(path.rglob("*"))
    elif path.suffix.lower() in (".shp", ".csv"):  # Either may have a .prj file.
        parts = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    fingerprint = b""
    for part in filter(Path.is_file, parts):
        # In a folder, names tell the layers apart.
        fingerprint += os.fsencode(part.relative_to(path)) if path.is_dir() else b""
        with part.open("rb") as file:
            fingerprint += hashlib.file_digest(file, "sha256").digest()
    return fingerprint
