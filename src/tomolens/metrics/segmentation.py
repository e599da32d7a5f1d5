"""How well an outline agrees with the truth: pixel by pixel, and lesion by lesion."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from tomolens.core.arrays import Array

_BINS_PER_LOGIT, _MOST_LOGIT = 32, 32
_ZERO = _BINS_PER_LOGIT * _MOST_LOGIT


class Confusion(NamedTuple):
    """Pixels: lesion found, lesion missed, background taken for lesion, and background left alone."""

    found: int
    missed: int
    extra: int
    clear: int

    @property
    def sensitivity(self) -> float:
        return _share(self.found, self.found + self.missed)

    @property
    def specificity(self) -> float:
        return _share(self.clear, self.clear + self.extra)

    @property
    def accuracy(self) -> float:
        return _share(self.found + self.clear, sum(self))

    @property
    def dice(self) -> float:
        return _share(2 * self.found, 2 * self.found + self.missed + self.extra)


class PixelTally:
    """A histogram of each class's logits, so that any number of slices gives a confusion matrix."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, 2 * _ZERO), np.int64)

    def add(self, logits: Array, lesion: Array) -> None:
        bins = np.floor(logits * _BINS_PER_LOGIT).clip(-_ZERO, _ZERO - 1).astype(np.intp) + _ZERO
        bins[lesion] += 2 * _ZERO
        self._counts += np.bincount(bins.ravel(), minlength=self._counts.size).reshape(2, -1)

    @property
    def confusion(self) -> Confusion:
        """A pixel is called a lesion from a logit of 0, which is a probability of one half."""
        return self._from(_ZERO)

    def at_specificity(self, least: float) -> Confusion:
        """At the lowest threshold that is so specific."""
        clear = np.concatenate([[0], self._counts[0].cumsum()])
        return self._from(int(np.searchsorted(clear, least * clear[-1])))

    def _from(self, first: int) -> Confusion:
        (clear, missed), (extra, found) = (
            part.sum(1).tolist() for part in np.split(self._counts, [first], 1)
        )
        return Confusion(found, missed, extra, clear)


@dataclass(frozen=True)
class LesionOverlaps:
    """Attributes:
    ious: For each true lesion, its intersection over union with all the predicted ones that overlap it.
    false_alarms: The predicted lesions that overlap no true one.
    """

    ious: Array
    false_alarms: int
    cases: int = 1

    @classmethod
    def of(cls, predicted: Array, labels: Array) -> Self:
        """From a case's boolean volume, whose connected parts are lesions, and the numbered true ones."""
        parts, count = ndimage.label(predicted, np.ones((3, 3, 3)))
        sizes, true = np.bincount(parts[predicted], minlength=count + 1), labels > 0
        numbers, under = labels[true], parts[true]
        ious = []
        for number in np.unique(numbers):
            own = under[numbers == number]
            shared = np.count_nonzero(own)
            ious.append(shared / (len(own) + sizes[np.unique(own)].sum() - shared))
        return cls(np.array(ious), count - int(np.count_nonzero(np.unique(under))))

    def __add__(self, other: Self) -> Self:
        ious = np.concatenate([self.ious, other.ious])
        return type(self)(ious, self.false_alarms + other.false_alarms, self.cases + other.cases)

    def sensitivity(self, iou: float = 0.0) -> float:
        """The share of lesions whose IoU is above `iou`."""
        return _share(int((self.ious > iou).sum()), len(self.ious))

    @property
    def false_per_case(self) -> float:
        return self.false_alarms / self.cases


def _share(part: int, whole: int) -> float:
    return part / whole if whole else float("nan")
