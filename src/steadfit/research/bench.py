"""Running a recipe. Each finished run is one JSON file, so a bench that was stopped goes on where it was."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from steadfit.data.cells import object_array
from steadfit.data.examples import Columns
from steadfit.data.labels import encode_labels
from steadfit.errors import InputError
from steadfit.files import check_writable, replacing
from steadfit.hardware import choose_device
from steadfit.models.pretrained import Backbone, is_backbone
from steadfit.progress import duration, log
from steadfit.ranks import Ranks
from steadfit.research import workers
from steadfit.research.corruption import class_map
from steadfit.research.datasets import DataSet, Source, locate, sample_rows
from steadfit.research.outputs import Outputs
from steadfit.research.recipe import Experiment, Trial, file_name
from steadfit.research.summary import summary_files, write_summary
from steadfit.research.trial import run_trial
from steadfit.training.engine import Runtime
from steadfit.wording import counted

FORMAT = 1


@dataclass(frozen=True)
class _Order:
    run: Trial
    source: Source
    digest: str
    path: Path
    device: str | None


def bench(
    recipe: Experiment,
    data: Path,
    out: Path,
    *,
    only: Sequence[str] = (),
    jobs: int = 1,
    device: str | None = None,
    overwrite: bool = False,
) -> tuple[str, dict[str, str]]:
    """Returns the results in Markdown, and the error of each run that failed."""
    choose_device(device)
    runs = recipe.only(only)
    sources = {run.name: locate(data, run.data, run.tests, run.columns) for run in runs}
    orders = _orders(runs, sources, out, device)
    pending = [order for order in orders if _is_pending(order, overwrite)]
    outputs, failures = Outputs(out, file_name(f"bench {recipe.name}")), {}
    try:
        _check(pending)
        check_writable(out / "runs")
        outputs.protect(summary_files(recipe))
        log.info(f"{recipe.name}: {counted(len(pending), 'run')} to do, {len(orders) - len(pending)} done already.")
        for done, (order, (error, note)) in enumerate(workers.completed(_perform, pending, jobs), 1):
            log.info(f"[{done}/{len(pending)}] {order.run.name}: {error or note}")
            if error:
                failures[order.run.name] = error
    finally:
        _read.cache_clear()
    # A run that --only left out may have been made under other settings, or on data that has changed since.
    current, results = {(order.run.data, order.run.tests): order.digest for order in orders}, []
    for run in recipe.runs:
        result = _stored(_path(out, run))
        is_current = result and current.get((run.data, run.tests)) in (None, result["data_digest"])
        if result and is_current and result["settings"] == run.settings():
            results.append((run, result))
    return write_summary(recipe, results, outputs) if results else "", failures


def pending_runs(runs: Sequence[Trial], sources: Mapping[str, Source], out: Path, overwrite: bool) -> list[Trial]:
    """Returns the runs that have no result yet. `sources` is by the name of the run."""
    return [order.run for order in _orders(runs, sources, out, None) if _is_pending(order, overwrite)]


def _orders(runs: Sequence[Trial], sources: Mapping[str, Source], out: Path, device: str | None) -> list[_Order]:
    digests = {source: source.digest() for source in set(sources.values())}
    return [_Order(run, sources[run.name], digests[sources[run.name]], _path(out, run), device) for run in runs]


def _path(out: Path, run: Trial) -> Path:
    return out / "runs" / f"{run.name}.json"


def _stored(path: Path) -> dict[str, Any] | None:
    """Returns the result of a finished run, or None if there is no such file."""
    try:
        result = json.loads(path.read_text(encoding="utf-8"))
        if result["format"] == FORMAT and "data_digest" in result:
            # Column flags that were added since have their defaults.
            result["settings"]["columns"] = json.loads(json.dumps(asdict(Columns()))) | result["settings"]["columns"]
            return result
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise InputError(
        f"{path} would be replaced, but is damaged or is no result of bench; move it, or choose another --out."
    )


def _is_pending(order: _Order, overwrite: bool) -> bool:
    if not (stored := _stored(order.path)):
        return True
    old, new = stored["settings"] | {"data": stored["data_digest"]}, order.run.settings() | {"data": order.digest}
    if old != new and not overwrite:
        keys = [key for key in old | new if old.get(key, ...) != new.get(key, ...)]
        changes = "; ".join(f"{key} was {old.get(key)} and is {new.get(key)}" for key in keys)
        raise InputError(
            f"{order.path} was made under other settings ({changes}); "
            "choose another --out, or add --overwrite to redo such runs."
        )
    return old != new


def _check(orders: Sequence[_Order]) -> None:
    """Find unreadable data, unknown models and unfit maps now, not hours into the bench."""
    for model, pretrained in {(order.run.options.model, order.run.options.pretrained) for order in orders}:
        if isinstance(model, str) and is_backbone(model):
            Backbone.resolve(model, pretrained)
    for source, noise in dict.fromkeys((order.source, order.run.noise) for order in orders):
        _, classes, _ = _read(source)
        class_map(noise.map if noise else (), classes)


@functools.lru_cache(maxsize=1)
def _read(source: Source) -> tuple[DataSet, np.ndarray, np.ndarray]:
    data = source.read()
    assert data.train.labels is not None
    return data, *encode_labels(data.train.labels)


def _data_for(run: Trial, source: Source) -> DataSet:
    data, classes, labels = _read(source)
    train, truth = data.train, data.truth
    if run.noise:
        corrupted = run.noise.applied(train, classes, labels, run.options.seed)
        truth = train.labels if truth is None else truth
        train = replace(train, labels=object_array([*classes.tolist(), None])[corrupted])
    rows = sample_rows(len(train), min(filter(None, [run.rows, run.train_rows]), default=None))
    tests = {name: test.taken(sample_rows(len(test), run.rows)) for name, test in data.tests.items()}
    return DataSet(train.taken(rows), None if truth is None else truth[rows], tests)


def _perform(order: _Order) -> tuple[str, str]:
    """Returns an error, or else a note on the result."""
    run, device = order.run, workers.device_named(order.device)
    data = _data_for(run, order.source)
    try:
        runtime = Runtime(Ranks(device), run.options.seed)
        result = run_trial(data.train, data.truth, data.tests, run.options, runtime, run.audits)
    except (InputError, torch.OutOfMemoryError) as error:  # one method that diverges must not end the bench
        return str(error), ""
    facts = {
        "format": FORMAT,
        "data": run.data,
        "noise": run.noise_name,
        "method": run.arm,
        "seed": run.options.seed,
        "settings": run.settings(),
        "data_digest": order.digest,
        "device": device.type,
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "threads": torch.get_num_threads(),
        "versions": {name: version(name) for name in ("steadfit", "torch")},
    }
    with replacing(order.path) as draft:
        draft.write_text(json.dumps(facts | result, allow_nan=False), encoding="utf-8")
    return "", f"{result[f'{run.tests[0]}_accuracy']:.2%} in {duration(result['seconds'])}"
