"""Copy a finished run into the package as a shipped model, with its test scores in its card."""

import shutil
from importlib import import_module
from pathlib import Path

import tomolens as tl
from benchmarks import denoise_scores, upscale_scores
from benchmarks.harness import parser
from tomolens.models.card import CARD_FILE, NETWORK_FILE
from tomolens.models.registry import SHIPPED
from tomolens.studies.quality.study import measure_quality, process_of
from tomolens.training.run_folder import WEIGHTS_FILE

# Each has `ship(model, options)`, which gives the fields of the card that its test figures change.
FINDERS = {
    "nodules": "nodule_scores",
    "nodule-outline": "nodule_scores",
    "nodule-patches": "patch_scores",
    "bones": "bone_scores",
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("run", type=Path)
    arguments.add_argument("--scans", type=Path, help="As for upscale_scores.py.")
    options = arguments.parse_args()
    model = tl.load_model(options.run)
    card, files = model.card, [NETWORK_FILE]
    # A paper's network keeps its validation scores. Its test scores are on its paper's page.
    if card.method == card.task:
        card = card.model_copy(update={"name": card.method, **tested(model, options)})
        files.append(WEIGHTS_FILE)
    folder = SHIPPED / card.method
    folder.mkdir(parents=True, exist_ok=True)
    for name in files:
        shutil.copyfile(options.run / name, folder / name)
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")


def tested(model, options):
    if model.task in FINDERS:
        return import_module(f"benchmarks.{FINDERS[model.task]}").ship(model, options)
    if model.task == "denoise":
        scores = denoise_scores.scores(model, options.data)
    else:
        scores = upscale_scores.scores(model, options.data, options.scans)
    if model.task != "upscale-slices":
        scores += measure_quality(process_of(model), model.name, doses=[0.25]).scores()
    return {"scores": scores}


if __name__ == "__main__":
    main()
