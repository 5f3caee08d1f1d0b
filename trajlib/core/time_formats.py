"""What a feed's `time_format` may be, and the regular expressions that its patterns stand for."""

import functools
import re

from trajlib.core.errors import ConfigError

US_PER_UNIT = {"epoch_s": 1e6, "epoch_ms": 1e3, "epoch_us": 1.0, "epoch_ns": 1e-3}
_ZONE = r"(?P<zone>[-+A-Za-z].*?)"
_FRACTION = r"(?:[.,](?P<fraction>\d+))?"
# A year that comes first is followed by the month, whatever stands between.
YEAR_FIRST = (
    r"^(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)[ T]+"
    r"(?P<hour>\d\d?):(?P<minute>\d\d?)"
    rf"(?::(?P<second>\d\d?){_FRACTION})?(?: ?(?P<half>[AaPp][Mm])\b)? ?{_ZONE}?$",
    r"^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)T(?P<hour>\d\d)(?P<minute>\d\d)"
    rf"(?:(?P<second>\d\d){_FRACTION})? ?{_ZONE}?$",
)
# With `auto`, a time of day. Whatever follows its minutes is left to YEAR_FIRST.
TIME_OF_DAY = r"^\d\d?:\d\d"
ISO_DATE_PATTERN = "yyyy-MM-dd"
_NUMBERS = {"M": "month", "L": "month", "d": "day", "m": "minute", "s": "second"}
_NUMBERS |= {"H": "hour", "K": "hour", "h": "hour", "k": "hour_from_1"}
_OTHERS = {
    "a": r"(?P<half>[AaPp][Mm])",
    "D": r"(?P<day_of_year>\d{1,3})",
    "E": r"[A-Za-z]+",
    "G": r"(?:AD|Anno Domini)",
    "S": r"(?P<fraction>\d{1,9})",
    **dict.fromkeys("XxZzOV", _ZONE),
}
_TOKEN = re.compile(r"'(?P<quoted>[^']*)'|(?P<letter>[A-Za-z])(?P=letter)*|.")


@functools.cache
def regex_of(pattern: str) -> str:
    """Translate a pattern in Spark's letters, such as `dd/MM/yyyy HH:mm:ss`."""
    if "%" in pattern:
        raise _refusal(pattern, "it takes letters, and no %")
    parts = []
    for token in _TOKEN.finditer(pattern):
        neighbours = pattern[: token.start()][-1:] + pattern[token.end() :][:1]
        parts.append(_translated(pattern, token, is_packed=any(map(str.isalpha, neighbours))))
    regex = f"^{''.join(parts)}$"
    try:
        fields = re.compile(regex).groupindex
    except re.error:
        raise _refusal(pattern, "it has a field twice, or an open bracket") from None
    if not ({"year", "short_year"} & fields.keys() or is_time_of_day_format(pattern)):
        raise _refusal(pattern, "it has no year")
    return regex


def is_time_of_day_format(time_format: str) -> bool:
    """Return whether `time_format` is a pattern with hours and minutes but no date, as `HHmmss`."""
    letters = {token["letter"] for token in _TOKEN.finditer(time_format)}
    has_time = "m" in letters and not letters.isdisjoint("HKhk")
    return time_format not in US_PER_UNIT and has_time and letters.isdisjoint("yMLdD")


def _translated(pattern: str, token: re.Match[str], *, is_packed: bool) -> str:
    letter = token["letter"]
    width = len(token[0])
    if token["quoted"] == "Z" and token.end() == len(pattern):
        return "(?P<zone>Z)"
    if letter is None:
        literal = token[0] if token["quoted"] is None else token["quoted"] or "'"
        return {"[": "(?:", "]": ")?"}.get(token[0], re.escape(literal))
    if letter == "y":
        return r"(?P<short_year>\d\d)" if width == 2 else r"(?P<year>\d{4})"
    if letter in "ML" and width > 2:
        return r"(?P<month_name>[A-Za-z]{3,9})"
    if letter in _NUMBERS and width <= 2:
        # A field that stands apart may have one digit, as spreadsheets save it.
        digits = r"\d\d" if is_packed and width == 2 else r"\d\d?"
        return f"(?P<{_NUMBERS[letter]}>{digits})"
    if letter not in _OTHERS:
        raise _refusal(pattern, f"{token[0]} means nothing in one")
    return _OTHERS[letter]


def _refusal(pattern: str, cause: str) -> ConfigError:
    return ConfigError(
        f"time_format {pattern!r} is not a pattern such as 'dd/MM/yyyy HH:mm:ss': {cause}"
    )


def check_time_format(time_format: str) -> str:
    """Refuse what is neither `auto`, an epoch's unit, nor a pattern."""
    if time_format != "auto" and time_format not in US_PER_UNIT:
        regex_of(time_format)
    return time_format
