"""Reads which ways the lines of a table may be driven, and refuses to guess."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from trajlib.core.arrays import Bools
from trajlib.core.errors import DataError
from trajlib.core.names import plain
from trajlib.roads.readers import cells
from trajlib.roads.readers.layouts import OSM2PGROUTING, Layout

# Each case as OpenStreetMap's `oneway` has it. Empty leaves it to the kind of road.
FORWARD = "yes"
BACKWARD = "-1"
BOTH = "no"
UNSAID = ""
CLOSED = "closed"
CASES = {"forward": FORWARD, "backward": BACKWARD, "both": BOTH, "closed": CLOSED}
DIRECTIONS = {
    **dict.fromkeys(("true", "yes", "y", "1", "ft", "forward"), FORWARD),
    **dict.fromkeys(("-1", "reverse", "reversed", "tf", "backward"), BACKWARD),
    **dict.fromkeys(("false", "no", "n", "0", "b", "both", "reversible", "alternating"), BOTH),
    **dict.fromkeys(("", "unknown", "none", "nan", "null"), UNSAID),
}
# Geofabrik's shapefiles mark a line as driven From its start, To its start, or Both ways.
GEOFABRIK_DIRECTIONS = {"f": FORWARD, "t": BACKWARD}
CLOSED_COST = 1_000_000  # osm2po's mark. pgRouting's is any negative cost.
MOST_DIRECTION_VALUES = 8
DIRECTION_NAME = re.compile(
    r"(one|two|1|2)_?way|(^|_)(bi)?dir|dir$|direc|direz|flow|traf.*dir|travel($|_d)|(^|_)sens($|[_o])"
    r"|senti[dt]|richt|einbahn|circul|kierun|yön|напр|одностор|方向|单行|單行|一方"
)
REVERSE_NAME = re.compile(
    r"rev(erse)?_?(co|sp|ti)|(^|_)r_?cost|cost_?(r$|rev)|backw|(^|_)(bwd|tf)($|_)"
)
COMPASS_POINTS = {"n", "e", "s", "w", "ne", "nw", "se", "sw", "north", "east", "south", "west"}


class UnreadDirectionsError(DataError):
    """A table seems to give directions in a form that only its user can explain."""

    def __init__(
        self, message: str, column: str, values: Sequence[str], *, is_oneway: bool = False
    ) -> None:
        super().__init__(message)
        self.column = column
        self.values = values
        self.is_oneway = is_oneway  # The column is known, and only its values are not.


def read_oneway(layout: Layout) -> tuple[pd.Series, str]:
    """Give each line's case, and say where it came from. A direction that any column closes is."""
    oneway = pd.Series(
        FORWARD if layout.settings.oneway is True else UNSAID, layout.given.index, str
    )
    sources = []
    if "oneway" in layout:
        oneway = _from_words(layout)
        sources.append(layout.roles["oneway"])
    for ahead, back, is_open in (
        ("cost", "reverse_cost", _has_cost),
        ("forward", "backward", _says_yes),
    ):
        if ahead in layout:
            forward = is_open(layout[ahead]) & ~oneway.isin([BACKWARD, CLOSED]).to_numpy()
            backward = is_open(layout[back]) & ~oneway.isin([FORWARD, CLOSED]).to_numpy()
            oneway[:] = np.select(
                [forward & backward, forward, backward], [BOTH, FORWARD, BACKWARD], CLOSED
            )
            sources += [layout.roles[ahead], layout.roles[back]]
    if sources:
        return oneway, f"directions from {', '.join(sources)}"
    if layout.settings.oneway is True:
        return oneway, "every line is one-way, as set"
    if layout.settings.oneway is None:
        _refuse_lookalikes(layout)
    return oneway.replace(UNSAID, BOTH), "no direction column, so every line is two-way"


