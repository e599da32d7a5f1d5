"""A recipe: typed settings, the modules to build, and the updates that one training step makes."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from tomolens.core.errors import TomolensError
from tomolens.core.settings import Settings, problems, read_toml
from tomolens.datasets.patients import patient_code
from tomolens.datasets.splits import SplitSettings
from tomolens.models.loading import method_named
from tomolens.models.registry import METHODS, Method

RECIPES = Path(__file__).parent / "recipes"
_LENGTHS = ("steps", "epochs", "minutes")


class Part(Settings):
    """A class to build. Its other keys are the constructor's arguments, checked against its annotations."""

    model_config = ConfigDict(extra="allow")
    kind: str


class Term(Part):
    """One loss. A weight of 0 leaves it out. `during` is the part of the schedule in which it counts."""

    weight: float = Field(default=1.0, ge=0)
    during: tuple[float, float] = (0.0, 1.0)


class Update(Settings):
    """Attributes:
    modules: What the optimiser changes; by default the module with the update's own name.
    rate_scale: This update's learning rate over the recipe's.
    repeat: How many times it runs in a step, each on a fresh batch.
    clip: The largest gradient norm.
    """

    modules: list[str] = Field(default_factory=list)
    optimiser: Literal["adam", "sgd", "muon"] = "adam"
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = Field(default=0.0, ge=0)
    rate_scale: float = Field(default=1.0, gt=0)
    repeat: int = Field(default=1, ge=1)
    clip: float | None = Field(default=None, gt=0)
    losses: dict[str, Term]


class Recipe(Settings):
    """Every key is described in docs/training.md."""

    method: str
    task: str
    name: str | None = None
    preset: str | None = None
    start_from: str = ""
    keep: Literal["better", "last"] = "better"
    steps: int | None = Field(default=None, ge=1)
    epochs: float | None = Field(default=None, gt=0)
    minutes: float | None = Field(default=None, gt=0)
    clock: Literal["wall", "cpu"] = "wall"
    batch: int = Field(ge=1)
    rate: float = Field(gt=0)
    schedule: list[tuple[float, float]] = Field(default=[(0.0, 1.0)], min_length=1)
    fine_tune_rate: float = Field(default=0.2, gt=0)
    seed: int = Field(default=0, ge=0)
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["32", "bf16", "bf16-on-cuda"] = "32"
    checkpoint_seconds: float = Field(default=30.0, ge=0)
    validations: int = Field(default=10, ge=1)
    cache: Path | None = None
    split: SplitSettings = SplitSettings()
    data: dict[str, Any] = Field(default_factory=dict)
    modules: dict[str, Part]
    updates: dict[str, Update]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if sum(getattr(self, length) is not None for length in _LENGTHS) != 1:
            raise ValueError("give exactly one of steps, epochs and minutes")
        if self.method not in METHODS or METHODS[self.method].task != self.task:
            raise ValueError("the method and its task cannot be changed")
        wanted = {"network", *(module for name, u in self.updates.items() for module in u.modules or [name])}
        if missing := wanted - self.modules.keys():
            raise ValueError(f"there is no table [modules.{min(missing)}]")
        return self

    def portable(self) -> dict[str, Any]:
        """The settings that decide the result, without paths or folder names, which may name patients.

        Defaults are left out, so that a stored run still matches after a release adds a setting.
        """
        incidental = {"cache", "device", "keep", "checkpoint_seconds", "validations"}
        table = self.model_dump(mode="json", exclude=incidental, exclude_defaults=True)
        for side in {"validation", "test"} & table.get("split", {}).keys():
            table["split"][side] = [patient_code(name) for name in table["split"][side]]
        if self.start_from and self.start_from not in METHODS:
            table["start_from"] = "a run"
        return table


def load_recipe(name: str | Path, settings: Mapping[str, Any] | None = None) -> Recipe:
    """A method's recipe or a TOML file, with its `preset` and then the dotted keys of `settings` applied."""
    settings = dict(settings or {})
    method, own = _read(name)
    table = {"method": method.name, "task": method.task, **read_toml(RECIPES / f"{method.name}.toml")}
    presets = table.pop("presets", {})
    if (preset := settings.get("preset", own.get("preset"))) not in (None, "paper"):
        if str(preset) not in presets:
            known = ", ".join(presets) or "none"
            raise TomolensError(f"The recipe has no preset '{preset}'. It has: {known}.")
        _merge(table, presets[preset])
    _merge(table, own)
    for key, value in settings.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        _merge(table, value)
    if isinstance(start := settings.get("start_from", own.get("start_from")), str) and start:
        # The user's own word may mean a run's folder that has a method's name. A recipe's never does.
        named = method_named(start)
        table["start_from"] = named.name if named else f"./{start}" if start in METHODS else start
    try:
        return Recipe.model_validate(table)
    except ValidationError as error:
        keys = ", ".join(Recipe.model_fields)
        raise TomolensError(f"The recipe is not valid: {problems(error)}. Its keys are: {keys}.") from error


def shorthands(minutes: float | None, preset: str | None, from_scratch: bool = False) -> dict[str, Any]:
    """The settings that `--minutes`, `--preset` and `--from-scratch` stand for."""
    settings: dict[str, Any] = {} if minutes is None else {"minutes": minutes, "clock": "wall"}
    return settings | ({"preset": preset} if preset else {}) | ({"start_from": ""} if from_scratch else {})


def parse_settings(pairs: Iterable[str] | None) -> dict[str, Any]:
    """`key=value` strings as settings."""
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise TomolensError(f"A setting is written key=value, not '{pair}'.")
        settings[key.strip()] = parse_value(value.strip())
    return settings


def parse_value(text: str) -> Any:
    """A value as typed after `key=`: TOML if it reads as such, and otherwise plain text."""
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _read(name: str | Path) -> tuple[Method, dict[str, Any]]:
    """The method that `name` stands for, and what a user's own file changes in its recipe."""
    trainable = ", ".join(key for key, method in METHODS.items() if not method.function)
    if str(name) not in METHODS and not Path(name).is_file():
        raise TomolensError(f"The recipe '{name}' is neither a TOML file nor one of: {trainable}.")
    own = {} if str(name) in METHODS else read_toml(Path(name))
    method = METHODS.get(str(own.get("method", name)))
    if method is None:
        raise TomolensError(f'{name} must name the recipe that it changes, as method = "...": {trainable}.')
    if method.function:
        raise TomolensError(f"{method.name} needs no training: give it directly as the `model`.")
    return method, own


def _merge(table: dict[str, Any], changes: Mapping[str, Any]) -> None:
    if "rate" in table and any(length in changes for length in _LENGTHS):
        table.update(dict.fromkeys(_LENGTHS))
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        else:
            table[key] = value
