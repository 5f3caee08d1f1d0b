"""Reads a config from YAML, with the command line's overrides."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from trajlib.config.city import Config
from trajlib.config.section import validated
from trajlib.config.undecided import MARKER, find_undecided_keys
from trajlib.core.errors import ConfigError


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        if repeated := {key for key in keys if keys.count(key) > 1}:
            raise yaml.YAMLError(f"{min(repeated)!r} is set twice\n{node.start_mark}")
        return super().construct_mapping(node, deep)


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a config file, with `key.path=value` overrides."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            loader = _Loader(file)
            values = loader.get_single_data()
        text = path.read_text(loader.encoding)
    except (OSError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read the config: {error}") from None
    if not isinstance(values, dict):
        raise ConfigError(f"{path} must hold settings, such as `city: porto`.")
    for override in overrides:
        apply_override(override, values)
    if undecided_keys := find_undecided_keys(text, values):
        raise ConfigError(
            f"{path} still has {' and '.join(undecided_keys)} marked {MARKER}. Uncomment one of "
            f"the choices under the mark, or pass --set {undecided_keys[0]}=VALUE."
        )
    return validated(Config, values, file=path)


def apply_override(override: str, values: dict[str, Any]) -> None:
    """Set one `key.path=value`."""
    key, equals, text = override.partition("=")
    if not equals:
        raise ConfigError(f"--set takes key.path=value, not {override!r}.")
    # Spark's own keys have dots in them.
    *parents, leaf = key.split(".", 1) if key.startswith("spark.") else key.split(".")
    for parent in parents:
        if not isinstance(values.get(parent), dict):
            values[parent] = {}
        values = values[parent]
    try:
        values[leaf] = (
            text if re.match(r"\{(date|vehicle|trip)}", text) else yaml.load(text, _Loader)
        )
    except yaml.YAMLError:
        values[leaf] = text
