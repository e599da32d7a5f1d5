"""Choosing the sections, running them, and putting their tables on the page."""

import logging
import re
import sys
import time
import traceback
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from benchmarks.harness import parser
from tomolens.core.parallel import thread_count

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
# By name, so that a missing peer fails only its own section.
SECTIONS = {
    "nodules": "tasks:nodules",
    "bones": "tasks:bones",
    "denoise": "tasks:denoise",
    "sharpen": "tasks:sharpen",
    "upscale": "tasks:upscale",
    "slices": "tasks:slices",
    "simulate": "tasks:simulate",
    "node": "node:receiving",
    "reading": "files:reading",
    "writing": "files:writing",
    "findings": "files:findings",
    "libraries": "files:libraries",
    "review": "review:review",
    "follow-up": "follow_up:follow_up",
    "viewer": "viewer:viewer",
    "batch": "batch:overhead",
    "measures": "measures:measures",
    "commands": "commands:commands",
    "training": "training:throughput",
    "own-code": "own_code:gains",
    "long": "tasks:long",
    "kills": "node:killing",
}
ON_REQUEST = ("long", "kills")


def main():
    arguments = parser("Time every feature. Run it on an idle machine.")
    arguments.add_argument(
        "sections",
        nargs="*",
        help=f"Any of: {', '.join(SECTIONS)}. By default all but {' and '.join(ON_REQUEST)}.",
    )
    mode = arguments.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="Tiny sizes, only to see that everything runs.")
    mode.add_argument("--write", action="store_true", help="Put each table in docs/benchmarks.md as it ends.")
    options = arguments.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        arguments.error(f"There is no section {unknown.pop()}.")
    from benchmarks.timing.inputs import Inputs

    logging.getLogger("tomolens").setLevel(logging.ERROR)
    names = options.sections or [name for name in SECTIONS if name not in ON_REQUEST]
    print(f"Cores: {thread_count()}." + " Tiny sizes: these figures mean nothing." * options.quick)
    with TemporaryDirectory() as work:
        inputs = Inputs(options.data, Path(work), options.quick)
        sections = {name: _section(name, inputs) for name in names}
        failed = run(sections, PAGE if options.write else None)
    sys.exit(f"Failed: {' '.join(failed)}" if failed else 0)


def _section(name, inputs):
    return lambda: resolve_name(f"benchmarks.timing.{SECTIONS[name]}")(inputs)


def run(sections, page=None):
    """Returns the names of those that failed, whose tables on the page stay as they were."""
    failed, start = [], time.monotonic()
    for name, section in sections.items():
        try:
            text = section()
            print(f"\n## {name}\n\n{text}\n", flush=True)
            if page:
                page.write_text(replaced(page.read_text(encoding="utf-8"), name, text), encoding="utf-8")
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"[{name} ended at {time.monotonic() - start:.0f} s]", file=sys.stderr)
    return failed


def replaced(page, name, text):
    first, last = f"<!-- {name} -->", f"<!-- /{name} -->"
    page, count = re.subn(f"{first}.*?{last}", lambda _: f"{first}\n\n{text}\n\n{last}", page, flags=re.S)
    if count != 1:
        raise ValueError(f"The page must have one {first} and one {last}.")
    return page
