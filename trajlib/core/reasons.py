"""Why a row or fix is not used, and why a trip ends."""

from enum import IntEnum


class Reason(IntEnum):
    """Stored in `rejects.reason` as the name in lower case."""

    KEPT = 0
    MALFORMED_ROW = 1
    UNREADABLE_TIME = 2
    AMBIGUOUS_TIME = 3
    MISFILED_TIME = 4
    MISSING_ID = 5
    EMPTY_POLYLINE = 6
    UNREADABLE_POSITION = 7
    IMPOSSIBLE_POSITION = 8
    OUTSIDE_AREA = 9
    DUPLICATE = 10
    CLASHING_TIME = 11
    JUMP = 12
    PARKED = 13
    UNREADABLE_ID = 14
    FROZEN = 15
    INACCURATE = 16
    MISDATED = 17
    ISOLATED = 18


REASON_NAMES = [reason.name.lower() for reason in Reason]


class Boundary(IntEnum):
    """Why a trip ends or starts, stored in `trips` as the name in lower case."""

    NONE = 0
    NAMED = 1
    SILENCE = 2
    JUMP = 3
    STAY = 4
    PICK_UP = 5
    DROP_OFF = 6
    OVERRUN = 7


BOUNDARY_NAMES = [boundary.name.lower() for boundary in Boundary]
