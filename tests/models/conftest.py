import pytest
import torch

import trajlib
from tests.models.learning import Past
from trajlib.learning.store import Store
from trajlib.simulate import city


@pytest.fixture(scope="session")
def past(roads):
    torch.set_num_threads(1)
    return Past(roads)


@pytest.fixture(scope="session")
def trained(past, tmp_path_factory):
    store = Store(str(tmp_path_factory.mktemp("trained")))
    parts = dict.fromkeys(["interval_bias", "feature_differences", "time_and_space"], True)
    sizes = {"width": 32, "least_passes": 2, "windows_per_step": 48, "window_slots": 24}
    grf = past.train("grftrajrec", 200, graph="candignn", **parts, **sizes)
    contexts = ["vehicle", "weekday", "hour", "zone", "parcel"]
    weaver = past.train("trajweaver", 200, guide_width=64, gaps_per_step=500, contexts=contexts)
    for model in (grf, weaver):
        store.add(past.calibrated(model))
    return store


@pytest.fixture(scope="session")
def recover(trained, roads):
    def run(fixes, model, roads=roads, **options):
        options |= {"model_store": trained.location, "timezone": city.TIMEZONE}
        return trajlib.recover(
            fixes.assign(parcel=fixes.get("parcel", 1)), roads, model=model, **options
        )

    return run
