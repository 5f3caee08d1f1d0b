"""Reads a table whose geometry is a column of WKT or WKB: a CSV file or a plain DataFrame."""

import io
import re
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from trajlib.core.errors import DataError

TEXT_TABLE = re.compile(r"\.(csv|tsv|txt)(\.(gz|bz2|zst))?$", re.IGNORECASE)
SEPARATORS = ",;\t|"
SRID_PREFIX = r"^SRID=(\d+);"
GEOMETRY_START = (
    r"(?:SRID=\d+;)?(?:MULTI)?(?P<type>LINESTRING|POLYGON)\s*(?:ZM?|M)?\s*\("
    r"|0(?:10(?P<wkb_type>[2356])0000[02468ACE]0|0[02468ACE]000000[2356])[0-9A-F]{64}"
)
GEOMETRY_CELL = re.compile(rf"(?i)(?:^|[{SEPARATORS}]) *\"? *(?:{GEOMETRY_START})", re.MULTILINE)
NULL_CELLS = ("", "NULL", "\\N", "NaN", "nan")
HEAD_BYTES = 1 << 16
SAMPLED_ROWS = 100


def is_text_table(path: Path) -> bool:
    """Return whether `path` is named like a delimited text file."""
    return bool(TEXT_TABLE.search(path.name)) and path.is_file()


def read_first_geometry_type(path: Path) -> str:
    """Return LineString or Polygon for the first geometry in a text file, or an empty string."""
    with pa.input_stream(str(path)) as stream:  # Decompresses by the extension.
        cell = GEOMETRY_CELL.search(stream.read(HEAD_BYTES).decode(errors="replace"))
    if cell is None:
        return ""
    is_polygon = (cell["type"] or "").upper() == "POLYGON" or cell["wkb_type"] in ("3", "6")
    return "Polygon" if is_polygon else "LineString"


def read_text_table(path: Path, crs: str | None) -> gpd.GeoDataFrame:
    """Read a UTF-8 CSV file with a header. A .prj file beside it takes precedence over `crs`."""
    with pa.input_stream(str(path)) as stream:
        try:
            text = stream.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8. ({error})") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    projection_file = path.with_suffix(".prj")
    crs = projection_file.read_text() if projection_file.is_file() else crs
    return parse_geometry_column(_parse_csv(text, path), str(path), crs)


def _parse_csv(text: str, path: Path) -> pd.DataFrame:
    """Return the cells as text, with nulls for empty ones, and without blank rows."""
    first_geometry = GEOMETRY_CELL.search(text)
    if first_geometry is None:
        raise DataError(f"{path} has no column of WKT lines or polygons, such as LINESTRING (…).")
    first_row_start = text.rfind("\n", 0, first_geometry.start() + 1) + 1
    header_start, separator = _find_header(text[:first_row_start], path)
    rows = pd.read_csv(
        io.StringIO(text[header_start:]),
        sep=separator,
        dtype="str",
        keep_default_na=False,
        skipinitialspace=True,
        index_col=False,
    )
    rows = rows.rename(columns=str.strip).apply(lambda column: column.str.strip())
    is_repeated_header = (rows == rows.columns).any(axis=1) & (rows.iloc[:, 0] == rows.columns[0])
    rows = rows[~is_repeated_header].mask(rows.isin(NULL_CELLS))
    return rows.dropna(how="all").reset_index(drop=True)


def _find_header(preamble: str, path: Path) -> tuple[int, str]:
    """Return the offset and separator of the line with the most distinct names. A title has few."""

    def count_names(line: str, separator: str) -> int:
        names = {cell.strip('" ') for cell in line.split(separator)}
        return sum(bool(re.search(r"[^\W\d]", name)) for name in names)

    candidates = [
        (count_names(line[0], separator), line.start(), separator == ",", separator)
        for line in re.finditer(".+", preamble)
        for separator in SEPARATORS
    ]
    if not candidates:
        raise DataError(f"{path} has no header. Add a first line that names its columns.")
    _, offset, _, separator = max(candidates)
    return offset, separator


def parse_geometry_column(rows: pd.DataFrame, source: str, crs: str | None) -> gpd.GeoDataFrame:
    """Make the first column of WKT or WKB lines or polygons the geometry of `rows`.

    The CRS is the SRID in the cells, or else `crs`, or else WGS84 if the coordinates are degrees.
    """
    name = next((name for name in rows.columns if _is_geometry_column(rows[name])), None)
    if name is None:
        raise DataError(f"{source} has no column of WKT lines or polygons, such as LINESTRING (…).")
    texts = _to_texts(rows[name])
    srid = texts.str.extract(SRID_PREFIX, flags=re.IGNORECASE)[0].astype(float).fillna(0)
    geometry = _parse_geometries(texts.str.replace(SRID_PREFIX, "", case=False, regex=True))
    if (is_invalid := shapely.is_missing(geometry) & (texts != "").to_numpy()).any():
        row = int(is_invalid.argmax())
        raise DataError(
            f"Row {row + 1} of {source} has no valid geometry in `{name}`: "
            f"{texts.iloc[row]!r:.80}. In a comma-separated file, WKT must be in double quotes."
        )
    srids = set(np.maximum(srid, shapely.get_srid(geometry)).astype(int)) - {0}
    if len(srids) > 1:
        raise DataError(f"{source} mixes the SRIDs {sorted(srids)}. Export it in one CRS.")
    crs = f"EPSG:{srids.pop()}" if srids else crs or _infer_crs(geometry, source)
    attributes = rows.drop(columns=[name, "geometry"], errors="ignore")
    return gpd.GeoDataFrame(attributes, geometry=geometry, crs=crs)


def _to_texts(column: pd.Series) -> pd.Series:
    if column.dtype == object:
        column = column.map(lambda cell: cell.hex() if isinstance(cell, bytes) else cell)
    return column.astype("str").fillna("").str.strip()


def _is_geometry_column(column: pd.Series) -> bool:
    sample = _to_texts(column.dropna().head(SAMPLED_ROWS))
    return bool(sample.str.match(GEOMETRY_START, case=False).any())


def _parse_geometries(texts: pd.Series) -> Any:
    """Return a geometry for each WKT or hexadecimal WKB text, or None where it is neither."""
    cells = texts.to_numpy(object)
    is_wkb = texts.str.startswith("0").to_numpy()
    geometry = np.full(len(cells), None)
    geometry[is_wkb] = shapely.from_wkb(cells[is_wkb], on_invalid="ignore")
    geometry[~is_wkb] = shapely.from_wkt(cells[~is_wkb], on_invalid="ignore")
    return geometry


def _infer_crs(geometry: Any, source: str) -> str:
    x, y = np.abs(shapely.get_coordinates(geometry)).T
    if (x > 180).any() or (y > 90).any():
        raise DataError(
            f"The coordinates in {source} are not longitudes and latitudes, in that order. "
            "Name their CRS in the `crs` setting, such as EPSG:3763."
        )
    return "EPSG:4326"
