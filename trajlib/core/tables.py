"""The columns of every table, declared once. The job and the Python API both follow them."""

from typing import NamedTuple

import pyarrow as pa

TIME = pa.timestamp("us", "UTC")
TEXT, INT, LONG, DOUBLE, FLAG = pa.string(), pa.int32(), pa.int64(), pa.float64(), pa.bool_()


def _schema(*columns: tuple[str, pa.DataType, str]) -> pa.Schema:
    return pa.schema(pa.field(name, kind, metadata={"comment": why}) for name, kind, why in columns)


_CITY = ("city", TEXT, "The config's city.")
_DATE = ("date", pa.date32(), "The local date of the trip's first fix.")
_TRIP = (
    ("trip_id", TEXT, "The feed's own, or else the vehicle and the start in epoch milliseconds."),
    ("vehicle_id", TEXT, "The feed's own."),
)
_NETWORK = ("network_id", TEXT, "The version of the map in `edges`.")
_RUN = ("run_id", TEXT, "The run that wrote the row.")

POINTS = _schema(
    *_TRIP,
    ("time", TIME, "A fix's time, or one on the trip's step_s grid."),
    ("lon", DOUBLE, "Recovered longitude, on the edge if there is one."),
    ("lat", DOUBLE, "Recovered latitude."),
    ("observed", FLAG, "True for a fix, false for an inferred point."),
    ("edge_id", LONG, "Null off the map."),
    ("edge_fraction", DOUBLE, "Share of the edge's length that lies behind the point."),
    ("speed_mps", DOUBLE, "Route length over time between neighbouring points; null over 100."),
    ("gap_s", DOUBLE, "Time between the fixes on either side; 0 for a fix."),
    ("radius90_m", DOUBLE, "The true position should be this near nine times in ten."),
    ("raw_lon", DOUBLE, "The fix's own longitude, in WGS84."),
    ("raw_lat", DOUBLE, "The fix's own latitude, in WGS84."),
    ("heading_deg", DOUBLE, "The route's direction, clockwise from north; null if it has none."),
    *(_NETWORK, _CITY, _DATE),
)
TRAVERSALS = _schema(
    *_TRIP,
    ("seq", INT, "Order within the trip, from 0."),
    ("piece", INT, "Counts from 0, and rises at each break in the route."),
    ("edge_id", LONG, "The edge driven."),
    ("enter_time", TIME, "Interpolated between the points on either side."),
    ("exit_time", TIME, "Interpolated in the same way."),
    ("length_m", DOUBLE, "Metres driven on the edge."),
    ("partial", FLAG, "True if only part of the edge was driven."),
    ("gap_s", DOUBLE, "The longest time between fixes that the traversal overlaps."),
    *(_NETWORK, _CITY, _DATE),
)
TRIPS = _schema(
    *_TRIP,
    ("start_time", TIME, "Time of the first fix, or of the handover from the trip before."),
    ("end_time", TIME, "Time of the last fix, or of the handover to the next trip."),
    ("fixes", LONG, "Observed rows in `points`."),
    ("points", LONG, "All rows in `points`."),
    ("length_m", DOUBLE, "Length of the recovered route."),
    ("on_road_share", DOUBLE, "Share of that length that is on edges."),
    ("matched_share", DOUBLE, "Share of the fixes that are matched to an edge within 100 m."),
    ("length_vs_raw", DOUBLE, "That length over the length of straight lines through the fixes."),
    ("mean_snap_m", DOUBLE, "Mean distance from the matched fixes to their recovered positions."),
    ("status", TEXT, "on_road, partial, off_road, or model_failed (straight lines were used)."),
    ("occupied", FLAG, "True if any fix says so; null if none says."),
    ("start_zone", TEXT, "The user's zone that holds its start."),
    ("end_zone", TEXT, "The user's zone that holds its end."),
    ("model", TEXT, "The model that was run."),
    ("geometry", pa.binary(), "The route as a WKB line, to within a metre."),
    ("start_lon", DOUBLE, "Where the route starts."),
    ("start_lat", DOUBLE, "Where the route starts."),
    ("end_lon", DOUBLE, "Where it ends."),
    ("end_lat", DOUBLE, "Where it ends."),
    ("start_reason", TEXT, "named, silence, stay, pick_up, drop_off, jump or overrun."),
    ("end_reason", TEXT, "The same, for its end."),
    ("source_trip_id", TEXT, "The feed's own id, which the parts of a broken trip share."),
    *(_RUN, _NETWORK, _CITY, _DATE),
)
EDGE_SPEEDS = _schema(
    ("edge_id", LONG, "The edge driven."),
    ("hour", INT, "The hour on the city's clock, from 0 to 23."),
    ("hour_start", TIME, "When that hour began. A trip over midnight reaches the next day's."),
    ("traversals", LONG, "Rows of `traversals` that entered the edge in that hour."),
    ("timed_traversals", LONG, "Those of the whole edge or 50 m of it, at a reachable speed."),
    ("speed_p15_mps", DOUBLE, "The 15th percentile of the timed traversals' speeds."),
    ("speed_p50_mps", DOUBLE, "The median of those speeds."),
    ("speed_p85_mps", DOUBLE, "The 85th percentile of those speeds."),
    ("length_m", DOUBLE, "Metres driven in the timed traversals."),
    ("duration_s", DOUBLE, "Seconds in them. Over many rows, sum this and length_m for a mean."),
    ("inferred_share", DOUBLE, "Share of the timed traversals with no fix on the edge."),
    *(_NETWORK, _CITY, _DATE),
)
STAYS = _schema(
    ("vehicle_id", TEXT, "The feed's own."),
    ("trip_id", TEXT, "The trip that it lies within, if any."),
    ("start_time", TIME, "When the vehicle arrived."),
    ("end_time", TIME, "When it left."),
    ("duration_s", DOUBLE, "The time between those."),
    ("silent_s", DOUBLE, "The part of that in gaps that are long enough to end a trip."),
    ("lon", DOUBLE, "The mean of its fixes over time."),
    ("lat", DOUBLE, "The mean of its fixes over time."),
    ("edge_id", LONG, "An edge of the nearest street, if that is within 30 m."),
    ("zone", TEXT, "The user's zone that holds it."),
    ("occupied", FLAG, "As for most of its time; null if no fix says."),
    ("off_duty", FLAG, "True if it lasts cleaning.off_duty_s, and so is not waiting."),
    *(_NETWORK, _CITY),
    ("date", pa.date32(), "The date of the trip that it lies within, or else of its start."),
)
VEHICLE_DAYS = _schema(
    ("vehicle_id", TEXT, "The feed's own."),
    ("driving_s", DOUBLE, "Time outside stays in which it reported, or evidently drove."),
    ("waiting_s", DOUBLE, "Time in `stays` that are not off duty, of whichever date."),
    ("off_s", DOUBLE, "The rest of the local day."),
    ("silent_s", DOUBLE, "The part of waiting_s in which the receiver was silent."),
    ("occupied_s", DOUBLE, "Driving or waiting with a fare; null if no fix says."),
    ("empty_s", DOUBLE, "Driving or waiting with none; null if no fix says."),
    ("trips", LONG, "Its rows in the date's `trips`."),
    ("fares", LONG, "Those of them that are occupied; null if none says."),
    ("length_m", DOUBLE, "What its trips, of whichever date, drove within the day."),
    ("occupied_m", DOUBLE, "That of the occupied ones; null if none says."),
    ("empty_m", DOUBLE, "That of the empty ones; null if none says."),
    ("between_trips_m", DOUBLE, "Straight lines across the driving time that no trip covers."),
    _CITY,
    ("date", pa.date32(), "The local date."),
)
MAP_ISSUES = _schema(
    ("kind", TEXT, "missing_road, wrong_way or banned_turn."),
    ("edge_id", LONG, "The wrong-way edge most driven, or the one that a banned turn leaves."),
    ("osm_way_id", LONG, "That edge's way in OpenStreetMap."),
    ("name", TEXT, "That edge's street."),
    ("trips", LONG, "The trips that were seen to do it. In a sparse feed, more did."),
    ("vehicles", LONG, "Their vehicles; null if the feed names none."),
    ("lon", DOUBLE, "Halfway along the geometry."),
    ("lat", DOUBLE, "Halfway along the geometry."),
    ("length_m", DOUBLE, "The geometry's."),
    ("geometry", pa.binary(), "A WKB line: the missing road's middle, or the way that was driven."),
    *(_NETWORK, _CITY, _DATE),
)
REJECTS = _schema(
    ("reason", TEXT, "Why the row or fix was not used."),
    ("source_file", TEXT, "Where it came from."),
    ("trip_id", TEXT, "The feed's own."),
    ("vehicle_id", TEXT, "The feed's own."),
    ("time", TIME, "Null if it could not be read."),
    ("raw_time", TEXT, "As it came. For a polyline, the trip's start."),
    ("raw_lon", TEXT, "As it came."),
    ("raw_lat", TEXT, "As it came."),
    (
        "raw_rest",
        TEXT,
        "A line or polyline that could not be read, or else the kept values as JSON.",
    ),
    ("filed_date", pa.date32(), "The {date} in its path; else, if undated, the date run first."),
    *(_RUN, _CITY),
    ("date", pa.date32(), "The date of the trip that it fell in, or its own; null without a time."),
)
EDGES = _schema(
    _NETWORK,
    ("edge_id", LONG, "Stays the same across map updates as long as the road does."),
    ("u", LONG, "The node that the edge leaves."),
    ("v", LONG, "The node that it reaches."),
    ("osm_way_id", LONG, "OpenStreetMap's way."),
    ("source_edge_id", LONG, "The edge file's own id, for both directions of a line."),
    ("name", TEXT, "The street's name."),
    ("highway", TEXT, "OpenStreetMap's class of road."),
    ("length_m", DOUBLE, "On the ellipsoid."),
    ("speed_limit_mps", DOUBLE, "From the map."),
    ("restricted", FLAG, "Private or closed to cars, by the map."),
    ("geometry", pa.binary(), "A WKB line in the direction of travel."),
    ("wrong_way", FLAG, "True for the edge that runs against a one-way street."),
)
RUNS = _schema(
    ("run_id", TEXT, "One for each command."),
    _CITY,
    ("date", pa.date32(), "A run has a row for each of its dates."),
    ("status", TEXT, "succeeded, failed, or running (as a run that was killed stays)."),
    ("error", TEXT, "Why the date failed."),
    ("started_at", TIME, "When the run began."),
    ("finished_at", TIME, "When the run ended."),
    ("fixes_read", LONG, "Used plus rejected."),
    ("fixes_used", LONG, "Observed rows in `points`."),
    ("fixes_rejected", LONG, "Rows in `rejects`, the undated ones included."),
    ("fixes_undated", LONG, "Rejects without a usable time, counted under their filed_date."),
    ("trips", LONG, "Rows in `trips`."),
    ("points", LONG, "Rows in `points`."),
    ("matched_share", DOUBLE, "Share of the used fixes that are on edges."),
    ("median_snap_m", DOUBLE, "Median of the trips' mean_snap_m."),
    ("model", TEXT, "The model's name."),
    ("model_version", TEXT, "name@version, where a model that needs no training has trajlib's."),
    _NETWORK,
    ("device", TEXT, "What the model ran on."),
    ("setup_s", DOUBLE, "Seconds to start Spark and load the roads, for the whole run."),
    ("clean_s", DOUBLE, "Seconds to read and clean the feed."),
    ("recover_s", DOUBLE, "Seconds in the model."),
    ("write_s", DOUBLE, "Seconds to write the tables."),
    ("off_map_model_version", TEXT, "name@version of the model for stretches off the map, if any."),
    ("write_started_at", TIME, "When the run began to replace the date; null if it never did."),
    ("provisional", FLAG, "True if the next morning's fixes had not arrived."),
    ("warning", TEXT, "What the checks found odd but let pass."),
    ("raw_length_m", DOUBLE, "Length of straight lines through the trips' fixes."),
    ("input_files", TEXT, "A hash of the settings, and the names, sizes and times of the files."),
    ("input_fingerprint", TEXT, "As JSON, a count and a hash of the feed's rows in each hour."),
    ("vehicles", LONG, "Rows in `vehicle_days`; null if the feed names none."),
    ("median_interval_s", DOUBLE, "The median time between a trip's fixes."),
    ("mean_snap_m", DOUBLE, "Mean of the trips' mean_snap_m."),
    ("holdout_fixes", LONG, "Fixes that were hidden from a copy of some trips, and recovered."),
    ("holdout_error_m", DOUBLE, "Their mean distance from where the model put them."),
    ("holdout_vs_linear", DOUBLE, "That over the same for straight lines."),
    (
        "holdout_vs_hmm",
        DOUBLE,
        "That over the same for hmm, if the model is trained and has a map.",
    ),
    ("holdout_within_radius90", DOUBLE, "The share of them within radius90_m."),
)


