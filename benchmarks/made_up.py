"""Writes made-up tables for the panel: python benchmarks/made_up.py DATA

Their labels are exact by construction, however much their classes overlap. Each also comes with added noise.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from steadfit import noise

ROWS, TEST_ROWS = 4000, 4000
Table = tuple[pd.DataFrame, np.ndarray]


def _frame(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x.round(3)).add_prefix("x")


def gaussians(shares: list[float], distance: float, random: np.random.Generator, rows: int) -> Table:
    y = random.choice(len(shares), rows, p=shares)
    return _frame(random.normal(distance / 2**0.5 * np.eye(len(shares), 8)[y])), y


def churn(random: np.random.Generator, rows: int) -> Table:
    months, fee, calls = (
        random.exponential(24, rows).round(),
        random.gamma(9, 7, rows).round(2),
        random.poisson(1.5, rows),
    )
    plan = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    risk = -2.2 - months / 40 + fee / 90 + 0.3 * calls - 0.5 * plan + 0.6 * ((months < 6) & (plan == 0))
    table = {"months": months, "fee": fee, "calls": calls, "plan": np.array(["monthly", "yearly", "two-year"])[plan]}
    return pd.DataFrame(table | {"region": random.choice(list("NESW"), rows)}), (
        random.random(rows) < expit(risk)
    ).astype(int)


def grades(random: np.random.Generator, rows: int) -> Table:
    x = random.normal(size=(rows, 6))
    merit = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] / 2 + random.normal(size=rows)
    return _frame(x), np.digitize(merit, [-2.2, -0.8, 0.6, 2.0])


def rules(random: np.random.Generator, rows: int) -> Table:
    x = random.random((rows, 10))
    return _frame(x), np.where(x[:, 0] > 0.7, 2, (x[:, 1] > 0.5) ^ (x[:, 2] + x[:, 3] > 0.8))


TABLES: dict[str, Callable[[np.random.Generator, int], Table]] = {
    "overlap-slight": partial(gaussians, [0.5, 0.5], 3.0),
    "overlap-wide": partial(gaussians, [0.7, 0.3], 1.5),
    "overlap-nearly-whole": partial(gaussians, [0.5, 0.5], 0.7),
    "overlap-five": partial(gaussians, [0.26, 0.23, 0.2, 0.17, 0.14], 2.0),
    "unrelated": partial(gaussians, [0.6, 0.3, 0.1], 0.0),
    "churn": churn,
    "grades": grades,
    "rules": rules,
}


def write_variants(data: Path, name: str, x: pd.DataFrame, y: np.ndarray, rows: int) -> None:
    truth = y[:rows]
    missed = np.where(np.random.default_rng(1).random(rows) < 0.3, np.bincount(truth).argmax(), truth)
    for suffix, given in (("", truth), ("-sym20", noise.symmetric(truth, 0.2, seed=1)), ("-missed30", missed)):
        (folder := data / f"{name}{suffix}").mkdir(parents=True, exist_ok=True)
        x[:rows].assign(label=given).to_csv(folder / "train.csv", index=False)
        x[rows:].assign(label=y[rows:]).to_csv(folder / "test.csv", index=False)
        pd.DataFrame({"row": range(rows), "label": truth}).to_csv(folder / "truth.csv", index=False)


if __name__ == "__main__":
    for name, table in TABLES.items():
        write_variants(Path(sys.argv[1]), name, *table(np.random.default_rng(0), ROWS + TEST_ROWS), ROWS)
