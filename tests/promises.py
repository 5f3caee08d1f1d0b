"""What must hold of any result, whether it came from Python or from the job's tables."""

import numpy as np
import shapely
from pyproj import Geod

from trajlib.roads.top_speeds import compute_top_speeds_mps

KEY = ["date", "trip_id", "vehicle_id"]


def assert_sound(points, traversals, trips, edges):
    """Routes connect, nothing runs backwards, and the three tables agree."""
    points, traversals, trips = (
        rows.fillna({"vehicle_id": ""}) for rows in (points, traversals, trips)
    )
    assert not trips.duplicated(KEY).any()
    assert not points.duplicated([*KEY, "time"]).any()
    assert points[["lon", "lat"]].notna().all(axis=None)
    assert (points.speed_mps.dropna() >= 0).all()
    assert points.radius90_m.dropna().between(0, np.inf, inclusive="neither").all()
    counts = (
        points.groupby(KEY)["observed"].agg(["sum", "size"]).reindex(trips.set_index(KEY).index)
    )
    assert (counts.to_numpy() == trips[["fixes", "points"]].to_numpy()).all()

    edges = edges[["edge_id", "u", "v", "geometry", "length_m"]].rename(
        columns={"length_m": "edge_m"}
    )
    driven = traversals.merge(edges, on="edge_id").sort_values([*KEY, "seq"])
    assert len(driven) == len(traversals)
    assert (driven.seq == driven.groupby(KEY).cumcount()).all()
    assert (driven.enter_time <= driven.exit_time).all()
    assert driven.length_m.between(0, driven.edge_m + 0.01).all()
    before = driven.groupby(KEY)[["piece", "v", "exit_time"]].shift()
    continues = driven.piece == before.piece
    assert (driven.u[continues] == before.v[continues]).all()
    assert (driven.enter_time[continues] == before.exit_time[continues]).all()
    assert not (driven.enter_time < before.exit_time).any()
    assert (driven.piece - before.piece.fillna(-1)).isin([0, 1]).all()

    on_road = points.dropna(subset="edge_id").astype({"edge_id": "int64"}).reset_index(drop=True)
    lines = on_road[["edge_id"]].merge(edges, how="left").geometry.to_numpy()
    assert (shapely.distance(lines, shapely.points(on_road.lon, on_road.lat)) < 1e-7).all()
    visits = on_road.reset_index(names="point").merge(driven, on=[*KEY, "edge_id"])
    visits = visits[visits.time.between(visits.enter_time, visits.exit_time)]
    assert visits.point.nunique() == len(on_road)
    once = visits[~visits.duplicated("point", keep=False)].sort_values([*KEY, "time"])
    assert not (once.groupby([*KEY, "seq"]).edge_fraction.diff() < 0).any()

    geod = Geod(ellps="WGS84")
    drawn_m = [geod.geometry_length(line) for line in shapely.from_wkb(trips.geometry)]
    assert np.allclose(drawn_m, trips.length_m, rtol=0.02, atol=10)


def assert_reachable_speeds(edge_speeds, roads):
    """Invariant 5: no mean or percentile of any row exceeds the top speed of its edge."""
    top_mps = compute_top_speeds_mps(roads)[roads.index_of(edge_speeds.edge_id.to_numpy())]
    speeds_mps = edge_speeds.filter(like="speed_p").assign(
        mean_mps=edge_speeds.length_m / edge_speeds.duration_s
    )
    is_timed = edge_speeds.timed_traversals > 0
    assert (speeds_mps.notna().all(axis=1) == is_timed).all()
    # The percentiles are rounded to a millimetre per second.
    assert (speeds_mps.max(axis=1) <= top_mps + 1e-3)[is_timed].all()
