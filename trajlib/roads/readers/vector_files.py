"""Opens the user's vector data (roads, zones, a service area) in WGS84."""

import json
import os
import re
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import pandas as pd
import pyarrow.parquet as pq
import pyogrio
import shapely

from trajlib.core.errors import DataError
from trajlib.roads.readers import wkt_tables

GDAL_SUFFIXES = (".shp", ".gpkg", ".geojson", ".geojsonl", ".geojsonseq", ".fgb", ".gdb", ".tab")


class LayerChoiceError(DataError):
    """A source has several layers, or not the one that was named."""

    def __init__(self, source: Path, names: list[str]) -> None:
        super().__init__(
            f"{source} has the map layers {names}; choose one with the `layer` setting."
        )
        self.names = names


def in_wgs84(shapes: gpd.GeoDataFrame, what: str, crs: str | None = None) -> gpd.GeoDataFrame:
    """Reproject from the declared CRS, or from `crs` if none is declared. It is never guessed."""
    if shapes.active_geometry_name not in shapes or not (shapes.crs or crs):
        raise DataError(
            f"{what} has no CRS, or no geometry. Set its `crs`, or add the Shapefile's .prj file."
        )
    if shapes.crs is None:
        shapes = shapes.set_crs(crs)
    try:
        return shapes.to_crs(4326)
    except RuntimeError as error:
        raise DataError(f"{what} has a CRS that cannot be placed on the globe: {error}") from None


class Layer(NamedTuple):
    """One table of shapes: a layer that GDAL reads, a CSV file, or similar GeoParquet files."""

    name: str
    shape: str  # As in "MultiLineString". Empty or "Unknown" if the file does not say.
    files: tuple[Path, ...]

    def read(self, source: Path, crs: str | None) -> gpd.GeoDataFrame:
        """Return its rows in WGS84. `source` is the path that the user knows it by."""
        with _reading(source):
            if _is_parquet(self.files[0]):
                parts = [_read_parquet(file, crs) for file in self.files]
            elif wkt_tables.is_text_table(self.files[0]):
                parts = [wkt_tables.read_text_table(self.files[0], crs)]
            else:
                parts = [gpd.read_file(self.files[0], layer=self.name)]
        parts = [in_wgs84(part, str(source), crs) for part in parts]
        return pd.concat(parts, ignore_index=parts[0].index.names == [None])


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Give a zip's contents as a folder for a while, and any other path as it is."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, path.stem)
        folder.mkdir()
        with _reading(path), zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
        yield folder


def files_in(folder: Path) -> list[Path]:
    """List all that is under a folder, but for what a Mac or Spark leaves beside the data."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not any(
            part.startswith((".", "__MACOSX", "_temporary"))
            for part in path.relative_to(folder).parts
        )
    ]


def list_layers(path: Path) -> list[Layer]:
    """List the tables of shapes in a file or folder."""
    files = [path]
    if path.is_dir() and path.suffix.lower() != ".gdb":
        files = [
            file
            for file in files_in(path)
            if file.suffix.lower() in GDAL_SUFFIXES or _is_parquet(file)
        ]
    elif wkt_tables.is_text_table(path):
        return [_to_text_layer(path)]
    layers = []
    parquet_files = defaultdict(list)
    for file in files:
        with _reading(file):
            if _is_parquet(file):
                parquet_files[_parquet_form(file)].append(file)
            else:
                layers += [
                    Layer(name, shape, (file,))
                    for name, shape in pyogrio.list_layers(file)
                    if shape
                ]
    for (columns, shape), alike in parquet_files.items():
        if columns or not path.is_dir():
            layers.append(Layer(_parquet_name(alike), shape, tuple(alike)))
    # Only as a last resort, since a CSV file beside other layers is usually a copy or a feed.
    if not layers and path.is_dir():
        tables = filter(wkt_tables.is_text_table, files_in(path))
        layers = [layer for layer in map(_to_text_layer, tables) if layer.shape]
    return layers


def _to_text_layer(file: Path) -> Layer:
    shape = wkt_tables.read_first_geometry_type(file)
    return Layer(file.name.partition(".")[0], shape, (file,))


def _read_parquet(file: Path, crs: str | None) -> gpd.GeoDataFrame:
    geo_columns, _ = _parquet_form(file)
    if geo_columns:
        return gpd.read_parquet(file, partitioning=None)
    return wkt_tables.parse_geometry_column(pd.read_parquet(file), str(file), crs)


def choose_layer(
    folder: Path, source: Path, name: str | None, *, shape: str, usual: str = ""
) -> Layer:
    """Pick the layer that is named, else the only one of a shape, else the one with a `usual` name.

    `folder` is what `unpacked` gave for `source`.
    """
    layers = list_layers(folder)
    if name and not _is_parquet(folder):
        chosen = [
            layer
            for layer in layers
            if name.lower() in (layer.name.lower(), layer.files[0].stem.lower())
        ]
        chosen = [layer for layer in chosen if layer.name == name] or chosen
    else:
        layers = [
            layer for layer in layers if shape in layer.shape or layer.shape in ("", "Unknown")
        ] or layers
        chosen = [
            layer for layer in layers if re.fullmatch(usual, layer.name, re.IGNORECASE)
        ] or layers
    if not layers:
        raise DataError(f"Cannot read {source}: it holds no map layer.")
    if len(chosen) != 1:
        raise LayerChoiceError(source, [layer.name for layer in layers])
    return chosen[0]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except shapely.errors.GEOSException as error:
        raise DataError(f"{path} has a malformed shape, or a NaN in one: {error}") from None
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path}: {error}") from None


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".geoparquet") and not path.is_dir()


def _parquet_form(file: Path) -> tuple[frozenset[str], str]:
    """Give a file's columns and its kind of shape; no columns if it is not GeoParquet."""
    schema = pq.read_schema(file)
    if b"geo" not in (schema.metadata or {}):
        return frozenset(), ""
    described = json.loads(schema.metadata[b"geo"])
    shapes = described["columns"][described["primary_column"]].get("geometry_types", [])
    kinds = {shape.removeprefix("Multi").removesuffix(" Z") for shape in shapes}
    return frozenset(schema.names), " ".join(sorted(kinds))


def _parquet_name(files: list[Path]) -> str:
    """Name files by their folder, which Overture calls `type=segment`, or a lone one by itself."""
    folder = Path(os.path.commonpath([file.parent for file in files])).name
    return folder.rpartition("=")[2] if len(files) > 1 or "=" in folder else files[0].stem
