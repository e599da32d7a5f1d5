"""Which patients a model may be scored on."""

from collections.abc import Sequence

from tomolens.core.errors import TomolensError, list_names
from tomolens.datasets.patients import One, public_code
from tomolens.datasets.splits import known_patients, split_cohort
from tomolens.models.runtime import Model

_SPLITS = ("train", "validation", "test", "all")


def unseen(cohort: list[One], models: Sequence[Model], split: str | None) -> tuple[list[One], list[str]]:
    """The subjects to score, and notes on the choice.

    By default these are the test patients or, where the data marks none, those that no model trained on.
    """
    if split not in (None, *_SPLITS):
        raise TomolensError(f"The split is one of {', '.join(_SPLITS)}, not '{split}'.")
    test = split_cohort(cohort).test
    chosen = test or cohort if split is None else [s for s in cohort if split in ("all", s.split)]
    if split == "test":
        chosen = test
    if not chosen:
        raise TomolensError(f"The data marks no patient as {split}.")
    keys = [key for model in models if model.card for key in model.card.training_keys]
    seen = known_patients(chosen, keys)
    if not seen:
        return chosen, _unchecked(chosen, models)
    names = list_names(seen)
    if split not in (None, "test"):
        return chosen, [f"A model was trained on {names}, so these scores flatter it."]
    left = [series for series in chosen if series.patient not in seen]
    if test or not left:
        raise TomolensError(
            f"A model was trained on {names}, and cannot be tested on them. "
            'Give other patients, or pass `split="all"` to score them all the same.'
        )
    return left, [f"Left out, because a model was trained on them: {names}.", *_unchecked(left, models)]


def _unchecked(cohort: list[One], models: Sequence[Model]) -> list[str]:
    nameless = [
        one for one in cohort if one.patient.startswith("LUNA16-") and not any(map(public_code, one.keys))
    ]
    trained = (code for model in models if model.card for code in model.card.training_patients)
    if not (nameless and any(code.startswith("LIDC-IDRI-") for code in trained)):
        return []
    return [
        f"Overlap with training cannot be ruled out for {len(nameless)} of these scans, so the scores may "
        "flatter: a model learned from LIDC-IDRI's patients, and its card may not know all their series. "
        "Put the metadata.csv of LIDC-IDRI's download beside them to have it checked."
    ]
