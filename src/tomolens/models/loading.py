"""From what a user names with `--model` to something that runs."""

from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name

from tomolens.core.errors import TomolensError
from tomolens.io.names import expand_path
from tomolens.models.card import CARD_FILE
from tomolens.models.registry import METHODS, Method
from tomolens.models.runtime import Model

ModelChoice = Model | str | Path | None


def load_model(choice: ModelChoice, task: str | None = None) -> Model:
    """A model from a method's name or a run's folder; with neither, the default for `task`."""
    choice = choice or task or "denoise"
    if isinstance(choice, Model):
        model = choice
    elif isinstance(choice, str) and choice in METHODS:
        model = _named(METHODS[choice])
    elif (folder := expand_path(choice).absolute()).is_dir():
        card = folder / CARD_FILE
        model = _stored(folder, card.stat().st_mtime_ns if card.is_file() else 0)
    else:
        names = ", ".join(name for name, method in METHODS.items() if task in (None, method.task))
        raise TomolensError(f"The model '{choice}' is neither a run's folder nor a method: {names}.")
    if task not in (None, model.task):
        raise TomolensError(f"The model {model.name} is for the task {model.task}, not {task}.")
    return model


def _named(method: Method) -> Model:
    if method.function:
        function = resolve_name(f"tomolens.tasks.{method.function}")
        return Model(method.name, method.task, function)
    if method.shipped_folder is None:
        raise TomolensError(
            f"Tomolens ships no weights for {method.name}. Train it with "
            f"`tomolens train {method.name} --data DIR --out RUN`, then pass `--model RUN`."
        )
    return _stored(method.shipped_folder, 0)


@lru_cache(maxsize=8)
def _stored(folder: Path, _modified_ns: int) -> Model:
    return Model.from_folder(folder)
