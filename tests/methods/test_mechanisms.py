"""Each method on numbers small enough to work out from its paper's formulas."""

import math

import pytest
import torch
import torch.nn.functional as F

from steadfit.data.scores import Scores
from steadfit.methods.ciw import instance_weights
from steadfit.methods.division import balanced, clean_probability, most_noise, trust_in
from steadfit.methods.elr import mixed_terms
from steadfit.methods.forward import anchor_rows, transition_from
from steadfit.methods.gss import subset_share
from steadfit.methods.mentornet import curriculum_weights
from steadfit.methods.mixmatch import guessed, own_guesses, sharpened
from steadfit.methods.pes import class_weights
from steadfit.methods.s2e import forget_rate, newton_step
from steadfit.methods.sel_cl import confident_rows, contrastive_loss, neighbour_votes
from steadfit.methods.t_revision import importance_weights
from steadfit.models.simple import MLP

P = torch.tensor([[0.5, 0.3, 0.2]])
Z = P.log()
TRANSITION = torch.tensor([[0.8, 0.2, 0], [0, 0.8, 0.2], [0.2, 0, 0.8]])
BINARY = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8], [0.3, 0.7]])
LOSSES = torch.tensor([0.1, 0.5, 2])


def close(expected):
    return pytest.approx(expected, abs=1e-5)


def with_losses(losses):
    """Logits of two classes whose cross-entropies on the label 0 are these."""
    p = (-torch.as_tensor(losses)).exp()
    return torch.stack([p, 1 - p], 1).log()


def sure_of(classes, count):
    return 8 * F.one_hot(torch.tensor(classes), count).float()


PAIR = [with_losses([0.1, 2, 0.3, 1]), with_losses([1.5, 0.2, 0.4, 3])]


# Losses


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("ce", {}, 1.203973),
        ("gce", {}, 0.813555),
        ("sl", {"ce_weight": 0.1, "reverse_weight": 1}, 6.567636),
        ("apl", {"active_weight": 1, "passive_weight": 1}, 6.790587),
        ("elr", {"target_momentum": 0.7, "regulariser_weight": 3}, 0.840858),
    ],
)
def test_loss_of_one_row(frozen, name, settings, expected):
    assert sum(frozen(name, Z, [1], **settings).values().values()) == close(expected)


def test_dmi_follows_a_stage_of_cross_entropy(frozen):
    labels = [0, 0, 1, 1]
    assert frozen("dmi", BINARY.log(), labels, stage="warm-up").values() == close({"loss": -math.log(0.3024) / 4})
    assert frozen("dmi", BINARY.log(), labels, ridge=1e-12).values() == close({"loss": 2.079442 / 2})


def test_elr_plus_mixes_labels_and_targets():
    labels = torch.tensor([[0, 0.75, 0.25]])
    targets = 0.75 * torch.tensor([[0.15, 0.09, 0.06]]) + 0.25 * torch.tensor([[0, 0, 0.3]])
    fit, early = mixed_terms(Z, labels, targets)
    assert (fit + 3 * early).item() == close(0.987590)


def test_elr_plus_takes_targets_from_the_other_network(frozen):
    elr = frozen("elr+", [Z, Z.flip(1)], [1], target_momentum=0.7)
    elr.terms()
    first, second = (targets[elr.run.every_row][0].tolist() for targets in elr.method.own_targets)
    assert (first, second) == (close([0.06, 0.09, 0.15]), close([0.15, 0.09, 0.06]))


def test_sop_learns_u_and_v_at_a_rate_for_each_row(frozen):
    sop = frozen("sop", Z.expand(2, -1), [1, 1], u_lr=0.1, v_lr=0.01)
    u, v, rows = sop.method.u, sop.method.v, sop.run.every_row
    u.state[rows], v.state[rows] = torch.tensor(0.5), torch.tensor([0.4, 0.4, 0.1])
    terms = sop.terms()
    assert {name: term.item() for name, term in terms.items()} == close({"labels": 0.674798, "residual": 1.2682})
    sum(terms.values()).backward()
    u.step(), v.step()
    assert [u.state[rows][0].item(), *v.state[rows][0].tolist()] == close([0.7392256, 0.41344, 0.4, 0.09996])


def test_sop_plus_adds_consistency_and_the_prior(frozen):
    sop = frozen("sop+", Z.expand(3, -1), [0, 1, 2])
    sop.run.inputs.view = lambda x, augment, strong=False, mirrored=None: 0 * x if strong else x
    values = sop.values()
    assert values["consistency"] == close(0.9 * (math.log(3) - 1.029653))
    assert values["prior"] == close(0.1 * (1.168853 - math.log(3)))


