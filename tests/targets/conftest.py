"""A small table with true tags and true numbers, and labels with known mistakes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

ROWS, TRAINING = 900, slice(600)
TAGS = np.array(["billing", "login", "refund", "urgent"])


@pytest.fixture(scope="session")
def world():
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, 4)).round(4)
    marks = x + 0.15 * random.normal(size=x.shape) > 0.4
    marks[:, 2] = marks[:, 0]  # a refund is always about billing
    kept = marks & (random.random(marks.shape) > 0.3)
    price = (200 * np.exp(0.4 * x[:, 0] + 0.2 * x[:, 1] + 0.05 * random.normal(size=ROWS))).round(2)
    factors = np.where(random.random(ROWS) < 0.1, random.choice([100, 0.1, 0], ROWS), 1)
    frame = pd.DataFrame(x, columns=list("abcd"))
    return SimpleNamespace(
        X=frame[TRAINING],
        test=frame[TRAINING.stop :],
        marks=marks[TRAINING],
        kept=kept[TRAINING],
        test_marks=marks[TRAINING.stop :],
        price=price[TRAINING],
        slipped=(price * factors).round(3)[TRAINING],
        factors=factors[TRAINING],
        test_price=price[TRAINING.stop :],
        lists=lambda marks: [TAGS[row].tolist() for row in marks],
    )
