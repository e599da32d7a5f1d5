"""What the node does with a series, by the AE title that it was sent to."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tomolens.core.errors import TomolensError
from tomolens.core.settings import read_toml
from tomolens.service.jobs import make_job
from tomolens.tasks.base import FindingsJob, ImageJob, Job


def ae_title(text: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", text.strip()):
        raise TomolensError(f"{text!r} is no AE title, which has 1 to 16 ASCII characters and no backslash.")
    return text.strip()


@dataclass(frozen=True)
class Destination:
    title: str
    host: str
    port: int
    tls: bool = False

    @classmethod
    def parse(cls, text: str, tls: bool = False) -> Self:
        match = re.fullmatch(r"(.+)@(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})", text.strip())
        if not match or not 0 < int(match[4]) < 2**16:
            raise TomolensError(
                f"Give the destination as AET@HOST:PORT, such as PACS@pacs:104, not {text!r}."
            )
        return cls(ae_title(match[1]), match[2] or match[3], int(match[4]), tls)

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class Route:
    job: Job
    forward: Destination

    def __post_init__(self) -> None:
        if not isinstance(self.job, ImageJob | FindingsJob):
            raise TomolensError(f"The task {self.job.task.name} writes no DICOM for the node to forward.")


def read_routes(path: Path) -> dict[str, Route]:
    """The `[routes.TITLE]` tables of a TOML file, by title."""
    content = read_toml(path)
    tables = content.pop("routes", None)
    if content:
        raise TomolensError(f"{path}: '{next(iter(content))}' lies outside the [routes.TITLE] tables.")
    if not (tables and isinstance(tables, dict)):
        raise TomolensError(f"{path} needs a [routes.TITLE] table for each called AE title.")
    routes = {}
    for title, table in tables.items():
        try:
            if ae_title(title) in routes:
                raise TomolensError("Its title appears twice.")
            routes[ae_title(title)] = _route(table, path.parent)
        except TomolensError as error:
            raise TomolensError(f"{path}, route {title}: {error}") from error
    return routes


def _route(table: Any, folder: Path) -> Route:
    if not (isinstance(table, dict) and all(isinstance(table.get(key), str) for key in ("task", "forward"))):
        raise TomolensError('It needs a table with task = "..." and forward = "AET@HOST:PORT".')
    task, forward, tls = table.pop("task"), table.pop("forward"), table.pop("forward_tls", False)
    if not isinstance(tls, bool):
        raise TomolensError("forward_tls is true or false, without quotation marks.")
    return Route(make_job(task, table, folder), Destination.parse(forward, tls))
