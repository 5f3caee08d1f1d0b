"""Matching and recovery from Python, with the job's own cleaning and models."""

import dataclasses
import os
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyspark.sql import DataFrame as SparkFrame

from trajlib.api.calls import Call, WantedTimes, as_column, recoverer_for, to_point_column
from trajlib.api.result import Result
from trajlib.config.city import SHORTEST_STEP_S, CleaningConfig, MatchingConfig
from trajlib.config.feed import OccupiedValues, get_state_map
from trajlib.config.section import check_timezone, validated
from trajlib.core.errors import ConfigError
from trajlib.core.time_formats import check_time_format, is_time_of_day_format
from trajlib.feeds.fixes import FeedRules
from trajlib.learning.registry import choose_model
from trajlib.recovery.interface import ModelSetup
from trajlib.roads.network import Network
lazy from trajlib.api.spark_result import SparkResult
lazy from trajlib_models.common.devices import open_device

MAX_SAMPLES = 10_000
DEVICES = ("auto", "cpu", "gpu")


@overload
def match(fixes: SparkFrame, roads: Network, **options: Any) -> SparkResult: ...
@overload
def match(fixes: pd.DataFrame, roads: Network, **options: Any) -> Result: ...
def match(fixes: Any, roads: Network, **options: Any) -> Any:
    """Put each fix on the road, and find the route between them.

    This is `recover` with the `hmm` model and no inferred points, and takes the same options.
    """
    return recover(fixes, roads, model="hmm", step_s=None, **options)


@overload
def recover(fixes: SparkFrame, roads: Network | None = None, **options: Any) -> SparkResult: ...
@overload
def recover(fixes: pd.DataFrame, roads: Network | None = None, **options: Any) -> Result: ...
def recover(  # type: ignore[misc]  # The overloads stand for these options.
    fixes: Any,
    roads: Network | None = None,
    *,
    model: str | os.PathLike[str] = "auto",
    model_store: str | os.PathLike[str] | None = None,
    off_map_model: str | os.PathLike[str] | None = None,
    step_s: float | None = 15,
    at: Any = None,
    samples: int = 0,
    seed: int = 0,
    device: Literal["auto", "cpu", "gpu"] | None = None,
    timezone: str | None = None,
    time_format: str = "auto",
    point_order: str = "lon_lat",
    occupied_values: dict[str, Any] | None = None,
    gps_noise_m: float | None = None,
    cleaning: dict[str, float] | None = None,
) -> Any:
    """Clean fixes and recover dense trips from them.

    Parameters
    ----------
    fixes
        A pandas or Spark DataFrame, and the result's are of the same kind. It has
        `time`, `lon` and `lat`, with `trip_id`, `vehicle_id` or both, and optionally `occupied`
        and the receiver's readings `speed_mps`, `heading_deg` and `accuracy_m`.
        In place of `lon` and `lat` it may have `point`, with both in one cell.
        Rows may be in any order. Without `trip_id`, each vehicle's fixes are split into trips.
    roads
        What `read_roads` returned, or None to go without a map.
    model
        A model's name, `name@version`, or the path of a stored version or of a model store.
        `auto` is the store's promoted version, or else `hmm`; without roads, `spline` if the
        fixes have speeds or headings, or else `linear`.
    model_store
        Where to look for a trained model's name.
    off_map_model
        A model that needs no roads, such as `trajweaver`, for the stretches where `model` leaves
        the map. A column of `fixes` that either was trained with must be there.
    step_s
        Infer a point this often, counting from each trip's first fix.
    at
        Infer points at these times instead: a DataFrame of `trip_id` and `time`, or a list of
        times for all trips. Times outside a trip, or in a gap of over 30 minutes, get no point.
    samples, seed
        Also draw this many plausible versions of each trip, into `Result.samples`. Only
        `trajweaver` can. A trip's samples depend on its own fixes and the seed alone.
    device
        Where a trained model runs: `cpu`, `gpu`, or `auto` for a GPU if one works. The default is
        `cpu` for a pandas DataFrame, and `auto` for a Spark one.
    timezone
        The zone of times that have none, and of the dates that trips belong to.
    time_format, point_order, occupied_values
        As in the `feed` of a city's config.
    gps_noise_m, cleaning
        As `matching.gps_noise_m` and `cleaning` in a city's config.
    """
    _check_arguments(fixes, roads, step_s, timezone)
    _check_samples(samples, seed)
    if device not in (None, *DEVICES):
        raise ConfigError(f"`device` must be one of {', '.join(DEVICES)}, not {device!r}.")
    store = None if model_store is None else os.fspath(model_store)
    off_map = None if off_map_model is None else os.fspath(off_map_model)
    has_motion = not {"speed_mps", "heading_deg"}.isdisjoint(fixes.columns)
    choice = choose_model(
        os.fspath(model), store, has_roads=roads is not None, has_motion=has_motion, off_map=off_map
    )
    choice.check_columns(fixes.columns, "`fixes`")
    matching = {} if gps_noise_m is None else {"gps_noise_m": gps_noise_m}
    tuning = validated(MatchingConfig, matching).tuning
    is_pandas = isinstance(fixes, pd.DataFrame)
    zone = timezone or (is_pandas and _zone_of(fixes["time"])) or "UTC"
    feed = _build_feed_rules(fixes, zone, time_format, point_order, occupied_values)
    call = Call(
        choice=choice,
        setup=ModelSetup(roads, tuning, zone),
        feed=feed,
        has_zone=timezone is not None,
        cleaning=validated(CleaningConfig, cleaning or {}).rules,
        step_s=step_s,
        at=None if at is None else WantedTimes.of(at, feed, has_zone=timezone is not None),
        samples=int(samples),
        seed=int(seed),
    )
    if not is_pandas:
        return SparkResult(call, fixes, device or "auto")
    setup = call.setup
    if device and choice.is_trained:
        setup = dataclasses.replace(setup, device=str(open_device(device)))
    rows = pa.table(
        {
            role: to_point_column(fixes[name]) if role == "point" else as_column(fixes[name])
            for name, role in call.roles(fixes.columns)
        }
    )
    outcome = call.run(call.parse_whole(rows), recoverer_for(choice, setup))
    return Result(outcome, fixes, call.summing)


