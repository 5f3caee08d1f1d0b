"""Judges the rows of a table of roads by the rules for OpenStreetMap's ways."""

import re
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from trajlib.core.arrays import Bools, Ints
from trajlib.core.columns import NO_ID
from trajlib.core.errors import DataError
from trajlib.core.names import plain
from trajlib.roads import tags
from trajlib.roads.lines import ATTRIBUTE_DEFAULTS
from trajlib.roads.readers import cells, directions, way_kinds
from trajlib.roads.readers.layouts import OSM2PGROUTING, OSM2PO, OSMNX, Layout

TAG_OF_ROLE = {"highway": "highway", "maxspeed": "maxspeed"}
TAG_OF_ROLE |= {f"maxspeed_{side}": f"maxspeed:{side}" for side in tags.SIDES}
PER_SIDE = ("{}", "{}_restricted", "{}_limit_kmh")
NO_ROAD = {
    key.format(side): ATTRIBUTE_DEFAULTS[key.format(side)]
    for key in PER_SIDE
    for side in tags.SIDES
}


def read_attributes(layout: Layout, *, is_directed: bool) -> tuple[pd.DataFrame, list[str]]:
    """Give the compiler's columns for each row, with `level` and `is_road`; and notes."""
    notes: list[str] = []
    way_tags = _tag_columns(layout, notes)
    if is_directed and "oneway" not in layout:
        way_tags["oneway"] = directions.FORWARD
    elif "oneway" not in way_tags or "oneway" in layout:
        way_tags["oneway"], source = directions.read_oneway(layout)
        notes.insert(0, source)
    is_osmnx = layout.tool is OSMNX and "oneway" in layout
    table = (
        _describe_osmnx(layout, way_tags, is_directed) if is_osmnx else _describe(layout, way_tags)
    )

    table["level"] = _levels(layout)
    table["is_tunnel"] = _is_said(layout, "tunnel")
    if "name" in layout:
        table["name"] = cells.first_texts(layout["name"])
    if "restricted" in layout:
        for side in tags.SIDES:
            table[f"{side}_restricted"] |= cells.words(layout["restricted"]).isin(cells.YES)
    return table.assign(**_ids(layout)), notes


def _tag_columns(layout: Layout, notes: list[str]) -> pd.DataFrame:
    """Gather the columns that stand for tags, as text under OpenStreetMap's keys."""
    way_tags = pd.DataFrame(index=layout.given.index)
    key_of = {plain(key): key for key in (*tags.WAY_KEYS, *way_kinds.OTHER_KEYS)}
    for column in layout.unused():
        key = key_of.get(plain(column))
        if key and key != "oneway" and key not in TAG_OF_ROLE.values():
            said = cells.words(layout.given[column])
            # Another file's `access` or `area` may mean something else altogether.
            if key in (*tags.ACCESS_KEYS, "area"):
                said = said.where(
                    said.str.contains("|".join(rf"\b{word}\b" for word in tags.OPEN | tags.CLOSED)),
                    "",
                )
            if (said != "").any():
                way_tags[key] = said
                layout.used.add(column)
    if packed := layout.find("other_tags"):
        way_tags = way_tags.combine_first(_unpack(layout.read(packed))).fillna("")
    for role, key in TAG_OF_ROLE.items():
        if role in layout:
            read = cells.words if role == "highway" else _read_speed_limits
            way_tags[key] = read(layout[role])
    if "highway" in layout and way_tags["highway"].str.fullmatch(r"\d*").all():
        way_tags["highway"] = _class_names(layout, way_tags["highway"], notes)
    return way_tags


def _read_speed_limits(column: pd.Series) -> pd.Series:
    """Return limits as OpenStreetMap writes them, also where a spreadsheet wrote 42,5 or 5E+01."""
    texts = cells.words(column)
    distinct = pd.Series(texts.unique())
    numbers = pd.to_numeric(distinct.str.normalize("NFKC").str.replace(",", "."), errors="coerce")
    respelled = distinct.where(numbers.isna(), cells.texts(numbers))
    return texts.map(dict(zip(distinct, respelled, strict=True)))


def _unpack(other_tags: pd.Series) -> pd.DataFrame:
    """Read the column in which GDAL packs the tags of an extract that it converts."""
    pairs = (re.findall(r'"([^"]+)"=>"([^"]*)"', text) for text in cells.texts(other_tags))
    wanted = {*tags.WAY_KEYS, *way_kinds.OTHER_KEYS}
    return pd.DataFrame([{key: value for key, value in row if key in wanted} for row in pairs])


def _class_names(layout: Layout, codes: pd.Series, notes: list[str]) -> pd.Series:
    if layout.tool is OSM2PO:
        return codes.replace(way_kinds.OSM2PO_CLASSES)
    if layout.tool.name == OSM2PGROUTING.name:
        column = layout.find("priority")
        priority = cells.numbers(layout.read(column)) if column else None
        configuration, classes = way_kinds.osm2pgrouting_classes(codes, priority)
        notes.append(f"classes as {configuration} numbers them")
        return codes.replace(classes)
    return codes


