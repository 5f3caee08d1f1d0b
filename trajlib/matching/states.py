"""The states of the hidden Markov model, and the memory that one matcher works in."""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined
from trajlib.core.vertices import Vertices
from trajlib.roads.network import Grid
from trajlib.roads.router import Router
from trajlib.roads.search import Graph

MAX_STREETS = 12
MAX_COPIES = 8
# Of the last two, one is off the map and one is room for sorting.
MAX_STATES_PER_FIX = 2 * MAX_STREETS + MAX_COPIES + 2

SKY_COST_PER_M = 1  # In a silence.

# How a state is reached from the one before it.
ALONG, ROUTE, SILENT_ROUTE, JUMP = range(4)

STATE = np.dtype(
    [
        ("nats", "f8"),  # Of the best chain of states that ends here.
        ("foot_m", "f8"),  # Where the fix falls on the edge.
        ("along_m", "f8"),  # Where the car is: further on, if it stood still and the fix fell back.
        ("emission_cost", "f8"),
        ("step_m", "f8"),  # The length of the route from the state before.
        ("aside_m", "c8"),  # From the edge to the fix, with east real and north imaginary.
        ("edge", "i4"),  # NO_EDGE for a fix that is off the map.
        ("fix", "i4"),
        ("before", "i4"),
        ("link", "i2"),
        ("turned_round", "i2"),  # At the state before, in mid-street.
    ]
)


class Roads(NamedTuple):
    """All that the kernels know of the map, with their working memory."""

    router: Router
    silent_router: Router  # For a silence: with each metre under the sky dearer.
    longest_silence_s: float  # That a tunnel could cause; 0 on a map with none.
    opposite: Ints
    speed_mps: Floats  # By edge: the map's speed in light traffic.
    vertices: Vertices
    grid: Grid
    feet: Records
    sources: Ints  # Twice a state's index, and one more if the car turns round there.
    starts: Records
    ends: Records
    path: Ints
    next_copy: Ints  # As in `Unfolded`, or empty if no edge has copies.


class Fixes(NamedTuple):
    """One batch of fixes, projected."""

    time_us: Ints
    lon: Floats
    lat: Floats
    x: Floats
    y: Floats
    readings: Records


@inlined
def apart_m(fixes: Fixes, a: int, b: int) -> float:
    """Measure the straight line between two fixes."""
    return math.sqrt(np.float64(fixes.x[a] - fixes.x[b]) ** 2 + (fixes.y[a] - fixes.y[b]) ** 2)


@inlined
def apart_s(fixes: Fixes, a: int, b: int) -> float:
    """Give the time from one fix to another."""
    return float((fixes.time_us[b] - fixes.time_us[a]) / US_PER_S)


@inlined
def mirrored_m(graph: Graph, edge: int, along_m: float) -> float:
    """Give the same place as seen from the edge's twin."""
    return (
        float(max(graph.length_m[graph.twin[edge]] - along_m, 0.0))
        if graph.twin[edge] >= 0
        else 0.0
    )
