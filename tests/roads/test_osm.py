import datetime
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote_plus

import numpy as np
import osmium
import osmnx
import pytest
import shapely

import trajlib
from tests.roads.drawn import ROAD, ends, write_osm
from trajlib.config.roads import RoadsConfig
from trajlib.core import ragged
from trajlib.roads import speed_limits, tags
from trajlib.roads.sources import download_roads
from trajlib.simulate import city

AGAINST = ROAD | {"oneway": "-1"}
LEFT = {"restriction": "no_left_turn"}
CROSS = {1: (0, 0), 2: (-1, 0), 3: (1, 0), 4: (0, 1), 5: (0, -1)}


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        (ROAD, (True, True, False)),
        (ROAD | {"oneway": "yes"}, (True, False, False)),
        (ROAD | {"oneway": "-1"}, (False, True, False)),
        (ROAD | {"oneway": "yes", "oneway:psv": "no"}, (True, True, False)),
        (ROAD | {"junction": "roundabout"}, (True, False, False)),
        ({"highway": "motorway"}, (True, False, False)),
        ({"highway": "motorway", "oneway": "no"}, (True, True, False)),
        (ROAD | {"access": "private"}, (True, True, True)),
        (ROAD | {"motor_vehicle": "no", "taxi": "yes"}, (True, True, False)),
        ({"highway": "service"}, (True, True, False)),
        ({"highway": "pedestrian", "psv": "yes"}, (True, True, False)),
        ({"highway": "pedestrian"}, None),
        ({"highway": "footway"}, None),
        ({"highway": "construction"}, None),
        ({"highway": "service", "area": "yes"}, None),
        (ROAD | {"motor_vehicle:backward": "no"}, (True, False, False)),
        (ROAD | {"vehicle:forward": "no", "psv:forward": "yes"}, (True, True, False)),
        (ROAD | {"vehicle:forward": "no", "bus:forward": "yes"}, (True, True, True)),
        (ROAD | {"access:forward": "private"}, (True, True, True)),
        (ROAD | {"access:forward": "no", "access:backward": "no"}, (True, True, True)),
        (AGAINST | {"taxi:forward": "yes"}, (True, True, False)),
        (AGAINST | {"lanes:psv:forward": "1"}, (True, True, False)),
        (AGAINST | {"oneway:bus": "no"}, (True, True, True)),
        (AGAINST | {"busway:left": "opposite_lane"}, (True, True, True)),
        (AGAINST | {"oneway:bicycle": "no", "psv": "yes"}, (False, True, False)),
        (AGAINST | {"oneway:conditional": "no @ (Sa,Su; PH)"}, (True, True, False)),
        (AGAINST | {"oneway:conditional": "yes @ (16:00-19:00)"}, (True, True, False)),
        (AGAINST | {"oneway:conditional": "no @ (weight>7.5)"}, (False, True, False)),
        (ROAD | {"oneway:conditional": "yes @ (07:00-09:00)"}, (True, True, False)),
        (ROAD | {"access": "no", "taxi:conditional": "yes @ (20:00-06:00)"}, (True, True, False)),
        (ROAD | {"motor_vehicle:conditional": "no @ (Su)"}, (True, True, False)),
        (
            {"highway": "pedestrian", "vehicle:conditional": "yes @ (06:00-11:00)"},
            (True, True, False),
        ),
    ],
)
def test_what_a_taxi_may_drive(way, expected):
    found = tags.describe_way(way)
    assert (
        found and (found["forward"], found["backward"], found["forward_restricted"])
    ) == expected


@pytest.mark.parametrize(
    ("text", "kmh"),
    [("50", 50), ("30 mph", 48.28), ("50;70", 50), ("RU:urban", 60), ("DE:zone30", 30)]
    + [("DE:urban", 50), ("DE:rural", 100), ("GB:nsl_single", 96.56), ("GB:zone20", 32.19)]
    + [("BE-VLG:rural", 70), ("DE:zone:30", 30), ("DE:motorway", np.nan)]
    + [(text, np.nan) for text in ("none", "signals", "0", None)],
)
def test_speed_limits(text, kmh):
    assert speed_limits.limit_kmh(text) == pytest.approx(kmh, abs=0.01, nan_ok=True)


