"""Each metric on a case small enough to work out on paper."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.drawing import Drawing, degrees
from trajlib.core.trips import Trips
from trajlib.learning import metrics, sequences
from trajlib.learning.comparison import Case, Comparison
from trajlib.learning.metrics import Tally, Track
from trajlib.recovery.baselines import Linear
from trajlib.recovery.interface import ModelSetup


def trips(*tracks):
    lon, lat = degrees(*np.concatenate(tracks).astype(float).T)
    offsets = np.cumsum([0, *map(len, tracks)])
    return Trips(offsets, np.arange(len(lon)) * 10**7, lon, lat)


def test_free_space_metrics():
    truth = trips([(0, 0), (100, 0), (200, 0), (300, 0)])
    lon, lat = trips([(0, 0), (100, 30), (100, 0), (300, 0)])[2:4]
    tally, is_hidden = Tally(), np.array([False, True, True, False])
    metrics.add_free_space(tally, truth, is_hidden, Track(lon, lat, None, None), np.full(4, 50.0))
    first_hop_m = np.hypot(100, 30)
    expected = {
        "hidden_mean_m": (30 + 100) / 2,
        "hidden_mse_m2": (30**2 + 100**2) / 2,
        "within_radius90": 0.5,
        "ndtw_m": (0 + 30 + 100 + 0) / 4,
        "distance_vs_truth": (first_hop_m + 30 + 200) / 300,
        "speed_error_share": (first_hop_m - 100 + 70 + 100) / 300,
    }
    assert {name: tally.figures()[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_warping_forgives_lateness():
    truth, late = (
        trips([(0, 0), (90, 0), (200, 0), (200, 0)]),
        trips([(0, 0), (0, 0), (90, 0), (200, 0)]),
    )
    assert sequences.warped_distances_m(truth.offsets, *truth[2:4], *late[2:4]).tolist() == [0]


def test_the_divergence_is_jensen_and_shannons():
    assert metrics.jensen_shannon(Counter("aab"), Counter("aaaabb")) == 0
    assert metrics.jensen_shannon(Counter("a"), Counter("b")) == 1
    assert metrics.jensen_shannon(Counter("a"), Counter("ab")) == pytest.approx(0.3113, abs=1e-4)


def test_road_metrics_are_averaged_by_trip_over_labelled_slots():
    ring = Drawing("A   B   C\n\n\n\nF   E   D", "A>BCDEFA")  # Six edges of 100 m.
    comparison = Comparison(ModelSetup(ring.roads), "linear", Linear(ModelSetup(None)))
    index = {ring.names[edge_id]: i for i, edge_id in enumerate(ring.roads.edges.edge_id)}

    def track(*names):
        """Places at the middles of edges."""
        middles = [
            (ring.at[name[0]] + ring.at[name[1]]) / 2 if name else (50, -30) for name in names
        ]
        edge = np.array([index.get(name, -1) for name in names])
        return Track(*trips(middles)[2:4], edge, np.full(len(names), 50.0))

    label = track("AB", "BC", "BC", "CD", "", *("AB", "AB"))
    found = track("AB", "AB", "DE", "CD", "DE", *("AB", ""))
    tally = Tally()
    metrics.add_on_road(
        tally, np.array([0, 5, 7]), label, found, comparison.graph, comparison.search
    )
    expected = {
        "accuracy": (2 / 4 + 1 / 2) / 2,
        "recall": (2 / 3 + 1) / 2,
        "precision": (2 / 3 + 1 / 2) / 2,
        "f1": (2 / 3 + 2 / 3) / 2,
        "mae_m": (200 / 4 + 30 / 2) / 2,
        "rmse_m": (np.sqrt(2 * 100**2 / 4) + np.sqrt(30**2 / 2)) / 2,
        "rn_mae_m": ((100 + 200) / 4 + 0) / 2,
        "rn_rmse_m": (np.sqrt((100**2 + 200**2) / 4) + 0) / 2,
        "unlabelled_share": 1 / 7,
        "off_map_share": 1 / 6,
    }
    assert {name: tally.figures()[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def longest_common(a, b):
    if not a or not b:
        return 0
    if a[0] == b[0]:
        return 1 + longest_common(a[1:], b[1:])
    return max(longest_common(a[1:], b), longest_common(a, b[1:]))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=8))
def test_recall_against_the_definition(pairs):
    true, found = (np.array(side) for side in zip(*pairs, strict=True))
    a, b = ([x for i, x in enumerate(side) if not i or x != side[i - 1]] for side in (true, found))
    figures = sequences.recall_and_precision(np.array([0, len(pairs)]), true, found)
    assert np.ravel(figures).tolist() == [
        longest_common(a, b) / len(a),
        longest_common(a, b) / len(b),
    ]


def test_sums_do_not_depend_on_the_batches():
    road = Drawing("A   B   C   D   E", "ABCDE")
    dense = trips(*([(x**power * 390, 3) for x in np.linspace(0.1, 1, 9)] for power in (1, 2, 3)))
    whole, *parts = (
        Comparison(ModelSetup(road.roads), "linear", Linear(ModelSetup(None))) for _ in range(3)
    )
    for comparison, rows in zip((whole, *parts), ([0, 1, 2], [1], [0, 2]), strict=True):
        some = dense.take(np.array(rows))
        comparison.add("case", Case("random", 4).of(some), some, {})
    for key, tally in parts[0].tallies.items():
        tally.merge(parts[1].tallies[key])
        assert tally.figures() == pytest.approx(whole.tallies[key].figures(), abs=2e-4)
