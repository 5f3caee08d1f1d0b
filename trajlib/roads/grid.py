"""The spatial index: which streets pass near a point.

Cells share a fixed number of buckets, so memory follows the length of road and not the area
that it spans. A stranger in a bucket only costs a distance check.
"""

import math

import numpy as np

from trajlib.core import geo, ragged
from trajlib.core.arrays import Ints, Records
from trajlib.core.jit import borrowing, inlined, int64, kernel
from trajlib.core.vertices import NO_EDGE, Vertices
from trajlib.roads.network import NO_EDGES, Edges, Grid

REACH_M = 100.0
CELL_M = 40.0
# An entry holds a segment's number below, and above it the segment's least distance from the cell.
SEGMENT_BITS = 27
SEGMENT_MASK = (1 << SEGMENT_BITS) - 1
RING_M = 4.0
# Two feet on one edge that are closer than this are one candidate, as on the inside of a bend.
SAME_PLACE_M = 30.0

SEGMENT = np.dtype(
    [(name, "f4") for name in ("x", "y", "dx", "dy", "from_m", "to_m")]
    + [("edge", "i4"), ("is_last", "i4")]
)
# `aside_m` runs from the foot to the point, with east real and north imaginary.
FOOT = np.dtype([("edge", "i8"), ("along_m", "f8"), ("distance_m", "f8"), ("aside_m", "c8")])


def build_grid(edges: Edges, vertices: Vertices, wrong_ways: Ints = NO_EDGES) -> Grid:
    """Index each street once: of its two directions, the first stands for both."""
    is_first = (edges.twin == NO_EDGE) | (edges.twin > np.arange(len(edges.twin)))
    is_first[wrong_ways] = False
    edge = ragged.row_of_each(vertices.offsets)
    stands_for_street = is_first[edge]
    start = np.flatnonzero((edge[1:] == edge[:-1]) & stands_for_street[1:])
    segments = np.empty(len(start), SEGMENT)
    segments["x"], segments["dx"] = vertices.x[start], np.diff(vertices.x)[start]
    segments["y"], segments["dy"] = vertices.y[start], np.diff(vertices.y)[start]
    segments["from_m"], segments["to_m"] = vertices.along_m[start], vertices.along_m[start + 1]
    segments["edge"] = edge[start]
    segments["is_last"] = start + 2 == vertices.offsets[edge[start] + 1]

    low = np.floor((np.array([vertices.x.min(), vertices.y.min()]) - REACH_M) / CELL_M) - 1
    high = np.floor((np.array([vertices.x.max(), vertices.y.max()]) + REACH_M) / CELL_M) + 1
    frame = np.r_[low, high - low + 1].astype(np.int64)
    covered_m2 = (float(edges.length_m.sum()) + REACH_M) * 2 * REACH_M
    buckets = min(int(frame[2] * frame[3]), int(covered_m2 / CELL_M**2) | 1)

    counts = np.zeros(buckets, np.int64)
    _enter_segments(segments, frame, counts, np.empty(0, np.uint32))
    bucket_offsets = ragged.offsets_of(counts)
    entries = np.empty(bucket_offsets[-1], np.uint32)
    _enter_segments(segments, frame, bucket_offsets[:-1].copy(), entries)
    _sort_buckets(bucket_offsets, entries)
    return Grid(bucket_offsets.astype(np.uint32), entries, segments, frame)


