import numpy as np
import pytest

import tomolens as tl
from tomolens.core.volumes import on_grid
from tomolens.tasks.anatomy.lungs import find_lungs
from tomolens.tasks.nodules.phantom import NODULES, chest_phantom

GRID_MM = (1.5, 1.0, 1.0)


@pytest.fixture(scope="module")
def grid():
    return on_grid(chest_phantom(size=180), GRID_MM)


def index_of(grid, position_mm):
    return np.rint(grid.geometry.to_index(position_mm)).astype(int)


def test_a_nodule_on_the_wall_is_inside_and_the_body_wall_is_not(grid):
    lungs = find_lungs(grid)
    assert all(lungs.region[tuple(index_of(grid, annotation.position_mm))] for annotation in NODULES)
    assert not any(lungs.region[tuple(index_of(grid, at))] for at in [(150, 0, 0), (0, -150, 0), (0, 88, 0)])
    assert [lungs.side(index_of(grid, annotation.position_mm)) for annotation in NODULES] == ["right", "left"]


def test_cut_lungs_are_told_from_whole_ones(grid):
    assert find_lungs(grid).cut_off == ["top", "bottom"]
    whole = find_lungs(on_grid(chest_phantom(90, 120, 3.0), (3, 2, 2)))
    assert whole.cut_off == []
    assert whole.volume_ml == pytest.approx(2 * 4 / 3 * np.pi * 58 * 72 * 120 / 1000, rel=0.12)


def test_gas_in_the_bowel_is_not_lung(grid):
    gas = grid.with_hu(np.where(grid.hu < -500, -1000, grid.hu))
    assert find_lungs(gas).volume_ml == 0


def test_real_lungs_hold_their_nodule(shared):
    chest = on_grid(tl.read(shared / "scans" / "chest-LIDC-IDRI-0001"), GRID_MM)
    lungs, nodule = find_lungs(chest), index_of(chest, (56.2, 86.3, -115.9))
    assert 2500 < lungs.volume_ml < 7000 and not lungs.cut_off
    assert lungs.region[tuple(nodule)] and lungs.side(nodule) == "left"
