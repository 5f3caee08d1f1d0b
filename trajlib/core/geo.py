"""Metres from degrees, for kernels, which cannot call pyproj."""

import math
from typing import Any

import numpy as np

from trajlib.core.arrays import Floats
from trajlib.core.jit import inlined, kernel

EQUATOR_RADIUS_M = 6_378_137.0
SQ_ECCENTRICITY = 6.694_379_990_14e-3
RADIANS = math.pi / 180


def is_position(lon: Any, lat: Any) -> Any:
    """Test numbers, arrays or Spark's columns. Receivers report zeros until they have a lock."""
    return (lon >= -180) & (lon <= 180) & (lat >= -90) & (lat <= 90) & ((lon != 0) | (lat != 0))


@inlined
def wrap_degrees(lon: float) -> float:
    """Bring a longitude, or a difference of two, back within 180 degrees of zero."""
    return lon - 360 if lon > 180 else lon + 360 if lon < -180 else lon


@inlined
def metres_per_degree(lat: float) -> tuple[float, float]:
    """Give the WGS84 length of a degree eastwards and northwards."""
    cos = math.cos(lat * RADIANS)
    flattened = 1 / (1 - SQ_ECCENTRICITY * (1 - cos * cos))
    degree_m = EQUATOR_RADIUS_M * RADIANS * math.sqrt(flattened)
    return degree_m * cos, degree_m * (1 - SQ_ECCENTRICITY) * flattened


@inlined
def distance_m(lon_a: float, lat_a: float, lon_b: float, lat_b: float) -> float:
    """Measure a line on the ellipsoid, to within 0.01% up to 100 km."""
    east_m, north_m = offset_m(lon_a, lat_a, lon_b, lat_b)
    return math.sqrt(east_m**2 + north_m**2)


@inlined
def offset_m(lon_a: float, lat_a: float, lon_b: float, lat_b: float) -> tuple[float, float]:
    """Give the metres east and north from one place to another."""
    east_m, north_m = metres_per_degree((lat_a + lat_b) / 2)
    return wrap_degrees(lon_b - lon_a) * east_m, (lat_b - lat_a) * north_m


@inlined
def between(
    lon_a: float, lat_a: float, lon_b: float, lat_b: float, share: float
) -> tuple[float, float]:
    """Go a share of the way from one place to another, across the date line if that is nearer."""
    if share >= 1:
        return lon_b, lat_b
    lon = wrap_degrees(lon_a + share * wrap_degrees(lon_b - lon_a))
    return lon, lat_a + share * (lat_b - lat_a)


@kernel
def distances_m(lon_a: Floats, lat_a: Floats, lon_b: Floats, lat_b: Floats) -> Floats:
    """Measure many lines."""
    metres = np.empty(len(lon_a))
    for i in range(len(metres)):
        metres[i] = distance_m(lon_a[i], lat_a[i], lon_b[i], lat_b[i])
    return metres


@kernel
def offsets_m(lon_a: Floats, lat_a: Floats, lon_b: Floats, lat_b: Floats) -> tuple[Floats, Floats]:
    """Give the metres east and north along many lines."""
    east_m, north_m = np.empty((2, len(lon_a)))
    for i in range(len(lon_a)):
        east_m[i], north_m[i] = offset_m(lon_a[i], lat_a[i], lon_b[i], lat_b[i])
    return east_m, north_m


@kernel
def moved(lon: Floats, lat: Floats, by_m: Floats) -> tuple[Floats, Floats]:
    """Move places by rows of metres east and north, over a few kilometres at most."""
    lon, lat = lon.copy(), lat.copy()
    for i in range(len(lon)):
        east_m, north_m = metres_per_degree(lat[i])
        lon[i], lat[i] = wrap_degrees(lon[i] + by_m[i, 0] / east_m), lat[i] + by_m[i, 1] / north_m
    return lon, lat


@kernel
def project(origin: Floats, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
    """Give metres east and north of `origin`, a longitude and latitude.

    The projection is stereographic, so no far part of the globe folds back onto the city.
    """
    east_m, north_m = metres_per_degree(origin[1])
    sin_origin, cos_origin = math.sin(origin[1] * RADIANS), math.cos(origin[1] * RADIANS)
    x, y = np.empty(len(lon), np.float32), np.empty(len(lon), np.float32)
    for i in range(len(lon)):
        turn = (lon[i] - origin[0]) * RADIANS
        rise = lat[i] * RADIANS
        outward = math.cos(rise) * math.cos(turn)
        up = math.sin(rise)
        scale = 2 / RADIANS / max(1 + sin_origin * up + cos_origin * outward, 1e-9)
        x[i] = scale * east_m / cos_origin * math.cos(rise) * math.sin(turn)
        y[i] = scale * north_m * (cos_origin * up - sin_origin * outward)
    return x, y


@inlined
def foot_on_segment(x: float, y: float, dx: float, dy: float) -> tuple[float, float]:
    """Drop (x, y) onto the segment from zero to (dx, dy).

    Returns how far along its line the foot is, unclipped, and the squared distance to the segment.
    """
    share = (x * dx + y * dy) / max(dx * dx + dy * dy, 1e-12)
    inside = min(max(share, 0.0), 1.0)
    return share, (x - inside * dx) ** 2 + (y - inside * dy) ** 2
