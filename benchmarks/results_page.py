"""Writes the tables of docs/results.md from benchmarks/records/: python benchmarks/results_page.py

In the page, the line `<!-- table: NAME -->` asks for the function NAME below, whose table replaces the lines up to the
next blank one. A function yields the table's rows, each a dict from the column's heading to the cell's text.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from public_tables import SET_ASIDE

RECORDS = Path(__file__).with_name("records")
PAGE = Path(__file__).parents[1] / "docs" / "results.md"
MARKED_TABLE = re.compile(r"^(<!-- table: (\w+) -->\n)(?:\|.*\n)*", re.MULTILINE)

Rows = Iterator[dict[str, str]]
TABLES: dict[str, Callable[[], Rows]] = {}


def table(function: Callable[[], Rows]) -> Callable[[], Rows]:
    TABLES[function.__name__] = function
    return function


def read(name: str) -> pd.DataFrame:
    """Returns a benchmark's record (.jsonl), or the results.csv of a recipe of `steadfit bench` (.csv)."""
    path = RECORDS / name
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_json(path, lines=True, precise_float=True)


def number(value: float, digits: int = 2) -> str:
    return "" if pd.isna(value) else f"{value:,.{digits}f}"


def percent(share: float, digits: int = 1) -> str:
    return number(100 * share, digits)


def side_by_side(form: Callable[[float], str], figure: str, *arms: pd.DataFrame) -> str:
    """Returns each arm's mean of the figure, as in "0.75 / 0.78"."""
    return " / ".join(filter(None, (form(arm[figure].mean()) for arm in arms)))


def count(is_true: pd.Series) -> str:
    return f"{is_true.sum():.0f} of {len(is_true)}"


@table
def thirty_tables() -> Rows:
    ours = read("panel.jsonl").query("arm == 'standard'")
    theirs = read("panel-baselines.jsonl").set_index("data").loc[ours["data"]].set_axis(ours.index)
    name, noise = (ours["data"].str.extract(r"(.+?)(-sym20|-missed30|)$")[part] for part in (0, 1))
    for is_set_aside, tables in ((False, "used in development"), (True, "set aside")):
        for suffix, labels in (("", "Right"), ("-sym20", "Random"), ("-missed30", "One-way")):
            rows = (name.isin(SET_ASIDE) == is_set_aside) & (noise == suffix)
            both, own = (theirs[rows], ours[rows]), ours[rows]
            yield {
                "Tables": "" if suffix else f"{name[rows].nunique()} {tables}",
                "Labels": labels,
                "Accuracy": side_by_side(percent, "accuracy", *both),
                "Our worst lead": f"{100 * (ours['accuracy'] - theirs['accuracy'])[rows].min():+.1f}",
                "Flagged, %": side_by_side(percent, "flagged", *both),
                "F1": side_by_side(number, "f1", *both),
                "F1 after 100 checks": side_by_side(number, "f1_checked", *both),
                "Range holds": count(own.eval("low <= true_rate <= high")),
                "Time": number((ours["seconds"] / theirs["seconds"])[rows].median(), 1) + "×",
            }


@table
def bad_sites() -> Rows:
    record = read("systematic-sites.jsonl")
    cases = {
        "site40": "40% at one site",
        "month40": "40% in one month",
        "unlike40": "40% at one site, and sites differ in their inputs",
        "site-missed80": "80% at one site get the commonest class",
    }
    for case, words in cases.items():
        fits = record[record["case"] == case]
        means = fits.groupby("data").mean(numeric_only=True).mean()  # each table counts once, whatever its seeds
        yield {
            "Wrong labels": words,
            "Named as noisy": count(fits["named"]),
            "F1": f"{number(means['cleanlab_f1'])} / {number(means['f1'])}",
            "Our F1 after 40 checks": number(means["f1_checked"]),
            "Range holds": count(fits["holds"]),
            "Lead in accuracy: mean": f"{100 * means['lead']:+.1f}",
            "worst": f"{100 * fits['lead'].min():+.1f}",
        }


def markdown(rows: Rows) -> str:
    cells = pd.DataFrame(rows).fillna("")
    heading, *lines = (f"| {' | '.join(line)} |".replace("  ", " ") for line in [cells.columns, *cells.to_numpy()])
    return "\n".join([heading, "|---" * len(cells.columns) + "|", *lines, ""])


def filled(page: str) -> str:
    return MARKED_TABLE.sub(lambda marked: marked[1] + markdown(TABLES[marked[2]]()), page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
