"""What readers are asked, and the key that says which method made each image."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.settings import problems

GRADES = (1, 2, 3, 4, 5)
# By column of the scores file: the title, and what the worst and the best grade mean.
CRITERIA = {
    "sharpness": ("Sharpness", "Edges are lost", "Edges are crisp"),
    "texture": ("Texture", "Artificial", "Natural"),
    "pathology": ("Pathology unchanged", "Findings lost or added", "Same as the reference"),
}


class Image(BaseModel):
    """The method behind one image, and the reference's slice that it shows, counted from 1."""

    method: str
    slice: int


class Key(BaseModel):
    """`study` is the code on the page and in its scores; `images` are by their number on the page."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = 1
    study: str
    seed: int
    methods: list[str]
    images: dict[int, Image]

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise TomolensError(f"{path} is not a file. Give the key.json that `reader-study create` wrote.")
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise TomolensError(f"{path} is not a reader study's key: {problems(error)}") from error
