import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load, save
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from steadfit.data.cells import object_array
from steadfit.data.examples import Column
from steadfit.errors import DataWarning
from steadfit.features import ngrams, tabular
from steadfit.features.ngrams import NgramFeatures
from steadfit.features.tabular import TableFeatures
from steadfit.io.objects import as_examples
from steadfit.pipeline.options import Options
from steadfit.pipeline.plan import make_plan
from steadfit.ranks import Ranks


def restored(features):
    config, arrays = features.state()
    return type(features).from_state(json.loads(json.dumps(config)), load(save(arrays)))


def features_of(kind, values, later=None):
    features = restored(TableFeatures.fit([Column("a", kind, values)]))
    return features.transform([Column("a", kind, values if later is None else later)])


def test_numbers_are_standardised_and_gaps_are_flagged():
    features = features_of("number", 1e9 + np.array([1, 3, np.nan, np.inf]))
    assert (features.dtype, features.tolist()) == (np.float32, [[-1, 0], [1, 0], [0, 1], [0, 1]])


def whole_features(X, later=None):
    """Those of a plan for X, after it was stored."""
    examples, ranks = as_examples(X, np.arange(X.shape[0]) % 2), Ranks.alone("cpu")
    features = make_plan(examples, Options(pretrained=False)).representation
    first = features.fit_transform(examples, ranks).store
    again = (
        restored(features)
        .transform(as_examples(X if later is None else later, None, schema=examples.schema), ranks)
        .store
    )
    first, again = (each.toarray() if sparse.issparse(each) else np.asarray(each) for each in (first, again))
    assert np.array_equal(first, again)
    return first, features.table_width


@pytest.mark.parametrize("padding", [1, 30, 100])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_matrix, lambda x: pd.DataFrame(x).add_prefix("x")])
def test_padding_with_zeros_leaves_the_features_as_they_are(form, padding, monkeypatch):
    monkeypatch.setattr(tabular, "_SAMPLE_VALUES", 1500)  # so that the spreads come from a sample of the rows
    random = np.random.default_rng(0)
    values = random.lognormal(size=(600, 4))
    values[::9, 1] = np.nan
    places = random.integers(0, 5, padding)
    expected, width = whole_features(form(values))
    found, padded_width = whole_features(form(np.insert(values, places, 0, 1)), form(np.insert(values, places, 7, 1)))
    assert np.array_equal(found, expected) and padded_width == width == expected.shape[1]


@pytest.mark.parametrize(
    "cells", [np.arange(40.0) ** 2, ["red", "red", "blue", "blue"] * 10, [f"a long note on row {i}" for i in range(40)]]
)
def test_constant_columns_of_any_kind_have_no_features(cells):
    table = pd.DataFrame({"own": cells})
    padded = table.assign(year=2024.0, gap=np.nan, town="Oslo", day=pd.Timestamp("2024-03-01"))
    expected, width = whole_features(table)
    found, padded_width = whole_features(padded, padded.assign(year=1.0, gap=2.0, town="Rome"))
    assert np.array_equal(found, expected) and padded_width == width


def test_a_column_that_varies_in_one_late_row_or_only_by_its_gaps_is_kept(monkeypatch):
    monkeypatch.setattr(tabular, "_CHUNK_VALUES", 6)
    values = np.array([[0, 1, np.nan], [0, np.nan, np.inf], [0, 1, np.nan], [2, 1, np.nan]])
    assert TableFeatures.fit([Column("a", "vectors", values)]).parts[0].kept.tolist() == [0, 1]


def test_data_in_which_nothing_varies_has_one_feature():
    assert whole_features(np.ones((4, 3)))[0].tolist() == [[0]] * 4


def test_a_fit_that_an_earlier_version_began_keeps_its_features():
    examples = as_examples(pd.DataFrame({"zero": 0.0, "town": list("aaaaabbbbbc")}), np.arange(11) % 2)
    plans = (make_plan(examples, Options(), version) for version in (2, 3))
    assert [plan.representation.fit_transform(examples, Ranks.alone("cpu")).shape for plan in plans] == [(5,), (3,)]


def test_an_outlier_does_not_flatten_the_rest():
    features = features_of("number", np.append(np.random.default_rng(0).normal(size=500), 1e9))
    assert features[:-1].std() == pytest.approx(1, abs=0.1)
    assert 3 < features[-1, 0] < 25


def test_rare_and_unseen_categories_share_a_feature():
    features = features_of("category", object_array("a" * 6 + "b" * 5 + "c" * 4), object_array("bacd"))
    assert features.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1]]
    assert features_of("category", object_array(str(i // 5) for i in range(2000))).shape == (2000, 257)


def test_a_rare_yes_is_still_known_in_other_spellings():
    features = features_of("category", object_array(["no"] * 9 + ["yes"]), object_array(["False", "Y"]))
    assert features.tolist() == [[1, 0, 0], [0, 1, 0]]


def test_dates_give_a_trend_and_the_cycles_they_cover():
    features = features_of("date", np.arange(30.0))
    assert features.shape == (30, 3)
    assert np.all(np.diff(features[:, 0]) > 0)
    np.testing.assert_allclose(features[7:, 1:], features[:-7, 1:], atol=1e-6)


def test_sparse_vectors_stay_sparse():
    features = features_of("vectors", sparse.csr_matrix([[0, -4, 0], [2, 1, 0]]))
    assert (features.format, features.toarray().tolist()) == ("csr", [[0, -1], [1, 0.25]])


def test_dense_vectors_take_one_copy():
    columns = [Column("x", "vectors", np.ones((100_000, 384), dtype=np.float32))]
    columns[0].values[-1, 1:] = 0
    tracemalloc.start()
    TableFeatures.fit(columns).transform(columns)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.3 * columns[0].values.nbytes


def test_ngram_weights_are_tf_idf():
    texts = object_array(["The cat, the hat", "the dog", "", "这部电影很好", "电影不好 dog"])
    reference = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    features = restored(NgramFeatures.fit(texts)).transform(texts)
    np.testing.assert_allclose(features.toarray(), reference.fit_transform(texts).toarray(), atol=1e-6)


def test_ngrams_are_bounded(monkeypatch):
    monkeypatch.setattr(ngrams, "MAX_FEATURES", 5)
    texts = ["many words " * 3000, "many words"]
    with pytest.warns(DataWarning, match="Truncated 1 long text"):
        assert NgramFeatures.fit(texts).transform(texts).shape == (2, 5)


@pytest.mark.parametrize("texts", [["", " "], ["new", "old"]])
def test_texts_that_share_nothing_leave_no_ngrams(texts):
    assert restored(NgramFeatures.fit(texts)).transform(["", "new"]).toarray().tolist() == [[0], [0]]
