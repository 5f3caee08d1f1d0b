"""Turns a feed's rows into one typed row per fix. A value that will not convert gets a reason.

The rows have a column for each role in the config (`time`, `lon`, …) and, from files, `malformed`
for a line that did not parse, `source_file` and `position`. Any other column is carried along.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.config.feed import FeedConfig, get_state_map
from trajlib.core import datums, ragged
from trajlib.core.arrays import Bools, Ints
from trajlib.core.clocks import US_PER_S, is_near_repeated_hour
from trajlib.core.columns import to_numpy, whole, with_columns
from trajlib.core.occupied_values import DEFAULT_STATE_MAP, UNKNOWN
from trajlib.core.reasons import Reason
from trajlib.core.trips import LATEST_US, NO_TIME
from trajlib.feeds import row_order, values
from trajlib.feeds.digests import mix_in, text_hashes
from trajlib.feeds.occupied import UNRECOGNIZED_COLUMN, parse_occupied
from trajlib.feeds.path_dates import get_file_dates
from trajlib.feeds.points import split_points
from trajlib.feeds.readings import parse_readings
from trajlib.feeds.times import Instants, is_time_of_day, read_instants

ROW_KEY = ["source_file", "position"]
NEAR_ROWS = pa.schema(
    [
        *((name, pa.string()) for name in ("trip_id", "vehicle_id", "source_file")),
        *((name, pa.int64()) for name in ("position", "time_us", "repeat_us", "row_hash")),
    ]
)
RAW_NAMES = {"time": "raw_time", "lon": "raw_lon", "lat": "raw_lat", "malformed": "unread"}


class FeedRules(NamedTuple):
    """How a feed's values are to be read."""

    trips_are_named: bool
    timezone: str  # Of times that have none.
    time_format: str = "auto"
    crs: str | None = None
    datum: str = "wgs84"
    polyline_step_us: int = 0
    polyline_order: str = "lon_lat"
    speed_unit: str = "m/s"
    heading_unit: str = "compass"
    passes: pa.Table | None = None  # What `order_of_passes` found in the whole feed.
    point_order: str = "lon_lat"
    occupied_states: Mapping[str, int] = DEFAULT_STATE_MAP
    source: FeedConfig | None = None  # If the rows come from files, whose paths may hold dates.

    @classmethod
    def of(cls, feed: FeedConfig, city_timezone: str) -> FeedRules:
        """Take them from a config."""
        return cls(
            trips_are_named="trip" in feed.ids,
            timezone=feed.timezone or city_timezone,
            time_format=feed.time_format,
            crs=feed.crs,
            datum=feed.datum,
            polyline_step_us=round((feed.polyline_step_s or 0) * US_PER_S),
            polyline_order=feed.polyline_order,
            speed_unit=feed.speed_unit,
            heading_unit=feed.heading_unit,
            point_order=feed.point_order,
            occupied_states=get_state_map(feed.occupied_values),
            source=feed,
        )


def parse_fixes(rows: pa.Table, rules: FeedRules) -> pa.Table:
    """Add `trip_id`, `vehicle_id`, `time_us`, `repeat_us`, `lon`, `lat`, `occupied` and `reason`.

    Readings are added too.
    The values as they came stay in `raw_time`, `raw_lon`, `raw_lat` and `unread`.
    """
    fixes = _settled(parse_times(rows, rules), rules.passes)
    if rules.polyline_step_us:
        fixes = _from_polylines(fixes, rules)
    elif "point" in fixes.column_names:
        fixes = _split_point_column(fixes, rules.point_order)
    read = values.read_metres if rules.crs else values.read_numbers
    lon, lat = read(fixes["raw_lon"]), read(fixes["raw_lat"])
    if rules.crs:
        lon, lat = datums.unproject(rules.crs, lon, lat)
    if rules.datum != "wgs84":
        lon, lat = datums.to_wgs84(rules.datum, lon, lat)
    occupied: Ints = np.full(len(fixes), UNKNOWN, np.int8)
    if "occupied" in fixes.column_names:
        occupied, unrecognized = parse_occupied(fixes["occupied"], rules.occupied_states)
        if unrecognized is not None:
            fixes = with_columns(fixes, **{UNRECOGNIZED_COLUMN: unrecognized})
    readings = parse_readings(fixes, rules.speed_unit, rules.heading_unit)
    return with_columns(fixes, lon=lon, lat=lat, occupied=occupied, **readings)


