"""Training, promotion, and what the night makes of the stored versions."""

import shutil

import numpy as np
import pytest

import trajlib
from tests.promises import assert_sound
from tests.spark.fleet import DATE, history
from trajlib.cli import main
from trajlib.learning.store import Store
from trajlib_models.training.validation import Validation


def test_the_version_describes_itself(fleet):
    info = fleet.store.describe("routetiming/1")
    assert info["city"] == fleet.settings["city"]
    assert (info["format_version"], info["network_id"]) == (1, fleet.roads.network_id)
    assert info["history"]["train"]["first_start"].startswith("2025-06-12")
    assert info["validation"]["within_radius90"] == pytest.approx(0.9, abs=0.02)
    assert len(info["progress"]["curve"]) > 1
    kept = info["progress"]["curve"][info["progress"]["kept_check"]]
    assert kept["mean_m"] < info["baselines"]["hmm"]["mean_m"]
    assert fleet.store.promotions()[0] == "routetiming@1"


def test_the_night_runs_the_promoted_model_and_keeps_the_promises(fleet):
    assert fleet.run(DATE) == fleet.run(DATE, "warehouse=again", "partitions=5") == 0
    assert set(fleet.read("runs").model_version) == {fleet.store.promotions()[-1]}
    tables = [fleet.read(table) for table in ("points", "traversals", "trips")]
    assert_sound(*tables, trajlib.edges_frame(fleet.roads))
    points, again = (
        fleet.read("points", w).sort_values(["trip_id", "time"]) for w in ("warehouse", "again")
    )
    np.testing.assert_allclose(points[["lon", "lat"]], again[["lon", "lat"]], rtol=0, atol=1e-6)


def test_training_resumes_and_only_a_winner_that_is_no_experiment_is_promoted(
    fleet, tmp_path, monkeypatch, capsys
):
    shutil.copytree(fleet.store.location, tmp_path / "store")
    store = Store(str(tmp_path / "store"))
    common = ["--config", fleet.config, f"--set=model_store={tmp_path}/store"]
    train = ["train", *common, "--model", "routetiming", "--minutes"]
    assert main([*train, "0.001"]) == 0
    assert store.promotions() == ["routetiming@1"]
    assert list(store.describe("routetiming/2")["baselines"]) == ["hmm", "routetiming@1"]
    assert main(["rollback", *common]) == 0

    saved, save = [], Store.save

    def save_then_die(self, path, model):
        save(self, path, model)
        saved.append(model.info["progress"])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "save", save_then_die)
        main([*train, "0.15", "--experiment"])
    assert store.versions("routetiming") == [1, 2]
    assert main([*train, "0.15", "--experiment"]) == 0
    progress = store.describe("routetiming/3")["progress"]
    assert progress["curve"][0] == saved[0]["curve"][0]
    assert progress["steps"] > saved[0]["steps"]
    assert not list((tmp_path / "store").glob("*/checkpoint*"))
    assert not any(name.startswith("optimizer") for name in store.load("routetiming/3").arrays)
    assert store.promotions() == []
    assert main(["models", *common]) == 0
    assert capsys.readouterr().out.splitlines()[-1].endswith("experiment")


def test_the_papers_models_train_and_run_together_in_the_night(fleet, tmp_path):
    store = f"model_store={tmp_path}/store"
    shutil.copytree(fleet.store.location, tmp_path / "store")
    for name in ("grftrajrec", "trajweaver"):
        options = ["--model", name, "--minutes", "0.1", f"--set={store}"]
        assert main(["train", "--config", fleet.config, *options]) == 0
    assert "trajweaver@1" not in Store(str(tmp_path / "store")).promotions()
    assert Store(str(tmp_path / "store")).load("trajweaver/1").arrays["zone_cells"].any()
    settings = (
        store,
        "model=grftrajrec",
        "off_map_model=trajweaver",
        "warehouse=papers",
        "partitions=3",
    )
    assert fleet.run(DATE, *settings) == 0
    versions = fleet.read("runs", "papers")[["model_version", "off_map_model_version"]]
    assert versions.to_numpy().tolist() == [["grftrajrec@1", "trajweaver@1"]]
    tables = [fleet.read(table, "papers") for table in ("points", "traversals", "trips")]
    assert_sound(*tables, trajlib.edges_frame(fleet.roads))
    assert "model_failed" not in set(tables[2].status)


def test_a_rival_meets_only_trips_that_it_has_not_trained_on(fleet):
    past = history(fleet)

    def trips(until):
        trained = past.facts["train"] | {"last_start": past.facts[until]["last_start"]}
        return Validation(past, 6000, new_to={"history": {"train": trained}}).trips

    assert trips("train") == pytest.approx(past.facts["validation"]["trips"], abs=2)
    assert trips("validation") == pytest.approx(past.facts["test"]["trips"], abs=2)
    with pytest.raises(trajlib.DataError, match="trained on all"):
        trips("test")
