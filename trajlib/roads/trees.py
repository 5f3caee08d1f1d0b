"""A cache of the cheapest routes out of each edge, for the edges that searches often start from.

A tree holds its labels in rows of one cache line, each for a block of 16 edges, and finds a block's
row through a small hash table. Edges that are near on the map share blocks, so a fix's candidates
cost a few memory reads between them. When the fixed budget is spent the cache starts again; answers
never depend on what it holds.
"""

from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Ints, Record, Records
from trajlib.core.jit import borrowing, inlined, int64, unsigned
from trajlib.roads import search as searching
from trajlib.roads.search import (
    HALF,
    LOW_HALF,
    NO_GOAL,
    TOUCHED,
    UNREACHED,
    Graph,
    Search,
)

BUDGET_BYTES = 384 << 20
ROW_BYTES = 64
BLOCK_BITS = 4
BLOCK = 1 << BLOCK_BITS
NO_LABEL = 0xFFFF_FFFF
# A slot holds a block's number above and its row below. An empty one points at the bare row, 0.
EMPTY_SLOT = -1 << HALF
SLOTS_PER_ROW = ROW_BYTES // 8
SLOTS_PER_BLOCK = 5  # With fewer, most looks would pass other blocks' slots.
MAX_RADIUS_M = 0xFFFE  # A stored label has 16 bits for cost and 16 for length.
GROWTH = 1.25
RESERVED_ROWS = 2  # The bare row, and one with the slot of every edge that has no tree yet.

SEARCHES_PER_TREE = 6  # About what a tree costs to build.

# `searches` counts those from the edge that the tree did not reach far enough to spare.
TREE = np.dtype([(name, "i4") for name in ("first_slot", "slots", "radius_m", "searches")])


class Trees(NamedTuple):
    """The cache, with a tree or none for each source edge."""

    of_edge: Records
    labels: Ints
    slots: Ints  # The same memory, in wider numbers.
    rows_used: Ints
    row_of_block: Ints  # While a tree is written; otherwise 0.


def new_trees(graph: Graph, budget_bytes: int) -> Trees:
    """Make an empty cache. The system lends its memory only as it fills."""
    blocks = len(graph.twin) // BLOCK + 1
    of_edge = np.zeros(len(graph.twin), TREE)
    of_edge["radius_m"] = -1
    of_edge["slots"] = 1
    rows = max(budget_bytes // ROW_BYTES, 2 * blocks + 2 * RESERVED_ROWS)
    memory = np.empty((rows + 1) * ROW_BYTES, np.uint8)
    aligned = memory[-memory.ctypes.data % ROW_BYTES :][: rows * ROW_BYTES]
    labels, slots = aligned.view(np.uint32), aligned.view(np.int64)
    labels[:BLOCK] = NO_LABEL
    slots[SLOTS_PER_ROW] = EMPTY_SLOT
    of_edge["first_slot"] = SLOTS_PER_ROW
    return Trees(of_edge, labels, slots, np.array([RESERVED_ROWS]), np.zeros(blocks, np.int32))


@inlined
def _slot_of(trees: Trees, tree: Record, block: int) -> int:
    """Find the slot that holds a block, or the empty one where it would go."""
    slot = (block * 0x9E37_79B1 & LOW_HALF) * tree.slots >> HALF
    while True:
        held = trees.slots[unsigned(tree.first_slot + slot)] >> HALF
        if (held == block) | (held < 0):
            return int(tree.first_slot + slot)
        slot = slot + 1 if slot + 1 < tree.slots else 0


@inlined
def look_up(trees: Trees, source: int, target: int) -> int:
    """Give the label of `target` in a tree, or UNREACHED if it lies beyond."""
    tree = trees.of_edge[unsigned(source)]
    row = trees.slots[unsigned(_slot_of(trees, tree, target >> BLOCK_BITS))] & LOW_HALF
    stored = int64(trees.labels[unsigned(row * BLOCK + (target & BLOCK - 1))])
    return UNREACHED if stored == NO_LABEL else int(stored >> 16 << HALF | stored & 0xFFFF)


@inlined
def note_search(graph: Graph, search: Search, trees: Trees, source: int, radius_m: int) -> None:
    """Count a search that a tree of that radius would have spared, and build one once it pays."""
    tree = trees.of_edge[source]
    tree.searches += 1
    if tree.searches >= SEARCHES_PER_TREE:
        tree.searches = 0
        build(graph, search, trees, source, radius_m)


@borrowing
def build(graph: Graph, search: Search, trees: Trees, source: int, radius_m: int) -> None:
    """Give an edge a tree that reaches a little past `radius_m`, so that rebuilds are rare."""
    limit_m = min(int(GROWTH * radius_m), MAX_RADIUS_M)
    tree = trees.of_edge[source]
    searching.restart(search)
    searching.seed(graph, search, NO_GOAL, source, 0, 0)
    searching.expand(graph, search, NO_GOAL, limit_m, int64(0), int64(0))
    touched = search.touched[: search.counts[TOUCHED]]
    blocks = 0
    for edge in touched:
        is_within = search.label[edge] >> HALF <= limit_m
        blocks += is_within & (trees.row_of_block[edge >> BLOCK_BITS] == 0)
        trees.row_of_block[edge >> BLOCK_BITS] |= -is_within
    row = _make_room(trees, tree, blocks)
    tree.radius_m = limit_m
    for edge in touched:
        block = edge >> BLOCK_BITS
        label = search.label[edge]
        if label >> HALF <= limit_m:
            if trees.row_of_block[block] < 0:
                trees.row_of_block[block] = row
                trees.slots[_slot_of(trees, tree, block)] = block << HALF | row
                row += 1
            stored = label >> HALF << 16 | label & 0xFFFF
            trees.labels[trees.row_of_block[block] * BLOCK + (edge & BLOCK - 1)] = stored
    for edge in touched:
        trees.row_of_block[edge >> BLOCK_BITS] = 0


@inlined
def _make_room(trees: Trees, tree: Record, blocks: int) -> int:
    """Give a tree empty slots and bare rows for so many blocks; return the first of those rows."""
    slot_rows = SLOTS_PER_BLOCK * blocks // SLOTS_PER_ROW + 1
    if (trees.rows_used[0] + slot_rows + blocks) * BLOCK > len(trees.labels):
        trees.rows_used[0] = RESERVED_ROWS
        for other in trees.of_edge:
            other.first_slot = SLOTS_PER_ROW
            other.slots = 1
            other.radius_m = -1
    first_row = trees.rows_used[0] + slot_rows
    tree.first_slot = trees.rows_used[0] * SLOTS_PER_ROW
    tree.slots = slot_rows * SLOTS_PER_ROW
    trees.rows_used[0] = first_row + blocks
    trees.slots[tree.first_slot : tree.first_slot + tree.slots] = EMPTY_SLOT
    trees.labels[first_row * BLOCK : trees.rows_used[0] * BLOCK] = NO_LABEL
    return int(first_row)
