"""Ragged arrays: many short rows stored end to end, with the offset at which each starts."""

from itertools import pairwise

import numpy as np

from trajlib.core.arrays import Bools, Ints


def offsets_of(counts: Ints | Bools) -> Ints:
    """Turn row lengths into offsets, with the total last."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def row_of_each(offsets: Ints) -> Ints:
    """Give the row that each element lies in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def spans(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """List `counts` consecutive numbers from each of `starts`; return offsets and numbers."""
    offsets = offsets_of(counts)
    return offsets, np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])


def take_rows(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Select rows; return their new offsets and the indices of their elements."""
    return spans(offsets[rows], offsets[rows + 1] - offsets[rows])


def cut_by_total(sizes: Ints, limit: int) -> list[slice]:
    """Give runs of rows whose sizes add up to about `limit`. A larger row ends its run."""
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // limit, prepend=-1, append=-1))
    return [slice(start, end) for start, end in pairwise(cuts.tolist())]


def mirrored(offsets: Ints) -> Ints:
    """Give, for each element, the one as far from the other end of its row."""
    return np.repeat(offsets[:-1] + offsets[1:] - 1, np.diff(offsets)) - np.arange(offsets[-1])