# Reweighting


def test_eg(frozen):
    eg = frozen("eg", with_losses(LOSSES), [0, 0, 0], step_size=0.1, retention=1)
    assert eg.values() == close({"loss": 0.801476})
    assert eg.method.log_weights[eg.run.every_row].softmax(0).tolist() == close([0.358712, 0.344647, 0.296641])


def test_ciw(frozen):
    assert instance_weights(LOSSES, 0.1, 0.1).tolist() == close([0.722335, 0.221738, 0.055928])
    assert frozen("ciw", with_losses(LOSSES), [0, 0, 0], divergence=0.1).values() == close({"loss": 0.294958})
    kl = frozen("ciw", with_losses(LOSSES), [0, 0, 0], divergence=1, temperature=1)
    assert kl.values() == close({"loss": 0.403485})


def test_ciw_weighs_rows_equally_when_every_weight_vanishes():
    assert instance_weights(LOSSES + 1, 2, 0.1).tolist() == close([1 / 3] * 3)


def test_mentornet_curriculum():
    assert curriculum_weights(LOSSES, torch.tensor(1.0), 0).tolist() == [1, 1, 0]
    assert curriculum_weights(LOSSES, torch.tensor(1.0), 2).tolist() == [1, 1, 0.5]


@pytest.mark.parametrize(
    ("progress", "weights"), [(0.1, [1, 1, 1]), (0.5, [1, 0, 0]), (0.95, [1, 0.75, 0])], ids=["all", "hard", "soft"]
)
def test_mentornet_threshold_moves_halfway_to_the_quantile(frozen, progress, weights):
    mentornet = frozen("mentornet", with_losses(LOSSES), [0, 0, 0], progress=progress)
    assert mentornet.values() == close({"loss": (LOSSES * torch.tensor(weights)).mean().item()})
    assert mentornet.method.threshold.item() == close(0.25)


def test_mentornet_keeps_a_row_when_all_are_above_the_threshold(frozen):
    assert frozen("mentornet", with_losses([2.0, 3.0]), [0, 0]).values() == close({"loss": 1})


# Transition matrices and relabelling


def test_anchor_points():
    confidence, predicted = BINARY.max(1)
    for skip, expected in ((0, [0.9, 0.1, 0.2, 0.8]), (0.5, [0.6, 0.4, 0.3, 0.7]), (1, [0.6, 0.4, 0.3, 0.7])):
        anchors = anchor_rows(confidence, predicted, 2, skip, most=1)
        assert transition_from(BINARY[anchors], predicted[anchors]).flatten().tolist() == close(expected)


def test_a_class_that_is_never_predicted_counts_as_clean():
    assert transition_from(P, torch.tensor([0])).flatten().tolist() == close([0.5, 0.3, 0.2, 0, 1, 0, 0, 0, 1])


@pytest.mark.parametrize("name", ["forward", "t-revision"])
def test_the_transition_matrix_is_read_from_the_warmed_up_network(frozen, name):
    method = frozen(name, (TRANSITION + 1e-9).log(), [0, 1, 2])
    method.run.stages, method.run.stage_index = method.method.stages(100), 1
    method.method.begin_stage(method.run.stage)
    torch.testing.assert_close(method.method.transition, TRANSITION)
    assert method.method.as_given(Z)[0].tolist() == close([0.44, 0.34, 0.22])


def test_forward(frozen):
    forward = frozen("forward", Z, [1])
    forward.method.transition.copy_(TRANSITION)
    assert forward.values() == close({"loss": 1.078810})


def test_t_revision_reweights_with_a_detached_ratio(frozen):
    assert importance_weights(Z, torch.tensor([1]), TRANSITION).item() == close(0.882353)
    reweighting = frozen("t-revision", Z, [1], stage="reweighting")
    reweighting.method.transition.copy_(TRANSITION)
    assert reweighting.values() == close({"loss": 1.062329})
    assert (reweighting.gradient()[0] / 0.882353).tolist() == close([0.5, -0.7, 0.2])


def test_t_revision_learns_a_slack_that_cannot_inflate_the_matrix(frozen):
    revision = frozen("t-revision", Z, [1])
    revision.method.transition.copy_(TRANSITION)
    revision.terms()["loss"].backward()
    slack = revision.method.slack[0]
    assert slack.grad[0, 1].item() == close(-1.062329 / 0.34 * 0.5 * (1 - 0.2))
    slack.data += 5 * TRANSITION
    assert revision.values() == close({"loss": 1.062329})


