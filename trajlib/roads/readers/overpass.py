"""Downloads a place or box from Overpass through osmnx, as an extract with all of its tags."""

import os
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import osmium
import osmnx
import shapely
from osmnx import _overpass  # osmnx's graphs have no relations, so we put a query of our own.

from trajlib.config.roads import RoadsConfig
from trajlib.core.errors import DataError
from trajlib.roads.classes import ROAD_CLASSES

QUERY = (
    '{settings};way["highway"~"^({classes})$"](poly:"{polygon}")->.roads;'
    '(.roads;node(w.roads);rel(bw.roads)["type"~"^restriction"];);out;'
)


def outline(roads: RoadsConfig) -> Any:
    """Give the polygon of a place or box."""
    if roads.bbox:
        return shapely.box(*roads.bbox)
    with _asking(roads):
        polygon = osmnx.geocode_to_gdf(str(roads.place)).union_all()
        if not polygon.area:
            raise ValueError("it is a point or a line, not an area")
    return polygon


def download(roads: RoadsConfig, polygon: Any, path: Path) -> None:
    """Write the roads that touch a polygon to an extract, which appears whole or not at all."""
    elements: dict[tuple[str, int], dict[str, Any]] = {}
    with _asking(roads):
        settings = _overpass._make_overpass_settings()
        for part in _overpass._make_overpass_polygon_coord_strs(polygon):
            query = QUERY.format(settings=settings, classes="|".join(ROAD_CLASSES), polygon=part)
            answer = _overpass._overpass_request(OrderedDict(data=query))
            # A server that runs out of time or memory sends what it has, with a remark.
            if "error" in answer.get("remark", ""):
                raise ValueError(answer["remark"])
            elements |= {(item["type"], item["id"]): item for item in answer.get("elements", ())}
        if not any(kind == "way" for kind, _ in elements):
            raise ValueError("it holds no road that a taxi can drive")
    unfinished = path.with_name(f"{os.getpid()}.{path.name}")
    with osmium.SimpleWriter(unfinished, overwrite=True) as writer:
        for key in sorted(elements, key=lambda key: ("nwr".index(key[0][0]), key[1])):
            writer.add(_osm_object(elements[key]))
    unfinished.replace(path)


def _osm_object(item: dict[str, Any]) -> Any:
    common = {"id": item["id"], "tags": item.get("tags", {})}
    if item["type"] == "node":
        return osmium.osm.mutable.Node(location=(item["lon"], item["lat"]), **common)
    if item["type"] == "way":
        return osmium.osm.mutable.Way(nodes=item["nodes"], **common)
    members = [(member["type"][0], member["ref"], member["role"]) for member in item["members"]]
    return osmium.osm.mutable.Relation(members=members, **common)


@contextmanager
def _asking(roads: RoadsConfig) -> Iterator[None]:
    """Point osmnx at the config's servers for a while, and report any failure as the user's."""
    settings = roads.model_dump(include={"overpass_url", "nominatim_url"}, exclude_none=True)
    settings["use_cache"] = False
    before = {name: getattr(osmnx.settings, name) for name in settings}
    vars(osmnx.settings).update(settings)
    try:
        yield
    except (OSError, ValueError, TypeError) as error:
        where = roads.place or roads.bbox
        raise DataError(f"Cannot download the roads of {where}: {error}") from None
    finally:
        vars(osmnx.settings).update(before)
