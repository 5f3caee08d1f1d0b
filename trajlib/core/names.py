"""Matches the names of columns as people retype them."""

import re
import unicodedata


def plain(name: str) -> str:
    """Reduce a column's name to what stays the same when people retype it."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")