def _build_feed_rules(
    fixes: Any,
    timezone: str,
    time_format: str,
    point_order: str,
    occupied_values: dict[str, Any] | None,
) -> FeedRules:
    if is_time_of_day_format(time_format):
        raise ConfigError(f"time_format {time_format!r} has no date. Add the date to `time`.")
    if point_order not in ("lon_lat", "lat_lon"):
        raise ConfigError(f"`point_order` must be 'lon_lat' or 'lat_lon', not {point_order!r}.")
    values = None if occupied_values is None else validated(OccupiedValues, occupied_values)
    return FeedRules(
        trips_are_named="trip_id" in fixes.columns,
        timezone=timezone,
        time_format=check_time_format(time_format),
        point_order=point_order,
        occupied_states=get_state_map(values),
    )


def _zone_of(times: pd.Series) -> str | None:
    """Name the times' own zone, if it has a name."""
    zone = times.dt.tz if times.dtype.kind == "M" else None
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _check_samples(count: int, seed: int) -> None:
    are_whole = all(isinstance(number, int | np.integer) for number in (count, seed))
    if not (are_whole and 0 <= count <= MAX_SAMPLES and 0 <= seed < 2**31):
        raise ConfigError(
            f"`samples` must be an integer from 0 to {MAX_SAMPLES:,}, and `seed` one below 2**31."
        )


def _check_arguments(fixes: Any, roads: Any, step_s: float | None, timezone: str | None) -> None:
    columns = set(getattr(fixes, "columns", ()))
    has_position = {"lon", "lat"} <= columns or "point" in columns
    is_enough = has_position and "time" in columns and {"trip_id", "vehicle_id"} & columns
    is_frame = isinstance(fixes, pd.DataFrame) or hasattr(fixes, "sparkSession")
    if not (is_frame and is_enough and len(columns) == len(fixes.columns)):
        raise ConfigError(
            "`fixes` must be a DataFrame with time, lon, lat, and trip_id or vehicle_id, "
            f"once each, or with point for lon and lat; it has "
            f"{list(getattr(fixes, 'columns', ()))}."
        )
    if roads is not None and not isinstance(roads, Network):
        raise ConfigError("`roads` must come from trajlib.read_roads.")
    if step_s is not None and not (
        isinstance(step_s, int | float | np.number) and SHORTEST_STEP_S <= float(step_s) <= 86_400
    ):
        raise ConfigError(f"`step_s` must be from {SHORTEST_STEP_S} to 86,400, not {step_s!r}.")
    if timezone is not None:
        check_timezone(timezone)
