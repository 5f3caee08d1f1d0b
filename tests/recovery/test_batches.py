import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trajlib.core import ragged
from trajlib.core.clocks import US_PER_S
from trajlib.core.ragged import cut_by_total
from trajlib.core.trips import MAX_GAP_US, Trips
from trajlib.recovery.queries import evenly, interpolate, on_grid


@given(st.lists(st.integers(1, 300), max_size=30), st.integers(1, 200))
def test_batches_hold_every_trip_once_and_pass_the_limit_by_one_trip_at_most(points, limit):
    batches = [points[rows] for rows in cut_by_total(np.array(points, int), limit)]
    assert [count for batch in batches for count in batch] == points
    assert all(batch and sum(batch[:-1]) < limit for batch in batches)


@given(st.lists(st.lists(st.integers(1, 2000), max_size=6), min_size=1, max_size=3))
def test_even_slots_and_interpolating_between_them(gaps_s):
    time_us = np.concatenate([np.cumsum([0, *gaps]) for gaps in gaps_s]) * US_PER_S
    offsets = ragged.offsets_of(np.array([len(gaps) + 1 for gaps in gaps_s]))
    trips = Trips(offsets, time_us, *np.zeros((2, len(time_us))))
    slots, queries = evenly(trips, 15 * US_PER_S), on_grid(trips, 7 * US_PER_S)
    assert slots.time_us[~slots.is_inferred(trips)].tolist() == time_us.tolist()
    steps_us = np.diff(slots.time_us)[np.diff(ragged.row_of_each(slots.offsets)) == 0]
    assert ((steps_us > 0) & ((steps_us < 22.5 * US_PER_S) | (steps_us > MAX_GAP_US))).all()
    found = interpolate(slots.offsets, slots.time_us, slots.time_us * 2.0, queries)
    np.testing.assert_allclose(found, queries.time_us * 2.0)