def test_ways_are_cut_at_junctions_and_at_the_border(tmp_path):
    nodes = CROSS | {6: (3, 0), 7: (4, 0)}
    ways = {
        1: ([2, 1, 1, 3, 99, 6, 7], ROAD | {"oneway": "-1"}),
        2: ([4, 1, 5], ROAD | {"oneway": "yes"}),
    }
    network = write_osm(tmp_path / "clipped.osm", nodes, ways | {3: ([98, 7, 97], ROAD)})
    assert ends(network) == [(1, 2), (1, 5), (3, 1), (4, 1), (7, 6)]


@pytest.mark.parametrize(
    ("to_way", "rule", "banned"),
    [
        (3, {"restriction": "no_left_turn"}, {4}),
        (2, {"restriction": "only_straight_on"}, {2, 4, 5}),
        (1, {"restriction": "no_u_turn"}, {2}),
        (3, {"restriction": "no_left_turn", "except": "bicycle;psv"}, set()),
        (3, {"restriction:hgv": "no_left_turn"}, set()),
        (3, {"restriction:motorcar": "no_left_turn"}, {4}),
        (3, LEFT | {"type": "restriction:hgv"}, set()),
        (3, LEFT | {"type": "restriction:bus"}, set()),
        (3, LEFT | {"type": "restriction:motorcar"}, {4}),
        (3, LEFT | {"type": "restriction", "except": "bus"}, {4}),
        (3, LEFT | {"restriction:conditional": "none @ (22:00-06:00)"}, set()),
        (3, LEFT | {"hour_on": "07:00", "hour_off": "09:00"}, set()),
        (3, {"restriction:conditional": "no_left_turn @ (07:00-09:00)"}, set()),
        (77, {"restriction": "only_left_turn"}, set()),
    ],
)
def test_turn_restrictions(tmp_path, to_way, rule, banned):
    ways = {way: ([1, way + 1], ROAD) for way in range(1, 5)}
    network = write_osm(tmp_path / "cross.osm", CROSS, ways, [(1, 1, to_way, rule)])
    turns, edges = network.turns, network.edges
    assert set(edges.v[turns.onto[turns.banned]]) == banned
    assert set(edges.u[ragged.row_of_each(turns.offsets)[turns.banned]]) <= {2}


def test_ids_outlive_a_map_update(tmp_path):
    ways = {1: ([2, 1, 3], ROAD), 2: ([4, 1, 5], ROAD), 3: ([3, 6, 7, 3], ROAD)}
    nodes = CROSS | {6: (2, 1), 7: (2, -1)}
    old = write_osm(tmp_path / "old.osm", nodes, ways)
    ways |= {1: ([2, 8, 1, 3], ROAD | {"name": "Renamed"}), 4: ([2, 4], ROAD)}
    new = write_osm(tmp_path / "new.osm", nodes | {8: (-0.5, 0.1), 6: (2.1, 1)}, ways)
    assert old.network_id != new.network_id
    before, after = (
        set(zip(n.edges.edge_id, n.edges.u, n.edges.v, strict=True)) for n in (old, new)
    )
    assert len(before) == 10
    assert before < after


def test_ids_are_the_same_in_every_release(tmp_path):
    network = write_osm(tmp_path / "one.osm", CROSS, {7: ([1, 2], ROAD | {"oneway": "yes"})})
    assert network.edges.edge_id.tolist() == [4279692386877731, 7007207403907086]
    assert network.is_wrong_way.tolist() == [False, True]


def test_xml_and_pbf_give_one_network_and_the_cache_follows_the_content(
    tmp_path, roads, monkeypatch
):
    monkeypatch.setenv("TRAJLIB_CACHE", str(tmp_path))
    city.write_city(tmp_path / "roads.osm")
    assert trajlib.read_roads(tmp_path / "roads.osm").network_id == roads.network_id
    (cached,) = (tmp_path / "networks").iterdir()
    written_ns = cached.stat().st_mtime_ns
    assert (trajlib.read_roads(tmp_path / "roads.osm").turns.onto == roads.turns.onto).all()
    assert cached.stat().st_mtime_ns == written_ns
    cached.write_bytes(cached.read_bytes()[:999])
    assert trajlib.read_roads(tmp_path / "roads.osm").network_id == roads.network_id
    city.write_city(tmp_path / "roads.osm", seed=1)
    assert trajlib.read_roads(tmp_path / "roads.osm").network_id != roads.network_id


def test_a_bad_extract_gets_a_clear_error(tmp_path):
    (tmp_path / "junk.osm.pbf").write_bytes(b"not a map")
    with pytest.raises(trajlib.DataError, match="not a readable OpenStreetMap file"):
        trajlib.read_roads(tmp_path / "junk.osm.pbf")
    with pytest.raises(trajlib.DataError, match="no road that a taxi can drive"):
        write_osm(tmp_path / "park.osm", CROSS, {1: ([1, 2], {"highway": "footway"})})
    with pytest.raises(trajlib.DataError, match="no road file"):
        trajlib.read_roads(tmp_path / "absent.osm")


