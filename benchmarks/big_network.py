"""Compiles, loads and matches on a generated city of a million edges, beside Porto."""

import json
import multiprocessing
import resource
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scenarios import arguments, history_fixes

import trajlib
from trajlib.simulate import city
from trajlib.simulate.fleet import Traffic
from trajlib.simulate.receiver import observe

BLOCKS, TRIPS, TRIP_EDGES = 566, 4000, 45


def write_trips(roads_file: Path, target: Path) -> None:
    """Drive trips of a few kilometres all over the map, so that few share a street."""
    roads, rng = trajlib.read_roads(roads_file), np.random.default_rng(0)
    traffic, turns, trips = Traffic(roads), roads.turns, []
    while len(trips) < TRIPS:
        route = [int(rng.integers(len(roads)))]
        while len(route) < TRIP_EDGES and turns.offsets[route[-1] + 1] > turns.offsets[route[-1]]:
            choices = slice(*turns.offsets[route[-1] : route[-1] + 2])
            bend = np.abs(turns.angle_deg[choices]) * rng.exponential(
                size=choices.stop - choices.start
            )
            route.append(
                int(
                    turns.onto[choices][
                        np.argmin(bend + 99 * (np.abs(turns.angle_deg[choices]) > 150))
                    ]
                )
            )
        if len(route) == TRIP_EDGES:
            track = pd.DataFrame(traffic.drive(rng, np.array(route), 1.0))
            trips.append(
                track.assign(
                    trip_id=len(trips),
                    vehicle_id=0,
                    time=pd.to_datetime(track.index + 10**9, unit="s", utc=True),
                )
            )
    observe(pd.concat(trips, ignore_index=True), every_s=15).to_parquet(target)


def measure(roads_file: Path, fixes_file: Path | None) -> dict[str, Any]:
    """Read the roads, and match the fixes twice, in a process of its own."""
    start = time.perf_counter()
    roads = trajlib.read_roads(roads_file)
    figures = {"edges": len(roads), "read_s": round(time.perf_counter() - start, 1)}
    if fixes_file:
        fixes = pd.read_parquet(fixes_file)
        trajlib.match(fixes[:50], roads)
        for name in ("first_pass_per_s", "second_pass_per_s"):
            start = time.process_time()
            figures[name] = round(
                len(trajlib.match(fixes, roads).points) / (time.process_time() - start)
            )
    return figures | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}


if __name__ == "__main__":
    out = arguments(__doc__).parse_args().out
    big, trips, porto_trips = (
        out / name for name in ("big.osm.pbf", "big.parquet", "porto.parquet")
    )
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as apart:
        if not big.exists():
            apart.apply(city.write_city, (big,), {"blocks": BLOCKS})
        print(
            json.dumps({"compiling, unless cached": apart.apply(measure, (big, None))}), flush=True
        )
        if not trips.exists():
            apart.apply(write_trips, (big, trips))
        history_fixes(out, "2014-03", TRIPS).to_parquet(porto_trips)
        print(json.dumps({"big": apart.apply(measure, (big, trips))}))
        print(
            json.dumps({"porto": apart.apply(measure, (out / "porto/roads.osm.pbf", porto_trips))})
        )
