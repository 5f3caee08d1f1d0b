import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trajlib
from trajlib.core import geo
from trajlib.fleet.holdout import HIDDEN
from trajlib.fleet.radius_scales import RadiusScales, holdout_figures
from trajlib.simulate import city
from trajlib.simulate.fleet import Traffic, drive_day
from trajlib.simulate.receiver import observe


def hidden_fixes(count, scale, power, seed):
    rng = np.random.default_rng(seed)
    hidden = np.zeros(count, HIDDEN)
    hidden["seed"] = rng.integers(1 << 30, size=count)
    hidden["gap_s"] = rng.choice([30, 60, 120, 240], count)
    hidden["share"] = 0.5
    hidden["radius_m"] = hidden["linear_m"] = 100
    hidden["error_m"] = scale * (hidden["gap_s"] / 60) ** power * rng.rayleigh(50, count)
    hidden["hmm_m"] = np.nan
    hidden["noise_radius_m"] = 15
    return hidden


@settings(max_examples=15)
@given(st.floats(0.2, 5), st.floats(-0.4, 0.4), st.integers(0, 1000))
def test_scaled_radii_hold_in_each_band_of_other_fixes(scale, power, seed):
    scales = RadiusScales.fit(hidden_fixes(3000, scale, power, seed))
    others = hidden_fixes(40_000, scale, power, seed + 1)
    is_within = others["error_m"] <= scales.scale_radii(others["radius_m"], others["gap_s"])
    assert is_within.mean() == pytest.approx(0.9, abs=0.02)
    for gap_s in (30, 60, 120, 240):
        assert is_within[others["gap_s"] == gap_s].mean() == pytest.approx(0.9, abs=0.04)


def test_fixes_at_the_ends_of_an_outage_do_not_shrink_its_radius():
    usual, beside = hidden_fixes(3000, 1, 0, 0), hidden_fixes(500, 0.2, 0, 1)
    beside["gap_s"], beside["share"] = 900, 0.02
    scales = RadiusScales.fit(np.concatenate([usual, beside]))
    outage_m, regular_m = scales.scale_radii(np.full(2, 100.0), np.array([900, 60]))
    assert outage_m == pytest.approx(regular_m, rel=0.15)


def test_a_trained_models_radius_is_reported_as_it_is():
    hidden = hidden_fixes(3000, 2, 0, 0)
    figures = holdout_figures(hidden, is_scaled=False)
    assert figures["holdout_within_radius90"] == pytest.approx(1 - np.exp(-0.5), abs=0.02)
    assert figures["holdout_vs_linear"] == pytest.approx(hidden["error_m"].mean() / 100, abs=1e-3)
    assert figures["holdout_vs_hmm"] is None


@pytest.fixture(scope="module")
def big_day(roads, day):
    return drive_day(Traffic(roads), day, city.TIMEZONE, taxis=25, trips_each=12)


@pytest.mark.parametrize("noise_m", [3, 20])
def test_the_radius_holds_on_good_and_bad_receivers(roads, big_day, noise_m):
    dense = observe(big_day, every_s=10, noise_m=noise_m)
    is_seen = np.random.default_rng(0).random(len(dense)) < 0.25
    points = trajlib.recover(dense[is_seen], roads, at=dense[~is_seen]).points
    both = points[~points.observed].merge(dense, on=["trip_id", "time"])
    error_m = geo.distances_m(*map(np.array, (both.lon_x, both.lat_x, both.lon_y, both.lat_y)))
    assert 0.87 <= (error_m <= both.radius90_m).mean() <= 0.93


@pytest.mark.parametrize("has_map", [False, True])
def test_the_radius_holds_in_the_outages_of_a_dense_feed(roads, truth, has_map):
    """Nearly all the holdout's gaps last seconds, so its errors are the receiver's noise alone."""
    dense = observe(truth, every_s=1)
    is_seen = dense.groupby("trip_id").cumcount() % 80 < 40
    result = trajlib.recover(dense[is_seen], roads if has_map else None, at=dense[~is_seen])
    both = result.points.query("not observed").merge(dense, on=["trip_id", "time"])
    error_m = geo.distances_m(*map(np.array, (both.lon_x, both.lat_x, both.lon_y, both.lat_y)))
    assert (error_m <= both.radius90_m).mean() == pytest.approx(0.9, abs=0.06)