class Table(NamedTuple):
    """A table of the warehouse."""

    schema: pa.Schema
    comment: str
    is_partitioned: bool = True  # By city and date.


WAREHOUSE = {
    "points": Table(POINTS, "A row for each kept fix, and each time on its trip's step_s grid."),
    "trips": Table(TRIPS, "A row for each trip."),
    "traversals": Table(TRAVERSALS, "A row for each edge driven, in order."),
    "edge_speeds": Table(EDGE_SPEEDS, "A row for each edge and local hour in which it was driven."),
    "stays": Table(STAYS, "A row for each wait of a vehicle."),
    "vehicle_days": Table(VEHICLE_DAYS, "A row for each vehicle and date on which it was heard."),
    "map_issues": Table(MAP_ISSUES, "A row for each place where the fleet contradicts the map."),
    "rejects": Table(REJECTS, "A row for each input row or fix not used."),
    "edges": Table(EDGES, "A row for each directed edge of each network that was used.", False),
    "runs": Table(RUNS, "A row for each date of each run.", False),
}
OF_PLACES = ("points", "stays")  # Their geometry is made from `lon` and `lat`.


def columns_between(schema: pa.Schema, first: str, last: str) -> list[str]:
    """Name a run of a table's columns, both ends included."""
    return list(schema.names[schema.names.index(first) : schema.names.index(last) + 1])
