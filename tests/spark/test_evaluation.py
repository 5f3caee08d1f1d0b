"""The evaluation job."""

import json

import pandas as pd
import pytest

from tests.models.learning import errors_m
from tests.spark.fleet import history, recover
from trajlib.cli import main
from trajlib.simulate.receiver import observe
from trajlib_models.training.validation import Validation


def evaluate(fleet, *options):
    path = fleet.folder / "figures.json"
    assert main(["evaluate", "--config", fleet.config, "--json", str(path), *options]) == 0
    return pd.DataFrame(json.loads(path.read_text())).set_index(["case", "method"])


def test_evaluation_on_held_back_history(fleet):
    figures = evaluate(fleet, "--cases", "random-8", "uniform-1")
    thinned = figures.loc["random-8"]
    assert thinned.index.tolist() == ["linear", "linear+hmm", "hmm", "routetiming@1"]
    assert thinned.accuracy[1:].is_monotonic_increasing
    assert (thinned.trips == history(fleet).facts["test"]["trips"]).all()
    assert figures.loc[("uniform-1", "hmm"), ["accuracy", "f1", "mae_m"]].tolist() == [1, 1, 0]


def test_evaluation_scores_the_prepared_thinning_by_default(fleet):
    figures = evaluate(fleet, "--model", "linear")
    past = history(fleet)
    as_validated = Validation(past, 6000, new_to={"history": {"train": past.facts["validation"]}})
    assert len(figures.index.levels[0]) == 6
    assert figures.hidden_mean_m["prepared", "linear"] == pytest.approx(
        as_validated.linear_mean_m, rel=0.02
    )


def test_evaluation_on_the_users_dense_file_and_its_feed(fleet):
    dense = observe(fleet.truth, every_s=15).drop(columns="vehicle_id")
    dense.to_parquet(fleet.folder / "dense.parquet")
    figures = evaluate(
        fleet, "--model", "hmm", "--dense", str(fleet.folder / "dense.parquet"), "--sparse"
    )
    feed = observe(fleet.truth, every_s=90, with_readings=True)
    errors = errors_m(dense, recover(fleet, feed, model="hmm").points)
    assert figures.hidden_mean_m["feed", "hmm"] == pytest.approx(errors.mean(), rel=0.01)
