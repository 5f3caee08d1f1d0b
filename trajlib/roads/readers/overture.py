"""Reads Overture's segments, whose junctions and rules lie at shares of their length."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from trajlib.core import ragged
from trajlib.core.errors import DataError
from trajlib.roads.classes import ROAD_CLASSES
from trajlib.roads.lines import Lines, Restriction, RoadMap, place_ids, stable_ids
from trajlib.roads.readers import cells
from trajlib.roads.readers.layouts import Layout
from trajlib.roads.readers.way_kinds import NOT_ROADS
from trajlib.roads.speed_limits import limit_kmh
from trajlib.roads.tags import SIDES

type Rule = dict[str, Any]

TAXI_MODES = {"vehicle", "motor_vehicle", "car"}
OPEN_PURPOSES = {"at_destination"}
HEADINGS = {"forward": 1, "backward": -1}
# A rule that starts or stops this near a junction does so at the junction.
SAME_CUT_M = 1.0
# The `road_flags` of a stretch that cannot be driven, and OpenStreetMap's `highway` for each.
CLOSED_FLAGS = {"is_under_construction": "construction", "is_abandoned": "abandoned"}


def is_overture(layout: Layout) -> bool:
    """Tell Overture's segments by their columns."""
    return any(
        name in layout.given for name in ("connectors", "connector_ids", "access_restrictions")
    )


def read_segments(layout: Layout) -> pd.DataFrame:
    """Give what holds for the whole of each segment."""

    def said(name: str) -> pd.Series:
        return (
            cells.words(layout.read(name))
            if name in layout.given
            else pd.Series("", layout.given.index)
        )

    subtype, kind = said("subtype"), said("class")
    is_link = (said("subclass") == "link") & (kind + "_link").isin(ROAD_CLASSES.keys())
    highway = kind.where(~is_link, kind + "_link").replace("unknown", "road")
    is_road = subtype.isin(["road", ""])
    table = pd.DataFrame({"highway": highway.where(is_road, subtype)})
    lets_cars_in = [
        any(map(_names_cars, rules)) for rules in _nested(layout, "access_restrictions")
    ]
    is_road &= (kind != "pedestrian") | np.array(lets_cars_in)
    table["is_road"] = is_road & ~kind.isin([*NOT_ROADS, *layout.settings.not_roads])
    if "name" in layout:
        table["name"] = cells.first_texts(layout["name"])
    else:
        table["name"] = [(names or {}).get("primary") or "" for names in _nested(layout, "names")]
    table["way"] = cells.text_ids(layout.read("id") if "id" in layout.given else table.index)
    return table


def connect(layout: Layout, lines: Lines, dropped: Counter[str]) -> RoadMap:
    """Cut segments at their connectors and wherever access changes, and apply their rules."""
    access, limits = _nested(layout, "access_restrictions"), _nested(layout, "speed_limits")
    lines.table["u"], lines.table["v"] = np.split(lines.end_places(), 2)
    lines.table["segment_m"] = length_m = lines.lengths_m()
    lines.table["segment"] = np.arange(len(lines))
    junctions = _junctions(layout, lines)
    flags = _nested(layout, "road_flags")
    closures = [[rule for rule in rules if _get_closure([rule])] for rules in flags]
    cutting_rules = [[*first, *second] for first, second in zip(access, closures, strict=True)]
    cuts = pd.concat([junctions, _access_changes(lines, cutting_rules, junctions)])
    line = cuts["line"].to_numpy(np.int64)
    along_m = cuts["share"].to_numpy(float) * length_m[line]
    lines = lines.cut_along(line, along_m, cuts["node"].to_numpy(np.int64))

    piece_m = pd.Series(lines.lengths_m())
    middle_m = piece_m.groupby(lines.table["segment"]).cumsum() - piece_m / 2
    lines.table["share"] = (middle_m / lines.table["segment_m"]).fillna(0)
    lines = lines.take(np.flatnonzero(lines.table["is_road"]))
    pieces = zip(lines.table["row"], lines.table["share"], strict=True)
    closure = np.array([_get_closure(_at(closures[row], share)) for row, share in pieces])
    closed_segments = set(zip(lines.table["row"], closure.tolist(), strict=True))
    dropped = dropped + Counter(sorted(kind for _, kind in closed_segments if kind))
    lines = lines.take(np.flatnonzero(closure == ""))
    rows = [
        _passage(_at(access[row], share))
        | _limits(_at(limits[row], share))
        | {
            "is_tunnel": any(
                "is_tunnel" in _listed(rule, "values") for rule in _at(flags[row], share)
            )
        }
        for row, share in zip(lines.table["row"], lines.table["share"], strict=True)
    ]
    for name, values in pd.DataFrame(rows).items():
        lines.table[name] = values
    restrictions = list(_restrictions(layout))
    has_access = "access_restrictions" in layout.given
    notes = [
        "directions from access_restrictions"
        if has_access
        else "no access_restrictions, so every line is two-way",
        f"unused columns: {', '.join(layout.unused()) or 'none'}",
    ]
    return RoadMap(lines, "Overture", restrictions, dropped=dropped, notes=notes)


