"""One place where the fleet contradicts the map, and how many must say so."""

from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.vertices import NO_EDGE

NO_VEHICLE = 0
LEAST_VEHICLES = 3  # One bad receiver, or two, is not an issue.
LEAST_TRIPS = 5


class Issue(NamedTuple):
    """A place, and the sightings there."""

    kind: str
    line: Floats  # Rows of longitude and latitude, in the direction driven if there is one.
    sightings: Records
    edge: int = NO_EDGE


def witnesses(rows: Records) -> Ints:
    """Give each sighting its vehicle or, in a feed that names none, its trip."""
    return np.where(rows["vehicle"] == NO_VEHICLE, rows["trip"], rows["vehicle"])


def is_borne_out(rows: Records) -> bool:
    """Tell whether enough trips and vehicles gave some sightings."""
    enough_trips = len(np.unique(rows["trip"])) >= LEAST_TRIPS
    return enough_trips and len(np.unique(witnesses(rows))) >= LEAST_VEHICLES


def distinct_by_key(key: Ints, member: Ints) -> tuple[Ints, Ints]:
    """Give the rising keys, and how many different members each has."""
    order = np.lexsort((member, key))
    key, member = key[order], member[order]
    is_new = np.r_[True, (key[1:] != key[:-1]) | (member[1:] != member[:-1])][: len(key)]
    return np.unique(key[is_new], return_counts=True)


def looked_up(keys: Ints, values: Ints, wanted: Ints) -> Ints:
    """Give the value of each wanted key among some rising ones, or 0."""
    found = np.searchsorted(keys, wanted)
    return np.append(values, 0)[found] * (np.append(keys, 0)[found] == wanted)


def groups(rows: Records, group: Ints) -> list[Records]:
    """Split sightings by their groups' numbers, in rising order. -1 is in none."""
    order = np.argsort(group, kind="stable")
    order = order[group[order] >= 0]
    return np.split(rows[order], np.flatnonzero(np.diff(group[order])) + 1) if len(order) else []
