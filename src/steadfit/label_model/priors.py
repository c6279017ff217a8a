"""Everything that the label model assumes before it sees the data. docs/formulas.md has the model."""

import numpy as np

# The scores

# The prior deviations of a calibration's parameters: the log of a model's weight, a class's bias, and its slope.
# With two classes a slope can only bend one curve, and a free one would mimic any noise.
WEIGHT_SPREAD, BIAS_SPREAD, SLOPE_SPREADS = 2.5, 3.0, {"two classes": 0.15, "more": 0.5}
# Those deviations shrink by this factor where the scores are one model's probabilities, so that a few wrong labels
# cannot pass for an overconfident model.
TRUST_IN_PROBABILITIES = 0.1

# One label a row

# For each kind of noise: its prior share, and b of the Beta(1, b) prior on the share of labels that it draws anew.
KINDS = {
    "none": (0.17, 0),
    # In a table of two classes: right labels that nothing predicts, as of customers who leave for private reasons.
    # Elsewhere their share goes to "none".
    "surprises": (0.575, 10),
    "even": (0.19, 2),  # any class
    "proportional": (0.006, 4),  # the label of another row
    "default": (0.04, 4),  # the class that seems to be given when in doubt
    "second default": (0.001, 4),
    "pairs": (0.018, 2),  # each pair of classes at its own rate
}
# Data is collected because the inputs say something of the classes, and classes with a gap between them hardly overlap.
# So the prior of a hypothesis grows as e^a / (1 - e)^(b·gap), where e is the share of the true classes' entropy that
# the inputs explain under it. These are a and b. Overlap mimics pairs best, so those need classes that separate.
EXPLAINED_POWERS, GAP_POWER = {"pairs": 8.0, "others": 2.6}, 4.0
# Where classes run into each other, under a quarter of a class's mean margin lies about a ninth of its rows.
NEAR_THE_BORDER = 0.25, 0.11
ANCHORS = 0.4  # the share of each class's rows, the most confident, on which confusions between pairs are counted
MISFIT = 0.01  # nats a row that those gain on right labels too, where classes overlap, since no calibration is exact
# Where it is likelier than not that every label is right, this share of the mean noise is kept: enough to rank the
# rows, and seldom enough to flag one.
UNLIKELY_NOISE_KEPT = 1 / 3
# People err most on hard rows, where the likelihood takes it for overlap. So some labels are taken to be guesses, on
# three grounds: easy rows that are mislabelled less often than the rest, evident mistakes in classes that seem to have
# been collected in equal numbers, and skewed counts of classes that are known to be equal. For each: the hidden
# mistakes for each one that shows, and the greatest chance of a guess.
GUESSING = {"easy rows": (8.0, 0.5), "collected": (0.4, 0.2), "skewed": (2.5, 0.85)}
SHARPENING = 2  # guesses blur the labels and not the classes, so f gets the power 1 + this times their chance
EASY = 0.1  # the share of each class's rows, the most confident, that count as easy
# The Dirichlet concentrations of the labels' shares, if equal classes are seen through leaning labellers and if classes
# come as they are; and the log odds of the first. It is weighed only as far as mistakes are evident.
EQUAL_CLASSES = 15.0, 1.5, -5.0
# The steps towards equal shares, and the further ones for each unit of the chance of a guess. Without a trace of
# guesses, classes that differ only by chance must not be forced to be equal.
BALANCING_ROUNDS = 5, 50
MOST_BIAS = 1.5  # by which a class's logit moves to reach its share; classes that separate then stay as they are
# What seemed a mistake may have been a real outcome, which it would be costly to rule out. So in predictions, the
# probabilities of the labels themselves keep the weight of this many rows, times this power of the chance of no noise.
HEDGE = 200, 1 / 3

# Votes

# Rows that mislead one annotator mislead the next. The correlation of their mistakes is this times the squared share
# of the entropy that the inputs explain, so weak inputs never overrule votes that agree.
VOTE_CORRELATION = 1.3
# The model learned from the votes and shares their mistakes, so its agreement overstates them by this factor.
VOTE_DISCOUNT = 2.0
RULE_PRECISION = 0.8  # before any of a rule's votes is counted
COPY_DISAGREEMENT = 0.5  # two annotators begin to count as one below this share of their usual disagreement
LEAST_OVERLAP = 1.25  # votes a row, from which votes can judge each other without the inputs

# Slices

# The prior deviations of a real effect: of the shift in a class's logit, and of the power of what other rows teach.
SHIFT_SPREAD, POWER_SPREAD = 1.5, 0.1
SLICE_KINDS = {"even": 0.0, "default": -2.0, "pairs": -2.0}  # log odds: the last two have a class or pairs to pick
SLICE_EVIDENCE = 8.0  # nats, beyond the log of the number of slices that were tried
OUTVOTED = 0.4  # the share of the rows below which the other sources are taken to be right where one contradicts them

# Checks

