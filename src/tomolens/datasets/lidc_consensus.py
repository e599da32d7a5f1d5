"""From the marks of LIDC-IDRI's four readers to one set of lesions, by LUNA16's rules."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from tomolens.core.marks import UNSIZED_MM, Mark, Region
from tomolens.io.lidc import ReaderMark

FEWEST_READERS = 3


def merged(marks: Sequence[ReaderMark]) -> list[Mark]:
    """The readers' marks as LUNA16 has them: a nodule counts if three drew it, and all else is doubtful.

    A nodule's centre and diameter are its readers' means, and its region is what half of them enclosed.
    """
    nodules = [_consensus(group) for group in _groups([mark for mark in marks if mark.kind == "nodule"])]
    return nodules + [Mark(mark.position_mm, UNSIZED_MM, False) for mark in marks if mark.kind != "nodule"]


def _groups(nodules: list[ReaderMark]) -> list[list[ReaderMark]]:
    """Joins marks whose balls touch, the nearest first, but never two of one reader."""

    def distance_mm(pair: tuple[ReaderMark, ReaderMark]) -> float:
        return float(np.linalg.norm(np.subtract(pair[0].position_mm, pair[1].position_mm)))

    group_of = {nodule: [nodule] for nodule in nodules}
    for pair in sorted(combinations(nodules, 2), key=distance_mm):
        both = group_of[pair[0]] + group_of[pair[1]]
        touch = distance_mm(pair) < sum(nodule.diameter_mm or 0 for nodule in pair) / 2
        if touch and len({nodule.reader for nodule in both}) == len(both):
            group_of.update(dict.fromkeys(both, both))
    return [group for nodule, group in group_of.items() if group[0] is nodule]


def _consensus(group: list[ReaderMark]) -> Mark:
    voxels = np.concatenate([mark.region.indices for mark in group if mark.region])
    corner = voxels.min(0)
    votes = np.zeros(np.ptp(voxels, axis=0) + 1, int)
    np.add.at(votes, tuple((voxels - corner).T), 1)
    x, y, z = np.mean([mark.position_mm for mark in group], axis=0).tolist()
    diameter_mm = float(np.mean([mark.diameter_mm or 0 for mark in group]))
    region = Region.around(votes >= min(len(group) / 2, votes.max()), corner)
    return Mark((x, y, z), diameter_mm, len(group) >= FEWEST_READERS, region)
