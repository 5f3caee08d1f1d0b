"""The kinds of line that are not roads, and the numbers by which tools name OpenStreetMap's."""

import pandas as pd

NOT_ROADS = {
    *("footway", "footpath", "sidewalk", "crosswalk", "path", "steps", "stairs", "corridor"),
    *("cycleway", "bridleway", "track", *(f"track_grade{grade}" for grade in range(1, 6))),
    *("elevator", "escalator", "platform", "bus_stop", "via_ferrata", "raceway", "bus_guideway"),
    *("construction", "proposed", "planned", "abandoned", "disused", "razed", "escape"),
    *("services", "rest_area", "emergency_bay", "ferry", "river", "stream", "canal"),
    *("rail", "railway", "light_rail", "subway", "tram", "monorail", "narrow_gauge", "funicular"),
}
# A line with no `highway` and one of these is something else.
OTHER_KEYS = ("railway", "waterway", "aerialway", "barrier", "man_made", "route", "power")


def _numbered(first: int, names: str) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(names.split(), first)}


OSM2PO_CLASSES = (
    _numbered(1, "ferry rail rail")
    | _numbered(11, "motorway motorway_link trunk trunk_link primary primary_link")
    | _numbered(21, "secondary secondary_link")
    | _numbered(31, "tertiary tertiary_link")
    | _numbered(41, "residential road unclassified")
    | _numbered(51, "service")
    | _numbered(61, "living_street pedestrian living_street")
    | _numbered(71, "track path")
    | _numbered(81, "cycleway")
    | _numbered(91, "footway steps")
)
_MAIN_ROADS = _numbered(
    100, "road motorway motorway_link motorway_link trunk trunk_link primary primary_link secondary"
)
# osm2pgrouting's two usual configurations give the numbers from 109 to different classes.
MAPCONFIG_FOR_CARS = (
    _MAIN_ROADS
    | _numbered(109, "secondary_link tertiary tertiary_link residential living_street service")
    | _numbered(117, "unclassified")
)
MAPCONFIG = (
    _MAIN_ROADS
    | _numbered(109, "tertiary residential living_street service track pedestrian services")
    | _numbered(116, "bus_guideway path cycleway footway bridleway track steps unclassified")
    | _numbered(124, "secondary_link tertiary_link")
    | _numbered(201, "road road road road")  # Roads with a lane or track for cycles.
    | _numbered(301, "track track track track track")
    | _numbered(401, "road")  # Roundabouts.
)


def osm2pgrouting_classes(
    tag_ids: pd.Series, priority: pd.Series | None
) -> tuple[str, dict[str, str]]:
    """Name the configuration that numbered the ways, and give its classes."""
    # Only the one for cars ranks its classes, with priorities above 1.
    is_ranked = priority is None or priority.max() > 1
    if is_ranked and tag_ids.isin(MAPCONFIG_FOR_CARS.keys()).all():
        return "mapconfig_for_cars.xml", MAPCONFIG_FOR_CARS
    return "mapconfig.xml", MAPCONFIG
