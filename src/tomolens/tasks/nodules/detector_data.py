"""Training patches for the nodule detector: real lungs, with real nodules blended in."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from pydantic import Field

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError, several
from tomolens.datasets.sampling import Sample
from tomolens.tasks.detection.backgrounds import Background, DetectorData, DetectorPatches
from tomolens.tasks.detection.patches import Pose, as_another_scanner
from tomolens.tasks.nodules.backgrounds import source_of
from tomolens.tasks.nodules.compositing import insert_lesion
from tomolens.tasks.nodules.crops import Crop
from tomolens.tasks.nodules.insertion import insert_nodule
from tomolens.tasks.nodules.lesions import MASS_MM, random_lesion

_EDGE = np.array([2, 3, 3])
_THICKEST_MM = 3.0
_BRIGHT_SHARE = 0.6
_SIMULATED_MM = (4.5, 26.0)


class NoduleData(DetectorData):
    """Nodules are inserted where the data has crops. Without them, `real_share` is at least half.

    Attributes:
        sizes_mm: The least and greatest diameter that is sought. Other lesions are left out of the loss.
        simulated_share: The share of inserted nodules that are simulated, and not taken from a crop.
        complete_labels: Whether masks and boxes hold every nodule of their scans, and not only its cancer.
    """

    depth: int = Field(default=24, ge=16, le=256)
    voxel_mm: tuple[float, float, float] = (1.5, 1.0, 1.0)
    inserted: int = Field(default=2, ge=0)
    real_share: float = Field(default=0.3, ge=0, le=1)
    mined_share: float = Field(default=0.45, ge=0, le=1)
    sizes_mm: tuple[float, float] = (0.0, 32.0)
    simulated_share: float = Field(default=0.2, ge=0, le=1)
    complete_labels: bool = True


class NoduleVolumes(DetectorPatches):
    """`target` numbers the core of each nodule. Its rim, doubtful ones and all but lung are ignored."""

    settings: NoduleData

    def __init__(
        self, backgrounds: Sequence[Background], crops: Sequence[Crop], settings: NoduleData
    ) -> None:
        least_mm, most_mm = settings.sizes_mm
        rows = ((one, row) for one in backgrounds for row in one.annotations)
        lesions = [(one, row[None, :3]) for one, row in rows if row[4] and least_mm <= row[3] <= most_mm]
        sizes = np.array([np.count_nonzero(one.arrays["region"][::4, ::4, ::4]) for one in backgrounds])
        real_share = settings.real_share if crops else max(settings.real_share, 0.5)
        super().__init__(backgrounds, settings, sizes, lesions, real_share)
        self.crops, self.voxel_mm = crops, np.array(settings.voxel_mm)
        self._source = lru_cache(4096)(lambda crop: source_of(crop, self.voxel_mm))
        self._indices = np.indices(self.shape, np.float32, sparse=True)
        if not (self.lesions or crops):
            raise TomolensError("No nodule is marked in the scans to train on.")
        self.slices = len(self.lesions) + len(crops)
        self.description = (
            f"{several(len(backgrounds), 'scan')} with {several(len(self.lesions), 'marked nodule')}"
        )
        if crops:
            self.description += f", and {several(len(crops), 'real nodule')} blended into them"

    def ordinary_places(self, rng: np.random.Generator, background: Background) -> Array:
        bright = len(background.arrays["bright"]) and rng.random() < _BRIGHT_SHARE
        return background.arrays["bright" if bright else "anywhere"]

    def patch(self, rng: np.random.Generator, background: Background, spot: Array, kept: bool) -> Sample:
        centre = spot + rng.uniform(-0.25, 0.25, 3) * self.shape
        pose = Pose.random(rng, centre, self.shape, self.voxel_mm, zoom=1.3)
        hu, weight = pose.cut(background.arrays["hu"]), np.zeros(self.shape, np.float32)
        inner = tuple(slice(edge, -edge) for edge in _EDGE)
        weight[inner] = pose.cut(background.arrays["region"], order=0)[inner]
        annotations = np.column_stack(
            [pose.within(background.annotations[:, :3]), background.annotations[:, 3:]]
        )
        annotations[:, 3] /= np.cbrt(abs(np.linalg.det(pose.matrix)))
        annotations = annotations[(np.abs(annotations[:, :3] - np.array(self.shape) / 2) < self.shape).all(1)]
        annotations = self._with_lesions(
            rng, hu, weight, annotations, pose.within(spot), background.thickness_mm
        )
        least_mm, most_mm = self.settings.sizes_mm
        annotations[:, 4] *= (least_mm <= annotations[:, 3]) & (annotations[:, 3] <= most_mm)
        target, pixel_mm = np.zeros(self.shape, np.float32), self.voxel_mm[1]
        for number, (*index, diameter_mm, counts) in enumerate(annotations, 1):
            offsets = zip(self._indices, index, self.voxel_mm, strict=True)
            distance_mm = np.sqrt(
                sum(np.square((axis - at) * mm, dtype=np.float32) for axis, at, mm in offsets)
            )
            core = (distance_mm < max(1.7 * pixel_mm, 0.22 * diameter_mm)) & (weight > 0) & bool(counts)
            # A large tumour is far from round, and has spurs.
            reach_mm = (0.6 if diameter_mm < MASS_MM else 0.75) * diameter_mm + 2.5 * pixel_mm
            weight[(distance_mm < reach_mm) & ~core & (target == 0)] = 0
            target[core] = number
        thickest = _THICKEST_MM / self.voxel_mm[0] if background.thickness_mm < 2.2 else 1
        hu = as_another_scanner(hu, rng, thickest, noise_hu=70 / pixel_mm)
        # Lungs differ in how much air they hold.
        hu = np.where(hu < 0, hu * np.float32(rng.uniform(0.9, 1.08)), hu)
        return {"input": hu[None], "target": target[None], "weight": weight[None]}

    def _with_lesions(
        self,
        rng: np.random.Generator,
        hu: Array,
        weight: Array,
        annotations: Array,
        spot: Array,
        thickness_mm: float,
    ) -> Array:
        """Inserts lesions into `hu`, in place, and adds their rows to `annotations`."""
        if not self.crops:
            return annotations
        places = np.argwhere(
            (weight[1:-1:2, 2:-2:2, 2:-2:2] > 0) & (hu[1:-1:2, 2:-2:2, 2:-2:2] < -500)
        ) * 2 + (1, 2, 2)
        for control in [False] * self.settings.inserted + [True]:
            source = self._source(self.crops[int(rng.integers(len(self.crops)))])
            # A nodule leaves the spot that the patch was chosen for as it is. A control may fall on anything.
            taken = annotations[:, :4] if control else np.vstack([annotations[:, :4], [*spot, 4.0]])
            if not control and rng.random() < self.settings.simulated_share:
                diameter_mm = float(np.exp(rng.uniform(*np.log(_SIMULATED_MM))))
                row = insert_lesion(rng, hu, self.voxel_mm, places, taken, diameter_mm, random_lesion)
            else:
                row = insert_nodule(
                    hu, self.voxel_mm, thickness_mm, source, places, taken, rng, control=control
                )
            if row is not None and not control:
                annotations = np.vstack([annotations, [*row, 1.0]])
        return annotations
