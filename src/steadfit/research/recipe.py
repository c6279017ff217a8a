"""A bench recipe: a TOML file that expands into runs. docs/research.md describes the format."""

import dataclasses
import itertools
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from steadfit.data.examples import Columns
from steadfit.errors import InputError
from steadfit.models.catalogue import HEADS, IMAGE_MODELS
from steadfit.models.pretrained import is_backbone
from steadfit.pipeline.options import Options
from steadfit.research.corruption import KINDS, Noise

SHIPPED = Path(__file__).with_name("recipes")
AS_GIVEN = "given"
FEWEST_ROWS = 20

# What each key holds; [T] is a list of T, or a single T.
_TRAINING = {"model": str, "epochs": int, "pretrained": bool, "noise_rate": float, "set": dict}
_METHOD = _TRAINING | {"method": str, "name": str, "sweep": dict}
_GRID: dict[str, Any] = _TRAINING | {
    "data": [str],
    "tests": [str],
    "train_rows": int,
    "columns": dict,
    "noise": [str],
    "map": [str],
    "inclusive": bool,
    "audit": bool,
    "methods": [object],
    "seeds": [int],
    "published": dict,
    "published_seconds": dict,
}
_RECIPE = _GRID | {"about": str, "run_at_full_size": bool, "grid": [dict]}
_COLUMNS = {each.name: [str] if each.default == () else str for each in dataclasses.fields(Columns)}
_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", dict: "a table"}
_FIGURE = re.compile(r"(\d+(\.\d+)?(±\d+(\.\d+)?)?)?")


@dataclass(frozen=True)
class Trial:
    """One training. `arm` names the method with its settings: a line of the results."""

    data: str
    noise_name: str
    arm: str
    options: Options
    noise: Noise | None = None
    tests: tuple[str, ...] = ("test",)
    columns: Columns = field(default_factory=Columns)
    rows: int | None = None
    published: str = ""  # accuracy on the first test set, in percent
    published_seconds: float | None = None
    train_rows: int | None = None  # `rows` makes a miniature, and cuts the test sets too
    audits: bool = False  # whether folds are trained too, to judge the labels

    @property
    def name(self) -> str:
        return file_name(self.data, self.noise_name, self.arm, f"seed{self.options.seed}")

    def settings(self) -> dict[str, Any]:
        """All that a stored result must have been made with, the method's defaults included."""
        options = self.options.as_json()
        chosen = asdict(self.options.new_method()) | options.pop("settings")  # type: ignore[call-overload]
        data = {"noise": self.noise and asdict(self.noise), "tests": self.tests, "columns": asdict(self.columns)}
        subset = {"train_rows": self.train_rows} if self.train_rows else {}
        subset |= {"audit": True} if self.audits else {}
        return json.loads(json.dumps(data | subset | {"rows": self.rows} | options | chosen))


@dataclass(frozen=True)
class Experiment:
    name: str
    runs: list[Trial]
    about: str = ""
    run_at_full_size: bool = True
    changes: tuple[str, ...] = ()  # what makes this a miniature

    def miniature(self, epochs: int | None = None, seeds: Sequence[int] = (), rows: int | None = None) -> "Experiment":
        runs = [
            replace(run, rows=rows, options=replace(run.options, epochs=epochs or run.options.epochs, seed=seed))
            for run in self.runs
            for seed in seeds or [run.options.seed]
        ]
        changes = {"epochs": epochs, "seeds": ", ".join(map(str, seeds)), "rows": rows}
        return replace(
            self,
            runs=list({run.name: run for run in runs}.values()),
            changes=tuple(f"{name}: {value}" for name, value in changes.items() if value),
        )

    def only(self, words: Sequence[str]) -> list[Trial]:
        """The runs that match one of the named data sets, one of the noises and one of the methods."""
        facets = {
            run.name: ({run.data}, {run.noise_name, run.noise_name.split("-")[0]}, {run.arm, run.options.method})
            for run in self.runs
        }
        known = [set().union(*names) for names in zip(*facets.values(), strict=True)]
        if unknown := set(words).difference(*known):
            choices = ", ".join(name for names in known for name in sorted(names))
            raise InputError(f"The recipe has nothing called {min(unknown)!r}; --only takes {choices}.")
        wanted = [names.intersection(words) or names for names in known]
        runs = [run for run in self.runs if all(map(set.intersection, facets[run.name], wanted))]
        if not runs:
            raise InputError(f"No run of the recipe matches {' and '.join(words)}; leave out an --only.")
        return runs


