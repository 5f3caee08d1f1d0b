import copy
import dataclasses

import numpy as np
import pytest
import torch

from trajlib.learning.thinning import thin
from trajlib_models.training.optimizers import Updater, learning_rate_share


def test_the_schedule_ends_with_the_budget():
    shares = [learning_rate_share(done) for done in (0, 0.03, 0.5, 1)]
    assert shares == pytest.approx([0.01, 1, 0.5, 0], abs=0.01)


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_restored_moments_give_the_update_that_would_have_come(optimizer, past, trained):
    model = past.train(
        "grftrajrec", 0, trained.load("grftrajrec/1"), optimizer=optimizer, least_passes=2
    )
    dense = past.days[-1].take(np.arange(8))
    is_seen = thin(dense.trips, {"random": 1}, [4], 0).is_seen
    batch = next(model.batches(dense, is_seen, np.random.default_rng(0)))
    updater = Updater(model)
    for done in (0.1, 0.2):
        updater.step(batch, done)
    resumed = Updater(type(model)(dataclasses.replace(past.setup, stored=model.as_stored())))
    resumed.restore(copy.deepcopy(updater.moments()))
    for each in (updater, resumed):
        each.step(batch, 0.3)
    torch.testing.assert_close(resumed.model.net.state_dict(), model.net.state_dict())
