import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit
from PIL import Image

from steadfit import noise
from steadfit.research.plots import PLOTS

TRUTH = np.arange(150) % 3


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnose")
    x = np.random.default_rng(0).normal(4 * np.eye(3, 40)[TRUTH])
    np.savez(folder / "data.npz", x=x, y=noise.symmetric(TRUTH, 0.3))
    np.savez(folder / "clean.npz", x=x, y=TRUTH)
    pd.DataFrame({"row": range(150), "label": TRUTH}).to_csv(folder / "truth.csv", index=False)
    flags = ["--truth", folder / "truth.csv", "--out", folder, "--epochs", 20, "--noise-rate", 0.3, "--set", "width=64"]
    steadfit("diagnose", folder / "data.npz", *flags)
    return folder


@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_is_drawn(folder, name):
    assert np.asarray(Image.open(folder / f"{name}.png")).std() > 5


def test_cross_entropy_learns_the_true_classes_before_it_memorises(folder):
    epochs = pd.read_csv(folder / "memorisation.csv").query("method == 'ce'")
    assert epochs["wrong_corrected"].iloc[:3].max() > 0.5 and epochs["wrong_memorised"].iloc[-1] > 0.9


def test_cross_entropys_gradient_weight_is_one_less_the_confidence(folder):
    lines = pd.read_csv(folder / "gradient-weight.csv").query("method == 'ce'")
    np.testing.assert_allclose(lines["weight"], 1 - lines["confidence"], atol=1e-3)


def test_cdrs_layers_add_up_to_the_share_that_is_kept(folder):
    lines = pd.read_csv(folder / "critical-weights.csv").query("epoch == 1")
    assert np.average(lines["share"], weights=lines["weights"]) == pytest.approx(0.7, abs=0.01)


def test_a_table_and_a_plot_of_the_users_are_kept(folder, tmp_path):
    for name in ("drift.csv", "drift.png"):
        (tmp_path / name).write_text("mine")
    said = refusal("diagnose", folder / "data.npz", "--truth", folder / "truth.csv", "--out", tmp_path)
    assert "drift.csv would be replaced" in said
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]


def test_data_without_noise_gets_a_message(folder):
    assert "no noise" in refusal("diagnose", folder / "clean.npz", "--truth", folder / "truth.csv", "--out", folder)
