"""Tags and numbers, beside cleanlab and the usual models on the same features.

tags      Micro F1 on the test set, and the ranking of single wrong tags. The usual model is a one-vs-rest logistic
          regression with a tuned penalty, at a threshold of 0.5 and at thresholds that are tuned out of fold.
numbers   RMSE on the test set, the flags, their ranking, and how often the 90% intervals hold. The usual model is the
          mean of five early-stopped LightGBM folds.
scale     The time and the memory of 100,000 made-up rows with 250 and with 1,000 tags.
"""

import resource
import time
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import Record, arguments
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, log_loss, root_mean_squared_error
from sklearn.model_selection import KFold

from steadfit import MultiLabelClassifier, Regressor
from steadfit.io.objects import as_examples
from steadfit.pipeline.options import Options
from steadfit.pipeline.plan import make_plan
from steadfit.ranks import Ranks

TAGS = ["yeast", "yeast-missed30", "goemotions", "goemotions-missed30", "medical-tags", "emotions-deu"]
NUMBERS = [name + noise for name in ("concrete", "house-prices") for noise in ("", "-slips10", "-swapped10")]
BY_PEOPLE = ["air-co", "politeness-wiki"]  # a value counts as wrong if it is off by over one deviation
SETS = TAGS + NUMBERS + BY_PEOPLE
ON_NGRAMS = ["emotions-deu"]  # so that the panel has a set without a pretrained encoder
FOLDS = KFold(5, shuffle=True, random_state=0)
THRESHOLDS = np.arange(0.05, 0.6, 0.025)


@cache
def data_set(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, list[Any]]:
    """Returns the training and the test inputs, and the given, true and test labels."""
    train, truth, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "truth", "test"))
    labels = [each["label"] for each in (train, truth, test)]
    if folder.name in TAGS:
        marks = [each.fillna("").str.get_dummies("|") for each in labels]
        labels = [each.reindex(columns=marks[1].columns, fill_value=0) for each in marks]
    return train.drop(columns="label"), test.drop(columns="label"), [each.to_numpy() for each in labels]


def features(folder: Path) -> tuple[Any, Any]:
    train, test, _ = data_set(folder)
    examples, ranks = as_examples(train, np.arange(len(train)) % 2), Ranks.alone("cpu")
    representation = make_plan(examples, Options(pretrained=folder.name not in ON_NGRAMS)).representation
    both = (
        representation.fit_transform(examples, ranks),
        representation.transform(as_examples(test, schema=examples.schema), ranks),
    )
    return tuple(each.store if each.is_sparse else np.asarray(each.store) for each in both)


def micro_f1(true: np.ndarray, predicted: np.ndarray) -> float:
    return float(2 * (true * predicted).sum() / (true.sum() + predicted.sum() + 1e-9))


def detection(is_wrong: np.ndarray, suspicion: Any, flagged: Any, name: str = "") -> dict[str, float]:
    figures = {"flagged": float(np.reshape(flagged, (len(is_wrong), -1)).any(1).mean())}
    if is_wrong.any():
        figures["f1"] = f1_score(is_wrong.ravel(), np.ravel(flagged))
        figures["ap"] = average_precision_score(is_wrong.ravel(), np.ravel(suspicion))
    return {name + key: value for key, value in figures.items()}


def our_tags(folder: Path) -> dict[str, Any]:
    train, test, (given, truth, tested) = data_set(folder)
    model = MultiLabelClassifier(pretrained=folder.name not in ON_NGRAMS).fit(train, given)
    wrong = model.p_wrong_by_tag_.to_numpy()
    return {"micro_f1": micro_f1(tested, model.predict(test)), **detection(given != truth, wrong, wrong > 0.5)}


def usual_tags(folder: Path) -> dict[str, Any]:
    from cleanlab.multilabel_classification import filter, rank

    (x, x_test), (given, truth, tested) = features(folder), data_set(folder)[2]

    def predicted(penalty: float, rows: np.ndarray, others: Any) -> np.ndarray:
        models = (LogisticRegression(C=penalty, tol=1e-3).fit(x[rows], tag[rows]) for tag in given.T)
        return np.column_stack([model.predict_proba(others)[:, 1] for model in models])

    folds, out_of_fold = list(FOLDS.split(given)), np.zeros(given.shape)
    variance = (x.multiply(x) if sparse.issparse(x) else x * x).sum() / x.shape[0]
    rows, held = folds[0]
    penalty = min(
        np.geomspace(0.3, 30, 5) / variance,
        key=lambda each: log_loss(given[held].ravel(), predicted(each, rows, x[held]).ravel()),
    )
    for rows, held in folds:
        out_of_fold[held] = predicted(penalty, rows, x[held])
    chances = predicted(penalty, np.arange(len(given)), x_test)
    shared = max(THRESHOLDS, key=lambda each: micro_f1(given, out_of_fold > each))
    own = [
        max(THRESHOLDS, key=lambda each, k=k: micro_f1(given[:, k], out_of_fold[:, k] > each))
        for k in range(len(given.T))
    ]
    lists = [np.flatnonzero(row).tolist() for row in given]
    flagged = filter.find_multilabel_issues_per_class(lists, out_of_fold, n_jobs=1)
    quality = rank.get_label_quality_scores_per_class(lists, out_of_fold)
    return {
        "micro_f1": micro_f1(tested, chances > 0.5),
        "tuned_micro_f1": max(micro_f1(tested, chances > each) for each in (shared, own)),
        **detection(given != truth, -np.asarray(quality), flagged),
    }


