"""The verdict that every output leads with.

Labels can show that some of them are wrong, but never that they are right: a model learns a consistent mistake as if
it were true. So the verdict says what evidence there is from outside the labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from steadfit.audit.sampled import FEWEST_TO_VERIFY
from steadfit.audit.summary import Audit
from steadfit.pipeline.outcome import TestFacts
from steadfit.wording import counted, listed, with_interval

# A test set may be somewhat harder than the training rows, though no label is wrong. So a gap in accuracy counts only
# if it is large, and more than such a set would show by chance; or if it comes from a class that fares far worse.
LARGE_GAP, HARDER_TEST, STANDARD_ERRORS = 0.1, 0.05, 2.33
MOST_SLICES_NAMED = 3


@dataclass(frozen=True)
class Verdict:
    name: Literal["unverified", "contradicted", "verified"]
    headline: str
    details: tuple[str, ...]  # each a sentence or two

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.details])


def verdict_of(audit: Audit, test: TestFacts | None = None) -> Verdict:
    """`test` is of the model that was trained on the audited labels."""
    suspects, noisy = _suspects(audit), _slices(audit, "noisy")
    first = [f"The mistakes gather where {noisy}, so check those rows first."] if noisy else []
    if audit.is_verified:
        return Verdict(
            "verified", f"Verified: {_measured(audit)}.", (*_grounds(audit), f"{suspects}.", *first, *_sources(audit))
        )
    unknown = f"How many are wrong in all is unknown; checking {_rows_to_go(audit)} will tell."
    spent = ["Rows that were checked before the labels were corrected are no sample of them."] * bool(audit.spent)
    evidence = [f"the labels where {noisy} are at odds with the rest"] if noisy else []
    if test and is_contradicted_by(test):
        evidence.append(_gap(test))
        first.append(
            "Either the training labels hold a consistent mistake, which the model has learned, or the test set "
            "differs in its rows or its labels. Such a mistake is not flagged, so check random rows first."
            + f" The model misses {listed(test.far_worse_classes)} most, so look for such rows under other labels."
            * bool(test.far_worse_classes)
        )
    if evidence:
        details = *first, f"{suspects}. {unknown}", *spent, *_estimated(audit), *_sources(audit)
        return Verdict("contradicted", f"Contradicted: {'; and '.join(evidence)}.", details)
    headline = f"Unverified: {suspects[0].lower()}{suspects[1:]}. {unknown}"
    return Verdict("unverified", headline, (*spent, *_estimated(audit), *_sources(audit)))


def is_contradicted_by(test: TestFacts) -> bool:
    if test.held_out_accuracy is None or test.comparable_accuracy is None:
        return False
    gap = test.held_out_accuracy - test.comparable_accuracy
    by_chance = STANDARD_ERRORS * test.standard_error
    return gap > (by_chance if test.far_worse_classes else max(LARGE_GAP, HARDER_TEST + by_chance))


def _gap(test: TestFacts) -> str:
    on_test, held_out = f"{test.comparable_accuracy:.0%}", f"{test.held_out_accuracy:.0%}"
    if test.measure == "accuracy":
        model = "an earlier model was" if test.is_old else "the model is"
        return f"{model} right on {on_test} of the test labels, but on {held_out} of held-out training labels"
    model = "an earlier model's" if test.is_old else "the model's"
    return f"{model} {test.measure} is {on_test} on the test labels, but {held_out} on held-out training labels"


def _suspects(audit: Audit) -> str:
    flagged, labelled = int(audit.table["flagged"].sum()), int(audit.table["given"].notna().sum())
    confirmed = f"{counted(len(audit.confirmed), 'label is', 'labels are')} confirmed wrong"
    if audit.confirmed:
        return f"{confirmed}, and {f'{flagged:,}' if flagged else 'no'} more of the {labelled:,} suspected"
    if audit.is_uninformed and not flagged:
        return "The inputs predict the labels no better than chance, so no label can be judged"
    if not flagged:
        return f"None of the {counted(labelled, 'label')} is flagged"
    return f"{flagged:,} of {counted(labelled, 'label')} {'are' if flagged > 1 else 'is'} flagged as probably wrong"


def _measured(audit: Audit) -> str:
    assert audit.noise_rate is not None
    low, high = audit.noise_range
    share = f"exactly {low:.1%}" if low == high else with_interval(audit.noise_rate, low, high)
    text = f"{share} of the given labels are wrong"
    if audit.measured:
        model = "the models that judged them have" if audit.is_accuracy_of_judges else "the model has"
        return f"{text}, and {model} {audit.measured}"
    if audit.accuracy is None or audit.accuracy_interval is None:
        return text
    model = "the models that judged them are" if audit.is_accuracy_of_judges else "the model is"
    return f"{text}, and {model} right on {with_interval(audit.accuracy, *audit.accuracy_interval)} of the rows"


def _grounds(audit: Audit) -> list[str]:
    if audit.noise_range[0] == audit.noise_range[1]:
        return ["Every label was checked."]
    return [f"This is measured on {audit.sampled:,} rows that were drawn at random and checked."]


def _rows_to_go(audit: Audit) -> str:
    labelled = int(audit.table["given"].notna().sum())
    if labelled <= FEWEST_TO_VERIFY:
        return "all of them"
    return counted(max(FEWEST_TO_VERIFY - audit.sampled, 1), "more random row" if audit.sampled else "random row")


def _estimated(audit: Audit) -> tuple[str, ...]:
    """Returns what can be said of the noise rate before it is verified."""
    if audit.noise_rate is None:
        return ()
    if audit.is_rate_given:
        return (f"The flags rest on the given noise rate of {audit.noise_rate:.1%}.",)
    if audit.interval:
        so_far = with_interval(audit.noise_rate, *audit.noise_range)
        return (f"So far, {counted(audit.sampled, 'random row')} put the noise rate at {so_far}.",)
    if audit.checked >= FEWEST_TO_VERIFY:  # but not at random, or before a batch was added
        return (f"The labels and the checks suggest a noise rate of {audit.noise_rate:.1%}, which is not measured.",)
    low, high = audit.noise_range
    alike = "classes that overlap" if audit.has_classes else "rows that are hard to predict"
    overlap = f" The labels cannot tell mistakes from {alike}." * audit.is_ambiguous
    return (
        f"The model estimates a noise rate of {audit.noise_rate:.1%} (range {low:.1%} to {high:.1%}).{overlap}"
        " Consistent mistakes look right, so the true rate may be higher.",
    )


def _sources(audit: Audit) -> Iterator[str]:
    """Yields the open question on slices, and what is known of the annotators."""
    if odd := _slices(audit, "question"):
        yield f"Are the rows where {odd} really different, or labelled differently? The review asks about them."
    if (annotators := audit.annotators) is None:
        return
    if (
        audit.is_verified and audit.has_classes
    ):  # until then, mistakes that the annotators share make it look far better than it is
        right = audit.table["p_suggested"][audit.table["given"].notna()].mean()
        yield f"The given labels are the majority's. The consensus, with the checks, is right on about {right:.0%}."
    if len(poor := annotators[audit.poor_annotators]):
        share, names = poor["votes"].sum() / annotators["votes"].sum(), listed(poor["annotator"])
        who = f"Annotator {names} is" if len(poor) == 1 else f"Annotators {names} are"
        yield f"{who} little better than chance, or worse, and cast {share:.0%} of the votes."


def _slices(audit: Audit, status: str) -> str:
    if audit.slices is None:
        return ""
    by_column = audit.slices[audit.slices["status"] == status].groupby("column", sort=False)["value"]
    return " or ".join(f"{listed([column])} is {listed(values, MOST_SLICES_NAMED)}" for column, values in by_column)
