"""node2vec on the graph of turns. With the paper's p = q = 1, its walks are uniform."""

import math

import numpy as np

from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import inlined, kernel
from trajlib.core.seeding import uniform
from trajlib.roads.network import Turns

WALK_EDGES = 20
WINDOW = 10
WALKS_PER_EDGE = 10
FIRST_STEP = 0.05


def node2vec(turns: Turns, edges: Ints, width: int, seed: int) -> Floats:
    """Give a vector of unit variance for each of some edges, from walks that start on them."""
    rng = np.random.default_rng(seed)
    row = np.full(len(turns.offsets) - 1, -1)
    row[edges] = np.arange(len(edges))
    vectors = rng.normal(0, 0.1, (2, len(edges), width)).astype(np.float32)
    starts = rng.permutation(np.tile(edges, WALKS_PER_EDGE))
    _learn(turns, row, starts, vectors, seed)
    vectors = vectors.sum(0)
    return vectors / vectors.std() if len(edges) else vectors


@kernel
def _learn(turns: Turns, row: Ints, starts: Ints, vectors: Floats, seed: int) -> None:
    """Skip-gram, with one negative for each pair."""
    walk = np.empty(WALK_EDGES, np.int64)
    draws = 0
    for number, edge in enumerate(starts):
        step = FIRST_STEP * (1 - number / len(starts))
        count = 0
        for _ in range(WALK_EDGES):
            if row[edge] >= 0:
                walk[count] = row[edge]
                count = count + 1
            first = turns.offsets[edge]
            end = turns.offsets[edge + 1]
            draws = draws + 1
            if first == end:
                break
            edge = turns.onto[first + int(uniform(seed, draws) * (end - first))]
        for i in range(count):
            for near in walk[i + 1 : min(i + WINDOW, count)]:
                draws += 1
                stranger = int(uniform(seed, draws) * vectors.shape[1])
                _nudge(vectors[0, walk[i]], vectors[1, near], 1.0, step)
                _nudge(vectors[0, walk[i]], vectors[1, stranger], 0.0, step)


@inlined
def _nudge(centre: Floats, context: Floats, is_near: float, step: float) -> None:
    dot = np.float32(0)
    for i in range(len(centre)):
        dot += centre[i] * context[i]
    pull = np.float32(step * (is_near - 1 / (1 + math.exp(-dot))))
    for i in range(len(centre)):
        centre[i], context[i] = centre[i] + pull * context[i], context[i] + pull * centre[i]
