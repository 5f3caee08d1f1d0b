import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from trajlib.core import datums, geo

GEOD = Geod(ellps="WGS84")


@given(st.floats(-180, 180), st.floats(-65, 65), st.floats(0, 360), st.floats(1, 40_000))
def test_distances_and_the_projection_agree_with_pyproj(lon, lat, azimuth, metres):
    far_lon, far_lat, _ = GEOD.fwd(lon, lat, azimuth, metres)
    assert geo.distance_m(lon, lat, far_lon, far_lat) == pytest.approx(metres, rel=1e-4)
    x, y = geo.project(np.array([lon, lat]), np.array([far_lon]), np.array([far_lat]))
    assert np.hypot(x, y)[0] == pytest.approx(metres, rel=2e-4)


def test_a_line_crosses_the_date_line_the_short_way():
    assert geo.between(179.9, 10.0, -179.7, 12.0, 0.5) == pytest.approx((-179.9, 11))


def test_the_shifts_at_tiananmen_are_the_well_known_ones():
    lon, lat = np.array([116.404]), np.array([39.915])
    assert np.ravel(datums.wgs84_to_gcj02(lon, lat)) == pytest.approx(
        [116.410244, 39.916404], abs=1e-6
    )
    lon, lat = datums.to_wgs84("gcj02", lon, lat)
    assert np.ravel(datums.wgs84_to_bd09(lon, lat)) == pytest.approx(
        [116.410369, 39.921337], abs=1e-6
    )


@given(st.sampled_from(sorted(datums.SHIFTS)), st.floats(75, 135), st.floats(18, 53))
def test_a_shift_is_undone_to_a_centimetre(datum, lon, lat):
    shifted = datums.SHIFTS[datum](np.array([lon]), np.array([lat]))
    assert np.ravel(datums.to_wgs84(datum, *shifted)) == pytest.approx([lon, lat], abs=1e-7)
