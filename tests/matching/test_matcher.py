import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trajlib
from tests.promises import assert_sound
from trajlib.config.kernel_settings import Tuning
from trajlib.core import ragged
from trajlib.core.trips import Trips
from trajlib.matching.matcher import Matcher
from trajlib.simulate import city
from trajlib.simulate.receiver import observe


def as_trips(fixes):
    offsets = ragged.offsets_of(np.bincount(pd.factorize(fixes.trip_id)[0]))
    return Trips(
        offsets, *(np.array(c) for c in (fixes.time.astype("int64"), fixes.lon, fixes.lat))
    )


@pytest.mark.parametrize(
    ("every_s", "noise_m", "most_error"),
    [(1, 5, 0.02), (1, 15, 0.05), (15, 5, 0.02), (15, 25, 0.08), (60, 5, 0.08), (240, 5, 0.7)],
)
def test_the_route_is_found_at_any_rate_with_no_tuning(
    roads, edges, truth, every_s, noise_m, most_error
):
    result = trajlib.match(observe(truth, every_s=every_s, noise_m=noise_m), roads)
    true, found = (set(zip(r.trip_id, r.edge_id, strict=True)) for r in (truth, result.traversals))
    length_m = edges.set_index("edge_id").length_m
    wrong_m, true_m = (
        length_m[[edge for _, edge in pairs]].sum() for pairs in (true ^ found, true)
    )
    assert wrong_m / true_m < most_error
    assert_sound(result.points, result.traversals, result.trips, edges)


@pytest.mark.parametrize("every_s", [5, 60, 200])
def test_the_cache_and_batch_mates_change_nothing(roads, truth, every_s):
    trips = as_trips(observe(truth, every_s=every_s, noise_m=12))
    together, _ = Matcher(roads).match(trips, Tuning())
    forgetful = Matcher(roads, cache_bytes=1)
    for trip in reversed(range(trips.size)):
        alone, _ = forgetful.match(trips.take(np.array([trip])), Tuning())
        legs = together.legs[together.offsets[trip] : together.offsets[trip + 1]]
        for field in ("edge", "from_m", "to_m"):
            assert alone.legs[field].tolist() == legs[field].tolist()


def test_the_beam_loses_almost_nothing_against_a_full_search(roads, truth):
    trips, matcher = as_trips(observe(truth, every_s=15, noise_m=10)), Matcher(roads)
    full = Tuning(beam_nats=60.0, margin_nats=60.0)
    narrow, wide = (
        routes.legs["edge"][places.leg]
        for routes, places in (matcher.match(trips, t) for t in (Tuning(), full))
    )
    assert (narrow == wide).mean() > 0.995


steps = st.tuples(
    st.sampled_from([0.001, 1, 7, 15, 60, 400, 1800, 1801, 9000]),
    st.sampled_from([0, 2, 15, 60, 300, 2500]),
    st.floats(0, 6.28),
)


@given(
    st.lists(st.lists(steps, min_size=1, max_size=25), min_size=1, max_size=4),
    st.integers(-2300, 2300),
)
def test_any_walk_gives_a_sound_result(roads, edges, walks, start_m):
    trips = []
    for number, walk in enumerate(walks):
        seconds, hop_m, heading = np.array(walk).T
        x, y = (start_m + np.cumsum(hop_m * part(heading)) for part in (np.cos, np.sin))
        lon, lat = city.to_degrees(x, y)
        time = pd.to_datetime(1_700_000_000 + np.cumsum(seconds), unit="s", utc=True)
        trips.append(pd.DataFrame({"trip_id": number, "time": time, "lon": lon, "lat": lat}))
    fixes = pd.concat(trips)
    result = trajlib.recover(fixes, roads, step_s=20)
    assert result.points.observed.sum() + len(result.rejects) == len(fixes)
    assert_sound(result.points, result.traversals, result.trips, edges)
