"""What programs may rely on. Entries are added to these lists, and never removed."""

import inspect
from dataclasses import fields
from importlib import import_module
from operator import attrgetter

import pytest
import typer

import steadfit
from steadfit.cli.app import app
from steadfit.pipeline.options import General, Options
from steadfit.training.recipe import Recipe

NAMES = {
    "steadfit": "Classifier MultiLabelClassifier Regressor audit_labels load",
    "steadfit.optim": "CDR select_critical",
    "steadfit.nn": "ELR SOP GradientSwitching apl_loss dmi_loss forward_loss gce_loss peer_loss sl_loss",
    "steadfit.noise": "asymmetric instance pairflip symmetric",
    "steadfit.methods": "Method register",
}
COLUMNS = "label text image id group ignore encoding"
FLAGS = {
    "fit": f"out {COLUMNS} keep weight method model optimizer effort no-pretrained noise-rate epochs seed device "
    "set checked test dry-run resume overwrite unlabelled test-encoding checked-encoding annotator votes json "
    "source classes target empty",
    "predict": "out probabilities encoding device",
    "evaluate": "json label encoding device unlabelled empty",
    "audit": f"out run probabilities {COLUMNS} device unlabelled probabilities-encoding",
    "review": "queue out data port encoding checked checked-encoding random reviewer new-class conflicts",
    "refit": "data checked device encoding checked-encoding test test-encoding add label votes",
    "export": "corrected label-studio onnx accept data encoding",
    "corrupt": f"noise rate out map inclusive truth seed {COLUMNS}",
    "bench": "data out only epochs seed rows jobs device overwrite dry-run",
    "diagnose": f"truth out model noise-rate epochs seed device set {COLUMNS}",
    "methods": "json",
    "demo": "out",
}
SIGNATURES = {
    "Classifier": "method model * optimizer effort pretrained noise_rate epochs class_weight "
    "settings device random_state verbose",
    "Classifier.fit": "self X y * votes sample_weight groups sources descriptions checked keep",
    "Classifier.save": "self path * overwrite",
    "Classifier.suspects": "self",
    "Classifier.queue": "self count * random reviewer",
    "Classifier.learn": "self answers * reviewer new_classes",
    "Classifier.conflicts": "self",
    "Classifier.progress": "self",
    "Classifier.review": "self * port wait random reviewer",
    "Classifier.corrected": "self accept",
    "Classifier.audit": "self X y",
    "MultiLabelClassifier": "method model * effort pretrained noise_rate empty settings device random_state verbose",
    "Regressor": "method model * effort pretrained noise_rate settings device random_state verbose",
    "Regressor.predict_interval": "self X level",
    "audit_labels": "y probabilities",
    "load": "path model",
    "optim.CDR": "params lr * noise_rate momentum weight_decay rule",
    "optim.select_critical": "parameters noise_rate",
    "nn.ELR.audit": "self",
    "nn.ELR.relabel": "self index labels",
    "nn.ELR.synchronize": "self",
    "nn.ELR": "labels num_classes * target_momentum regulariser_weight",
    "nn.ELR.forward": "self logits index",
    "nn.SOP": "labels num_classes epochs * u_lr v_lr",
    "nn.SOP.forward": "self logits index",
    "nn.GradientSwitching": "labels num_classes epochs * predicted_weight random_weight warmup confidence renormalise",
    "nn.GradientSwitching.forward": "self logits index epoch",
    "nn.apl_loss": "logits labels * active_weight passive_weight log_zero",
    "nn.dmi_loss": "logits labels * ridge",
    "nn.forward_loss": "logits labels transition",
    "nn.gce_loss": "logits labels * exponent",
    "nn.peer_loss": "logits labels * peer_weight floor",
    "nn.sl_loss": "logits labels * ce_weight reverse_weight log_zero",
    "noise.asymmetric": "labels rate mapping * seed",
    "noise.instance": "labels rate x * num_classes scale seed",
    "noise.pairflip": "labels rate * num_classes seed",
    "noise.symmetric": "labels rate * num_classes inclusive seed",
    "methods.register": "name",
}
SETTINGS = {
    "": "merge_spellings width dropout image_size finetune folds equal_classes epochs batch_size optimizer lr "
    "momentum weight_decay schedule milestones lr_warmup clip cdr_rule cdr_ramp augment cutout relight validation "
    "precision top_folders_are_classes",
    "auto": "warmup memory anchors sharpness mixup",
    "apl": "active_weight passive_weight log_zero",
    "cdr": "",
    "ce": "",
    "ciw": "divergence temperature warmup cooling",
    "co-teaching": "forget_ramp",
    "co-teaching+": "forget_ramp warmup",
    "dividemix": "warmup entropy_bonus clean_threshold loss_momentum temperature mixup unlabelled_weight "
    "unlabelled_ramp prior_weight",
    "dmi": "warmup dmi_lr_scale dmi_batch_size ridge",
    "eg": "step_size retention warmup",
    "elr": "target_momentum regulariser_weight",
    "elr+": "target_momentum regulariser_weight mixup average_epochs average_ramp regulariser_ramp correct_labels",
    "forward": "warmup anchor_skip anchors",
    "gce": "exponent",
    "gss-adaptive": "gain predicted_weight random_weight",
    "gss-db": "confidence renormalise predicted_weight random_weight warmup turn climb",
    "gss-sb": "confidence renormalise predicted_weight random_weight warmup",
    "gss-ssl": "warmup entropy_bonus clean_threshold loss_momentum temperature mixup unlabelled_weight "
    "unlabelled_ramp prior_weight confidence renormalise predicted_weight random_weight "
    "unlabelled_predicted_weight unlabelled_random_weight direction_weight",
    "joint": "relabelling warmup window prior_weight entropy_weight",
    "mentornet": "loss_quantile threshold_momentum warmup soften_at softness",
    "peer": "peer_weight warmup rise floor",
    "pes": "warmup last_part head renewal_lr semi_supervised unlabelled_weight mixup",
    "s2e": "trials trial_length round_size",
    "sel-cl": "warmup voters neighbours confident_quantile pair_quantile temperature queue mixup similarity_weight",
    "sl": "ce_weight reverse_weight log_zero",
    "sop": "u_lr v_lr start",
    "sop+": "u_lr v_lr start consistency_weight prior_weight",
    "t-revision": "warmup anchor_skip anchors revision revision_lr",
}


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    assert sorted(import_module(module).__all__) == sorted(NAMES[module].split())


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments(name):
    parameters = inspect.signature(attrgetter(name)(steadfit)).parameters.values()
    positional, _, keywords = SIGNATURES[name].partition("*")
    assert [each.name for each in parameters if each.kind != each.KEYWORD_ONLY] == positional.split()
    assert {each.name for each in parameters if each.kind == each.KEYWORD_ONLY} == set(keywords.split())


def test_commands_and_flags():
    commands = typer.main.get_command(app).commands
    flags = {
        name: {flag[2:] for each in command.params for flag in each.opts if flag.startswith("--")}
        for name, command in commands.items()
    }
    assert flags == {name: set(listed.split()) for name, listed in FLAGS.items()}


@pytest.mark.parametrize("method", SETTINGS)
def test_settings(method):
    owners = [Options(method=method).method_class] if method else [General, Recipe]
    assert {each.name for owner in owners for each in fields(owner)} == set(SETTINGS[method].split())
