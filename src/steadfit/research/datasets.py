"""Finding and reading the data sets that recipes name, and their true labels."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from steadfit.data.examples import Columns, Examples
from steadfit.errors import InputError
from steadfit.io.answers import read_answers
from steadfit.io.array_files import idx_files
from steadfit.io.arrays import array_column, examples_from_column
from steadfit.io.read import read_data
from steadfit.io.table_files import TABLE_SUFFIXES
from steadfit.research import cifar
from steadfit.research.public_sets import how_to_get

TORCHVISION_FOLDERS = {"mnist": "MNIST/raw", "fashion-mnist": "FashionMNIST/raw"}


class MissingData(InputError):
    """A data set is not in the data folder. The message says how to get it."""


@dataclass(frozen=True)
class DataSet:
    train: Examples
    truth: np.ndarray | None
    tests: dict[str, Examples]


@dataclass(frozen=True)
class Source:
    """Where a data set lies."""

    name: str
    form: Literal["prepared", "idx", "cifar", "digits"]
    train: tuple[Path, ...]
    tests: tuple[tuple[str, Path], ...]
    labels: Path | None = None  # truth.csv, or CIFAR-N's file
    columns: Columns = Columns()  # noqa: RUF009 (it is frozen)

    def digest(self) -> str:
        """Returns a hash of the files' content. A folder of images counts by their names and sizes."""
        digest = hashlib.sha256()
        for path in filter(None, [*self.train, *dict(self.tests).values(), self.labels]):
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            else:
                files = sorted(filter(Path.is_file, path.rglob("*")))
                digest.update(repr([(f.relative_to(path).as_posix(), f.stat().st_size) for f in files]).encode())
        return digest.hexdigest()[:16]

    def read(self) -> DataSet:
        if self.form == "digits":
            return digits()
        if self.form == "cifar":
            x, truth = cifar.read_batches(list(self.train))
            y = cifar.read_human_labels(self.labels, cifar.HUMAN_LABELS[self.name][1], truth) if self.labels else truth
            tests = {name: _examples(*cifar.read_batches([path])) for name, path in self.tests}
            return DataSet(_examples(x, y), truth, tests)
        train = read_data(self.train[0], self.columns)
        tests = {name: read_data(path, self.columns, schema=train.schema, split="test") for name, path in self.tests}
        return DataSet(train, read_truth(self.labels, train) if self.labels else None, tests)


def locate(root: Path, name: str, tests: tuple[str, ...], columns: Columns) -> Source:
    """Finds a prepared set in root/name, or else the set's official files."""
    folder = root if root.resolve().name == name and not (root / name).is_dir() else root / name
    base = cifar.HUMAN_LABELS.get(name, (name,))[0]
    if base in cifar.FOLDERS and tests == ("test",) and not any(folder.glob("train.*")):
        return _official_cifar(root, name, base)
    if train := _split(folder, "train"):
        found = {test: path for test in tests if (path := _split(folder, test))}
        if missing := [test for test in tests if test not in found]:
            raise InputError(f"{folder} has no test set {missing[0]}; add {missing[0]}{train.suffix} there.")
        truth = folder / "truth.csv"
        return Source(name, "prepared", (train,), tuple(found.items()), truth if truth.is_file() else None, columns)
    for place in (folder, root / TORCHVISION_FOLDERS.get(name, name)):
        if place.is_dir() and idx_files(place) and tests == ("test",):
            return Source(name, "idx", (place,), (("test", place),))
    if name == "digits" and tests == ("test",):
        return Source(name, "digits", (), ())
    raise _missing(root, name, tests)


def _missing(root: Path, name: str, tests: tuple[str, ...]) -> MissingData:
    own = f"Put train and {' and '.join(tests)} (tables, .npz archives or folders of images), or IDX files, in"
    return MissingData(f"The data set {name} is not in {root}. {how_to_get(name, root) or f'{own} {root / name}.'}")


def digits(as_images: bool = True) -> DataSet:
    """The 8×8 digits that come with scikit-learn, as pictures or as 64 numbers. A quarter are the test set."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    x, y = load_digits(return_X_y=True)
    x = (15 * x).astype(np.uint8).reshape(-1, 8, 8) if as_images else x
    x, x_test, y, y_test = train_test_split(x, y, random_state=0)
    return DataSet(_examples(x, y), y, {"test": _examples(x_test, y_test)})


def _split(folder: Path, name: str) -> Path | None:
    paths = (folder / f"{name}{suffix}" for suffix in (".npz", *sorted(TABLE_SUFFIXES), ""))
    return next(filter(Path.exists, paths), None)


def _official_cifar(root: Path, name: str, base: str) -> Source:
    places = [root / name, root / base, root]
    batches = (
        [folder / batch for batch in cifar.BATCHES[base]] for p in places for folder in (p / cifar.FOLDERS[base], p)
    )
    files = next((files for files in batches if all(map(Path.is_file, files))), None)
    human = next(filter(Path.is_file, (place / cifar.HUMAN_FILES[base] for place in places)), None)
    if not files or (name != base and not human):
        raise _missing(root, name, ("test",))
    return Source(name, "cifar", tuple(files[:-1]), (("test", files[-1]),), None if name == base else human)


def read_truth(path: Path, examples: Examples, encoding: str | None = None) -> np.ndarray:
    """Returns each example's true label, or None where the file gives none."""
    if not path.is_file():
        raise InputError(f"{path} does not exist; true labels are a table with the columns row and label.")
    answers, rows = read_answers(path, encoding), len(examples) + len(examples.skipped)
    if (answers["row"] >= rows).any():
        raise InputError(
            f"{path} names row {answers['row'].max():,}, but the data has {rows:,} rows, counted from 0; "
            "give the true labels of this data."
        )
    truth = np.full(rows, None)
    truth[answers["row"].to_numpy()] = answers["label"].to_numpy()
    return truth[examples.rows]


def _examples(x: np.ndarray, y: np.ndarray) -> Examples:
    return examples_from_column(array_column(x, "x"), y, None)


def sample_rows(count: int, most: int | None) -> np.ndarray | slice:
    """Returns at most that many rows, which are the same for every run."""
    return slice(None) if most is None else np.sort(np.random.default_rng(0).permutation(count)[:most])
