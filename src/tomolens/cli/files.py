"""Commands that look at and convert files."""

from typing import TYPE_CHECKING, Any

import typer

from tomolens.cli.options import Input, Json, Out, Overwrite, Series, say, say_notes

if TYPE_CHECKING:
    from tomolens.io.listing import ListedScan
    from tomolens.io.survey import Survey

app = typer.Typer()


@app.command()
def info(path: Input, as_json: Json = False) -> None:
    """List the CT scans in INPUT, and what was skipped and why."""
    import json
    import sys

    from tomolens.io.reading import survey

    found = survey(path)
    if as_json:
        skipped = [{"file": file.name, "reason": file.reason} for file in found.skipped]
        print(json.dumps({"scans": list(map(_described, found.scans)), "skipped": skipped}, indent=2))
    else:
        # A console that cannot show a name's script must still show the rest.
        encoding = sys.stdout.encoding or "utf-8"
        print("\n".join(_lines(found)).encode(encoding, "replace").decode(encoding))


@app.command()
def convert(path: Input, out: Out, series: Series = None, overwrite: Overwrite = False) -> None:
    """Write a scan as an image file, or as clean DICOM.

    Its values are unchanged.
    """
    from tomolens.core.units import why_not_hu
    from tomolens.io.output import staged_output
    from tomolens.io.reading import open_scan
    from tomolens.io.writing import write_into

    with staged_output(out, overwrite, [path]) as staged:
        scan = open_scan(path, series)
        say_notes(scan.notes)
        if cause := why_not_hu(scan):
            say_notes([f"The values are not Hounsfield units: {cause}. They are copied as they are."])
        write_into(scan, staged)
    say(f"Wrote {out}")


def _described(found: "ListedScan") -> dict[str, Any]:
    from tomolens.io.reading import is_dicom

    geometry = found.scan.geometry
    return {
        "number": found.number,
        "format": "DICOM" if is_dicom(found.scan) else "image",
        "location": found.name,
        "series_uid": found.uid,
        "description": found.description,
        "shape": geometry.shape,
        "spacing_mm": [round(mm, 6) for mm in geometry.spacing_mm],
        "thickness_mm": geometry.thickness_mm,
        "origin_mm": geometry.positions_mm[0].tolist(),
        "tilt_deg": round(geometry.tilt_deg, 2),
        "evenly_spaced": geometry.is_regular,
        "notes": _notes(found),
        "problem": found.problem,
    }


def _notes(found: "ListedScan") -> list[str]:
    units = found.scan.declared_units
    return [*found.scan.notes, *([f"The values are not Hounsfield units ({units})."] if units else [])]


def _lines(found: "Survey") -> list[str]:
    from tomolens.io.listing import printable

    count = len(found.scans)
    lines = [f"{count or 'No'} CT scan{'s' * (count > 1)}"]
    for scan in found.scans:
        lines.append(f"  {scan.number}: {scan.summary()}")
        lines += [f"     Series UID {scan.uid}"] if scan.uid else []
        lines += [f"     Note: {note}" for note in _notes(scan)]
        lines += [f"     Cannot be used: {scan.problem}"] if scan.problem else []
    names: dict[str, list[str]] = {}
    for file in found.skipped:
        names.setdefault(file.reason, []).append(file.name)
    if names:
        lines.append(f"{len(found.skipped)} skipped")
    for reason, files in names.items():
        more = f" and {len(files) - 3} more" if len(files) > 3 else ""
        lines.append(f"  {reason.rstrip('.')}: {', '.join(files[:3])}{more}")
    return list(map(printable, lines))
