"""Maps and zones as exports and merges leave them: as CSV, reversed, repeated or incomplete."""

import gzip
import json
import math

import geopandas as gpd
import numpy as np
import osmium
import pandas as pd
import pytest
import shapely

import trajlib
from tests.drawing import degrees
from tests.roads.drawn import lawful, table
from trajlib.config.city import AreaConfig, ZonesConfig
from trajlib.fleet.areas import read_polygons
from trajlib.fleet.zones import zones_at
from trajlib.roads.readers import osm_versions

STREETS = table(
    [(0, 0), (100, 0)],
    [(100, 0), (100, 100)],
    edge_id=[2**62 + 1, 7],
    u=[1, 2],
    v=[2, 3],
    oneway=[True, False],
    name=["Rua São João, 1; norte", "NA"],
).to_crs(4326)
ATTRIBUTES = pd.DataFrame(STREETS.drop(columns="geometry"))
WKT = STREETS.geometry.to_wkt(rounding_precision=-1)
PROJECTED_WKT = STREETS.to_crs(3857).geometry.to_wkt(rounding_precision=-1)
CSV = ATTRIBUTES.assign(geometry=WKT).to_csv(index=False)


def to_csv(geometry, **options):
    return ATTRIBUTES.assign(the_geom=geometry).iloc[:, ::-1].to_csv(index=False, **options)


def assert_same_edges(actual, expected):
    actual, expected = (lawful(n).set_index("edge_id").sort_index() for n in (actual, expected))
    pd.testing.assert_frame_equal(actual[["u", "v", "name"]], expected[["u", "v", "name"]])
    shapes = [edges.geometry.to_numpy() for edges in (actual, expected)]
    assert shapely.equals_exact(*shapes, tolerance=1e-7).all()


@pytest.mark.parametrize(
    ("name", "content", "crs"),
    [
        ("a.csv", CSV, None),
        (
            "a.CSV",
            "\ufeffRoads;;\r\n\r\n" + to_csv(WKT, sep=";", lineterminator="\r\n") + ";;",
            None,
        ),
        ("a.tsv.gz", gzip.compress(to_csv(WKT, sep="\t").encode()), None),
        ("concatenated.csv", CSV * 2, None),
        ("ewkt.csv", to_csv("SRID=3857;" + PROJECTED_WKT), None),
        ("wkb.csv", to_csv(STREETS.geometry.to_wkb(hex=True)), None),
        ("projected.csv", to_csv(PROJECTED_WKT), "EPSG:3857"),
        ("plain.parquet", ATTRIBUTES.assign(wkt=WKT).to_parquet(), None),
        ("gmns/link.csv", CSV, None),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_table_with_wkt_gives_the_same_edges(tmp_path, name, content, crs):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.with_name("node.csv").write_text("id,geometry\n1,POINT (0 0)\n")
    network = trajlib.read_roads(tmp_path / name.split("/")[0], crs=crs)
    assert_same_edges(network, trajlib.read_roads(STREETS))


def test_speed_limits_as_a_spreadsheet_writes_them():
    network = trajlib.read_roads(STREETS.assign(oneway=True, maxspeed=["43,2", "3.6E+01"]))
    limits_mps = network.edges.speed_limit_mps[lawful(network).index]
    assert sorted(limits_mps) == pytest.approx([10, 12])


def test_a_dataframe_with_wkt_gives_the_same_edges():
    assert_same_edges(trajlib.read_roads(ATTRIBUTES.assign(wkt=WKT)), trajlib.read_roads(STREETS))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (to_csv(PROJECTED_WKT).encode(), "Name their CRS"),
        (CSV.encode("cp1252"), "Save it as UTF-8"),
        (CSV.partition("\n")[2].encode(), "no header"),
        (ATTRIBUTES.to_csv().encode(), "no column of WKT"),
        (to_csv([WKT[0], WKT[1][:-9]]).encode(), "Row 2 .* no valid geometry in `the_geom`"),
    ],
    ids=["metres", "encoding", "no header", "no geometry", "truncated"],
)
def test_an_unusable_csv_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(trajlib.DataError, match=message):
        trajlib.read_roads(tmp_path / "a.csv")


@pytest.mark.parametrize("block_m", [1.0, 40.0, 400.0])
@pytest.mark.parametrize("reversed_share", [0.2, 0.6, 1.0])
def test_lines_drawn_from_v_to_u_are_read_from_u_to_v(block_m, reversed_share):
    # A block, a street in both directions, a dead end, and a chain.
    nodes = [(0, 0), (1, 0), (1, 1), (0, 1), (2, 0), (-1, 0), (1, 2), (1, 3)]
    pairs = [(0, 1), (1, 2), (2, 3), (3, 0), (1, 4), (4, 1), (5, 0), (2, 6), (6, 7)]
    lines = block_m * np.array(nodes, float)[pairs]
    is_reversed = np.random.default_rng(0).random(len(pairs)) < reversed_share
    drawn = np.where(is_reversed[:, None, None], lines[:, ::-1], lines)
    u, v = zip(*pairs, strict=True)
    actual, expected = (
        trajlib.read_roads(table(*x, u=u, v=v, oneway=True)) for x in (drawn, lines)
    )
    assert actual.network_id == expected.network_id
    assert f"{is_reversed.sum()} lines are drawn from `v` to `u`" in actual.summary


def test_scattered_ends_at_a_consolidated_junction_are_not_reversed():
    lines = [[(-200, 0), (-15, 0)], [(10, 5), (22, 5)], [(0, 15), (0, 200)], [(25, 0), (200, 0)]]
    network = trajlib.read_roads(table(*lines, u=[1, 2, 2, 3], v=[2, 3, 4, 5], oneway=True))
    assert "drawn from" not in network.summary


