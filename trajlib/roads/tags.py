"""What OpenStreetMap's tags mean for a taxi. What is allowed at some hours counts as allowed."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from trajlib.roads.classes import ROAD_CLASSES
from trajlib.roads.speed_limits import limit_kmh

type Tags = Mapping[str, str]

# The kinds of traffic that a taxi is one of. The most specific that a tag names decides.
TAXI_MODES = ("taxi", "psv", "motorcar", "motor_vehicle", "vehicle")
BUS_MODES = ("bus", "psv")
SIDES = ("forward", "backward")
ACCESS_KEYS = (*TAXI_MODES, "access")
SIDED_ACCESS_KEYS = {
    side: [key for mode in ACCESS_KEYS for key in (f"{mode}:{side}", mode)] for side in SIDES
}
ONEWAY_KEYS = (*(f"oneway:{mode}" for mode in TAXI_MODES), "oneway")
RESTRICTION_KEYS = (*(f"restriction:{mode}" for mode in TAXI_MODES), "restriction")
BUSWAY_KEYS = ("busway", "busway:left", "busway:right")
ZONE_KEYS = ("maxspeed:type", "zone:maxspeed", "source:maxspeed", "zone:traffic")
_RULE_KEYS = {*SIDED_ACCESS_KEYS["forward"], *SIDED_ACCESS_KEYS["backward"], *ONEWAY_KEYS}
_RULE_KEYS |= {"bus", "bus:forward", "bus:backward", "oneway:bus"}
# Every key that the rules for a way read, but for its name.
WAY_KEYS = frozenset(
    [*_RULE_KEYS, *(f"{key}:conditional" for key in _RULE_KEYS), *BUSWAY_KEYS, *ZONE_KEYS]
    + [f"lanes:{mode}:{side}" for mode in ("taxi", *BUS_MODES) for side in SIDES]
    + [
        "highway",
        "area",
        "junction",
        "service",
        "maxspeed",
        "maxspeed:forward",
        "maxspeed:backward",
    ]
)
OPEN = {"yes", "designated", "permissive", "destination", "official", "unknown"}
CLOSED = {"no", "private", "customers", "delivery", "permit", "agricultural", "forestry"}
CLOSED |= {"emergency", "military", "residents", "employees", "discouraged", "bus"}
ONEWAY_AGAINST = {"forward": {"-1", "reverse"}, "backward": {"yes", "true", "1"}}
# Conditions that no taxi meets.
OTHER_TRAFFIC = re.compile(r"(weight|length|height|width)\w* *>|bicycle|hgv|emergency|delivery")
HOURS_KEYS = {"day_on", "day_off", "hour_on", "hour_off", "time"}

NO_TUNNEL = ("no", "building_passage")
PASSABLE_BARRIERS = {"no", "toll_booth", "border_control", "cattle_grid", "entrance", "arch"}
PASSABLE_BARRIERS |= {"height_restrictor", "sally_port", "bump_gate", "kerb", "coupure"}
GATES = {"gate", "lift_gate", "swing_gate", "sliding_gate", "sliding_beam", "hampshire_gate"}
GATES |= {"spikes", "checkpoint", "yes"}


def _values(tags: Tags, keys: Sequence[str], default: str | None = None) -> set[str]:
    """Give the value of the first key that is tagged, with those that replace it at some hours."""
    values: set[str] = set()
    for key in keys:
        if conditional := tags.get(f"{key}:conditional"):
            rules = re.findall(r"([\w-]+) *@ *(\([^)]*\)|[^;]*)", conditional)
            values |= {value for value, condition in rules if not OTHER_TRAFFIC.search(condition)}
        if key in tags:
            return values | {value.strip() for value in tags[key].split(";")}
    return values | {default} if default else values


def _is_open(values: set[str]) -> bool:
    return not values.isdisjoint(OPEN) or not values.isdisjoint(TAXI_MODES)


def describe_way(tags: Tags) -> dict[str, Any] | None:
    """Give a way's attributes for the compiler, or None if no taxi can drive it.

    Private roads and bus lanes stay, as restricted: taxis do use them, allowed or not.
    """
    return describe_road(tags) if tags.get("highway") in ROAD_CLASSES else None


def describe_road(tags: Tags) -> dict[str, Any] | None:
    """Do as `describe_way` for a line that is taken for a road, whatever its class is called."""
    highway = tags.get("highway", "")
    if tags.get("area") == "yes" or tags.get("service") == "emergency_access":
        return None
    if highway == "pedestrian" and not any(
        _is_open(_values(tags, SIDED_ACCESS_KEYS[side][:-2])) for side in SIDES
    ):
        return None
    attributes: dict[str, Any] = {"name": tags.get("name", ""), "highway": highway}
    for side in SIDES:
        attributes[side], attributes[f"{side}_restricted"] = _passage(tags, side)
        limits_kmh = (
            limit_kmh(tags[key])
            for key in (f"maxspeed:{side}", "maxspeed", *ZONE_KEYS)
            if key in tags
        )
        attributes[f"{side}_limit_kmh"] = next(limits_kmh, math.nan)
    if not (attributes["forward"] or attributes["backward"]):
        # Closed each way by name: a closed road like any other.
        attributes |= {side: _follows_oneway(tags, side, ONEWAY_KEYS) for side in SIDES}
    return attributes


def _passage(tags: Tags, side: str) -> tuple[bool, bool]:
    """Tell whether a way can be driven in one direction, and whether that is restricted."""
    default = "no" if tags.get("highway") == "busway" else "yes"
    is_open = _is_open(_values(tags, SIDED_ACCESS_KEYS[side], default))
    # `motor_vehicle:backward=no` is another way to say one-way.
    is_barred = not is_open and _values(tags, SIDED_ACCESS_KEYS[side][::2]) == {"no"}
    if _follows_oneway(tags, side, ONEWAY_KEYS) and not is_barred:
        return True, not is_open
    if _has_contraflow(tags, side, ("taxi", "psv")):
        return True, _values(tags, (f"taxi:{side}", "taxi")) == {"no"}
    has_opposite_lane = any(tags.get(key, "").startswith("opposite") for key in BUSWAY_KEYS)
    is_for_buses = has_opposite_lane or _has_contraflow(tags, side, BUS_MODES)
    return is_for_buses, is_for_buses or not is_open


def _follows_oneway(tags: Tags, side: str, keys: Sequence[str]) -> bool:
    is_implied = tags.get("highway") == "motorway" or tags.get("junction") in (
        "roundabout",
        "circular",
    )
    return not _values(tags, keys, "yes" if is_implied else "no") <= ONEWAY_AGAINST[side]


def _has_contraflow(tags: Tags, side: str, modes: Sequence[str]) -> bool:
    """Tell whether a kind of traffic is let through in a direction that others are not."""
    if oneway := _values(tags, [f"oneway:{mode}" for mode in modes]):
        return not oneway <= ONEWAY_AGAINST[side]
    has_lane = any(tags.get(f"lanes:{mode}:{side}", "0") != "0" for mode in modes)
    return has_lane or _is_open(_values(tags, [f"{mode}:{side}" for mode in modes]))


def barrier_is_shut(tags: Tags) -> bool | None:
    """Tell a barrier that stops taxis from a gate that may; None if a node lets them through."""
    kind = tags.get("barrier", "no")
    if kind == "no":
        return None
    access = _values(tags, ACCESS_KEYS)
    if _is_open(_values(tags, TAXI_MODES)):
        return None
    if _values(tags, ("locked",)) == {"yes"} and "locked:conditional" not in tags:
        return True
    if _is_open(access):
        return None
    if any(key in tags for key in ACCESS_KEYS):
        return not access <= {"customers", "delivery"}  # A fare may well be one.
    # A condition alone, such as `no @ (22:00-06:00)`, says that a gate is open at other times.
    if kind in PASSABLE_BARRIERS or (kind in GATES and (access or tags.get("locked") == "no")):
        return None
    return kind not in GATES and tags.get("bollard") != "rising"


def restriction_kind(tags: Tags) -> str | None:
    """Give the `no_…` or `only_…` rule that a relation sets for taxis at all hours, if any."""
    exempt = {name.strip() for name in re.split("[;,]", tags.get("except", ""))}
    if not exempt.isdisjoint(TAXI_MODES) or not HOURS_KEYS.isdisjoint(tags):
        return None
    # The older `type=restriction:hgv` names the traffic that its plain `restriction` is for.
    is_for_taxis = tags.get("type", "restriction") in RESTRICTION_KEYS
    kinds = _values(tags, RESTRICTION_KEYS if is_for_taxis else RESTRICTION_KEYS[:-1], "none")
    kind = kinds.pop()
    applies = not kinds and kind.startswith(("no_", "only_")) and not kind.endswith("_on_red")
    return kind if applies else None
