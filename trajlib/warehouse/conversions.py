"""Turns the tables' rows into GeoPandas' and MovingPandas' objects."""

import geopandas as gpd
import pandas as pd
lazy import movingpandas as mpd

from trajlib.core.errors import ConfigError


def to_geopandas(rows: pd.DataFrame) -> gpd.GeoDataFrame:
    """Give rows of `trips`, `edges` or `map_issues` as lines, or `points` as points, in WGS84.

    Join `traversals` and `edge_speeds` to `edges` first.
    """
    if isinstance(rows, gpd.GeoDataFrame):
        return rows
    if "geometry" in rows:
        shapes = gpd.GeoSeries.from_wkb(rows["geometry"], index=rows.index)
    elif {"lon", "lat"} <= set(rows):
        shapes = gpd.points_from_xy(rows["lon"], rows["lat"])
    else:
        raise ConfigError("These rows have no geometry, nor lon and lat. Join them to `edges`.")
    return gpd.GeoDataFrame(rows.copy(deep=False), geometry=shapes, crs=4326)


def to_movingpandas(points: pd.DataFrame) -> mpd.TrajectoryCollection:
    """Give a trajectory for each trip in rows of `points`, if it has two or more.

    A trajectory's id is its `trip_id`, with the vehicle, date and city where trips share one.
    Times are in UTC, and have no zone, as MovingPandas requires.
    """
    try:
        collection = mpd.TrajectoryCollection
    except ImportError:
        raise ConfigError("This needs MovingPandas: pip install movingpandas") from None
    if not {"trip_id", "time", "lon", "lat"} <= set(points):
        raise ConfigError("MovingPandas needs rows of `points`.")
    key = [name for name in ("trip_id", "vehicle_id", "date", "city") if name in points]
    trips = points[key].drop_duplicates()
    full = trips.astype(str).fillna("").agg("/".join, axis=1) if len(trips) else trips["trip_id"]
    trips["trajectory"] = trips["trip_id"].mask(trips["trip_id"].duplicated(keep=False), full)
    rows = to_geopandas(points.merge(trips, on=key))
    rows["time"] = rows["time"].dt.tz_convert(None)
    return collection(rows.set_index("time"), "trajectory")
