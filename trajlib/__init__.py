"""Dense, on-road trajectories from sparse and dirty GPS.

    roads = trajlib.read_roads("porto.osm.pbf")
    dense = trajlib.recover(fixes, roads, step_s=15)

Names are imported on first use, so that `import trajlib` loads no numba, pandas or Spark.
"""

from trajlib.core.errors import ConfigError, DataError, TrajlibError
lazy from trajlib.api.functions import match, recover
lazy from trajlib.api.result import Result
lazy from trajlib.config.file import load_config
lazy from trajlib.roads.export import edges_frame
lazy from trajlib.roads.network import Network
lazy from trajlib.roads.sources import read_roads
lazy from trajlib.spark.views import open_warehouse
lazy from trajlib.warehouse.conversions import to_geopandas, to_movingpandas
lazy from trajlib.warehouse.reading import read_table
lazy from trajlib.warehouse.spatial_sql import open_sedona

__all__ = [
    "ConfigError",
    "DataError",
    "Network",
    "Result",
    "TrajlibError",
    "edges_frame",
    "load_config",
    "match",
    "open_sedona",
    "open_warehouse",
    "read_roads",
    "read_table",
    "recover",
    "to_geopandas",
    "to_movingpandas",
]