def test_the_newest_version_of_a_repeated_row_counts():
    current = STREETS.assign(version=2)
    merged = pd.concat([current, STREETS.assign(version=1, oneway=False, name="old"), current])
    network = trajlib.read_roads(merged.reset_index(drop=True))
    assert network.network_id == trajlib.read_roads(current).network_id
    assert "listed twice 4" in network.summary


def format_node(node_id, x, y, version=1, tags=""):
    lon, lat = degrees(x, y)
    return f"n{node_id} v{version} T{tags} x{lon:.7f} y{lat:.7f}"


UNCHANGED = [format_node(1, 0, 0), format_node(3, 200, 0), format_node(4, 200, 100)]
UNCHANGED += [
    format_node(5, 300, 0),
    "w2 v1 Thighway=primary Nn3,n4",
    "w3 v1 Thighway=primary Nn3,n5",
]
OLD_OBJECTS = [
    format_node(2, 100, 30, tags="barrier=bollard"),
    "w1 v1 Thighway=primary Nn1,n2,n3",
    "w4 v1 Thighway=primary Nn1,n4",
    "w5 v1 Thighway=primary Nn4,n5",
    "r1 v1 Ttype=restriction,restriction=no_left_turn Mw1@from,n3@via,w2@to",
]
NEW_OBJECTS = [
    format_node(2, 100, 0, version=2),
    "w1 v2 Thighway=primary,oneway=yes Nn1,n2,n3",
    "w4 v2 Trazed:highway=primary Nn1,n4",
    "w5 v2 dD Thighway=primary Nn4,n5",
    "r1 v2 Ttype=restriction,restriction=no_straight_on Mw1@from,n3@via,w3@to",
]


@pytest.mark.parametrize("max_unchecked_bytes", [0, 10**6])
@pytest.mark.parametrize("order", [1, -1], ids=["old first", "new first"])
def test_the_newest_version_of_each_osm_object_counts(
    tmp_path, monkeypatch, order, max_unchecked_bytes
):
    def read_objects(name, objects):
        (tmp_path / "objects.opl").write_text("\n".join(objects) + "\n")
        with osmium.SimpleWriter(osmium.io.File(tmp_path / name, "osh")) as writer:
            osmium.apply(tmp_path / "objects.opl", writer)
        return trajlib.read_roads(tmp_path / name)

    monkeypatch.setenv("TRAJLIB_CACHE", str(tmp_path))
    monkeypatch.setattr(osm_versions, "MAX_UNCHECKED_BYTES", max_unchecked_bytes)
    merged = read_objects("a.osm", [*UNCHANGED, *OLD_OBJECTS, *NEW_OBJECTS, *UNCHANGED][::order])
    newest = read_objects("b.osm", [*UNCHANGED, *NEW_OBJECTS[:2], NEW_OBJECTS[-1]])
    assert merged.network_id == newest.network_id
    assert sorted(lawful(merged).osm_way_id) == [1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("flags", "expected_lengths_m"),
    [
        ([{"values": ["is_bridge"]}], [100, 300]),
        ([{"values": ["is_bridge", "is_under_construction"], "between": None}], [100]),
        ([{"values": ["is_under_construction"], "between": [0.2, 0.6]}], [60, 100, 120]),
        (json.dumps([{"values": ["is_abandoned"]}]), [100]),
    ],
)
def test_overtures_roads_under_construction_are_dropped(flags, expected_lengths_m):
    segments = table(
        [(0, 0), (300, 0)], [(300, 0), (300, 100)], id=["a", "b"], road_flags=[flags, None]
    ).assign(connectors=None, version=3, **{"class": "primary"})
    outdated = segments.assign(version=2, road_flags=None)
    network = trajlib.read_roads(pd.concat([outdated, segments], ignore_index=True))
    assert sorted(lawful(network).length_m.round())[::2] == expected_lengths_m


WEST, EAST = shapely.box(0, 0, 1, 1), shapely.box(1, 0, 2, 1)


def test_zones_with_no_name_or_geometry_are_skipped(tmp_path, caplog):
    shapes = [WEST, EAST, None, shapely.Polygon()]
    zones = gpd.GeoDataFrame({"name": [7, math.nan, 8, 9]}, geometry=shapes, crs=4326)
    zones.to_file(tmp_path / "zones.gpkg")
    zones.to_csv(tmp_path / "zones.csv", float_format="%g", na_rep="NULL")
    for name in ("zones.gpkg", "zones.csv"):
        polygons = read_polygons(ZonesConfig(path=str(tmp_path / name)))
        found = zones_at(polygons, np.array([0.5, 1.5, math.nan]), np.array([0.5, 0.5, 0.5]))
        assert found.to_pylist() == ["7", None, None]
    assert "have no name" in caplog.text


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("config_class", [ZonesConfig, AreaConfig])
@pytest.mark.parametrize(
    ("vertices", "value"), [([2], math.nan), ([0, 4], math.nan), ([2], math.inf)]
)
def test_a_polygon_with_a_non_finite_vertex_is_refused(tmp_path, config_class, vertices, value):
    ring = shapely.get_coordinates(EAST)
    ring[vertices, 0] = value
    geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
    feature = {"type": "Feature", "properties": {"name": "a"}, "geometry": geometry}
    (tmp_path / "zones.geojson").write_text(json.dumps(feature))
    with pytest.raises(trajlib.DataError, match=r"zones\.geojson has .* NaN"):
        read_polygons(config_class(path=str(tmp_path / "zones.geojson")))
