"""The errors that a user can act on, and the wording that messages share."""

import re
from collections.abc import Sequence
from importlib.util import find_spec

_MOST_NAMED = 20
_NO_MEMORY = re.compile(
    "bad.alloc|(failed to|can'?(no)?t) allocate|out of memory|can't start new thread|failed to map segment",
    re.I,
)


class TomolensError(Exception):
    """A refusal whose message names the cause. It never names a patient."""


class NotFiniteError(TomolensError):
    """A model gave NaN or infinity."""


def is_out_of_memory(error: BaseException) -> bool:
    """ONNX Runtime, PyTorch, threads and the loader raise general errors for it, in their own words."""
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def require_extra(extra: str, *modules: str) -> None:
    """Refuse, naming the extra to install, unless all of `modules` can be imported."""
    for module in modules:
        if find_spec(module) is None:
            raise TomolensError(
                f"This needs the '{extra}' extra ({module} is not installed). "
                f'In a clone of Tomolens, run: pip install ".[{extra}]"'
            )


def several(count: int, noun: str) -> str:
    """Such as "1 scan" or "1,200 scans"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def list_names(names: Sequence[str]) -> str:
    """For a message, which hundreds of names would drown."""
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
