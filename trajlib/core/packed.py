"""Trips packed one to an Arrow row, as the Spark stages and the history's tables hold them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trajlib.core import ragged
from trajlib.core.arrays import Ints
from trajlib.core.columns import to_numpy
from trajlib.core.readings import READING, READING_NAMES
from trajlib.core.trips import Context, Trips

FIX_FIELDS = [
    ("times_us", pa.list_(pa.int64())),
    ("lons", pa.list_(pa.float64())),
    ("lats", pa.list_(pa.float64())),
]
FIX_COLUMNS = [name for name, _ in FIX_FIELDS]
FIX_FIELDS += [(name, pa.list_(pa.float32())) for name in READING_NAMES]  # Empty lists if none.


def context_fields(kept: Sequence[str]) -> list[tuple[str, pa.DataType]]:
    """List the columns with one value for a trip. None is an integer that pandas could spoil."""
    texts = ("trip_id", "vehicle_id", *(f"keep_{i}" for i in range(len(kept))))
    return [
        ("date", pa.date32()),
        ("occupied", pa.int8()),
        *((name, pa.string()) for name in texts),
    ]


def pack(offsets: Ints, values: Any) -> pa.ListArray:
    """Make a list column."""
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def pack_trips(trips: Trips) -> dict[str, pa.ListArray]:
    """Make the columns of FIX_FIELDS."""
    values = (trips.time_us, trips.lon, trips.lat)
    columns = {name: pack(trips.offsets, v) for name, v in zip(FIX_COLUMNS, values, strict=True)}
    offsets = trips.offsets if len(trips.readings) else 0 * trips.offsets
    return columns | {name: pack(offsets, trips.readings[name]) for name in READING_NAMES}


def unpack_trips(rows: pa.RecordBatch, prefix: str = "") -> Trips:
    """Read the columns of FIX_FIELDS."""
    offsets = ragged.offsets_of(rows[f"{prefix}times_us"].value_lengths().to_numpy())
    time_us, lon, lat = (to_numpy(rows[prefix + name].flatten()) for name in FIX_COLUMNS)
    read = {name: to_numpy(rows[prefix + name].flatten()) for name in READING_NAMES}
    readings = np.empty(len(read["speed_mps"]), READING)
    for name, values in read.items():
        readings[name] = values
    return Trips(offsets, time_us, lon, lat, readings)


def unpack_context(rows: pa.RecordBatch | pa.Table, kept: Sequence[str]) -> Context:
    """Read what a model may know of each trip, with kept columns under the feed's names."""
    sources = {name: f"keep_{i}" for i, name in enumerate(kept)}
    sources |= {"vehicle_id": "vehicle_id", "occupied": "occupied"}
    return {name: to_numpy(rows[source]) for name, source in sources.items()}
