"""Copy a finished run into the package as a shipped model, with its test scores in its card."""

import hashlib
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import tomolens as tl
from benchmarks import denoise_scores, sharpen_scores, upscale_scores
from benchmarks.harness import parser
from benchmarks.scans import public_patients
from tomolens.models.card import CARD_FILE, NETWORK_FILE
from tomolens.models.registry import SHIPPED
from tomolens.models.runtime import OnnxFunction
from tomolens.studies.quality.study import measure_quality, process_of
from tomolens.training.export import load_tensors, to_onnx
from tomolens.training.learner import build_part
from tomolens.training.recipe import Part
from tomolens.training.run_folder import WEIGHTS_FILE

# Each has `ship(model, options)`, which gives the fields of the card that its test figures change.
SCORES = {
    "nodules": "nodule_scores",
    "nodule-masses": "nodule_masses",
    "nodule-outline": "nodule_volumes",
    "nodule-patches": "patch_scores",
    "bones": "bone_scores",
    "anatomy": "anatomy_scores",
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("run", type=Path)
    arguments.add_argument("--scans", type=Path, help="As for upscale_scores.py.")
    options = arguments.parse_args()
    model, graph = exported_afresh(options.run)
    card, files = model.card.model_copy(update=public_patients(model.card)), []
    # A paper's network keeps its validation scores. Its test scores are on its paper's page.
    if card.method == card.task:
        card = card.model_copy(update={"name": card.method, **tested(model, options)})
        files.append(WEIGHTS_FILE)
    folder = SHIPPED / card.method
    folder.mkdir(parents=True, exist_ok=True)
    for name in files:
        shutil.copyfile(options.run / name, folder / name)
    (folder / NETWORK_FILE).write_bytes(graph)
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")


def exported_afresh(run):
    """The run's model and graph by today's exporter, which may give a quicker one than the run's did."""
    model = tl.load_model(run)
    network = build_part(Part(**model.card.recipe["modules"]["network"]), "networks", "modules.network")
    network.load_state_dict(load_tensors(run / WEIGHTS_FILE)[0])
    graph = to_onnx(network)
    card = model.card.model_copy(update={"sha256": hashlib.sha256(graph).hexdigest()})
    return replace(model, function=OnnxFunction(graph), card=card), graph


def tested(model, options):
    if model.task in SCORES:
        return import_module(f"benchmarks.{SCORES[model.task]}").ship(model, options)
    if model.task == "denoise":
        return {"scores": denoise_scores.scores(model, options.data, options.scans)}
    if model.task == "sharpen":
        return {"scores": sharpen_scores.scores(model, options.data, options.scans)}
    scores = upscale_scores.scores(model, options.data, options.scans)
    if model.task != "upscale-slices":
        scores += measure_quality(process_of(model), model.name, doses=[0.25]).scores()
    return {"scores": scores}


if __name__ == "__main__":
    main()
