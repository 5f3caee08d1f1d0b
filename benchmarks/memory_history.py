"""A history held in memory, for benchmarks that train on a host with no Spark."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trajlib.config.city import Config
from trajlib.config.section import validated
from trajlib.learning.history_tables import SPLITS, Dense
from trajlib.learning.prepared import HeldHistory
from trajlib.roads.network import Network


class MemoryHistory(HeldHistory):
    """Batches of dense trips by split. `config_values` are a city's, less the feed and tables."""

    def __init__(
        self,
        splits: Mapping[str, Sequence[Dense]],
        network: Network | None,
        config_values: Mapping[str, Any],
    ) -> None:
        feed = {"path": "none", "columns": {name: name for name in ("trip", "time", "lon", "lat")}}
        defaults = {"feed": feed, "warehouse": "none", "model_store": "none"}
        config = validated(Config, defaults | dict(config_values))
        metadata = {
            split: {"trips": sum(dense.trips.size for dense in splits.get(split, ()))}
            for split in SPLITS
        }
        super().__init__(config, network, metadata | {"fingerprint": None})
        self.splits = splits

    def dense(self, split: str, seed: int | None = None) -> Iterator[Dense]:
        """Stream a split's batches, shuffled if there is a seed."""
        batches = self.splits[split]
        if seed is None:
            return iter(batches)
        return (batches[index] for index in np.random.default_rng(seed).permutation(len(batches)))