def _nested(layout: Layout, column: str) -> list[Any]:
    """Give a column of lists or records, which formats other than Parquet hold as JSON."""
    if column not in layout.given:
        return [()] * len(layout.given)
    try:
        parsed = [
            json.loads(cell or "null") if isinstance(cell, str) else cell
            for cell in layout.read(column)
        ]
    except json.JSONDecodeError as error:
        raise DataError(
            f"Overture's `{column}` must be exported as JSON, not as {error.doc!r:.80}."
        ) from None
    return [cell if isinstance(cell, dict | list | np.ndarray) else () for cell in parsed]


def _listed(record: Rule, key: str) -> list[Any]:
    return [] if record.get(key) is None else list(record[key])


def _junctions(layout: Layout, lines: Lines) -> pd.DataFrame:
    """List the connectors or, if the table has none, the vertices that segments share."""
    connectors = _nested(layout, "connectors")
    listed = [
        (line, connector["at"], connector["connector_id"])
        for line, row in enumerate(lines.table["row"])
        for connector in connectors[row]
    ]
    if listed:
        junctions = pd.DataFrame(listed, columns=["line", "share", "node"])
        return junctions.assign(node=cells.text_ids(junctions["node"]))
    line = ragged.row_of_each(lines.offsets)
    running_m = lines.running_m()
    share = (running_m - running_m[lines.offsets[line]]) / lines.lengths_m()[line].clip(1e-9)
    vertices = pd.DataFrame({"line": line, "share": share, "node": place_ids(lines.lon, lines.lat)})
    return vertices[vertices["node"].duplicated(keep=False)]


def _access_changes(lines: Lines, access: list[Any], junctions: pd.DataFrame) -> pd.DataFrame:
    changes = {
        (line, float(share))
        for line, row in enumerate(lines.table["row"])
        for rule in access[row]
        for share in _listed(rule, "between")
        if 0 < share < 1
    }
    cuts = pd.DataFrame(sorted(changes), columns=["line", "share"]).astype(
        {"line": int, "share": float}
    )
    pairs = cuts.reset_index().merge(junctions, on="line")
    apart_m = (pairs["share_x"] - pairs["share_y"]).abs() * lines.lengths_m()[pairs["line"]]
    cuts = cuts.drop(index=pairs["index"][apart_m < SAME_CUT_M].unique())
    way = lines.table["way"].to_numpy()[cuts["line"]]
    return cuts.assign(node=stable_ids(way, np.round(cuts["share"] * 1e6)))


def _at(rules: Any, share: float) -> list[Rule]:
    spans = ((rule, _listed(rule, "between") or (0, 1)) for rule in rules)
    return [rule for rule, (start, end) in spans if start <= share <= end]


