"""The Spelling contract, as it holds for one class a row, and what tags and numbers have in common."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.cells import cell_text, is_missing, object_array
from steadfit.data.checks import DROP, added_classes, checks_of, with_checked_classes
from steadfit.data.examples import Column, Schema
from steadfit.data.identity import Identities
from steadfit.data.labels import class_numbers, label_array, match_labels, spelling_key
from steadfit.data.reviewers import standing
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.io import kinds
from steadfit.io.parsing import Parsed
from steadfit.io.soft_labels import soft_labels
from steadfit.wording import counted

NumberReader = Callable[[pd.Series], Parsed]


class Read(NamedTuple):
    labels: np.ndarray | None
    spelling: "Spelling"  # with the form that they had
    votes: Votes | None = None  # in their place, if they were probabilities


@dataclass(frozen=True)
class Spelling:
    target: ClassVar[str] = "class"
    noun: ClassVar[tuple[str, str]] = "class", "classes"
    asked_for: ClassVar[str] = "true class"
    stored_as: ClassVar[str] = "class"  # the kind of the audit's columns `given` and `suggested`
    may_scatter: ClassVar[bool] = False  # whether the same inputs may have several true labels, as in repeated trials

    # As in Schema
    empty: str | None = None
    form: str = ""
    tag_columns: tuple[str, ...] = ()
    is_named: bool = False  # whether tags that look like numbers are text
    classes: np.ndarray = field(default_factory=lambda: np.zeros(0, object))  # or tags

    @property
    def counted(self) -> str:
        return counted(len(self.classes), *self.noun)

    def recorded(self, schema: Schema) -> Schema:
        own = {"empty": self.empty, "label_form": self.form, "tag_columns": list(self.tag_columns)}
        return replace(schema, target=self.target, has_named_labels=self.is_named, **own)  # type: ignore[arg-type]

    # Data

    def read(self, cells: pd.Series, place: str, in_file: bool = True, numbers: NumberReader | None = None) -> Read:
        """Returns a column's labels. `numbers` reads it as its table's other numbers are read."""
        if (votes := soft_labels(cells, f"{place},")) is not None:
            return Read(None, self, votes)
        return Read(*self.read_votes(cells, place))

    def read_votes(self, cells: pd.Series, place: str, in_file: bool = True) -> tuple[np.ndarray, "Spelling"]:
        try:
            return label_array(cells), self
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def read_array(self, y: Any, place: str) -> Read:
        """Likewise, from an array."""
        votes = soft_labels(y, place)
        return Read(None if votes is not None else label_array(y, place), self, votes)

    def unknown(self, labels: np.ndarray) -> tuple[list[Any], int]:
        """Returns the classes among later data's labels that training never saw, and how many rows have one."""
        positions, new = match_labels(labels, self.classes)
        return new, int((positions >= len(self.classes)).sum())

    def is_copied_by(self, column: Column, name: str, codes: np.ndarray, distinct: np.ndarray) -> bool:
        """Whether an input is the label again, which has this name and these factorized values."""
        return kinds.copies_label(column, name, codes, distinct)

    # Answers

    def answer(self, text: str) -> str:
        """Returns the one spelling of an answer. Those of a class are matched later."""
        return text

    def spelled(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Returns them with labels that can be compared."""
        return answers

    def unrounded(self, answers: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
        """Returns located answers, with their row's entry in `labels` wherever a spreadsheet has rounded that."""
        return answers

    def stands_for(self, shown: Any, exact: Any) -> bool:
        """Whether one of the `keys` is another, as a spreadsheet may save it."""
        return bool(shown == exact)

    def as_known(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Returns spelled answers that add nothing, each under the very name of its class."""
        known = object_array(dict.fromkeys([*self.classes.tolist(), DROP]))
        if ((numbers := match_labels(answers["label"].to_numpy(object), known)[0]) < 0).any():
            raise InputError("An answer is empty; name a class.")
        return answers.assign(label=pd.Series(known[numbers], answers.index, object))

    def added(self, answers: pd.DataFrame) -> list[Any]:
        """Returns the classes that only these spelled answers name."""
        return added_classes(self.classes, answers)

    def with_added(self, answers: pd.DataFrame) -> np.ndarray:
        """Returns the classes, and after them any that only the standing answers name."""
        return with_checked_classes(self.classes, answers)

    def parts(self, label: str) -> list[str]:
        """Returns the classes that a spelled answer names."""
        return [label]

    def numbered(self, labels: pd.Series) -> np.ndarray:
        """Returns a number for each given label, or -1."""
        return class_numbers(labels, self.classes)

    def keys(self, labels: pd.Series) -> np.ndarray:
        """Returns what the spellings of each label have in common."""
        return self.numbered(labels)

    def are_same(self, labels: pd.Series, others: pd.Series) -> np.ndarray:
        return self.keys(labels) == self.keys(others)

    def checks(self, answers: pd.DataFrame, identities: Identities, given: np.ndarray) -> Checks:
        """From located and spelled answers. Their labels equal the `numbered` ones where they confirm those `given`."""
        return checks_of(answers, identities, self.classes)

    def listed(self, table: pd.DataFrame, checks: Checks) -> tuple[np.ndarray, ...]:
        """Returns some labels, and the places among them of an audit's given and suggested ones, and of the answers."""
        return self.classes, self.numbered(table["given"]), self.numbered(table["suggested"]), checks.labels

    # Corrected copies

    def written(self, labels: Iterable[Any], cells: np.ndarray) -> list[Any] | None:
        """Returns new labels in the form of a column's `cells`, or None if each is to look like its class's others."""
        return None

    def further_columns(self, frame: pd.DataFrame, changes: Mapping[int, Any]) -> dict[str, np.ndarray]:
        """Returns the cells of the columns that hold the label together."""
        return {}

    def as_array(self, labels: np.ndarray) -> np.ndarray | None:
        """Returns y for an .npz archive, or None if that has one entry for each label."""
        return None

    def shown(self, label: Any) -> str:
        """Returns a label as a person reads it."""
        return cell_text(label)

    def for_python(self, labels: pd.Series) -> pd.Series:
        return labels


@dataclass(frozen=True)
class ValueSpelling(Spelling):
    """Of labels that are too many to number. A row's given label has the number 0, and any other the number 1."""

    def value(self, text: str) -> Any:
        """Returns the label that a spelled answer is."""
        return text

    def read_votes(self, cells: pd.Series, place: str, in_file: bool = True) -> tuple[np.ndarray, Spelling]:
        labels, spelling, _ = self.read(cells, place, in_file)
        assert labels is not None
        return labels, spelling

    def spelled(self, answers: pd.DataFrame) -> pd.DataFrame:
        codes, distinct = pd.factorize(answers["label"].to_numpy(object))
        texts = [DROP if spelling_key(each) == DROP else self.answer(cell_text(each)) for each in distinct]
        return answers.assign(label=pd.Series(object_array([*texts, None])[codes], answers.index, object))

    def as_known(self, answers: pd.DataFrame) -> pd.DataFrame:
        return answers

    def added(self, answers: pd.DataFrame) -> list[Any]:
        named = (part for label in answers["label"].dropna().unique() if label != DROP for part in self.parts(label))
        return match_labels(object_array(dict.fromkeys(named)), self.classes)[1]

    def numbered(self, labels: pd.Series) -> np.ndarray:
        return -pd.isna(labels).to_numpy(np.int64)

    def keys(self, labels: pd.Series) -> np.ndarray:
        return self.spelled(pd.DataFrame({"label": labels.to_numpy(object)}))["label"].to_numpy(object)

    def unknown(self, labels: np.ndarray) -> tuple[list[Any], int]:
        parts = [self.parts(cell_text(label)) for label in labels[pd.notna(labels)].tolist()]
        new = match_labels(object_array(dict.fromkeys(part for own in parts for part in own)), self.classes)[1]
        return new, sum(not set(map(cell_text, new)).isdisjoint(own) for own in parts) if new else 0

    def checks(self, answers: pd.DataFrame, identities: Identities, given: np.ndarray) -> Checks:
        checks, lines = checks_of(answers, identities, self.classes), standing(answers, self.classes)
        said = lines["label"].set_axis(lines["row"]).loc[identities.readable[checks.positions]].tolist()
        pairs = zip(given[checks.positions].tolist(), said, strict=True)
        differ = [is_missing(label) or self.answer(cell_text(label)) != own for label, own in pairs]
        return replace(checks, labels=np.array(differ, np.int64), said=np.array(said, str))

    def listed(self, table: pd.DataFrame, checks: Checks) -> tuple[np.ndarray, ...]:
        said = object_array(map(self.value, checks.said.tolist()))
        codes, labels = pd.factorize(np.r_[table["given"].to_numpy(object), table["suggested"].to_numpy(object), said])
        return labels, *np.split(codes, [len(table), 2 * len(table)])
