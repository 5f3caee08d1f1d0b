"""Finds the prepared history and streams it through delta-rs, with no Java."""

import datetime
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from trajlib.config.city import Config
from trajlib.config.feed import FeedConfig
from trajlib.core.cache import digest
from trajlib.core.delta import as_dataset, open_delta
from trajlib.core.errors import ConfigError, DataError
from trajlib.learning import history_tables, source_files
from trajlib.learning.feeds_past import for_all_dates, recent_days
from trajlib.learning.store import Store
from trajlib.recovery.interface import StoredModel
from trajlib.roads.network import Network

# Raising this has every history prepared again. The tables hold nothing that cannot be.
LAYOUT_VERSION = 4
TABLES = ("dense", "sparse")
CITIES = "history/cities"
PREPARING_SETTINGS = {"seed", "validation_share", "test_share", "patterns", "one_in", "most_trips"}
TRIPS_AT_A_TIME = 1000


def history_feed(config: Config) -> FeedConfig:
    """Give the feed that models learn from: the `history`, or else the nightly one."""
    if config.model_store is None:
        raise ConfigError("Learning needs a folder for models: set `model_store` in the config.")
    return config.history or config.feed


def history_days(config: Config) -> list[datetime.date]:
    """List the days of that feed to read, or none if it is read whole."""
    return [] if config.history else recent_days(config.feed, config.training.recent_days)


def location(config: Config, table: str) -> str:
    """Give the folder in which the city's `dense` or `sparse` is prepared."""
    history_feed(config)
    return f"{config.model_store}/{_city_folder(config.city)}/{table}"


def all_locations(model_store: str) -> dict[str, str]:
    """Give each folder that may hold a prepared table of any city, by its path in the store."""
    folders = [f"{CITIES}/{city}" for city in Store(model_store).names_in(CITIES)]
    paths = (f"{folder}/{table}" for folder in folders for table in TABLES)
    return {path: f"{model_store}/{path}" for path in paths}


def _city_folder(city: str) -> str:
    """Name a folder that no URL must escape, and no other city has, even where case is ignored."""
    safe = re.sub("[^a-z0-9_-]+", "-", city.lower())
    return f"{CITIES}/{safe if safe == city else f'{safe}-{digest([city.encode()])[:8]}'}"


def fingerprint(config: Config, network: Network | None) -> str:
    """Name everything that the tables depend on, so that stale ones are noticed."""
    area = [config.service_area.path] if config.service_area else []
    feed = history_feed(config)
    paths = [*map(feed.path_for, history_days(config))] or [for_all_dates(feed).path]
    files = [source_files.contents(path) for path in (*paths, *area)]
    settings = config.model_dump(
        include={
            "timezone": True,
            "cleaning": True,
            "matching": True,
            "training": PREPARING_SETTINGS,
        }
    )
    settings |= {
        "feed": feed.model_dump(exclude={"path", "date_partition"}, exclude_defaults=True),
        "network": network and network.network_id,
        "layout": LAYOUT_VERSION,
        "files": files,
    }
    return digest([json.dumps(settings, sort_keys=True).encode()])


class History:
    """A prepared history. `facts` holds its fingerprint, and each split's size and time range."""

    def __init__(self, config: Config, network: Network | None, facts: dict[str, Any]) -> None:
        self.config = config
        self.network = network
        self.facts = facts
        self.kept = history_feed(config).keep
        self.zones: Any = None  # The config's, as a GeoDataFrame, once training has read them.
        self._datasets: dict[str, Any] = {}

    @classmethod
    def open(cls, config: Config, network: Network | None) -> History | None:
        """Open the history if it is prepared, whole, and up to date with the config and files."""
        notes = [_last_note(location(config, table)) for table in TABLES]
        if not all(notes):
            return None
        wanted = fingerprint(config, network)
        is_current = all(note.get("fingerprint") == wanted for note in notes)
        return cls(config, network, notes[0]) if is_current else None

    def rows(
        self, table: str, split: str, seed: int | None = None, columns: list[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Stream a split, holding one Parquet row group at a time; shuffled if there is a seed."""
        # Kept, so that a preparation by another process cannot change the trips between passes.
        if table not in self._datasets:
            self._datasets[table] = as_dataset(DeltaTable(location(self.config, table)))
        dataset = self._datasets[table]
        files = sorted(
            dataset.get_fragments(pc.field("split") == split), key=lambda file: file.path
        )
        groups = [group for file in files for group in file.split_by_row_group()]
        rng = np.random.default_rng(seed)
        for index in range(len(groups)) if seed is None else rng.permutation(len(groups)):
            group = groups[index].to_table(
                schema=dataset.schema, columns=columns, use_threads=False
            )
            group = group if seed is None else group.take(rng.permutation(len(group)))
            yield from group.combine_chunks().to_batches(TRIPS_AT_A_TIME)

    def dense(self, split: str, seed: int | None = None) -> Iterator[history_tables.Dense]:
        """Stream a split's dense trips with their match."""
        for rows in self.rows("dense", split, seed):
            yield history_tables.read_dense(rows, self.network, self.kept)

    def thinned(
        self, split: str, seed: int | None = None, *, with_rcp: bool = False
    ) -> Iterator[history_tables.Thinned]:
        """Stream a split as `sparse` has it thinned. The seed gives only the order."""
        columns = history_tables.learning_columns(self.kept, with_rcp=with_rcp)
        for rows in self.rows("sparse", split, seed, columns):
            yield history_tables.read_sparse(rows, self.network, self.kept)

    def keep_fit(self, name: str, fitted: StoredModel) -> None:
        """Store what was fitted to this history beside its tables, for other trainings."""
        info = {"fingerprint": self.facts["fingerprint"], "fitted": fitted.info}
        self._store.save(
            f"{_city_folder(self.config.city)}/{name}", StoredModel(info, fitted.arrays)
        )

    def kept_fit(self, name: str) -> StoredModel | None:
        """Give that back, unless it is missing, damaged or from another history."""
        try:
            kept = self._store.load(f"{_city_folder(self.config.city)}/{name}")
        except DataError:
            return None
        is_current = kept.info["fingerprint"] == self.facts["fingerprint"]
        return StoredModel(kept.info["fitted"], kept.arrays) if is_current else None

    @property
    def _store(self) -> Store:
        assert self.config.model_store is not None
        return Store(self.config.model_store)


class HeldHistory(History):
    """A history with no tables, whose subclass gives `dense` from memory."""

    def thinned(
        self, split: str, seed: int | None = None, *, with_rcp: bool = False
    ) -> Iterator[history_tables.Thinned]:
        """Thin a split as preparing would, and leave RCP to the model."""
        training = self.config.training
        for dense in self.dense(split, seed):
            yield history_tables.Thinned.of(dense, training, training.seed)

    def keep_fit(self, name: str, fitted: StoredModel) -> None:
        """Keep nothing, as there is no folder."""

    def kept_fit(self, name: str) -> StoredModel | None:
        """Have each training fit its own."""
        return None


def _last_note(path: str) -> dict[str, Any]:
    """Give the facts that were stored with a table, or nothing if there is no table."""
    table = open_delta(path)
    notes = (commit.get("userMetadata") for commit in table.history(20)) if table else ()
    return json.loads(next(filter(None, notes), "{}"))
