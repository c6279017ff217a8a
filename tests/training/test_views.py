"""Mirror images, lighting and blanked patches, in training and in prediction."""

import numpy as np
import pytest
import torch

from steadfit import Classifier, load
from steadfit.data.augment import lighting_of, relit
from steadfit.data.batches import Pixels
from steadfit.data.pixels import harmless_relighting
from steadfit.ranks import Ranks
from steadfit.training.batch import Batch
from steadfit.training.context import Context, Task
from steadfit.training.recipe import Recipe


def run_on(images, **recipe):
    rows = np.arange(len(images))
    task = Task(Pixels(images, [0.0], [1.0]), rows % 2, 2, rows, rows[:0])
    return Context(task, Recipe(**recipe), [], Ranks(torch.device("cpu")))


@pytest.mark.parametrize(("augment", "mirrorings"), [("shift-flip", 1), ("shift", 0)])
def test_an_image_is_mirrored_in_one_of_two_epochs(augment, mirrorings):
    images = np.zeros((40, 8, 8, 1), np.uint8)
    images[:, :, :4] = 1
    run, right_edges = run_on(images, augment=augment), []
    for run.epoch in (3, 4):
        right_edges.append(Batch(run, run.every_row, run.inputs.take(run.train_rows)).inputs[:, 0, 0, -1])
    assert sum(right_edges).tolist() == [mirrorings] * 40
    assert right_edges[0].sum() == 20 * mirrorings


@pytest.mark.parametrize("augment", ["shift-flip", "shift"])
def test_convnet_predicts_alike_for_mirror_images_only_if_it_trained_on_them(augment, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(40, 9, 10), dtype=np.uint8)
    model = Classifier(model="convnet", epochs=2, settings={"augment": augment, "width": 4})
    model.fit(images, np.arange(40) % 2).save(tmp_path / "run")
    plain, mirrored = (load(tmp_path / "run").predict_proba(each) for each in (images, images[:, :, ::-1]))
    assert np.allclose(plain, mirrored, atol=1e-6) == (augment == "shift-flip")


@pytest.mark.parametrize(
    ("augment", "cutout", "blank"), [("shift", True, 0.1), ("shift", False, 0.0), ("none", True, 0.0)]
)
def test_cutout_blanks_a_tenth_of_each_view(augment, cutout, blank):
    torch.manual_seed(0)
    run = run_on(np.ones((400, 32, 32, 1), np.uint8), augment=augment, cutout=cutout)
    batch = Batch(run, run.every_row, run.inputs.take(run.train_rows))
    for view in (batch.inputs, batch.view()):
        assert (view == 0).float().mean().item() == pytest.approx(blank, rel=0.05)


def test_relighting_changes_each_measure_by_up_to_its_reach_and_keeps_the_picture():
    torch.manual_seed(0)
    images = torch.randn(500, 3, 6, 6)
    images -= images.mean((2, 3), keepdim=True)
    views = relit(images, torch.tensor([0.2, 0.5, 0, 0, 0]))
    change = (lighting_of(views) - lighting_of(images)).abs().amax(0)
    assert change.tolist() == pytest.approx([0.2, 0.5, 0, 0, 0], abs=0.01)
    centred = views - views.mean((2, 3), keepdim=True)
    assert torch.cosine_similarity(centred.flatten(1), images.flatten(1)).min() > 0.9999


def lit(brightness):
    texture = np.random.default_rng(1).normal(size=(1, 4, 4, 1))
    return Pixels((texture + brightness[:, None, None, None]).astype(np.float32), [0.0], [1.0])


def test_brightness_varies_by_a_third_of_its_deviation_within_a_class():
    rng = np.random.default_rng(0)
    contrast, brightness, _ = harmless_relighting(lit(rng.normal(0, 2, 4000)), rng.integers(10, size=4000))
    assert brightness / 3**0.5 == pytest.approx(0.35 * 2, rel=0.1) and contrast < 1e-4


def test_brightness_that_tells_the_classes_apart_stays_despite_wrong_labels():
    rng = np.random.default_rng(0)
    truth = rng.integers(10, size=4000)
    labels = np.where(rng.random(4000) < 0.4, (truth + rng.integers(1, 10, 4000)) % 10, truth)
    assert harmless_relighting(lit(truth + rng.normal(0, 0.1, 4000)), labels)[1] < 0.25


@pytest.mark.parametrize(("augment", "varies"), [("shift", True), ("none", False)])
def test_only_augmented_views_are_relit(augment, varies):
    pixels = Pixels(np.ones((50, 4, 4, 1), np.uint8), [0.0], [1.0]).relighting(torch.tensor([0, 1.0, 0]))
    assert (pixels.view(pixels.take(torch.arange(50)), augment).std() > 0.3) == varies
