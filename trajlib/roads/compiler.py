"""Turns a reader's street lines into a network: directed edges, twins, turns and the index."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trajlib.core import geo, ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.cache import digest
from trajlib.core.columns import NO_ID
from trajlib.core.errors import DataError
from trajlib.core.vertices import NO_EDGE, Vertices
from trajlib.roads.classes import KMH_PER_MPS, ROAD_CLASSES, UNKNOWN_CLASS
from trajlib.roads.extending import with_wrong_ways
from trajlib.roads.grid import build_grid
from trajlib.roads.lines import ALIASES, ATTRIBUTE_DEFAULTS, Lines, RoadMap, place_ids, stable_ids
from trajlib.roads.network import NO_BARRIERS, Barriers, Edges, Network
from trajlib.roads.restrictions import ban_turns
from trajlib.roads.summary import summarise
from trajlib.roads.turns import list_turns

MAX_LINES = 5_000_000
MAX_RADIUS_KM = 1_500
ID_COLUMNS = ("edge_id", "u", "v", "osm_way_id", "source_edge_id")


def compile_network(road_map: RoadMap) -> Network:
    """Compile street lines, keeping every one: parallel, looped or leading off the map."""
    lines = road_map.lines
    if not 0 < len(lines.table) <= MAX_LINES:
        raise DataError(
            f"The map has {len(lines.table):,} drivable roads; from 1 to {MAX_LINES:,} are needed."
        )
    origin = find_origin(lines)
    lines = _direct(lines)
    lines.table["edge_id"] = _edge_ids(lines)
    lines = lines.take(_storage_order(lines, origin))
    table = lines.table

    vertices = lines.measure(origin)
    codes, labels = pd.factorize(pd.concat([table["name"], table["highway"]]), sort=True)
    limit_mps = table["limit_kmh"].to_numpy(float) / KMH_PER_MPS
    usual_kmh = {name: road.speed_kmh for name, road in ROAD_CLASSES.items()}
    usual_mps = table["highway"].map(usual_kmh).to_numpy(float) / KMH_PER_MPS
    edges = Edges(
        **{name: table[name].to_numpy(np.int64) for name in ID_COLUMNS},
        name=codes[: len(table)].astype(np.int32),
        highway=codes[len(table) :].astype(np.int32),
        length_m=vertices.along_m[vertices.offsets[1:] - 1].astype(np.float64),
        speed_limit_mps=limit_mps,
        speed_mps=_cruising_speed_mps(usual_mps, limit_mps),
        restricted=table["restricted"].to_numpy(bool),
        twin=_find_twins(lines),
    )
    turns, banned_paths = ban_turns(
        edges, list_turns(edges, vertices), table, road_map.restrictions
    )
    barriers = _place_barriers(vertices, road_map.barriers)
    encoded = [label.encode() for label in labels]
    content = [*edges[:7], limit_mps, edges.restricted, lines.lon, lines.lat, turns.banned]
    content += [banned_paths.edge, *barriers]
    network = Network(
        network_id=digest([*(array.tobytes() for array in content), *encoded]),
        origin=origin,
        label_offsets=ragged.offsets_of(np.array([len(label) for label in encoded])),
        label_bytes=np.frombuffer(b"".join(encoded), np.uint8),
        edges=edges,
        vertices=vertices,
        turns=turns,
        grid=build_grid(edges, vertices),
        banned_paths=banned_paths,
        barriers=barriers,
        tunnels=np.flatnonzero(table["is_tunnel"]),
    )
    return with_wrong_ways(dataclasses.replace(network, summary=summarise(road_map, network)))


def find_origin(lines: Lines) -> Floats:
    """Give the longitude and latitude of the middle of a map, which must be on the globe."""
    if not (np.abs(lines.lon) <= 180).all() or not (np.abs(lines.lat) < 90).all():
        raise DataError("The roads' coordinates do not fit their CRS. Is it declared wrongly?")
    # The mean direction is right on the date line too, where the mean longitude is not.
    mean_lon = np.angle(np.exp(1j * np.radians(lines.lon)).mean(), deg=True)
    origin = np.round([mean_lon, lines.lat.mean()], 2)
    if np.hypot(*geo.project(origin, lines.lon, lines.lat)).max() > MAX_RADIUS_KM * 1000:
        raise DataError(f"Some roads lie over {MAX_RADIUS_KM:,} km from the middle of the map.")
    return origin


def _direct(lines: Lines) -> Lines:
    """Make one line per direction of travel."""
    absent = {name: value for name, value in ATTRIBUTE_DEFAULTS.items() if name not in lines.table}
    table = lines.table.assign(**absent)
    table = table.assign(
        **{name: table[like] for name, like in ALIASES.items() if name not in table}
    )
    # Some files list both directions of a street and still call each two-way.
    ahead = table["forward"].to_numpy(bool)
    twin = _find_twins(lines)
    listed_back = (twin != NO_EDGE) & ahead & ahead[twin]
    forward = np.flatnonzero(ahead)
    backward = np.flatnonzero(table["backward"] & ~listed_back)

    rows = np.r_[forward, backward]
    is_reversed = np.arange(len(rows)) >= len(forward)
    lines = dataclasses.replace(lines, table=table).take(rows).reverse(is_reversed)
    table = lines.table

    def by_direction(as_drawn: str, if_reversed: str) -> Any:
        return np.where(is_reversed, table[if_reversed], table[as_drawn])

    table = table.assign(
        u=by_direction("u", "v"),
        v=by_direction("v", "u"),
        id_u=by_direction("id_u", "id_v"),
        id_v=by_direction("id_v", "id_u"),
        limit_kmh=by_direction("forward_limit_kmh", "backward_limit_kmh"),
        restricted=by_direction("forward_restricted", "backward_restricted"),
        is_reversed=is_reversed,
    )
    return dataclasses.replace(lines, table=table)


def _shape_ids(lines: Lines, u: Ints, v: Ints) -> tuple[Ints, Ints]:
    """Name each line by its ends and vertices, as drawn and as if reversed."""
    place = place_ids(lines.lon, lines.lat)
    starts = lines.offsets[:-1]
    position = np.arange(len(place)) - np.repeat(starts, np.diff(lines.offsets))
    drawn = np.bitwise_xor.reduceat(stable_ids(place, position), starts)
    mirrored = np.bitwise_xor.reduceat(
        stable_ids(place[ragged.mirrored(lines.offsets)], position), starts
    )
    return stable_ids(drawn, u, v), stable_ids(mirrored, v, u)


def _occurrence(values: Ints) -> Ints:
    """Count how often each value has come before."""
    return np.asarray(pd.Series(values).groupby(values).cumcount())


def _find_twins(lines: Lines) -> Ints:
    drawn, mirrored = _shape_ids(lines, lines.table["u"], lines.table["v"])
    repeat = _occurrence(drawn)
    twin = pd.Index(stable_ids(drawn, repeat)).get_indexer(stable_ids(mirrored, repeat))
    return np.where(twin == np.arange(len(twin)), NO_EDGE, twin).astype(np.int32)


def _edge_ids(lines: Lines) -> Ints:
    """Keep a file's own ids; make the others from what stays the same as long as the road does."""
    table = lines.table
    u, v = table["id_u"], table["id_v"]
    shape, _ = _shape_ids(lines, u, v)
    source = np.where(table["keeps_source_id"], table["source_edge_id"], NO_ID)
    way = table["id_way"].to_numpy()
    is_files_own = (source != NO_ID) & ~(table["is_reversed"] & table["forward"]).to_numpy()
    ids = np.select(
        [is_files_own, source != NO_ID, way != NO_ID],
        [source, stable_ids(source), stable_ids(way, u, v)],
        shape,
    )
    # A way can join the same two nodes twice, as a loop does in its two directions.
    for salt in (table["is_reversed"].to_numpy(), shape, None):
        is_repeat = pd.Series(ids).duplicated(keep=False).to_numpy() & ~is_files_own
        ids = np.where(is_repeat, stable_ids(ids, _occurrence(ids) if salt is None else salt), ids)
    return ids


