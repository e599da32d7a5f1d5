"""The errors that a user can act on. The command line prints them without a traceback."""

from importlib.util import find_spec


class TomolensError(Exception):
    """A refusal whose message names the cause. It never names a patient."""


class NotFiniteError(TomolensError):
    """A model gave NaN or infinity."""


def require_extra(extra: str, *modules: str) -> None:
    """Refuse, naming the extra to install, unless all of `modules` can be imported."""
    for module in modules:
        if find_spec(module) is None:
            raise TomolensError(
                f"This needs the '{extra}' extra ({module} is not installed). "
                f'In a clone of Tomolens, run: pip install ".[{extra}]"'
            )
