"""The model store: `<name>/<version>.safetensors` and `.json`, and the list of promotions.

A version exists once its JSON does, and that is moved into place last, so a reader never sees
half of one. Cities that share a store share its numbering, and each sees only its own versions.
Nothing here imports torch.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

import safetensors.numpy
from pyarrow import fs

from trajlib.core.errors import ConfigError, DataError, TrajlibError
from trajlib.core.storage import open_location, write_whole
from trajlib.learning.store_lock import locked
from trajlib.recovery.interface import StoredModel

FORMAT_VERSION = 1
PROMOTIONS = "promoted.json"
PINNED = r"[^@/]+@\d+"


def path_of(pinned: str) -> str:
    """Turn `name@version` into its place in a store, less the files' endings."""
    return pinned.replace("@", "/")


class Store:
    """A folder of trained models, local or at a URL that Arrow can open.

    With a `city`, other cities' versions and promotions are left out of every list.
    """

    def __init__(self, location: str, city: str | None = None) -> None:
        self.location = location
        self.city = city
        try:
            self.system, self.root = open_location(location)
        except (OSError, ValueError) as error:
            raise ConfigError(f"Cannot open the model store {location}: {error}") from None

    def names_in(self, folder: str) -> list[str]:
        """List what one of the store's folders holds; nothing if there is no such folder."""
        path = f"{self.root}/{folder}".rstrip("/")
        try:
            if self.system.get_file_info(path).is_file:
                return []
            listing = self.system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        except OSError as error:
            raise DataError(f"Cannot read the model store: {error}") from None
        return sorted(file.base_name for file in listing)

    def versions(self, name: str) -> list[int]:
        """List a model's versions, oldest first."""
        numbers = self._numbers(name, endings="json")
        return [number for number in numbers if self._is_own(f"{name}@{number}")]

    def city_of(self, pinned: str) -> str | None:
        """Name the city that `name@version` was trained for, or None if nothing says."""
        try:
            return self.describe(path_of(pinned)).get("city")
        except DataError:
            # One city's damaged version must not stop the others.
            claim = f"{path_of(pinned)}.claim"
            return (self._read(claim).decode() or None) if self.exists(claim) else None

    def describe(self, path: str) -> dict[str, Any]:
        """Read the JSON of `name/version`, or of a checkpoint."""
        info = self._read_json(f"{path}.json")
        if not isinstance(info, dict) or "format_version" not in info:
            raise DataError(f"{self.location}/{path}.json is not a stored model's description.")
        if info["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{self.location}/{path} was stored by a newer trajlib. Upgrade to use it."
            )
        return info

    def load(self, path: str) -> StoredModel:
        """Read `name/version`, or a checkpoint."""
        info = self.describe(path)
        weights = self._read(f"{path}.safetensors")
        if hashlib.sha256(weights).hexdigest() != info["sha256"]:
            raise DataError(f"{self.location}/{path}.safetensors is corrupt or cut short.")
        return StoredModel(info, safetensors.numpy.load(weights))

    def save(self, path: str, model: StoredModel) -> None:
        """Write a model's two files."""
        weights = safetensors.numpy.save(model.arrays)
        stamp = {"format_version": FORMAT_VERSION, "sha256": hashlib.sha256(weights).hexdigest()}
        self._write(f"{path}.safetensors", weights)
        self._write(f"{path}.json", json.dumps(model.info | stamp, indent=1).encode())

    def add(self, model: StoredModel) -> str:
        """Store a model under a number that no other training can get; return `name@version`."""
        name = model.info["model"]
        city = model.info.get("city", self.city)
        with self._locked():
            version = max(self._numbers(name, endings="json|claim"), default=0) + 1
            self._write(f"{name}/{version}.claim", (city or "").encode())
        info = model.info | {"city": city, "version": version}
        self.save(f"{name}/{version}", StoredModel(info, model.arrays))
        return f"{name}@{version}"

    def exists(self, file: str) -> bool:
        """Tell whether the store holds a file."""
        try:
            return bool(self.system.get_file_info(f"{self.root}/{file}").is_file)
        except OSError as error:
            raise DataError(f"Cannot read the model store: {error}") from None

    def remove(self, path: str) -> None:
        """Delete a checkpoint, if it is there."""
        for file in (f"{path}.json", f"{path}.safetensors"):
            with contextlib.suppress(FileNotFoundError):
                self.system.delete_file(f"{self.root}/{file}")

    def promotions(self) -> list[str]:
        """List what has been promoted and not rolled back, oldest first."""
        return list(filter(self._is_own, self._all_promotions()))

    def promoted(self, *, has_roads: bool) -> str | None:
        """Give the latest promotion that suits a city with roads, or one without.

        A model that needs no map would leave a mapped city's tables with no edges.
        """
        for pinned in reversed(self.promotions()):
            if self.describe(path_of(pinned))["needs_roads"] == has_roads:
                return pinned
        return None

    def promote(self, pinned: str, *, if_still: list[str] | None = None) -> bool:
        """Promote `name@version`, unless the promotions are no longer `if_still`; say which."""
        with self._locked():
            if if_still is not None and self.promotions() != if_still:
                return False
            self._write(PROMOTIONS, json.dumps([*self._all_promotions(), pinned]).encode())
        return True

    def roll_back(self, *, has_roads: bool) -> str:
        """Undo the promotion that is in use, or else the last one; return what was undone."""
        if self.exists(PROMOTIONS):  # The lock would make the folder of a mistyped store.
            with self._locked():
                if undone := self._to_undo(has_roads=has_roads):
                    latest_first = self._all_promotions()[::-1]
                    latest_first.remove(undone)
                    self._write(PROMOTIONS, json.dumps(latest_first[::-1]).encode())
                    return undone
        whose = f" for {self.city}" if self.city else ""
        raise ConfigError(
            f"Nothing in {self.location} is promoted{whose}, so nothing can be rolled back."
        )

    def _to_undo(self, *, has_roads: bool) -> str | None:
        latest_first = self.promotions()[::-1]
        for pinned in latest_first:
            try:
                if self.describe(path_of(pinned))["needs_roads"] == has_roads:
                    return pinned
            except DataError:
                return pinned  # It is what stops the nights.
        return next(iter(latest_first), None)

    def _all_promotions(self) -> list[str]:
        promotions = self._read_json(PROMOTIONS) if self.exists(PROMOTIONS) else []
        if not isinstance(promotions, list) or not all(
            re.fullmatch(PINNED, str(pinned)) for pinned in promotions
        ):
            raise DataError(f'{self.location}/{PROMOTIONS} is not a list like ["routetiming@1"].')
        return promotions

    def _is_own(self, pinned: str) -> bool:
        return self.city is None or self.city_of(pinned) in (self.city, None)

    def _numbers(self, name: str, *, endings: str) -> list[int]:
        files = (re.fullmatch(rf"([0-9]+)\.({endings})", file) for file in self.names_in(name))
        return sorted(int(file[1]) for file in files if file)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with locked(self.system, self.root):
                yield
        except OSError as error:
            raise TrajlibError(f"Cannot write to the model store: {error}") from None

    def _read(self, file: str) -> bytes:
        try:
            with self.system.open_input_stream(f"{self.root}/{file}") as stream:
                return bytes(stream.read())
        except OSError as error:
            raise DataError(f"Cannot read the stored model: {error}") from None

    def _read_json(self, file: str) -> Any:
        content = self._read(file)
        try:
            return json.loads(content)
        except ValueError:
            raise DataError(f"{self.location}/{file} is corrupt or cut short.") from None

    def _write(self, file: str, content: bytes) -> None:
        try:
            write_whole(self.system, f"{self.root}/{file}", content)
        except OSError as error:
            raise TrajlibError(f"Cannot write to the model store: {error}") from None
