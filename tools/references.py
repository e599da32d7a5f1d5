"""Write docs/cli.md and docs/api.md from the code. `make docs` runs this, and a test checks the pages."""

import ast
import copy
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
    "sharpen": "sharpen",
    "upscale": "upscale",
    "nodules": "nodules",
    "bones": "bones",
    "measure": "findings",
    "anatomy": "anatomy",
    "view": "viewer",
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
    "Tasks": [
        "denoise",
        "sharpen",
        "upscale",
        "simulate_dose",
        "find_nodules",
        "find_bone_lesions",
        "find_anatomy",
        "measure",
    ],
    "Models": ["load_model", "train", "evaluate"],
    "Types": [
        "Scan",
        "Geometry",
        "Detection",
        "Finding",
        "Mask",
        "Model",
        "Card",
        "Assessment",
        "TomolensError",
    ],
}
# What the reference lists is a promise to users, and these may change.
INTERNAL = {
    "Scan": [
        "voxels",
        "source",
        "derive",
        "load",
        "slices",
        "facts",
        "steps",
        "with_notes",
        "acquired_mm",
    ],
    "Card": ["format_version", "preprocessing", "decision", "calibration", "training_keys", "read"],
    "Assessment": ["overview", "details", "blocks", "settings", "write"],
    "Geometry": ["lone_step_mm", "mixed_thickness_mm", "unscanned_mm", "coarsest_mm"],
    "Detection": ["regions", "cards"],
    "Model": ["function", "preprocessing", "decision", "run", "notes_for"],
}
ALIASES = {
    "Array": "np.ndarray",
    "Hu": "np.ndarray",
    "Choice": "Model | str | Path",
    "ModelChoice": "Model | str | Path | None",
    "AnatomyChoice": "Mask | str | Path | None",
    "Data": "str | Path | list",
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
    prose, sections = _docstring(node)
    signature = f"tl.{_call(node)} -> {_type(node.returns)}"
    yield _code(textwrap.fill(signature, 110, subsequent_indent="    "))
    yield from prose
    meanings = _entries(sections["Args"])
    rows = [(f"`{one.arg}`", f"`{_type(one.annotation)}`", meanings[one.arg]) for one in _arguments(node)]
    yield _table(("Argument", "Type", "Meaning"), rows)
    yield f"**Returns.** {' '.join(sections['Returns'].split())}"
    for error, cause in _entries(sections["Raises"]).items():
        yield f"**Raises** `{error}`. {cause}"
    yield _code(textwrap.dedent(sections["Example"]).strip())


def _class(node):
    """Its docstring, and a table of its members."""
    prose, sections = _docstring(node)
    meanings, members = _entries(sections.get("Attributes", "")), {}
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            name = member.target.id
            members[name] = (name, _type(member.annotation), meanings.get(name, ""))
        elif isinstance(member, ast.FunctionDef):
            decorators = " ".join(map(ast.unparse, member.decorator_list))
            owner = f"{node.name}." if "classmethod" in decorators else ""
            form = member.name if "property" in decorators else owner + _call(member)
            kind = _type(member.returns).replace("Self", node.name)
            members[member.name] = (form, kind, " ".join(_docstring(member)[0]))
    internal = INTERNAL.get(node.name, ())
    rows = [
        (f"`{form}`", f"`{kind}`", meaning)
        for name, (form, kind, meaning) in members.items()
        if not name.startswith("_") and name not in internal
    ]
    yield from prose
    if rows:
        yield _table(("Member", "Type", "Meaning"), rows)
    if "Example" in sections:
        yield _code(textwrap.dedent(sections["Example"]).strip())


def _arguments(node):
    return [one for one in (*node.args.args, *node.args.kwonlyargs) if one.arg not in ("self", "cls")]


def _call(node):
    """The signature without its types, which stand in the table."""
    arguments = copy.deepcopy(node.args)
    arguments.args = [one for one in arguments.args if one.arg not in ("self", "cls")]
    for one in (*arguments.args, *arguments.kwonlyargs):
        one.annotation = None
    return f"{node.name}({ast.unparse(arguments)})"


def _type(annotation):
    """With the library's aliases spelled out, since they would mean nothing to a reader."""
    text = re.sub(r"(os\.)?PathLike\[str\]", "Path", ast.unparse(annotation).replace("'", ""))
    return re.sub(r"\w+", lambda name: ALIASES.get(name[0], name[0]), text)


def _docstring(node):
    """Its paragraphs, and the text under each of its headings."""
    heading = r"\n(Args|Attributes|Returns|Raises|Example):"
    prose, *parts = re.split(heading, ast.get_docstring(node) or "")
    return _paragraphs(prose), dict(zip(parts[::2], parts[1::2], strict=True))


def _entries(section):
    """By name. One entry may serve several names."""
    parts = re.split(r"\n    (\w+(?:, \w+)*): ", section)[1:]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {name: " ".join(text.split()) for names, text in pairs for name in names.split(", ")}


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
