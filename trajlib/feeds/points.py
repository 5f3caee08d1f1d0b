"""Splits a position that is written in one cell into its two coordinates."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import shapely

from trajlib.core.columns import Column, to_numpy
from trajlib.feeds.values import as_text

_SIGN = "[-+\N{MINUS SIGN}]?"
_NUMBER = rf"{_SIGN}(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_DECIMAL = rf"{_SIGN}\d+\.\d+"
_DECIMAL_COMMA = rf"{_SIGN}\d+,\d+"
_OPEN = r"(?i)^(?:(?:srid=\d+;\s*)?point\s*(?:zm?|m)?\s*)?[(\[{]?\s*"
_CLOSE = r"\s*[)\]}]?$"
_SEPARATOR = r"(?:\s*[,;|]\s*|\s+)"
_LON_MEMBER = rf"""["'](?:lon|lng|long|longitude|x)["']:\s*["']?(?P<x>{_NUMBER})["']?\s*"""
_LAT_MEMBER = rf"""["'](?:lat|latitude|y)["']:\s*["']?(?P<y>{_NUMBER})["']?\s*"""
# Tried in order, each on the cells that are left.
PAIR_REGEXES = (
    rf"{_OPEN}(?P<x>{_NUMBER}){_SEPARATOR}(?P<y>{_NUMBER}){_CLOSE}",
    rf"{_OPEN}(?P<x>{_DECIMAL_COMMA})(?:\s*[;|]\s*|,?\s+)(?P<y>{_DECIMAL_COMMA}){_CLOSE}",
    # With an altitude or a measure. "8,61,41" must not match, since a comma may be a decimal mark.
    rf"{_OPEN}(?P<x>{_NUMBER})\s+(?P<y>{_NUMBER})(?:\s+{_NUMBER}){{1,2}}{_CLOSE}",
    rf"{_OPEN}(?P<x>{_DECIMAL})\s*,\s*(?P<y>{_DECIMAL})\s*,\s*{_NUMBER}{_CLOSE}",
    # An object with named coordinates, and a GeoJSON point.
    rf"(?i)^\{{.*{_LON_MEMBER},.*{_LAT_MEMBER}[,}}]",
    rf"(?i)^\{{.*{_LAT_MEMBER},.*{_LON_MEMBER}[,}}]",
    rf"(?i)^\{{.*coordinates.:\s*[(\[]\s*(?P<x>{_NUMBER})\s*,\s*(?P<y>{_NUMBER})\s*[,)\]]",
)
HEX_WKB = r"(?i)^0[01](?:[0-9a-f]{2}){20,}$"


def split_points(column: Column) -> tuple[pa.Array, pa.Array]:
    """Return the text of each cell's first and second coordinate, or nulls if it has no pair."""
    cells = as_text(column).fill_null("")
    remaining = np.arange(len(cells))
    pair_index = np.full(len(cells), -1)
    pairs: list[pa.StructArray] = []
    for regex in (*PAIR_REGEXES, None):
        subset = cells.take(remaining)
        extracted = pc.extract_regex(subset, regex) if regex else _decode_wkb(subset)
        is_match = to_numpy(extracted.is_valid())
        pair_count = len(cells) - len(remaining)
        pair_index[remaining[is_match]] = pair_count + np.arange(is_match.sum())
        matches = extracted.filter(is_match)
        pairs.append(
            pa.StructArray.from_arrays([matches.field("x"), matches.field("y")], ["x", "y"])
        )
        remaining = remaining[~is_match]
    x, y = pa.concat_arrays(pairs).take(pa.array(pair_index, mask=pair_index < 0)).flatten()
    return x, y


def _decode_wkb(cells: pa.Array) -> pa.StructArray:
    """Decode hexadecimal WKB points, as PostGIS exports them."""
    coordinates = np.full((2, len(cells)), np.nan)
    is_wkb = to_numpy(pc.match_substring_regex(cells, HEX_WKB))
    if is_wkb.any():
        shapes = shapely.from_wkb(to_numpy(cells.filter(is_wkb)), on_invalid="ignore")
        coordinates[:, is_wkb] = shapely.get_x(shapes), shapely.get_y(shapes)
    texts = [pa.array(axis).cast(pa.string()) for axis in coordinates]
    return pa.StructArray.from_arrays(texts, ["x", "y"], mask=pa.array(np.isnan(coordinates[0])))
