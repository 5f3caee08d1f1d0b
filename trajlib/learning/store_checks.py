"""Tells a mistyped `model_store` from one that no training has made yet."""

import contextlib
import difflib
import re
from collections.abc import Collection

from pyarrow import fs

from trajlib.core.errors import ConfigError, TrajlibError
from trajlib.learning.store import PINNED, PROMOTIONS, Store, path_of

# What may lie in a store's folder before the first training.
HARMLESS = r"[._].*|(?i:readme).*|evaluation.*\.html|lost\+found"
HISTORY_FOLDERS = {"cities", "dense", "sparse"}
WAYS_OUT = "Correct `model_store`; or, to start a new store there, make it an empty folder."


def explain_no_promotion(store: Store, models: Collection[str], *, has_roads: bool) -> str:
    """Say why a store offers `auto` nothing. Refuse a location that looks like a mistake."""
    names = store.names_in("")
    if {PROMOTIONS, *models} & set(names) or HISTORY_FOLDERS & set(store.names_in("history")):
        return _explain_store(store)
    kind = store.system.get_file_info(store.root).type
    if kind == fs.FileType.File:
        raise ConfigError(f"model_store: {store.location} is a file, not a model store.")
    if foreign := [name for name in names if not re.fullmatch(HARMLESS, name)]:
        raise ConfigError(
            f"model_store: {store.location} is not a model store: it holds {foreign[0]}, and no "
            f"models. {WAYS_OUT}"
        )
    if kind == fs.FileType.NotFound:
        _check_surroundings(store, has_roads=has_roads)
    return f"No training has made a model store at {store.location} yet"


def _explain_store(store: Store) -> str:
    if promotions := store.promotions():
        return f"The promoted {promotions[-1]} uses no roads, and would give no edges"
    everyones = Store(store.location).promotions()
    if others := sorted({str(store.city_of(pinned)) for pinned in everyones}):
        return f"{store.location} has models promoted for {', '.join(others)}, not {store.city}"
    return f"Nothing in {store.location} is promoted"


def _check_surroundings(store: Store, *, has_roads: bool) -> None:
    """Refuse a missing store whose parent is missing too, or whose near namesake has a model."""
    parent, _, name = store.location.rstrip("/").rpartition("/")
    # On object storage a folder comes with its first file, and only the bucket must be there.
    is_local = isinstance(store.system, fs.LocalFileSystem)
    needed = (store.root.rpartition("/")[0] if is_local else store.root.partition("/")[0]) or "/"
    if store.system.get_file_info(needed).type == fs.FileType.NotFound:
        raise ConfigError(f"model_store: there is no {store.location}, nor {needed}. {WAYS_OUT}")
    if not is_local and needed == store.root:
        return
    parent = parent or ("/" if store.location.startswith("/") else ".")
    try:
        siblings = {sibling.casefold(): sibling for sibling in Store(parent).names_in("")}
    except TrajlibError:
        return  # One may be allowed into a folder, and not to list what is around it.
    for alike in difflib.get_close_matches(name.casefold(), siblings, n=10):
        sibling = Store(f"{parent}/{siblings[alike]}", store.city)
        promoted = None
        with contextlib.suppress(TrajlibError):
            promoted = sibling.promoted(has_roads=has_roads)
        if promoted:
            raise ConfigError(
                f"model_store: there is no {store.location}, but {sibling.location} has "
                f"{promoted} promoted. {WAYS_OUT}"
            )


def check_holds_last_model(store: Store, last_model_version: str | None, baseline: str) -> None:
    """Refuse to go back to a baseline when the store lacks the version that the last night used.

    A version that was rolled back is still there, so only a wrong store or city fails this.
    """
    if last_model_version is None or not re.fullmatch(PINNED, last_model_version):
        return  # An untrained model's version is trajlib's, such as 0.1.0.
    is_stored = store.exists(f"{path_of(last_model_version)}.json")
    if not (is_stored and store.city_of(last_model_version) in (store.city, None)):
        raise ConfigError(
            f"The last night of {store.city} used {last_model_version}, which {store.location} "
            f"does not hold for it. Correct `model_store`, or run one night with "
            f"--model {baseline} to go on without it."
        )
