"""Joins lines whose ends nearly meet, and keeps a bridge apart from the road beneath it.

Only nodes are renamed. No line moves, so edges keep their lengths and their ids.
"""

import dataclasses

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.roads.compiler import find_origin
from trajlib.roads.lines import Lines, stable_ids

DEAD_END_GAP_M = 2.0  # Less than a lane is wide.
JUNCTION_GAP_M = 0.5  # Between nodes that each join streets already.
SHORT_LINE_M = 5 * DEAD_END_GAP_M
STRAIGHT_ON_COS = np.cos(np.radians(135))
PARALLEL_COS = np.cos(np.radians(10))


class _Nodes:
    """A map's nodes, each with its arms: the streets that leave it, once for both directions."""

    def __init__(self, lines: Lines, node: Ints) -> None:
        x, y = geo.project(find_origin(lines), lines.lon, lines.lat)
        self.vertex_xy = np.column_stack([x, y]).astype(float)
        end = lines.end_vertices
        self.ids, first, self.of_end = np.unique(node, return_index=True, return_inverse=True)
        self.xy = self.vertex_xy[end[first]]
        level = np.tile(lines.table["level"].to_numpy(), 2)
        # A node at the end of a bridge, where a road on the ground goes on, is on the ground.
        lowest = np.lexsort((np.abs(level), self.of_end))
        self.level = level[lowest[ragged.offsets_of(np.bincount(self.of_end))[:-1]]]

        inward = end + np.repeat([1, -1], len(lines))
        arm_xy = self.vertex_xy[inward] - self.vertex_xy[end]
        arm = arm_xy[:, 0] + 1j * arm_xy[:, 1]
        _, distinct = np.unique(
            stable_ids(self.of_end, np.round(np.angle(arm, deg=True))), return_index=True
        )
        distinct = distinct[np.argsort(self.of_end[distinct], kind="stable")]
        self.heading = np.exp(1j * np.angle(arm[distinct]))
        self.arms = np.bincount(self.of_end[distinct])
        self.arm_offsets = ragged.offsets_of(self.arms)

    def first_heading(self, node: Ints) -> Floats:
        return self.heading[self.arm_offsets[node]]

    def through_axis(self, node: int) -> complex | None:
        """Give the direction of the straightest road that runs through a node, if one does."""
        heading = self.heading[self.arm_offsets[node] : self.arm_offsets[node + 1]]
        cos = np.outer(heading, heading.conj()).real
        a, b = np.unravel_index(cos.argmin(), cos.shape)
        return complex(np.sign(heading[a] - heading[b])) if cos[a, b] < STRAIGHT_ON_COS else None

    def pass_each_other(self, a: int, b: int) -> bool:
        """Tell whether two nodes are on roads that cross or are stacked, and do not meet."""
        axis_a, axis_b = self.through_axis(a), self.through_axis(b)
        if axis_a is None or axis_b is None:
            return False
        # A street along a seam is in both tiles, each time with the side streets of that tile.
        is_parallel = abs((axis_a * axis_b.conjugate()).real) > PARALLEL_COS
        return not (is_parallel and min(self.arms[a], self.arms[b]) > 2)


def _end_nodes(lines: Lines) -> Ints:
    return np.r_[lines.table["u"], lines.table["v"]]


def _with_end_nodes(lines: Lines, node: Ints) -> Lines:
    u, v = np.split(node, 2)
    return dataclasses.replace(lines, table=lines.table.assign(u=u, v=v))


def part_levels(lines: Lines) -> Lines:
    """Give a road a node of its own where it runs through the place of one on another level."""
    level = np.tile(lines.table["level"].to_numpy(), 2)
    node = _end_nodes(lines)
    is_mixed = pd.Series(level).groupby(node).transform("nunique").to_numpy() > 1
    if not is_mixed.any():
        return lines
    own_node = np.where(level == 0, node, stable_ids(node, level))
    nodes = _Nodes(lines, own_node)
    ends = pd.DataFrame({"place": node, "node": nodes.of_end})[is_mixed].drop_duplicates()
    ends = ends[nodes.arms[ends["node"]] > 1]
    pairs = ends.merge(ends, on="place").query("node_x != node_y")
    crossing = [
        a
        for a, b in zip(pairs["node_x"], pairs["node_y"], strict=True)
        if nodes.pass_each_other(a, b)
    ]
    return _with_end_nodes(lines, np.where(np.isin(nodes.of_end, crossing), own_node, node))


