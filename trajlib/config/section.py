"""What all settings share: their kinds of value, and one message for all their faults."""

import difflib
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import pydantic
from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from trajlib.core.errors import ConfigError
from trajlib.core.storage import resolve
lazy from trajlib.core.datums import transformer_from


def check_timezone(name: str) -> str:
    """Refuse a name that is not in the IANA database."""
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError, TypeError:
        raise ConfigError(f"{name!r} is not a time zone such as Europe/Lisbon or UTC") from None
    return name


def check_crs(name: str) -> str:
    """Refuse a name that PROJ cannot transform to WGS84."""
    try:
        transformer_from(name)
    except RuntimeError:
        raise ConfigError(f"{name!r} is not a CRS such as EPSG:3763") from None
    return name


def _from_config_folder(path: str, info: ValidationInfo) -> str:
    return resolve(path, info.context)


type Location = Annotated[str, Field(min_length=1), AfterValidator(_from_config_folder)]
type Timezone = Annotated[str, AfterValidator(check_timezone)]
type Crs = Annotated[str, AfterValidator(check_crs)]
type Share = Annotated[float, Field(ge=0, le=1)]


class Section(pydantic.BaseModel):
    """Settings in which an unknown key is an error."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, values: Any) -> Any:
        """Mark each unknown key with the known one that it resembles, for the message."""
        if not isinstance(values, dict):
            return values
        known = list(cls.model_fields)

        def marked(key: Any) -> str:
            alike = difflib.get_close_matches(str(key).lower(), known, 1)
            return f"{key} (did you mean {alike[0]}?)" if alike and key not in known else str(key)

        return {marked(key): value for key, value in values.items()}


def validated[SectionType: Section](
    kind: type[SectionType], values: Any, *, file: Path | None = None
) -> SectionType:
    """Check settings, and report every fault in one message."""
    try:
        return kind.model_validate(values, context=file and file.absolute().parent)
    except pydantic.ValidationError as error:
        faults = "\n".join(f"  {_describe(fault)}" for fault in error.errors())
        raise ConfigError(f"Bad settings{f' in {file}' if file else ''}:\n{faults}") from None


def _describe(fault: Any) -> str:
    words = {"extra_forbidden": "unknown key", "missing": "is required"}
    message = words.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    shown = "" if fault["type"] in (*words, "value_error") else f", not {fault['input']!r}"
    return f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {message}{shown}"
