"""Keeps each downloaded map, apart from the cache, until its config names another edition."""

import json
import logging
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
lazy import shapely

from trajlib.config.roads import RoadsConfig
from trajlib.core.cache import cache_folder, digest
from trajlib.core.columns import NO_ID
from trajlib.core.errors import DataError
from trajlib.core.names import plain
from trajlib.roads.network import Network
lazy from trajlib.roads.readers import overpass

log = logging.getLogger(__name__)

EXTRACT = ".osm.pbf"
COMPILED = ".npz"
LEAST_EDGES_INSIDE = 0.98
LEAST_SPAN = 0.8


def kept_download(roads: RoadsConfig) -> Path:
    """Give the file of a place's or box's map, which is fetched only if there is none."""
    folder = Path(os.environ.get("TRAJLIB_DATA") or platformdirs.user_data_dir("trajlib"), "maps")
    # Users' maps are found by this name, so it must never change.
    key = json.dumps([roads.place, roads.bbox, roads.edition, roads.overpass_url])
    stem = f"{plain(roads.place or 'bbox')[:40]}-{digest([key.encode()])}"
    extract, compiled = folder / (stem + EXTRACT), folder / (stem + COMPILED)
    if kept := next((path for path in (extract, compiled) if path.exists()), None):
        return kept
    polygon = overpass.outline(roads)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if roads.edition is None and (network := _cached_download(polygon)):
            network.save(compiled)
            log.warning(
                "Kept the map that an earlier trajlib had cached for this area. It has no barriers "
                "or turn restrictions; set roads.edition to download it anew."
            )
            return compiled
        overpass.download(roads, polygon, extract)
    except (OSError, RuntimeError) as error:
        raise DataError(f"Cannot keep the map in {folder}: {error}. Set TRAJLIB_DATA.") from None
    log.info("Downloaded the roads to %s", extract)
    return extract


def _cached_download(polygon: Any) -> Network | None:
    """Find the newest map of this area from when only the compiled network was kept.

    Those files' names are hashes of code that is gone, so they are known by what they cover.
    """
    paths = cache_folder("networks").glob(f"*{COMPILED}")
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        try:
            with np.load(path) as arrays:
                if "summary" in arrays:
                    continue
            network = Network.load(path)
        except OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile:
            continue
        if (network.edges.osm_way_id != NO_ID).all() and _covers(network, polygon):
            return network
    return None


def _covers(network: Network, polygon: Any) -> bool:
    """Tell whether a network was cut to a polygon: it lies within it, and spans most of it."""
    lon, lat = network.vertices.lon, network.vertices.lat
    is_inside = shapely.intersects_xy(polygon, lon, lat)
    edges_inside = np.logical_or.reduceat(is_inside, network.vertices.offsets[:-1]).mean()
    west, south, east, north = polygon.bounds
    span = min(np.ptp(lon) / (east - west), np.ptp(lat) / (north - south))
    return bool(edges_inside >= LEAST_EDGES_INSIDE and span >= LEAST_SPAN)
