"""Finds the lines of an edge table whose geometry runs from `v` to `u`."""

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.roads.lines import Lines

MIN_IMPROVEMENT_M = 0.1
# The ends at a consolidated junction are scattered, so a slightly better fit is no evidence.
MAX_MISFIT_RATIO = 0.25


def find_reversed_lines(lines: Lines, end_node: Ints) -> Bools:
    """Return which lines fit their nodes only when reversed.

    `end_node` holds every line's `u` and then every line's `v`. A node lies at one of the two
    ends of its first line: the one that all of its lines come near.
    """
    line_count = len(lines)
    lon = lines.lon[lines.end_vertices]
    lat = lines.lat[lines.end_vertices]
    end = np.arange(2 * line_count)
    opposite_end = np.roll(end, line_count)
    # Ordered by line, so that two nodes with the same lines take their position from the same one.
    by_line = np.argsort(end % line_count, kind="stable")
    _, first_index = np.unique(end_node[by_line], return_index=True)
    first_end = by_line[first_index]
    _, node = np.unique(end_node, return_inverse=True)

    # Indexed by the node's candidate position, the line's orientation, and the line's end.
    distance_m = np.array(
        [
            [geo.distances_m(lon[e], lat[e], lon[at], lat[at]) for e in (end, opposite_end)]
            for at in (first_end[node], opposite_end[first_end][node])
        ]
    )
    node_misfit_m = np.array([np.bincount(node, each.min(axis=0)) for each in distance_m])
    is_at_own_end = _is_much_smaller(node_misfit_m[0], node_misfit_m[1])
    is_at_opposite_end = _is_much_smaller(node_misfit_m[1], node_misfit_m[0])
    end_misfit_m = np.where(is_at_opposite_end[node], distance_m[1], distance_m[0])

    # A dead end fits both candidates, so it counts only if the line's other node does too.
    is_located = (is_at_own_end | is_at_opposite_end)[node]
    is_counted = is_located | ~is_located[opposite_end]
    as_drawn_m, reversed_m = (end_misfit_m * is_counted).reshape(2, 2, line_count).sum(axis=1)
    return _is_much_smaller(reversed_m, as_drawn_m)


def _is_much_smaller(misfit_m: Floats, other_misfit_m: Floats) -> Bools:
    return misfit_m < MAX_MISFIT_RATIO * (other_misfit_m - MIN_IMPROVEMENT_M)
