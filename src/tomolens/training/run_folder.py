"""What a run keeps on disk. Needs no PyTorch."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.settings import problems, read_versioned
from tomolens.io.names import UNFINISHED
from tomolens.io.output import write_atomically
from tomolens.models.card import CARD_FILE, NETWORK_FILE

FORMAT_VERSION = 1
WEIGHTS_FILE = "weights.safetensors"
# The card comes last, since it is what makes a folder a model.
MODEL_FILES = (WEIGHTS_FILE, NETWORK_FILE, CARD_FILE)


class Position(BaseModel):
    """How far training has come, with its curves so far. Stored inside the checkpoint.

    Attributes:
        seconds: Time spent, on the recipe's clock.
        curves: For each named curve, its (step, value) points.
    """

    step: int = 0
    seconds: float = 0.0
    curves: dict[str, list[tuple[int, float]]] = Field(default_factory=dict)


class RunRecord(BaseModel):
    """`run.json`: which run a folder holds, and how it ended."""

    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    data: str
    status: Literal["unfinished", "finished", "diverged", "blank"] = "unfinished"
    message: str = ""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def has_model(self) -> bool:
        return (self.path / CARD_FILE).exists()

    @property
    def set_aside(self) -> Path:
        """For a fine-tuned model that did not beat the one it started from."""
        return self.path / "fine-tuned"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def logs(self) -> Path:
        return self.path / "tensorboard"

    @property
    def curves(self) -> Path:
        return self.path / "curves.csv"

    def record(self) -> RunRecord | None:
        """None if no run has started here."""
        path = self.path / "run.json"
        if not path.is_file():
            return None
        try:
            return RunRecord.model_validate_json(read_versioned(path, FORMAT_VERSION))
        except ValidationError as error:
            raise TomolensError(f"{path} is damaged: {problems(error)}") from error

    def save(self, record: RunRecord) -> None:
        write_atomically(self.path / "run.json", record.model_dump_json(indent=2).encode())

    def require_usable(self) -> None:
        """Refuse a folder that holds anything but a run."""
        if self.path.is_file():
            raise TomolensError(f"{self.path} is a file, and a run needs a folder.")
        others = (p for p in self.path.glob("*") if not p.name.startswith((UNFINISHED, ".lock")))
        if self.record() is None and any(others):
            raise TomolensError(f"{self.path} is not empty and holds no run. Choose another folder.")

    def claim(self, wanted: RunRecord, overwrite: bool) -> None:
        """Refuse to lose a model, or another run's progress, unless told to. Removes nothing yet."""
        found = self.record()
        if found is None:
            self.save(wanted)
            return
        changed = _differences(found, wanted)
        if overwrite or not (self.checkpoint.exists() or self.has_model):
            return
        if changed or found.status != "unfinished":
            what = f"another run, which differs in {', '.join(changed)}" if changed else "this run, finished"
            raise TomolensError(f"{self.path} holds {what}. Choose another folder, or pass `overwrite=True`.")

    def begin(self, wanted: RunRecord) -> None:
        """Start or resume, now that the data is known to be usable. An earlier model stays meanwhile."""
        found = self.record()
        if not found or found.status != "unfinished" or _differences(found, wanted):
            self.checkpoint.unlink(missing_ok=True)
        self.save(wanted)

    def drop_working_files(self) -> None:
        """The cache holds patients' images, so it does not stay in a folder that will be passed on."""
        shutil.rmtree(self.cache, ignore_errors=True)
        self.checkpoint.unlink(missing_ok=True)


def _differences(found: RunRecord, wanted: RunRecord) -> list[str]:
    # The task follows from the method, which a release may move to another.
    keys = [key for key in found.recipe | wanted.recipe if key != "task"]
    keys = [key for key in keys if found.recipe.get(key) != wanted.recipe.get(key)]
    return keys + ["its scans"] * (found.data != wanted.data)
