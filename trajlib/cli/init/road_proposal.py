"""The part of `trajlib init` that reads the map, and proposes the settings that it needs."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trajlib.cli.init.draft import Draft
from trajlib.core.errors import DataError
from trajlib.core.storage import is_url
from trajlib.roads.network import Network
from trajlib.roads.sources import read_roads
lazy from trajlib.roads.readers import directions, edge_table, vector_files

COLUMNS = "roads.columns."
ONEWAY = f"{COLUMNS}oneway"
# Values that can only be directions. Any others, such as 0 and 1, could mean the opposite.
TELLING_VALUES = {"ft", "tf", "forward", "backward"}


def propose_roads(draft: Draft) -> Network | None:
    """Read a local `roads.path`, print what was understood, and put or ask what is missing."""
    path = draft.get("roads.path")
    if not path or is_url(str(path)):
        return None
    was_named = draft.get(ONEWAY) is not None
    try:
        network = read_roads(
            Path(path).expanduser(),
            layer=draft.get("roads.layer"),
            columns=_columns(draft),
            crs=draft.get("roads.crs"),
        )
    except DataError as error:
        if isinstance(error, vector_files.LayerChoiceError) and not draft.get("roads.layer"):
            draft.ask("roads.layer", error.names, "which layer holds the roads")
        elif isinstance(error, directions.UnreadDirectionsError):
            _propose_directions(draft, error)
            if draft.get(ONEWAY) and not was_named:
                return propose_roads(draft)
        else:
            draft.doubt("roads.path", f"The fixes were not checked against this map. {error}")
        return None
    print(f"Roads: {network.summary}", file=sys.stderr)
    if edge_table.SEEMS_DIRECTED in network.summary:
        question = "many streets are listed in both directions; is every line one-way, as drawn"
        draft.ask(ONEWAY, [True, False], question)
    return network


def _columns(draft: Draft) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for key, value in draft.values.items():
        if key.startswith(COLUMNS):
            role, _, case = key.removeprefix(COLUMNS).partition(".")
            columns[role] = columns.get(role, {}) | {case: value} if case else value
    return columns


def _propose_directions(draft: Draft, error: directions.UnreadDirectionsError) -> None:
    column, values = error.column, error.values
    shown = ", ".join(value or "nothing" for value in values[: directions.MOST_DIRECTION_VALUES])
    known = directions.known_directions(values)
    is_readable = set(values) <= known.keys()
    is_telling = not TELLING_VALUES.isdisjoint(values) or {"f", "b"} <= set(values)
    if error.is_oneway or draft.get(ONEWAY):
        _ask_meanings(draft, column, values, known)
    elif is_readable and is_telling:
        draft.put(ONEWAY, column, f"holds {shown}")
    elif len(values) > directions.MOST_DIRECTION_VALUES:
        question = (
            f"{column} may close directions. If so, name it and its partner as `cost` and "
            "`reverse_cost`, or as `forward` and `backward`; or is every line two-way"
        )
        draft.ask(ONEWAY, [False], question)
    else:
        draft.ask(
            ONEWAY,
            [column, False],
            f"does {column} ({shown}) give directions, or is every line two-way",
        )
        _ask_meanings(draft, column, values, known)


def _ask_meanings(
    draft: Draft, column: str, values: Sequence[str], known: Mapping[str, str]
) -> None:
    example = {
        case: listed
        for case, meaning in directions.CASES.items()
        if (listed := [value for value in values if value and known.get(value) == meaning])
    }
    unknown = [value for value in values if value not in known]
    question = f"which values of {column} are forward (as drawn), backward, both and closed"
    question += f"; add {', '.join(unknown)}" if unknown else ""
    draft.ask(
        f"{COLUMNS}oneway_values",
        [example or {"forward": [], "backward": [], "both": []}],
        question,
    )
