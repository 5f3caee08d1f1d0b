import math

import pytest
import shapely

import trajlib
from tests.drawing import Drawing, fixes
from tests.roads.drawn import lawful, table

EAST, NORTH = [(0, 0), (100, 0)], [(100, 0), (100, 100)]


@pytest.mark.parametrize("name", ["r.gpkg", "r.parquet", "r.shp", "r.geojson"])
@pytest.mark.parametrize("crs", [4326, 3857, 32629])
def test_every_format_and_crs_gives_the_same_edges(tmp_path, name, crs):
    drawing = Drawing("A   B   C\n\n    D", "ABC", "B>D")
    lines = drawing.lines.to_crs(crs).rename(columns={"oneway": "ONEWAY"})
    (lines.to_parquet if name.endswith("parquet") else lines.to_file)(tmp_path / name)
    found, drawn = (lawful(n) for n in (trajlib.read_roads(tmp_path / name), drawing.roads))
    found, drawn = (edges.set_index("edge_id").sort_index() for edges in (found, drawn))
    assert found[["u", "v", "name", "source_edge_id"]].equals(
        drawn[["u", "v", "name", "source_edge_id"]]
    )
    assert found.length_m.tolist() == pytest.approx(drawn.length_m.tolist(), abs=0.01)


def test_one_way_lines_keep_their_ids_and_two_way_lines_get_two():
    big = 2**62 + 1
    lines = table(EAST, NORTH, [(0, 0), (0, 50)], edge_id=[big, 0, -5], oneway=["yes", "no", "-1"])
    edges = lawful(trajlib.read_roads(lines))
    assert sorted(edges.source_edge_id) == [-5, 0, 0, big]
    assert edges.edge_id.is_unique
    assert {big, 0, -5} < set(edges.edge_id)


def test_a_street_listed_in_both_directions_is_not_doubled():
    network = trajlib.read_roads(table(EAST, EAST[::-1], edge_id=[1, 2], oneway=False))
    assert sorted(network.edges.edge_id) == [1, 2]
    assert network.edges.twin.tolist() == [1, 0]


def test_bare_lines_join_where_they_share_a_vertex_and_keep_their_ids_in_any_order():
    lines = table([(-100, 0), (0, 0), (100, 0)], [(0, -100), (0, 0), (0, 100)])
    network = trajlib.read_roads(lines)
    assert len(network) == 8
    assert trajlib.read_roads(lines[::-1]).network_id == network.network_id
    assert trajlib.match(fixes([(-80, 0), (0, 80)]), network).trips.length_m[0] == pytest.approx(
        160, abs=0.1
    )


def test_geofabriks_direction_letters():
    lines = table(EAST, NORTH, [(0, 0), (0, 50)], u=[1, 2, 1], v=[2, 3, 4], oneway=["F", "T", "B"])
    edges = lawful(trajlib.read_roads(lines))
    assert sorted(zip(edges.u, edges.v, strict=True)) == [(1, 2), (1, 4), (3, 2), (4, 1)]


def test_lines_of_no_length_and_text_node_names_work():
    lines = table(EAST, [(100, 0), (100, 0)], NORTH, u=list("abc"), v=list("bcd"), oneway=True)
    result = trajlib.match(fixes([(10, 0), (100, 90)]), trajlib.read_roads(lines))
    assert result.traversals.length_m.round().tolist() == [90, 0, 90]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (table(EAST, NORTH, edge_id=[1, 1]), "1 is repeated"),
        (table(EAST, NORTH, edge_id=["a", "b"]), "whole number"),
        (table(EAST, NORTH, oneway=["yes", "sometimes"]), "sometimes"),
        (table(EAST, NORTH, u=[1, None], v=[2, 3]), "every row"),
        (table(EAST).set_crs(None, allow_override=True), "no CRS"),
        (
            table(EAST).assign(geometry=[shapely.Point(0, 0)]).set_crs(4326, allow_override=True),
            "must be lines",
        ),
        (table([(0, 0), (500, 0)], [(900, 0), (950, 0)], u=[1, 2], v=[2, 3]), "400 m apart"),
        (table(EAST, NORTH[::-1], u=[1, 2], v=[2, 3], key=0), "undirected osmnx"),
        (
            table(EAST, [(100, 0), (math.inf, 50), (100, 100)]),
            "Road 1 has a coordinate that is NaN",
        ),
        (table(), "is empty"),
        (table(*[EAST] * 600, u=[0] * 600, v=[0] * 600, edge_id=range(600)), "600"),
    ],
)
def test_unusable_roads_get_a_clear_error(lines, message):
    with pytest.raises(trajlib.DataError, match=message):
        trajlib.read_roads(lines.assign(oneway=lines.get("oneway", True)))


def test_a_file_with_several_layers_needs_one_named(tmp_path):
    table(EAST).to_file(tmp_path / "map.gpkg", layer="rails")
    table(EAST, NORTH).to_file(tmp_path / "map.gpkg", layer="streets")
    with pytest.raises(trajlib.DataError, match="rails"):
        trajlib.read_roads(tmp_path / "map.gpkg")
    assert len(trajlib.read_roads(tmp_path / "map.gpkg", layer="streets")) == 4