def join_ends(lines: Lines, *, may_cut: bool) -> tuple[Lines, int]:
    """Merge nodes that are one place, and count those merged.

    With `may_cut`, a dead end that nearly meets the middle of a line is joined to it there.
    """
    nodes = _Nodes(lines, _end_nodes(lines))
    a, b = _same_places(lines, nodes)
    links = coo_array((np.ones(len(a), bool), (a, b)), shape=(len(nodes.ids),) * 2)
    places, place = connected_components(links, directed=False)
    _, least = np.unique(place, return_index=True)
    merged_ids = nodes.ids[least[place]]
    lines = _with_end_nodes(lines, merged_ids[nodes.of_end])
    joined = len(nodes.ids) - places
    if may_cut:
        line, along_m, node = _side_contacts(lines, nodes, merged_ids)
        if len(line):
            return lines.cut_along(line, along_m, node), joined + len(line)
    return lines, joined


def _same_places(lines: Lines, nodes: _Nodes) -> tuple[Ints, Ints]:
    a, b = KDTree(nodes.xy).query_pairs(DEAD_END_GAP_M, output_type="ndarray").T
    u, v = (end[lines.lengths_m() < SHORT_LINE_M] for end in np.split(nodes.of_end, 2))
    is_same = ~np.isin(stable_ids(a, b), stable_ids(np.minimum(u, v), np.maximum(u, v)))
    is_same &= _levels_meet(nodes, a, b)
    has_dead_end = np.minimum(nodes.arms[a], nodes.arms[b]) == 1
    is_same &= has_dead_end | (np.hypot(*(nodes.xy[a] - nodes.xy[b]).T) <= JUNCTION_GAP_M)
    for pair in np.flatnonzero(is_same & ~has_dead_end):
        is_same[pair] = not nodes.pass_each_other(a[pair], b[pair])
    return a[is_same], b[is_same]


def _levels_meet(nodes: _Nodes, a: Ints, b: Ints) -> Bools:
    """Tell which pairs are on one level, or where a bridge or tunnel turns into a road."""
    is_level = nodes.level[a] == nodes.level[b]
    is_opposite = (nodes.first_heading(a) * nodes.first_heading(b).conj()).real < STRAIGHT_ON_COS
    goes_on = nodes.arms > 1
    goes_on[np.r_[a[is_level & is_opposite], b[is_level & is_opposite]]] = True
    may_change_level = (nodes.arms == 1) & ~(goes_on & (nodes.level != 0))
    return is_level | may_change_level[a] & may_change_level[b]


def _side_contacts(lines: Lines, nodes: _Nodes, merged_ids: Ints) -> tuple[Ints, Floats, Ints]:
    """Find dead ends beside another line on their level: the line, how far along, the node."""
    dead_end = np.flatnonzero(nodes.arms == 1)
    shapes = shapely.linestrings(nodes.vertex_xy, indices=ragged.row_of_each(lines.offsets))
    points = shapely.points(nodes.xy[dead_end])
    point, line = shapely.STRtree(shapes).query(points, "dwithin", DEAD_END_GAP_M)
    node = merged_ids[dead_end[point]]
    table = lines.table
    is_other = (table["u"].to_numpy()[line] != node) & (table["v"].to_numpy()[line] != node)
    is_other &= table["level"].to_numpy()[line] == nodes.level[dead_end[point]]
    point, line, node = point[is_other], line[is_other], node[is_other]

    length_m = lines.lengths_m()[line]
    along_m = length_m * shapely.line_locate_point(shapes[line], points[point], normalized=True)
    contacts = pd.DataFrame({"line": line, "along_m": along_m, "node": node})
    # Nearer its ends, whether they join has been decided already.
    contacts = contacts[np.minimum(along_m, length_m - along_m) > DEAD_END_GAP_M]
    contacts = contacts.drop_duplicates(["line", "node"])
    return contacts["line"].to_numpy(), contacts["along_m"].to_numpy(), contacts["node"].to_numpy()
