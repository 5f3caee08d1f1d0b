"""Experiments, mistyped locations, rivals, cities and races. No model here is ever built."""

import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from deltalake import CommitProperties, write_deltalake
from pyarrow import fs

from trajlib import ConfigError, DataError
from trajlib.cli import main
from trajlib.config.city import Config
from trajlib.config.section import validated
from trajlib.core.storage import open_location, write_whole
from trajlib.core.vertices import NO_EDGE
from trajlib.learning import prepared, store_lock
from trajlib.learning.registry import check_against_last_run, choose_model
from trajlib.learning.store import Store
from trajlib.recovery.interface import StoredModel
from trajlib_models.training.promotion import Duel, contest

COLUMNS = {"trip": "trip", "time": "time", "lon": "lon", "lat": "lat"}
OTHER_MAP = SimpleNamespace(index_of=lambda edge_ids: np.full(len(edge_ids), NO_EDGE))
SAME_MAP = SimpleNamespace(index_of=lambda edge_ids: edge_ids)


def add(store, name="routetiming", *, promote=False, mean_m=10.0, **info):
    info = {"model": name, "needs_roads": name != "trajweaver", "is_experiment": False} | info
    info |= {"validation": {"mean_m": mean_m, "mean_vs_linear": 0.5}, "trained_at": "2025-01-01"}
    arrays = {"edge_id": np.arange(3), "edge_passes": np.ones(3)}
    pinned = store.add(StoredModel(info, arrays))
    if promote:
        store.promote(pinned)
    return pinned


def choose(wanted, location, city="porto", *, has_roads=True):
    return choose_model(wanted, str(location), has_roads=has_roads, city=city)


def settings(folder, **changes):
    feed = {"path": f"{folder}/past", "columns": COLUMNS}
    values = {"city": "porto", "timezone": "UTC", "warehouse": "w", "feed": feed, "history": feed}
    return values | {"model_store": f"{folder}/trained", "roads": {"path": "map"}} | changes


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "trained"), "porto")


