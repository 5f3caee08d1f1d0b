"""Where compiled kernels and road networks are kept between runs."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs


def cache_folder(kind: str) -> Path:
    """Name the folder for one kind of cached file. Anything in it can be deleted."""
    return Path(os.environ.get("TRAJLIB_CACHE") or platformdirs.user_cache_dir("trajlib"), kind)


def digest(parts: Iterable[bytes]) -> str:
    """Name some content in 16 hexadecimal digits."""
    sha = hashlib.sha256()
    for part in parts:
        sha.update(part)
    return sha.hexdigest()[:16]
