"""Proposes where a sample is: the order of its coordinates, their datum, and the city's zone."""

import re

import numpy as np

from trajlib.cli.init.draft import Draft
from trajlib.cli.init.nmea_grid import is_on_nmea_grid
from trajlib.cli.init.road_distance import RoadDistance
from trajlib.cli.init.road_proposal import propose_roads
from trajlib.cli.init.roles import Roles, words
from trajlib.cli.init.tracks import Places
from trajlib.config.city import ChecksConfig
from trajlib.core import geo
from trajlib.core.arrays import Floats
from trajlib.core.datums import SHIFTS, to_wgs84, unproject
from trajlib.feeds.whereabouts import is_swapped, zones_at

LOOKED_AT_FIXES = 100_000
AREA_MARGIN_DEG = np.array([-0.02, -0.02, 0.02, 0.02])
SHIFTED_ZONES = {"Asia/Shanghai", "Asia/Urumqi", "Asia/Hong_Kong", "Asia/Macau"}
DATUM_WORDS = {"wgs84": "wgs", "gcj02": "gcj", "bd09": "(^|_)bd"}
ORDER_IN_NAME = r"(?P<lat_first>lat.*(lon|lng))|(lon|lng).*lat"
ON_ROAD_M = ChecksConfig().max_median_snap_m
# In a dense grid any shift leaves fixes near some street, so the true datum must be much nearer.
CLEARLY_NEARER = 0.5


def propose_place(roles: Roles, places: Places, draft: Draft) -> bool:
    """Settle the place from a sample's positions; return whether `places` has `lat` first."""
    is_real = np.isfinite(places.x)
    every = 1 + is_real.sum() // LOOKED_AT_FIXES
    lon = places.x[is_real][::every]
    lat = places.y[is_real][::every]
    is_lat_first = draft.get(f"feed.{roles.position_role}_order") == "lat_lon"
    if is_lat_first:
        lon, lat = lat, lon
    if not (places.is_degrees or draft.get("feed.crs")):
        draft.ask("feed.crs", ["EPSG:…"], "The positions are not degrees. Name their CRS")
        draft.ask("timezone", ["Europe/Lisbon"], "Name the city's time zone")
        return is_lat_first
    network = propose_roads(draft)
    roads = RoadDistance(network) if network else None
    as_written = (lon, lat)
    swapped = (lat, lon)
    if crs := draft.get("feed.crs"):
        as_written = unproject(str(crs), *as_written)
        swapped = unproject(str(crs), *swapped)
    is_reversed = _settle_order(roles, as_written, swapped, roads, draft)
    lon, lat = swapped if is_reversed else as_written

    zones = zones_at(*_middle(lon, lat))
    if zones:
        draft.put("timezone", zones[0], "where the middle of the fixes is")
    else:
        draft.ask("timezone", ["UTC"], "The fixes are not on land. Name their time zone")
    if SHIFTED_ZONES & set(zones):
        _propose_datum(roles, lon, lat, roads, draft)
    lon, lat = _in_wgs84(draft.get("feed.datum"), lon, lat)
    if roads and "feed.datum" not in draft.questions:
        _check_on_roads(roads.median_m(lon, lat), draft)
    if len(on_earth := np.c_[lon, lat][geo.is_position(lon, lat)]):
        corners = np.quantile(on_earth, [0.005, 0.995], 0).ravel()
        draft.area = (corners + AREA_MARGIN_DEG).round(3).tolist()
    return is_lat_first or is_reversed


def _middle(lon: Floats, lat: Floats) -> tuple[float, float]:
    return float(np.median(lon)), float(np.median(lat))


def _in_wgs84(datum: str | None, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
    return to_wgs84(datum, lon, lat) if datum and datum in SHIFTS else (lon, lat)


def _settle_order(
    roles: Roles,
    as_written: tuple[Floats, Floats],
    swapped: tuple[Floats, Floats],
    roads: RoadDistance | None,
    draft: Draft,
) -> bool:
    """Swap the coordinates if only that puts the fixes by the roads, in the zone or on land."""
    role = roles.position_role
    if roles.reasons.get("lon") == "given" or draft.get(f"feed.{role}_order"):
        return False
    middle = _middle(*as_written)
    zones = zones_at(*middle)
    swapped_zones = zones_at(*_middle(*swapped))
    timezone = draft.get("timezone")
    distances_m = [roads.median_m(*each) for each in (as_written, swapped)] if roads else [np.inf]
    if min(distances_m) < 100 * ON_ROAD_M:  # Near enough, in any datum.
        is_reversed = distances_m[1] < distances_m[0]
    else:
        is_reversed = is_swapped(*middle, timezone) or bool(swapped_zones and not zones)
        is_open = not (is_reversed or timezone or roles.reasons[role] in ("its name", "its format"))
        name_order = re.search(ORDER_IN_NAME, words(roles.columns[role])) if role != "lon" else None
        if is_open and name_order:
            is_reversed = bool(swapped_zones and name_order["lat_first"])
        elif is_open and swapped_zones and zones[0] != swapped_zones[0]:
            why = "Either coordinate could be the longitude. Run init again with --set timezone=…"
            draft.ask("timezone", [zones[0], swapped_zones[0]], why)
    if is_reversed:
        why = "the other way round, the fixes would be in the wrong part of the world"
        if role != "lon":
            draft.put(f"feed.{role}_order", "lat_lon", why)
        else:
            true_lat = roles.columns["lon"]
            roles.assign("lon", roles.columns["lat"], why)
            roles.assign("lat", true_lat, why)
    return is_reversed


def _propose_datum(
    roles: Roles, lon: Floats, lat: Floats, roads: RoadDistance | None, draft: Draft
) -> None:
    """Take the datum that puts the fixes on the roads, or that their name or digits show."""
    question = "In China, positions may be shifted by hundreds of metres. Name their datum"
    if roads:
        distance_m = {datum: roads.median_m(*_in_wgs84(datum, lon, lat)) for datum in DATUM_WORDS}
        best, second, _ = sorted(distance_m, key=distance_m.__getitem__)
        figures = ", ".join(f"{datum} {metres:,.0f} m" for datum, metres in distance_m.items())
        if distance_m[best] < min(ON_ROAD_M, CLEARLY_NEARER * distance_m[second]):
            draft.put("feed.datum", best, f"the median distance to the roads: {figures}")
        else:
            draft.ask("feed.datum", list(DATUM_WORDS), f"{question} (from the roads: {figures})")
        return
    name = words(roles.columns[roles.position_role])
    for datum, word in DATUM_WORDS.items():
        if re.search(word, name):
            draft.put("feed.datum", datum, "the column's name says so")
    if not draft.get("feed.crs") and is_on_nmea_grid(lon, lat):
        reason = "the positions are in a receiver's decimal minutes, which no shift would leave"
        draft.put("feed.datum", "wgs84", reason)
    draft.ask("feed.datum", list(DATUM_WORDS), f"{question}, or run init again with --roads")


def _check_on_roads(median_m: float, draft: Draft) -> None:
    if median_m > ON_ROAD_M:
        draft.doubt(
            "roads.path",
            f"Half of the fixes are over {median_m:,.0f} m from these roads. Check that the map "
            "covers the city, and the feed's `crs` and `datum`",
        )
