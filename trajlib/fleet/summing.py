"""The tables that take more than one batch to make, and the notes that are gathered for them.

notes_of(rows) ─ TALLY ──── date_paces ─┐
               ├ UNTIMED ─────────── timed ─ PASSAGES ─┐
               └ SIGHTINGS ────────────────────────────┼ summed_tables
TRACK ─────────────────────────────────────────────────┘
"""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trajlib.analytics.edge_speeds import table as speeds
from trajlib.analytics.edge_speeds.paces import EdgePaces, estimate_paces
from trajlib.analytics.edge_speeds.road_priors import get_road_priors
from trajlib.analytics.edge_speeds.traversals import time_traversals
from trajlib.core import tables
from trajlib.core.columns import with_columns
from trajlib.fleet.map_issues.places import issue_columns
from trajlib.fleet.pipeline import TripRows, table_of
from trajlib.fleet.timeline import tables as timeline
from trajlib.fleet.timeline.tables import TimelineRules
from trajlib.roads.network import Network

TALLY, UNTIMED, PASSAGES, SIGHTINGS, TRACK = "tally", "untimed", "passages", "sightings", "track"
# What each table is made from in the end.
SUMMED = {"edge_speeds": PASSAGES, "map_issues": SIGHTINGS, "stays": TRACK, "vehicle_days": TRACK}

type Paces = Mapping[datetime.date | None, EdgePaces]


class Note(NamedTuple):
    """Part of what a table needs. Those of one kind, date and bucket are summed together."""

    kind: str
    date: datetime.date | None  # A track has none.
    bucket: int
    content: Any


class Summing(NamedTuple):
    """What turns notes into rows."""

    timeline: TimelineRules
    constants: Mapping[str, str | None]


def speed_notes(rows: TripRows) -> Iterator[Note]:
    """Note a batch's traversals."""
    for date, own in rows.by_date() if len(rows.answer.roads.edge_id) else ():
        untimed, tally = own.untimed()
        yield Note(TALLY, date, 0, tally)
        yield Note(UNTIMED, date, 0, untimed)


def issue_notes(rows: TripRows, buckets: int) -> Iterator[Note]:
    """Note a batch's sightings. A date's all go to one bucket, and the dates to different ones."""
    for date, own in rows.by_date():
        if len(sightings := own.sightings()):
            yield Note(SIGHTINGS, date, date.toordinal() % buckets, sightings)


def track_notes(track: pa.Table, buckets: int) -> Iterator[Note]:
    """Deal a track out by vehicle."""
    parts = timeline.by_bucket(track, buckets) if buckets > 1 else [track]
    return (Note(TRACK, None, bucket, part) for bucket, part in enumerate(parts) if len(part))


def date_paces(notes: Iterable[Note], network: Network | None) -> Paces:
    """Give each date's street paces, from all of its tallies."""
    by_date = _grouped(note for note in notes if note.kind == TALLY)
    if network is None or not by_date:
        return {}
    priors = get_road_priors(network)
    return {date: estimate_paces(own, priors) for (_, date), own in by_date.items()}


def timed(
    notes: Iterable[Note], paces: Paces, network: Network | None, buckets: int
) -> Iterator[Note]:
    """Turn UNTIMED notes into PASSAGES, and hand the others on."""
    for note in notes:
        if note.kind == UNTIMED and network is not None:
            passages = time_traversals(note.content, paces[note.date], network)
            for bucket, part in enumerate(speeds.split_into_buckets(passages, buckets)):
                yield Note(PASSAGES, note.date, bucket, part)
        elif note.kind != TALLY:
            yield note


def summed_tables(
    notes: Iterable[Note], summing: Summing, network: Network | None
) -> Iterator[tuple[str, pa.Table]]:
    """Give tables' names with rows of them, from whole buckets of notes."""
    for (kind, date), parts in _grouped(notes).items():
        if kind == TRACK:
            made = timeline.timeline_columns(pa.concat_tables(parts), summing.timeline, network)
        elif kind == PASSAGES:
            as_bytes = np.concatenate([part.view(np.uint8) for part in parts])
            traversals = as_bytes.view(speeds.TIMED_TRAVERSAL)
            timezone = summing.timeline.timezone
            made = {"edge_speeds": speeds.aggregate_by_edge_and_hour(traversals, timezone)}
        else:
            assert network is not None
            made = {"map_issues": issue_columns(network, np.concatenate(parts))}
        for table, columns in made.items():
            rows = table_of(tables.WAREHOUSE[table].schema, columns, summing.constants)
            if date is not None:
                rows = with_columns(rows, date=pa.repeat(pa.scalar(date, pa.date32()), len(rows)))
            yield table, rows


def _grouped(notes: Iterable[Note]) -> dict[tuple[str, datetime.date | None], list[Any]]:
    contents = defaultdict(list)
    for note in notes:
        contents[note.kind, note.date].append(note.content)
    return dict(sorted(contents.items()))