def _get_closure(flag_rules: list[Rule]) -> str:
    """Return why these `road_flags` close a road, as a `highway` value, or an empty string."""
    flags = (flag for rule in flag_rules for flag in _listed(rule, "values"))
    return next((CLOSED_FLAGS[flag] for flag in flags if flag in CLOSED_FLAGS), "")


def _when(rule: Rule) -> Rule:
    return rule.get("when") or {}


def _binds_taxis(rule: Rule) -> bool:
    """Tell a rule for all cars from one for other traffic, or for vehicles of some size."""
    modes = _listed(_when(rule), "mode")
    is_for_cars = not modes or not TAXI_MODES.isdisjoint(modes)
    sizes = _listed(_when(rule), "vehicle")
    return is_for_cars and all(size["comparison"].startswith("less") for size in sizes)


def _is_for_some(rule: Rule) -> bool:
    """Tell a rule that holds only for some people or purposes, such as deliveries."""
    scopes = {*_listed(_when(rule), "using"), *_listed(_when(rule), "recognized")}
    return bool(scopes) and scopes.isdisjoint(OPEN_PURPOSES)


def _always_binds(rule: Rule) -> bool:
    return _binds_taxis(rule) and not _when(rule).get("during") and not _is_for_some(rule)


def _names_cars(rule: Rule) -> bool:
    is_for_cars = bool(_listed(_when(rule), "mode")) and _binds_taxis(rule)
    return is_for_cars and rule["access_type"] != "denied" and not _is_for_some(rule)


def _passage(rules: list[Rule]) -> dict[str, bool]:
    """Apply access rules in order. Only one with a heading can close or reopen a direction."""
    passage = {}
    for side in SIDES:
        is_drivable = True
        is_restricted = has_bus_lane = False
        for rule in rules:
            heading = _when(rule).get("heading")
            if heading not in (None, side):
                continue
            if rule["access_type"] == "denied":
                if _always_binds(rule):
                    is_drivable &= not heading
                    is_restricted |= not heading
            elif not _binds_taxis(rule):
                has_bus_lane |= bool(heading) and "bus" in _listed(_when(rule), "mode")
            elif _is_for_some(rule):
                is_restricted |= not _when(rule).get("during")
            else:
                is_drivable |= bool(heading)
                is_restricted = False
        passage[side] = is_drivable or has_bus_lane
        passage[f"{side}_restricted"] = is_restricted or not is_drivable
    return passage if passage["forward"] or passage["backward"] else dict.fromkeys(passage, True)


def _limits(rules: list[Rule]) -> dict[str, float]:
    limits_kmh = {f"{side}_limit_kmh": math.nan for side in SIDES}
    for rule in rules:
        if (speed := rule.get("max_speed")) and _always_binds(rule):
            heading = _when(rule).get("heading")
            for side in [heading] if heading else SIDES:
                limits_kmh[f"{side}_limit_kmh"] = limit_kmh(f"{speed['value']} {speed['unit']}")
    return limits_kmh


def _restrictions(layout: Layout) -> Iterator[Restriction]:
    if "id" not in layout.given:
        return
    banned = [
        (segment, rule)
        for segment, rules in zip(
            layout.given["id"], _nested(layout, "prohibited_transitions"), strict=True
        )
        for rule in rules
        if _always_binds(rule) and _listed(rule, "sequence")
    ]
    for segment, rule in banned:
        steps = list(rule["sequence"])
        names = [steps[0]["connector_id"], segment, *(step["segment_id"] for step in steps)]
        via_node, from_way, *via_ways, to_way = cells.text_ids(names).tolist()
        yield Restriction(
            from_way,
            via_node,
            to_way,
            via_ways=tuple(via_ways),
            from_heading=HEADINGS.get(_when(rule).get("heading", ""), 0),
            to_heading=HEADINGS.get(rule.get("final_heading", ""), 0),
        )
