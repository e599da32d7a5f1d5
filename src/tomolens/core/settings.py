"""The base of every typed group of settings, and the files that they are kept in."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from tomolens.core.errors import TomolensError

_MAX_TOML_BYTES = 10**6
_MAX_JSON_BYTES = 100 * 10**6


class Settings(BaseModel):
    """Immutable, and an unknown key fails."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def problems(error: ValidationError, prefix: str = "") -> str:
    """Pydantic's complaints on one line, each after the dotted key that it concerns."""
    lines = []
    for item in error.errors():
        unknown = item["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        key = prefix + ".".join(map(str, item["loc"]))
        lines.append(f"{key}: {'no such setting' if unknown else item['msg']}".removeprefix(": "))
    return "; ".join(lines)


def read_at_most(path: Path, limit_bytes: int) -> bytes:
    """A file's bytes, refused unread if it is too large to be what was asked for."""
    if (size := path.stat().st_size) > limit_bytes:
        raise TomolensError(f"{path} holds {size / 1e6:,.1f} MB; the limit is {limit_bytes / 1e6:g} MB.")
    return path.read_bytes()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_at_most(path, _MAX_TOML_BYTES).decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise TomolensError(f"{path} is not TOML in UTF-8: {error}") from error


def read_versioned(path: Path, newest: int) -> bytes:
    """A stored JSON file, refused if a later release wrote it. Without a version, a `ValidationError`."""
    data = read_at_most(path, _MAX_JSON_BYTES)
    if (version := _Versioned.model_validate_json(data).format_version) > newest:
        raise TomolensError(
            f"{path} has format version {version}, and this Tomolens reads up to {newest}. Upgrade Tomolens."
        )
    return data


class _Versioned(BaseModel):
    format_version: int
