"""The model that the user would have trained without steadfit, on the same inputs and the given labels."""

from dataclasses import replace

from steadfit.data.annotations import Annotations, Checks
from steadfit.learners.boosted_trees import Boosting
from steadfit.models.catalogue import HEADS
from steadfit.models.network import Ensemble
from steadfit.pipeline.fit import fit_without_audit
from steadfit.pipeline.job import Job
from steadfit.pipeline.predictor import Predictor
from steadfit.pipeline.stack import setup_of


def fit_plainly(job: Job) -> tuple[Predictor, str]:
    """Returns boosted trees on a table, or else the job's network under cross-entropy, and its name."""
    if not job.examples.schema.has_classes:
        annotations = replace(job.annotations, checks=Checks(), strengths=None)
        trusting = job.variant(options=replace(job.options, noise_rate=0.0), annotations=annotations)
        return fit_without_audit(trusting)[0], "the same models on the labels as given"
    labelled = replace(Annotations.single(job.labels, len(job.classes)), weights=job.annotations.weights)
    method_settings = job.options.method_class.__dataclass_fields__  # type: ignore[attr-defined]
    settings = {name: value for name, value in job.options.settings.items() if name not in method_settings}
    optimizer = None if job.options.optimizer == "cdr" else job.options.optimizer
    options = replace(job.options, method="ce", optimizer=optimizer, noise_rate=None, settings=settings)
    plain = job.variant(options=options, annotations=labelled)
    if job.plan.has_features and job.options.model == "auto":
        boosting, folds = Boosting(setup := setup_of(plain)), plain.folds(options.general.folds)
        if setup.table_width == job.inputs.shape[0] and boosting.is_useful() and folds.max() > 0:
            trees = boosting.cross_fit(job.inputs, plain.given_targets, folds, labelled.named_classes)
            known = job.classes, job.examples.schema, job.plan.representation
            return Predictor(*known, trees.architectures, Ensemble(trees.parts)), trees.name

    # Where `auto` chooses among models, so may the baseline.
    models = HEADS if job.is_cross_validated and not job.plan.is_sparse else [job.plan.model]
    jobs = (plain.variant(plan=replace(job.plan, model=m), runtime=job.runtime.within(f"plain-{m}")) for m in models)
    fits = map(fit_without_audit, jobs)
    name = "plain training on frozen features" if job.plan.fine_tuning else "plain training"
    return max(fits, key=lambda each: max(each[1].get("validation_accuracy", [0.0])))[0], name
