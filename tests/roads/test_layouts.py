"""One small map as each tool saves it: a two-way street, a one-way each way, and a footway."""

import json
import logging
import zipfile

import geopandas as gpd
import numpy as np
import osmnx
import pytest
import shapely

import trajlib
from tests.drawing import LOCAL_CRS
from tests.roads.drawn import ROAD, ends, lawful, table, write_osm
from trajlib.config.roads import RoadsConfig
from trajlib.roads.sources import configured_roads

LINES = [[(0, 0), (100, 0)], [(100, 0), (200, 0)], [(200, 0), (300, 0)], [(100, 0), (100, 50)]]
DRIVEN = [(0, 100), (100, 0), (100, 200), (300, 200)]
KINDS = ["primary", "residential", "residential", "footway"]
TOPOLOGY = {"osm_id": [7, 8, 9, 10], "source": [1, 2, 3, 2], "target": [2, 3, 4, 5]}
OSM2PO = TOPOLOGY | {"id": [1, 2, 3, 4], "osm_name": "Rua", "clazz": [15, 41, 41, 91], "kmh": 40}
OSM2PO |= {"cost": [0.1, 0.1, 1e6, 0.1], "reverse_cost": [0.1, 1e6, 0.1, 0.1], "osm_source_id": 0}
OSM2PGROUTING = TOPOLOGY | {"gid": [1, 2, 3, 4], "tag_id": [106, 110, 110, 119], "priority": 0}
OSM2PGROUTING |= {"cost": [1, 1, -1, 1], "reverse_cost": [1, -1, 1, 1], "reverse_cost_s": 1}
OSM2PGROUTING |= {"one_way": [2, 1, -1, 0], "oneway": ["NO", "YES", "REVERSED", "UNKNOWN"]}
GEOFABRIK = {"osm_id": list("1234"), "fclass": KINDS, "oneway": list("BFTB"), "maxspeed": 0}
GDAL = {"highway": [*KINDS[:3], None], "railway": [None, None, None, "tram"]}
GDAL |= {"other_tags": [None, '"lit"=>"no","oneway"=>"yes"', '"oneway"=>"-1"', None]}


def driven(network):
    """Each edge's first and last x."""
    lines = lawful(network).to_crs(LOCAL_CRS).geometry
    return sorted((round(line.coords[0][0]), round(line.coords[-1][0])) for line in lines)


