"""Proposes a config for a sample of a feed, and says what each guess rests on."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trajlib.cli.init import id_columns, locations, position_columns
from trajlib.cli.init.clock_zone import guess_clock_zone
from trajlib.cli.init.draft import Draft
from trajlib.cli.init.occupied_column import guess_occupied
from trajlib.cli.init.place_proposal import propose_place
from trajlib.cli.init.reading_columns import guess_readings
from trajlib.cli.init.roles import Roles
from trajlib.cli.init.sample import are_alike, read_sample
from trajlib.cli.init.time_columns import (
    Clock,
    choose_clock,
    find_clocks,
    find_time_of_day_columns,
    set_clocks_aside,
)
from trajlib.cli.init.tracks import Hops, Places, hops_of, share, track_numbers
from trajlib.core import tables
from trajlib.core.errors import ConfigError, DataError
from trajlib.core.file_names import ID_FIELD, is_compressed
from trajlib.core.names import plain

PORTO_COLUMNS = {"call_type", "origin_stand", "polyline", "missing_data"}
PORTO_STEP_S = 15
USUAL_STEP_S = 15
MOSTLY_ONE_DAY = 0.6  # A file may be cut at the midnight of another zone.
MOST_IMPOSSIBLE_FOR_ONE_CAR = 0.1
LEAST_TRIPS_TO_JUDGE = 10
SHORTEST_HIRE_S = 120


def propose(path: Path, given: Mapping[str, Any]) -> Draft:
    """Guess a config for a file or folder. `given` holds settings that are not to be guessed."""
    guesser = _Guesser(path, given)
    guesser.guess_ids()
    clock = guesser.guess_time()
    hops = guesser.check_tracks(clock)
    guesser.guess_time_format(clock, hops)
    guesser.guess_steps(hops)
    guesser.put_columns()
    guesser.put_locations(clock)
    return guesser.draft


class _Guesser:
    """A sample with its positions and clocks found, and the draft that grows from them."""

    def __init__(self, path: Path, given: Mapping[str, Any]) -> None:
        files = locations.files_at(path)
        self.path = path
        self.file = files[0]
        self.files = files
        self.draft = Draft(given)
        self.given = given.get("feed", {})
        self.sample = read_sample(files, self.given)
        self.rows = self.sample.rows.reset_index(drop=True)
        named = self.given.get("columns", {})
        self.roles = Roles(self.rows, named, has_names=self.sample.has_header)
        position_columns.guess_position_columns(self.roles)
        template = self.given.get("path")
        self.path_dates = [locations.find_path_date(file, template) for file in self.sample.files]
        file_dates = pd.Series([each and str(each.date) for each in self.path_dates], dtype="str")
        row_dates = file_dates[self.sample.rows.index].reset_index(drop=True)
        self.clocks = find_clocks(self.roles, self.draft.get("feed.time_format"), row_dates)
        self._check_has_date()
        self._check_complete()
        if extract := locations.extract_beside(self.file):
            self.draft.put_path("roads.path", str(extract), "the one extract beside the sample")
        self.places = self._guess_places()

    @property
    def ids(self) -> list[str]:
        columns = self.roles.columns
        return [columns[role] for role in ("vehicle", "trip") if role in columns]

    def hops(self, ids: Sequence[str], clock: Clock) -> Hops:
        track = track_numbers(self.rows, ids, self.sample.rows.index.to_numpy())
        return hops_of(track, clock.time_s, self.places)

    def best_hops(self, ids: Sequence[str]) -> Hops:
        """Line the fixes up by whichever clock suits these ids best."""
        by_clock = (self.hops(ids, clock) for clock in self.clocks)
        return min(by_clock, key=lambda hops: (not len(hops.end_row), hops.impossible_share))

    def _check_has_date(self) -> None:
        if self.path_dates[0] or any(c.formats or "date" in c.columns for c in self.clocks):
            return
        for name in find_time_of_day_columns(self.roles)[:1]:
            raise DataError(
                f"The column {name} of {self.file} has times of day, and no column or path has "
                "their date. Put it in the name of the file or its directory, as in "
                "gps_2024-07-20.csv, or say how the path writes it, as in "
                "--set 'feed.path=gps_{date:%d-%m-%Y}.csv'."
            )

    def _check_complete(self) -> None:
        found = self.roles.columns.keys()
        lacking = [] if self.clocks else ["time"]
        lacking += [axis for axis in ("lon", "lat") if not {axis, "point", "polyline"} & found]
        if lacking:
            raise DataError(
                f"Cannot tell which column of {self.file} is {' or '.join(lacking)}. It has "
                f"{', '.join(self.rows)}, and begins {self.rows.iloc[0].dropna().tolist()!s:.200}. "
                f"Name it: --set feed.columns.{lacking[0]}=NAME."
            )

    def _guess_places(self) -> Places:
        places = position_columns.row_places(self.roles)
        is_polyline = "polyline" in self.roles.columns
        points = position_columns.polyline_places(self.roles) if is_polyline else places
        if np.isnan(points.x).all():
            raise DataError(f"{self.file} has no position that can be read.")
        position_columns.refuse_trip_ends(self.roles, places)
        is_swapped = propose_place(self.roles, points, self.draft)
        return places._replace(x=places.y, y=places.x) if is_swapped else places

    def guess_ids(self) -> None:
        roles = self.roles
        draft = self.draft
        set_clocks_aside(self.clocks, roles)
        id_columns.guess_ids(roles, self.best_hops)
        if not (self.ids or draft.get("feed.file_name")):
            id_columns.guess_unnamed_ids(roles, self.best_hops)
        if self.ids:
            return
        if not (draft.get("feed.file_name") or self._is_one_vehicle_a_file()):
            choices = id_columns.possible_ids(roles) or ["…"]
            choices.sort(
                key=lambda name: name in self.rows and not self.best_hops([name]).are_drivable
            )
            question = "Name the column that tells vehicles apart"
            if doubted := [name for name in roles.named("vehicle") if name in choices]:
                question += f". By {doubted[0]}, cars would be impossibly fast"
            draft.ask("feed.columns.vehicle", choices, question)
            return
        why = "no column is an id, and the file holds one vehicle's track"
        draft.put("feed.file_name", locations.name_template(self.file), why)
        glob = re.sub(ID_FIELD, "*", draft.get("feed.file_name")).rpartition("/")[2]
        glob += self.file.suffix if is_compressed(self.file.name) else ""
        alike = sorted(self.file.parent.glob(glob))
        if self.path == self.file and alike[1:] and are_alike([self.file, *alike], self.given):
            self.path = self.file.parent / glob

    def _is_one_vehicle_a_file(self) -> bool:
        hops = self.best_hops([])
        return bool(len(hops.end_row)) and hops.impossible_share < MOST_IMPOSSIBLE_FOR_ONE_CAR

    def guess_time(self) -> Clock:
        ids = self.ids
        # An id that is long enough can pass for an epoch.
        clocks = [clock for clock in self.clocks if clock.name not in ids] or self.clocks
        clock, why = choose_clock(clocks, lambda clock: self.hops(ids, clock), self.draft)
        if clock.texts.empty:
            raise DataError(f"{self.file} has no time that can be read.")
        for role, name in clock.columns.items():
            if role not in self.roles.columns:
                self.roles.assign(role, name, why if role == "time" else "the day of those times")
        return clock

    def check_tracks(self, clock: Clock) -> Hops:
        """Give the hops under the guesses so far, and doubt those if they are not a car's."""
        columns = self.roles.columns
        hops = self.hops(self.ids, clock)
        if "feed.columns.vehicle" in self.draft.questions:
            return hops
        if not hops.are_drivable:
            self.draft.doubt(
                "feed.columns.time",
                f"By these ids and times, {hops.impossible_share:.0%} of the hops between fixes "
                "are impossibly fast. Check the columns",
            )
        if "trip" in columns and len(hops.end_row) >= LEAST_TRIPS_TO_JUDGE:
            is_only_hop = ~np.isin(hops.start_row, hops.end_row)
            is_only_hop &= ~np.isin(hops.end_row, hops.start_row)
            if share(is_only_hop & (hops.elapsed_s > SHORTEST_HIRE_S)) > 0.8:
                self.draft.doubt(
                    "feed.path",
                    "Each trip has only two rows, as in a table of pick-ups and drop-offs. Routes "
                    "would be guesses; look for the GPS fixes in between",
                )
        # Over a vehicle's whole day, since a hire may be just what the feed calls a trip.
        by_vehicle = self.hops(self.ids[:1], clock)
        guess_occupied(self.roles, by_vehicle, self.draft, self.given.get("occupied_values"))
        guess_readings(self.roles, hops, self.places, self.draft)
        return hops

    def guess_time_format(self, clock: Clock, hops: Hops) -> None:
        draft = self.draft
        example = clock.texts.iloc[0]
        reads = f"reads times such as {example:.40}"
        if not clock.formats:
            draft.ask("feed.time_format", ["…"], f"Write a Spark pattern that {reads}")
            return
        if clock.times.isna().all():
            raise ConfigError(f"feed.time_format: {clock.formats[0]!r} cannot read {example!r}.")
        if len(clock.formats) > 1:
            why = f"Each of these {reads}. Day and month are never guessed"
            draft.ask("feed.time_format", clock.formats, why)
        else:
            draft.put("feed.time_format", clock.formats[0], reads)
        if not clock.has_offset:
            guess_clock_zone(clock, self.clocks, hops, draft)

    def guess_steps(self, hops: Hops) -> None:
        draft = self.draft
        columns = self.roles.columns
        is_sure = True
        if "polyline" in columns:
            interval_s = self._polyline_step_s()
        else:
            steps_s = hops.elapsed_s[hops.elapsed_s > 0]
            interval_s = float(f"{np.median(steps_s):.3g}") if len(steps_s) else None
            # Unless the file is in order of time, rows that were not read may lie in between.
            is_in_order = abs(2 * share(hops.end_row > hops.start_row) - 1) > 0.8
            is_sure = self.sample.is_whole or is_in_order
        if not interval_s:
            draft.put("step_s", USUAL_STEP_S, "the sample does not show how often fixes come")
            return
        often = f"a fix comes about every {interval_s:g} s{'' if is_sure else ', or more often'}"
        step_s = USUAL_STEP_S if interval_s > USUAL_STEP_S else 5 if interval_s > 5 else 1
        draft.put("step_s", step_s, often)

    def _polyline_step_s(self) -> float | None:
        key = "feed.polyline_step_s"
        if set(map(plain, self.rows)) >= PORTO_COLUMNS:
            self.draft.put(key, PORTO_STEP_S, "as in the public Porto data")
        self.draft.ask(key, [15], "Give the seconds between a polyline's points")
        return self.draft.get(key)

    def put_columns(self) -> None:
        draft = self.draft
        columns = self.roles.columns
        if self.sample.separator:
            draft.put("feed.separator", self.sample.separator, "splits the rows most evenly")
        if self.sample.has_header:
            spare = (plain(name) for name in self.rows if name not in columns.values())
            draft.spare = [name for name in spare if name not in tables.TRIPS.names]
        elif not draft.get("feed.header"):
            # A column in question keeps the name by which the question offers it.
            settled = {
                n: r for r, n in columns.items() if f"feed.columns.{r}" not in draft.questions
            }
            header = [settled.get(name, name) for name in self.rows]
            draft.put("feed.header", header, "the file has none")
            columns = {role: role for role in settled.values()}
            for role in columns:
                draft.values.pop(f"feed.columns.{role}", None)  # Given as `column_3`, say.
        for role, name in columns.items():
            draft.put(f"feed.columns.{role}", name, self.roles.reasons[role])

    def put_locations(self, clock: Clock) -> None:
        draft = self.draft
        is_one_day = False
        if len(clock.formats) == 1:
            days = self._local_times(clock).dt.normalize()
            busiest = days.mode()[0]
            draft.date = busiest.date()
            is_one_day = (days == busiest).mean() > MOSTLY_ONE_DAY
        draft.put("city", "my_city", "names the city in the tables")
        path, why = locations.for_any_date(self.path, draft.date if is_one_day else None)
        if clock.has_path_date and (path_date := self.path_dates[0]):
            path = locations.build_dated_path(self.path, self.files, path_date)
            why = "the times have no date, so each file's date is taken from its path"
        draft.put_path("feed.path", path, why)
        draft.put("warehouse", "warehouse")

    def _local_times(self, clock: Clock) -> pd.Series:
        is_utc = clock.has_offset or self.draft.get("feed.timezone") == "UTC"
        zone = self.draft.get("timezone") if is_utc else None
        return clock.times.dt.tz_convert(zone or "UTC").dt.tz_localize(None)
