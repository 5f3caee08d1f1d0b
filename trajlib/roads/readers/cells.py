"""Reads the cells of a table of roads, whatever types its format gave them."""

import ast
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import shapely

from trajlib.core.arrays import Ints
from trajlib.roads.lines import stable_ids

# Parts the values of an edge that osmnx merged from several ways.
SEPARATOR = "\x1f"
YES = ("true", "yes", "y", "t", "1")
NO = ("false", "no", "n", "f", "0", "")


def texts(column: pd.Series) -> pd.Series:
    """Give cells as text: empty for null, 1 for 1.0, and a list's values in sorted order."""
    if column.dtype == object:
        column = column.map(_text)
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return pd.Series(np.array([_text(value) for value in values], object)[codes], column.index, str)


def words(column: pd.Series) -> pd.Series:
    """Give cells as text in lower case, with no spaces round it."""
    return texts(column).str.strip().str.lower()


def first_texts(column: pd.Series) -> pd.Series:
    """Give cells as text, and of a list only the least value, since osmnx's order is not fixed."""
    return texts(column).str.replace(f"{SEPARATOR}.*", "", regex=True)


def numbers(column: pd.Series) -> pd.Series:
    """Give cells as numbers, or NaN. Text may have a decimal comma."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    return pd.to_numeric(first_texts(column).str.replace(",", "."), errors="coerce").astype(float)


def whole_numbers(values: pd.Series) -> Ints | None:
    """Give cells as exact integers, if all of them are."""
    parsed = pd.to_numeric(values, errors="coerce")
    is_whole = (parsed % 1 == 0).fillna(False) & (parsed.abs() < 2**63)
    return np.asarray(parsed, np.int64) if is_whole.all() else None


def find_non_finite_geometry(geometry: Any) -> int | None:
    """Return the index of the first geometry with a NaN or infinite coordinate, if there is one."""
    coordinates, index = shapely.get_coordinates(geometry, return_index=True)
    invalid = index[~np.isfinite(coordinates).all(axis=1)]
    return int(invalid[0]) if len(invalid) else None


def _text(value: object) -> str:
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        # A file holds a list as Python prints it.
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value)
    if isinstance(value, list | tuple | np.ndarray):
        return SEPARATOR.join(sorted(map(_text, value)))
    if pd.isna(value):
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def text_ids(values: Iterable[object]) -> Ints:
    """Hash names to ids."""
    names = np.array([str(value) for value in values], object)
    return stable_ids(pd.util.hash_array(names).view(np.int64))
