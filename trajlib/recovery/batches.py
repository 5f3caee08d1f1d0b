"""Joins the answers for consecutive batches of trips."""

from collections.abc import Sequence

import numpy as np

from trajlib.core import ragged
from trajlib.core.routes import LEG, Places, Routes
from trajlib.recovery.interface import Recovery


def joined(parts: Sequence[Recovery]) -> Recovery:
    """Give the answer for consecutive batches as one."""
    if len(parts) == 1:
        return parts[0]
    routes, places, radii_m = zip(*parts, strict=True)
    legs, lines = ([getattr(part, name) for part in routes] for name in ("legs", "lines"))
    first_leg, first_line = (
        ragged.offsets_of(np.array([*map(len, each)])) for each in (legs, lines)
    )
    # As bytes, since numpy copies records a field at a time.
    all_legs = np.concatenate([part.view(np.uint8) for part in legs]).view(LEG)
    all_legs["line"] += np.repeat(first_line[:-1], np.diff(first_leg)) * (all_legs["line"] >= 0)
    offsets = ragged.offsets_of(np.concatenate([np.diff(part.offsets) for part in routes]))
    leg = np.concatenate([part.leg + first for part, first in zip(places, first_leg, strict=False)])
    return Recovery(
        Routes(offsets, all_legs, np.concatenate(lines)),
        Places(leg, np.concatenate([part.along_m for part in places])),
        np.concatenate(radii_m),
    )