def test_joint(frozen):
    joint = frozen("joint", Z.expand(3, -1), [0, 1, 2], stage="relabelling", prior_weight=1.2, entropy_weight=0.8)
    values = joint.values([1])
    # The prior's term is a divergence here, which is smaller than the paper's by log K.
    values["prior"] += 1.2 * math.log(3)
    assert values == close({"labels": 1.203973, "prior": 1.2 * 1.168853, "entropy": 0.8 * 1.029653})
    assert sum(values.values()) == close(3.430318)


def test_joint_retrains_on_the_predictions_that_it_gathered(frozen):
    joint = frozen("joint", Z, [1], stage="relabelling")
    for _ in range(30):
        joint.terms()
    joint.run.stage = joint.method.stages(100)[-1]
    assert joint.run.stage.start == "fresh"
    assert joint.values() == close({"labels": 1.029653})


# Selection


def test_co_teaching(frozen):
    assert frozen("co-teaching", PAIR, [0] * 4).values() == close({"first": 1.15, "second": 0.95})


@pytest.mark.parametrize(("noise_rate", "kept"), [(0, 10), (0.35, 6), (0.8, 2), (0.99, 1)])
def test_co_teaching_rounds_down_but_keeps_a_row(frozen, noise_rate, kept):
    logits = with_losses([1.0] * 10)
    assert frozen("co-teaching", [logits] * 2, [0] * 10, noise_rate=noise_rate).gradient().any(1).sum() == kept


def test_co_teaching_plus(frozen):
    def predicting(logits, classes):
        """The same losses on the label 0, with the rest of the probability on these classes."""
        return F.pad(logits[:, :1], (0, 2), value=-100).scatter(1, torch.tensor(classes)[:, None], logits[:, 1:])

    # The predictions are (0, 1, 0, 1) and (1, 0, 0, 2), and the first row is left out.
    networks = [predicting(PAIR[0], [1, 1, 1, 1]), predicting(PAIR[1], [1, 1, 1, 2])]
    assert frozen("co-teaching+", networks, [0] * 4).values([1, 2, 3]) == close({"first": 2, "second": 3})


def test_co_teaching_plus_is_co_teaching_when_the_networks_agree(frozen):
    assert frozen("co-teaching+", [PAIR[0]] * 2, [0] * 4).values() == close({"first": 0.2, "second": 0.2})


def test_s2e_schedule(frozen):
    centre = torch.full((12,), 0.5)
    assert [forget_rate(centre, epoch / 200).item() for epoch in (0, 10)] == close([0, 0.440918])
    s2e = frozen("s2e", PAIR, [0] * 4, progress=10 / 200)
    s2e.method.begin_epoch()
    assert s2e.values() == close({"first": 1.15, "second": 0.95})


def test_s2e_search_makes_the_best_draw_likelier():
    torch.manual_seed(0)
    for draw in torch.rand(5, 12):
        shapes = newton_step(torch.ones(12, 2), draw)
        assert shapes.min() >= 1
        assert torch.distributions.Beta(*shapes.T).log_prob(draw).sum() > 0


def test_s2e_trains_with_the_schedule_whose_trial_ended_best(frozen):
    s2e = frozen("s2e", PAIR, [0] * 4, trials=3)
    s2e.method.draws.uniform_()
    s2e.run.stage_accuracies = {0: 0.5, 1: 0.7, 2: 0.6}
    s2e.run.stage_index = 3
    s2e.method.begin_stage(s2e.run.stage)
    assert torch.equal(s2e.method.draws[3], s2e.method.draws[1])


def test_dividemix_targets(frozen):
    dividemix = frozen("dividemix", [Z.expand(2, -1)] * 2, [1, 1], mixup=0, unlabelled_weight=1)
    dividemix.method.trust[dividemix.run.every_row] = torch.tensor(0.8)
    target = torch.tensor([0.013312, 0.984558, 0.002130])
    assert sharpened(torch.tensor([[0.1, 0.86, 0.04]]), 0.5)[0].tolist() == close(target.tolist())
    assert sharpened(P, 0.5)[0].tolist() == close([0.657895, 0.236842, 0.105263])
    values = dividemix.values([0], [1], [0], [1])
    assert [values["labelled"] / 2, values["unlabelled"] / 2] == close([-(Z @ target).item(), 0.012632])


def test_dividemix_trusts_the_lower_mode_and_equal_losses():
    assert clean_probability(torch.tensor([0, 0.95, 0.05, 1, 0.1])).tolist() == close([1, 0, 1, 0, 1])
    assert clean_probability(torch.zeros(3)).tolist() == [1, 1, 1]


