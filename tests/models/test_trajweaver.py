import numpy as np
import pandas as pd
import pytest
import torch

import trajlib
from tests.drawing import without_ways
from tests.models.learning import errors_m, odd_trips
from tests.promises import assert_sound
from trajlib.learning.comparison import Case
from trajlib.learning.registry import choose_model
from trajlib.recovery.queries import on_grid
from trajlib.simulate.receiver import observe
from trajlib_models.common.place_grid import PlaceGrid
from trajlib_models.trajweaver.zones import zone_at

PLACE = ["lon", "lat"]


@pytest.fixture(scope="module")
def seen(truth):
    return observe(truth, every_s=120)


@pytest.fixture(scope="module")
def model(past, trained):
    return choose_model("trajweaver", trained.location, has_roads=False).build(past.setup)


def test_fixes_never_move_and_far_away_it_is_linear(recover, seen):
    fixes = pd.concat([seen, *odd_trips(seen)])
    points, linear = (recover(fixes, name, None).points for name in ("trajweaver", "linear"))
    assert (
        points[points.observed][PLACE].to_numpy()
        == points[points.observed][["raw_lon", "raw_lat"]].to_numpy()
    ).all()
    is_far = points.trip_id.str.endswith("abroad")
    np.testing.assert_allclose(points[is_far][PLACE], linear[is_far][PLACE], rtol=0, atol=1e-12)


def test_samples_are_seeded_by_trip_and_noisier_than_the_estimate(recover, seen, truth):
    result = recover(seen, "trajweaver", None, samples=3)
    samples = result.samples
    assert len(samples) == 3 * len(result.points)
    assert 1.1 < errors_m(truth, samples).mean() / errors_m(truth, result.points).mean() < 2
    spread = samples.groupby(["observed", "trip_id", "time"]).lon.nunique()
    assert set(spread[True]) == {1} and (spread[False] == 3).mean() > 0.95

    some = seen[seen.vehicle_id == "taxi-005"]
    alone, reseeded = (recover(some, "trajweaver", None, samples=2, seed=n).samples for n in (0, 1))
    together = alone[["trip_id", "time", "sample"]].merge(samples)
    np.testing.assert_allclose(alone[PLACE], together[PLACE], rtol=0, atol=1e-6)
    assert (alone.lon != reseeded.lon)[~alone.observed].all()
    for options in ({"model": "hmm", "samples": 1}, {"model": "trajweaver", "samples": -1}):
        with pytest.raises(trajlib.ConfigError, match="samples"):
            recover(some, **options)


def test_contexts_count_and_an_unseen_value_works(recover, seen, truth, trained):
    known, spelt_otherwise, unseen, absent = (
        recover(seen.assign(parcel=parcel), "trajweaver", None).points
        for parcel in (1, "1.0", "piano", None)
    )
    assert known.lon.equals(spelt_otherwise.lon) and unseen.lon.equals(absent.lon)
    assert not known.lon.equals(unseen.lon)
    assert errors_m(truth, unseen).mean() < 1.05 * errors_m(truth, known).mean()
    with pytest.raises(trajlib.ConfigError, match="column 'parcel'"):
        trajlib.recover(seen, model="trajweaver", model_store=trained.location)


def test_a_context_that_the_history_lacks_is_refused(past):
    with pytest.raises(trajlib.ConfigError, match=r"'waybill' is neither in history\.keep"):
        past.train("trajweaver", 0, contexts=["waybill"])


def test_the_zone_raster_agrees_with_the_polygons(model, past, seen):
    lon, lat = np.array(seen.lon), np.array(seen.lat)
    spots = past.zones.geometry.from_xy(lon, lat, crs=4326).to_frame("geometry")
    names = spots.sjoin(past.zones, how="left").groupby(level=0).zone.min().fillna("")
    found = np.array(["", *sorted(past.zones.zone)])[
        zone_at(model.stored.arrays, model.area.metres(lon, lat))
    ]
    assert (found == names).mean() > 0.98


def test_the_place_grid_blends_cells_and_its_gradient_is_right(model):
    grid = PlaceGrid(model.stored.arrays, model.settings.cells_m, 1).double()
    xy = torch.tensor([[3.0, -40], [700, 81], [1e7, 0]], dtype=torch.float64)
    table = torch.ones_like(grid.table, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda t: torch.func.functional_call(grid, {"table": t}, xy), table, fast_mode=True
    )
    assert torch.func.functional_call(grid, {"table": table}, xy)[:, -1].tolist() == pytest.approx(
        [1, 1, 0]
    )


@pytest.mark.parametrize("name", ["hmm", "grftrajrec"])
def test_it_draws_what_is_off_the_map_and_nothing_else(
    name, recover, seen, truth, city_file, roads, tmp_path
):
    edges = trajlib.edges_frame(roads)
    gone = set(edges.osm_way_id[edges.bounds.maxx > edges.bounds.maxx.quantile(0.75)])
    smaller = without_ways(city_file, tmp_path / "west.osm.pbf", gone.__contains__)
    fixes = pd.concat([seen, *odd_trips(seen)])
    plain, woven = (recover(fixes, name, smaller, off_map_model=m) for m in (None, "trajweaver"))
    assert_sound(woven.points, woven.traversals, woven.trips, trajlib.edges_frame(smaller))
    is_off = plain.points.edge_id.isna() & ~plain.points.observed
    np.testing.assert_allclose(
        plain.points[~is_off][PLACE], woven.points[~is_off][PLACE], rtol=0, atol=1e-9
    )
    assert plain.traversals.edge_id.equals(woven.traversals.edge_id)
    assert (
        errors_m(truth, woven.points[is_off]).mean()
        < 0.95 * errors_m(truth, plain.points[is_off]).mean()
    )
    with pytest.raises(trajlib.ConfigError, match="must need no roads"):
        recover(seen, name, off_map_model="hmm")


SMALL = {
    "widths": [16, 16],
    "blocks": 1,
    "expansion": 1,
    "heads": 1,
    "head_width": 8,
    "window_slots": 32,
}
VARIANTS = [
    {"preset": "paper"},
    {"guide": False, "sampler": "ddpm"},
    {"contexts": [], "slots": "asked"},
]


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
def test_each_variant_trains_and_samples(changes, past):
    variant = past.train("trajweaver", 3, **SMALL | changes)
    dense = past.days[-1].take(np.arange(3))
    dense = dense._replace(trips=Case("uniform", 4).of(dense.trips))
    queries = on_grid(dense.trips, 5_000_000)
    lon, _ = variant.sample(dense.trips, queries, dense.context, 2, 0)
    is_inferred = queries.is_inferred(dense.trips)
    assert (lon[:, ~is_inferred] == dense.trips.lon).all()
    assert np.isfinite(lon).all() and (lon[0] != lon[1])[is_inferred].mean() > 0.6
