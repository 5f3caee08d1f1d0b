"""Fixes per CPU second, set-up time and memory of the matcher and of fastmm, on the same edges.

Each side runs in a process of its own, on projected or plain arrays, and builds its routes.
trajlib fills its route cache as it goes, so three rates are given: on the first pass with an
empty cache; on unseen trips after a day's worth of others; and on a repeated pass.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scenarios import arguments, history_fixes
lazy from fastmm_peer import METRIC_CRS, read_edges
lazy from matcher_side import Prepare, measure

import trajlib
from trajlib.config.kernel_settings import Tuning
from trajlib.core import ragged
from trajlib.core.trips import Trips
from trajlib.matching.matcher import Matcher


def set_up_trajlib(extract: Path) -> Prepare:
    """Compile fastmm's edges, and return a way to prepare a timed match."""
    u, v, lines = zip(*read_edges(extract), strict=True)
    columns = {"edge_id": np.arange(len(u)), "u": u, "v": v, "oneway": True}
    edges = gpd.GeoDataFrame(columns, geometry=list(map(shapely.LineString, lines)), crs=METRIC_CRS)
    matcher = Matcher(trajlib.read_roads(edges))

    def prepare(fixes: pd.DataFrame) -> Callable[[], object]:
        offsets = ragged.offsets_of(np.bincount(pd.factorize(fixes["trip_id"])[0]))
        arrays = (fixes["time"].dt.as_unit("us").astype("int64"), fixes["lon"], fixes["lat"])
        trips = Trips(offsets, *map(np.array, arrays))
        return lambda: matcher.match(trips, Tuning())

    return prepare


def compare(bench: Path, out: Path, one_in: int, scratch: Path) -> dict[str, dict[str, float]]:
    """Time both sides on every so many fixes."""
    feeds = (pd.read_parquet(out / "porto/truth.parquet"), history_fixes(out, "2014-04", 8000))
    files = [str(out / "porto/roads.osm.pbf")]
    for number, fixes in enumerate(feeds):
        files.append(f"{scratch}/{number}.parquet")
        fixes[fixes.groupby("trip_id").cumcount() % one_in == 0].to_parquet(files[-1])
    with multiprocessing.get_context("spawn").Pool(1) as apart:
        ours = apart.apply(measure, (set_up_trajlib, *files))
    peer = [bench / "peer-python", Path(__file__).with_name("matcher_side.py"), *files]
    printed = subprocess.check_output(peer, env=os.environ | {"PYTHONPATH": str(bench)})
    theirs = json.loads(printed.splitlines()[-1])
    ratios = {key: round(ours[key] / theirs[key], 1) for key in ("cold", "unseen", "repeated")}
    return {"trajlib": ours, "fastmm": theirs, "ratio": ratios}


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    sys.path.insert(0, str(options.bench))
    with tempfile.TemporaryDirectory() as folder:
        results = {
            f"{15 * one_in}s": compare(options.bench, options.out, one_in, Path(folder))
            for one_in in (1, 4)
        }
    print(json.dumps(results))