def _storage_order(lines: Lines, origin: Floats) -> Ints:
    """Order edges along a Z curve through their starts, whatever order the source had."""
    starts = lines.offsets[:-1]
    x, y = geo.project(origin, lines.lon[starts], lines.lat[starts])
    column, row = ((axis - axis.min()).astype(np.int64) // 16 for axis in (x, y))
    curve = np.zeros(len(starts), np.int64)
    for bit in range(20):
        curve |= (column >> bit & 1) << 2 * bit | (row >> bit & 1) << 2 * bit + 1
    return np.lexsort((lines.table["edge_id"], curve))


def _cruising_speed_mps(usual_mps: Floats, limit_mps: Floats) -> Floats:
    """Go halfway from the class's speed to what the limit suggests, and never past the limit."""
    suggested_mps = 0.75 * limit_mps
    blended_mps = (usual_mps + suggested_mps) / 2
    speed_mps = np.where(np.isnan(usual_mps), suggested_mps, np.fmin(blended_mps, limit_mps))
    speed_mps = np.where(np.isnan(limit_mps), usual_mps, speed_mps)
    return np.nan_to_num(speed_mps, nan=UNKNOWN_CLASS.speed_kmh / KMH_PER_MPS)


def _place_barriers(vertices: Vertices, is_shut_at: Mapping[int, bool]) -> Barriers:
    """Find each edge's first barrier, a shut one before a gate. One at a node is on the way in."""
    if not is_shut_at:
        return NO_BARRIERS
    found = pd.Index(is_shut_at).get_indexer(place_ids(vertices.lon, vertices.lat))
    found[vertices.offsets[:-1]] = -1
    vertex = np.flatnonzero(found >= 0)
    is_shut = np.array(list(is_shut_at.values()))[found[vertex]]
    order = np.argsort(~is_shut, kind="stable")
    edge, first = np.unique(ragged.row_of_each(vertices.offsets)[vertex[order]], return_index=True)
    return Barriers(
        edge, vertices.along_m[vertex[order[first]]].astype(float), is_shut[order[first]]
    )
