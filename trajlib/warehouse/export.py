"""Streams a table into GeoParquet or GeoJSON, for QGIS, kepler.gl and the like."""

import datetime
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
from tqdm import tqdm

from trajlib.config.city import Config
from trajlib.core import tables
from trajlib.core.errors import ConfigError, DataError, TrajlibError
from trajlib.core.storage import open_location, written_whole
from trajlib.warehouse.ledger import is_whole
from trajlib.warehouse.reading import in_duckdb
from trajlib.warehouse.snapshot import Selection

ROWS_AT_A_TIME = 200_000
# About 500 MB, which is more than a browser opens.
MOST_GEOJSON_ROWS = 1_000_000
WITH_ROAD = "SELECT t.*, name, highway, geometry FROM {} t JOIN edges USING (network_id, edge_id)"
QUERIES = {
    "traversals": WITH_ROAD.format("traversals"),
    "edge_speeds": WITH_ROAD.format("edge_speeds"),
    "edges": "FROM edges WHERE network_id IN (SELECT network_id FROM trips)",
}
NEEDS_ROADS = "They need `roads`, and a run of this release or a later one."
ADVICE_IF_EMPTY = {"edge_speeds": NEEDS_ROADS, "map_issues": f"The map may be right. {NEEDS_ROADS}"}
ADVICE_IF_EMPTY["stays"] = "No vehicle may have waited, or an earlier release wrote the date."
ADVICE_IF_EMPTY["vehicle_days"] = (
    "They need feed.columns.vehicle, and a run of this release or later."
)
WKB_POINT = np.dtype([("is_little_endian", "u1"), ("kind", "<u4"), ("lon", "<f8"), ("lat", "<f8")])


def export_table(
    config: Config, table: str, first: datetime.date, last: datetime.date, output: Path
) -> int:
    """Write a city's dates in the format that the file's ending names; count the rows."""
    if (write := WRITERS.get(output.suffix.lower())) is None:
        raise ConfigError(f"--output must end in one of {', '.join(WRITERS)}.")
    selection = Selection(config.warehouse, config.city, first, last)
    database = in_duckdb(selection)
    runs = selection.latest_runs().values()
    query = QUERIES.get(table, f"FROM {table}")
    ((count,),) = database.sql(f"SELECT count(*) FROM ({query})").fetchall()
    if not count:
        dates = f"on {first}" if first == last else f"from {first} to {last}"
        advice = "Check --date."
        if any(run["trips"] for run in runs):
            advice = ADVICE_IF_EMPTY.get(table, advice)
        raise DataError(f"{config.warehouse} has no {table} of {config.city} {dates}. {advice}")
    if write is _write_geojson and count > MOST_GEOJSON_ROWS:
        raise ConfigError(
            f"That is {count:,} rows, and GeoJSON may have {MOST_GEOJSON_ROWS:,}. Write ….parquet."
        )
    if (absent := (last - first).days + 1 - sum(map(is_whole, runs))) > 0:
        print(f"warning: {absent} of these dates have not been written.", file=sys.stderr)
    stored = database.sql(query).to_arrow_reader(ROWS_AT_A_TIME)
    schema = _with_points(pa.RecordBatch.from_pylist([], stored.schema)).schema
    rows = pa.RecordBatchReader.from_batches(schema, map(_with_points, _counted(stored, count)))
    try:
        with written_whole(*open_location(str(output))) as unfinished:
            write(rows, Path(unfinished), table)
    except (OSError, pyogrio.errors.DataSourceError) as error:
        raise TrajlibError(f"Cannot write {output}: {error}") from None
    return int(count)


def _counted(batches: Any, total: int) -> Iterator[pa.RecordBatch]:
    with tqdm(total=total, unit=" rows", unit_scale=True, delay=2, disable=None) as bar:
        for batch in batches:
            yield batch
            bar.update(len(batch))


def _with_points(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Add a geometry to rows that have a place and none."""
    if "geometry" in rows.column_names or "lon" not in rows.column_names:
        return rows
    return rows.append_column("geometry", points_as_wkb(rows["lon"], rows["lat"]))


def points_as_wkb(lon: pa.Array, lat: pa.Array) -> pa.Array:
    """Give a column of WKB points. Making objects of them would be far slower."""
    wkb = np.ones(len(lon), WKB_POINT)
    wkb["lon"], wkb["lat"] = lon, lat
    buffers = [None, pa.py_buffer(wkb.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(WKB_POINT.itemsize), len(wkb), buffers).cast(pa.binary())


def _shape_of(table: str) -> str | None:
    if table == "vehicle_days":
        return None
    return "Point" if table in tables.OF_PLACES else "LineString"


def _write_geoparquet(rows: pa.RecordBatchReader, path: Path, table: str) -> None:
    # With no CRS named, GeoParquet means WGS84 with the longitude first.
    column = {"encoding": "WKB", "geometry_types": [_shape_of(table)]}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    metadata = {"geo": json.dumps(geo)} if _shape_of(table) else {}
    with pq.ParquetWriter(path, rows.schema.with_metadata(metadata)) as writer:
        for batch in rows:
            writer.write_batch(batch)


def _write_geojson(rows: pa.RecordBatchReader, path: Path, table: str) -> None:
    pyogrio.write_arrow(
        rows,
        path,
        layer=table,
        driver="GeoJSON",
        geometry_name=_shape_of(table) and "geometry",
        geometry_type=_shape_of(table),
        crs=_shape_of(table) and "EPSG:4326",
        layer_options={"RFC7946": "YES", "AUTODETECT_JSON_STRINGS": "NO"},
    )


WRITERS: dict[str, Callable[[pa.RecordBatchReader, Path, str], None]] = {
    ".parquet": _write_geoparquet,
    ".geoparquet": _write_geoparquet,
    ".geojson": _write_geojson,
    ".json": _write_geojson,
}