SLIPS = 0.02  # the share of the answers that may be wrong
FEWEST_CHECKS = 10  # fewer, however surprising, may be a slip of the hand or the worst few rows
# Of three accounts: the posterior is right; it needs recalibrating; the mistakes follow the inputs. Early picks are
# the most doubtful rows, and luck among them must not be carried over to all. Twenty answers overcome these odds.
ACCOUNT_LOG_ODDS = np.array([0.0, -5.0, -11.0])
# The second and third accounts' regressions: the prior means and deviations of the weights of the log posterior, the
# log prior, the given label and, in the third, the answers at similar rows.
ACCOUNT_WEIGHTS = {
    "recalibrated": np.array([[1, 0, 0], [0.3, 0.3, 1]]),
    "systematic": np.array([[0, 0, 0, 6], [0.3, 0.15, 0.5, 2]]),
}
# The Gaussian process on the answers: its noise, and the values that are tried for the weights of its three kernels
# and for its trust, the share of its mean that is the posterior without checks.
PROCESS: dict[str, list[float]] = {
    "noise": [0.4],
    "features": [0.3, 1, 3, 9],
    "labels": [0.03, 0.3],
    "both": [0, 1, 4],
    "trust": [0, 0.3, 0.6, 1],
}

# Nats for each standard deviation by which a text fits a class's name better than texts do: alone, and with labels.
NAME_SHARPNESS = 3.0, 1.5
# For each kind of rival account: its log odds, and how many answers at most the queue spends on it. For the first two,
# an answer counts by the probability that the rival and the posterior place differently.
RIVALS = {"names": (-1.5, 5.0), "question": (-2.5, 10.0), "noisy": (-3.0, 2.0), "source": (-3.0, 2.0)}
# Labels may be worse than believed everywhere, which must not count for a rival. So it also has to beat posteriors in
# which the inputs alone have these shares, with these chances.
DISTRUST = {0.0: 0.85, 0.5: 0.1, 1.0: 0.05}
DECIDED = 0.003  # a rival whose chance is this near to 0 or 1 is no longer asked about

# Everywhere

PRIOR_ROWS = 5  # what a prior counts for, wherever confusions are counted
FEWEST_VOTES = 20  # before an annotator is taken for a rule or a copy
SIGNIFICANT = 3.0  # standard errors, from which a lead is no luck
CREDIBLE = 0.9  # the share of the belief that a range spans, and from which a finding counts as shown
MARGIN = 0.007  # on either side of a range, for the steps between hypotheses and for right labels on unusual rows
LEAST_FLAGGED = 1 / 3  # no label that is less likely to be wrong is flagged
LEAST_CHANGE = 0.01  # the share of the targets that must change for training again to be worth it

# Tags

# Prior deviations of the weights of standardised signals: of the common ones, and of a tag's own from those.
TAG_WEIGHTS = {"common": 3.0, "bias": 0.5, "own": 0.15}
# Of the log odds that a true tag is missed, and that a given tag is spare: their usual values, the prior deviations of
# the common ones from those, and of a tag's own from the common ones.
TAG_RATES = {"usual": (-2.5, -2.5), "common": (1.0, 1.0), "own": (0.4, 0.4)}
TAG_MISFIT = 0.05  # no calibration is exact, so a rate of swapped tags counts only as far as it lies beyond this
TAG_VOTE_CORRELATION = 0.2  # between two annotators' mistakes on one row

# Numbers. Each pair is a prior mean and deviation.

# How right values scatter: the shift of their mode in spreads, their skew, and the log of the degrees of freedom that
# they have beyond the fewest. Tails as heavy as that are no mistake.
SCATTER, FEWEST_DEGREES = [(0.0, 0.5), (0.0, 0.3), (0.5, 1.0)], 2.5
SPREAD_SLOPES = [(0.0, 0.3), (0.0, 0.3), (0.5, 0.5)]  # of the log spread: on the centre, its size, and a model of it
# The log odds of each kind of mistake: 10, 100 or 1,000 times too large, as many times too small, the wrong sign,
# a zero, another row's value, and anything at all. Heavy tails resemble the last two, which so need more evidence.
MISTAKES = [(-7.0, 2.0), (-8.0, 2.0), (-8.0, 2.0)] * 2 + [(-9.0, 2.0), (-7.0, 2.0), (-6.0, 1.0), (-6.0, 1.0)]
# Where the judges miss by more than this share of the values' own variation, no value is taken for another row's. That
# account would win merely by knowing the column's shape, such as the favourite points of a rating scale.
MOST_UNEXPLAINED = 0.7
WILD_SPREAD = 3.0  # of that last kind, a Cauchy distribution, in deviations of the column
MOST_MISTAKEN_ZEROS = 0.15  # a larger share of zeros is taken to be real, as of customers who claim nothing
# Part of the scatter may be the labellers' own. A value that is a whole deviation of the column off is wrong with at
# least half this chance, which ranks the rows whose inputs say little, and never flags one.
HIDDEN_IN_SCATTER = 0.06

# Checks of tags and numbers

# The log odds of the three accounts, and the prior deviations of the weights in the second and the third.
MISTAKE_LOG_ODDS = np.array([0.0, -3.0, -6.0])
CHECKED_MISTAKES = {"slope": 0.3, "side": 3.0, "kind": 1.5, "similar rows": 4.0}
