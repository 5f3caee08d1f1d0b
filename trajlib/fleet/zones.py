"""Finds the user's polygon that holds each place, with Sedona's embedded engine."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
lazy import sedonadb  # `sedona.db` is the same engine, but importing it reports to a web service.

from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats

type Polygons = pa.Table  # A `zone` and its `wkb` in each row, in WGS84.

FIRST_ZONE = """
    SELECT place, min(zone) AS zone
    FROM (SELECT place, ST_Point(lon, lat) AS point FROM places)
    JOIN (SELECT zone, ST_GeomFromWKB(wkb) AS shape FROM polygons) ON ST_Intersects(shape, point)
    GROUP BY place
"""


@functools.cache
def _sedona() -> Any:
    return sedonadb.connect()


def zones_at(polygons: Polygons, lon: Floats, lat: Floats) -> pa.Array:
    """Name each place's zone, or give null. Where zones overlap, the name that sorts first wins."""
    sedona = _sedona()
    places = pa.table({"place": np.arange(len(lon)), "lon": lon, "lat": lat})
    places = places.filter(np.isfinite(lon) & np.isfinite(lat))
    sedona.create_data_frame(places).to_view("places", overwrite=True)
    sedona.create_data_frame(polygons).to_view("polygons", overwrite=True)
    hits = sedona.sql(FIRST_ZONE).to_arrow_table()
    hit_of_place = np.full(len(lon), -1)
    hit_of_place[hits["place"].to_numpy()] = np.arange(len(hits))
    zones = hits["zone"].cast(pa.string()).combine_chunks()
    return zones.take(pa.array(hit_of_place, mask=hit_of_place < 0))


def is_outside(area: Polygons, lon: Floats, lat: Floats) -> Bools:
    """Tell which places are on the globe and not in a service area."""
    # Cleaning has a more telling reason for a position that is not on the globe.
    outside = geo.is_position(lon, lat)
    outside[outside] = zones_at(area, lon[outside], lat[outside]).is_null()
    return outside