def parse_times(rows: pa.Table, rules: FeedRules) -> pa.Table:
    """Read each row's ids and time alone."""

    def optional(name: str) -> Any:
        return rows[name] if name in rows.column_names else pa.nulls(len(rows), pa.string())

    trip, vehicle = values.read_ids(optional("trip")), values.read_ids(optional("vehicle"))
    dates = rows["date"] if "date" in rows.column_names else None
    times = read_instants(rows["time"], rules.time_format, rules.timezone, dates)
    if dates is None and rules.source:
        _apply_file_dates(times, rows, rules.source, rules.timezone)
    is_malformed = to_numpy(optional("malformed").is_valid())
    needed_id = trip if rules.trips_are_named else vehicle
    reason = _first_reason(
        (is_malformed, Reason.MALFORMED_ROW),
        (times.time_us == NO_TIME, Reason.UNREADABLE_TIME),
        (to_numpy(needed_id.texts.is_null()), Reason.MISSING_ID),
        (trip.is_garbled | vehicle.is_garbled, Reason.UNREADABLE_ID),
        (times.repeat_us > 0, Reason.AMBIGUOUS_TIME),  # Last, since it may yet be kept.
    )
    if dates is not None:
        as_written = (values.as_text(part).fill_null("?") for part in (dates, rows["time"]))
        rows = with_columns(rows, time=pc.binary_join_element_wise(*as_written, " "))
    read_here = {"trip", "vehicle", "date"}.intersection(rows.column_names)
    carried = with_columns(rows, malformed=optional("malformed")).drop_columns(list(read_here))
    return with_columns(
        carried.rename_columns([RAW_NAMES.get(name, name) for name in carried.column_names]),
        trip_id=trip.texts,
        vehicle_id=vehicle.texts,
        # The cells of a malformed line may be in the wrong columns, or cut short.
        time_us=np.where(is_malformed, NO_TIME, times.time_us),
        repeat_us=times.repeat_us,
        is_local=times.is_local,
        reason=reason,
    )


def _apply_file_dates(times: Instants, rows: pa.Table, feed: FeedConfig, timezone: str) -> None:
    """Complete the times of day among the unparsed `times` with their file's date, in place."""
    unparsed = np.flatnonzero(times.time_us == NO_TIME)
    if not len(unparsed):
        return
    undated = unparsed[is_time_of_day(rows["time"].take(unparsed), feed.time_format)]
    if not len(undated):
        return
    subset = rows.select(["time", "source_file", "filed_day"]).take(undated)
    dates = get_file_dates(feed, subset)
    dated_times = read_instants(subset["time"], feed.time_format, timezone, dates)
    for target, replacement in zip(times, dated_times, strict=True):
        target[undated] = replacement


def _split_point_column(fixes: pa.Table, point_order: str) -> pa.Table:
    """Replace `point` by `raw_lon` and `raw_lat`. A cell with no pair is kept in `raw_lon`."""
    axes = dict(zip(point_order.split("_"), split_points(fixes["point"]), strict=True))
    raw_lon = pc.coalesce(axes["lon"], values.as_text(fixes["point"]))
    return with_columns(fixes.drop_columns("point"), raw_lon=raw_lon, raw_lat=axes["lat"])


def _first_reason(*faults: tuple[Bools, Reason]) -> Ints:
    reason = np.zeros(len(faults[0][0]), np.int8)
    for has_fault, name in reversed(faults):
        reason[has_fault] = name
    return reason


