"""Hashes of fixes by their values, whatever file, order or format they came in."""

import numpy as np
import pyarrow as pa

from trajlib.core.arrays import Ints
from trajlib.core.columns import Column, encoded, to_numpy
from trajlib.core.jit import kernel
from trajlib.core.readings import READING_NAMES
from trajlib.core.seeding import scramble

FNV_PRIME = 0x100_0000_01B3


def text_hashes(column: Column) -> Ints:
    """Hash each text. Null is 0."""
    coded = encoded(column)
    texts = coded.dictionary.cast(pa.large_binary()).fill_null(b"")
    _, offsets, content = texts.buffers()
    hashes = np.zeros(len(texts) + 1, np.int64)
    if len(texts):
        ends = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset).copy()
        _hash_texts(ends, np.frombuffer(content or b"", np.uint8).copy(), hashes)
    return hashes[coded.indices.fill_null(len(texts)).to_numpy()]


@kernel
def _hash_texts(offsets: Ints, content: Ints, hashes: Ints) -> None:
    for text in range(len(offsets) - 1):
        state = 1
        for byte in content[offsets[text] : offsets[text + 1]]:
            state = (state ^ byte) * FNV_PRIME
        hashes[text] = state


@kernel
def mix_in(hashes: Ints, values: Ints) -> None:
    """Make each hash depend on one more value."""
    for i in range(len(hashes)):
        hashes[i] = scramble(hashes[i] + scramble(values[i]))


def fix_hashes(fixes: pa.Table) -> Ints:
    """Hash what `parse_fixes` read of each fix."""
    hashes = np.zeros(len(fixes), np.int64)
    for name in fixes.column_names:
        if name in ("trip_id", "vehicle_id") or name.startswith("keep_"):
            mix_in(hashes, text_hashes(fixes[name]))
    for name in ("time_us", "occupied"):
        mix_in(hashes, to_numpy(fixes[name]).astype(np.int64, copy=False))
    for name in ("lon", "lat"):
        mix_in(hashes, np.nan_to_num(to_numpy(fixes[name]), copy=False).view(np.int64))
    for name in READING_NAMES:
        if name in fixes.column_names:
            values = np.nan_to_num(to_numpy(fixes[name]), nan=-1).astype(np.float64)
            mix_in(hashes, values.view(np.int64))
    return hashes
