"""The models that judge the labels. Each scores only rows that it was not trained on, whatever the fit's method."""

import math
from dataclasses import replace

from steadfit.data.batches import Inputs
from steadfit.label_model.rivals import Rival
from steadfit.learners.learner import Learner, out_of_fold, training_rows
from steadfit.learners.networks import hidden_features
from steadfit.pipeline.class_names import named_classes
from steadfit.pipeline.end_to_end import train_network
from steadfit.pipeline.job import Job
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Judges
from steadfit.pipeline.plan import make_plan
from steadfit.pipeline.slicing import odd_slices
from steadfit.pipeline.stack import judge_by_stack
from steadfit.settings import settings_for
from steadfit.slices.candidates import partitions_of
from steadfit.training.recipe import Recipe

NETWORK_FOLDS = 3
# A fold's share of the usual epochs, so that all folds cost less than one training; and the visits to rows that a
# network needs to learn anything, however few the rows are.
SHARE_OF_EPOCHS, FEWEST_VISITS = 0.45, 60_000


def judge(job: Job, own: Learner | None = None) -> Judges:
    judging = job if job.is_cross_validated else judging_job(job)
    partitions = () if job.options.noise_rate == 0 else tuple(partitions_of(job.examples))
    judging = judging.variant(partitions=partitions)
    # Tags and numbers compare their slices by the judges' own scores, and have no names to go by.
    has_classes = job.examples.schema.has_classes
    judging = judging.variant(slices=odd_slices(judging) if partitions and has_classes else ())
    if not judging.plan.has_features:
        judges, names = _by_networks(judging), tuple[Rival, ...]()
    else:
        judges = judge_by_stack(judging, own, not job.is_cross_validated)
        names = named_classes(judging) if has_classes else ()
    beliefs = judges.inference.beliefs
    beliefs = replace(beliefs, rivals=(*names, *beliefs.rivals), compared=bool(partitions))
    return judges._replace(inference=replace(judges.inference, beliefs=beliefs))


def judging_job(job: Job) -> Job:
    """Returns the job of the judges of a network that is trained end to end: on frozen features, if there are any."""
    options, plan = job.options, job.plan
    general = vars(options.general) | {"finetune": False}
    settings = {name: value for name, value in general.items() if value is not None}
    usual = replace(options, method="auto", optimizer=None, epochs=None, settings=settings)
    # They ship no model, so a lower effort will do.
    on_features = replace(usual, effort="standard" if options.effort == "best" else "quick")
    if plan.has_features:
        return job.variant(options=replace(on_features, model="auto"), plan=replace(plan, model="auto"))
    if plan.backbone and options.pretrained:
        frozen = replace(job, options=on_features, plan=make_plan(job.examples, on_features, plan.version))
        vars(frozen)["likeness"] = job.likeness
        return frozen
    if "resnet" in plan.model:  # dear, and slow to learn
        plan = replace(plan, model="convnet")
    elif plan.model == "own":  # only the user knows how to train it
        usual = _with_recipe_of(options, usual)
    epochs = judging_epochs(job.variant(options=usual, plan=plan).network.recipe.epochs, job)
    augment = settings_for(Recipe, options.settings).get("augment", "auto")
    settings = {name: value for name, value in usual.settings.items() if name != "epochs"} | {"augment": augment}
    return job.variant(options=replace(usual, epochs=epochs, settings=settings), plan=plan)


def judging_epochs(usual: int, job: Job) -> int:
    """Returns those of each fold's network, which are never more than the job's own."""
    return min(math.ceil(max(SHARE_OF_EPOCHS * usual, FEWEST_VISITS / job.network.rows)), job.network.recipe.epochs)


def judging_reason(job: Job) -> str:
    if job.plan.has_features or (job.plan.backbone and job.options.pretrained):
        return "Cross-validated models on frozen features judge the labels."
    return f"{NETWORK_FOLDS} short trainings judge the labels, each of rows that it has not seen."


def _with_recipe_of(asked: Options, usual: Options) -> Options:
    settings = {**usual.settings, **settings_for(Recipe, asked.settings)}
    optimizer = settings.pop("optimizer", asked.optimizer)
    return replace(usual, optimizer="sgd" if optimizer == "cdr" else optimizer, settings=settings)


def _by_networks(job: Job) -> Judges:
    given, folds, ranks = job.given_targets, job.folds(NETWORK_FOLDS), job.runtime.ranks
    networks = [
        train_network(job, given, rows, rows[:0], f"judging {fold}").parts[0]
        for fold, rows in enumerate(training_rows(given, folds), 1)
    ]
    scores = out_of_fold(networks, job.inputs, folds, job.annotations.named_classes, given.num_classes, ranks)

    def features() -> Inputs:
        return hidden_features(networks[0], job.inputs, ranks)

    return Judges([], ranks.once(lambda: job.target.infer(scores)), features)
