"""Parses a feed's `occupied` column, and reports the values that it does not recognize."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from trajlib.core.arrays import Ints
from trajlib.core.columns import Column, encoded, to_numpy
from trajlib.core.occupied_values import UNKNOWN, normalize_value
from trajlib.feeds.values import as_text

UNRECOGNIZED_COLUMN = "unrecognized_occupied"
NULL_VALUES = {"", "null", "\\n", "nan", "none", "na", "n/a"}
MAX_VALUES_SHOWN = 5


class ParsedOccupied(NamedTuple):
    """The state of each row."""

    state: Ints  # OCCUPIED, VACANT or UNKNOWN.
    unrecognized: pa.Array | None  # The cell, if it is neither null nor mapped. None if no cell is.


def parse_occupied(column: Column, state_map: Mapping[str, int]) -> ParsedOccupied:
    """Look each cell up in `state_map`. Any other value is UNKNOWN."""
    coded = encoded(column)
    texts = as_text(coded.dictionary).fill_null("")
    keys = [normalize_value(text) for text in texts.to_pylist()]
    states = pa.array([state_map.get(key, UNKNOWN) for key in keys], pa.int8())
    state = to_numpy(states.take(coded.indices).fill_null(UNKNOWN))
    is_unrecognized = [key not in state_map and key not in NULL_VALUES for key in keys]
    if not any(is_unrecognized):
        return ParsedOccupied(state, None)
    return ParsedOccupied(state, pc.if_else(is_unrecognized, texts, None).take(coded.indices))


def count_unrecognized(fixes: pa.Table) -> Counter[str]:
    """Count the rows of each unrecognized `occupied` value in the output of `parse_fixes`."""
    if UNRECOGNIZED_COLUMN not in fixes.column_names:
        return Counter()
    value_counts = pc.value_counts(fixes[UNRECOGNIZED_COLUMN].drop_null()).to_pylist()
    return Counter({entry["values"]: entry["counts"] for entry in value_counts})


def describe_unrecognized(row_counts: Counter[str]) -> list[str]:
    """Return a warning that names the commonest unrecognized values, if there are any."""
    if not row_counts:
        return []
    commonest = sorted(row_counts, key=lambda value: (-row_counts[value], value))
    examples = ", ".join(f"{value[:40]!r}" for value in commonest[:MAX_VALUES_SHOWN])
    return [
        f"{row_counts.total():,} fixes have an unrecognized `occupied` value, such as {examples}, "
        "and count as unknown. List the feed's values in `occupied_values`, as in "
        "{occupied: [A], vacant: [B, C]}."
    ]
