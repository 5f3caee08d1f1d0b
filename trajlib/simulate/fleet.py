"""Drives taxis around a network, and gives their true position every second."""

import datetime
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.random import Generator

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.clocks import US_PER_S, midnight_us
from trajlib.roads import search
from trajlib.roads.classes import COLLECTOR, EXPRESSWAY, by_edge
from trajlib.roads.costs import Costs, map_costs
from trajlib.roads.network import Network
from trajlib.roads.router import cheapest_path, new_router

DRIVING_STYLES = 4
HOT_SPOTS = 12
SHORTEST_TRIP_M = 900
WRONG_WAY_DREAD = 1000.0
STEP_M = 2.0
ACCELERATION_MPS2 = 1.3
CORNER_MPS = 4.5
SIGNAL_CYCLE_S = 70.0


class Traffic:
    """A city's habits, which are the same every day: favourite streets, slow spots and signals."""

    def __init__(self, network: Network, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        edges = network.edges
        costs = map_costs(network)
        self.network = network
        lawful = np.flatnonzero(~network.is_wrong_way)
        self.lawful_edges = len(lawful)

        def by_street(sigma: float) -> Floats:
            return rng.lognormal(0, sigma, len(network.label_offsets))[edges.name]

        habit = costs.per_edge_m * by_street(0.25)
        habit[lawful] *= rng.lognormal(0, 0.15, len(lawful))
        habit[network.is_wrong_way] *= WRONG_WAY_DREAD
        styles = (habit * by_street(0.12) for _ in range(DRIVING_STYLES))
        graphs = (search.build_graph(network, Costs(s / s.min(), costs.turn_m)) for s in styles)
        self.routers = [new_router(graph, cache_bytes=0) for graph in graphs]
        self.path = np.empty(len(network), np.int32)
        self.cruise_mps = 1.25 * edges.speed_mps * by_street(0.15)
        self.hot_spots = rng.choice(len(lawful), HOT_SPOTS)

        rank = by_edge(network, "rank")
        is_major = (rank >= COLLECTOR) & ~network.is_wrong_way
        major = pd.Series(edges.name)[is_major].groupby(edges.v[is_major]).nunique()
        has_signal = np.isin(edges.v, major.index[major > 1]) & (rank != EXPRESSWAY)
        self.red_s = has_signal * np.resize(rng.uniform(15, 45, len(lawful)), len(network))

    def route(self, rng: Generator, style: int, start: int) -> Ints:
        """Pick a destination, and give the edges that lead there."""
        while True:
            end = rng.choice(self.hot_spots if rng.random() < 0.5 else self.lawful_edges)
            count = cheapest_path(self.routers[style], int(start), int(end), self.path)
            between = self.path[: max(count, 0)][::-1]
            if count < 0 or self.network.is_wrong_way[between].any():
                start = int(rng.choice(self.lawful_edges))  # A one-way street that leads nowhere.
            elif self.network.edges.length_m[between].sum() >= SHORTEST_TRIP_M:
                return np.r_[start, between, end]

    def drive(self, rng: Generator, route: Ints, haste: float) -> dict[str, Floats | Ints]:
        """Go from the middle of a route's first edge to the middle of its last."""
        edges, vertices = self.network.edges, self.network.vertices
        ends_m = np.cumsum(edges.length_m[route])
        grid_m = np.arange(ends_m[0] / 2, (ends_m[-1] + ends_m[-2]) / 2, STEP_M)
        limit_mps = haste * self.cruise_mps[route][np.searchsorted(ends_m, grid_m)]
        junction = np.searchsorted(grid_m, ends_m[:-1] - 6).clip(max=len(grid_m) - 1)
        limit_mps[junction[np.diff(edges.name[route]) != 0]] = CORNER_MPS
        wait_s = np.zeros(len(grid_m))
        arrival_s = rng.uniform(0, SIGNAL_CYCLE_S, len(junction))
        wait_s[junction] = np.maximum(self.red_s[route[:-1]] - arrival_s, 0)
        wait_s[[0, -1]] = rng.uniform(3, 30, 2)  # Passengers get in and out.
        limit_mps[wait_s > 0] = 0.7

        # The speed that can be reached from every limit behind, and lost before every limit ahead.
        gain = 2 * ACCELERATION_MPS2 * grid_m
        behind = np.minimum.accumulate(limit_mps**2 - gain) + gain
        ahead = np.minimum.accumulate((limit_mps**2 + gain)[::-1])[::-1] - gain
        leave_s = np.cumsum(STEP_M / np.sqrt(np.minimum(behind, ahead)) + wait_s)
        clock_s = np.column_stack([leave_s - wait_s, leave_s]).ravel()
        route_m = np.interp(np.arange(int(leave_s[-1])), clock_s, np.repeat(grid_m, 2))

        offsets, vertex = ragged.take_rows(vertices.offsets, route)
        starts_m = ends_m - edges.length_m[route]
        vertex_m = vertices.along_m[vertex] + np.repeat(starts_m, np.diff(offsets))
        return {
            "lon": np.interp(route_m, vertex_m, vertices.lon[vertex]),
            "lat": np.interp(route_m, vertex_m, vertices.lat[vertex]),
            "edge_id": edges.edge_id[route][np.searchsorted(ends_m, route_m)],
        }


def drive_day(
    traffic: Traffic, date: datetime.date, timezone: str, *, taxis: int, trips_each: int
) -> pd.DataFrame:
    """Give trip_id, vehicle_id, time, lon, lat and edge_id of a date's trips, each second."""
    trips = (
        trip
        for taxi in range(taxis)
        for trip in _shift(traffic, date, midnight_us(date, timezone) // US_PER_S, taxi, trips_each)
    )
    truth = pd.concat(trips, ignore_index=True)
    return truth.assign(time=pd.to_datetime(truth["time"], unit="s", utc=True).dt.as_unit("us"))


def _shift(
    traffic: Traffic, date: datetime.date, midnight_s: int, taxi: int, trips: int
) -> Iterator[pd.DataFrame]:
    rng = np.random.default_rng([date.toordinal(), taxi])
    temper = np.random.default_rng(taxi).lognormal(0, 0.08)
    now_s = int(rng.uniform(0, max(23 - 0.6 * trips, 1)) * 3600)
    edge = int(rng.choice(traffic.hot_spots))
    for number in range(trips):
        hour = now_s / 3600
        if hour >= 24:
            return
        rush = np.exp(-((hour - 8.5) ** 2) / 2) + np.exp(-((hour - 18) ** 2) / 3)
        route = traffic.route(rng, taxi % DRIVING_STYLES, edge)
        track = traffic.drive(rng, route, temper * (1 - 0.35 * rush) * rng.lognormal(0, 0.06))
        seconds = midnight_s + now_s + np.arange(len(track["lon"]))
        ids = {"trip_id": f"{date:%Y%m%d}-{taxi}-{number}", "vehicle_id": f"taxi-{taxi:03}"}
        yield pd.DataFrame(ids | {"time": seconds} | track)
        now_s += len(seconds) + int(rng.uniform(12, 35) * 60)
        edge = int(route[-1])
