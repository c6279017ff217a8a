"""The given values against the expected ones, in per cent of a plot's sides, and the kinds of mistakes among them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit.audit.summary import Audit
from steadfit.report.curves import Mark, Point, round_numbers
from steadfit.targets.numbers.issues import KIND_NAMES
from steadfit.wording import amount

MOST_POINTS = 1200  # of the right values, and of the wrong ones
WIDEST_LINEAR = 4  # times the range of the expected values


@dataclass(frozen=True)
class Scatter:
    right: list[Point]
    wrong: list[Point]
    diagonal: list[Point]
    x_ticks: list[Mark]
    y_ticks: list[Mark]
    is_logarithmic: bool
    kinds: list[tuple[str, int]]
    coverage: float  # of the unflagged values, by their intervals


def mistakes_in(line: Any) -> list[str]:
    """Names that of a line of the audit, as the list's filter does."""
    slip = next((name for name in KIND_NAMES if f"It is about {name}" in line.reason), None)
    return [slip or ("zero" if line.given == 0 else "too high" if line.given > line.suggested else "too low")]


def scatter_of(audit: Audit, _: np.ndarray) -> Scatter:
    table = audit.table[audit.table["given"].notna()]
    is_wrong = (table["flagged"] | table["row"].isin(audit.confirmed)).to_numpy()
    given, expected = table["given"].to_numpy(), table["suggested"].to_numpy()
    # Slips would squeeze all other values into a line, so the axes then grow by powers of ten away from zero.
    is_logarithmic = bool(np.ptp(given) > WIDEST_LINEAR * np.ptp(expected) > 0)
    knee = (np.quantile(np.abs(expected), 0.1) or np.abs(expected).max()) / 20

    def bent(values: Any) -> np.ndarray:
        return np.arcsinh(np.asarray(values) / knee) if is_logarithmic else np.asarray(values, float)

    def axis(values: np.ndarray) -> tuple[Any, list[Mark]]:
        low, high = float(values.min()), float(values.max())
        levels = np.array(round_numbers(low, high, max(abs(high), abs(low), 1e-300) * 1e-6))
        if is_logarithmic and np.ptp(bent([low, high])) > 5:
            powers = 10.0 ** np.arange(np.ceil(np.log10(2 * knee)), np.log10(max(abs(low), abs(high))) + 1)
            levels = np.r_[-powers[::-1], 0, powers]
        elif is_logarithmic and low > 0 and high > 5 * low:
            levels = np.outer(10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high)), [1, 2, 5]).ravel()
        elif not is_logarithmic:
            low, high = levels[[0, -1]]
        start, span = bent(low), np.ptp(bent([low, high])) or 1
        levels = levels[(low <= levels) & (levels <= high)]

        def place(each: Any) -> np.ndarray:
            return (100 * (bent(each) - start) / span).round(1)

        return place, [(float(place(level)), amount(level)) for level in levels[:: -(-len(levels) // 6) or 1]]

    (x, x_ticks), (y, y_ticks) = axis(expected), axis(np.r_[given, expected])

    def points(across: np.ndarray, up: np.ndarray) -> list[Point]:
        step = max(-(-len(across) // MOST_POINTS), 1)
        return list(zip(x(across[::step]).tolist(), (100 - y(up[::step])).round(1).tolist(), strict=True))

    line, trusted = np.linspace(expected.min(), expected.max(), 30), table[~is_wrong]
    return Scatter(
        points(expected[~is_wrong], given[~is_wrong]),
        points(expected[is_wrong], given[is_wrong]),
        points(line, line),
        x_ticks,
        [(100 - place, label) for place, label in y_ticks],
        is_logarithmic,
        Counter(kind for line in table[is_wrong].itertuples() for kind in mistakes_in(line)).most_common(),
        float(trusted["given"].between(trusted["low"], trusted["high"]).mean()),
    )
