"""Trains one version of a model on a prepared history, stores it, and promotes it if it wins."""

import dataclasses
import datetime
import json
import logging
import time
from importlib.metadata import version
from typing import Any, NamedTuple

import torch

from trajlib.config.city import Config
from trajlib.config.section import validated
from trajlib.core.cache import digest
from trajlib.core.errors import ConfigError, DataError
from trajlib.learning.history_tables import SPLITS
from trajlib.learning.prepared import History
from trajlib.learning.registry import Choice, model_class, model_names
from trajlib.learning.store import Store
from trajlib.recovery.interface import ModelSetup, StoredModel
from trajlib_models.common import calibration
from trajlib_models.common.devices import open_device
from trajlib_models.trainable import ModelSettings, Trainable
from trajlib_models.training.loop import train_net
from trajlib_models.training.progress import Progress
from trajlib_models.training.promotion import Duel, baseline_scores, contest
from trajlib_models.training.validation import Validation

log = logging.getLogger(__name__)

QUICK_VALIDATION_TRIPS = 1000
FINAL_VALIDATION_TRIPS = 6000
MOST_THINNINGS = 12
# Part of the budget is kept for calibrating, and for scoring against the promoted version.
CLOSING_SHARE = 0.1
MOST_CLOSING_S = 40.0


class Outcome(NamedTuple):
    """The `name@version` that a training stored, and how it went, in words."""

    pinned: str
    summary: str


def trainable(config: Config) -> tuple[type[Trainable], ModelSettings]:
    """Give the config's model and its settings, or say why it cannot be trained."""
    kind: Any = model_class(config.model)
    if not issubclass(kind, Trainable):
        raise ConfigError(f"{config.model} needs no training.")
    if kind.needs_roads and config.roads is None:
        raise ConfigError(f"{config.model} needs `roads` in the config.")
    if unknown := set(config.training.models) - set(model_names()):
        raise ConfigError(f"training.models: there is no model called {min(unknown)!r}.")
    return kind, validated(kind.Settings, config.training.models.get(config.model, {}))


def train(config: Config, history: History, minutes: float, *, is_experiment: bool) -> Outcome:
    """Train within the budget, resuming an interrupted run of the same; say how it went."""
    began = time.monotonic()
    budget_s = 60 * minutes
    kind, settings = trainable(config)
    assert config.model_store is not None
    store = Store(config.model_store, config.city)
    seed = config.training.seed
    device = str(open_device(config.device))
    # One core is left for making batches.
    torch.set_num_threads(max(torch.get_num_threads() - 1, 1))
    setup = ModelSetup(history.network, config.matching.tuning, config.timezone, device)
    info = _describe(config, history, kind, settings, minutes)
    checkpoint = f"{config.model}/checkpoint-{digest([json.dumps(info).encode()])}"
    quick = Validation(history, QUICK_VALIDATION_TRIPS)
    baselines = baseline_scores(
        store,
        history.network,
        history.kept,
        lambda other: quick.scores(other.build(setup)),
        has_motion=config.feed.has_motion,
    )
    torch.manual_seed(seed)  # After the promoted model, whose building draws random numbers.

    if (stored := _resume(store, checkpoint)) is not None:
        progress = Progress(**stored.info["progress"])
        log.info("Resuming from %.0f s", progress.spent_s)
    else:
        fitted = kind.survey(setup, settings, history, budget_s, seed)
        stored = StoredModel(info | fitted.info, fitted.arrays)
        fitted_s = time.monotonic() - began
        progress = Progress(spent_s=fitted_s, net_starts_s=fitted_s)
    model = kind(dataclasses.replace(setup, stored=stored))
    net_budget_s = budget_s - min(CLOSING_SHARE * budget_s, MOST_CLOSING_S)
    train_net(
        model, history, quick.scores, progress, net_budget_s, lambda m: store.save(checkpoint, m)
    )

    final = Validation(history, FINAL_VALIDATION_TRIPS, MOST_THINNINGS)
    errors = final.errors(model)
    model.radius_scales = calibration.fit_scales(*errors)
    scaled_m = errors.radius_m * calibration.scale_at(model.radius_scales, errors.wait_s)
    scores = final.summary(errors._replace(radius_m=scaled_m)) | {"trips": final.trips}
    trained = model.as_stored()
    record: dict[str, Any] = {
        "progress": dataclasses.asdict(progress),
        "validation": scores,
        "baselines": baselines,
        "device": device,
        "is_experiment": is_experiment,
        "trained_at": datetime.datetime.now(datetime.UTC).isoformat(),
    }
    # Stored before the rival runs, so that no fault of the rival's can lose the training.
    pinned = store.add(StoredModel(trained.info | record, trained.arrays))
    store.remove(checkpoint)

    def duel_with(rival: Choice) -> Duel:
        trips = final
        own = errors
        if rival.stored and _has_met_validation(rival.stored, history):
            trips = Validation(history, FINAL_VALIDATION_TRIPS, MOST_THINNINGS, rival.stored.info)
            own = trips.errors(model)
        return Duel(*map(trips.parts_of_mean_m, (own, trips.errors(rival.build(setup)))))

    verdict = contest(
        store, pinned, history.network, history.kept, duel_with, has_motion=config.feed.has_motion
    )
    return Outcome(
        pinned,
        f"{pinned} misses by a mean {scores['mean_m']:.1f} m on {final.trips:,} validation trips "
        f"(linear: {final.linear_mean_m:.1f} m). {verdict}",
    )


def _has_met_validation(rival: StoredModel, history: History) -> bool:
    """Tell whether a version trained on trips as late as this history's validation ones."""
    last_start = rival.info["history"]["train"]["last_start"]
    return bool(last_start >= history.facts["validation"]["first_start"])


def _describe(
    config: Config, history: History, kind: type[Trainable], settings: ModelSettings, minutes: float
) -> dict[str, Any]:
    return {
        "model": config.model,
        "trajlib": version("trajlib"),
        "city": config.city,
        "needs_roads": kind.needs_roads,
        "network_id": history.network and history.network.network_id,
        "settings": settings.model_dump(mode="json"),
        "training": config.training.model_dump(mode="json", exclude={"models"})
        | {"minutes": minutes},
        "history": {key: history.facts[key] for key in ("fingerprint", *SPLITS)},
    }


def _resume(store: Store, checkpoint: str) -> StoredModel | None:
    try:
        return store.load(checkpoint) if store.exists(f"{checkpoint}.json") else None
    except DataError as error:
        log.warning("Starting again: %s", error)
        return None
