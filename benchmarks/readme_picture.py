"""Draws the README's picture: one of the demo's trips, as it came and as it was recovered."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import trajlib
from trajlib.report.charts import BLUE, ORANGE
from trajlib.simulate.city import CENTRE

LOCAL = f"+proj=aeqd +lon_0={CENTRE[0]} +lat_0={CENTRE[1]}"

if __name__ == "__main__":
    demo, picture = map(Path, sys.argv[1:])
    trips, points, edges = (
        trajlib.to_geopandas(trajlib.read_table(demo / "city.yaml", table)).to_crs(LOCAL)
        for table in ("trips", "points", "edges")
    )
    truth = trajlib.to_geopandas(pd.read_parquet(demo / "truth.parquet")).to_crs(LOCAL)
    west, south, east, north = trips.bounds.to_numpy().T
    fits = (
        (east - west > 1.6 * (north - south)) & (north - south > 700) & trips["fixes"].between(6, 8)
    )
    trip = trips[fits].nlargest(1, "length_vs_raw")
    own, truth = (rows.merge(trip[["trip_id"]]).sort_values("time") for rows in (points, truth))
    seen, inferred = own[own["observed"]], own[~own["observed"]]
    west, south, east, north = trip.buffer(200).total_bounds
    figure, (before, after) = plt.subplots(1, 2, figsize=(11, 3.4), layout="constrained")
    for panel, title in ((before, "In: a fix every 90 s"), (after, "Out: a point every 15 s")):
        edges.plot(ax=panel, color="0.85", linewidth=0.8)
        seen.plot(ax=panel, color="black", markersize=28, zorder=5, label="seen")
        panel.set(xlim=(west, east), ylim=(south, north), xticks=[], yticks=[], title=title)
    before.plot(seen.geometry.x, seen.geometry.y, ":", color="black", linewidth=1)
    inferred.buffer(inferred["radius90_m"]).plot(ax=after, color=ORANGE, alpha=0.15, zorder=2)
    trip.plot(ax=after, color=BLUE, zorder=3)
    inferred.plot(
        ax=after, color=ORANGE, markersize=14, zorder=4, label="inferred, with its radius"
    )
    after.plot(
        truth.geometry.x, truth.geometry.y, "+", color="0.3", markersize=4, zorder=4, label="truth"
    )
    after.legend(fontsize=8)
    plt.setp((before, after), xlabel="", ylabel="")
    figure.savefig(picture, dpi=100)
