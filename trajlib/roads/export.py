"""Writes a network out as the rows of the `edges` table."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from trajlib.core import tables
from trajlib.core.columns import to_arrow
from trajlib.roads.network import Network


def edges_table(network: Network) -> pa.Table:
    """Give a network's rows for the `edges` table."""
    edges, vertices = network.edges, network.vertices
    texts = [network.label(code) or None for code in range(len(network.label_offsets) - 1)]
    labels = pa.array(texts, tables.TEXT)
    lines = shapely.from_ragged_array(
        shapely.GeometryType.LINESTRING, np.c_[vertices.lon, vertices.lat], (vertices.offsets,)
    )
    columns = edges._asdict() | {
        "network_id": pa.repeat(network.network_id, len(network)),
        "name": labels.take(edges.name),
        "highway": labels.take(edges.highway),
        "wrong_way": network.is_wrong_way,
        "geometry": shapely.to_wkb(lines),
    }
    arrays = [to_arrow(columns[field.name], field.type) for field in tables.EDGES]
    return pa.table(arrays, schema=tables.EDGES)


def edges_frame(network: Network) -> gpd.GeoDataFrame:
    """Give the rows of the `edges` table as a GeoDataFrame, to plot or to join on `edge_id`."""
    table = edges_table(network)
    frame = table.to_pandas().assign(
        **{
            name: table[name].to_pandas(types_mapper=lambda _: pd.Int64Dtype())
            for name in ("osm_way_id", "source_edge_id")
        }
    )
    return gpd.GeoDataFrame(frame, geometry=gpd.GeoSeries.from_wkb(frame["geometry"]), crs=4326)
