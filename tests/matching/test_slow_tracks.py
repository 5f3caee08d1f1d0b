"""A track at walking pace gains no route from its noise, and keeps its real excursions."""

import numpy as np
import pytest

import trajlib
from tests.drawing import Drawing, fixes

WALKING_MPS = 1.4
DUAL_CARRIAGEWAY = "D" + " " * 39 + "C\nA" + " " * 39 + "B"
SIDE_STREET = "A           B           C\n\n\n\n            D"


def walk(drawing, positions, interval_s):
    """Return the route of positions that are a second apart, reported every `interval_s`."""
    trip = fixes(positions[::interval_s], interval_s)
    return drawing.route(trajlib.match(trip, drawing.roads))


@pytest.mark.parametrize("interval_s", [1, 10])
def test_an_offset_towards_the_other_carriageway_is_not_wrong_way_driving(interval_s):
    dual = Drawing(DUAL_CARRIAGEWAY, "A>B", "C>D", scale_m=22)
    x = np.arange(20, 580, WALKING_MPS)
    assert walk(dual, np.c_[x, np.full(len(x), 19)], interval_s) == "AB"


@pytest.mark.parametrize("interval_s", [1, 10])
def test_a_drift_at_a_fork_does_not_lose_the_right_branch(interval_s):
    fork = Drawing(
        "     d" + " " * 50 + "E\nA   B" + " " * 51 + "C", "A>B", "B>C", "B>dE", scale_m=16
    )
    x = np.arange(10, 880, WALKING_MPS)
    y = np.interp(x, [50, 80, 200, 260], [0, 16, 16, 0])
    assert walk(fork, np.c_[x, y], interval_s) == "AB BC"


@pytest.mark.parametrize("interval_s", [1, 10])
@pytest.mark.parametrize(("depth_m", "expected"), [(28, "AB BC"), (90, "AB BD DB BC")])
def test_only_a_deep_excursion_enters_a_side_street(interval_s, depth_m, expected):
    streets = Drawing(SIDE_STREET, "ABC", "BD")
    corners_m = np.cumsum([0, 290, depth_m, depth_m, 290])
    along_m = np.arange(0, corners_m[-1], WALKING_MPS)
    x = np.interp(along_m, corners_m, [10, 300, 300, 300, 590])
    y = np.interp(along_m, corners_m, [0, 0, -depth_m, 0, 0])
    assert walk(streets, np.c_[x, y], interval_s) == expected
