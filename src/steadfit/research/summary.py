"""A bench's results: mean ± deviation beside the published figure, and learning curves."""

import math
from collections import defaultdict
from typing import Any

import pandas as pd

from steadfit.io.write import write_table
from steadfit.research.outputs import Outputs
from steadfit.research.plots import learning_curves
from steadfit.research.recipe import Experiment, Trial, file_name

Result = dict[str, Any]
Setting = dict[str, list[tuple[Trial, Result]]]  # the seeds of each arm, under one data set and noise

BASELINE = "ce"
LEGEND = (
    "Test accuracy in percent, as the mean ± standard deviation over seeds: at the epoch chosen on held-out rows with "
    "their noisy labels, and at the last. Held out is the accuracy on those labels, by which to choose among settings. "
    f"Wrong is the share of wrong training labels, F1 scores the flagged rows, and time is relative to {BASELINE}."
)


def summary_files(recipe: Experiment) -> list[str]:
    return ["results.csv", "results.md", *(_curves_file(run.data, run.noise_name) for run in recipe.runs)]


def _curves_file(data: str, noise: str) -> str:
    return f"curves/{file_name(data, noise)}.png"


def write_summary(recipe: Experiment, results: list[tuple[Trial, Result]], outputs: Outputs) -> str:
    """Write results.csv, results.md and curves/, and return the Markdown."""
    settings: dict[tuple[str, str], Setting] = defaultdict(lambda: defaultdict(list))
    for run, result in results:
        settings[run.data, run.noise_name][run.arm].append((run, result))
    table = pd.DataFrame([line for setting in settings.values() for line in _lines(setting)])
    with outputs.writing("results.csv") as draft:
        write_table(table.assign(run_at_full_size=recipe.run_at_full_size, changes="; ".join(recipe.changes)), draft)

    notes = [recipe.about]
    if not recipe.run_at_full_size:
        notes.append("**steadfit's authors have never run this recipe at full size, only on a miniature.**")
    if recipe.changes:
        notes.append(f"**Changed from the recipe ({'; '.join(recipe.changes)}), unlike any published figure.**")
    gpus = " and ".join(sorted({gpu for _, result in results if (gpu := result.get("gpu"))}))
    notes.append(f"{len(results):,} of {len(recipe.runs):,} runs are done{gpus and ', on '}{gpus}. {LEGEND}")
    sections = [f"## {data}\n\n{_markdown(lines)}" for data, lines in table.groupby("data", sort=False)]
    text = "\n\n".join([f"# {recipe.name}", *filter(None, notes), *sections]) + "\n"
    with outputs.writing("results.md") as draft:
        draft.write_text(text, encoding="utf-8")
    for (data, noise), setting in settings.items():
        if curves := _curves(setting):
            with outputs.writing(_curves_file(data, noise)) as draft:
                learning_curves(curves, BASELINE, f"{data}, {noise}").savefig(draft)
    return text


def _cost(result: Result) -> float:
    """Returns the training's seconds. On a CPU that is processor time, which other programs disturb less."""
    key = "cpu_seconds" if result["device"] == "cpu" else "seconds"
    epochs = result["history"].get(key, []) if "cpu_seconds" in result["history"] else []
    # The first epoch also pays for imports and for compiling kernels.
    return sum(epochs[1:]) + min(epochs[:2]) if epochs else result[key]


def _held_out_accuracy(history: dict[str, list[Any]]) -> float:
    """Returns that of the chosen epoch, or NaN if no rows were held out or the model was cross-validated."""
    epochs = zip(history.get("chosen", []), history.get("validation_accuracy", []), strict=False)
    return next((accuracy for is_chosen, accuracy in epochs if is_chosen and accuracy is not None), math.nan)


def _lines(setting: Setting) -> list[dict[str, Any]]:
    costs = {arm: sum(_cost(result) for _, result in seeds) / len(seeds) for arm, seeds in setting.items()}
    published_baseline = setting[BASELINE][0][0].published_seconds if BASELINE in setting else None
    lines = []
    for arm, seeds in setting.items():
        run, results = seeds[0][0], pd.DataFrame([result for _, result in seeds])
        results = results.assign(**{key: math.nan for key in ("f1", "wrong_share") if key not in results})
        for test in run.tests:
            line: dict[str, Any] = {"data": run.data, "noise": run.noise_name, "method": arm, "test": test}
            line |= {"runs": len(seeds), "wrong": 100 * results["wrong_share"].mean()}
            line["held_out"] = 100 * results["history"].map(_held_out_accuracy).mean()
            accuracies = {"chosen": f"{test}_accuracy", "last": f"{test}_accuracy_last"}
            for name, values in ({k: 100 * results[v] for k, v in accuracies.items()} | {"f1": results["f1"]}).items():
                line |= {name: values.mean(), f"{name}_sd": values.std()}
            mean, _, deviation = (run.published if test == run.tests[0] else "").partition("±")
            line |= {"published": float(mean or "nan"), "published_sd": float(deviation or "nan")}
            line |= {"seconds": results["seconds"].mean(), "time": costs[arm] / (costs.get(BASELINE) or math.nan)}
            lines.append(
                line | {"published_time": (run.published_seconds or math.nan) / (published_baseline or math.nan)}
            )
    return lines


def _markdown(lines: pd.DataFrame) -> str:
    def figure(name: str, digits: int, unit: str = "") -> list[str]:
        pairs = zip(lines[name], lines.get(f"{name}_sd", [math.nan] * len(lines)), strict=True)
        return [" ± ".join(f"{x:.{digits}f}{unit}" for x in pair if not math.isnan(x)) for pair in pairs]

    columns = {
        "Noise": list(lines["noise"]),
        "Wrong": figure("wrong", 1, "%"),
        "Method": [name.replace("|", r"\|") for name in lines["method"]],
        "Test set": list(lines["test"]) if lines["test"].nunique() > 1 else [],
        "Runs": figure("runs", 0),
        "Held out": figure("held_out", 2),
        "Chosen epoch": figure("chosen", 2),
        "Last epoch": figure("last", 2),
        "Published": figure("published", 2),
        "F1": figure("f1", 3),
        "Time": figure("time", 2, "×"),
        "Published time": figure("published_time", 2, "×"),
    }
    padded = []
    for name, cells in columns.items():
        if any(cells):
            width = max(map(len, [name, *cells]))
            padded.append([cell.ljust(width) for cell in (name, "-" * width, *cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))


def _curves(setting: Setting) -> dict[str, pd.DataFrame]:
    """Returns each arm's test accuracy by seed and epoch. A cross-validated model has none."""
    curves = {
        arm: [result["history"].get(f"{run.tests[0]}_accuracy") for run, result in setting[arm]] for arm in setting
    }
    return {arm: pd.DataFrame(seeds, dtype=float) for arm, seeds in curves.items() if all(seeds)}
