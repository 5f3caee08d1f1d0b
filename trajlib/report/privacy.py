"""What a report leaves out so that it can be passed around."""

import re
from typing import NamedTuple

from trajlib.fleet.map_issues.issue import LEAST_VEHICLES

# A rejected row, as a check quotes it.
EXAMPLE_ROW = re.compile(r"""(rejected as \w+), such as (['"])(?:\\.|(?!\2).)*\2""")
# A file with no header has its first row, with its coordinates, listed as its columns.
ROW_AS_HEADER = re.compile(r"; it has .*\d\.\d.*?(?=\. [A-Z])")


class Privacy(NamedTuple):
    """The limits on what is shown. The defaults are those of a report for passing around."""

    is_redacted: bool = True
    hidden_end_m: float = 200.0
    least_passes: int = 3  # Of a street. A cul-de-sac that was driven once is someone's address.
    least_vehicles: int = LEAST_VEHICLES  # At a place, since one that waits alone may be at home.
    least_trips: int = 10  # The same, in a feed that names no vehicles.
    most_share_of_one: float = 2 / 3  # Of a place's waiting, or passers-by would unveil a home.

    @property
    def is_crowd_sql(self) -> str:
        """A test, for HAVING, of whether enough vehicles or trips share a group of rows."""
        return (
            f"(count(DISTINCT vehicle_id) >= {self.least_vehicles} OR "
            f"count(DISTINCT trip_id) FILTER (vehicle_id IS NULL) >= {self.least_trips})"
        )

    def message(self, text: str, feed_path: str) -> str:
        """Take out of a run's message any row that it quotes, and any of the feed's files.

        Some feeds have a file or folder for each vehicle.
        """
        if not self.is_redacted:
            return text
        fixed_part, *patterns = re.split(r"[{*?\[]", feed_path, maxsplit=1)
        folder = fixed_part.rpartition("/")[0] if patterns else fixed_part.rstrip("/")
        text = (
            re.sub(rf"(?<={re.escape(folder)}/)\S*[^\s.,:]", "[hidden]", text) if folder else text
        )
        text = ROW_AS_HEADER.sub("; its first line is a row of data", text)
        return EXAMPLE_ROW.sub(r"\1", text)


UNREDACTED = Privacy(False, 0.0, 1, 1, 1, 1.0)
