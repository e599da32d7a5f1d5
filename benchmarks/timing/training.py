"""Training throughput of the default recipes, with their own batches. No weights are kept."""

import time

import tomolens as tl
from benchmarks.timing.costs import command_cost, duration, table
from tomolens.datasets.splits import split_cohort
from tomolens.tasks import task_data_for
from tomolens.tasks.nodules.phantom import chest_phantom
from tomolens.training.learner import Learner, launch
from tomolens.training.recipe import load_recipe


def throughput(inputs):
    steps, pairs, nodules = (
        1 if inputs.quick else 6,
        inputs.data / "low-dose" / "train",
        inputs.data / "nodules",
    )
    # The real studies are test patients, so a phantom stands in where a recipe needs a whole thin scan.
    phantom = tl.write(chest_phantom(48, 256, 1.25, nodules=False), inputs.work / "phantom.nii")
    data = {
        "denoise": [pairs],
        "upscale": [pairs],
        "upscale-slices": [phantom],
        "nodules": [phantom, nodules],
        "nodule-patches": [nodules],
        "nodule-outline": [nodules],
        "bones": [inputs.data / "bone" / "skeleton" / "ct.nii.gz"],
    }
    rows = [_row(name, paths, steps, inputs.work / "cache") for name, paths in data.items()]
    run = ["--data", pairs, "--out", inputs.work / "run", "--set", f"steps={steps}", "--set", "validations=1"]
    whole = command_cost("train", "denoise", *run)
    return (
        table(["Recipe", "Batch", "A step", "Of which making the batch", "Patches a second"], rows)
        + f"\n\n- `tomolens train denoise`, {steps} steps with validation and export: {whole}."
    )


def _row(name, paths, steps, cache):
    recipe = load_recipe(name, {"device": "cpu"})
    task_data, learner, drawing = task_data_for(recipe.task), Learner(recipe, launch(recipe)), []
    settings = task_data.parse(recipe.data)
    cohort = split_cohort(task_data.usable(task_data.open(paths), settings), recipe.split).train
    sampler = task_data.sampler(cohort, settings, cache)

    def draw(rng, count):
        start = time.perf_counter()
        batch = sampler.batch(rng, count)
        drawing.append((time.perf_counter() - start, batch["input"].shape))
        return batch

    learner.step(0, 0.5, recipe.rate, sampler.batch)
    start = time.perf_counter()
    for number in range(steps):
        learner.step(number + 1, 0.5, recipe.rate, draw)
    taken = time.perf_counter() - start
    times, shapes = zip(*drawing, strict=True)
    shape, rate = " x ".join(map(str, shapes[0])), steps * recipe.batch / taken
    return [f"`{name}`", shape, duration(taken / steps), f"{sum(times) / taken:.0%}", f"{rate:,.0f}"]
