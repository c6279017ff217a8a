import pickle
import random
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn
from torch.utils.data import TensorDataset

import steadfit
from steadfit import Classifier
from steadfit.errors import DataWarning

X, TRUTH = make_blobs(120, centers=6 * np.eye(3, 4), random_state=0)
WRONG = np.arange(0, 120, 10)
Y = np.where(np.arange(120) % 10, TRUTH, (TRUTH + np.arange(120) // 10 % 2 + 1) % 3)
NAMES = np.array(["cat", "dog", "owl"])
TEXTS = [f"it {('purrs', 'barks', 'hoots')[true]} on day {row}" for row, true in enumerate(TRUTH)]
PIXELS = np.random.default_rng(0).integers(0, 100, (120, 16, 16, 3), np.uint8)
PIXELS[np.arange(120), :, :, TRUTH] += 150
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    shop=pd.Categorical(np.resize(["north", "south", None], 120)), day=pd.date_range("2024-01-01", periods=120)
)
# Repeated rows and weighted ones fall into other folds, as under any cross-validation.
NOT_AS_REPEATS = {f"check_sample_weight_equivalence_on_{kind}_data": "folds" for kind in ("dense", "sparse")}


def quick(**parameters):
    return Classifier(effort="quick", pretrained=False, **parameters)


def small_module():
    return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A folder with a tiny untrained classifier and its tokenizer."""
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizerFast

    folder = tmp_path_factory.mktemp("bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "it", "purrs", "barks", "hoots", "on", "day"]
    (folder / "vocab.txt").write_text("\n".join(words))
    BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(words), max_position_embeddings=32, num_labels=3, initializer_range=0.2, **sizes)
    BertForSequenceClassification(config).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADFIT_CACHE", str(tmp_path / "cache"))


@pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")
@parametrize_with_checks([Classifier(effort="quick")], expected_failed_checks=lambda _: NOT_AS_REPEATS)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_a_fit_finds_the_wrong_labels():
    model = quick().fit(X, NAMES[Y])
    audit = model.audit_
    assert list(audit) == [
        "row",
        "id",
        "given",
        "suggested",
        "p_suggested",
        "p_wrong",
        "flagged",
        "duplicate_of",
        "outlier",
        "reason",
    ]
    assert audit["row"][audit["flagged"]].tolist() == WRONG.tolist()
    assert audit["suggested"].tolist() == model.predict(X).tolist() == NAMES[TRUTH].tolist()
    assert model.classes_.tolist() == NAMES.tolist()
    assert model.noise_rate_ == pytest.approx(0.1, abs=0.02)
    assert model.transition_.diagonal() == pytest.approx(0.9, abs=0.1)
    assert model.history_["epoch"].iloc[0] == 1


def test_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(TfidfVectorizer(), quick())
    scores = cross_val_score(pipeline, TEXTS, Y, cv=2)
    assert scores == pytest.approx(0.9, abs=0.04)


def test_metadata_routing_reaches_the_fit():
    with config_context(enable_metadata_routing=True):
        model = quick().set_fit_request(sample_weight=True)
        routed = make_pipeline(model).fit(X, Y, sample_weight=(Y != 2) * 1.0)
        assert 2 not in routed.predict(X) and routed.score(X, TRUTH) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "inputs", [X.tolist(), torch.tensor(X), sparse.csr_array(X), FRAME, TEXTS, pd.Series(TEXTS)], ids=type
)
def test_any_container(inputs):
    assert quick().fit(inputs, Y).score(inputs, TRUTH) > 0.97


@pytest.mark.parametrize("classes", [[3, 7, 400], [-1.0, 0.0, 1.0], ["007", "NA", "None"], [False, True, True]])
def test_classes_come_back_as_given(classes, tmp_path):
    labels = np.array(classes)[TRUTH]
    quick().fit(X, labels).save(tmp_path)
    model = steadfit.load(tmp_path)
    for found in (model.predict(X), model.audit_["given"], model.audit_["suggested"]):
        assert list(map(repr, found.tolist())) == list(map(repr, labels.tolist()))


def test_a_dataframe_is_read_by_its_names(tmp_path):
    frame = FRAME.assign(visit=np.arange(120), pet=NAMES[Y]).set_axis(np.arange(120)[::-1])
    with pytest.warns(DataWarning, match="'visit' was left out"):
        model = quick().fit(frame, "pet")
    model.save(tmp_path)
    for each in (model, steadfit.load(tmp_path)):
        assert each.feature_names_in_.tolist() == [*FRAME, "visit"] and each.n_features_in_ == 7
    assert np.array_equal(model.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(FRAME))
    with pytest.raises(ValueError, match="lacks 'visit'"):
        quick().fit(frame, "pet", keep=["visit"]).predict(FRAME)


def test_missing_labels_and_a_class_of_one_row():
    labels = [None, np.nan, "emu", *NAMES[TRUTH[3:]]]
    with pytest.warns(DataWarning) as warned:
        model = quick().fit(X, labels)
    assert [str(each.message)[:18] for each in warned] == ["No label in 2 rows", "Only one or two ro"]
    assert model.audit_["suggested"][:2].tolist() == NAMES[TRUTH[:2]].tolist()
    assert not model.audit_["flagged"][:2].any()
    assert model.predict_proba(X).shape == (120, 4)


def test_checked_rows_are_fixed_and_saved(tmp_path):
    model = quick().fit(X, Y, checked={0: Y[0], 10: TRUTH[10]})
    assert model.audit_.loc[[0, 10], ["suggested", "p_wrong", "flagged"]].to_numpy().tolist() == [
        [Y[0], 0, False],
        [TRUTH[10], 1, False],
    ]
    model.save(tmp_path)
    with pytest.raises(ValueError, match="overwrite=True"):
        model.save(tmp_path)
    quick().fit(X, Y).save(tmp_path, overwrite=True)
    assert pd.read_csv(tmp_path / "checked.csv")["label"].tolist() == [Y[0], TRUTH[10]]


def test_image_paths(tmp_path):
    paths = [tmp_path / f"{row}.png" for row in range(60)]
    for path, pixels in zip(paths, PIXELS, strict=False):
        Image.fromarray(pixels).save(path)
    paths[5].write_text("no image")
    with pytest.warns(DataWarning, match="5.png"):
        model = quick(model="linear").fit(paths, TRUTH[:60])
        with pytest.raises(ValueError, match=r"Row 5 .* cannot be classified"):
            model.predict(paths)
    assert model.audit_["row"].tolist() == [row for row in range(60) if row != 5]
    assert model.predict(list(map(str, paths[6:]))).tolist() == TRUTH[6:60].tolist()
    assert model.predict(PIXELS[60:]).tolist() == TRUTH[60:].tolist()


@pytest.mark.parametrize("method", ["auto", "gss-sb"])
def test_ones_own_module_and_a_dataset_without_y(method, tmp_path):
    module, dataset = small_module(), TensorDataset(torch.tensor(X), torch.tensor(Y))
    before = module[0].weight.clone()
    model = Classifier(method, module, epochs=10).fit(dataset)
    assert torch.equal(module[0].weight, before)
    assert model.score(dataset, TRUTH) > 0.95
    assert model.module_(torch.tensor(X).float()).argmax(1).tolist() == model.predict(X).tolist()

    model.save(tmp_path)
    assert np.array_equal(steadfit.load(tmp_path, small_module()).predict_proba(X), model.predict_proba(X))
    for other, message in ((None, "module of your own"), (nn.Linear(4, 3), "do not fit this module")):
        with pytest.raises(ValueError, match=message):
            steadfit.load(tmp_path, other)


@pytest.mark.parametrize(
    ("module", "message"),
    [(nn.Linear(4, 2), "each of the 3 classes"), (nn.Linear, "torch.nn.Module")],
)
def test_a_module_that_does_not_suit_the_data_gets_a_message(module, message):
    with pytest.raises(ValueError, match=message):
        Classifier(model=module).fit(X, Y)


@pytest.mark.parametrize("tokenised", [False, True])
def test_a_hugging_face_classifier(bert, tokenised, tmp_path):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    module, tokenizer = AutoModelForSequenceClassification.from_pretrained(bert), AutoTokenizer.from_pretrained(bert)
    inputs = [dict(tokenizer(text), label=y) for text, y in zip(TEXTS, Y, strict=True)] if tokenised else TEXTS
    model = Classifier("ce", module, epochs=8, settings={"lr": 0.01, "validation": 0}).fit(
        inputs, None if tokenised else Y
    )
    assert model.score(inputs, TRUTH) == 1
    model.save(tmp_path / "run")
    assert np.array_equal(steadfit.load(tmp_path / "run", module).predict_proba(inputs), model.predict_proba(inputs))


KINDS = {
    "auto on a table": (FRAME, {"epochs": 2}),
    "auto on a sparse matrix": (sparse.csr_matrix(X), {}),
    "n-grams beside a table": (FRAME.assign(note=TEXTS), {"effort": "quick", "pretrained": False}),
    "linear": (TEXTS, {"model": "linear", "pretrained": False, "epochs": 1}),
    "two mlps": (X, {"method": "co-teaching", "model": "mlp", "noise_rate": 0.1, "epochs": 1}),
    "lenet": (PIXELS, {"method": "ce", "model": "lenet", "epochs": 1}),
    "convnet": (PIXELS, {"pretrained": False, "epochs": 1, "settings": {"width": 8}}),
    "resnet": (PIXELS[:24, :8, :8], {"method": "ce", "model": "resnet18", "epochs": 1}),
    "a frozen encoder": (TEXTS, {"model": "hf:{}", "effort": "quick"}),
    "a fine-tuned encoder": (TEXTS, {"model": "hf:{}", "epochs": 1, "settings": {"finetune": True}}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_is_the_same_after_it_is_moved(kind, tmp_path, request):
    inputs, parameters = KINDS[kind]
    if "encoder" in kind:
        parameters = parameters | {"model": parameters["model"].format(request.getfixturevalue("bert"))}
    model = Classifier(**parameters).fit(inputs, NAMES[Y[: np.shape(inputs)[0]]])
    model.save(tmp_path / "run")
    loaded = steadfit.load(shutil.move(tmp_path / "run", tmp_path / "moved"))
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(inputs), model.predict_proba(inputs))
    pd.testing.assert_frame_equal(loaded.audit_, model.audit_)
    assert np.array_equal(loaded.transition_, model.transition_)
    assert loaded.get_params() == model.get_params() | {"random_state": 0}


@pytest.mark.parametrize("kind", ["auto on a table", "two mlps", "convnet"])
def test_the_seed_alone_decides_and_the_callers_randomness_is_left_alone(kind, tmp_path):
    def draws_after(global_seed, work):
        random.seed(global_seed), np.random.seed(global_seed), torch.manual_seed(global_seed)
        work()
        return random.random(), np.random.random(), torch.rand(1).item()

    def use():
        clone(model).fit(inputs, Y).save(tmp_path, overwrite=True)
        results.append(steadfit.load(tmp_path).predict_proba(inputs))

    inputs, parameters = KINDS[kind]
    model, results = Classifier(**parameters, random_state=3), []
    for global_seed in (1, 2):
        assert draws_after(global_seed, use) == draws_after(global_seed, list)
    assert np.array_equal(*results)
    assert not np.array_equal(model.set_params(random_state=4).fit(inputs, Y).predict_proba(inputs), results[0])


def test_silent_unless_verbose(capfd):
    quick().fit(X, Y)
    assert capfd.readouterr() == ("", "")
    quick(verbose=True).fit(X, Y)
    out, err = capfd.readouterr()
    assert out == "" and "Method: " in err
