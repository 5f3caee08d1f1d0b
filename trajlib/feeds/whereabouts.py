"""Tells from a position alone where on Earth it is, for a feed that comes with no map."""

import tzfpy

from trajlib.core import geo


def zones_at(lon: float, lat: float) -> list[str]:
    """List the time zones that hold a place; none at sea or in Antarctica, where no taxi drives."""
    names = tzfpy.get_tzs(lon, lat) if geo.is_position(lon, lat) else []
    return [name for name in names if not name.startswith(("Etc/", "Antarctica/"))]


def is_swapped(lon: float, lat: float, timezone: str) -> bool:
    """Tell whether a place is in a time zone only with its coordinates the other way round."""
    return timezone in zones_at(lat, lon) and timezone not in zones_at(lon, lat)
