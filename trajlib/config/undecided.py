"""Finds the settings that `trajlib init` marked TO DECIDE and that are still unset."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MARKER = "TO DECIDE"
# The default of each of these would silently misplace or mistime every fix.
REQUIRED_DECISIONS = ("timezone", "datum", "crs", "time_format")
SETTING_LINE = re.compile(r"(?P<indent>\s*)(?P<comment>#\s*)?(?P<name>\w+):")


def find_undecided_keys(text: str, values: Mapping[str, Any]) -> list[str]:
    """Return the dotted keys that the YAML `text` marks as required and that `values` lacks."""
    return [
        ".".join(key)
        for key in _find_marked_keys(text)
        if key[-1] in REQUIRED_DECISIONS and _get_value(values, key) is None
    ]


def _find_marked_keys(text: str) -> Iterator[list[str]]:
    """Yield the key of the commented-out choice that follows each marker."""
    parents: dict[int, str] = {}  # By indentation.
    is_marked = False
    for line in text.removeprefix("\ufeff").splitlines():
        if line.lstrip("# \t").startswith(MARKER):
            is_marked = True
        elif setting := SETTING_LINE.match(line):
            indent = len(setting["indent"])
            ancestors = {depth: name for depth, name in parents.items() if depth < indent}
            if not setting["comment"]:
                parents = ancestors | {indent: setting["name"]}
            elif is_marked:
                yield [*ancestors.values(), setting["name"]]
            is_marked = False


def _get_value(values: Any, key: list[str]) -> Any:
    for name in key:
        values = values.get(name) if isinstance(values, Mapping) else None
    return values
