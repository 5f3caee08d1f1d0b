"""What else is known of a trip: categories, whose embedding is zero for an unknown value."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trajlib.core import ragged
from trajlib.core.arrays import Ints
from trajlib.core.trips import Context, Trips
from trajlib.learning.history_tables import Dense
from trajlib.recovery.interface import StoredModel
from trajlib_models.common.local_time import local_hours
from trajlib_models.trainable import UNKNOWN_SHARE
from trajlib_models.trajweaver.zones import zone_at

WIDTH = 6
LEAST_TRIPS, MOST_VALUES = 20, 20_000  # A rarer value would let the network memorise its trips.
CLOCKS = {"weekday": (24, 7), "hour": (1, 24)}  # Hours in a value, and how many values.
COLUMNS = {"vehicle": "vehicle_id", "occupied": "occupied"}
BUILT_IN = (*CLOCKS, *COLUMNS, "zone")


def _text(value: Any) -> str:
    """Spell a value as it stays between Spark and pandas: 1 for 1.0, and true for True."""
    return str(value).lower().removesuffix(".0")


def fit_values(names: Sequence[str], batches: Sequence[Dense]) -> dict[str, list[str]]:
    """List the common values of each context that is a column."""
    values = {}
    for name in (name for name in names if name not in (*CLOCKS, "zone")):
        column = (value for dense in batches for value in dense.context[COLUMNS.get(name, name)])
        counts = Counter(_text(value) for value in column if value is not None)
        values[name] = sorted(v for v, n in counts.most_common(MOST_VALUES) if n >= LEAST_TRIPS)
    return values


class Contexts:
    """Numbers a stored model's categories from 1."""

    def __init__(self, names: Sequence[str], stored: StoredModel, timezone: str) -> None:
        self.names = names
        self.arrays = stored.arrays
        self.timezone = timezone
        self.numbers = {
            name: {value: number for number, value in enumerate(values, 1)}
            for name, values in stored.info["context_values"].items()
        }
        sizes = {name: len(numbers) for name, numbers in self.numbers.items()}
        sizes |= {name: size for name, (_, size) in CLOCKS.items()}
        sizes["zone"] = int(self.arrays["zone_cells"].max())
        self.sizes = [sizes[name] for name in names]

    def of(self, trips: Trips, context: Context, xy: Any, rng: np.random.Generator | None) -> Ints:
        """Give a row of numbers for each fix. In training, with an `rng`, some are made unknown."""
        trip = ragged.row_of_each(trips.offsets)
        hours = local_hours(trips.time_us, self.timezone)
        rows = np.zeros((len(trip), len(self.names)), np.int64)
        for column, name in enumerate(self.names):
            if name in CLOCKS:
                rows[:, column] = hours // CLOCKS[name][0] % CLOCKS[name][1] + 1
            elif name == "zone":
                rows[:, column] = zone_at(self.arrays, xy)
            else:
                known = self.numbers[name]
                values = context[COLUMNS.get(name, name)]
                rows[:, column] = np.array([known.get(_text(value), 0) for value in values], int)[
                    trip
                ]
        return (
            rows * (rng.random((trips.size, len(self.names))) > UNKNOWN_SHARE)[trip]
            if rng
            else rows
        )


class ContextEmbedding(nn.Module):
    """Rows of numbers in, and their embeddings side by side out."""

    first_rows: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.width = WIDTH * len(sizes) + 1  # A constant channel keeps it from being empty.
        self.table = nn.Embedding(sum(sizes) + 1, WIDTH, padding_idx=0)
        nn.init.zeros_(self.table.weight)
        self.register_buffer(
            "first_rows", torch.tensor(np.cumsum([0, *sizes])[:-1]), persistent=False
        )

    def forward(self, numbers: Tensor) -> Tensor:
        """Embed along the last axis."""
        return nn.functional.pad(
            self.table((numbers + self.first_rows) * (numbers > 0)).flatten(-2), (0, 1)
        )
