"""Each paper's experiments. A module here is named after its paper, and has `TITLE` and `reproduce`.

`reproduce(experiment, test, scoring)` gets the test patients as the paper's `TaskData` opens them.
"""

from importlib import import_module

from tomolens.core.errors import TomolensError
from tomolens.datasets.splits import split_cohort
from tomolens.report.blocks import Block
from tomolens.studies.experiment import Experiment
from tomolens.studies.image_scores import Scoring

PAPERS = ("edge-multistage", "srcnn", "msrgan", "nodule-cnn", "bone-fcn")


def require_paper(paper: str) -> None:
    if paper not in PAPERS:
        raise TomolensError(f"There is no paper '{paper}'. Choose from {', '.join(PAPERS)}.")


def reproduce(paper: str, experiment: Experiment, scoring: Scoring) -> list[Block]:
    """Train what the paper trains, score it on the test patients, and write the results."""
    require_paper(paper)
    test = split_cohort(experiment.cohort, experiment.recipe(paper).split).test
    if not test:
        raise TomolensError(
            "The data has no test patient. Put some in a folder called test, or name them: "
            "--set 'split.test=[\"patient01\"]'."
        )
    module = import_module(f"{__name__}.{paper.replace('-', '_')}")
    blocks: list[Block] = module.reproduce(experiment, test, scoring)
    experiment.finish(module.TITLE, blocks)
    return blocks
