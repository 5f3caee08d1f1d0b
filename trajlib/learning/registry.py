"""Finds models by name, through the `trajlib.models` entry point and the model store."""

import dataclasses
import functools
import logging
from collections.abc import Collection
from importlib.metadata import entry_points, version
from pathlib import Path
from typing import NamedTuple, cast

from trajlib.config.city import Config
from trajlib.core.errors import ConfigError, DataError
from trajlib.core.storage import resolve
from trajlib.core.vertices import NO_EDGE
from trajlib.learning.store import PROMOTIONS, Store, path_of
from trajlib.learning.store_checks import check_holds_last_model, explain_no_promotion
from trajlib.recovery.interface import Model, ModelSetup, StoredModel
from trajlib.recovery.off_map import WithOffMapModel
from trajlib.roads.network import Network

log = logging.getLogger(__name__)

# After a map update, this share of the driving that a model saw must still be on the map.
LEAST_CARRIED_OVER = 0.5


class Choice(NamedTuple):
    """A model, and the version of it if it is a trained one."""

    name: str
    stored: StoredModel | None = None
    off_map: Choice | None = None  # What draws the stretches where this one leaves the map.
    warning: str | None = None  # Why this may not be the model that the user expects.

    @property
    def is_trained(self) -> bool:
        """Whether torch will run."""
        return self.stored is not None or bool(self.off_map and self.off_map.is_trained)

    def build(self, setup: ModelSetup) -> Model:
        """Make the model."""
        model = model_class(self.name)(dataclasses.replace(setup, stored=self.stored))
        if self.off_map is None:
            return model
        return cast(Model, WithOffMapModel(setup, model, self.off_map.build(setup)))

    @property
    def columns(self) -> list[str]:
        """The feed's columns that the model takes as context."""
        own = self.stored.info.get("columns", []) if self.stored else []
        return [*own, *(self.off_map.columns if self.off_map else ())]

    def check_columns(self, present: Collection[str], where: str) -> None:
        """Refuse to run without a column that the model learned from."""
        if missing := [name for name in self.columns if name not in present]:
            raise ConfigError(
                f"The model was trained with the column {missing[0]!r}. Add it to {where}."
            )

    @property
    def version(self) -> str:
        """`name@version`, where a model that needs no training has trajlib's."""
        return f"{self.name}@{self.stored.info['version'] if self.stored else version('trajlib')}"

    @property
    def needs_roads(self) -> bool:
        """Answered from the store if it can be, since loading a trained class loads torch."""
        return (
            self.stored.info["needs_roads"] if self.stored else model_class(self.name).needs_roads
        )

    def check_map(self, network: Network | None) -> None:
        """Refuse a map on which too little of what the model learned still applies."""
        if network is None or self.stored is None or "edge_passes" not in self.stored.arrays:
            return
        edge_id = self.stored.arrays["edge_id"]
        passes = self.stored.arrays["edge_passes"]
        share = passes[network.index_of(edge_id) != NO_EDGE].sum() / max(passes.sum(), 1)
        if share < LEAST_CARRIED_OVER:
            raise DataError(
                f"Only {share:.0%} of what {self.version} learned is on edges that this map still "
                f"has. Retrain it: trajlib train --config … --model {self.name}"
            )


def model_names() -> list[str]:
    """List the registered models."""
    return sorted(entry_points(group="trajlib.models").names)


@functools.cache
def model_class(name: str) -> type[Model]:
    """Load the class that is registered under a name."""
    if name not in model_names():
        choices = ", ".join(["auto", *model_names()])
        raise ConfigError(f"There is no model called {name!r}. Choose from: {choices}.")
    return entry_points(group="trajlib.models")[name].load()


def baseline(*, has_roads: bool, has_motion: bool = False) -> Choice:
    """Give what `auto` takes when nothing is promoted. Motion is a feed's speeds or headings."""
    return Choice("hmm" if has_roads else "spline" if has_motion else "linear")


def choose_model(
    wanted: str,
    model_store: str | None,
    *,
    has_roads: bool,
    has_motion: bool = False,
    off_map: str | None = None,
    city: str | None = None,
) -> Choice:
    """Resolve `auto`, a name, `name@version`, or the path of a store, model or version.

    `off_map` is resolved likewise, and goes with a model that uses the roads. Only a version's
    path reaches a model of another `city`. With no `city`, the store must leave no doubt of it.
    """
    choice = _resolve(wanted, model_store, city, has_roads=has_roads)
    if choice.name == "linear" != wanted:  # `auto` has found nothing promoted.
        choice = baseline(has_roads=has_roads, has_motion=has_motion)._replace(
            warning=choice.warning
        )
    if choice.warning and choice.stored is None:
        choice = choice._replace(warning=f"{choice.warning}, so `auto` takes {choice.name}.")
    if choice.needs_roads and not has_roads:
        raise ConfigError(f"The model {choice.name!r} needs roads. Give it some, or use `linear`.")
    if off_map is not None and choice.needs_roads:
        second = _resolve(off_map, model_store, city, has_roads=False)
        if second.needs_roads:
            raise ConfigError(
                f"off_map_model must need no roads, as trajweaver does; {second.name} needs them."
            )
        warning = " ".join(filter(None, (choice.warning, second.warning)))
        choice = choice._replace(off_map=second, warning=warning or None)
    if choice.warning:
        log.warning("%s", choice.warning)
    return choice