def test_dividemix_networks_divide_the_rows_for_each_other(frozen):
    first, second = sure_of([1, 0, 0, 0, 0, 1, 1, 1], 2), sure_of([0, 1, 0, 0, 1, 0, 1, 1], 2)
    dividemix = frozen("dividemix", [first, second], [0] * 4 + [1] * 4)
    dividemix.method.begin_epoch()
    assert [rows.tolist() for rows in dividemix.method.streams()[1::2]] == [[1, 5], [0, 4]]


def test_balancing_gives_a_neglected_class_its_share():
    logits = torch.tensor([[3.0, 0], [1, 0]])
    probabilities = balanced(Scores(torch.tensor([[0, 1], [0, 1]]), logits[:, :, None], 2), torch.tensor([0.5, 0.5]))
    assert probabilities[:, 0].tolist() == close(torch.tensor([1.0, -1]).sigmoid().tolist())


def test_the_noise_is_bounded_by_twice_that_of_the_most_confident_rows():
    predicted, confidence = torch.arange(2).repeat_interleave(50), torch.arange(50.0).repeat(2)
    # Two of class 0's ten most confident rows are labelled 1. In class 1 only the least confident differ.
    labels = torch.cat([torch.arange(50) % 5 == 0, torch.arange(50) >= 25]).long()
    assert most_noise(confidence, predicted, labels) == close(2 * (2 + 1) / 20)


@pytest.mark.parametrize(("agreeing", "noise_bound", "trusted"), [(0, 1, 84), (90, 1, 90), (0, 0.055, 95)])
def test_rows_that_are_trusted_whatever_the_mixture_says(agreeing, noise_bound, trusted):
    labels = torch.tensor([0] * 80 + [1] * 20)
    losses = labels + torch.arange(100) / 1000  # to the mixture, class 1 is all noise
    trust = trust_in(losses, torch.arange(100) < agreeing, labels, 2, noise_bound)
    assert (trust > 0.5).nonzero()[:, 0].tolist() == list(range(trusted))


def test_the_other_networks_guess_depends_on_no_other_row_and_leaves_it_alone():
    network, x = MLP([4], 3, [8], dropout=0.5), torch.randn(6, 4)
    torch.testing.assert_close(guessed(network, [x[:1]]), guessed(network, [x])[:1])
    assert all(module.training for module in network.modules())
    assert not network.body[1][1].num_batches_tracked


def test_a_networks_own_guess_normalises_both_sets_together_and_not_as_mixtures():
    network, x = MLP([4], 3, [8], dropout=0), torch.randn(6, 4)
    expected, norm = network(x).softmax(1), network.body[1][1]
    norm.running_var.fill_(1e-3)
    torch.testing.assert_close(own_guesses(network, [[x[:5]], [x[5:]]]), expected.split([5, 1]))
    assert norm.running_var.min() > 1e-3


def test_dividemix_weighs_a_few_unlabelled_rows_as_a_few(frozen):
    dividemix = frozen("dividemix", [Z.expand(5, -1)] * 2, [1] * 5, mixup=0, unlabelled_weight=1)
    assert dividemix.values(*[[0, 1, 2, 3], [4]] * 2)["unlabelled"] / 2 == close(0.012632 / 4)


@pytest.mark.parametrize("trust", [0.0, 1.0])
def test_every_row_is_labelled_when_none_or_all_are_trusted(frozen, trust):
    method = frozen("dividemix", PAIR, [0] * 4)
    method.method.trust[method.run.every_row] = torch.tensor(trust)
    streams = method.method.streams()
    assert [len(rows) for rows in streams] == [4, 0, 4, 0]
    assert method.values(*streams)["unlabelled"] == 0 and method.gradient(*streams).isfinite().all()


def test_pes_class_weights():
    kept = torch.tensor([30, 10, 0])
    assert class_weights(kept, torch.tensor([50, 50, 50])).tolist() == close([0.666667, 2, 0])
    assert class_weights(kept, torch.tensor([90, 30, 5])).tolist() == close([1, 1, 0])


def test_pes_keeps_the_rows_it_agrees_with_and_loses_no_class(frozen):
    pes = frozen("pes", sure_of([0, 1, 1, 1, 0, 0], 3), [0, 0, 1, 1, 2, 2])
    pes.method.begin_epoch()
    assert pes.method.streams()[0].tolist() == [0, 2, 3, 4, 5]
    assert pes.method.weights.tolist() == close([5 / 3, 5 / 6, 5 / 6])


