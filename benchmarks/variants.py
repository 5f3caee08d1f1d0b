"""Trains variants of a stored model from scratch, for equally many steps, and scores each.

They share that model's statistics, and differ only in their networks. Scores are on the history's
validation trips, not on the benchmark's. Variants are stored under OUT/variants.
"""

import copy
import dataclasses
import itertools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from scenarios import arguments

from trajlib.config.file import load_config
from trajlib.learning.comparison import Case, Comparison
from trajlib.learning.history_tables import Dense
from trajlib.learning.prepared import History
from trajlib.learning.registry import choose_model, model_class
from trajlib.learning.store import Store
from trajlib.recovery.interface import ModelSetup, StoredModel
from trajlib.roads.sources import configured_roads
from trajlib_models.grftrajrec.settings import GrfSettings
from trajlib_models.trainable import WEIGHTS, Trainable
from trajlib_models.training.brief import train_briefly
from trajlib_models.training.loop import train_for_steps

PAPERS_PARTS = ("interval_bias", "feature_differences", "graph", "time_and_space")
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "grftrajrec": {
        "whole": {},
        "bare": {part: getattr(GrfSettings(), part) for part in PAPERS_PARTS},
        "no-interval-bias": {"interval_bias": False},
        "no-differences": {"feature_differences": False},
        "no-graph": {"graph": "none"},
        "gcn": {"graph": "gcn"},
        "no-time-and-space": {"time_and_space": False},
        "teacher-forcing": {"teacher_forcing": 0.5},
        "one-choice": {"choices": 1},
        "no-priors": {"priors": False},
        "full-softmax": {"priors": False, "corridor": False},
    },
    "trajweaver": {
        "whole": {},
        "stateless": {"state": "none"},
        "concatenated": {"state": "concatenate"},
        "no-guide": {"guide": False},
        "no-places": {"guide": False, "places": False},
        "absolute": {"guide": False, "places": False, "offsets": False},
    },
}
# Variants start from the model with all of its paper's parts.
WHOLE = {
    "grftrajrec": {part: GrfSettings.presets["paper"][part] for part in PAPERS_PARTS},
    "trajweaver": {"state": "add"},
}
SHOWN = ("accuracy", "f1", "off_map_share", "within_radius90")


class Bench:
    """A city's history, with some of its validation trips."""

    def __init__(self, history: History, trips: int, device: str = "cpu") -> None:
        torch.set_num_threads(1)
        self.history = history
        self.config = history.config
        self.setup = ModelSetup(history.network, timezone=self.config.timezone, device=device)
        parts = [
            _like_the_benchmark(dense, self.config.city) for dense in history.dense("validation", 0)
        ]
        enough = np.searchsorted(np.cumsum([part.trips.size for part in parts]), trips) + 1
        self.parts = parts[:enough]

    @classmethod
    def open(cls, path: Path, trips: int, device: str = "cpu") -> Bench:
        """Open a config's prepared history."""
        config = load_config(path)
        history = History.open(config, configured_roads(config.roads))
        assert history is not None, "Train the model first."
        return cls(history, trips, device)

    def build(self, stored: StoredModel, **changes: Any) -> Any:
        """Make a stored model, with some settings changed."""
        info = stored.info | {"settings": stored.info["settings"] | changes}
        setup = dataclasses.replace(self.setup, stored=StoredModel(info, dict(stored.arrays)))
        return model_class(info["model"])(setup)

    def score(self, model: Any, case: Case) -> dict[str, float]:
        """Give the evaluation job's figures, and the model's speed."""
        comparison = Comparison(self.setup, "model", model)
        recover, seconds = model.recover, []

        def timed(*arguments: Any) -> Any:
            start = time.process_time()
            answer = recover(*arguments)
            seconds.append(time.process_time() - start)
            return answer

        comparison.methods = {"linear": comparison.methods["linear"], "model": model}
        model.recover = timed
        for dense in self.parts:
            comparison.add("", case.of(dense.trips), dense.trips, dense.context)
        model.recover = recover
        linear, own = (comparison.tallies["", name].figures() for name in comparison.methods)
        ratios = {
            f"{name}_vs_linear": round(own[key] / linear[key], 4)
            for name, key in (("mean", "hidden_mean_m"), ("mse", "hidden_mse_m2"))
        }
        return (
            ratios
            | {name: own[name] for name in SHOWN if name in own}
            | {"trips_per_s": round(own["trips"] / sum(seconds))}
        )


def _like_the_benchmark(dense: Dense, city: str) -> Dense:
    """Keep Porto's trips of 41 to 100 fixes inside RNTrajRec's box."""
    if city != "porto":
        return dense
    offsets, _, lon, lat, _ = dense.trips
    is_inside = (lon > -8.667057) & (lon < -8.585305) & (lat > 41.111975) & (lat < 41.177462)
    is_kept = np.logical_and.reduceat(is_inside, offsets[:-1]) & (abs(np.diff(offsets) - 70.5) < 30)
    return dense.take(np.flatnonzero(is_kept))


def changes_of(model: str, variant: str) -> dict[str, Any]:
    """Give a variant's settings."""
    changes = dict(WHOLE[model])
    for part in variant.split("+"):
        changes |= yaml.safe_load(f"{{{part}}}") if ":" in part else VARIANTS[model][part]
    return changes


def retrained(
    bench: Bench,
    base: StoredModel,
    changes: dict[str, Any],
    steps: int,
    seed: int,
    kept: str | None,
) -> Trainable:
    """Train fresh weights on a stored model's statistics, beside its part `kept`, if any."""
    history = copy.copy(bench.history)
    training = history.config.training.model_copy(update={"seed": seed})
    history.config = history.config.model_copy(update={"training": training})
    settings = base.info["settings"] | changes
    model = train_briefly(base.info["model"], bench.setup, history, 0, base, **settings)
    if kept:
        part = model.net.get_submodule(kept).requires_grad_(False)
        names = part.state_dict()
        part.load_state_dict({n: torch.tensor(base.arrays[f"{WEIGHTS}{kept}.{n}"]) for n in names})
    train_for_steps(model, history, steps)
    return model


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("scenario", help="such as porto/random-8")
    parser.add_argument("model", help="a stored version, such as grftrajrec@1")
    parser.add_argument("--steps", type=int, default=1000, help="of training, for each")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", help="names or `setting: value`, joined by +")
    parser.add_argument("--keep", help="a part to take from the stored version and not train")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    city = Bench.open(options.out / f"{options.scenario}.yaml", 2000, options.device)
    chosen = choose_model(options.model, city.config.model_store, has_roads=True)
    assert chosen.stored is not None
    store = Store(str(options.out / "variants" / city.config.city))
    for seed, variant in itertools.product(options.seeds, options.only or VARIANTS[chosen.name]):
        began = time.process_time()
        changes = changes_of(chosen.name, variant)
        trained = retrained(city, chosen.stored, changes, options.steps, seed, options.keep)
        figures = {"variant": variant, "seed": seed, "cpu_s": round(time.process_time() - began)}
        store.save(f"{chosen.name}-{variant}-{options.steps}-{seed}", trained.as_stored())
        print(json.dumps(figures | city.score(trained, Case("random", 8))), flush=True)
