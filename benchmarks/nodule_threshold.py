"""Sets a nodule detector's calibration and threshold anew on its validation patients, in its run's card.

They depend on the other stages and on the anatomy, so a change to those calls for this before `ship`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import tomolens as tl
from benchmarks.harness import parser
from tomolens.datasets.splits import SplitSettings, split_cohort
from tomolens.models.card import CARD_FILE
from tomolens.tasks.nodules.detector_data import NoduleData
from tomolens.tasks.nodules.detector_training import NODULES

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--scans", type=Path, required=True, help="The further scans, with train/.")
    arguments.add_argument("run", type=Path)
    options = arguments.parse_args()
    model = tl.load_model(options.run)
    names = model.card.recipe["split"]["validation"]
    cohort = NODULES.open([options.data / "nodules", *(options.scans / "train" / name for name in names)])
    split = split_cohort(cohort, SplitSettings(validation=names))
    with TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        validation = NODULES.validation(split, NoduleData(), Path(cache))
        decision = validation.conclude(model).decision
    card = model.card.model_copy(update={"decision": decision})
    (options.run / CARD_FILE).write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
    print(decision)
