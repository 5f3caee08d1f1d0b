"""Spoils Porto's map, and counts how many of the faults `map_issues` finds in a day's trips.

Twenty busy one-way streets are deleted and twenty reversed. The true map has issues of its own, so
streets near those are left alone, and a place that the true map also gives is not counted.
"""

import json
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import osmium
import pandas as pd
from scenarios import arguments, history_fixes

import trajlib

METRES = "EPSG:3763"
STREETS_EACH = 20
BUSY_SHARE = 0.01  # Of the day's trips.
SHORTEST_STREET_M = 100
APART_M = 150
FOUND_WITHIN_M = 30


def one_day(fixes: pd.DataFrame) -> pd.DataFrame:
    """Move each trip to one date, at its own time of day."""
    start = fixes.groupby("trip_id")["time"].transform("min")
    return fixes.assign(time=fixes["time"] - (start.dt.floor("D") - start.min().floor("D")))


def issues_on(fixes: pd.DataFrame, extract: Path, model: str) -> gpd.GeoDataFrame:
    """Give the day's `map_issues` in metres."""
    result = trajlib.recover(fixes, trajlib.read_roads(extract), model=model)
    return result.to_geopandas("map_issues").to_crs(METRES)


def pick_streets(
    dense: pd.DataFrame, extract: Path, known: gpd.GeoSeries, seed: int, with_motorways: bool
) -> gpd.GeoDataFrame:
    """Draw busy one-way ways that lie apart from each other and from the `known` issues."""
    roads = trajlib.read_roads(extract)
    edges = trajlib.edges_frame(roads).to_crs(METRES)
    trips = trajlib.match(dense, roads).traversals.groupby("edge_id")["trip_id"].nunique()
    is_one_way = edges["osm_way_id"].isin(edges["osm_way_id"][edges["wrong_way"]])
    is_street = with_motorways | ~edges["highway"].str.startswith("motorway")
    lawful = edges[is_one_way & is_street & ~edges["wrong_way"]]
    lawful = lawful.assign(trips=lawful["edge_id"].map(trips).fillna(0))
    ways = lawful.dissolve("osm_way_id", {"trips": "median"})
    is_busy = ways["trips"] >= BUSY_SHARE * dense["trip_id"].nunique()
    ways = ways[is_busy & (ways.length >= SHORTEST_STREET_M)].sample(frac=1, random_state=seed)
    taken: list[int] = []
    for way, line in ways.geometry.items():
        is_apart = not (ways.geometry[taken].distance(line) < APART_M).any()
        if is_apart and not (known.distance(line) < 2 * FOUND_WITHIN_M).any():
            taken.append(way)
    kinds = np.repeat(["missing_road", "wrong_way"], STREETS_EACH)
    return ways.loc[taken[: len(kinds)]].assign(kind=kinds)


def spoil(extract: Path, streets: gpd.GeoDataFrame, spoilt: Path) -> None:
    """Write the map with the streets deleted or reversed."""
    with osmium.SimpleWriter(spoilt, overwrite=True) as writer:
        for item in osmium.FileProcessor(extract):
            if not (item.is_way() and item.id in streets.index):
                writer.add(item)
            elif streets["kind"][item.id] == "wrong_way":
                writer.add_way(item.replace(nodes=[node.ref for node in item.nodes][::-1]))


def score(
    streets: gpd.GeoDataFrame, issues: gpd.GeoDataFrame, known: gpd.GeoSeries
) -> dict[str, float]:
    """Give the share of faults with an issue beside them, and of new issues beside a fault."""
    is_near = np.array([issues.distance(line) <= FOUND_WITHIN_M for line in streets.geometry])
    is_alike = is_near & (streets["kind"].to_numpy()[:, None] == issues["kind"].to_numpy())
    is_new = np.array([known.distance(line).min() > FOUND_WITHIN_M for line in issues.geometry])
    is_counted = is_new | is_near.any(0)
    figures = {
        "recall": is_near.any(1).mean(),
        "recall_deleted": is_near.any(1)[:STREETS_EACH].mean(),
        "recall_with_kind": is_alike.any(1).mean(),
        "precision": is_near.any(0)[is_counted].mean(),
        "precision_with_kind": is_alike.any(0)[is_counted].mean(),
    }
    counts = {"new_issues": int(is_counted.sum()), "true_maps_issues": len(known)}
    return {name: round(float(share), 3) for name, share in figures.items()} | counts


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--month", default="2014-02", help="of the history")
    parser.add_argument("--trips", type=int, default=5000, help="about a day of Porto's")
    parser.add_argument("--one-in", type=int, default=4, help="of the fixes 15 s apart")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--model", default="hmm", help="or a stored version's path")
    parser.add_argument("--with-motorways", action="store_true", help="spoil those too")
    options = parser.parse_args()
    true_map = options.out / "porto/roads.osm.pbf"
    day = one_day(history_fixes(options.out, options.month, options.trips))
    feed = day[day.groupby("trip_id").cumcount() % options.one_in == 0]
    before = issues_on(feed, true_map, options.model).geometry
    for number in options.seeds:
        faults = pick_streets(day, true_map, before, number, options.with_motorways)
        with tempfile.TemporaryDirectory() as folder:
            spoil(true_map, faults, Path(folder, "spoilt.osm.pbf"))
            after = issues_on(feed, Path(folder, "spoilt.osm.pbf"), options.model)
        print(json.dumps(score(faults, after, before)), flush=True)
