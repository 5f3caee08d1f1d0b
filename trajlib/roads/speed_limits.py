"""Reads speed limits as OpenStreetMap writes them: a number, or a country's kind of road."""

import math
import re

KMH_PER_MPH = 1.609344
KMH_PER_UNIT = {"": 1.0, "km/h": 1.0, "kmh": 1.0, "kph": 1.0, "mph": KMH_PER_MPH}
KMH_BY_ZONE = {
    "walk": 7.0,
    "living_street": 20.0,
    "bicycle_road": 30.0,
    "urban": 50.0,
    "rural": 90.0,
    "trunk": 100.0,
    "expressway": 120.0,
    "motorway": 120.0,
    "nsl_restricted": 30 * KMH_PER_MPH,
    "nsl_single": 60 * KMH_PER_MPH,
    "nsl_dual": 70 * KMH_PER_MPH,
}
# The countries and regions whose limit for cars is another: by zone, and then by limit.
OTHER_KMH: dict[str, dict[float, str]] = {
    "living_street": {7: "at de", 30: "uz"},
    "urban": {30: "be-bru", 40: "ph", 60: "by kz ru za", 70: "uz", 30 * KMH_PER_MPH: "gb uk"},
    "rural": {
        70: "be-bru be-vlg se",
        80: "ca-on ch dk fi fr nl no ph rs",
        100: "at de uz za",
        60 * KMH_PER_MPH: "gb uk",
    },
    "trunk": {90: "es", 110: "cz fr hu it"},
    "motorway": {
        100: "ph",
        110: "by no ru se uz",
        130: "at cz dk fr gr hr hu it lt nl ro rs si sk ua",
        140: "bg pl",
        70 * KMH_PER_MPH: "gb uk",
        math.nan: "de",
    },
}
KMH_BY_COUNTRY = {
    (country, zone): float(kmh)
    for zone, limits in OTHER_KMH.items()
    for kmh, countries in limits.items()
    for country in countries.split()
}


def limit_kmh(maxspeed: object) -> float:
    """Read a speed limit such as `50`, `30 mph` or `RU:urban`; NaN if it names no speed."""
    text = str(maxspeed).split(";")[0].strip().lower()
    country, _, zone = text.partition(":") if ":" in text else ("", "", text)
    if number := re.fullmatch(r"(?:zone:?)?(\d+(?:\.\d+)?) *([a-z/]*)", zone):
        unit = number[2] or ("mph" if country in ("gb", "uk", "us") else "")
        return float(number[1]) * KMH_PER_UNIT.get(unit, math.nan) or math.nan
    usual_kmh = KMH_BY_COUNTRY.get((country[:2], zone), KMH_BY_ZONE.get(zone, math.nan))
    return KMH_BY_COUNTRY.get((country, zone), usual_kmh)
