"""Converts projected coordinates, and China's shifted GCJ-02 and BD-09, to WGS84."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from pyproj import Transformer

from trajlib.core import geo
from trajlib.core.arrays import Floats

type Shift = Callable[[Floats, Floats], tuple[Floats, Floats]]

KRASOVSKY_RADIUS_M = 6_378_245.0
KRASOVSKY_SQ_ECCENTRICITY = 0.006_693_421_622_965_943
# Outside this box (west, south, east, north) GCJ-02 is not shifted.
CHINA = (72.004, 0.8293, 137.8347, 55.8271)


def wgs84_to_gcj02(lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
    """Apply the published approximation of the official shift."""
    x, y = lon - 105, lat - 35

    def waves(degrees: Floats, *terms: tuple[float, float]) -> Floats:
        heights = [metres * np.sin(np.pi * degrees / half_period) for metres, half_period in terms]
        return np.asarray(np.sum(heights, axis=0) * 2 / 3)

    shared_m = waves(x, (20, 1 / 6), (20, 1 / 2)) + 0.1 * x * y
    east_m = 300 + x + 2 * y + 0.1 * x * x + 0.1 * np.sqrt(np.abs(x)) + shared_m
    east_m += waves(x, (20, 1), (40, 3), (150, 12), (300, 30))
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.2 * np.sqrt(np.abs(x)) + shared_m
    north_m += waves(y, (20, 1), (40, 3), (160, 12), (320, 30))
    flattened = 1 - KRASOVSKY_SQ_ECCENTRICITY * np.sin(lat * geo.RADIANS) ** 2
    degree_m = KRASOVSKY_RADIUS_M * geo.RADIANS / np.sqrt(flattened)
    inside = (lon >= CHINA[0]) & (lat >= CHINA[1]) & (lon <= CHINA[2]) & (lat <= CHINA[3])
    return (
        lon + inside * east_m / (degree_m * np.cos(lat * geo.RADIANS)),
        lat + inside * north_m * flattened / (degree_m * (1 - KRASOVSKY_SQ_ECCENTRICITY)),
    )


def wgs84_to_bd09(lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
    """Apply Baidu's shift on top of the official one."""
    x, y = wgs84_to_gcj02(lon, lat)
    radius = np.hypot(x, y) + 2e-5 * np.sin(y * 3000 * geo.RADIANS)
    angle = np.arctan2(y, x) + 3e-6 * np.cos(x * 3000 * geo.RADIANS)
    return radius * np.cos(angle) + 0.0065, radius * np.sin(angle) + 0.006


SHIFTS: dict[str, Shift] = {"gcj02": wgs84_to_gcj02, "bd09": wgs84_to_bd09}


def to_wgs84(datum: str, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
    """Undo a shift to within a centimetre, by iteration. Impossible positions stay as they are."""
    is_real = geo.is_position(lon, lat)
    true_lon, true_lat = lon[is_real], lat[is_real]
    for _ in range(4):
        shifted_lon, shifted_lat = SHIFTS[datum](true_lon, true_lat)
        true_lon = true_lon + lon[is_real] - shifted_lon
        true_lat = true_lat + lat[is_real] - shifted_lat
    lon, lat = lon.copy(), lat.copy()
    lon[is_real], lat[is_real] = true_lon, true_lat
    return lon, lat


def unproject(crs: str, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Give longitudes and latitudes. The zeros of a receiver with no lock stay zeros."""
    lon, lat = transformer_from(crs).transform(x, y)
    is_zero = (x == 0) & (y == 0)
    return np.where(is_zero, 0.0, lon), np.where(is_zero, 0.0, lat)


@functools.cache
def transformer_from(crs: str) -> Any:
    """Give pyproj's way to WGS84, which takes east before north whatever the CRS declares."""
    return Transformer.from_crs(crs, 4326, always_xy=True)
