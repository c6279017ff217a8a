import numpy as np
import pytest

from steadfit import noise

LABELS = np.arange(50_000) % 10


def transition(noisy):
    return np.bincount(10 * LABELS + noisy, minlength=100).reshape(10, 10) / 5000


@pytest.mark.parametrize(("inclusive", "kept", "moved"), [(False, 0.6, 0.4 / 9), (True, 0.64, 0.04)])
def test_symmetric_conventions(inclusive, kept, moved):
    expected = np.where(np.eye(10), kept, moved)
    np.testing.assert_allclose(transition(noise.symmetric(LABELS, 0.4, inclusive=inclusive)), expected, atol=0.02)


def test_pairflip_moves_to_the_next_class_and_wraps():
    expected = 0.6 * np.eye(10) + 0.4 * np.roll(np.eye(10), 1, axis=1)
    np.testing.assert_allclose(transition(noise.pairflip(LABELS, 0.4)), expected, atol=0.02)


def test_asymmetric_follows_the_map_once():
    assert noise.asymmetric(np.arange(10), 1.0, "mnist").tolist() == [0, 1, 7, 8, 4, 6, 5, 7, 8, 9]
    assert noise.asymmetric([0, 1, 2], 1.0, {0: 1, 1: 2}).tolist() == [1, 2, 2]


def test_instance_noise_has_its_rate_and_follows_the_inputs():
    side = np.random.default_rng(0).choice([-100.0, 100.0], len(LABELS))
    noisy = noise.instance(LABELS, 0.4, side[:, None])
    assert (noisy != LABELS).mean() == pytest.approx(0.4, abs=0.01)
    destinations = [np.bincount(noisy[(LABELS == 0) & (noisy != 0) & (side == s)]) for s in (-100, 100)]
    assert all(counts.max() > 0.95 * counts.sum() for counts in destinations)
    assert destinations[0].argmax() != destinations[1].argmax()


def test_seeded_and_leaves_its_input_alone():
    first, again, other = (noise.symmetric(LABELS, 0.4, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.array_equal(LABELS, np.arange(50_000) % 10)


def test_a_percentage_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1, not 40"):
        noise.symmetric(LABELS, 40)