def save(lines, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    (lines.to_parquet if path.suffix == ".parquet" else lines.to_file)(path)
    return path


@pytest.mark.filterwarnings("ignore:(Column names|Normalized)")
@pytest.mark.parametrize("name", ["r.gpkg", "r.shp", "r.parquet"])
@pytest.mark.parametrize("columns", [OSM2PO, OSM2PGROUTING, GEOFABRIK, GDAL])
def test_each_tools_directions_and_classes(tmp_path, columns, name):
    if name == "r.shp":
        columns = {column.upper(): values for column, values in columns.items()}
    network = trajlib.read_roads(save(table(*LINES, **columns).to_crs(4326), tmp_path / name))
    assert driven(network) == DRIVEN
    assert sorted(lawful(network).highway) == ["primary"] * 2 + ["residential"] * 2
    assert "2 one-way, 0 joined ends, 1 dropped ways" in network.summary


def test_osm2pgroutings_configuration_for_cars():
    cars = OSM2PGROUTING | {"tag_id": [106, 112, 114, 117], "priority": [1.15, 2.5, 2.5, 3]}
    edges = lawful(trajlib.read_roads(table(*LINES, **cars)))
    assert set(edges.highway) == {"primary", "residential", "service", "unclassified"}


def test_ids_outlive_an_export_that_numbers_rows_and_nodes_anew():
    anew = OSM2PO | {"id": [4, 3, 2, 1], "source": [9, 8, 7, 8], "target": [8, 7, 6, 5]}
    old, new = (trajlib.read_roads(table(*LINES, **columns)) for columns in (OSM2PO, anew))
    bare = trajlib.read_roads(table(*LINES, osm_id=OSM2PO["osm_id"]))
    assert set(old.edges.edge_id) == set(new.edges.edge_id)
    assert set(lawful(old).edge_id) < set(bare.edges.edge_id)
    assert ends(old) == ends(new)
    assert sorted(lawful(old).source_edge_id) == [1, 1, 2, 3]


def test_a_zip_from_a_mac_with_geofabriks_other_layers(tmp_path):
    folder = tmp_path / "city-latest-free.shp"
    save(table(*LINES, **GEOFABRIK), folder / "gis_osm_roads_free_1.shp")
    save(table(LINES[0], fclass=["rail"]), folder / "gis_osm_railways_free_1.shp")
    with zipfile.ZipFile(tmp_path / "city.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"city/{file.name}")
            archive.writestr(f"__MACOSX/city/._{file.name}", "resource fork")
    assert driven(trajlib.read_roads(tmp_path / "city.zip")) == DRIVEN
    assert driven(trajlib.read_roads(folder)) == DRIVEN
    with pytest.raises(trajlib.DataError, match="no road that a taxi can drive, only: rail"):
        trajlib.read_roads(folder, layer="gis_osm_railways_free_1")


def test_a_folder_of_geoparquet_is_one_table_and_the_cache_follows_it(tmp_path):
    lines = table(*LINES, **GEOFABRIK)
    save(lines[:1], tmp_path / "part-0.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert driven(trajlib.read_roads(tmp_path)) == DRIVEN[:2]
    save(lines[1:], tmp_path / "part-1.parquet")
    assert driven(trajlib.read_roads(tmp_path)) == DRIVEN


def test_every_run_logs_what_was_understood(tmp_path, caplog):
    path = save(table(*LINES, **OSM2PO), tmp_path / "r.gpkg")
    with caplog.at_level(logging.INFO, "trajlib"):
        for _ in range(2):
            configured_roads(RoadsConfig(path=str(path)))
    said = (
        "Roads: osm2po: 3 lines as 4 directed edges, 2 one-way, 0 joined ends, 1 dropped ways "
        "(footway 1); directions from cost, reverse_cost; unused columns: osm_source_id"
    )
    assert caplog.messages == [said, said]


@pytest.mark.parametrize(
    ("given", "columns"),
    [
        ({"DIR_TRAVEL": ["B", "F", "T", "B"]}, {"oneway": "dir_travel"}),
        ({"code": ["", "FT", "TF", "N"]}, {"oneway": "code"}),
        ({"Sentido": [0, 1, 2, 0]}, {"oneway": "Sentido", "oneway_values": {"backward": 2}}),
        ({"oneway": [3, 2, 1, 3]}, {"oneway_values": {"forward": 2, "backward": 1, "both": [3]}}),
        ({"t": [1, 1, -1, 1], "rcost": [1, -1, 1, 1]}, {"cost": "t", "reverse_cost": "rcost"}),
        ({"fwd": [1, 1, 0, 1], "bwd": [1, 0, 1, 1]}, {"forward": "fwd", "backward": "bwd"}),
    ],
)
def test_other_directions_are_refused_until_they_are_named(given, columns):
    lines = table(*LINES, **given, rank=[1, 2, 2, 9])
    with pytest.raises(trajlib.DataError, match=r"roads\.columns"):
        trajlib.read_roads(lines)
    kinds = {"highway": "rank", "not_roads": [9]}
    assert driven(trajlib.read_roads(lines, columns=columns | kinds)) == DRIVEN
    assert len(trajlib.read_roads(lines, columns={"oneway": False})) == 8


def test_a_table_with_no_directions_says_so():
    network = trajlib.read_roads(table(*LINES, pre_dir=list("NSEW"), lanes=[1, 2, 2, 1]))
    assert "every line is two-way; unused columns: pre_dir, lanes" in network.summary
    assert len(lawful(trajlib.read_roads(table(*LINES), columns={"oneway": True}))) == 4


def test_mistaken_columns_get_a_clear_error():
    with pytest.raises(trajlib.DataError, match=r"names DIR, which the roads lack.*: a"):
        trajlib.read_roads(table(*LINES, a=1), columns={"oneway": "DIR"})
    with pytest.raises(trajlib.ConfigError, match="did you mean oneway"):
        trajlib.read_roads(table(*LINES, a=1), columns={"onewya": "a"})


@pytest.fixture(params=["graph", "graphml", "undirected", "directed"])
def through_osmnx(request, tmp_path):
    def read(ways, simplify=False):
        nodes = {number: (number, 0) for number in range(1, 9)}
        extract = write_osm(tmp_path / "a.osm", nodes, ways)
        graph = osmnx.graph_from_xml(tmp_path / "a.osm", simplify=simplify, retain_all=True)
        osmnx.save_graphml(graph, tmp_path / "a.graphml")
        osmnx.save_graph_geopackage(
            graph, tmp_path / "a.gpkg", directed=request.param == "directed"
        )
        sources = {"graph": graph, "graphml": tmp_path / "a.graphml"}
        return extract, trajlib.read_roads(sources.get(request.param, tmp_path / "a.gpkg"))

    return read


def test_osmnx_gives_what_the_extract_does(through_osmnx):
    kinds = [ROAD, ROAD | {"oneway": "yes"}, ROAD | {"oneway": "-1"}, ROAD | {"access": "private"}]
    kinds += [
        {"highway": "motorway"},
        {"highway": "service", "service": "emergency_access"},
        {"highway": "steps"},
    ]
    extract, saved = through_osmnx(
        {way: ([way + 1, way], kind) for way, kind in enumerate(kinds, 1)}
    )
    for field in ("edge_id", "u", "v", "restricted"):
        assert np.array_equal(getattr(saved.edges, field), getattr(extract.edges, field))


def test_a_street_that_osmnx_merged_with_a_footway_stays(through_osmnx):
    _, saved = through_osmnx(
        {1: ([1, 2], ROAD), 2: ([2, 3], {"highway": "footway"})}, simplify=True
    )
    assert lawful(saved).highway.tolist() == ["residential"] * 2
    assert saved.edges.restricted.all()


def denied(between=None, **when):
    return {"access_type": "denied", "when": when or None, "between": between}


def overture(rules, turns=None):
    """A street from x = 0 to 300, with a side street at 100, a footway and a railway."""
    at = {"main": {"a": 0, "b": 1 / 3, "c": 1}, "side": {"b": 0, "d": 1}, "walk": {}, "rail": {}}
    return table(
        [(0, 0), (300, 0)],
        [(100, 0), (110, 50)],
        [(0, 5), (300, 5)],
        [(0, 9), (300, 9)],
        id=list(at),
        subtype=["road", "road", "road", "rail"],
        names=[{"primary": "Rua"}, None, None, None],
        connectors=[
            [{"connector_id": c, "at": float(s)} for c, s in row.items()] for row in at.values()
        ],
        access_restrictions=[rules, [denied(heading="backward")], None, None],
        speed_limits=[[{"max_speed": {"value": 30, "unit": "mph"}}], None, None, None],
        prohibited_transitions=[turns, None, None, None],
        **{"class": ["primary", "residential", "footway", "unknown"]},
    ).to_crs(4326)


EASTWARD = [(0, 100), (100, 110), (100, 300)]
BOTH_WAYS = sorted([*EASTWARD, (100, 0), (300, 100)])


@pytest.mark.parametrize(
    ("rules", "expected", "restricted"),
    [
        (None, BOTH_WAYS, 0),
        ([denied(heading="backward")], EASTWARD, 0),
        ([denied(heading="backward"), {"access_type": "allowed"}], EASTWARD, 0),
        ([denied(heading="backward", mode=["hgv"])], BOTH_WAYS, 0),
        ([denied(heading="backward", during="Mo-Fr")], BOTH_WAYS, 0),
        ([denied(mode=["motor_vehicle"])], BOTH_WAYS, 4),
        ([{"access_type": "allowed", "when": {"recognized": ["as_private"]}}], BOTH_WAYS, 4),
        (
            [denied([0, 0.5], heading="backward")],
            [(0, 100), (100, 110), (100, 150), (150, 300), (300, 150)],
            0,
        ),
    ],
)
def test_overtures_access_rules(tmp_path, rules, expected, restricted):
    save(overture(rules), tmp_path / "theme=transportation" / "type=segment" / "part-0.parquet")
    connectors = gpd.GeoDataFrame({"id": ["a"]}, geometry=[shapely.Point(0, 0)], crs=LOCAL_CRS)
    save(connectors, tmp_path / "theme=transportation" / "type=connector" / "part-0.parquet")
    network = trajlib.read_roads(tmp_path)
    assert driven(network) == expected
    assert network.edges.restricted.sum() == restricted
    assert np.nanmax(network.edges.speed_limit_mps) == pytest.approx(13.41, abs=0.01)


def test_overtures_banned_turns_and_geojson(tmp_path):
    step = {"connector_id": "b", "segment_id": "side"}
    turn = {"sequence": [step], "final_heading": "forward", "when": {"heading": "forward"}}
    path = tmp_path / "segments.geojson"
    path.write_text(json.dumps(overture(None, [turn]).to_geo_dict(drop_id=True)))
    network = trajlib.read_roads(path)
    edges = lawful(network)
    left = np.repeat(np.arange(len(network)), np.diff(network.turns.offsets))[network.turns.banned]
    assert edges.length_m[left].round().tolist() == [100]
    assert set(edges.name.dropna()) == {"Rua"}
