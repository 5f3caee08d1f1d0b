"""A long route is right when the fixes lie on it and the time fits, and wrong when it does not."""

from itertools import pairwise

import numpy as np
import pytest
import shapely

import trajlib
from tests.drawing import fixes
from tests.roads.drawn import table


def draw_switchbacks(leg_m, spacing_m, leg_count):
    ends = ((0, leg_m), (leg_m, 0))
    return [(x, spacing_m * leg) for leg in range(leg_count) for x in ends[leg % 2]]


def draw_spiral():
    angle = np.arange(0, 14 * np.pi, 0.15)
    radius_m = 100 + 10 * angle
    return np.c_[radius_m * np.cos(angle), radius_m * np.sin(angle)].tolist()


def draw_river(bridge_m):
    return [(-5000, 0), (0, 0), (bridge_m, 0), (bridge_m, 150), (0, 150), (-5000, 150)]


SHAPES = {
    "switchbacks": draw_switchbacks(500, 80, 30),
    "short_legs": draw_switchbacks(250, 50, 60),
    "long_legs": draw_switchbacks(1200, 120, 14),
    "spiral": draw_spiral(),
}


def build_roads(line, *, is_split):
    """Return one one-way edge, or a two-way edge for each segment."""
    lines = pairwise(line) if is_split else [line]
    return trajlib.read_roads(table(*lines, oneway=not is_split, highway="tertiary"))


def locate(line, along_m):
    return shapely.get_coordinates(shapely.LineString(line).interpolate(along_m))


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_winding_road_is_followed_when_its_fixes_skip_bends(shape, is_split):
    line = SHAPES[shape]
    roads = build_roads(line, is_split=is_split)
    rng = np.random.default_rng(0)
    for speed_mps, interval_s in [(9.5, 120), (6, 240), (13, 45), (19, 90)]:
        along_m = 130 + np.cumsum([0, *speed_mps * interval_s * rng.uniform(0.9, 1.1, 6)])
        positions = locate(line, along_m) + rng.normal(0, 3, (7, 2))
        result = trajlib.match(fixes(positions, interval_s), roads)
        assert result.trips.status.tolist() == ["on_road"]
        assert result.traversals.length_m.sum() == pytest.approx(np.ptp(along_m), abs=30)


@pytest.mark.parametrize("speed_mps", [7, 16])
@pytest.mark.parametrize("bridge_m", [800, 3000])
def test_the_time_tells_a_far_bridge_from_a_near_one_that_the_map_lacks(bridge_m, speed_mps):
    roads = build_roads(draw_river(bridge_m), is_split=True)
    approach_m = 100 + 60 * speed_mps * np.arange(3)
    positions = [*((-x, 0) for x in approach_m[::-1]), *((-x, 150) for x in approach_m)]

    def count_pieces(crossing_m):
        seconds = np.cumsum([0, 60, 60, crossing_m / speed_mps, 60, 60])
        return trajlib.match(fixes(positions, seconds), roads).traversals.piece.nunique()

    assert count_pieces(350 + 2 * bridge_m) == 1
    assert count_pieces(350) == 2
    assert count_pieces(700) == 2  # The near bridge, after a wait at it.


def test_a_steady_drive_far_above_the_speed_of_the_class_stays_on_the_road():
    roads = trajlib.read_roads(table(*pairwise((x, 0) for x in range(0, 30_001, 1000))))
    result = trajlib.match(fixes([(x, 0) for x in range(100, 30_000, 5400)], 120), roads)
    assert result.traversals.length_m.sum() == pytest.approx(27_000, abs=10)
