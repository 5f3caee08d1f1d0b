"""Positions in one cell, `occupied` values and typed timestamps, through the Python API."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely

import trajlib
from trajlib.core.trips import NO_TIME
from trajlib.feeds.times import read_instants

POINT = shapely.Point(-8.61, 41.15)
READABLE_POINTS = [
    *("-8.61,41.15", " (-8.61, 41.15) ", "[-8.61,41.15]", "-8.61 41.15", "-8.61,41.15,102"),
    *("-8,61;41,15", "-8,61, 41,15", "\N{MINUS SIGN}8.61|41.15", "point(-8.61 41.15)"),
    *("POINT Z (-8.61 41.15 3)", "SRID=4326;POINT(-8.61 41.15)", POINT, POINT.wkb, POINT.wkb_hex),
    *('{"lat": 41.15, "lng": -8.61}', shapely.to_geojson(POINT), (-8.61, 41.15)),
]
UNREADABLE_POINTS = ["", None, "POINT EMPTY", "-8.61", "-8,61,41,15", "LINESTRING (1 2, 3 4)"]


def build_trip(row_count, **columns):
    time = pd.date_range("2024-07-02 08:00", periods=row_count, freq="30s", tz="UTC")
    return pd.DataFrame({"trip_id": "t", "time": time, **columns})


def test_a_position_in_one_cell_is_read_or_rejected():
    cells = [*READABLE_POINTS, *UNREADABLE_POINTS]
    result = trajlib.recover(build_trip(len(cells), point=cells), step_s=None)
    positions = result.points[["raw_lon", "raw_lat"]].to_numpy().tolist()
    assert positions == [[-8.61, 41.15]] * len(READABLE_POINTS)
    assert result.rejects.reason.tolist() == ["unreadable_position"] * len(UNREADABLE_POINTS)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"point": "41.15,-8.61"}, {"point_order": "lat_lon"}),
        ({"point": gpd.GeoSeries([POINT] * 2, crs=4326).to_crs(3857)}, {}),
        ({"point": [1, 2], "lon": -8.61, "lat": 41.15}, {}),
    ],
    ids=["latitude first", "projected", "a counter called point"],
)
def test_the_order_and_crs_of_points(columns, options):
    points = trajlib.recover(build_trip(2, **columns), step_s=None, **options).points
    np.testing.assert_allclose(points[["raw_lon", "raw_lat"]], [[-8.61, 41.15]] * 2)


def recover_states(values, **options):
    """Return the `occupied` of one two-fix trip for each value."""
    trips = [
        build_trip(2, lon=[-8.61, -8.612], lat=41.15).assign(trip_id=f"{index:02}", occupied=value)
        for index, value in enumerate(values)
    ]
    states = trajlib.recover(pd.concat(trips), **options).trips.sort_values("trip_id").occupied
    return [None if pd.isna(state) else bool(state) for state in states]


def test_occupied_words_are_read_and_other_values_are_unknown(caplog):
    values = ["Hired", " VACANT", "FOR_HIRE", "重车", "1.0", "Busy", "2", None]
    assert recover_states(values) == [True, False, False, True, True, None, None, None]
    assert "4 fixes have an unrecognized `occupied` value, such as '2', 'Busy'" in caplog.text


def test_occupied_values_replace_the_defaults():
    occupied_values = {"occupied": [2, "POB"], "vacant": 1}
    states = recover_states([1.0, "2", "pob", 0, "Hired"], occupied_values=occupied_values)
    assert states == [False, True, True, None, None]
    with pytest.raises(trajlib.ConfigError, match="'1' is listed as both"):
        recover_states([1], occupied_values={"occupied": 1, "vacant": [0, 1.0]})


@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_a_typed_timestamp_out_of_range_is_no_time(unit):
    per_s = {"s": 1, "ms": 10**3, "us": 10**6}[unit]
    year_1, year_9999, valid = (per_s * s for s in (-62_135_596_800, 253_402_300_799, 10**9))
    overflowing = 2**63 - 1 if unit == "us" else 2**64 // (10**6 // per_s) + valid
    timestamps = pa.array([year_1, year_9999, overflowing, None, valid], pa.timestamp(unit, "UTC"))
    assert read_instants(timestamps, "auto", "UTC").time_us.tolist() == [*[NO_TIME] * 4, 10**15]


def test_times_of_day_need_a_date_in_python():
    with pytest.raises(trajlib.ConfigError, match="'08:00:00' have no date"):
        trajlib.recover(build_trip(1, point=POINT).assign(time="08:00:00"), timezone="UTC")