def test_sel_cl_contrast():
    loss = contrastive_loss(torch.tensor([[0.8, 0.6, 0]]), torch.tensor([[1.0, 0, 0]]), 0.1)
    assert loss.item() == close(0.127223)


def test_sel_cl_rows_do_not_vote_for_themselves():
    features, labels, rows = (
        torch.eye(2).repeat_interleave(4, 0),
        torch.tensor([0, 0, 0, 1, 1, 1, 1, 1]),
        torch.arange(8),
    )
    winners, support = neighbour_votes(features, labels, rows, rows, labels, 3, 2)
    assert winners.tolist() == [0] * 4 + [1] * 4
    assert support.tolist() == close([2 / 3] * 3 + [0] + [1] * 4)


def test_sel_cl_trusts_the_same_share_of_each_class_and_at_least_a_row():
    labels, support = torch.tensor([0, 0, 0, 0, 1, 1]), torch.tensor([0.1, 0.9, 0.8, 0.2, 0.3, 0.7])
    assert confident_rows(support > 0.5, support, labels, 3, 0.5).nonzero()[:, 0].tolist() == [1, 2, 5]
    assert confident_rows(support > 1, support, labels, 3, 0.5).nonzero()[:, 0].tolist() == [1, 5]


def test_sel_cl_learns_labels_from_confident_rows_alone(frozen):
    sel_cl = frozen("sel-cl", with_losses(LOSSES), [0, 0, 0])
    assert sel_cl.values()["labels"] == 0
    sel_cl.method.confident[sel_cl.run.every_row] = torch.tensor([True, True, False])
    assert sel_cl.values()["labels"] == close(0.3)


# Gradient switching with two networks


def test_gss_db_subsets_shrink_and_grow_back():
    shares = [subset_share(epoch / 200, 0.4, turn=0.05, climb=0.05) for epoch in (0, 5, 10, 12, 14, 90)]
    assert shares == close([1, 0.8, 0.6, 0.8, 1, 1])


def test_gss_db_fills_each_pool_from_the_other_networks_picks(frozen):
    gss = frozen("gss-db", PAIR, [0] * 4, progress=0.49, turn=0.49, random_weight=0)  # the 50th epoch of 100
    assert gss.values() == close({"first": 1.15, "second": 0.95})
    first, second = (pool[gss.run.every_row].flatten().tolist() for pool in gss.method.pools)
    # A picked row's label is its prediction too, so it gains p·(1 - ½) + p·2·½.
    assert first == close([1, 0, 1 + 1.5 * math.exp(-0.2), 0, 1 + 1.5 * math.exp(-0.4), 0, 1, 0])
    assert second == close([1 + 1.5 * math.exp(-0.1), 0, 1, 0, 1 + 1.5 * math.exp(-0.3), 0, 1, 0])


def test_gss_ssl_moves_the_pools_of_unlabelled_rows_faster(frozen):
    other = torch.tensor([[0.9, 0.1], [0.1, 0.9]] * 2).log()
    gss = frozen("gss-ssl", [other.flip(0), other], [1, 0, 0, 1], progress=0.49)
    gss.method.begin_epoch()
    unlabelled, _, labelled, _ = gss.method.pools[0][gss.run.every_row]
    # What is left is the random class's vote.
    assert sorted((labelled - torch.tensor([1 + 0.45 + 0.045, 0])).tolist()) == close([0, 0.05])
    assert sorted((unlabelled - torch.tensor([0.09, 1 + 0.05])).tolist()) == close([0, 0.25])
    assert gss.method.guesses[gss.run.every_row].flatten().tolist() == close([0.5] * 8)


def test_gss_ssl_trains_both_sets_with_cross_entropy_and_the_drawn_class(frozen):
    settings = {"mixup": 0, "prior_weight": 0, "unlabelled_ramp": 0, "unlabelled_weight": 0.5, "direction_weight": 0.2}
    gss = frozen("gss-ssl", [Z.expand(2, -1)] * 2, [0, 0], **settings)
    rows = gss.run.every_row
    gss.run.inputs.view = lambda x, augment, strong=False, mirrored=None: x
    gss.method.trust[rows], gss.method.guesses[rows] = torch.tensor([[0.8], [0.1]]), P
    gss.method.pools[0][rows] = torch.tensor([0.0, 1, 0])
    labelled, unlabelled = P - gss.gradient() * torch.tensor([[1.5], [3]])  # the rows weigh 1 and ½
    assert labelled.tolist() == close([0.013312, 0.984558, 0.002130])
    assert unlabelled.tolist() == close([0.8 * 0.657895, 0.8 * 0.236842 + 0.2, 0.8 * 0.105263])
