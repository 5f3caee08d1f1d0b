"""Draws recovered trips of a scenario that has been run over the roads, to be looked at."""

from pathlib import Path

import geopandas as gpd
import matplotlib.pyplot as plt
import pandas as pd
import shapely
from scenarios import arguments, read_table

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("scenario")
    parser.add_argument("picture", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    trips, points, edges = (
        read_table(options.out, options.scenario, t) for t in ("trips", "points", "edges")
    )
    roads = gpd.GeoSeries.from_wkb(edges["geometry"])
    truth = pd.read_parquet(options.out / "porto/truth.parquet").astype({"trip_id": str})
    figure, panels = plt.subplots(3, 4, figsize=(20, 15), layout="constrained")
    for panel, trip in zip(
        panels.flat, trips.sample(12, random_state=options.seed).itertuples(), strict=True
    ):
        route = shapely.from_wkb(trip.geometry)
        middle, reach = route.envelope.centroid, max(route.envelope.length / 5, 0.004)
        west, south, east, north = middle.buffer(reach).bounds
        roads.cx[west:east, south:north].plot(ax=panel, color="0.8", linewidth=0.6)
        own, hidden = (rows[rows["trip_id"] == trip.trip_id] for rows in (points, truth))
        panel.plot(*route.xy, color="tab:blue")
        panel.plot(hidden["lon"], hidden["lat"], ".", color="tab:green", markersize=5)
        off_map = own[own["edge_id"].isna()]
        panel.plot(off_map["lon"], off_map["lat"], "x", color="tab:orange", markersize=4)
        panel.plot(own["raw_lon"], own["raw_lat"], "o", color="tab:red", markersize=4)
        panel.set(xlim=(west, east), ylim=(south, north), xticks=[], yticks=[], title=trip.status)
    figure.suptitle("red: fixes; blue: route; orange: off the map; green: hidden fixes")
    figure.savefig(options.picture, dpi=80)