def near_repeated_hours(timed: pa.Table, timezone: str) -> pa.Table:
    """Select, from what `parse_times` gave, the rows whose order can tell the passes apart."""
    time_us = to_numpy(timed["time_us"])
    is_near = to_numpy(timed["is_local"]) & (time_us != NO_TIME)
    is_near[is_near] = is_near_repeated_hour(time_us[is_near], timezone)
    near = timed.filter(is_near)
    row_hash = time_us[is_near]
    for name in ("raw_lon", "raw_lat", "point", "polyline"):
        if name in near.column_names:
            mix_in(row_hash, text_hashes(near[name].cast(pa.string())))
    return with_columns(near, row_hash=row_hash).select(NEAR_ROWS.names).cast(NEAR_ROWS)


def order_of_passes(near: pa.Table) -> pa.Table | None:
    """Give the `pass` of each row of a repeated hour that its place in the feed decides."""
    if not pc.any(pc.greater(near["repeat_us"], 0)).as_py():
        return None
    passes = row_order.passes_by_order(near)
    return with_columns(near.select(ROW_KEY), **{"pass": passes}).filter(
        passes != row_order.UNKNOWN
    )


def _settled(timed: pa.Table, passes: pa.Table | None) -> pa.Table:
    if passes is None:
        return timed
    reason, time_us = to_numpy(timed["reason"]), to_numpy(timed["time_us"])
    doubtful = np.flatnonzero(reason == Reason.AMBIGUOUS_TIME)
    keys = timed.select(ROW_KEY).take(doubtful).cast(passes.select(ROW_KEY).schema)
    found = with_columns(keys, row=doubtful).join(passes, ROW_KEY, join_type="inner")
    row = to_numpy(found["row"])
    reason[row] = Reason.KEPT
    time_us[row] += to_numpy(found["pass"]) * to_numpy(timed["repeat_us"])[row]
    return with_columns(timed, reason=reason, time_us=time_us)


def _from_polylines(timed: pa.Table, rules: FeedRules) -> pa.Table:
    """Give a row for each pair of coordinates, or one for a polyline that has none to give."""
    as_written = whole(timed["polyline"]).cast(pa.large_string())
    text = pc.replace_substring(as_written, " ", "").fill_null("")
    is_list = pc.and_(pc.starts_with(text, "[["), pc.ends_with(text, "]]"))
    is_list = pc.and_(is_list, whole(timed["unread"]).is_null())
    inside = pc.utf8_slice_codeunits(pc.if_else(is_list, text, "[[]]"), 2, -2)
    pairs = pc.split_pattern(inside, "],[")
    offsets = ragged.offsets_of(pairs.value_lengths().to_numpy())
    row = ragged.row_of_each(offsets)

    reason = to_numpy(timed["reason"])
    is_empty = to_numpy(pc.is_in(text, pa.array(["", "[]"], text.type)))
    reason[is_empty & np.isin(reason, [Reason.KEPT, Reason.AMBIGUOUS_TIME])] = Reason.EMPTY_POLYLINE
    unread = pc.coalesce(timed["unread"], pc.if_else(is_list, None, as_written))
    fixes = with_columns(timed.drop_columns("polyline"), reason=reason, unread=unread).take(row)

    start_us = to_numpy(fixes["time_us"])
    time_us = start_us + (np.arange(len(row)) - offsets[row]) * rules.polyline_step_us
    is_timed = (start_us != NO_TIME) & (time_us < LATEST_US)
    reason = np.where(is_timed | (start_us == NO_TIME), reason[row], Reason.UNREADABLE_TIME)
    # The comma that is added gives every pair a second part.
    comma, nothing = (pa.scalar(mark, text.type) for mark in (",", ""))
    parts = pc.split_pattern(pc.binary_join_element_wise(pairs.flatten(), nothing, comma), ",")
    axes = {}
    for number, axis in enumerate(rules.polyline_order.split("_")):
        part = pc.list_element(parts, number)
        axes[f"raw_{axis}"] = pc.if_else(pc.equal(part, nothing), None, part)
    time_us = np.where(is_timed, time_us, NO_TIME)
    return with_columns(fixes, time_us=time_us, reason=reason.astype(np.int8), **axes)
