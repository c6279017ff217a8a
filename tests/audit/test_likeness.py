import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from steadfit.audit.leaks import leaks_of
from steadfit.audit.likeness import likeness_of
from steadfit.audit.outliers import are_outliers
from steadfit.data.keys import row_keys
from steadfit.io.objects import as_examples

ROWS, COPIES = 400, 20
LABELS = np.arange(ROWS + COPIES) % 2


def likeness(x, labels=None):
    labels = np.arange(len(x)) % 2 if labels is None else labels
    examples = as_examples(x, labels)
    return likeness_of(examples, row_keys(examples), labels, None)


def table(random):
    x = pd.DataFrame(random.normal(size=(ROWS, 4)), columns=list("abcd")).assign(kind=random.choice(list("xyz"), ROWS))
    return pd.concat([x, x[:COPIES].round(2)], ignore_index=True)


def embedding(random):
    x = random.normal(size=(ROWS, 128))
    return np.vstack([x, x[:COPIES] + random.normal(0, 0.2, (COPIES, 128))])


def texts(random):
    words = ["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (300, 6))]
    lines = [" ".join(random.choice(words, 14)) for _ in range(ROWS)]
    return lines + [line.rpartition(" ")[0].upper() + "!" for line in lines[:COPIES]]


def images(random):
    def recompressed(image):
        image.resize((24, 24)).save(file := io.BytesIO(), "jpeg", quality=50)
        return Image.open(file).resize((32, 32))

    pictures = [Image.fromarray(each).resize((32, 32)) for each in random.integers(0, 255, (ROWS, 6, 6, 3), np.uint8)]
    return np.stack([*pictures, *map(recompressed, pictures[:COPIES])])


@pytest.mark.parametrize("make", [table, embedding, texts, images])
def test_copies_are_found_within_a_set_and_across_two(make):
    x = make(np.random.default_rng(0))
    assert likeness(x).originals.tolist() == [*range(ROWS), *range(COPIES)]
    examples = as_examples(x, LABELS)
    leaks = leaks_of(examples.taken(slice(300, None)), examples.taken(slice(300)), LABELS[:300], None)
    assert leaks.tolist() == [-1] * 100 + list(range(COPIES))


def test_a_table_of_few_possible_values_has_neither_duplicates_nor_leaks():
    x = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (900, 5)), columns=list("abcde"))
    assert x.duplicated().mean() > 0.3 and likeness(x).originals.tolist() == list(range(900))
    examples = as_examples(x, np.arange(900) % 2)
    training = examples.taken(slice(600))
    assert (leaks_of(examples.taken(slice(600, None)), training, training.labels, None) == -1).all()


def test_people_who_differ_in_their_age_are_no_copies():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(ROWS, 5)), columns=list("abcde")).assign(age=random.integers(18, 70, ROWS))
    x = pd.concat([x, x[:2].round(3).assign(age=x["age"][:2] + np.arange(2))], ignore_index=True)
    assert likeness(x).originals[ROWS:].tolist() == [0, ROWS + 1]


def test_more_copies_than_neighbours_are_one_group():
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 6))
    x[:40] = x[0] + random.normal(0, 0.001, (40, 6))
    assert likeness(x).originals.tolist() == [0] * 40 + list(range(40, 1000))


def test_a_tight_class_is_no_group():
    random, labels = np.random.default_rng(0), np.r_[[2] * 20, np.arange(980) % 2]
    x = random.normal(size=(1000, 6))
    x[:20] = 3 + random.normal(0, 0.001, (20, 6))
    found = likeness(x, labels)
    assert found.originals.tolist() == list(range(1000)) and not are_outliers(found.remoteness, labels)[:20].any()


@pytest.mark.parametrize("width", [2, 8, 128])
def test_strays_are_outliers_alone_or_together_and_central_rows_are_not(width):
    random, labels = np.random.default_rng(0), np.arange(2000) % 2
    x = random.normal(size=(2000, width)) + 2 * labels[:, None]
    x[:2] = random.normal(0, 8, (2, width)) + 8 * np.resize([1, -1], width)
    x[2:10] = random.normal(0, 0.3, (8, width)) + 7 * np.resize([-1, 1], width)
    x[10] = x.mean(0)
    is_outlier = are_outliers(likeness(x).remoteness, labels)
    assert is_outlier[:10].all() and is_outlier[10:].mean() <= 0.01 and (width > 8 or not is_outlier[10])


@pytest.mark.parametrize("x", [np.zeros((80, 3)), np.zeros((80, 8, 8, 3), np.uint8), ["same"] * 80, np.eye(3)])
def test_degenerate_data_has_no_outliers(x):
    assert not likeness(x).remoteness.any()
