"""Scans given on the command line as `[NAME=]PATH`."""

from pathlib import Path


def labelled(arguments: list[str], taken: dict[str, Path]) -> dict[str, Path]:
    """`taken`, then each scan by its given name or by the shortest end of its path that tells it apart."""
    from tomolens.io.names import expanded

    named = []
    for argument in arguments:
        name, _, path = argument.partition("=")
        if not (name.strip() and path) or Path(argument).exists():
            name, path = "", argument
        named.append((name.strip(), expanded(path)))
    every = {path.absolute().parts for path in (*taken.values(), *(path for _, path in named))}
    paths = dict(taken)
    for name, scan in named:
        parts, depth = scan.absolute().parts, 1
        while any(other != parts and other[-depth:] == parts[-depth:] for other in every):
            depth += 1
        label = name or "/".join(parts[-depth:])
        while label in paths:
            label += f" ({len(paths)})"
        paths[label] = scan
    return paths