def _describe(layout: Layout, way_tags: pd.DataFrame) -> pd.DataFrame:
    """Apply the rules once for each combination of tags, of which a city has few."""
    not_roads = {*way_kinds.NOT_ROADS, *(kind.lower() for kind in layout.settings.not_roads)}
    which = way_tags.groupby(list(way_tags), sort=False).ngroup().to_numpy()
    rows = [_describe_row(row, not_roads) for row in way_tags.drop_duplicates().to_dict("records")]
    return pd.DataFrame(rows).iloc[which].reset_index(drop=True)


def _describe_row(row: dict[str, str], not_roads: set[str]) -> dict[str, Any]:
    """Describe a line, which may be several ways merged. It is a road if any of them is."""
    row = {key: text for key, text in row.items() if text}
    kind = row.get("highway") or next((key for key in way_kinds.OTHER_KEYS if key in row), "")
    if row.get("oneway") == directions.CLOSED:
        return NO_ROAD | {"highway": "closed both ways", "is_road": False}
    is_other = "highway" not in row and bool(kind)
    ways = [
        None if is_other or way.get("highway") in not_roads else tags.describe_road(way)
        for values in product(*(text.split(cells.SEPARATOR) for text in row.values()))
        for way in [dict(zip(row, values, strict=True))]
    ]
    roads = [way for way in ways if way]
    if not roads:
        return NO_ROAD | {"highway": kind.partition(cells.SEPARATOR)[0], "is_road": False}
    # The file does not say which stretch is the footpath, so driving all of it has a price.
    is_partial = len(roads) < len(ways)
    restricted = {
        key: is_partial or any(road[key] for road in roads)
        for key in ("forward_restricted", "backward_restricted")
    }
    return roads[0] | restricted | {"is_road": True}


def _describe_osmnx(layout: Layout, way_tags: pd.DataFrame, is_directed: bool) -> pd.DataFrame:
    """Describe edges whose `oneway` osmnx has rewritten, and which may run against their ways."""
    is_flag = cells.first_texts(layout["oneway"]).isin(["True", "False"])
    # osmnx has turned `oneway=-1` round already, and does not know that motorways are one-way.
    way_tags["oneway"] = way_tags["oneway"].replace(directions.BACKWARD, directions.FORWARD)
    is_two_way = way_tags["oneway"] == directions.BOTH
    column = layout.find("reversed")
    said = cells.words(layout.read(column)) if column else pd.Series("", way_tags.index)
    is_reversed = said.isin(cells.YES)
    is_oriented = is_reversed | said.isin(["false", "0"])
    way_tags.loc[is_two_way & is_flag & is_oriented, "oneway"] = directions.UNSAID
    table = _describe(layout, way_tags)
    for key in PER_SIDE:
        ahead, back = key.format("forward"), key.format("backward")
        table.loc[is_reversed, [ahead, back]] = table.loc[is_reversed, [back, ahead]].to_numpy()
    if is_directed:
        # The other direction of a two-way street is an edge of its own.
        table.loc[is_two_way & is_flag, "backward"] = False
    elif not layout.find("from"):
        # A directed graph's table, in which the way's own direction has a row already.
        table.loc[is_reversed & ~table["forward"], "backward"] = False
    return table


def _is_said(layout: Layout, role: str) -> Bools:
    """Tell which lines are a `tunnel`, or a `bridge`."""
    if role not in layout:
        return np.zeros(len(layout.given), bool)
    return ~cells.words(layout[role]).isin([*cells.NO, *tags.NO_TUNNEL]).to_numpy()


def _levels(layout: Layout) -> Ints:
    """Give each line's height among those that cross: 0 on the ground, more on a bridge."""
    level = np.zeros(len(layout.given), np.int64)
    for role, height in (("tunnel", -1), ("bridge", 1)):
        level[_is_said(layout, role)] = height
    if "level" in layout:
        said = cells.numbers(layout["level"]).fillna(0).clip(-99, 99).to_numpy(np.int64)
        level = np.where(said != 0, said, level)
    return level


def _ids(layout: Layout) -> dict[str, Any]:
    ids: dict[str, Any] = {}
    if "osm_way_id" in layout:
        way = cells.numbers(layout["osm_way_id"])
        ids["osm_way_id"] = way.where(way.abs() < 2**53, NO_ID).to_numpy(np.int64)
        # A merged edge that comes from a file is known by its shape.
        is_printed_list = layout["osm_way_id"].map(
            lambda cell: isinstance(cell, str) and "[" in cell
        )
        ids["id_way"] = np.where(is_printed_list, NO_ID, ids["osm_way_id"])
    if "edge_id" in layout:
        ids["source_edge_id"] = _source_edge_ids(layout["edge_id"])
    elif "row_id" in layout and (row_ids := cells.whole_numbers(layout["row_id"])) is not None:
        ids |= {"source_edge_id": row_ids, "keeps_source_id": False}
    return ids


def _source_edge_ids(values: pd.Series) -> Ints:
    ids = cells.whole_numbers(values)
    if ids is None:
        invalid = values[~(cells.numbers(values) % 1 == 0)]
        example = f", not {invalid.iloc[0]!r} as in row {invalid.index[0]}" if len(invalid) else ""
        raise DataError(
            f"The roads' `{values.name}` must be a whole number in every row{example}. "
            "Set roads.columns.edge_id to false to have ids made for you."
        )
    if (repeats := ids[pd.Series(ids).duplicated()]).size:
        raise DataError(f"The roads' `{values.name}` must be unique, but {repeats[0]} is repeated.")
    return ids