@pytest.mark.parametrize("simplify", [True, False])
def test_an_osmnx_graph_gives_the_same_streets_without_the_footpaths(tmp_path, roads, simplify):
    city.write_city(tmp_path / "roads.osm")
    graph = osmnx.graph_from_xml(tmp_path / "roads.osm", simplify=simplify, retain_all=True)
    network = trajlib.read_roads(osmnx.project_graph(graph) if simplify else graph)
    assert network.edges.length_m.sum() == pytest.approx(roads.edges.length_m.sum(), rel=2e-3)
    assert "footway" not in set(trajlib.edges_frame(network).highway)


@pytest.fixture
def osm_server(city_file, tmp_path, monkeypatch):
    """Overpass and Nominatim, on loopback, for the simulated city."""
    monkeypatch.setenv("TRAJLIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TRAJLIB_DATA", str(tmp_path / "data"))
    elements = [
        {"type": "node", "id": item.id, "lon": item.lon, "lat": item.lat}
        if item.is_node()
        else {
            "type": "way",
            "id": item.id,
            "nodes": [n.ref for n in item.nodes],
            "tags": dict(item.tags),
        }
        for item in osmium.FileProcessor(city_file)
    ]
    outline = shapely.box(-30.1, 39.9, -29.9, 40.1)
    place = {"geojson": outline.__geo_interface__, "boundingbox": [39.9, 40.1, -30.1, -29.9]}
    place |= {"lat": 40, "lon": -30, "importance": 1, "osm_id": 1, "osm_type": "relation"}
    queries = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status = "\n\n\nRate limit: 2\n2 slots available now.\n"
            self.answer(
                status if "status" in self.path else json.dumps([place] * ("Sim" in self.path))
            )

        def do_POST(self):
            queries.append(
                unquote_plus(self.rfile.read(int(self.headers["Content-Length"])).decode())
            )
            self.answer(json.dumps({"elements": elements}))

        def answer(self, text):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield {"overpass_url": url, "nominatim_url": url}, queries
        server.shutdown()


@pytest.mark.parametrize("where", [{"place": "Simulated"}, {"bbox": (-30.1, 39.9, -29.9, 40.1)}])
def test_a_download_gives_the_extracts_network_and_happens_once(osm_server, roads, where):
    urls, queries = osm_server
    for _ in range(2):
        assert download_roads(RoadsConfig(**where, **urls)).network_id == roads.network_id
    assert len(queries) == 1
    assert "service" in queries[0]
    assert not osmnx.settings.all_oneway


def test_a_download_outlives_the_cache_until_another_edition_is_named(osm_server, tmp_path):
    urls, queries = osm_server
    download_roads(RoadsConfig(place="Simulated", **urls))
    shutil.rmtree(tmp_path / "cache" / "networks")
    download_roads(RoadsConfig(place="Simulated", **urls))
    assert len(queries) == 1
    for edition in (datetime.date(2027, 1, 5), "2027-01-05", None):
        download_roads(RoadsConfig(place="Simulated", edition=edition, **urls))
    assert len(queries) == 2


@pytest.mark.parametrize(("margin_deg", "downloads"), [(0, 0), (0.2, 1), (-0.005, 1)])
def test_a_download_that_only_the_cache_holds_is_kept(
    osm_server, roads, tmp_path, margin_deg, downloads
):
    urls, queries = osm_server
    cached = tmp_path / "cache" / "networks" / "0123456789abcdef.npz"
    roads.save(cached)
    with np.load(cached) as arrays:
        newer = ("summary", "barriers", "banned_paths")
        older = {name: arrays[name] for name in arrays if not name.startswith(newer)}
    np.savez(cached, **older)
    bbox = trajlib.edges_frame(roads).total_bounds + margin_deg * np.array([-1, -1, 1, 1])
    config = RoadsConfig(bbox=tuple(bbox), **urls)
    assert download_roads(config).network_id == roads.network_id
    cached.unlink()
    assert download_roads(config).network_id == roads.network_id
    assert len(queries) == downloads


def test_an_unknown_place_gets_a_clear_error(osm_server):
    with pytest.raises(trajlib.DataError, match="Cannot download the roads of Nowhere"):
        download_roads(RoadsConfig(place="Nowhere", **osm_server[0]))
