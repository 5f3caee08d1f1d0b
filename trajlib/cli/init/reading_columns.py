"""Finds a sample's speed, heading and accuracy, and tells their units from its track."""

import math
import re

import numpy as np

from trajlib.cleaning.vetting import LEAST_AGREEMENT, SURE_SPEED_RATIO, WINDING_PER_S
from trajlib.cli.init.draft import Draft
from trajlib.cli.init.roles import Roles, numbers, words
from trajlib.cli.init.tracks import MOVED_M, Hops, Places
from trajlib.core.arrays import Floats
from trajlib.feeds.readings import DEGREES_PER_UNIT, MPS_PER_UNIT

LONGEST_HOP_S = 300
LEAST_HOPS = 10
# A column with no name must follow the track this closely.
UNNAMED_LIKENESS = 0.75
UNIT_WORDS = {"km/h": "km_?h|kph", "mph": "mph", "knots": "kn|kts?|knots?", "m/s": "mps|m_?s"}


def guess_readings(roles: Roles, hops: Hops, places: Places, draft: Draft) -> None:
    """Assign each reading by its name or, with no header, by how it follows the track."""
    if "polyline" in roles.columns:
        return
    is_telling = (hops.elapsed_s > 0) & (hops.elapsed_s <= LONGEST_HOP_S)
    hops = Hops._make(values[is_telling] for values in hops)
    _guess_speed(roles, hops, draft)
    _guess_heading(roles, hops, places, draft)
    for name in _choices(roles, "accuracy") if roles.has_names else ():
        _assign(roles, "accuracy", name, "its name; it must be in metres")
        break


def _choices(roles: Roles, role: str) -> list[str]:
    if role in roles.columns:
        return [roles.columns[role]]
    names = roles.named(role) if roles.has_names else roles.free()
    return [name for name in names if numbers(roles.values[name]).notna().mean() > 0.5]


def _assign(roles: Roles, role: str, name: str, reason: str) -> None:
    if role not in roles.columns:
        roles.assign(role, name, reason)


def _at_ends(roles: Roles, name: str, hops: Hops) -> Floats:
    """Give a row of a column's values at the hops' starts, and one of those at their ends."""
    values = numbers(roles.rows[name].fillna("")).to_numpy(float, na_value=np.nan)
    return values[np.stack([hops.start_row, hops.end_row])]


def _guess_speed(roles: Roles, hops: Hops, draft: Draft) -> None:
    driven_mps = hops.length_m * (1 + WINDING_PER_S * hops.elapsed_s) / hops.elapsed_s
    for name in _choices(roles, "speed"):
        ends = _at_ends(roles, name, hops)
        is_known = (ends >= 0).all(0) & (driven_mps > 1) & (driven_mps < 60)
        read, driven = ends.mean(0)[is_known], driven_mps[is_known]
        said = [unit for unit, word in UNIT_WORDS.items() if re.search(f"_({word})$", words(name))]
        if len(read) < LEAST_HOPS:
            if said:
                _assign(roles, "speed", name, "its name")
                draft.put("feed.speed_unit", said[0], "the column's name")
            continue
        misfit = {
            unit: abs(math.log(max(float(read.sum()), 1e-9) * mps / driven.sum()))
            for unit, mps in MPS_PER_UNIT.items()
        }
        fitting = [unit for unit in misfit if misfit[unit] < math.log(SURE_SPEED_RATIO)]
        is_named = roles.has_names or "speed" in roles.columns
        if fitting and (is_named or _likeness(read, driven) > UNNAMED_LIKENESS):
            # Knots and mph differ by less than a track can tell, so the name goes first.
            unit = min(fitting, key=lambda unit: (unit not in said, misfit[unit]))
            _assign(roles, "speed", name, "it follows the track's speed")
            draft.put("feed.speed_unit", unit, "the unit in which the speeds fit the track")
            return


def _likeness(read: Floats, driven: Floats) -> float:
    return float(np.corrcoef(read, driven)[0, 1]) if read.std() and driven.std() else 0.0


def _guess_heading(roles: Roles, hops: Hops, places: Places, draft: Draft) -> None:
    hops = Hops._make(values[hops.length_m > MOVED_M] for values in hops)
    east, north = (axis[hops.end_row] - axis[hops.start_row] for axis in (places.x, places.y))
    if places.is_degrees:
        east = east * np.cos(np.radians(places.y[hops.start_row]))
    driven = np.arctan2(east, north)
    for name in _choices(roles, "heading"):
        ends = _at_ends(roles, name, hops)
        if np.isfinite(ends).sum() < 2 * LEAST_HOPS or not np.nanstd(ends):
            continue
        agreement = {
            unit: np.nanmean(np.cos(np.radians(ends * degrees) - driven))
            for unit, degrees in DEGREES_PER_UNIT.items()
        }
        unit = max(agreement, key=agreement.__getitem__)
        is_named = roles.has_names or "heading" in roles.columns
        if agreement[unit] > (LEAST_AGREEMENT if is_named else UNNAMED_LIKENESS):
            _assign(roles, "heading", name, "it follows the track's direction")
            draft.put("feed.heading_unit", unit, "the unit in which the headings fit the track")
            return
