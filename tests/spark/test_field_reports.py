"""The faults reported against other tools that need the job. See tests/matching for the rest.

Number 15, a trip over midnight, is promise 2. Number 25, executors in other processes, is in
trials/test_cluster.py.
"""

import pandas as pd
import pytest

from tests.spark.job import drive
from trajlib.core import datums
from trajlib.simulate.receiver import observe


@pytest.fixture
def fixes(truth):
    return observe(truth, every_s=30)


@pytest.mark.parametrize(("per_s", "declared"), [(1000, "epoch_s"), (1, "epoch_ms")])
def test_13_the_wrong_time_unit_is_named(job, day, fixes, capsys, per_s, declared):
    job.write(fixes.assign(time=fixes.time.astype("int64") // 10**6 * per_s))
    assert job.run(day, f"feed.time_format={declared}") == 1
    assert "time_format" in capsys.readouterr().err


def test_14_both_runs_of_the_repeated_hour_belong_to_the_long_day(job):
    job.write(
        drive("2025-10-25 23:30", [(0, 100 * i) for i in range(53)], 1800).assign(trip_id=range(53))
    )
    assert job.run("2025-10-26", "roads=") == 0
    assert len(job.read("trips")) == 50


def test_18_swapped_coordinates_stop_the_run(job, day, fixes, capsys):
    job.write(fixes.rename(columns={"lon": "lat", "lat": "lon"}))
    assert job.run(day) == 1
    assert "swapped" in capsys.readouterr().err
    assert not (job.folder / "warehouse/points").exists()


def test_26_a_shifted_feed_fails_until_its_datum_is_set(job, day, fixes, edges, capsys):
    in_xian = edges[["edge_id", "u", "v", "highway"]].set_geometry(edges.translate(139, -6))
    in_xian.assign(oneway=True).to_parquet(job.folder / "roads.parquet")
    lon, lat = datums.wgs84_to_gcj02(fixes.lon + 139, fixes.lat - 6)
    job.write(fixes.assign(lon=lon, lat=lat))
    assert job.run(day, "roads.path=roads.parquet") == 1
    assert "GCJ-02" in capsys.readouterr().err
    assert job.run(day, "roads.path=roads.parquet", "feed.datum=gcj02") == 0
    assert job.read("runs").query("status == 'succeeded'").median_snap_m.item() < 6


def test_a_map_whose_directions_the_trips_contradict_is_named(job, day, truth, edges):
    backwards = edges[["edge_id", "highway"]].set_geometry(edges.reverse()).assign(oneway=True)
    backwards[edges.u < edges.v].to_parquet(job.folder / "roads.parquet")
    job.write(
        pd.concat(observe(truth, every_s=n).assign(vehicle_id=str(n)) for n in (10, 15, 20, 25))
    )
    assert job.run(day) == job.run(day, "roads.path=roads.parquet", "--force") == 0
    right, wrong = job.read("runs").sort_values("started_at").warning.fillna("")
    assert (right, "The trips contradict the map" in wrong) == ("", True)
