import numpy as np
import pytest
from scipy.spatial.distance import cdist

from steadfit.audit import search
from steadfit.audit.search import nearest


def test_few_rows_get_their_exact_neighbours_however_far_from_the_origin():
    points = (np.random.default_rng(0).normal(size=(200, 5)) + 1000).astype(np.float32)
    truth = cdist(points, points) + np.diag(np.full(200, np.inf))
    positions, distances = nearest(points, 4)
    assert np.array_equal(positions, truth.argsort(1)[:, :4])
    assert distances == pytest.approx(np.sort(truth)[:, :4], abs=1e-4)


def test_missing_neighbours_are_marked():
    positions, distances = nearest(np.array([[0], [3]], np.float32), 3, np.array([[1]], np.float32))
    assert (positions.tolist(), distances.tolist()) == ([[0, 1, -1]], [[1, 2, np.inf]])


@pytest.mark.parametrize("in_regions", [False, True])
def test_many_rows_still_find_their_copies(in_regions, monkeypatch):
    if in_regions:
        monkeypatch.setattr(search, "MOST_IN_REGION", 3000)
        monkeypatch.setattr(search, "REGION_ROWS", 1500)
    points = np.random.default_rng(0).normal(size=(8000, 16)).astype(np.float32)
    points[-300:] = points[:300].round(1)
    positions = nearest(points, 5).positions
    assert np.mean(positions[-300:, 0] == np.arange(300)) > 0.99
    assert all(len({row, *own}) == 6 for row, own in enumerate(positions.tolist()))
    assert np.mean(nearest(points[:-300], 5, points[-300:]).positions[:, 0] == np.arange(300)) > 0.99
