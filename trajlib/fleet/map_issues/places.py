"""Gathers a date's sightings into the columns of `map_issues`."""

import struct
from typing import Any

import numpy as np
import pyarrow as pa

from trajlib.core import geo
from trajlib.core.arrays import Floats, Records
from trajlib.core.columns import NO_ID
from trajlib.core.vertices import NO_EDGE
from trajlib.fleet.map_issues import sightings as kinds
from trajlib.fleet.map_issues.broken_rules import banned_turns, wrong_ways
from trajlib.fleet.map_issues.issue import NO_VEHICLE, Issue
from trajlib.fleet.map_issues.missing_links import missing_links
from trajlib.fleet.map_issues.missing_roads import missing_roads
from trajlib.recovery.geometry import LINE_STRING, LITTLE_ENDIAN
from trajlib.roads.network import Network

SAME_PLACE_M = 40.0


def issue_columns(network: Network, sightings: Records) -> dict[str, Any]:
    """Give a row for each place, with the busiest first. The sightings may be in any order."""
    sightings = kinds.added_up(sightings)

    def of(kind: int) -> Records:
        rows = sightings[sightings["kind"] == kind]
        return rows[np.argsort(rows["key"], kind="stable")]

    traffic = of(kinds.FIXES_IN_CELL)
    issues = [
        *missing_roads(of(kinds.STRAY), traffic),
        *wrong_ways(network, of(kinds.WRONG_WAY), of(kinds.FIXES_ON_EDGE)),
    ]
    for link in missing_links(network, of(kinds.BREAK), traffic):
        _add_link(issues, link)
    issues += banned_turns(network, of(kinds.BANNED_TURN), of(kinds.TURNS_FROM_EDGE))
    issues.sort(key=lambda issue: -len(np.unique(issue.sightings["trip"])))
    edge = np.array([issue.edge for issue in issues], np.int64)
    vehicles = [len(np.setdiff1d(issue.sightings["vehicle"], NO_VEHICLE)) for issue in issues]
    names = [network.label(network.edges.name[e]) if e != NO_EDGE else "" for e in edge]
    middles = np.array([_middle(issue.line) for issue in issues]).reshape(-1, 3)
    return {
        "kind": pa.array([issue.kind for issue in issues], pa.string()),
        "edge_id": np.where(edge == NO_EDGE, NO_ID, network.edges.edge_id[edge]),
        "osm_way_id": np.where(edge == NO_EDGE, NO_ID, network.edges.osm_way_id[edge]),
        "name": pa.array([name or None for name in names], pa.string()),
        "trips": np.array([len(np.unique(issue.sightings["trip"])) for issue in issues], np.int64),
        "vehicles": pa.array([count or None for count in vehicles], pa.int64()),
        "lon": middles[:, 0].round(6),
        "lat": middles[:, 1].round(6),
        "length_m": middles[:, 2].round(),
        "geometry": pa.array([_wkb(issue.line) for issue in issues], pa.binary()),
    }


def _add_link(issues: list[Issue], link: Issue) -> None:
    """Count a link's breaks with a place that lies along it, whose shape is the better known."""
    lon, lat, length_m = _middle(link.line)
    for number, issue in enumerate(issues):
        middle = (np.full(len(issue.line), axis) for axis in (lon, lat))
        apart_m = geo.distances_m(*middle, *issue.line.T.copy()).min()
        if apart_m <= max(length_m / 2, SAME_PLACE_M):
            issues[number] = issue._replace(sightings=np.r_[issue.sightings, link.sightings])
            return
    issues.append(link)


def _middle(line: Floats) -> tuple[float, float, float]:
    """Give the longitude and latitude halfway along a line, and its length."""
    along_m = np.r_[0, np.cumsum(geo.distances_m(*line[:-1].T.copy(), *line[1:].T.copy()))]
    lon, lat = (float(np.interp(along_m[-1] / 2, along_m, axis)) for axis in line.T)
    return lon, lat, along_m[-1]


def _wkb(line: Floats) -> bytes:
    return struct.pack("<BII", LITTLE_ENDIAN, LINE_STRING, len(line)) + line.astype("<f8").tobytes()
