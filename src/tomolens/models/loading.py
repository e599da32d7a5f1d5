"""From what a user names as a model to something that runs."""

import logging
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name

from tomolens.core.errors import TomolensError
from tomolens.io.names import expand_path
from tomolens.models.card import CARD_FILE
from tomolens.models.registry import METHODS, Method
from tomolens.models.runtime import Model

ModelChoice = Model | str | Path | None
# Before a method's name, it means that method even where a run's folder has the same name.
SHIPPED_PREFIX = "shipped:"

_log = logging.getLogger(__name__)


def load_model(choice: ModelChoice, task: str | None = None) -> Model:
    """Open a model, to read its card or to use it on many scans.

    Args:
        choice: A method's name or a run's folder. Where a run's folder has a method's name, it is the one
            that is meant, and "shipped:NAME" is the method. None stands for the default model of `task`.
        task: If given, a model for another task is refused.

    Returns:
        The model. Its network is loaded when it first runs.

    Raises:
        TomolensError: There is no such model, it is damaged, or it is for another task.

    Example:
        >>> tl.load_model("denoise").card.task
        'denoise'
    """
    choice = choice or f"{SHIPPED_PREFIX}{task or 'denoise'}"
    if isinstance(choice, Model):
        model = choice
    elif method := method_named(choice):
        model = _from_method(method)
    elif (folder := expand_path(choice).absolute()).is_dir():
        card = folder / CARD_FILE
        model = _from_folder(folder, card.stat().st_mtime_ns if card.is_file() else 0, choice in METHODS)
    else:
        names = ", ".join(name for name, method in METHODS.items() if task in (None, method.task))
        raise TomolensError(f"The model '{choice}' is neither a run's folder nor a method: {names}.")
    if task not in (None, model.task):
        raise TomolensError(f"The model {model.name} is for the task {model.task}, not {task}.")
    return model


def method_named(choice: str | Path, folder: Path = Path()) -> Method | None:
    """The method that `choice` means. A run of that name in `folder`, finished or not, comes first."""
    if not isinstance(choice, str):
        return None
    if choice in METHODS and any((folder / choice / name).is_file() for name in (CARD_FILE, "run.json")):
        return None
    return METHODS.get(choice.removeprefix(SHIPPED_PREFIX))


def _from_method(method: Method) -> Model:
    if method.function:
        return Model(method.name, method.task, resolve_name(f"tomolens.tasks.{method.function}"))
    if method.shipped_folder is None:
        raise TomolensError(
            f"Tomolens ships no weights for {method.name}. Train it with "
            f"`tomolens train {method.name}`, and then give the run's folder as the `model`."
        )
    return _from_folder(method.shipped_folder, 0, False)


@lru_cache(maxsize=8)
def _from_folder(folder: Path, _modified_ns: int, hides_a_method: bool) -> Model:
    if hides_a_method:
        name = folder.name
        _log.info("Note: using your run in %s/. The method of that name is %s%s.", name, SHIPPED_PREFIX, name)
    return Model.from_folder(folder)
