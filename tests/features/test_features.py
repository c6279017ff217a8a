import json
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import load, save
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from steadfit.data.cells import object_array
from steadfit.data.examples import Column
from steadfit.errors import DataWarning
from steadfit.features import ngrams
from steadfit.features.ngrams import NgramFeatures
from steadfit.features.tabular import TableFeatures


def restored(features):
    config, arrays = features.state()
    return type(features).from_state(json.loads(json.dumps(config)), load(save(arrays)))


def features_of(kind, values, later=None):
    features = restored(TableFeatures.fit([Column("a", kind, values)]))
    return features.transform([Column("a", kind, values if later is None else later)])


def test_numbers_are_standardised_and_gaps_are_flagged():
    features = features_of("number", 1e9 + np.array([1, 3, np.nan, np.inf]))
    assert (features.dtype, features.tolist()) == (np.float32, [[-1, 0], [1, 0], [0, 1], [0, 1]])


@pytest.mark.parametrize("value", [0.1, np.nan])
def test_a_constant_or_empty_column_gives_zeros(value):
    np.testing.assert_allclose(features_of("number", np.full(7, value))[:, 0], 0, atol=1e-12)


def test_an_outlier_does_not_flatten_the_rest():
    features = features_of("number", np.append(np.random.default_rng(0).normal(size=500), 1e9))
    assert features[:-1].std() == pytest.approx(1, abs=0.1)
    assert 3 < features[-1, 0] < 25


def test_unseen_categories_share_a_feature():
    features = features_of("category", object_array("aab"), object_array(["b", "a", "c", "d"]))
    assert features.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1]]
    assert features_of("category", object_array(str(i // 2) for i in range(2000))).shape == (2000, 257)


def test_dates_give_a_trend_and_the_cycles_they_cover():
    features = features_of("date", np.arange(30.0))
    assert features.shape == (30, 3)
    assert np.all(np.diff(features[:, 0]) > 0)
    np.testing.assert_allclose(features[7:, 1:], features[:-7, 1:], atol=1e-6)


def test_sparse_vectors_stay_sparse():
    features = features_of("vectors", sparse.csr_matrix([[0, -4, 0], [2, 1, 0]]))
    assert (features.format, features.toarray().tolist()) == ("csr", [[0, -1, 0], [1, 0.25, 0]])


def test_dense_vectors_take_one_copy():
    columns = [Column("x", "vectors", np.ones((100_000, 384), dtype=np.float32))]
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
