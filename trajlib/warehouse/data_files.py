"""Writes a table's Parquet files, in a worker or the driver. They count once they are committed."""

import datetime
import json
import secrets
from typing import Any, NamedTuple
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trajlib.core import tables
from trajlib.core.columns import decoded
from trajlib.core.errors import TrajlibError
from trajlib.core.storage import make_parent, open_location

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Statistics cost time for every row, and only these let a query skip files.
SKIPPING_COLUMNS = {
    "points": ("time", "vehicle_id", "trip_id"),
    "traversals": ("enter_time", "vehicle_id", "trip_id"),
    "trips": ("start_time", "vehicle_id", "trip_id"),
    "stays": ("start_time", "vehicle_id"),
    "edge_speeds": ("hour_start",),
    "edges": ("network_id",),
}
RISING = ("time", "enter_time", "exit_time", "seq")
UNREPEATED = ("lon", "lat", "geometry")
PAGE_BYTES = 4 << 20
ROW_GROUP_ROWS = 1 << 20
MILLISECOND = datetime.timedelta(milliseconds=1)


class DataFile(NamedTuple):
    """A file that waits to be committed."""

    table: str
    date: datetime.date | None
    path: str  # From the table's folder.
    size_bytes: int
    statistics: str  # As Delta's log holds them.


class Destination(NamedTuple):
    """Where one run's files go."""

    warehouse: str
    city: str
    run_id: str

    def folder(self, table: str, date: datetime.date | None) -> str:
        """Name a partition's folder within its table's, with a closing slash."""
        if not tables.WAREHOUSE[table].is_partitioned:
            return ""
        return f"city={quote(self.city, safe='')}/date={date or NULL_PARTITION}/"

    def write(self, table: str, date: datetime.date | None, rows: pa.Table) -> DataFile:
        """Write rows of one date under a name that no other attempt can have."""
        if tables.WAREHOUSE[table].is_partitioned:
            rows = rows.select([name for name in rows.column_names if name not in ("city", "date")])
        path = f"{self.folder(table, date)}part-{self.run_id}-{secrets.token_hex(6)}.parquet"
        system, root = open_location(self.warehouse)
        try:
            make_parent(system, f"{root}/{table}/{path}")
            with system.open_output_stream(f"{root}/{table}/{path}") as stream:
                _write_parquet(table, rows, stream)
                size_bytes = stream.tell()
        except OSError as error:
            raise TrajlibError(f"The warehouse cannot be read or written: {error}") from None
        return DataFile(table, date, path, size_bytes, _statistics(table, rows))


def run_of(file_name: str) -> str:
    """Give the part of a data file's name that all of its run's files share."""
    return file_name.rpartition("-")[0]


def _write_parquet(table: str, rows: pa.Table, stream: Any) -> None:
    names = rows.column_names
    pq.write_table(
        rows,
        stream,
        row_group_size=ROW_GROUP_ROWS,
        compression="zstd",
        # Trips share their streets' vertices, which only a higher level looks back far enough for.
        compression_level={name: 3 if name == "geometry" else 1 for name in names},
        data_page_size=PAGE_BYTES,
        use_dictionary=[name for name in names if name not in (*RISING, *UNREPEATED)],
        column_encoding={name: "DELTA_BINARY_PACKED" for name in RISING if name in names},
        write_statistics=list(SKIPPING_COLUMNS.get(table, ())),
        store_schema=False,  # Or readers would take the encoded columns for categories.
    )


def _statistics(table: str, rows: pa.Table) -> str:
    least, most, nulls = {}, {}, {}
    for name in SKIPPING_COLUMNS.get(table, ()):
        column = rows[name]
        nulls[name] = column.null_count
        if pa.types.is_dictionary(column.type):
            column = decoded(pc.unique(column))
        low, high = (end.as_py() for end in pc.min_max(column).values())
        if isinstance(low, datetime.datetime):  # Delta's statistics stop at milliseconds.
            low, high = (t.isoformat(timespec="milliseconds") for t in (low, high + MILLISECOND))
        if low is not None:
            least[name] = low
            most[name] = high
    described = {"minValues": least, "maxValues": most, "nullCount": nulls}
    return json.dumps({"numRecords": len(rows)} | described)