def check_against_last_run(config: Config, choice: Choice, last_model_version: str | None) -> None:
    """Refuse an `auto` that has lost the trained model of the city's last whole run."""
    if config.model == "auto" and config.model_store and choice.stored is None:
        store = Store(config.model_store, config.city)
        check_holds_last_model(store, last_model_version, choice.name)


def _resolve(wanted: str, model_store: str | None, city: str | None, *, has_roads: bool) -> Choice:
    is_name = wanted.partition("@")[0] in ("auto", *model_names())
    is_path = "/" in wanted or wanted.endswith((".json", ".safetensors")) or Path(wanted).is_dir()
    if is_path and not is_name:
        return _at_path(wanted, city, has_roads=has_roads)
    store = Store(model_store, city) if model_store else None
    if wanted != "auto":
        return _named(wanted, store)
    return _promoted(store, has_roads=has_roads) if store else baseline(has_roads=has_roads)


def _at_path(path: str, city: str | None, *, has_roads: bool) -> Choice:
    """Resolve the path or URL of a store, of a model's folder in one, or of a version's file."""
    location = resolve(path).rstrip("/")
    parent, _, last = location.rpartition("/")
    folder = Store(location, city)
    if not folder.names_in(""):
        stored = Store(parent).load(Path(last).stem)
        return Choice(stored.info["model"], stored)
    if last in model_names():
        return _named(last, Store(parent, city))
    if not folder.exists(PROMOTIONS):
        raise ConfigError(f"{location} is not a model store with a promoted version.")
    return _promoted(folder, has_roads=has_roads)


def _promoted(store: Store, *, has_roads: bool) -> Choice:
    promotions = store.promotions()
    _check_one_city(store, promotions)
    pinned = store.promoted(has_roads=has_roads)
    if pinned is None and promotions and not has_roads:
        pinned = promotions[-1]  # The caller refuses it, since the roads may have been forgotten.
    if pinned:
        return _named(pinned, store)
    reason = explain_no_promotion(store, model_names(), has_roads=has_roads)
    return baseline(has_roads=has_roads)._replace(warning=reason)


def _named(wanted: str, store: Store | None) -> Choice:
    name, _, pin = wanted.partition("@")
    if store and name in model_names():
        if pin.isdecimal() and store.exists(f"{path_of(wanted)}.json"):
            return _pinned(wanted, store)
        if versions := store.versions(name):
            if pin:
                raise ConfigError(
                    f"There is no {wanted}; {store.location} has versions {versions}."
                )
            return _newest(name, versions, store)
    if model_class(name).is_trained:
        whose = f" for {store.city}" if store and store.city else ""
        raise ConfigError(
            f"No version of {name}{whose} is in {store.location if store else 'any `model_store`'}."
            f" Train one: trajlib train --config … --model {name}"
        )
    if pin:
        raise ConfigError(f"{name} needs no training, so it has no versions to pin.")
    return Choice(name)


def configured_model(config: Config) -> Choice:
    """Resolve the config's `model` and `off_map_model`."""
    has_roads = config.roads is not None
    return choose_model(
        config.model,
        config.model_store,
        has_roads=has_roads,
        has_motion=config.feed.has_motion,
        off_map=config.off_map_model,
        city=config.city,
    )


def _pinned(pinned: str, store: Store) -> Choice:
    stored = store.load(path_of(pinned))
    owner = stored.info.get("city")
    if store.city and owner and owner != store.city:
        raise ConfigError(
            f"{pinned} was trained for {owner}, not {store.city}. To use it all the same, give "
            f"its path: --model {store.location}/{path_of(pinned)}.json"
        )
    return Choice(pinned.partition("@")[0], stored)


def _newest(name: str, versions: list[int], store: Store) -> Choice:
    """Take the newest version that is not an experiment, if there is one."""
    oldest_first = [f"{name}@{number}" for number in versions]
    _check_one_city(store, oldest_first)
    for pinned in reversed(oldest_first):
        if not store.describe(path_of(pinned)).get("is_experiment"):
            return _pinned(pinned, store)
    warning = f"Every version of {name} is an experiment, so the name takes {oldest_first[-1]}."
    return _pinned(oldest_first[-1], store)._replace(warning=warning)


def _check_one_city(store: Store, oldest_first: list[str]) -> None:
    """Refuse to choose among several cities' versions for a caller that names no city."""
    if store.city is None:
        latest = {city: pinned for pinned in oldest_first if (city := store.city_of(pinned))}
        if len(latest) > 1:
            choices = ", ".join(f"{pinned} for {city}" for city, pinned in latest.items())
            raise ConfigError(f"{store.location} serves several cities. Pin a version: {choices}.")
