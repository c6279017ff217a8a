"""Whole fits on a real GPU, from the command line, and their RUNs on a machine without one."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from commands import steadfit
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from tiny_models import save_image_model, save_text_model

from steadfit import noise

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

PIXELS, DIGITS = (values[:900] for values in load_digits(return_X_y=True))
COLOURS = np.arange(240) % 3


def digit_images(folder):
    np.savez(folder / "data.npz", x=(15 * PIXELS).astype(np.uint8).reshape(-1, 8, 8), y=noise.symmetric(DIGITS, 0.2))
    return folder / "data.npz", DIGITS


def digit_table(folder):
    table = pd.DataFrame(PIXELS).add_prefix("pixel").assign(label=noise.symmetric(DIGITS, 0.2))
    table.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv", DIGITS


def colour_images(folder):
    save_image_model(folder / "encoder", "vit")
    pixels = np.random.default_rng(0).integers(0, 99, (240, 32, 32, 3)) + 150 * np.eye(3)[COLOURS, None, None]
    np.savez(folder / "data.npz", x=pixels.astype(np.uint8), y=noise.symmetric(COLOURS, 0.2))
    return folder / "data.npz", COLOURS


def colour_texts(folder):
    save_text_model(folder / "encoder")
    random, names = np.random.default_rng(0), ["red", "green", "blue"]
    texts = [" ".join([*random.choice(["a", "the", "cat", "dog"], 6), *[names[each]] * 6]) for each in COLOURS]
    pd.DataFrame({"text": texts, "label": noise.symmetric(COLOURS, 0.2)}).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv", COLOURS


FINE_TUNING = "--model encoder --method ce --set finetune=true --set lr=0.01 --epochs 10"
FITS = {
    "images": (digit_images, "--no-pretrained --epochs 20"),
    "images with gss": (digit_images, "--no-pretrained --model convnet --method gss-ssl --epochs 20"),
    "table": (digit_table, "--effort best"),
    "table with cdr": (digit_table, "--method cdr"),
    "n-grams": (colour_texts, "--no-pretrained --text text"),
    "frozen text encoder": (colour_texts, "--model encoder --text text"),
    "frozen image encoder": (colour_images, "--model encoder"),
    "fine-tuned text encoder": (colour_texts, f"{FINE_TUNING} --text text"),
    "fine-tuning on trial": (colour_texts, "--model encoder --set finetune=true --text text"),
    "fine-tuned image encoder": (colour_images, FINE_TUNING),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_learns_finds_wrong_labels_and_predicts_the_same_without_a_gpu(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data, flags = FITS[name]
    data, truth = write_data(tmp_path)
    steadfit("fit", data, "--out", "run", "--device", "cuda", *flags.split())
    steadfit("predict", "run", data, "--out", "gpu.csv", "--probabilities", "--device", "cuda")
    command = [sys.executable, "-m", "steadfit", "predict", "run", data, "--out", "cpu.csv", "--probabilities"]
    subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)

    gpu, cpu, labels = pd.read_csv("gpu.csv"), pd.read_csv("cpu.csv"), pd.read_csv("run/labels.csv")
    assert (gpu["predicted"] == truth).mean() > 0.85
    assert roc_auc_score(labels["given"] != truth[labels["row"]], labels["p_wrong"]) > 0.9
    pd.testing.assert_frame_equal(gpu, cpu, atol=1e-3)
