"""Opens the warehouse in SedonaDB, for analysts' spatial SQL with no Java."""

import datetime
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import sedonadb  # `sedona.db` is the same engine, but importing it reports to a web service.
from deltalake import DeltaTable

from trajlib.core import tables
from trajlib.core.delta import live_files
from trajlib.warehouse.delta import full_schema
from trajlib.warehouse.snapshot import Date, Selection, Source, open_all_tables, select

type Partition = tuple[str, datetime.date | None] | tuple[()]

WITH_ROADS = """
    SELECT speeds.*, name, highway, geometry
    FROM speeds LEFT JOIN edges
    ON speeds.network_id = edges.network_id AND speeds.edge_id = edges.edge_id
"""


def open_sedona(source: Source, *, date: Date | None = None, until: Date | None = None) -> Any:
    """Make a view of each table, and give the SedonaDB connection that has them.

    `points`, `trips`, `stays`, `map_issues`, `edges` and `edge_speeds` get a `geometry` in WGS84,
    and the last also its edge's `name` and `highway`. Queries read the files as they need them.

    Parameters
    ----------
    source
        A city's config file, for that city's rows; or the warehouse's folder, for every city's.
    date, until
        One date, or the ends of a range. By default, all.
    """
    selection, _ = select(source, date, until)
    opened = open_all_tables(selection)
    sedona = sedonadb.connect()
    for name, stored in opened.items():
        rows = _with_shapes(sedona, name, _live_rows(sedona, selection, name, stored))
        rows.to_view(name)
    if {"edge_speeds", "edges"} <= opened.keys():
        speeds = _query(sedona, WITH_ROADS, speeds=sedona.view("edge_speeds"))
        speeds.to_view("edge_speeds", overwrite=True)
    return sedona


def _query(sedona: Any, sql: str, **inputs: Any) -> Any:
    """Plan a query on some frames, without leaving them among the user's views."""
    for name, rows in inputs.items():
        rows.to_view(name)
    planned = sedona.sql(sql)
    for name in inputs:
        sedona.drop_view(name)
    return planned


def _live_rows(sedona: Any, selection: Selection, table: str, stored: DeltaTable) -> Any:
    schema = full_schema(table, stored)
    parts = [
        _read_partition(sedona, schema, partition, files)
        for partition, files in _files_by_partition(stored).items()
        if not partition or selection.holds(*partition)
    ]
    rows = _stacked(sedona, parts) if parts else sedona.create_data_frame(schema.empty_table())
    for test in selection.row_filter(sedona.col) if table == "runs" else ():
        rows = rows.filter(test)
    return rows


def _files_by_partition(stored: DeltaTable) -> dict[Partition, list[str]]:
    files: dict[Partition, list[str]] = defaultdict(list)
    folder = stored.table_uri.rstrip("/").replace("s3a://", "s3://", 1)
    for file in live_files(stored):
        partition: Partition = () if file.city is None else (file.city, file.date)
        # As a URL, so that no letter of a folder's name is taken for a glob.
        files[partition].append(f"{folder}/{file.path}")
    return files


def _read_partition(
    sedona: Any, schema: pa.Schema, partition: Partition, files: Sequence[str]
) -> Any:
    """Give some files' rows with all of a table's columns.

    SedonaDB cannot read escaped names or null dates from folders, so the partition's values are
    constants. A query for one date still skips the other dates' files.
    """
    rows = sedona.read_parquet(files, _store_options(files[0]), partitioning=[])
    constants = dict(zip(("city", "date"), partition, strict=False))
    present = set(rows.columns) - constants.keys()

    def column(field: pa.Field) -> Any:
        if field.name in present:
            return rows[field.name].cast(field.type)
        return sedona.lit(pa.scalar(constants.get(field.name), field.type))

    return rows.select(*(column(field).alias(field.name) for field in schema))


def _store_options(url: str) -> dict[str, Any]:
    """Name a server other than Amazon's, as our other readers take it."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    if not (endpoint and url.startswith("s3://")):
        return {}
    return {"aws.endpoint": endpoint, "aws.allow_http": endpoint.startswith("http:")}


def _stacked(sedona: Any, parts: Sequence[Any]) -> Any:
    """Join frames in halves, since a chain of a year's dates would be too deep to plan."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    first, second = _stacked(sedona, parts[:half]), _stacked(sedona, parts[half:])
    # DataFrame.union would hide the constants from the optimiser.
    return _query(sedona, "SELECT * FROM a UNION ALL SELECT * FROM b", a=first, b=second)


def _with_shapes(sedona: Any, table: str, rows: Any) -> Any:
    if table in tables.OF_PLACES:
        columns = "*, ST_SetSRID(ST_Point(lon, lat), 4326) AS geometry"
    elif "geometry" in rows.columns:
        columns = "* REPLACE (ST_SetSRID(ST_GeomFromWKB(geometry), 4326) AS geometry)"
    else:
        return rows
    return _query(sedona, f"SELECT {columns} FROM stored", stored=rows)
