"""Reads roads from an osmnx graph, or from the GraphML file that it was saved as."""

import dataclasses
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import osmnx

from trajlib.config.roads import RoadColumns
from trajlib.core.errors import DataError
from trajlib.roads.lines import RoadMap
from trajlib.roads.readers.edge_table import read_table
from trajlib.roads.readers.osm_file import barriers_by_place
from trajlib.roads.readers.vector_files import in_wgs84


def read_graphml(path: Path, columns: RoadColumns) -> RoadMap:
    """Read what `osmnx.save_graphml` wrote."""
    try:
        # As text, since a graph made with `all_oneway` has OpenStreetMap's own words there.
        graph = osmnx.load_graphml(path, edge_dtypes={"oneway": str})
    except (OSError, ValueError, KeyError, AttributeError, ParseError, nx.NetworkXError) as error:
        raise DataError(f"{path} is not a GraphML file as osmnx saves them: {error}") from None
    return read_graph(graph, columns)


def read_graph(graph: Any, columns: RoadColumns) -> RoadMap:
    """Read a graph's edges, simplified or not, by the rules for an extract's ways."""
    try:
        edges = in_wgs84(osmnx.graph_to_gdfs(graph, nodes=False), "The graph")
    except DataError:
        raise
    except (KeyError, ValueError) as error:
        raise DataError(f"The graph needs edges, a crs, and nodes with x and y: {error}") from None
    if not (graph.is_directed() or {"from", "to", "oneway"} <= set(edges)):
        raise DataError("The osmnx graph must be directed, or its one-way streets are lost.")
    road_map = read_table(edges, columns, is_directed=graph.is_directed())
    return dataclasses.replace(road_map, barriers=_barriers(graph))


def _barriers(graph: Any) -> dict[int, bool]:
    barred = [node for node, kind in graph.nodes(data="barrier") if isinstance(kind, str)]
    if not barred:
        return {}
    nodes = in_wgs84(osmnx.graph_to_gdfs(graph.subgraph(barred), edges=False), "The graph")
    return barriers_by_place(
        (row.geometry.x, row.geometry.y, row.drop("geometry").dropna().astype(str).to_dict())
        for _, row in nodes.iterrows()
    )
