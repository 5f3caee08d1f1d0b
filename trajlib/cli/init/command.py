"""`trajlib init`: checks a proposed config, writes it, and says what is left to do."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from trajlib.cli.init.proposal import propose
from trajlib.config.city import Config
from trajlib.config.file import apply_override
from trajlib.config.section import validated
from trajlib.core.errors import ConfigError, TrajlibError
from trajlib.core.storage import is_url

# Lets the settings that were given be checked before any guess leans on them.
LEAST = {"city": "any", "timezone": "UTC", "warehouse": "any"}
LEAST_FEED = {"path": "any", "columns": {"vehicle": "a", "time": "b", "lon": "c", "lat": "d"}}
LEANED_ON = (
    *("format", "separator", "encoding", "time_format", "timezone"),
    *("crs", "datum", "polyline_order", "point_order"),
)
# A draft that leaves only these open is a config already, and can be checked as one.
HAVE_DEFAULTS = {
    *("feed.timezone", "feed.datum", "feed.time_format"),
    *("feed.columns.occupied", "feed.occupied_values"),
}


def write_config(sample: Path, overrides: Sequence[str], output: Path | None) -> None:
    """Write the config to a new file, or print it. All else goes to the standard error."""
    if output and output.exists():
        raise ConfigError(f"{output} exists. Remove it, or choose another --output.")
    draft = propose(sample.absolute(), _given(overrides))
    text = draft.as_yaml(output.absolute().parent if output else None)
    if draft.questions.keys() <= HAVE_DEFAULTS:
        validated(Config, yaml.safe_load(text))
    print(text, end="", flush=True)
    if output:
        try:
            output.write_text(text, encoding="utf-8")
        except OSError as error:
            raise TrajlibError(f"Cannot write the config: {error}") from None
    for key, question in draft.undecided.items():
        print(f"To decide, in `{key}`: {question}.", file=sys.stderr)
    config = shlex.quote(str(output)) if output else "CONFIG"
    date = f" --date {draft.date}" if draft.date else ""
    when = "Once that is decided" if draft.undecided else "Next"
    print(f"\n{when}: trajlib recover --config {config}{date}", file=sys.stderr)


def _given(overrides: Sequence[str]) -> dict[str, Any]:
    """Read the settings that the user fixed, and check those that guesses lean on."""
    given: dict[str, Any] = {}
    for override in overrides:
        apply_override(override, given)
    feed = given.setdefault("feed", {})
    if not isinstance(feed, dict) or not isinstance(feed.setdefault("columns", {}), dict):
        raise ConfigError("Set the feed's keys one by one, as in --set feed.columns.time=NAME.")
    roads = given.get("roads")
    path = str(roads.get("path", ".")) if isinstance(roads, dict) else "."
    if not is_url(path) and not Path(path).expanduser().exists():
        raise ConfigError(f"There is no map at {path}.")
    leaned_on = {key: feed[key] for key in LEANED_ON if key in feed}
    zone = {"timezone": given["timezone"]} if "timezone" in given else {}
    validated(Config, LEAST | zone | {"feed": LEAST_FEED | leaned_on})
    return given
