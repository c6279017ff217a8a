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
# The sets whose features come from a pretrained model, by the start of their names.
PRETRAINED = ("ag-news", "amazon", "banking", "cifar10n", "goemotions", "medical", "politeness", "semeval", "sentiment")
PRETRAINED += ("trec",)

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
    """Returns each arm's mean of the figure, as in "0.75/0.78"."""
    return "/".join(filter(None, (form(arm[figure].mean()) for arm in arms)))


def count(is_true: pd.Series) -> str:
    return f"{is_true.sum():.0f} of {len(is_true)}"


def named(data: str) -> str:
    return f"`{data}`" + " †" * data.startswith(PRETRAINED)


def arms_by_set(name: str) -> Iterator[tuple[str, dict[str, pd.DataFrame]]]:
    """Yields each data set of a record, with the lines of each arm."""
    for data, lines in read(name).groupby("data", sort=False):
        yield data, dict(iter(lines.groupby("arm")))


def best(figure: str, arms: dict[str, pd.DataFrame], baseline: str) -> pd.DataFrame:
    """Returns the baseline's variant that does best. Choosing it by its result can only favour the baseline."""
    return max((arms[name] for name in arms if name.startswith(baseline)), key=lambda lines: lines[figure].mean())


@table
def real_mistakes() -> Rows:
    for data, arms in sorted(arms_by_set("accuracy.jsonl")):
        ours, plain, cleanlab = (best("accuracy", arms, name) for name in ("steadfit", "plain", "cleanlab"))
        yield {
            "Data": named(data),
            "Wrong labels, %": percent(ours["true_rate"].mean(), 0),
            "Our noise range, %": " to ".join(percent(ours[end].mean(), 0) for end in ("low", "high")),
            "Accuracy: plain": percent(plain["accuracy"].mean()),
            "cleanlab": percent(cleanlab["accuracy"].mean()),
            "steadfit": percent(ours["accuracy"].mean()),
            "F1": side_by_side(number, "f1", best("f1", arms, "cleanlab"), ours),
        }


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
                "Our lead on the worst table": f"{100 * (ours['accuracy'] - theirs['accuracy'])[rows].min():+.1f}",
                "Flagged, %": side_by_side(percent, "flagged", *both),
                "F1": side_by_side(number, "f1", *both),
                "F1 after 100 checks": side_by_side(number, "f1_checked", *both),
                "Range holds": count(own.eval("low <= true_rate <= high")),
                "Time of a fit": number((ours["seconds"] / theirs["seconds"])[rows].median(), 1) + "×",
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
            "F1": f"{number(means['cleanlab_f1'])}/{number(means['f1'])}",
            "Our F1 after 40 checks": number(means["f1_checked"]),
            "Range holds": count(fits["holds"]),
            "Our lead in accuracy: mean": f"{100 * means['lead']:+.1f}",
            "worst": f"{100 * fits['lead'].min():+.1f}",
        }


@table
def checks() -> Rows:
    for data, seeds in read("checks.jsonl").query("part == 'curves'").groupby("data", sort=False):
        # A curve has the accuracy after 0, 20, 50, 100, 200 and 400 checks.
        at_100 = seeds.map(lambda cell: cell[3] if isinstance(cell, list) else cell).mean(numeric_only=True)
        yield {
            "Data": named(data),
            "No checks": percent(seeds["steadfit's queue"].str[0].mean()),
            "100 from the queue": percent(at_100["steadfit's queue"]),
            "With 10% of the answers wrong": percent(at_100["wrong answers"]),
            "100 random rows": percent(at_100["steadfit, random rows"]),
            "Checked rows alone": percent(at_100["the checked rows alone"]),
            "cleanlab": percent(at_100["cleanlab's top rows fixed"]),
        }


@table
def class_names() -> Rows:
    record = read("systematic-names.jsonl").set_index("data")
    for data, line in record.loc[["banking-rules", "trec-rules"]].iterrows():
        yield {"Data": named(data), "No checks": percent(line["without 0"])} | {
            f"{checked} checks": f"{percent(line[f'without {checked}'])}/{percent(line[f'names {checked}'])}"
            for checked in (10, 20, 100)
        }


@table
def votes() -> Rows:
    peers = {"Majority": "majority", "Dawid-Skene": "Dawid-Skene", "CROWDLAB": "CROWDLAB", "Snorkel": "Snorkel"}
    for data, arms in arms_by_set("votes.jsonl"):
        yield {"Data": named(data)} | {
            heading: ", ".join(percent(best(figure, arms, name)[figure].mean()) for figure in ("consensus", "accuracy"))
            for heading, name in (peers | {"steadfit": "steadfit"}).items()
        }


@table
def tags() -> Rows:
    for data, arms in arms_by_set("tags-and-numbers.jsonl"):
        if "usual" in arms and arms["usual"]["tuned_micro_f1"].notna().any():
            usual, ours = arms["usual"], arms["steadfit"]
            yield {
                "Tags": named(data),
                "Micro F1: logistic regression": percent(usual["micro_f1"].mean()),
                "with tuned thresholds": percent(usual["tuned_micro_f1"].mean()),
                "steadfit": percent(ours["micro_f1"].mean()),
                "Average precision": side_by_side(number, "ap", usual, ours),
                "F1": side_by_side(number, "f1", usual, ours),
            }


