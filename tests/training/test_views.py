"""Mirror images and blanked patches, in training and in prediction."""

import numpy as np
import pytest
import torch

from steadfit import Classifier, load
from steadfit.data.batches import Pixels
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
