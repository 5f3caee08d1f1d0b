"""Finds a sample's `occupied` column, and asks what its values mean if they are not recognized."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from trajlib.cli.init.draft import Draft
from trajlib.cli.init.id_columns import keeps_to_stretches
from trajlib.cli.init.roles import NEARLY_ALL, Roles, to_arrow_texts, words
from trajlib.cli.init.tracks import MOVED_M, Hops, share
from trajlib.config.feed import OccupiedValues, get_state_map
from trajlib.config.section import validated
from trajlib.core.occupied_values import BOOLEAN_STATE_MAP, OCCUPIED, UNKNOWN, VACANT
from trajlib.feeds.occupied import parse_occupied

COLUMN_KEY = "feed.columns.occupied"
VALUES_KEY = "feed.occupied_values"
COLUMN_QUESTION = (
    "If one of these says when the taxi is hired, name it, and trips end where it changes"
)
MAX_CHANGE_SHARE = 0.35
MIN_STATE_SHARE = 0.03
MIN_MOVING_SHARE = 0.1
MAX_DISTINCT_VALUES = 12
NOT_OCCUPANCY = r"vacan|empty|free|for_hire|avail|valid|ignition|engine|(^|_)(acc|gps|fix)(_|$)|空"
STATUS_NAME = r"((taxi|cab|meter|fare|hire|vehicle)_?)?(status|state)|状态"


def guess_occupied(roles: Roles, hops: Hops, draft: Draft, given_values: object) -> None:
    """Assign `occupied` by its name, its words or its behaviour; ask if in doubt.

    `given_values` is the user's `feed.occupied_values`, or None.
    """
    configured = None if given_values is None else validated(OccupiedValues, given_values)
    state_map = get_state_map(configured)
    if "occupied" not in roles.columns:
        _choose_column(roles, hops, draft, state_map)
    # Codes such as 1 and 2 are not assigned, since the default meaning of 1 may be the wrong one.
    name = roles.columns.get("occupied") or _ask_for_coded_column(roles, hops, draft)
    if name and not configured:
        _ask_for_values(roles.rows[name], draft, state_map)


def _read_states(texts: pd.Series, state_map: Mapping[str, int]) -> pd.Series:
    """Return OCCUPIED, VACANT or NaN for each text."""
    states = pd.Series(parse_occupied(to_arrow_texts(texts), state_map).state, texts.index)
    return states.where(states != UNKNOWN)


def _choose_column(roles: Roles, hops: Hops, draft: Draft, state_map: Mapping[str, int]) -> None:
    states = {name: _read_states(roles.values[name], state_map) for name in roles.free()}
    flags = [name for name, state in states.items() if state.notna().mean() > NEARLY_ALL]
    if named := [name for name in roles.named("occupied") if name in flags]:
        if keeps_to_stretches(hops, roles.rows[named[0]]):
            roles.assign("occupied", named[0], "its name")
        else:
            draft.ask(COLUMN_KEY, named, COLUMN_QUESTION)
        return
    for name, state in states.items():
        is_boolean = _read_states(roles.values[name], BOOLEAN_STATE_MAP).notna()
        has_both_words = state[~is_boolean].nunique() == 2
        if has_both_words and state.notna().mean() > 0.5:
            roles.assign("occupied", name, "its values say hired and vacant")
            return
    flags = [n for n in flags if states[n].nunique() > 1 and not re.search(NOT_OCCUPANCY, words(n))]
    likely = [n for n in flags if _behaves_as_hires(hops, _read_states(roles.rows[n], state_map))]
    if not roles.has_names and len(likely) == 1:
        reason = "0 or 1 for stretches of driving, as hires are; check that 1 means hired"
        roles.assign("occupied", likely[0], reason)
    elif likely or (flags and not roles.has_names and "polyline" not in roles.columns):
        draft.ask(COLUMN_KEY, likely or flags, COLUMN_QUESTION)


def _ask_for_coded_column(roles: Roles, hops: Hops, draft: Draft) -> str | None:
    """Offer a column that is named like an occupancy or a status and has few values; return it."""
    if COLUMN_KEY in draft.questions or "polyline" in roles.columns:
        return None
    statuses = [name for name in roles.free() if re.fullmatch(STATUS_NAME, words(name))]
    for name in (*roles.named("occupied"), *statuses):
        has_few_values = 2 <= roles.values[name].nunique() <= MAX_DISTINCT_VALUES
        if has_few_values and share(hops.changes(roles.rows[name])) <= MAX_CHANGE_SHARE:
            draft.ask(COLUMN_KEY, [name], COLUMN_QUESTION)
            return name
    return None


def _ask_for_values(texts: pd.Series, draft: Draft, state_map: Mapping[str, int]) -> None:
    values = pd.Series(texts.dropna().value_counts().index[:MAX_DISTINCT_VALUES])
    state, unrecognized = parse_occupied(to_arrow_texts(values), state_map)
    if unrecognized is None:
        return
    example = {
        "occupied": values[state == OCCUPIED].tolist(),
        "vacant": values[state == VACANT].tolist(),
    }
    listed = ", ".join(unrecognized.drop_null().to_pylist())
    question = f"Check these lists and add {listed} to them. A value that is in neither is unknown"
    draft.ask(VALUES_KEY, [example], question)


def _behaves_as_hires(hops: Hops, state: pd.Series) -> bool:
    """Return whether a flag changes now and then, and a car drives under both of its values.

    With the ignition off it stands, and a fix is nearly always valid.
    """
    at_start = state.to_numpy(float)[hops.start_row]
    is_change = hops.changes(state)
    for value in (VACANT, OCCUPIED):
        is_within = (at_start == value) & ~is_change
        if share(is_within) < MIN_STATE_SHARE:
            return False
        if np.mean(hops.length_m[is_within] > MOVED_M) < MIN_MOVING_SHARE:
            return False
    return 0 < share(is_change) <= MAX_CHANGE_SHARE
