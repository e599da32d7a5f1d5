"""The base of every typed group of settings."""

from pydantic import BaseModel, ConfigDict, ValidationError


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
