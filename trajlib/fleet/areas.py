"""Reads the user's polygons: a service area, or zones."""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa

from trajlib.config.city import AreaConfig
from trajlib.core.listing import local_copy
from trajlib.fleet.zones import Polygons
lazy from trajlib.roads.readers.area_files import read_area_file


def read_shapes(config: AreaConfig) -> Any:
    """Give them as a GeoDataFrame."""
    with tempfile.TemporaryDirectory() as scratch:
        return read_area_file(local_copy(config.path, Path(scratch)), config)


def read_polygons(config: AreaConfig | None) -> Polygons | None:
    """Give them as workers take them, if the config names any."""
    if config is None:
        return None
    shapes = read_shapes(config)
    wkb = shapes.geometry.to_wkb().tolist()
    return pa.table({"zone": pa.array(shapes["zone"], pa.string()), "wkb": wkb})
