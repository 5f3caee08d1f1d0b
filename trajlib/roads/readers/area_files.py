"""Reads the polygons of a service area or of zones."""

import logging
from pathlib import Path

import geopandas as gpd
import pandas as pd

from trajlib.config.city import AreaConfig, ZonesConfig
from trajlib.core.errors import DataError
from trajlib.core.names import plain
from trajlib.roads.readers import cells
from trajlib.roads.readers.vector_files import choose_layer, unpacked

log = logging.getLogger(__name__)

# What a missing name becomes when a program exports it as text.
NULL_NAMES = ("", "nan", "NaN", "NULL", "null", "None", "<NA>")


def read_area_file(path: Path, config: AreaConfig) -> gpd.GeoDataFrame:
    """Return valid WGS84 polygons with their `zone`, or a service area as one such row."""
    with unpacked(path) as source:
        polygons = choose_layer(source, path, config.layer, shape="Polygon").read(path, config.crs)
    polygons = polygons.reset_index(drop=polygons.index.names == [None])
    if (row := cells.find_non_finite_geometry(polygons.geometry.to_numpy())) is not None:
        raise DataError(
            f"Polygon {row} of {config.path} has a coordinate that is NaN, or that does not fit "
            "the file's CRS. Repair or remove that polygon."
        )
    has_no_geometry = polygons.geometry.isna() | polygons.is_empty
    polygons = _drop_rows(polygons, has_no_geometry, config, "geometry")
    if polygons.empty or not polygons.geom_type.isin(["Polygon", "MultiPolygon"]).all():
        raise DataError(f"{config.path} must hold polygons, and nothing else.")
    shapes = polygons.make_valid(method="structure", keep_collapsed=False)
    if not isinstance(config, ZonesConfig):
        return gpd.GeoDataFrame({"zone": ["inside"]}, geometry=[shapes.union_all()], crs=4326)
    zones = gpd.GeoDataFrame({"zone": _read_names(polygons, config)}, geometry=shapes)
    zones = _drop_rows(zones, zones["zone"].str.strip().isin(NULL_NAMES), config, config.name)
    if zones.empty:
        raise DataError(f"The column {config.name} of {config.path} is empty. Check zones.name.")
    return zones


def _read_names(polygons: gpd.GeoDataFrame, config: ZonesConfig) -> pd.Series:
    columns = {plain(str(name)): name for name in polygons.columns}
    if plain(config.name) not in columns:
        raise DataError(
            f"{config.path} has no column {config.name}. Set zones.name to one of: "
            f"{', '.join(columns)}."
        )
    names = polygons[columns[plain(config.name)]]
    # One null turns a column of integers into floats, which must not rename zone 7 to 7.0.
    is_float = pd.api.types.is_float_dtype(names)
    return cells.texts(names) if is_float else names.astype("string").fillna("")


def _drop_rows(
    rows: gpd.GeoDataFrame, is_dropped: pd.Series, config: AreaConfig, missing: str
) -> gpd.GeoDataFrame:
    if count := int(is_dropped.sum()):
        log.warning("Skipping %s rows of %s that have no %s.", count, config.path, missing)
    return rows[~is_dropped]