@borrowing
def _enter_segments(segments: Records, frame: Ints, cursor: Ints, entries: Ints) -> None:
    """Advance each bucket's cursor past its entries, writing them too if there is room."""
    half_diagonal_m = CELL_M / math.sqrt(2)
    radius_m = REACH_M + half_diagonal_m
    for number in range(len(segments)):
        s = segments[number]
        south = min(s.y, s.y + s.dy) - REACH_M
        north = max(s.y, s.y + s.dy) + REACH_M
        for row in range(math.floor(south / CELL_M), math.floor(north / CELL_M) + 1):
            # Only the part of the segment within reach of this row, so a long one stays cheap.
            y = (row + 0.5) * CELL_M - s.y
            dy = s.dy if abs(s.dy) > 1e-6 else 1e-6
            x_a = s.x + s.dx * min(max((y - radius_m) / dy, 0.0), 1.0)
            x_b = s.x + s.dx * min(max((y + radius_m) / dy, 0.0), 1.0)
            west = min(x_a, x_b) - REACH_M
            east = max(x_a, x_b) + REACH_M
            for column in range(math.floor(west / CELL_M), math.floor(east / CELL_M) + 1):
                _, sq_m = geo.foot_on_segment((column + 0.5) * CELL_M - s.x, y, s.dx, s.dy)
                if sq_m <= radius_m**2:
                    bucket = ((row - frame[1]) * frame[2] + column - frame[0]) % len(cursor)
                    if len(entries):
                        ring = int(max(math.sqrt(sq_m) - half_diagonal_m, 0.0) / RING_M)
                        entries[cursor[bucket]] = ring << SEGMENT_BITS | number
                    cursor[bucket] += 1


@kernel
def _sort_buckets(bucket_offsets: Ints, entries: Ints) -> None:
    for bucket in range(len(bucket_offsets) - 1):
        if bucket_offsets[bucket + 1] - bucket_offsets[bucket] > 1:
            entries[bucket_offsets[bucket] : bucket_offsets[bucket + 1]].sort()


@inlined
def entries_at(grid: Grid, x: float, y: float) -> tuple[int, int]:
    """Give the start and end of the entries of the cell that holds a point."""
    column, row = math.floor(x / CELL_M) - grid.frame[0], math.floor(y / CELL_M) - grid.frame[1]
    if not (0 <= column < grid.frame[2] and 0 <= row < grid.frame[3]):
        return 0, 0
    bucket = (row * grid.frame[2] + column) % (len(grid.bucket_offsets) - 1)
    return int64(grid.bucket_offsets[bucket]), int64(grid.bucket_offsets[bucket + 1])


@inlined
def nearest_feet(grid: Grid, x: float, y: float, margin_m: float, feet: Records) -> int:
    """Fill `feet` with the places where streets pass closest to a point, nearest first.

    Looks `margin_m` past the nearest street and never past REACH_M. Returns how many it found.
    """
    count = 0
    limit_m = REACH_M
    first, end = entries_at(grid, x, y)
    for entry in grid.entries[first:end]:
        if (entry >> SEGMENT_BITS) * RING_M > limit_m:
            break
        s = grid.segments[entry & SEGMENT_MASK]
        share, sq_m = geo.foot_on_segment(x - s.x, y - s.y, s.dx, s.dy)
        if sq_m > limit_m * limit_m or (share >= 1 and not s.is_last):
            continue
        if share <= 0 and s.from_m > 0:
            before = grid.segments[(entry & SEGMENT_MASK) - 1]
            if (x - s.x) * before.dx + (y - s.y) * before.dy < 0:
                continue  # The segment before this one comes closer.
        share = min(max(share, 0.0), 1.0)
        along_m = s.from_m + share * (s.to_m - s.from_m)
        aside_m = complex(x - s.x - share * s.dx, y - s.y - share * s.dy)
        count = _insert_foot(feet, count, s.edge, along_m, math.sqrt(sq_m), aside_m)
        limit_m = min(limit_m, feet[0].distance_m + margin_m)
    while count and feet[count - 1].distance_m > limit_m:
        count -= 1
    return count


@inlined
def _insert_foot(
    feet: Records, count: int, edge: int, along_m: float, distance_m: float, aside_m: complex
) -> int:
    slot = count
    for other in range(count):
        if feet[other].edge == edge and abs(feet[other].along_m - along_m) < SAME_PLACE_M:
            slot = other
    slot = min(slot, len(feet) - 1)
    if slot < count and feet[slot].distance_m <= distance_m:
        return count
    count = max(count, slot + 1)
    while slot and feet[slot - 1].distance_m > distance_m:
        feet[slot] = feet[slot - 1]
        slot -= 1
    feet[slot].edge = edge
    feet[slot].along_m = along_m
    feet[slot].distance_m = distance_m
    feet[slot].aside_m = aside_m
    return count
