"""Starting the loop from a fit, in memory or in a RUN."""

from pathlib import Path

from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.errors import warn
from steadfit.features.blocks import Features
from steadfit.learners.networks import hidden_features
from steadfit.models.calibration import Stack
from steadfit.models.corrected import uncorrected
from steadfit.models.own import Kept
from steadfit.pipeline.options import Options
from steadfit.pipeline.plan import make_plan
from steadfit.pipeline.predictor import Predictor
from steadfit.progress import log
from steadfit.ranks import Ranks
from steadfit.review.loop import Loop
from steadfit.run.checked import Answers
from steadfit.run.earlier_rows import keeps_rows
from steadfit.run.folder import load_beliefs, load_findings, load_predictor
from steadfit.run.manifest import Manifest
from steadfit.run.source import differs, stored_answers, unchanged_source


def open_run(run: Path, data: Path | None, encoding: str | None) -> tuple[Loop, Answers]:
    findings, manifest = load_findings(run), Manifest.read(run)
    examples, _, identities = unchanged_source(findings, data, encoding)
    if not keeps_rows(findings, identities, examples.labels):  # rows with the same inputs have changed places
        raise differs(examples)

    def features() -> Inputs | None:
        ranks, family = Ranks.alone(None), manifest.members[0]["family"]
        if family == "estimator":
            return own_features(examples, ranks)
        if family == "own":
            warn("Without your module, answers carry over only to rows with the same labels; use Classifier.review.")
            return None
        return features_of(load_predictor(run), examples, ranks)

    found = findings.classes, findings.audit, load_beliefs(run, findings)
    is_cross_validated = "calibration" in manifest.combination and manifest.members[0]["family"] != "estimator"
    loop = Loop(examples, *found, features, is_cross_validated, identities.hashes, findings.facts)
    return loop, stored_answers(run, findings, loop.identities)


def features_of(predictor: Predictor, examples: Examples, ranks: Ranks) -> Inputs:
    """The frozen features, or those of a network that was trained end to end."""
    inputs = predictor.representation.transform(examples, ranks)
    if isinstance(predictor.representation, Features):
        return inputs
    log.info("Passing the rows through the network, to see which are alike.")
    return hidden_features(predictor.model.members[0], inputs, ranks)


def own_features(examples: Examples, ranks: Ranks) -> Inputs | None:
    """For the user's estimator, which keeps its own to itself."""
    plan = make_plan(examples, Options(pretrained=False))
    return plan.representation.fit_transform(examples, ranks) if plan.has_features else None


def is_cross_validated(predictor: Predictor) -> bool:
    return isinstance(uncorrected(predictor.model), Stack) and not isinstance(predictor.model.members[0], Kept)