@pytest.fixture(scope="module")
def s3_server(request, tmp_path_factory):
    pytest.importorskip("moto.server")
    # A process of its own, since Arrow may wait for an answer while it holds the GIL.
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]
    log = tmp_path_factory.mktemp("moto") / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output)
    request.addfinalizer(server.terminate)
    while not (address := re.search(r"Running on (http://127\.0\.0\.1:\d+)", log.read_text())):
        assert server.poll() is None
        time.sleep(0.1)
    endpoint = address[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("fleet")
        yield


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    if request.param == "local":
        return str(tmp_path)
    request.getfixturevalue("s3_server")
    return f"s3a://fleet/{tmp_path.name}"


def test_a_name_passes_over_experiments_while_it_can(store):
    add(store, is_experiment=True)
    assert "experiment" in choose("routetiming", store.location).warning
    add(store)
    add(store, is_experiment=True)
    for wanted in ("routetiming", f"{store.location}/routetiming"):
        assert choose(wanted, store.location).version == "routetiming@2"
    assert choose("routetiming@3", store.location).version == "routetiming@3"


def test_a_new_city_runs_before_its_first_training_and_is_told(folder, caplog):
    assert choose("auto", f"{folder}/trained").name == "hmm"
    assert "No training has made a model store" in caplog.text
    add(Store(f"{folder}/trained", "porto"), promote=True)
    assert choose("auto", f"{folder}/trained-no-map", has_roads=False).name == "linear"
    assert choose("auto", f"{folder}/trained2", "braga").name == "hmm"


@pytest.mark.parametrize("typo", ["trianed", "train", "trained_", "trained/routetiming", ""])
def test_a_mistyped_store_is_refused(folder, typo):
    add(Store(f"{folder}/trained", "porto"), promote=True)
    assert choose(f"{folder}/trained", "").version == "routetiming@1"
    with pytest.raises(ConfigError, match="Correct `model_store`"):
        choose("auto", f"{folder}/{typo}")
    assert choose("hmm", f"{folder}/{typo}").name == "hmm"


def test_a_file_or_a_missing_parent_is_refused_and_an_empty_folder_is_meant(store, tmp_path):
    add(store, promote=True)
    for typo in ("unmounted/trained", "trained/promoted.json"):
        with pytest.raises(ConfigError, match="model_store"):
            choose("auto", tmp_path / typo)
    (tmp_path / "trained2").mkdir()
    assert choose("auto", tmp_path / "trained2").warning


def test_the_last_night_shows_a_store_to_be_the_wrong_one(store, tmp_path):
    def check(last, **changes):
        config = validated(Config, settings(tmp_path, **changes))
        check_against_last_run(config, choose(config.model, config.model_store, config.city), last)

    add(store, promote=True)
    store.roll_back(has_roads=True)
    check("routetiming@1")
    elsewhere = str(tmp_path / "models")
    check(None, model_store=elsewhere)
    check("hmm@0.1.0", model_store=elsewhere)
    check("routetiming@1", model_store=elsewhere, model="hmm")
    for change in ({"model_store": elsewhere}, {"city": "braga"}):
        with pytest.raises(ConfigError, match="used routetiming@1"):
            check("routetiming@1", **change)


def test_a_model_without_a_map_gives_way_once_there_are_roads(store):
    add(store, "trajweaver", promote=True)
    choice = choose("auto", store.location)
    assert (choice.name, "no edges" in choice.warning) == ("hmm", True)
    add(store, promote=True)
    add(store, "trajweaver", promote=True)
    assert choose("auto", store.location).version == "routetiming@1"
    assert choose("auto", store.location, has_roads=False).version == "trajweaver@2"
    assert store.roll_back(has_roads=True) == "routetiming@1"


def test_forgotten_roads_are_an_error(store):
    add(store, promote=True)
    with pytest.raises(ConfigError, match="needs roads"):
        choose("auto", store.location, has_roads=False)


def duel(own_m, noise_m=0.0):
    def against(rival):
        rival_m = rival.stored.info["validation"]["mean_m"] if rival.stored else 50.0
        noise = np.resize([noise_m, -noise_m], 100)
        return Duel((own_m + noise) / 100, np.full(100, rival_m / 100))

    return against


@pytest.mark.parametrize("fault", ["1.safetensors", "1.json", "column", "raises"])
def test_a_rival_that_cannot_be_scored_is_not_beaten(store, fault):
    add(store, promote=True, columns=["fare"] * (fault == "column"))
    if "." in fault:
        Path(store.location, "routetiming", fault).write_text("cut")
    score = (lambda _: 1 / 0) if fault == "raises" else duel(5)
    assert "cannot be scored" in contest(store, add(store), SAME_MAP, (), score)
    assert store.promotions() == ["routetiming@1"]
    assert store.roll_back(has_roads=True) == "routetiming@1"


def test_only_an_eligible_winner_is_promoted(store):
    contest(store, add(store), SAME_MAP, (), duel(60))
    for options in ({"is_experiment": True}, {"name": "trajweaver"}):
        contest(store, add(store, **options), SAME_MAP, (), duel(10))
    assert store.promotions() == []
    contest(store, first := add(store), SAME_MAP, (), duel(10))
    contest(store, add(store), SAME_MAP, (), duel(30))
    contest(store, retrained := add(store), OTHER_MAP, (), duel(30))
    assert store.promotions() == [first, retrained]


def test_a_win_within_the_noise_promotes_nothing(store):
    assert "may be chance" in contest(store, add(store), SAME_MAP, (), duel(49, noise_m=10))
    assert store.promotions() == []
    assert "It is promoted" in contest(store, add(store), SAME_MAP, (), duel(47, noise_m=10))


def test_a_version_promoted_meanwhile_must_be_beaten_too(store):
    def score_while_another_wins(rival):
        if not store.promotions():
            add(store, promote=True, mean_m=5)
        return duel(10)(rival)

    verdict = contest(store, add(store), SAME_MAP, (), score_while_another_wins)
    assert "routetiming@2 by 5.0 m" in verdict
    assert store.promotions() == ["routetiming@2"]


def test_trainings_at_once_lose_no_version_and_no_promotion(folder):
    def train(number):
        return add(Store(f"{folder}/trained", f"city{number}"), promote=True)

    with ThreadPoolExecutor(4) as threads:
        added = list(threads.map(train, range(4)))
    store = Store(f"{folder}/trained")
    assert sorted(added) == sorted(store.promotions()) == [f"routetiming@{n}" for n in (1, 2, 3, 4)]
    assert [store.city_of(pinned) for pinned in added] == [f"city{n}" for n in range(4)]


def test_a_killed_holders_ticket_expires(s3_server, monkeypatch):
    system, root = open_location("s3a://fleet/killed")
    write_whole(system, f"{root}/.locks/ticket", b"")
    monkeypatch.setattr(store_lock, "ABANDONED_AFTER_S", 0.5)
    assert add(Store("s3a://fleet/killed")) == "routetiming@1"


@pytest.mark.parametrize("is_of_first_release", [False, True])
def test_cities_keep_to_their_own_versions(store, tmp_path, capsys, is_of_first_release):
    add(store, promote=True)
    add(Store(store.location, "braga"), promote=True)
    for claim in tmp_path.rglob("*.claim") if is_of_first_release else ():
        claim.unlink()
    for wanted in ("auto", "routetiming"):
        assert choose(wanted, store.location).version == "routetiming@1"
        assert choose(wanted, store.location, "braga").version == "routetiming@2"
        with pytest.raises(ConfigError, match="routetiming@2 for braga"):
            choose(wanted, store.location, None)
    assert "promoted for braga, porto, not faro" in choose("auto", store.location, "faro").warning
    with pytest.raises(ConfigError, match="trained for braga"):
        choose("routetiming@2", store.location)
    assert choose(f"{store.location}/routetiming/2.json", store.location).stored

    (config := tmp_path / "porto.yaml").write_text(yaml.safe_dump(settings(tmp_path)))
    assert main(["models", "--config", str(config)]) == 0
    (line,) = capsys.readouterr().out.splitlines()
    assert (line.split()[0], line.split()[-1]) == ("routetiming@1", "promoted")
    assert [main(["rollback", "--config", str(config)]) for _ in range(2)] == [0, 2]
    assert json.loads(Path(store.location, "promoted.json").read_text()) == ["routetiming@2"]


def test_one_citys_damage_stops_no_other(store):
    add(store, promote=True)
    add(Store(store.location, "braga"), promote=True)
    Path(store.location, "routetiming/2.json").write_text("{")
    assert choose("auto", store.location).version == "routetiming@1"
    with pytest.raises(DataError, match="corrupt"):
        choose("auto", store.location, "braga")


def write_tables(locations, fingerprint):
    note = CommitProperties(custom_metadata={"userMetadata": json.dumps(fingerprint)})
    for location in locations:
        write_deltalake(location, pd.DataFrame({"split": ["train"]}), commit_properties=note)


def test_each_city_has_its_own_history(tmp_path):
    cities = ("porto", "Porto", "dense", "São Paulo", "北京", "上海")
    configs = [validated(Config, settings(tmp_path, city=city)) for city in cities]
    for config in configs:
        locations = [prepared.location(config, table) for table in prepared.TABLES]
        facts = {"fingerprint": prepared.fingerprint(config, None), "city": config.city}
        write_tables(locations, facts)
        assert set(locations) <= set(prepared.all_locations(config.model_store).values())
    assert tuple(prepared.History.open(config, None).facts["city"] for config in configs) == cities


@pytest.mark.parametrize("path", ["past", "past/{date}/*.csv", "past/*/{a,b}.csv"])
def test_a_change_of_equal_size_is_noticed(folder, path):
    system, root = open_location(folder)
    history = {"path": f"{folder}/{path}", "columns": COLUMNS}
    config = validated(Config, settings(folder, history=history))

    def after_writing(name, content):
        write_whole(system, f"{root}/past/2025-01-01/{name}", content)
        return prepared.fingerprint(config, None)

    first = after_writing("a.csv", b"1,2")
    assert first == after_writing("a.csv", b"1,2") == after_writing("_SUCCESS", b"")
    assert len({first, after_writing("a.csv", b"1,3"), after_writing("b.csv", b"1,3")}) == 3


def test_a_copied_history_is_the_same_history(tmp_path):
    (tmp_path / "here/past").mkdir(parents=True)
    (tmp_path / "here/past/a.csv").write_text("1,2")
    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copy)
    configs = (validated(Config, settings(tmp_path / host)) for host in ("here", "there"))
    assert len({prepared.fingerprint(config, None) for config in configs}) == 1
