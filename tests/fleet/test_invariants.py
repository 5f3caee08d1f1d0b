"""The six invariants, over simulated fleets with random faults and reporting intervals."""

import numpy as np
import pytest
from hypothesis import given, settings

import trajlib
from tests.faulty_fleets import FLEETS, assert_invariants, build_faulty_feed
from trajlib.simulate import city


@settings(max_examples=15)
@given(fleet=FLEETS)
@pytest.mark.parametrize("model", ["linear", "spline", "hmm"])
def test_a_faulty_fleet_obeys_the_invariants(roads, edges, truth, model, fleet):
    feed = build_faulty_feed(truth, fleet)
    fixes = feed.drop(columns=["is_intact", "is_moving"])
    result = trajlib.recover(fixes, roads, model=model, timezone=city.TIMEZONE)
    assert_invariants(result, feed, roads, edges)


@settings(max_examples=10)
@given(fleet=FLEETS)
def test_the_order_of_the_rows_changes_no_trip_or_day(truth, fleet):
    fixes = build_faulty_feed(truth, fleet).drop(columns=["is_intact", "is_moving"])
    shuffled = fixes.iloc[np.random.default_rng(fleet.seed).permutation(len(fixes))]
    expected, actual = (trajlib.recover(rows, step_s=None) for rows in (fixes, shuffled))
    for table, key in (("trips", "trip_id"), ("vehicle_days", "date")):
        expected_rows, actual_rows = (
            getattr(result, table).sort_values(["vehicle_id", key], ignore_index=True)
            for result in (expected, actual)
        )
        assert actual_rows.equals(expected_rows)
