"""A simulated fleet's history, matched and held in memory, to train on with no Spark or files."""

import datetime
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trajlib.cleaning.vetting import vet_readings
from trajlib.config.city import Config
from trajlib.config.section import validated
from trajlib.core import ragged
from trajlib.core.trips import Trips
from trajlib.feeds.readings import parse_readings, readings_of
from trajlib.learning.history_tables import Dense
from trajlib.learning.prepared import HeldHistory
from trajlib.recovery.baselines import Hmm
from trajlib.recovery.interface import ModelSetup
from trajlib.roads.network import Network
from trajlib.simulate import city
from trajlib.simulate.fleet import Traffic, drive_day
from trajlib.simulate.receiver import observe
from trajlib.simulate.scenario import COLUMNS, HISTORY_EVERY_S, READING_COLUMNS

DATES = [datetime.date(2025, 5, day) for day in range(1, 6)]
TAXIS = 30
TRIPS_EACH = 10


class SimulatedHistory(HeldHistory):
    """Four days to train on, and a fifth for every other split. Trips have a column `parcel`."""

    def __init__(self, roads: Network) -> None:
        feed = {"path": "none", "columns": COLUMNS, "keep": ["parcel"]}
        values = {"city": "sim", "timezone": city.TIMEZONE, "warehouse": "none", "feed": feed}
        config = validated(Config, values | {"history": feed, "model_store": "none"})
        self.setup = ModelSetup(roads, timezone=city.TIMEZONE)
        traffic = Traffic(roads)
        self.days = [self._day(traffic, date) for date in DATES]
        training_trips = sum(day.trips.size for day in self.dense("train"))
        super().__init__(config, roads, {"train": {"trips": training_trips}})
        self.zones = city.districts().rename(columns={"name": "zone"})

    def dense(self, split: str, seed: int | None = None) -> Iterator[Dense]:
        """Give a split's days."""
        return iter(self.days[:-1] if split == "train" else self.days[-1:])

    def _day(self, traffic: Traffic, date: datetime.date) -> Dense:
        truth = drive_day(traffic, date, city.TIMEZONE, taxis=TAXIS, trips_each=TRIPS_EACH)
        fixes = observe(truth, every_s=HISTORY_EVERY_S, with_readings=True)
        by_trip = fixes.groupby("trip_id", sort=False)
        columns = (fixes["time"].astype("int64"), fixes["lon"], fixes["lat"])
        read = pa.table({role: fixes[name] for role, name in READING_COLUMNS.items()})
        readings = readings_of(pa.table(parse_readings(read, "m/s", "compass")))
        time_us, lon, lat = map(np.array, columns)
        trips = Trips(ragged.offsets_of(by_trip.size().to_numpy()), time_us, lon, lat, readings)
        vet_readings(trips)
        context = {
            "vehicle_id": by_trip["vehicle_id"].first().to_numpy(),
            "parcel": np.arange(trips.size) % 2,
        }
        return Dense(trips, context, *Hmm(self.setup).route(trips))
