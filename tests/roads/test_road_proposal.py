import pytest
import yaml

from tests.roads.drawn import table
from trajlib.cli.init.draft import Draft
from trajlib.cli.init.road_proposal import propose_roads
from trajlib.config.roads import RoadsConfig

LINES = [[(0, 0), (100, 0)], [(100, 0), (200, 0)], [(100, 0), (0, 0)]]


def proposed(tmp_path, layers=("roads",), given=None, **columns):
    for layer in layers:
        table(*LINES, **columns).to_file(tmp_path / "map.gpkg", layer=layer)
    draft = Draft({"roads": {"path": str(tmp_path / "map.gpkg"), **(given or {})}})
    propose_roads(draft)
    RoadsConfig(**yaml.safe_load(draft.as_yaml(tmp_path))["roads"] | {"columns": None})
    return draft


def test_unmistakable_directions_are_proposed_and_shown(tmp_path, capsys):
    draft = proposed(tmp_path, RICHTUNG=["FT", "TF", "FT"])
    assert draft.get("roads.columns.oneway") == "RICHTUNG"
    assert not draft.questions
    assert "directions from RICHTUNG" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("columns", "asked"),
    [
        ({"direction": [0, 1, 2]}, ["oneway", "oneway_values"]),
        ({"oneway": ["a", "b", "c"]}, ["oneway_values"]),
        ({}, ["oneway"]),
        ({"oneway": True}, []),
    ],
)
def test_doubtful_directions_are_left_to_decide(tmp_path, columns, asked):
    assert list(proposed(tmp_path, **columns).questions) == [
        f"roads.columns.{key}" for key in asked
    ]


def test_what_was_given_stands(tmp_path):
    given = {"columns": {"oneway": "direction", "oneway_values": {"backward": [2]}}}
    assert not proposed(tmp_path, given=given, direction=[0, 1, 2]).questions


def test_the_layer_is_left_to_decide(tmp_path):
    assert proposed(tmp_path, layers=("a", "b")).questions["roads.layer"][0] == ["a", "b"]
