"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Input = Annotated[
    Path,
    typer.Argument(metavar="INPUT", help="A DICOM file, folder or zip, or a NIfTI, NRRD or MetaImage file."),
]
Out = Annotated[
    Path, typer.Argument(metavar="OUT", help="A folder to make, or one image file such as x.nii.gz.")
]
Series = Annotated[
    str | None,
    typer.Option(
        metavar="S", help="Which scan of several: its number in `tomolens info`, or its series UID."
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what Tomolens wrote there before.")]
ModelName = Annotated[
    str | None, typer.Option("--model", metavar="M", help="A name from `tomolens models`, or a run's folder.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Data = Annotated[
    list[Path],
    typer.Option(metavar="DIR", help="A folder of scans, or a CSV that lists them. May be repeated."),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated.")
]
Recipe = Annotated[str, typer.Argument(metavar="RECIPE", help="A method's name, or a TOML file.")]
Minutes = Annotated[
    float | None, typer.Option(metavar="N", help="Fit each run's whole schedule into this time.")
]
Preset = Annotated[str | None, typer.Option(metavar="NAME", help="A named group of settings, such as small.")]
