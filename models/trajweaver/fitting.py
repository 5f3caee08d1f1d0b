"""Learns all that needs no gradients: the history's area, cells, interval and categories."""

from collections.abc import Iterator

import numpy as np

from trajlib.core.clocks import US_PER_S
from trajlib.core.errors import ConfigError
from trajlib.core.trips import Trips
from trajlib.learning.history_tables import Dense
from trajlib.learning.prepared import History
from trajlib.recovery.interface import StoredModel
from trajlib_models.common.place_grid import Area, fit_places
from trajlib_models.common.readings import learns_readings
from trajlib_models.trajweaver import contexts
from trajlib_models.trajweaver.settings import WeaverSettings
from trajlib_models.trajweaver.zones import fit_zones

MOST_FIXES = 3_000_000
UNSPLIT_TRIP_SHARE = 0.75  # Of trips, which fit in one window of `window_slots: auto`.


def fit_statistics(settings: WeaverSettings, history: History, seed: int) -> StoredModel:
    """Give the stored form, with no weights yet."""
    columns = [name for name in settings.contexts if name not in contexts.BUILT_IN]
    if missing := [name for name in columns if name not in history.kept]:
        raise ConfigError(
            f"training.models.trajweaver.contexts: {missing[0]!r} is neither in history.keep "
            f"nor one of {', '.join(contexts.BUILT_IN)}."
        )
    batches = list(_enough(history, seed))
    arrays = fit_places((dense.trips for dense in batches), settings.cells_m)
    trips = batches[0].trips
    xy = Area.of(arrays).metres(trips.lon, trips.lat).clip(*arrays["place_bounds"])
    arrays["city_moments"] = np.asarray([xy.mean(0), xy.std(0) + 1], np.float32)
    arrays |= fit_zones(history.zones if "zone" in settings.contexts else None, arrays)
    slot_us = _slot_us(trips, history.config.step_s)
    info = {
        "slot_us": slot_us,
        "trip_slots": _count_trip_slots(trips, slot_us),
        "context_values": contexts.fit_values(settings.contexts, batches),
        "columns": columns,
    }
    return StoredModel(info | learns_readings(history), arrays)


def _enough(history: History, seed: int) -> Iterator[Dense]:
    room = MOST_FIXES
    for dense in history.dense("train", seed):
        yield dense
        if (room := room - len(dense.trips.lon)) < 0:
            return


def _slot_us(trips: Trips, step_s: float) -> int:
    """Be as fine as the night's grid, unless that is far finer than the history can teach."""
    gaps_us = np.delete(np.diff(trips.time_us), trips.offsets[1:-1] - 1)
    interval_us = float(np.median(gaps_us)) if len(gaps_us) else US_PER_S
    return round(min(max(step_s * US_PER_S, interval_us / 4), interval_us))


def _count_trip_slots(trips: Trips, slot_us: int) -> int:
    """Return the number of slots that `UNSPLIT_TRIP_SHARE` of the trips do not exceed."""
    duration_us = trips.time_us[trips.offsets[1:] - 1] - trips.time_us[trips.offsets[:-1]]
    return int(np.quantile(duration_us, UNSPLIT_TRIP_SHARE) // slot_us) + 1
