"""A model's card: all that is needed to run it, and to judge whether to trust it."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.settings import Settings, problems, read_versioned

CARD_FILE = "card.json"
NETWORK_FILE = "model.onnx"
FORMAT_VERSION = 3


class Preprocessing(Settings):
    """How a scan is fed to the network, which takes HU and holds its own normalisation.

    Attributes:
        multiple: Each axis is padded to a multiple of this.
        halo: How many input pixels away an input can affect an output. None if the network sees the
            whole slice, in which case it is never tiled.
        scale: Output pixels for each input pixel, along each in-plane axis.
        voxel_mm: The (slice, row, column) grid to which a scan is first resampled. None for its own.
        side: The rows and columns of the one patch size that a classifier takes.
    """

    multiple: int = 1
    halo: int | None = None
    scale: int = 1
    voxel_mm: tuple[float, float, float] | None = None
    side: int | None = None


class Decision(Settings):
    """How a detector's logits become a finding.

    Attributes:
        weights, bias: A score is the sigmoid of the bias plus the weighted logits: the network's own,
            then those of any false-positive reduction.
        min_score: The default threshold.
        statement: What every result must say: how the model learned, and its measured sensitivity.
    """

    weights: list[float]
    bias: float
    min_score: float
    statement: str

    def scores(self, logits: Array) -> Array:
        """(n,) from (n, opinions)."""
        return np.exp(-np.logaddexp(0, -(logits @ np.array(self.weights) + self.bias)))

    def threshold(self, asked: float | None) -> float:
        if asked is not None and not 0 <= asked <= 1:
            raise TomolensError(f"The threshold must lie between 0 and 1, not {asked}.")
        return self.min_score if asked is None else asked


class ScanRange(Settings):
    """The scans that a model is meant for, as (least, most). Others get a note, not a refusal."""

    pixel_mm: tuple[float, float]
    thickness_mm: tuple[float, float]


class Score(Settings):
    """One measured figure. `method` gives its data, count and window."""

    name: str
    value: float
    unit: str = ""
    method: str


class Card(Settings):
    """What a model learned from and how it scored. It is stored as `card.json`, beside `model.onnx`.

    Each format version only adds optional keys, so an earlier card reads as it is.

    Attributes:
        name: The model's own name.
        task: The kind of model, such as "denoise".
        method: The method that it is a training of.
        summary: That method in a line.
        calibration: Numbers fitted on validation patients, which the model's task reads by name.
        meant_for: The ranges of `pixel_mm` and `thickness_mm` that it was trained on.
        training_patients, validation_patients: Public codes or hashes, never names.
        training_keys: Hashes by which a training patient is recognised in other data.
        training: Its data, size and training time, in words.
        recipe: The settings that it was trained with.
        scores: Each has a `name`, a `value`, a `unit` and its `method`.
        credit: The sources of its public data.
        sha256: The checksum of `model.onnx`.
    """

    format_version: int = FORMAT_VERSION
    name: str
    task: str
    method: str
    summary: str
    preprocessing: Preprocessing
    decision: Decision | None = None
    calibration: dict[str, float] = Field(default_factory=dict)
    meant_for: ScanRange
    training_patients: list[str]
    validation_patients: list[str]
    training_keys: list[str]
    training: str
    recipe: dict[str, Any]
    scores: list[Score]
    credit: list[str]
    sha256: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CARD_FILE
        if not path.is_file():
            raise TomolensError(f"{folder} is not a finished model folder: it has no {CARD_FILE}.")
        try:
            return cls.model_validate_json(read_versioned(path, FORMAT_VERSION))
        except ValidationError as error:
            raise TomolensError(f"{path} is not a valid model card: {problems(error)}") from error
