"""Tags as a target. Each row keeps its candidates, as with many classes, so that nothing here is N×K."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.special import expit, log_expit, logit

from steadfit.audit.finding import Evidence
from steadfit.audit.summary import Audit
from steadfit.data import limits
from steadfit.data.annotations import Annotations, Checks, Values
from steadfit.data.cells import cell_text, object_array
from steadfit.data.examples import Examples
from steadfit.data.labels import spelling_key
from steadfit.data.scores import Scores, Targets
from steadfit.data.tag_sets import matrix_of, split, tags_in, vote_shares
from steadfit.errors import InputError, warn
from steadfit.features.embedding import Embedding
from steadfit.io.description import describe_classes
from steadfit.io.spellings import spelling_of
from steadfit.label_model import priors
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.inference import Inference
from steadfit.learners.estimator import OwnEstimator
from steadfit.learners.growers import TagGrower
from steadfit.learners.learner import CrossFit
from steadfit.models.calibration import Model
from steadfit.models.links import TagLink
from steadfit.models.network import Ensemble
from steadfit.models.own import Kept
from steadfit.sources.checks import CheckedPosterior
from steadfit.sources.mistakes import Outcomes, any_wrong, carried_over, logistic_regression, with_odds_shifted
from steadfit.sources.tag_votes import annotator_rates, voted_posterior
from steadfit.targets.correction import PENALTY, Correction
from steadfit.targets.tags import issues
from steadfit.targets.tags.noise import Scored, best_threshold, judged, oddness
from steadfit.targets.values import ValueTarget
from steadfit.wording import counted, listed

if TYPE_CHECKING:
    from steadfit.pipeline.stack import Learners

# Beside its given tags, a row's candidates are its likeliest and a few random ones, which stand for all the others.
LIKELIEST, RANDOM = 16, 8
LEAST_GAIN = 0.02  # of the log loss, for checks to change a fitted model


@dataclass(frozen=True)
class TagBeliefs(Beliefs):
    """Each candidate has a probability of its own."""

    stands_for: np.ndarray | None = None  # how many tags each candidate represents; only the fit needs it

    def compact(self) -> Self:
        return replace(super().compact(), stands_for=None)

    def widened(self) -> Self:
        return self._retyped(lambda each: each.astype(np.int64), lambda each: each.astype(np.float32))

    def likeliest(self, posterior: np.ndarray) -> np.ndarray:
        return ((self.classes + 1) ** 3 * (posterior > 0.5)).sum(1)


class Tags(ValueTarget):
    grower, beliefs = TagGrower, TagBeliefs

    @classmethod
    def parse(cls, examples: Examples, merge_spellings: bool) -> tuple[np.ndarray, Annotations]:
        said = Values.of(examples, 0).said
        counts = Counter[str]()
        for text, count in pd.Series(said, dtype=object).value_counts().items():
            counts.update(dict.fromkeys(split(str(text)), count))
        names = list(examples.schema.tag_columns) or _merged(counts, merge_spellings)
        known = set(map(spelling_key, names))
        names += [name for name in counts if spelling_key(name) not in known]  # of a later batch
        if len(counts) < 2:
            held = f"only one tag, {listed(counts)}, which makes one class" if counts else "no tag"
            raise InputError(f"The labels hold {held}; tags need at least two, so use --target class for yes or no.")
        if len(names) > limits.MAX_CLASSES or (len(counts) >= 20 and max(counts.values()) == 1):
            raise InputError(
                f"Unknown label type: the {len(names):,} tags ({listed(names, 3)}) look like ids, texts or continuous "
                "measurements; choose another column with --label."
            )
        if rare := [name for name in names if 0 < counts[name] <= 2]:
            warn(f"Only one or two rows have {counted(len(rare), 'tag')} ({listed(rare)}): too few to learn well.")
        are_numbers = not examples.schema.has_named_labels and all(_is_whole(name) for name in names)
        tags = np.array([int(name) for name in names]) if are_numbers else object_array(names)
        tags = tags if examples.schema.tag_columns else np.sort(tags)
        return tags, cls.annotated(examples, tags)

    @staticmethod
    def annotated(examples: Examples, classes: np.ndarray, audit: Audit | None = None) -> Values:
        values, spelling = Values.of(examples, len(classes)), spelling_of(examples.schema, classes)
        if set(tags_in(pd.unique(values.said))) <= set(map(cell_text, classes.tolist())):
            return values
        said, consensus = (
            spelling.spelled(pd.DataFrame({"label": each}))["label"] for each in (values.said, values.consensus)
        )
        return replace(values, said=said.to_numpy(object), consensus=consensus.to_numpy(object))

    @cached_property
    def marks(self) -> sparse.csr_matrix:
        return matrix_of(self.annotations.consensus, self.classes)

    @cached_property
    def _votes(self) -> sparse.csr_matrix:
        return matrix_of(self.annotations.said, self.classes)

    @cached_property
    def _shares(self) -> sparse.csr_matrix:
        """Of each row's votes."""
        return vote_shares(self.annotations.positions, self._votes, self.annotations.num_rows).tocsr()

    @property
    def counts(self) -> np.ndarray:
        return np.asarray(self.marks.sum(0)).ravel().astype(np.int64)

    def described(self) -> str:
        return describe_classes("Tags", self.classes, self.counts, int((~self.is_labelled).sum()))

    def given(self) -> Targets:
        tags = _padded(self._shares)
        shares = torch.tensor(entries(self._shares, tags.clip(0)) * (tags >= 0))
        return Targets(
            torch.tensor(tags.clip(0)), shares, len(self.classes), self.annotations.weights * self.is_labelled
        )

    @property
    def strata(self) -> np.ndarray:
        """Each row's rarest tag."""
        tags = _padded(self.marks)
        rarest = np.take_along_axis(tags, np.append(self.counts, 2**62)[tags].argmin(1)[:, None], 1)[:, 0]
        return np.where(self.is_labelled, rarest + 1, -1)

    @cached_property
    def _random(self) -> np.ndarray:
        return np.random.default_rng(0).integers(len(self.classes), size=(self.annotations.num_rows, RANDOM))

    @cached_property
    def candidates(self) -> np.ndarray:
        checks, rows = self.annotations.checks, self.annotations.num_rows
        answers = np.full(rows, None)
        answers[checks.positions] = checks.said
        named = _padded((self._shares + matrix_of(answers, self.classes)).tocsr())
        return np.column_stack([named, self._random, np.full((rows, LIKELIEST), -1)])

    def said(self, beliefs: Beliefs) -> np.ndarray:
        return entries(self.marks, beliefs.classes)

    # The fit

    def judge(self, learners: Learners, briefly: bool) -> tuple[list[CrossFit], Inference]:
        members = self._members(learners, self.given(), self.candidates)
        return members, learners.inferred(members)

    def train(
        self, learners: Learners, judges: list[CrossFit], unchecked: Inference, inference: Inference
    ) -> list[CrossFit]:
        has_noisy = any(each.kind == "noisy" for each in inference.beliefs.rivals)
        moved = np.abs(inference.beliefs.posterior - unchecked.beliefs.posterior).sum(1).mean()
        if moved < priors.LEAST_CHANGE and not has_noisy:
            return judges
        return self._members(learners, inference.posterior, inference.beliefs.classes)

    def _members(self, learners: Learners, targets: Targets, candidates: np.ndarray) -> list[CrossFit]:
        regression = learners.fitted(learners.ridge, targets, candidates)
        others = [*[learners.boosting] * learners.boosts, *learners.further(regression)]
        return [regression, *learners.beside(regression, others, targets)]

    def scores_of(self, outputs: np.ndarray) -> Scores:
        return Scores.top(torch.tensor(outputs).float(), torch.tensor(self.candidates))

    def _scored(self, scores: Scores, stands_for: np.ndarray | None = None) -> Scored:
        scores = scores.in_class_order()
        tags, count = scores.classes.numpy(), len(self.classes)
        said = entries(self.marks, tags)
        if stands_for is None and tags.shape[1] < count:
            first, is_random = scores.logits[:, :, 0].numpy(), (tags[:, :, None] == self._random[:, None]).any(2)
            is_named = entries(_marked(self.candidates, count), tags) > 0
            is_likely = first >= np.where(is_named, np.inf, first).min(1, keepdims=True)
            stands_for = np.where(is_likely | (said > 0), 1, is_random / (1 - (1 - 1 / count) ** RANDOM)).astype("f")
        stands_for = np.ones(tags.shape, np.float32) if stands_for is None else stands_for
        return Scored(tags, scores.logits, said, stands_for, self.weights, count)

    def infer(self, scores: Scores, first: Inference | None = None) -> Inference:
        scored, annotations, is_clean = self._scored(scores), self.annotations, self.assumed.is_clean

        def slices_by(expected: np.ndarray) -> Any:
            return self.odd_slices(lambda rows, _: oddness(scored, expected, self.classes, rows))

        def expected_by(among: Scored) -> np.ndarray:
            return expit(among.fitted(among.said).logits(among.tags, among.signals))

        found, usual = slices_by(expected_by(scored)) if self.partitions and not is_clean else [], scored
        if found:  # the oddest have blurred what is expected, so all are judged again without them
            oddest = [each.rows for each, own, _ in found if max(own[:2]) > max(found[0][1][:2]) / 2]
            found = slices_by(expected_by(scored.without(_up_to_half(oddest, len(scored.tags)))))
            if noisy := [each.rows for each, _, is_noisy in found if is_noisy]:
                usual = scored.without(_up_to_half(noisy, len(scored.tags)))
        tags, (prior, posterior, error) = scored.tags, vars(judged(usual, is_clean)).values()
        if annotations.are_votes:
            rows = annotations.positions
            votes, shares = entries(self._votes, tags[rows]), scored.shares.astype("f")[tags[rows]]
            posterior = voted_posterior(prior, posterior, votes, shares, rows, annotations.annotators)
        posterior = np.where(self.is_labelled[:, None], posterior, prior).astype(np.float32)
        own = TagBeliefs(tags, prior, posterior, prior, len(self.classes), stands_for=scored.stands_for)
        beliefs = self.with_slices(own, found)
        wrong = self.wrong(beliefs)[self.is_labelled]
        low, high = (float(any_wrong(with_odds_shifted(wrong, by * error)).mean()) for by in (-1.645, 1.645))
        is_informed = scored.is_better_than_chance or len(annotations.positions) > 1.25 * len(wrong)
        return self.inference(beliefs, (low, high), is_informed)

    def link(self, scores: Scores, inference: Inference) -> tuple[TagLink, np.ndarray]:
        posterior, weights = inference.beliefs.posterior, inference.weights
        scored = self._scored(scores, getattr(inference.beliefs, "stands_for", None))
        scored = replace(scored, weights=weights / weights[weights > 0].mean() / self.copies)
        fit, link = scored.fitted(posterior), TagLink(scores.logits.shape[2], len(self.classes))
        predicted = expit(fit.logits(scored.tags, scored.signals))
        threshold = best_threshold(predicted[weights > 0], posterior[weights > 0])
        state = {"shares": scored.shares, "weights": fit.weights, "threshold": threshold}
        link.load_state_dict({name: torch.tensor(each) for name, each in state.items()})
        return link, predicted

    def own_model(self, own: OwnEstimator, inference: Inference, table: pd.DataFrame, earlier: Model | None) -> Model:
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.utils import get_tags

        traits = get_tags(own.estimator).classifier_tags
        if not (traits and traits.multi_label):
            own = replace(own, estimator=OneVsRestClassifier(own.estimator))
        rows = np.flatnonzero(inference.weights)
        marks = matrix_of(table["suggested"].to_numpy(object)[rows], self.classes).toarray().astype(np.int64)
        return Ensemble([Kept(own.fitted_on(rows, marks, inference.weights[rows]))])

    # Checks

    def wrong(self, beliefs: Beliefs) -> np.ndarray:
        return np.abs(beliefs.posterior - self.said(beliefs))

    def with_wrong(self, beliefs: Beliefs, wrong: np.ndarray) -> np.ndarray:
        return np.abs(self.said(beliefs) - wrong).astype(np.float32)

    def were_wrong(self, beliefs: Beliefs, checks: Checks) -> np.ndarray:
        tags = beliefs.classes[checks.positions]
        answers = matrix_of(checks.said.astype(object), self.classes)
        return entries(answers, tags) != entries(self.marks[checks.positions], tags)

    def signals(self, beliefs: Beliefs, outcomes: Outcomes, directions: np.ndarray | None) -> tuple[np.ndarray, ...]:
        said, at = self.said(beliefs).astype(np.int64), outcomes.positions
        surprises = beliefs[at].dense((said[at] != outcomes.were_wrong) - beliefs.posterior[at])
        carried = carried_over(surprises, at, beliefs.classes, directions, beliefs.rivals)
        return said, 2 * beliefs.classes + said, carried * (1 - 2 * said)

    def errors(self, beliefs: Beliefs, checks: Checks) -> tuple[str, np.ndarray]:
        answers, tags = matrix_of(checks.said.astype(object), self.classes), beliefs.classes[checks.positions]
        is_predicted = beliefs.predicted[checks.positions] >= self.threshold(beliefs)
        sizes = is_predicted.sum(1) + [len(split(text)) for text in checks.said.tolist()]
        hits = (is_predicted * entries(answers, tags)).sum(1)
        return "a micro F1 of {:.1%} (95% interval {:.1%} to {:.1%})", np.column_stack([2 * hits, sizes])

    def threshold(self, beliefs: Beliefs) -> float:
        return best_threshold(beliefs.predicted[self.is_labelled], beliefs.posterior[self.is_labelled])

    def correction(self, checked: CheckedPosterior, embedding: Embedding, weights: np.ndarray) -> Correction | None:
        if not checked.is_surprising:
            return None
        rows = embedding.sample
        beliefs, is_known = checked.beliefs[rows], weights[rows, None] * self.is_labelled[rows, None] > 0
        wanted = np.where(is_known, checked.posterior[rows], beliefs.predicted)
        slopes, shares, fitted = embedding.regressed(rows, beliefs.dense(wanted), PENALTY)
        before = logit(beliefs.predicted.clip(1e-7, 1 - 1e-3))
        signals = np.dstack([before, np.take_along_axis(fitted, beliefs.classes, 1), np.ones_like(before)])
        found = logistic_regression(signals, wanted, np.array([0.5, 10, 1]), before)[0]
        after = before + signals @ found
        old, new = (((1 - wanted) * each - log_expit(each)).sum() for each in (before, after))
        if new > (1 - LEAST_GAIN) * old:
            return None
        link = {"is_linear": True, "threshold": best_threshold(expit(after), wanted)}
        return Correction(float(1 + found[0]), found[1] * slopes, found[1] * shares + found[2], None, link)

    # The audit

    def issues(self, evidence: Evidence) -> dict[str, Any]:
        return issues.columns(self, evidence)

    def reasons(self, table: pd.DataFrame, evidence: Evidence, earlier: pd.DataFrame) -> np.ndarray:
        return issues.reasons(self, table, evidence)

    def summary(self, evidence: Evidence) -> dict[str, Any]:
        beliefs, annotations = evidence.inference.beliefs, self.annotations
        found = issues.summary(self, evidence)
        if annotations.are_votes:
            tags, truths = beliefs.classes[annotations.positions], beliefs.posterior[annotations.positions]
            votes, who = entries(self._votes, tags), annotations.annotators
            missed = annotator_rates(votes, truths, np.ones_like(votes), who)[0]
            spare = np.bincount(who, (votes * (1 - truths)).sum(1)) / np.bincount(who, votes.sum(1)).clip(1)
            right = 1 - any_wrong(np.abs(votes - truths))
            found["annotators"] = self.annotator_table(
                evidence.examples, right, missed=missed.round(4), spare=spare.round(4)
            )
        return found

    def rows_of_each(self, is_taken: np.ndarray) -> np.ndarray:
        return np.asarray(self.marks[is_taken].sum(0)).ravel().astype(np.int64)

    def has_class(self, number: int) -> np.ndarray:
        return self.marks[:, number].toarray().ravel() > 0