def wrong_values(folder: Path) -> np.ndarray:
    given, truth, _ = data_set(folder)[2]
    return np.abs(given - truth) > truth.std() * (folder.name in BY_PEOPLE)


def our_numbers(folder: Path) -> dict[str, Any]:
    (train, test, (given, _, tested)), started = data_set(folder), time.process_time()
    model = Regressor().fit(train, given)
    seconds, (low, high), audit = time.process_time() - started, model.predict_interval(test).T, model.audit_
    return {
        "rmse": root_mean_squared_error(tested, model.predict(test)),
        "coverage": float(np.mean((low <= tested) & (tested <= high))),
        "seconds": seconds,
        **detection(wrong_values(folder), audit["p_wrong"], audit["flagged"]),
    }


def usual_numbers(folder: Path) -> dict[str, Any]:
    """cleanlab ranks by its default score, and by the plain residual. Its flags are those of Datalab."""
    import lightgbm
    from cleanlab.regression.rank import get_label_quality_scores

    (x, x_test), (given, _, tested), started = features(folder), data_set(folder)[2], time.process_time()
    parameters = {"objective": "l2", "learning_rate": 0.05, "verbose": -1, "num_threads": 1}
    out_of_fold, predicted = np.zeros(len(given)), np.zeros(len(tested))
    for rows, held in FOLDS.split(given):
        sets, stop = (
            [lightgbm.Dataset(x[each], given[each]) for each in (rows, held)],
            lightgbm.early_stopping(30, verbose=False),
        )
        booster = lightgbm.train(parameters, sets[0], 2000, valid_sets=sets[1:], callbacks=[stop])
        out_of_fold[held], predicted = booster.predict(x[held]), predicted + booster.predict(x_test) / FOLDS.n_splits
    seconds, quality, is_wrong = (
        time.process_time() - started,
        get_label_quality_scores(given, out_of_fold),
        wrong_values(folder),
    )
    figures = detection(is_wrong, -quality, quality < 0.05 * np.median(quality))
    if is_wrong.any():
        figures["residual_ap"] = average_precision_score(is_wrong, np.abs(given - out_of_fold))
    return {"rmse": root_mean_squared_error(tested, predicted), "seconds": seconds, **figures}


def at_scale(tags: int, rows: int = 100_000, width: int = 128) -> dict[str, Any]:
    """Each row has about four tags, whose directions add up to its features, and 30% of them are missed."""
    random = np.random.default_rng(0)
    shares = 1 / np.arange(10, tags + 10)
    true = sparse.csr_matrix(
        (np.ones(4 * rows), random.choice(tags, 4 * rows, p=shares / shares.sum()), 4 * np.arange(rows + 1))
    )
    true.sum_duplicates()
    true.data[:] = 1
    x = (true @ random.normal(size=(tags, width)) + random.normal(size=(rows, width))).astype(np.float32)
    given = true.copy()
    given.data = (random.random(given.nnz) > 0.3).astype(float)
    started = time.process_time()
    model = MultiLabelClassifier(effort="quick").fit(x, given)
    seconds, gigabytes = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"seconds": seconds, "gigabytes": gigabytes, "micro_f1_on_true_tags": model.score(x[:5000], true[:5000])}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    flags = arguments(__doc__, ["scale", *SETS], data=True)
    record = Record(flags.out, "tags-and-numbers")
    for count in (250, 1000) * ("scale" in flags.only):  # first, since the peak of the memory is the whole process's
        record.measure(at_scale, count, data=f"{count} tags", arm="steadfit")
    for name in (name for name in flags.only if name in SETS):
        ours, usual = (our_tags, usual_tags) if name in TAGS else (our_numbers, usual_numbers)
        record.measure(ours, flags.data / name, data=name, arm="steadfit")
        record.measure(usual, flags.data / name, data=name, arm="usual")
    print(pd.DataFrame(record.lines()).to_string(index=False, float_format="{:.4g}".format, na_rep=""))
