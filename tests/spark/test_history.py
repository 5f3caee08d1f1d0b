"""The prepared history: its splits, its sparse table, and what is kept beside it."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sedonadb
import torch
import yaml

import trajlib
from tests.spark.fleet import history
from trajlib.cli import main
from trajlib.core import packed
from trajlib.learning import rcp
from trajlib.learning.history_tables import SPLITS, Thinned
from trajlib.learning.store import Store
from trajlib.recovery.interface import ModelSetup
from trajlib.simulate.receiver import observe
from trajlib_models.common.learned_map.fitting import KEPT_AS, fit_statistics
from trajlib_models.training.brief import train_briefly


def test_splits_are_whole_trips_in_order_of_time(fleet):
    splits = [
        [part.trips for part in history(fleet).dense(split)]
        for split in ("train", "validation", "test")
    ]
    starts = [
        np.concatenate([trips.time_us[trips.offsets[:-1]] for trips in split]) for split in splits
    ]
    assert starts[0].max() < starts[1].min() <= starts[1].max() < starts[2].min()
    assert [len(part) for part in starts] == pytest.approx([2880, 160, 160], abs=5)


def test_a_history_is_stale_when_what_it_came_from_changes(fleet, tmp_path):
    assert history(fleet, "step_s=5", "warehouse=elsewhere") is not None
    pd.read_parquet(fleet.folder / "history.parquet")[:99].to_parquet(tmp_path / "history.parquet")
    for change in (
        "training.one_in=[3]",
        "cleaning.stay_s=60",
        f"history.path={tmp_path}/history.parquet",
    ):
        assert history(fleet, change) is None


def test_the_sparse_match_is_what_the_night_would_find(fleet):
    rows = next(history(fleet).rows("sparse", "test"))
    sparse = packed.unpack_trips(rows)
    assert len(sparse.time_us) < len(rows["is_seen"].flatten()) / 2
    trip_id = np.repeat(np.arange(sparse.size), np.diff(sparse.offsets))
    time = pd.to_datetime(sparse.time_us, unit="us", utc=True)
    fixes = pd.DataFrame({"trip_id": trip_id, "time": time, "lon": sparse.lon, "lat": sparse.lat})
    fixes = fixes.join(pd.DataFrame(sparse.readings))
    assert pa.array(trajlib.match(fixes, fleet.roads).points.edge_id) == rows["edge_ids"].flatten()


def test_models_learn_from_the_sparse_table_as_from_thinning_the_dense_one(
    fleet, tmp_path, monkeypatch
):
    shutil.copytree(fleet.store.location, tmp_path / "store")
    past = history(fleet, f"model_store={tmp_path}/store")
    model = train_briefly("grftrajrec", ModelSetup(fleet.roads), past, 1, graph="candignn")
    stored = next(past.thinned("test", with_rcp=True)).take(np.arange(5, 60))
    afresh = Thinned.of(stored.dense, past.config.training, past.config.training.seed)
    expected = list(model.lessons(afresh, np.random.default_rng(0)))
    monkeypatch.delattr("trajlib_models.grftrajrec.inputs.candidate_probabilities")
    found = list(model.lessons(stored, np.random.default_rng(0)))
    assert len(found[0]["rcp_key"]) > 1000
    torch.testing.assert_close(found, expected, equal_nan=True)
    assert next(past.thinned("test")).rcp is None


def test_a_learned_map_is_fitted_once_for_a_history_and_a_budget(fleet, tmp_path):
    shutil.copytree(fleet.store.location, tmp_path / "store")
    past = history(fleet, f"model_store={tmp_path}/store")
    setup = ModelSetup(fleet.roads)

    def budget_s(seconds):
        return fit_statistics(setup, past, seconds, 0).info["fitting_budget_s"]

    shared = fit_statistics(setup, past, 1, 0).arrays["cost_factor"]
    assert (shared == fleet.store.load("routetiming/1").arrays["cost_factor"]).all()
    assert [budget_s(25), budget_s(1)] == [25, 25]
    past.facts["fingerprint"] = "another"
    assert budget_s(1) == 1
    (tmp_path / f"store/history/cities/{past.config.city}/{KEPT_AS}.safetensors").write_text("cut")
    assert budget_s(0.5) == 0.5


def test_rcp_is_sedonas_distance_join(fleet):
    rows = next(history(fleet).rows("sparse", "test"))[:25]
    sparse, metric_crs = packed.unpack_trips(rows), "+proj=aeqd +lon_0=-30 +lat_0=40 +ellps=WGS84"
    edges = trajlib.edges_frame(fleet.roads).query("not wrong_way").to_crs(metric_crs)
    spots = edges.geometry.from_xy(sparse.lon, sparse.lat, crs=4326).to_crs(metric_crs)
    trip = np.repeat(np.arange(25), np.diff(sparse.offsets))
    sedona = sedonadb.connect()
    for name, shapes, columns in (
        ("fixes", spots, {"trip": trip, "reach": rcp.reach_m(sparse)}),
        ("lines", edges.geometry, {"edge_id": edges.edge_id}),
    ):
        sedona.create_data_frame(pa.table(columns | {"wkb": shapes.to_wkb()})).to_view(name)
    counts = (
        sedona.sql("""
        SELECT trip, edge_id, count(*) AS near FROM fixes JOIN lines
        ON ST_DWithin(ST_GeomFromWKB(fixes.wkb), ST_GeomFromWKB(lines.wkb), reach)
        GROUP BY trip, edge_id
    """)
        .to_pandas()
        .set_index(["trip", "edge_id"])["near"]
    )
    stored = rows.to_pandas()[["rcp_edge_ids", "rcp"]].explode(["rcp_edge_ids", "rcp"])
    stored = (
        stored.rename_axis("trip")
        .rename(columns={"rcp_edge_ids": "edge_id"})
        .astype({"edge_id": int})
    )
    expected = counts / counts.groupby("trip").transform("sum")
    difference = (
        stored.set_index("edge_id", append=True).rcp.astype(float).sub(expected, fill_value=0)
    )
    assert difference.abs().groupby("trip").sum().mean() < 1e-3  # An edge may lie just on a circle.


def test_with_no_history_a_city_learns_from_its_feeds_recent_days(job, truth, capsys):
    job.settings["feed"]["path"] = "feed/{date}/"
    job.settings |= {"model_store": "trained", "training": {"recent_days": 3, "most_trips": 100}}
    fixes = observe(truth, every_s=90)
    for days_ago in (30, 2, 1, 0):
        moved = fixes.assign(time=fixes.time - pd.Timedelta(days=days_ago))
        job.write(moved, f"feed/{moved.time.min().date()}/fixes.csv")
    config = job.write(yaml.safe_dump(job.settings), "city.yaml")
    assert main(["train", "--config", str(config), "--minutes", "0.02"]) == 0
    assert "trips that neither trained on" in capsys.readouterr().out
    learned = Store(str(job.folder / "trained")).describe("routetiming/1")["history"]
    assert sum(learned[split]["trips"] for split in SPLITS) == pytest.approx(100, abs=20)
    assert learned["train"]["first_start"] > "2025-05-30"
