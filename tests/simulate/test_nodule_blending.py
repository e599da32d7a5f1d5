import numpy as np
import pytest

from tomolens.tasks.nodules.insertion import SourceNodule, insert_nodule

VOXEL_MM, NOTHING = np.ones(3), np.empty((0, 4))


@pytest.fixture
def source():
    """A solid ball 8 mm wide, from a lung much darker than its background's, with a wall beside it."""
    ball = np.linalg.norm(np.indices((15, 25, 25)) - np.reshape([7, 12, 12], (3, 1, 1, 1)), axis=0) <= 4
    hu = np.where(ball, 30, -950).astype(np.float32)
    hu[:, :, 20:] = 30
    return SourceNodule.from_crop(hu, ball, (1, 1, 1), VOXEL_MM)


def inserted(source, lung, taken=NOTHING, **options):
    hu = lung.copy()
    places, rng = np.array([[16, 16, 16]]), np.random.default_rng(0)
    return hu, insert_nodule(hu, VOXEL_MM, 1.0, source, places, taken, rng, vary=False, **options)


def test_only_the_nodule_is_carried_over(source):
    hu, row = inserted(source, np.full((32, 32, 32), -800, np.float32))
    distances = np.linalg.norm(np.indices(hu.shape) - row[:3].reshape(3, 1, 1, 1), axis=0)
    assert row[3] == pytest.approx(8, abs=0.3)
    assert hu[distances < 2].min() > -50 and hu.min() >= -800.01
    assert np.abs(hu[distances > 6.5] + 800).max() < 1


def test_a_wall_that_it_overlaps_grows_no_denser():
    ball = np.linalg.norm(np.indices((15, 15, 15)) - 7, axis=0) <= 4
    source = SourceNodule.from_crop(np.where(ball, 30, -850).astype(np.float32), ball, (1, 1, 1), VOXEL_MM)
    lung = np.full((32, 32, 32), -850, np.float32)
    lung[:, :, 19:] = 30
    hu, _ = inserted(source, lung)
    assert hu[16, 16, 16] > 0 and hu.max() < 31


def test_a_sham_adds_no_nodule(source):
    hu, row = inserted(source, np.full((32, 32, 32), -800, np.float32), control=True)
    assert row is not None and np.abs(hu + 800).max() < 150


@pytest.mark.parametrize(("host_hu", "taken"), [(30, NOTHING), (-800, np.array([[16, 16, 20, 6]]))])
def test_it_is_never_buried_in_tissue_or_put_on_another(source, host_hu, taken):
    hu, row = inserted(source, np.full((32, 32, 32), host_hu, np.float32), taken)
    assert row is None and (hu == host_hu).all()
