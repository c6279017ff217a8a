import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit

from steadfit import noise

TRUTH = np.arange(600) % 3


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(600, 4)).round(2)
    np.savez("data.npz", x=x, y=TRUTH)
    table = {"code": "007", "size": x[:, 0], "label": np.array(["cat", "dog", "owl"])[TRUTH]}
    pd.DataFrame(table).to_csv("pets.csv", index=False)


@pytest.mark.parametrize("kind", ["symmetric", "pairflip"])
def test_arrays_get_the_librarys_noise_and_the_truth_is_kept(kind):
    steadfit(*f"corrupt data.npz --noise {kind} --rate 0.3 --seed 4 --out out.npz --truth truth.csv".split())
    assert np.array_equal(np.load("out.npz")["y"], getattr(noise, kind)(TRUTH, 0.3, seed=4))
    assert np.array_equal(np.load("out.npz")["x"], np.load("data.npz")["x"])
    assert np.array_equal(pd.read_csv("truth.csv")["label"], TRUTH)


def test_a_table_changes_only_in_the_mapped_labels():
    printed = steadfit("corrupt", "pets.csv", "--noise=asymmetric", "--map=cat:owl", "--rate=1", "--out=out.csv")
    assert "Changed 200 of 600" in printed.out
    pd.testing.assert_frame_equal(
        pd.read_csv("out.csv", dtype=str), pd.read_csv("pets.csv", dtype=str).replace("cat", "owl")
    )


def test_instance_noise_has_about_its_rate():
    steadfit("corrupt", "data.npz", "--noise=instance", "--rate=0.3", "--out=out.npz")
    assert np.mean(np.load("out.npz")["y"] != TRUTH) == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--noise asymmetric --rate 0.2 --out out.csv", "--map"),
        ("--noise asymmetric --map cat:fox --rate 0.2 --out out.csv", "fox"),
        ("--noise symmetric --rate 20 --out out.csv", "20"),
        ("--noise symmetric --rate 0.2 --out pets.csv", "pets.csv"),
    ],
)
def test_a_wrong_flag_is_named(flags, cause):
    assert cause in refusal("corrupt", "pets.csv", *flags.split())
