"""Which features a text's language gets. Tiny models stand in for both encoders."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import steadfit
from tiny_models import save_text_model

from steadfit import Classifier, load
from steadfit.cli import main
from steadfit.errors import InputError
from steadfit.models.pretrained import Backbone
from steadfit.pipeline import text_encoders
from steadfit.pipeline.plan import make_plan
from steadfit.pipeline.text_encoders import choose_for
from steadfit.training.checkpoints import Checkpoints

ENGLISH = "the dog the cat a red dog the green cat"  # within the tiny vocabulary
GERMAN = "Die Lieferung kam viel zu spät, und die Verpackung war beschädigt."
SPANISH = "El paquete llegó muy tarde y la caja estaba rota, así que lo devolví."
CHINESE = "这家酒店的房间很干净，服务也很好，我们下次还会再来。"
WELSH = "Roedd y parsel yn hwyr iawn ac roedd y bocs wedi torri."
HAUSA = "Shugaban kasa ya ce za a gina sabbin makarantu a jihar Kano."
CODES = "POS 448121 KHGBNA*XZQ 99/3 QWKZX"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("TEXT_ENCODER", "MULTILINGUAL_ENCODER")}
    for folder in folders.values():
        save_text_model(folder)
    return folders


@pytest.fixture(autouse=True)
def encoders(folders, monkeypatch):
    for name, folder in folders.items():
        monkeypatch.setattr(text_encoders, name, f"hf:{folder}")
    return dict(zip(("english", "multilingual"), (Backbone.resolve(str(f)) for f in folders.values()), strict=True))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([ENGLISH], ["english"]),
        ([GERMAN], ["multilingual", None]),
        ([CHINESE, ""], ["multilingual", None]),
        ([GERMAN, SPANISH, CHINESE, ENGLISH], ["multilingual", None]),
        ([ENGLISH] * 60 + [GERMAN], ["english"]),
        ([WELSH], [None]),
        ([HAUSA, HAUSA, GERMAN], [None]),
        ([CODES], [None]),
        (["", " "], [None]),
    ],
)
def test_the_choice_follows_the_language_and_loads_no_weights(encoders, monkeypatch, texts, expected):
    monkeypatch.delattr(Backbone, "load")
    assert choose_for(np.array(texts, object)).backbones == tuple(map(encoders.get, expected))


def test_a_language_that_no_encoder_knows_needs_no_download(monkeypatch):
    monkeypatch.delattr(Backbone, "resolve")
    assert choose_for(np.array([HAUSA], object)).reason.endswith("no default encoder knows its language (ha)")


def test_without_the_multilingual_encoder_no_other_model_is_taken(monkeypatch, tmp_path):
    monkeypatch.setattr(text_encoders, "MULTILINGUAL_ENCODER", f"hf:{tmp_path}")
    with pytest.raises(InputError, match=r"could not be downloaded.*--no-pretrained"):
        choose_for(np.array([GERMAN], object))


def test_keywords_that_the_encoder_misses_are_learned_and_stored(tmp_path):
    texts = [f"{GERMAN} {('Rechnung', 'Versand')[row % 2]} {row}" for row in range(30)]
    model, new = Classifier(effort="quick").fit(texts, np.arange(30) % 2), [f"{GERMAN} Versand", f"{GERMAN} Rechnung"]
    model.save(tmp_path)
    assert model.predict(new).tolist() == [1, 0]
    assert np.array_equal(load(tmp_path).predict_proba(new), model.predict_proba(new))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("chosen", [False, True], ids=["default", "chosen"])
def test_a_fit_resumes_on_the_features_that_it_began_with(tmp_path, monkeypatch, chosen, version):
    def save_and_stop(self, name, snapshot):
        identity = {key: value for key, value in self.identity.items() if (key, value) != ("plan", 1)}
        save(replace(self, identity=identity), name, snapshot)  # the first release names no version
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    save_text_model(tmp_path / "cls", {"pooling_mode": "cls"})
    pd.DataFrame({"text": [f"{GERMAN} {row}" for row in range(30)], "label": np.arange(30) % 2}).to_csv(
        "a.csv", index=False
    )
    command = ["fit", "a.csv", "--out", "run", "--method", "ce", "--epochs", "2", *["--model", "cls"] * chosen]
    save = Checkpoints.save
    with monkeypatch.context() as patch, suppress(SystemExit, KeyboardInterrupt):
        patch.setattr("steadfit.pipeline.job.make_plan", partial(make_plan, version=version))
        patch.setattr(Checkpoints, "save", save_and_stop)
        main(command)
    assert any(Path("run/checkpoints").glob("*.checkpoint"))
    steadfit(*command, "--resume")
    blocks = json.loads(Path("run/run.json").read_text())["inputs"]["config"]["blocks"]
    assert not any(block["allows_int16"] for block in blocks)
    if chosen:
        assert blocks[0]["backbone"]["pooling"] == {1: None, 2: "cls"}[version]
    else:
        assert [bool(block["backbone"]) for block in blocks] == {1: [False], 2: [True, False]}[version]
