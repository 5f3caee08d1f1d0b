"""Simulated feeds with random receiver faults, and the invariants that their results must obey."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from tests.promises import assert_reachable_speeds, assert_sound
from trajlib.config.kernel_settings import Rules
from trajlib.core import geo
from trajlib.simulate import city
from trajlib.simulate.receiver import observe
from trajlib.simulate.shifts import as_shifts

POSITION = ["lon", "lat"]
MAX_SPEED_MPS = Rules().max_speed_mps
NOISE_M = 300
FAULT_REASONS = ["jump", "frozen", "inaccurate", "misdated", "clashing_time"]


class Fleet(NamedTuple):
    interval_s: int
    faults: list[str]
    has_trip_ids: bool
    has_readings: bool
    crosses_midnight: bool
    seed: int


def displace(track, rows, rng, min_m):
    """Shift `rows` by one random offset of `min_m` to three times that."""
    angle = rng.uniform(0, 2 * np.pi)
    offset_deg = rng.uniform(1, 3) * min_m / 80_000 * np.array([np.cos(angle), np.sin(angle)])
    track.loc[rows, POSITION] += offset_deg


def inject_fault(track, fault, interval_s, rng):
    """Return one vehicle's fixes with a `fault`, whose rows are no longer `is_intact`."""
    start = rng.integers(len(track) // 4, 3 * len(track) // 4)
    rows = track.index[start : start + rng.integers(1, 2 + len(track) // 10)]
    far_m = 5000 + 200 * interval_s
    match fault:
        case "spike":
            rows = rows[:1]
            displace(track, rows, rng, far_m)
        case "excursion":
            displace(track, rows, rng, 10 * far_m)
        case "lasting_jump":
            displace(track, track.index[start:], rng, 10 * far_m)
            rows = rows[:1]
        case "freeze":
            track.loc[rows, POSITION] = track.loc[rows[0], POSITION].to_numpy(float)
        case "resent":
            rows = rows[:1]
            track.loc[rows, POSITION] = track.loc[max(start - 4, 0), POSITION].to_numpy(float)
        case "misdated":
            rows = rows[:1]
            track.loc[rows, "time"] += pd.Timedelta(hours=rng.choice([-24, -8, 24]))
        case "flicker":
            rows = rows[:1]
            track.loc[rows, "occupied"] = 1 - track.loc[rows, "occupied"]
        case "second_receiver":
            parked = track.loc[rows].assign(**track.loc[rows[0], POSITION], is_intact=False)
            displace(parked, rows, rng, 10 * far_m)
            parked["time"] += pd.Timedelta(milliseconds=500 * interval_s)
            return pd.concat([track, parked], ignore_index=True)
    track.loc[rows, "is_intact"] = False
    return track


FAULTS = ["spike", "excursion", "lasting_jump", "freeze", "resent", "misdated", "flicker"]
FLEETS = st.builds(
    Fleet,
    interval_s=st.sampled_from([1, 5, 15, 60, 180, 660, 1200]),
    faults=st.lists(st.sampled_from([*FAULTS, "second_receiver"]), max_size=3),
    has_trip_ids=st.booleans(),
    has_readings=st.booleans(),
    crosses_midnight=st.booleans(),
    seed=st.integers(0, 1000),
)


def build_faulty_feed(truth, fleet):
    """Return the fixes of two of the taxis in `truth`. With trip ids, a vacant taxi's is 0."""
    rng = np.random.default_rng(fleet.seed)
    taxis = rng.choice(truth.vehicle_id.unique(), 2, replace=False)
    shifts = as_shifts(truth[truth.vehicle_id.isin(taxis)], fleet.seed)
    if fleet.crosses_midnight:
        middle = shifts.groupby("vehicle_id").time.transform("median").dt.floor("s")
        shifts["time"] += pd.Timestamp("2025-06-03", tz=city.TIMEZONE) - middle
    options = {"seed": fleet.seed, "with_readings": fleet.has_readings}
    fixes = observe(shifts, every_s=fleet.interval_s, **options).drop(columns="trip_id")
    step_m, _ = measure_steps(shifts, ["vehicle_id"])
    fixes = fixes.merge(shifts[["vehicle_id", "time"]].assign(is_moving=step_m > 1))
    tracks = []
    for _, track in fixes.assign(is_intact=True).groupby("vehicle_id"):
        track = track.reset_index(drop=True)
        if fleet.has_trip_ids:
            fare = (track.occupied.diff() != 0).cumsum()
            track["trip_id"] = (fare * track.occupied).astype(str)
        for fault in fleet.faults if len(track) >= 4 else ():
            track = inject_fault(track, fault, fleet.interval_s, rng)
        tracks.append(track)
    return pd.concat(tracks, ignore_index=True)


def measure_steps(rows, keys, prefix=""):
    """Return the metres and seconds from the previous row with the same `keys`."""
    before = rows.groupby(keys).shift()
    columns = [
        frame[prefix + axis].to_numpy(copy=True) for frame in (before, rows) for axis in POSITION
    ]
    return geo.distances_m(*columns), (rows.time - before.time).dt.total_seconds().to_numpy()


def assert_invariants(result, feed, roads, edges):
    points, trips, days, rejects = result.points, result.trips, result.vehicle_days, result.rejects
    assert_sound(points, result.traversals, trips, edges)
    assert points.observed.sum() + len(rejects) == len(feed)

    # 1. No distance is counted at a speed that a car cannot drive.
    duration_s = (trips.end_time - trips.start_time).dt.total_seconds()
    assert (trips.length_m <= MAX_SPEED_MPS * duration_s + NOISE_M).all()
    step_m, step_s = measure_steps(points, ["vehicle_id", "trip_id", "date"])
    assert not (step_m > MAX_SPEED_MPS * step_s + NOISE_M).any()

    # 2. A fault costs its own fixes and a neighbour or two.
    # Beside a jump, a brief stop cannot be told from a stuck receiver, so only driving counts.
    is_lost = (
        feed.is_intact & feed.is_moving & rejects.reason.reindex(feed.index).isin(FAULT_REASONS)
    )
    fault_count = (feed.is_intact.shift(fill_value=True) & ~feed.is_intact).sum()
    assert is_lost.sum() <= 2 * fault_count + 0.003 * len(feed)

    # 3. A moving vehicle is never parked, and a standing one drives no distance.
    parked = rejects[rejects.reason == "parked"]
    stays = result.stays[["vehicle_id", "start_time", "end_time"]]
    pairs = parked.reset_index(names="row").merge(stays, on="vehicle_id")
    arrival = pd.Timedelta(seconds=30)  # A stay leaves out the last metres of driving.
    is_in_stay = pairs.time.between(pairs.start_time - arrival, pairs.end_time + arrival)
    assert set(pairs.row[is_in_stay]) == set(parked.index)
    assert not days.length_m[days.driving_s + days.waiting_s == 0].any()

    # 4. A vehicle is on one trip at a time, and each metre and second is counted once.
    trips = trips.sort_values(["vehicle_id", "start_time", "end_time"])
    assert not (trips.start_time < trips.groupby("vehicle_id").end_time.shift()).any()
    np.testing.assert_allclose(days.length_m.sum(), trips.length_m.sum(), atol=1, rtol=1e-4)
    np.testing.assert_allclose(days.driving_s + days.waiting_s + days.off_s, 86_400)
    assert (days[["driving_s", "waiting_s", "off_s"]] >= 0).all(axis=None)

    # 5. An edge's speed is one that its class of road allows.
    assert_reachable_speeds(result.edge_speeds, roads)

    # 6. Every position is on the globe, and radii are positive. Its reach is checked under 1.
    assert geo.is_position(points.lon, points.lat).all()
    assert (points.radius90_m > 0).all()
