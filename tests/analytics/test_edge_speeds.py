import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas import GeoDataFrame
from hypothesis import given
from hypothesis import strategies as st

import trajlib
from trajlib.analytics.edge_speeds import table as speeds
from trajlib.simulate import city
from trajlib.simulate.receiver import observe

PASSAGES = st.tuples(
    st.sampled_from([-5, 7, 2**62]),
    st.sampled_from([1_900_000, 1_900_004]),
    st.integers(0, 10_000),
    st.sampled_from([0, 1000, 7001, 90_000]),
    st.booleans(),
)


@given(st.lists(PASSAGES, max_size=40))
def test_the_sums_are_those_of_pandas(passages):
    rows = np.array(passages, speeds.TIMED_TRAVERSAL)
    found = pd.DataFrame(speeds.aggregate_by_edge_and_hour(rows, "UTC"))
    groups = pd.DataFrame(rows).groupby(["edge_id", "quarter"])
    assert len(found) == len(groups)
    for row in found.itertuples():
        own = groups.get_group((row.edge_id, row.hour_start // speeds.QUARTER_US))
        timed = own[own.duration_ms > 0]
        mps = (timed.length_cm / 100) / (timed.duration_ms / 1000)
        expected = [len(own), len(timed), *mps.quantile([0.15, 0.5, 0.85])]
        expected += [timed.length_cm.sum() / 100, timed.duration_ms.sum() / 1000]
        np.testing.assert_allclose(row[4:], [*expected, timed.is_inferred.mean()], atol=1.1e-3)


@pytest.mark.parametrize("zone", ["Asia/Kathmandu", "Europe/Lisbon"])
def test_the_total_time_comes_from_timestamps_whatever_the_map_says(zone):
    """A car at 10 m/s passes from a motorway through a lane, with no fix on it, to a motorway."""
    corners = np.column_stack(city.to_degrees(np.array([0, 1000, 1200, 2200]), np.zeros(4)))
    lines = [shapely.LineString(corners[i : i + 2]) for i in range(3)]
    kinds = {"highway": ["motorway", "living_street", "motorway"], "maxspeed": [120, 10, 120]}
    edges = GeoDataFrame(kinds | {"edge_id": [1, 2, 3], "oneway": True}, geometry=lines, crs=4326)
    east_m = np.array([200, 800, 1400, 2000])
    lon, lat = city.to_degrees(east_m, 0 * east_m)
    time = pd.Timestamp("2025-06-01 08:58", tz=zone) + pd.to_timedelta(east_m / 10, unit="s")
    fixes = pd.DataFrame({"trip_id": 1, "time": time, "lon": lon, "lat": lat})
    found = trajlib.recover(fixes, trajlib.read_roads(edges)).edge_speeds.sort_values("edge_id")
    assert found.duration_s.sum() == pytest.approx(180, abs=0.01)
    assert found.length_m.sum() == pytest.approx(1800, abs=1)
    assert found.inferred_share.tolist() == [0, 1, 0]
    assert found.hour.tolist() == [8, 8, 9]
    assert found.hour_start.dt.tz_convert(zone).dt.strftime("%H:%M").tolist()[1:] == [
        "08:00",
        "09:00",
    ]


@pytest.mark.parametrize("has_readings", [False, True])
def test_a_sparse_fleet_finds_the_slow_one_of_streets_that_look_alike(has_readings):
    """Cars take 10 m/s over 3 km, but 2 m/s on 100 m in the middle, and report once a minute."""
    ends_m = np.array([0, 1200, 1400, 1500, 1700, 3000])
    corners = np.column_stack(city.to_degrees(ends_m, 0 * ends_m))
    lines = [shapely.LineString(corners[i : i + 2]) for i in range(5)]
    edges = GeoDataFrame({"edge_id": range(5), "oneway": True}, geometry=lines, crs=4326)
    cars = 600
    seconds = (np.random.default_rng(0).uniform(0, 60, (cars, 1)) + 60 * np.arange(5)).ravel()
    east_m = np.interp(seconds, [0, 140, 190, 340], [0, 1400, 1500, 3000])
    lon, lat = city.to_degrees(east_m, 0 * east_m)
    time = pd.Timestamp("2025-06-01 08:00Z") + pd.to_timedelta(seconds.round(), unit="s")
    trip_id = np.arange(cars).repeat(5)
    fixes = pd.DataFrame({"trip_id": trip_id, "time": time, "lon": lon, "lat": lat})
    if has_readings:
        fixes["speed_mps"] = np.where(abs(east_m - 1450) < 50, 2.0, 10.0)
    found = trajlib.recover(fixes, trajlib.read_roads(edges)).edge_speeds.set_index("edge_id")
    speed_mps = found.length_m / found.duration_s
    assert speed_mps[2] == pytest.approx(2, abs=0.8)  # The gaps that cross it average 4.
    assert speed_mps[[0, 4]].tolist() == pytest.approx([10, 10], rel=0.1)


def test_every_traversal_is_counted_under_its_date_and_hour(roads, truth):
    fixes = observe(truth, every_s=60)
    later = fixes.assign(time=fixes.time + pd.Timedelta(days=1))
    result = trajlib.recover(pd.concat([fixes, later]), roads, timezone=city.TIMEZONE)
    driven = result.traversals.assign(hour_start=result.traversals.enter_time.dt.floor("h"))
    key = ["date", "edge_id", "hour_start"]
    assert (
        result.edge_speeds.set_index(key).traversals.to_dict()
        == driven.groupby(key).size().to_dict()
    )
    assert trajlib.recover(fixes).edge_speeds.empty
    assert trajlib.recover(fixes[:0], roads).edge_speeds.empty