def file_name(*parts: str) -> str:
    return "_".join(re.sub(r"[^\w.+=-]+", "-", part) for part in parts)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def read_recipe(name: str) -> Experiment:
    """A shipped recipe by name, or a TOML file."""
    path = SHIPPED / f"{name}.toml" if name in shipped_names() else Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"There is no recipe {name!r}; give a TOML file, or one of {', '.join(shipped_names())}.")
    try:
        top = _checked(tomllib.loads(path.read_text(encoding="utf-8-sig")), _RECIPE)
        runs: dict[str, Trial] = {}
        for grid in top.get("grid", [{}]):
            for run in _runs(_merged(top, _checked(grid, _GRID))):
                if runs.setdefault(run.name.lower(), run) is not run:
                    raise InputError(f"The run {run.name} occurs twice; remove one, or give its method another name.")
    except (InputError, tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        raise InputError(f"{name}: {error}") from None
    return Experiment(path.stem, list(runs.values()), top.get("about", "").strip(), top.get("run_at_full_size", True))


def _checked(table: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    checked = {}
    for key, value in table.items():
        if key not in keys:
            raise InputError(f"There is no key {key!r} here; choose from {', '.join(keys)}.")
        is_list = isinstance(keys[key], list)
        kind, values = keys[key][0] if is_list else keys[key], _as_list(value) if is_list else [value]
        if not values:
            raise InputError(f"{key} is empty; list at least one.")
        for each in values:
            if kind is not object and type(each) is not kind and (kind, type(each)) != (float, int):
                raise InputError(f"{key} takes {_WORDS[kind]}, not {each!r}.")
        checked[key] = tuple(values) if is_list else value
    return checked


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _merged(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> dict[str, Any]:
    return {**outer, **inner, "set": outer.get("set", {}) | inner.get("set", {})}


def _runs(grid: dict[str, Any]) -> Iterator[Trial]:
    for key in ("data", "methods"):
        if key not in grid:
            raise InputError(f'{key} is missing; add a line such as {key} = ["{"mnist" if key == "data" else "ce"}"].')
    arms = [arm for entry in grid["methods"] for arm in _arms(entry)]
    noises = grid.get("noise", (AS_GIVEN,))
    figures = _published(grid, [arm["name"] for arm in arms], len(noises))
    seconds = _checked(grid.get("published_seconds", {}), dict.fromkeys(figures, float))
    columns, tests = Columns(**_checked(grid.get("columns", {}), _COLUMNS)), grid.get("tests", ("test",))
    if "validation" in tests:
        raise InputError("A test set cannot be called validation, which names the held-out rows; rename it.")
    if (train_rows := grid.get("train_rows")) is not None and train_rows < FEWEST_ROWS:
        raise InputError(f"train_rows must be at least {FEWEST_ROWS}, not {train_rows}.")
    for data, (place, noise_name), arm, seed in itertools.product(
        grid["data"], enumerate(noises), arms, grid.get("seeds", [0])
    ):
        noise, name = _noise(noise_name, grid), arm["name"]
        options = _options(grid, arm, noise, seed)
        published = figures[name][place], seconds.get(name)
        yield Trial(
            data,
            noise_name,
            name,
            options,
            noise,
            tests,
            columns,
            None,
            *published,
            train_rows,
            grid.get("audit", False),
        )


def _arms(entry: Any) -> Iterator[dict[str, Any]]:
    arm = _checked(entry if isinstance(entry, dict) else {"method": entry}, _METHOD)
    if "method" not in arm:
        raise InputError(f'The entry {entry} of methods names no method; add one, such as method = "ce".')
    sweep = _checked(arm.get("sweep", {}), {key: [object] for key in arm.get("sweep", {})})
    for values in itertools.product(*sweep.values()):
        point = dict(zip(sweep, values, strict=True))
        name = " ".join([arm.get("name", arm["method"]), *(f"{key}={value}" for key, value in point.items())])
        training = _checked({key: point.pop(key) for key in _TRAINING if key in point}, _TRAINING)
        yield _merged(arm, training | {"name": name, "set": point})


def _published(grid: Mapping[str, Any], arms: list[str], noises: int) -> dict[str, list[str]]:
    figures = {arm: [""] * noises for arm in arms}
    for arm, given in _checked(grid.get("published", {}), {arm: [object] for arm in arms}).items():
        figures[arm] = [str(figure).replace(" ", "") for figure in given]
        if len(given) != noises or not all(map(_FIGURE.fullmatch, figures[arm])):
            raise InputError(f'published needs one figure of {arm} for each noise, such as "98.6±0.07", 98.6 or "".')
    return figures


def _noise(name: str, grid: Mapping[str, Any]) -> Noise | None:
    if name == AS_GIVEN:
        return None
    if not (parts := re.fullmatch(r"([a-z]+)-(\d*\.?\d+)", name)):
        raise InputError(
            f"Noise is {AS_GIVEN}, or one of {', '.join(KINDS)} with a rate, as in pairflip-0.4; not {name!r}."
        )
    kind, rate = parts.groups()
    mapping = grid.get("map", ()) if kind == "asymmetric" else ()
    return Noise(kind, float(rate), mapping, kind == "symmetric" and grid.get("inclusive", False))


def _options(grid: Mapping[str, Any], arm: Mapping[str, Any], noise: Noise | None, seed: int) -> Options:
    # A method's own changes to the recipe outrank those that all methods share.
    own = Options(method=arm["method"]).method_class.recipe
    given = _merged({**grid, "set": {k: v for k, v in grid["set"].items() if k not in own}}, arm)
    model, names = given.get("model", "auto"), ("auto", *HEADS, *IMAGE_MODELS)
    if model not in names and not is_backbone(model):
        raise InputError(f"There is no model called {model!r}; choose from {', '.join(names)}, timm:NAME, hf:NAME.")
    if "epochs" in given["set"]:
        raise InputError("epochs is a key of its own; move it out of set.")
    return Options(
        method=arm["method"],
        model=model,
        pretrained=given.get("pretrained", True),
        noise_rate=given.get("noise_rate", noise.rate if noise else None),
        epochs=given.get("epochs"),
        seed=seed,
        settings=given["set"],
    )
