import json
from pathlib import Path

import numpy as np
import pytest

import trajlib
from tests.drawing import Drawing, fixes, metres
from trajlib.learning.registry import choose_model
from trajlib.learning.store import Store
from trajlib.recovery.interface import StoredModel


@pytest.fixture
def store(tmp_path):
    store = Store(str(tmp_path))
    for number in range(1, 12):
        store.add(
            StoredModel({"model": "routetiming", "needs_roads": True}, {"w": np.array([number])})
        )
    return store


def chosen(wanted, store):
    return choose_model(wanted, store.location, has_roads=True).version


def test_a_name_is_the_newest_version_and_auto_the_promoted_one(store):
    assert chosen("routetiming", store) == "routetiming@11"
    assert chosen(f"{store.location}/routetiming", store) == "routetiming@11"
    assert chosen("routetiming@2", store) == chosen(f"{store.location}/routetiming/2.json", store)
    assert chosen("auto", store).startswith("hmm@")
    store.promote("routetiming@3")
    store.promote("routetiming@5")
    assert chosen("auto", store) == chosen(store.location, store) == "routetiming@5"
    assert store.roll_back(has_roads=True) == "routetiming@5"
    assert chosen("auto", store) == store.roll_back(has_roads=True) == "routetiming@3"
    with pytest.raises(trajlib.ConfigError, match="nothing can be rolled back"):
        store.roll_back(has_roads=True)
    with pytest.raises(trajlib.ConfigError, match="no routetiming@12"):
        chosen("routetiming@12", store)


def test_a_version_does_not_exist_until_it_is_whole(store, tmp_path):
    for name in ("12.safetensors", "12.json.0a1b.tmp", "checkpoint-12.json"):
        (tmp_path / "routetiming" / name).write_text("{")
    assert chosen("routetiming", store) == "routetiming@11"


@pytest.mark.parametrize("file", ["11.safetensors", "11.json"])
def test_a_damaged_version_is_an_error_and_no_fallback(store, tmp_path, file):
    path = tmp_path / "routetiming" / file
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(trajlib.DataError, match=f"{file} is corrupt"):
        chosen("routetiming", store)


def test_a_newer_format_asks_for_an_upgrade(store, tmp_path):
    path = tmp_path / "routetiming/11.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(trajlib.DataError, match="newer trajlib"):
        chosen("routetiming", store)


def test_a_model_of_the_first_format_gives_the_answers_that_it_gave():
    """The fixture is a tiny `routetiming` with random weights, stored by version 0.1.0."""
    road = Drawing("A       B       C", "ABC")
    stored = Path(__file__).parent / "format-1/routetiming/1.json"
    points = trajlib.recover(
        fixes([(10, 0), (390, 0)], 120), road.roads, model=stored, step_s=30
    ).points
    assert metres(points)[:, 0] == pytest.approx([10.0, 75.2, 146.3, 231.96, 390.0], abs=0.1)
    assert points.radius90_m.tolist() == pytest.approx(
        [15.02, 70.47, 82.58, 60.09, 15.02], rel=1e-3
    )
