"""The values by which a feed's `occupied` column says that a taxi is hired or vacant."""

import re
import unicodedata
from collections.abc import Iterable

UNRECOGNIZED = -2  # Unlike an empty cell, it does not stand for the last value given.
UNKNOWN = -1
VACANT = 0
OCCUPIED = 1
TRUE_VALUES = ("1", "true", "t", "yes", "y", "on")
FALSE_VALUES = ("0", "false", "f", "no", "n", "off")
# "Busy" is absent on purpose: some fleets use it for a driver who is unavailable and has no fare.
OCCUPIED_WORDS = (
    *("occupied", "hired", "engaged", "on trip", "pob", "passenger on board"),
    *("ocupado", "occupé", "occupato", "besetzt", "重车", "载客", "実車"),
)
VACANT_WORDS = (
    *("vacant", "free", "empty", "available", "for hire", "unoccupied", "not occupied"),
    *("not hired", "libre", "livre", "libero", "frei", "空车", "空载", "空車"),
)


def normalize_value(value: object) -> str:
    """Remove differences of case, word separator and number format, as in FOR_HIRE or 1.0."""
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    if integer := re.fullmatch(r"0*(\d+)(?:[.,]0*)?", text):
        return integer[1]
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", text)


def build_state_map(occupied: Iterable[object], vacant: Iterable[object]) -> dict[str, int]:
    """Map each normalized value to OCCUPIED or VACANT."""
    occupied_states = dict.fromkeys(map(normalize_value, occupied), OCCUPIED)
    return occupied_states | dict.fromkeys(map(normalize_value, vacant), VACANT)


BOOLEAN_STATE_MAP = build_state_map(TRUE_VALUES, FALSE_VALUES)
DEFAULT_STATE_MAP = BOOLEAN_STATE_MAP | build_state_map(OCCUPIED_WORDS, VACANT_WORDS)