def entries(matrix: sparse.csr_matrix, columns: np.ndarray) -> np.ndarray:
    """Returns those of each row in its own `columns`."""
    if not columns.size:
        return np.zeros(columns.shape, np.float32)
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    return np.asarray(matrix[rows, columns.ravel()], np.float32).reshape(columns.shape)


def _up_to_half(slices: list[np.ndarray], rows: int) -> np.ndarray:
    """Returns the rows of the first slice, and of as many more as leave half of all."""
    return np.concatenate(slices[: int(np.searchsorted(np.cumsum(list(map(len, slices))), rows / 2)) or 1])


def _padded(matrix: sparse.csr_matrix) -> np.ndarray:
    """Returns each row's columns, followed by -1."""
    sizes = np.diff(matrix.indptr)
    padded = np.full((len(sizes), max(sizes.max(), 1)), -1)
    padded[np.arange(padded.shape[1]) < sizes[:, None]] = matrix.indices
    return padded


def _marked(columns: np.ndarray, count: int) -> sparse.csr_matrix:
    rows, places = np.nonzero(columns >= 0)
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns[rows, places])), (len(columns), count))


def _merged(counts: Counter[str], merge_spellings: bool) -> list[str]:
    """Returns the commonest spelling of each tag."""
    kept: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        kept.setdefault(spelling_key(name) if merge_spellings else name, name)
    if others := [name for name in counts if name not in set(kept.values())] if len(kept) < len(counts) else []:
        shown = "; ".join(f"{name!r} as {kept[spelling_key(name)]!r}" for name in others[:5])
        warn(
            f"Spellings of tags were merged: read {shown}. To keep them apart, use --set "
            "merge_spellings=false, or that setting in Python."
        )
    return list(kept.values())


def _is_whole(name: str) -> bool:
    return name.removeprefix("-").isdecimal() and len(name) < 16 and str(int(name)) == name
