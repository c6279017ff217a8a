"""Annotators of tags, each of whom misses tags and adds spare ones at rates of their own."""

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from steadfit.label_model import priors

ROUNDS = 8


def annotator_rates(
    votes: np.ndarray, truths: np.ndarray, usual: np.ndarray, annotators: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each annotator's share of true tags that are missed, and spare tags for each one that is `usual`.

    The arrays have a line for each vote, and a column for each candidate of its row.
    """

    def shrunk(mistakes: np.ndarray, chances: np.ndarray) -> np.ndarray:
        made, possible = (np.bincount(annotators, each.sum(1)) for each in (mistakes, chances))
        crowd = (made.sum() + 0.5) / (possible.sum() + 1)
        return (made + priors.PRIOR_ROWS * crowd) / (possible + priors.PRIOR_ROWS)

    return shrunk(truths * (1 - votes), truths), shrunk((1 - truths) * votes, (1 - truths) * usual)


def voted_posterior(
    prior: np.ndarray, start: np.ndarray, votes: np.ndarray, usual: np.ndarray, rows: np.ndarray, annotators: np.ndarray
) -> np.ndarray:
    """Returns N×k, by expectation-maximisation from `start`. `rows` and `annotators` are those of the votes."""
    counts = np.bincount(rows, minlength=len(prior))
    weights = 1 / (1 + priors.TAG_VOTE_CORRELATION * (counts[rows] - 1))
    summing = sparse.csr_matrix((weights.astype("f"), (rows, np.arange(len(rows)))), (len(prior), len(rows)))
    posterior, log_odds = start, logit(prior.clip(1e-6, 1 - 1e-4))
    for _ in range(ROUNDS):
        missed, spare = (each[annotators, None] for each in annotator_rates(votes, posterior[rows], usual, annotators))
        missed, spare = missed.clip(0.01, 0.95), (spare * usual).clip(1e-5, 0.5)
        posterior = expit(log_odds + summing @ np.log(np.where(votes > 0, (1 - missed) / spare, missed / (1 - spare))))
    return posterior.astype(np.float32)
