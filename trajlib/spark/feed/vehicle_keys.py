"""Shuffle keys that keep a vehicle's named trips together, which placeholder trip ids need."""

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
lazy from scipy.sparse import coo_array, csgraph

from trajlib.cleaning.placeholders import PLACEHOLDER_PATTERN
from trajlib.core.columns import codes_of, encoded

ALIASES = pa.schema([("own_key", pa.string()), ("shared_key", pa.string())])


def build_vehicle_key(trip_id: Column, vehicle_id: Column) -> Column:
    """Return a row's key before aliases: its vehicle, or else its trip."""
    return F.coalesce(F.concat(F.lit("v"), vehicle_id), F.concat(F.lit("t"), trip_id))


def find_key_aliases(ids: DataFrame) -> pa.Table | None:
    """Return ALIASES for the keys that must share a task, or None if no trip id is a placeholder.

    `ids` has each row's `trip_id` and `vehicle_id`. A row with no vehicle takes that of the nearest
    fix of its trip, so it must meet every vehicle that uses the trip id.
    """
    trip_id, vehicle_id = F.col("trip_id"), F.col("vehicle_id")
    if ids.where(vehicle_id.isNotNull() & trip_id.rlike(PLACEHOLDER_PATTERN)).isEmpty():
        return None
    incomplete_trips = ids.where(vehicle_id.isNull()).select("trip_id")
    links = ids.dropna().distinct().join(incomplete_trips, "trip_id", "semi")
    trip_key = build_vehicle_key(trip_id, F.lit(None)).alias("trip_key")
    links = links.select(trip_key, build_vehicle_key(trip_id, vehicle_id).alias("vehicle_key"))
    pairs = links.toArrow()
    keys = encoded(pa.chunked_array([*pairs[0].chunks, *pairs[1].chunks], pa.string()))
    if not (key_count := len(keys.dictionary)):
        return ALIASES.empty_table()
    graph = coo_array((np.ones(len(pairs)), np.split(codes_of(keys), 2)), (key_count, key_count))
    _, component = csgraph.connected_components(graph, directed=False)
    return pa.table([keys.dictionary, pa.array(component).cast(pa.string())], schema=ALIASES)
