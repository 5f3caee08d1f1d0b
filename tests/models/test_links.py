"""Links are learned where the map lacks a road, and nowhere else."""

import numpy as np
import pytest

import trajlib
from tests.drawing import without_ways
from trajlib.config.kernel_settings import Tuning
from trajlib.learning.comparison import Case
from trajlib.simulate import city
from trajlib.simulate.scenario import HISTORY_EVERY_S
from trajlib_models.common.learned_map.links import find_links


@pytest.mark.parametrize("every_s", [15, 60])
def test_a_missing_bridge_is_learned_and_a_whole_map_gains_nothing(past, roads, every_s, tmp_path):
    trips = [Case("uniform", every_s / HISTORY_EVERY_S).of(day.trips) for day in past.days]
    assert find_links(roads, Tuning(), trips) == []

    edges = trajlib.edges_frame(roads)
    river_lat = city.to_degrees(0, -3.5 * city.BLOCK_M)[1]
    is_across = (edges.bounds.miny < river_lat) & (edges.bounds.maxy > river_lat)
    driven = np.concatenate([day.routes.legs["edge"] for day in past.days])
    passes = np.bincount(driven[driven >= 0], minlength=len(roads))
    bridge = edges.iloc[np.argmax(passes * is_across)]
    city.write_city(tmp_path / "whole.osm.pbf")
    holed = without_ways(
        tmp_path / "whole.osm.pbf", tmp_path / "holed.osm.pbf", lambda way: way == bridge.osm_way_id
    )
    links = find_links(holed, Tuning(), trips)
    middle = np.array(bridge.geometry.centroid.coords[0])
    assert links
    assert min(np.abs(link.line - middle).max(1).min() for link in links) < 0.001