def known_directions(values: Sequence[str]) -> dict[str, str]:
    """Give the meanings of those words for directions that are unmistakable among these."""
    known = DIRECTIONS | (GEOFABRIK_DIRECTIONS if "b" in values else {})
    if not {"ft", "tf"}.isdisjoint(values):
        known["n"] = CLOSED  # Beside Esri's FT and TF, N is for neither way.
    return known


def _from_words(layout: Layout) -> pd.Series:
    column = layout.roles["oneway"]
    said = cells.words(layout["oneway"])
    values = sorted({word for text in said.unique() for word in text.split(cells.SEPARATOR)})
    known = known_directions(values)
    if layout.tool.name == "Geofabrik":
        known |= GEOFABRIK_DIRECTIONS
    if layout.tool.name == OSM2PGROUTING.name:
        known |= {"2": BOTH, "3": BOTH}
    if layout.settings.oneway_values:
        for case, listed in layout.settings.oneway_values:
            for word in (value.strip().lower().removesuffix(".0") for value in listed):
                # YAML reads a bare yes or no as a boolean.
                same = {"true": ("true", "yes"), "false": ("false", "no")}.get(word, (word,))
                known |= dict.fromkeys(same, CASES[case])
    if unknown := [value for value in values if value not in known]:
        raise UnreadDirectionsError(
            f"The roads' `{column}` column holds {unknown[:5]}. Say what its values mean in "
            "roads.columns.oneway_values, as in {forward: A, backward: B, both: C, closed: D}.",
            column,
            values,
            is_oneway=True,
        )
    # An edge merged from several ways is one-way if any of them is.
    strictness = [CLOSED, FORWARD, BACKWARD, BOTH, UNSAID].index
    return said.map(
        {
            text: min(map(known.__getitem__, text.split(cells.SEPARATOR)), key=strictness)
            for text in said.unique()
        }
    )


def _has_cost(column: pd.Series) -> Bools:
    cost = cells.numbers(column)
    if (is_unread := cost.isna() & (cells.words(column) != "")).any():
        raise DataError(
            f"The roads' `{column.name}` must hold numbers, not {column[is_unread].iloc[0]!r}."
        )
    # A shapefile rounds, so a cost that is minus a tiny length in degrees can arrive as -0.0.
    return np.asarray(~np.signbit(cost) & (cost < CLOSED_COST))


def _says_yes(column: pd.Series) -> Bools:
    said, number = cells.words(column), cells.numbers(column)
    yes, no = (*cells.YES, "allowed"), (*cells.NO, "forbidden")
    if (is_unread := number.isna() & ~said.isin([*yes, *no])).any():
        raise DataError(
            f"The roads' `{column.name}` must hold yes, no or numbers, "
            f"not {said[is_unread].iloc[0]!r}."
        )
    return np.asarray(said.isin(yes) | (number > 0))


def _refuse_lookalikes(layout: Layout) -> None:
    for column in layout.unused():
        values = sorted(cells.words(layout.given[column]).unique())
        if _looks_like_directions(
            plain(re.sub("(?<=[a-z])(?=[A-Z])", "_", column)), set(values) - {""}
        ):
            raise UnreadDirectionsError(
                f"The roads have no direction column that trajlib knows, but `{column}` looks like "
                f"one (it holds {values[:5]}). Name it in roads.columns, as `oneway` or as one of "
                "`cost` and `reverse_cost` or `forward` and `backward`. If every line is two-way, "
                "set roads.columns.oneway to false.",
                column,
                values,
            )


def _looks_like_directions(name: str, values: set[str]) -> bool:
    if values and REVERSE_NAME.search(name):
        return True
    if not 0 < len(values) <= MOST_DIRECTION_VALUES:
        return False
    if DIRECTION_NAME.search(name):
        return not values <= COMPASS_POINTS  # As in "N Main St".
    is_telling = not values.isdisjoint(
        {"ft", "tf", "forward", "backward", "oneway", "one-way", "one way"}
    )
    return is_telling or {"f", "b"} <= values <= {"f", "t", "b", "n"} or {"yes", "-1"} <= values
