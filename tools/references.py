"""Write docs/cli.md and docs/api.md from the code. `make docs` runs this, and a test checks the pages."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

from typer.main import get_command

import tomolens as tl
from tomolens.cli import app

DOCS = Path(__file__).parents[1] / "docs"
GUIDES = {
    "demo": "start",
    "denoise": "denoise",
    "upscale": "upscale",
    "nodules": "nodules",
    "bones": "bones",
    "simulate": "simulate",
    "models": "cards",
    "info": "files",
    "convert": "files",
    "compare": "measures",
    "quality": "quality",
    "train": "training",
    "evaluate": "experiments",
    "sweep": "experiments",
    "reproduce": "experiments",
    "reader-study": "reader-study",
    "batch": "batch",
    "serve": "node",
    "spool": "node",
}
SECTIONS = {
    "Files": ["read", "write", "read_mask", "write_mask"],
    "Tasks": ["denoise", "upscale", "simulate_dose", "find_nodules", "find_bone_lesions"],
    "Models": ["load_model", "train", "evaluate"],
    "Types": ["Scan", "Geometry", "Detection", "Finding", "Mask", "Model", "TomolensError"],
}
# What the reference lists is a promise to users, and these may change.
INTERNAL = {
    "Scan": ["voxels", "source", "derived", "loaded", "slices"],
    "Geometry": ["lone_step_mm"],
    "Detection": ["regions", "cards"],
    "Model": ["function", "preprocessing", "decision", "run", "notes_for"],
}
CLI_OPENING = """# Command reference

`make docs` writes this page from the code. `python -m tomolens` is the same command as `tomolens`, and
`tomolens --version` prints the version.

Results go to standard output; progress, notes and errors to standard error. The exit status is 0 for success,
1 for a refusal, and 2 for a command line that could not be parsed. `TOMOLENS_THREADS` sets the number of
threads, which is by default the number of cores, up to 8."""
API_OPENING = """# Python reference

`make docs` writes this page from the code. [Python and notebooks](python.md) has examples. Every name here is
in `tomolens`, as after `import tomolens as tl`.

Arrays are (slice, row, column), coordinates LPS millimetres and values HU. A path is a string or a `Path`.
A `model` is a [method's name](cards.md), a run's folder or a `Model`."""


def commands(group=None, prefix=""):
    """Each command that does something, by its full name."""
    found = {}
    for name, command in (group or get_command(app)).commands.items():
        is_group = hasattr(command, "commands")
        found |= commands(command, f"{prefix}{name} ") if is_group else {prefix + name: command}
    return found


def cli_page():
    every = commands()
    index = [
        (f"[`{name}`](#{name.replace(' ', '-')})", _paragraphs(command.help)[0])
        for name, command in every.items()
    ]
    sections = [part for name, command in every.items() for part in _command(name, command)]
    return _page(CLI_OPENING, _table(("Command", "What it does"), index), *sections)


def _command(name, command):
    usage = [_typed(one) for one in command.params if one.required or one.param_type_name == "argument"]
    about = [*_paragraphs(command.help), *_paragraphs(command.epilog)]
    yield f"## {name}"
    yield _code(" ".join(["tomolens", name, *usage, "[OPTIONS]"]))
    yield textwrap.fill(" ".join([*about, f"[Guide]({GUIDES[name.split()[0]]}.md)."]), 120)
    yield _table(("Argument or option", "Default", "Meaning"), map(_parameter, command.params))


def _typed(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    return parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]} {parameter.metavar}"


def _parameter(parameter):
    meaning, _, stated = parameter.help.partition("  [default: ")
    unset = parameter.required or parameter.default is None or parameter.default is False
    return (
        f"`{_typed(parameter)}`",
        "" if unset and not stated else stated[:-1] or str(parameter.default),
        meaning,
    )


def api_page():
    parts = [API_OPENING]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names:
            node = ast.parse(inspect.getsource(getattr(tl, name))).body[0]
            parts += [f"### {name}", *(_class(node) if isinstance(node, ast.ClassDef) else _function(node))]
    return _page(*parts)


def _function(node):
    prose, entries = _docstring(node)
    returns = ast.unparse(node.returns).strip("'")
    yield _code(textwrap.fill(f"tl.{_call(node)} -> {returns}", 110, subsequent_indent="    "))
    yield from prose
    if entries:
        yield _table(("Argument", "Meaning"), [(f"`{name}`", text) for name, text in entries.items()])


def _class(node):
    """Its docstring, a table of the members that are described, and the names of the rest."""
    prose, entries = _docstring(node)
    members = {}
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            members[member.target.id] = (f"`{member.target.id}`", entries.get(member.target.id))
        elif isinstance(member, ast.FunctionDef):
            decorators = " ".join(map(ast.unparse, member.decorator_list))
            owner = f"{node.name}." if "classmethod" in decorators else ""
            form = member.name if "property" in decorators else owner + _call(member)
            members[member.name] = (f"`{form}`", " ".join(_docstring(member)[0]))
    internal = INTERNAL.get(node.name, ())
    rows = [row for name, row in members.items() if not name.startswith("_") and name not in internal]
    yield from prose
    if described := [(form, text) for form, text in rows if text]:
        yield _table(("Member", "Meaning"), described)
    if plain := [form for form, text in rows if not text]:
        yield f"{'Also' if described else 'Members'}: {', '.join(plain)}."


def _call(node):
    """The signature without its annotations, whose aliases would mean nothing to a reader."""
    arguments = node.args
    arguments.args = [one for one in arguments.args if one.arg not in ("self", "cls")]
    for one in (*arguments.args, *arguments.kwonlyargs):
        one.annotation = None
    return f"{node.name}({ast.unparse(arguments)})"


def _docstring(node):
    """Its paragraphs, and the entries under Args or Attributes."""
    prose, *listed = re.split(r"\n(?:Args|Attributes):", ast.get_docstring(node) or "")
    words = re.split(r"\n    (\w+): ", "".join(listed))[1:]
    return _paragraphs(prose), {
        name: " ".join(text.split()) for name, text in zip(words[::2], words[1::2], strict=True)
    }


def _paragraphs(text):
    return [" ".join(part.split()) for part in (text or "").split("\n\n") if part.strip()]


def _code(text):
    return f"```text\n{text}\n```"


def _table(headings, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, *rows)]
    return "\n".join(
        [f"| {lines[0]} |", "|---" * len(headings) + "|", *(f"| {line} |" for line in lines[1:])]
    )


def _page(*parts):
    return "\n\n".join(parts) + "\n"


PAGES = {"cli.md": cli_page, "api.md": api_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8", newline="\n")
