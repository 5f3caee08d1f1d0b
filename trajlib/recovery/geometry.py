"""Draws each trip's route as a WKB line."""

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.jit import borrowing, kernel
from trajlib.core.routes import Routes, locate
from trajlib.core.vertices import NO_EDGE, Vertices

# Dropping vertices this close to the line halves the table, and is far inside any map's error.
TOLERANCE_M = 1.0
DEGREE_STEP = 2.0**-23  # Stored positions are rounded to this: 1.3 cm.
HEADER_BYTES = 9
POINT_BYTES = 16
LITTLE_ENDIAN = 1
LINE_STRING = 2


@kernel
def route_wkb(routes: Routes, vertices: Vertices) -> tuple[Ints, Ints]:
    """Give byte offsets and bytes. A trip that never moves is a line of two equal points."""
    trips = len(routes.offsets) - 1
    most = np.ones(trips, np.int64)
    for trip in range(trips):
        for leg in routes.legs[routes.offsets[trip] : routes.offsets[trip + 1]]:
            is_line = leg.edge == NO_EDGE
            most[trip] += (
                1 if is_line else vertices.offsets[leg.edge + 1] - vertices.offsets[leg.edge]
            )
    longest = most.max() if trips else 0
    points = np.empty((longest, 2))
    is_kept = np.empty(longest, np.bool_)
    offsets = np.zeros(trips + 1, np.int64)
    data = np.empty(HEADER_BYTES * trips + POINT_BYTES * most.sum(), np.uint8)
    for trip in range(trips):
        count = _list_vertices(routes, vertices, trip, points)
        count = _simplify(points[:count], is_kept[:count])
        for i in range(count):
            for axis in range(2):
                points[i, axis] = np.rint(points[i, axis] / DEGREE_STEP) * DEGREE_STEP
        wkb = data[offsets[trip] : offsets[trip] + HEADER_BYTES + POINT_BYTES * count]
        wkb[0] = LITTLE_ENDIAN
        wkb[1:HEADER_BYTES] = np.array([LINE_STRING, count], np.uint32).view(np.uint8)
        for i, byte in enumerate(points.reshape(-1)[: 2 * count].view(np.uint8)):
            wkb[HEADER_BYTES + i] = byte
        offsets[trip + 1] = offsets[trip] + len(wkb)
    return offsets, data[: offsets[-1]]


@borrowing
def _list_vertices(routes: Routes, vertices: Vertices, trip: int, points: Floats) -> int:
    first = routes.offsets[trip]
    points[0, 0], points[0, 1] = locate(routes, vertices, first, routes.legs[first].from_m)
    count = 1
    for i in range(first, routes.offsets[trip + 1]):
        leg = routes.legs[i]
        if leg.edge != NO_EDGE:
            for vertex in range(vertices.offsets[leg.edge] + 1, vertices.offsets[leg.edge + 1] - 1):
                if leg.from_m < vertices.along_m[vertex] < leg.to_m:
                    points[count, 0], points[count, 1] = vertices.lon[vertex], vertices.lat[vertex]
                    count += 1
        points[count, 0], points[count, 1] = locate(routes, vertices, i, leg.to_m)
        count += 1
    return count


@borrowing
def _simplify(points: Floats, is_kept: Bools) -> int:
    """Move Douglas and Peucker's choice of points to the front; return how many."""
    east_m, north_m = geo.metres_per_degree(points[0, 1])
    # Fixed cuts keep the work linear on a trip of any length.
    for i in range(len(points)):
        is_kept[i] = i % 64 == 0 or i == len(points) - 1
    start, count = 0, 1
    while start < len(points) - 1:
        end = start + 1
        while not is_kept[end]:
            end += 1
        lon, lat = points[start, 0], points[start, 1]
        dx, dy = (points[end, 0] - lon) * east_m, (points[end, 1] - lat) * north_m
        furthest = start
        furthest_sq_m = TOLERANCE_M**2
        for i in range(start + 1, end):
            x, y = (points[i, 0] - lon) * east_m, (points[i, 1] - lat) * north_m
            sq_m = geo.foot_on_segment(x, y, dx, dy)[1]
            if sq_m > furthest_sq_m:
                furthest = i
                furthest_sq_m = sq_m
        if furthest > start:
            is_kept[furthest] = True
        else:
            points[count, 0], points[count, 1] = points[end, 0], points[end, 1]
            start = end
            count = count + 1
    return count
