"""A config in the making, written as YAML with the reason beside each guess."""

import copy
import datetime
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from trajlib.config.city import Config
from trajlib.config.feed import Columns, FeedConfig
from trajlib.config.section import Section
from trajlib.core.storage import is_url

ORDER: dict[str, type[Section]] = {"": Config, "feed.": FeedConfig, "feed.columns.": Columns}
MAP_SOURCES = {"roads.path", "roads.place", "roads.bbox"}


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and key != "spark":
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", copy.deepcopy(value)


def _yaml(value: Any) -> str:
    """Write a value on one line, in which a user's text stays text."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    options: dict[str, Any] = {"allow_unicode": True, "width": math.inf, "default_style": style}
    return str(yaml.safe_dump([value], default_flow_style=True, **options)).strip()[1:-1]


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


class Draft:
    """Settings by their dotted keys. What was given, or put or asked first, stands."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.values = dict(_flat(given))
        self.reasons: dict[str, str] = {}
        self.questions: dict[str, tuple[Sequence[Any], str]] = {}
        self.doubts: dict[str, str] = {}
        self.paths = {key for key in self.values if key.endswith(("path", "warehouse", "store"))}
        self.area: list[float] | None = None  # West, south, east and north.
        self.date: datetime.date | None = None  # The sample's busiest.
        self.spare: list[str] = []  # Columns with no role.

    def get(self, key: str) -> Any:
        """Give a setting, or None while it is open."""
        return self.values.get(key)

    def put(self, key: str, value: Any, reason: str = "") -> None:
        """Guess a setting."""
        has_map = "roads" in self.values or not MAP_SOURCES.isdisjoint(self.values)
        is_second_map = key in MAP_SOURCES and has_map
        if not (key in self.values or key in self.questions or is_second_map):
            self.values[key] = value
            self.reasons[key] = reason

    def put_path(self, key: str, path: str, reason: str) -> None:
        """Guess a location on this machine."""
        self.put(key, path, reason)
        self.paths.add(key)

    def ask(self, key: str, choices: Sequence[Any], question: str) -> None:
        """Leave a setting to the user."""
        if key not in self.values:
            self.questions.setdefault(key, (choices, question))

    def doubt(self, key: str, doubt: str) -> None:
        """Keep a setting, given or guessed, and mark that the sample speaks against it."""
        self.doubts.setdefault(key, doubt.rstrip("."))

    @property
    def undecided(self) -> dict[str, str]:
        """What the user must decide, by setting."""
        return self.doubts | {key: question for key, (_, question) in self.questions.items()}

    def as_yaml(self, folder: Path | None) -> str:
        """Write it out. Paths within the config's folder, if that is known, become relative."""
        values = dict(self.values)
        for key in self.paths & values.keys():
            if values[key] and not is_url(str(values[key])):
                path = Path(os.path.abspath(Path(str(values[key])).expanduser()))  # noqa: PTH100
                is_inside = folder and path.is_relative_to(folder)
                values[key] = str(path.relative_to(folder) if folder and is_inside else path)
        lines = ["# Guessed by `trajlib init`. Check each line; docs/config.md has every setting."]
        lines += self._section(values, "")
        if self.area:
            lines.append(
                f"# The fixes lie within {json.dumps(self.area)} (west, south, east, north)."
            )
            if not any(key.startswith("roads") for key in values):
                lines += [
                    "# Without `roads`, they get straight lines. Name an extract, or download:",
                    "# roads: {path: city.osm.pbf}",
                    f"# roads: {{bbox: {json.dumps(self.area)}}}",
                ]
        return "\n".join(lines) + "\n"

    def _section(self, values: Mapping[str, Any], prefix: str) -> Iterator[str]:
        indent = "  " * prefix.count(".")
        keys = [key for key in (*values, *self.questions) if key.startswith(prefix)]
        names = dict.fromkeys(key.removeprefix(prefix).split(".")[0] for key in keys)
        known = list(ORDER[prefix].model_fields) if prefix in ORDER else []
        for name in sorted(names, key=lambda name: [*known, name].index(name)):
            key = prefix + name
            if key in self.undecided:
                yield indent + _comment(f"TO DECIDE: {self.undecided[key]}.")
            if key in self.questions:
                choices, _ = self.questions[key]
                yield from (indent + _comment(f"{name}: {_yaml(choice)}") for choice in choices)
            elif key in values:
                reason = f"  {_comment(self.reasons[key])}" if self.reasons.get(key) else ""
                yield f"{indent}{name}: {_yaml(values[key])}{reason}"
            elif key == "feed":
                yield from self._feed(values)
            else:
                yield f"{indent}{name}:"
                yield from self._section(values, f"{key}.")

    def _feed(self, values: Mapping[str, Any]) -> Iterator[str]:
        yield "feed:"
        yield from self._section(values, "feed.")
        if self.spare and "feed.keep" not in values:
            yield "  " + _comment(f"keep: {_yaml(self.spare)}  # to carry these into `trips`")
        if "model_store" not in values:
            yield "model_store: trained  # `trajlib train` learns from the feed's past"
