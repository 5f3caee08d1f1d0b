"""Reads drivable ways, turn restrictions and barriers from an OpenStreetMap extract, PBF or XML."""

from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np
import osmium
import pandas as pd

from trajlib.core import ragged
from trajlib.core.columns import NO_ID
from trajlib.core.errors import DataError
from trajlib.roads import tags
from trajlib.roads.lines import Lines, Restriction, RoadMap, place_ids
from trajlib.roads.readers.osm_versions import keep_newest_versions


def read_osm(path: Path) -> RoadMap:
    """Read an extract, cutting ways at junctions and where they leave the extract."""
    try:
        with keep_newest_versions(path) as newest:
            lines, dropped = _read_ways(newest, path)
            restrictions = _read_restrictions(newest)
            return RoadMap(lines, "OpenStreetMap", restrictions, _read_barriers(newest), dropped)
    except DataError:
        raise
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise DataError(f"{path} is not a readable OpenStreetMap file: {error}") from None


def _read_ways(path: Path, source: Path) -> tuple[Lines, Counter[str]]:
    # Nodes are read in a pass of their own, as Overpass and editors may put them after the ways.
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    osmium.apply(osmium.io.Reader(path, osmium.osm.NODE), locations)
    ways = osmium.FileProcessor(path, osmium.osm.WAY)
    way: Any
    dropped: Counter[str] = Counter()
    rows = []
    counts = []
    node = array("q")
    lon = array("d")
    lat = array("d")
    for way in ways.with_filter(osmium.filter.KeyFilter("highway")).with_filter(locations):
        if way.deleted:
            continue
        attributes = tags.describe_way(dict(way.tags))
        if attributes is None:
            dropped[way.tags["highway"]] += 1
            continue
        if any(vertex.ref < 0 for vertex in way.nodes):
            raise ValueError(f"way {way.id} has an editor's negative ids; run `osmium renumber`")
        is_tunnel = way.tags.get("tunnel", "no") not in tags.NO_TUNNEL
        for is_inside, run in groupby(way.nodes, lambda vertex: vertex.location.valid()):
            stretch = [next(same) for _, same in groupby(run, lambda vertex: vertex.ref)]
            if is_inside and len(stretch) > 1:
                rows.append(attributes | {"osm_way_id": way.id, "is_tunnel": is_tunnel})
                counts.append(len(stretch))
                node.extend(vertex.ref for vertex in stretch)
                lon.extend(vertex.lon for vertex in stretch)
                lat.extend(vertex.lat for vertex in stretch)
    if not rows:
        raise DataError(f"{source} holds no road that a taxi can drive.")
    offsets = ragged.offsets_of(np.array(counts))
    whole_ways = Lines(pd.DataFrame(rows), offsets, np.array(lon), np.array(lat))
    return whole_ways.cut_at_junctions(np.array(node)), dropped


def _read_restrictions(path: Path) -> list[Restriction]:
    relations = osmium.FileProcessor(path, osmium.osm.RELATION)
    relation: Any
    restrictions: list[Restriction] = []
    for relation in relations.with_filter(osmium.filter.KeyFilter(*tags.RESTRICTION_KEYS)):
        kind = tags.restriction_kind(dict(relation.tags))
        if kind is None or relation.deleted:
            continue
        from_ways, via_nodes, via_ways, to_ways = (
            tuple(member.ref for member in relation.members if (member.role, member.type) == wanted)
            for wanted in (("from", "w"), ("via", "n"), ("via", "w"), ("to", "w"))
        )
        is_only = kind.startswith("only_")
        restrictions += (
            Restriction(from_way, via, to_way, is_only, kind.endswith("u_turn"), via_ways)
            for from_way, via, to_way in product(
                from_ways, [NO_ID] if via_ways else via_nodes, to_ways
            )
        )
    return restrictions


def _read_barriers(path: Path) -> dict[int, bool]:
    nodes: Any = osmium.FileProcessor(path, osmium.osm.NODE)
    return barriers_by_place(
        (node.lon, node.lat, dict(node.tags))
        for node in nodes.with_filter(osmium.filter.KeyFilter("barrier"))
        if node.location.valid() and not node.deleted
    )


def barriers_by_place(nodes: Iterable[tuple[float, float, tags.Tags]]) -> dict[int, bool]:
    """Judge nodes, each a longitude, a latitude and tags, for `RoadMap.barriers`."""
    return {
        int(place_ids(np.array([lon]), np.array([lat]))[0]): is_shut
        for lon, lat, node_tags in nodes
        if (is_shut := tags.barrier_is_shut(node_tags)) is not None
    }
