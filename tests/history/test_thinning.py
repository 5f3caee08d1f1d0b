import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trajlib.core import ragged
from trajlib.core.trips import Trips
from trajlib.learning.thinning import PATTERNS, thin


def trips_of(sizes, every_s=15):
    count = sum(sizes)
    time_us = np.arange(count) * every_s * 10**6
    return Trips(ragged.offsets_of(np.array(sizes)), time_us, np.zeros(count), np.ones(count))


@given(
    st.lists(st.integers(1, 70), min_size=1, max_size=5),
    st.sampled_from(PATTERNS),
    st.integers(1, 20),
)
def test_the_papers_patterns(sizes, pattern, one_in):
    trips = trips_of(sizes)
    for is_seen in np.split(thin(trips, {pattern: 1}, [one_in], 0).is_seen, trips.offsets[1:-1]):
        inner = is_seen[1:-1]
        assert is_seen[0] and is_seen[-1]
        assert inner.sum() == len(inner) // one_in
        if pattern == "uniform":
            assert inner[one_in - 1 :: one_in].all()
        if pattern == "block":
            assert (np.diff(np.flatnonzero(~inner)) == 1).all()


def test_every_fix_is_as_likely_to_stay():
    is_seen = thin(trips_of([18] * 4000), {"random": 1}, [4], 0).is_seen
    assert is_seen.reshape(-1, 18).mean(0)[1:-1] == pytest.approx(0.25, abs=0.025)


def test_a_trips_draw_depends_on_the_seed_and_not_on_its_batch():
    trips, mix = trips_of([40] * 50), {"random": 2, "block": 1}
    together = thin(trips, mix, (), 7).is_seen.reshape(50, -1)
    assert (
        thin(trips.take(np.array([31, 4])), mix, (), 7).is_seen == together[[31, 4]].ravel()
    ).all()
    assert (thin(trips, mix, (), 8).is_seen != together.ravel()).any()


@pytest.mark.parametrize(("every_s", "most"), [(1, 300), (15, 20), (60, 5), (600, 2)])
def test_the_default_mix_runs_from_one_in_two_to_five_minutes(every_s, most):
    drawn = thin(trips_of([9] * 3000, every_s), {"random": 3, "uniform": 1}, (), 0)
    assert (drawn.one_in.min(), drawn.one_in.max()) == pytest.approx((2, most), rel=0.02)
    assert np.bincount(drawn.pattern) / 3000 == pytest.approx([0.75, 0.25], abs=0.03)