@table
def numbers() -> Rows:
    def error(value: float) -> str:
        return number(value, 0 if value > 100 else 2)

    for data, arms in arms_by_set("tags-and-numbers.jsonl"):
        if arms["steadfit"]["rmse"].notna().any():
            usual, ours = arms["usual"], arms["steadfit"]
            usual = usual.assign(ap=usual[["ap", "residual_ap"]].max(axis=1))  # the better of two rankings
            yield {
                "Numbers": named(data),
                "RMSE": side_by_side(error, "rmse", usual, ours),
                "Average precision": side_by_side(number, "ap", usual, ours),
                "F1": side_by_side(number, "f1", usual, ours),
                "Our 90% intervals hold, %": percent(ours["coverage"].mean(), 0),
            }


def recipe(name: str) -> Rows:
    """Yields a recipe's accuracies for each method, under each noise, as the mean ± the deviation over seeds."""
    for method, lines in read(f"{name}.csv").groupby("method", sort=False):
        first, comma, variant = method.partition(",")
        yield {"Method": f"`{first}`{comma}{variant}"} | {
            f"`{line['noise']}`: {epoch} epoch": " ± ".join(
                filter(None, (number(line[epoch], 1), number(line[f"{epoch}_sd"], 1)))
            )
            for _, line in lines.iterrows()
            for epoch in ("chosen", "last")
        }


@table
def cifar10_long() -> Rows:
    lines = read("cifar10-long.csv")
    for (_, line), row in zip(lines.iterrows(), recipe("cifar10-long"), strict=True):
        method, chosen, last = row.values()
        yield {
            "Method": method,
            "Seeds": str(line["runs"]),
            "Chosen epoch": chosen,
            "Last epoch": last,
            "Time": f"{line['time']:.1f}×",
            "Published": number(line["published"], 1),
        }


@table
def cdr_wide() -> Rows:
    return recipe("cdr-wide")


@table
def robust_trainer() -> Rows:
    record = read("trainer.jsonl")
    step = record.query("part == 'step'")["robust"].item()
    for trainer, arm, time in (("Trainer", "Trainer", 1), ("RobustTrainer", "gss-sb", step)):
        seeds = record[(record["trainer"] == arm) & (record["noise"] > 0)].mean(numeric_only=True)
        yield {
            "Trainer": f"`{trainer}`",
            "Accuracy at the last epoch": percent(seeds["accuracy"]),
            "Wrong labels memorised, %": percent(seeds["memorised"], 0),
            "Average precision": number(seeds["ap"]),
            "F1": number(seeds["f1"]),
            "Time of a step": f"{number(time)}×",
        }


@table
def encoders() -> Rows:
    record = read("speed.jsonl").set_index("part")
    kinds = {
        "texts": ("News item †", ["banking-rules", "trec-rules", "sentiment"]),
        "images": ("JPEG †", ["cifar10"]),
    }
    for kind, (words, names) in kinds.items():
        times, fits = record.loc[f"encode-{kind}"], (record.loc[f"precision-{name}"] for name in names)
        yield {
            "Input": words,
            "Model card, ms": number(1000 / times["stock_per_second"], 0),
            "Our float32, ms": number(1000 / times["float32_per_second"], 0),
            "Our 16 bits, ms": number(1000 / times["ours_per_second"], 0),
            "Speed-up": number(times["faster"], 1) + "×",
            "Largest error, %": percent(times["largest_error"], 2),
            "Accuracy, float32 / 16 bits (test rows)": ", ".join(
                f"`{name}` {percent(fit['float32_accuracy'])} / {percent(fit['ours_accuracy'])} "
                f"({number(fit['test_rows'], 0)})"
                for name, fit in zip(names, fits, strict=True)
            ),
        }


@table
def serving() -> Rows:
    for line in read("serving.jsonl").itertuples():
        yield {
            "Data": f"`{line.data}`",
            "Largest difference from `predict`": f"{line.difference:.0e}",
            "One row, ms": number(line.ms),
            "File, MB": number(line.MB, 1),
        }


@table
def mixed_tables() -> Rows:
    record = read("scale.jsonl")
    record = record[record["part"].str.endswith("-mixed")]
    for line in record.assign(growth=record["processor_seconds"] / record["processor_seconds"].shift()).itertuples():
        yield {
            "Rows": number(int(line.part.removesuffix("-mixed")), 0),
            "CPU seconds": number(line.processor_seconds, 0),
            "Times the line above": number(line.growth, 1),
            "Peak memory, GiB": number(line.resident_gib, 1),
            "Accuracy": percent(line.accuracy),
            "F1": number(line.f1),
        }


@table
def estimates() -> Rows:
    for line in read("estimates.jsonl").itertuples():
        yield {
            "Data": f"`{line.data}`" + " †" * (line.data in ("ag-news", "cifar10")),
            "Rows": number(line.rows, 0),
            "Estimate, s": number(line.estimate, 0),
            "Fit, s": number(line.seconds, 0),
        }


def markdown(rows: Rows) -> str:
    cells = pd.DataFrame(rows).fillna("")
    heading, *lines = (f"| {' | '.join(line)} |".replace("  ", " ") for line in [cells.columns, *cells.to_numpy()])
    return "\n".join([heading, "|---" * len(cells.columns) + "|", *lines, ""])


def filled(page: str) -> str:
    return MARKED_TABLE.sub(lambda marked: marked[1] + markdown(TABLES[marked[2]]()), page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
