"""The posterior of `gp(..., select=True)`, by integrating over each set of inputs in turn.

The integrals are by importance sampling, in NumPy, and share no code with the sampler.
"""

from itertools import product

import numpy as np
from scipy import special, stats

BATCH, TUNING_ROUNDS = 400, 5


def every_set(count):
    return np.array(list(product([False, True], repeat=count)))


def set_priors(sets, levels, correlation, rng):
    """P(set), given draws of the level and the correlation of the field about it."""
    field = rng.multivariate_normal(np.zeros(len(correlation)), correlation, levels.size)
    g = levels[:, None] + field
    return np.exp(special.log_ndtr(g) @ sets.T + special.log_ndtr(-g) @ ~sets.T).mean(axis=0)


def gaussian(y):
    """The log likelihood under each covariance, with a flat prior on the intercept."""
    contrasts = np.linalg.svd(np.ones((y.size, 1)))[0][:, 1:]
    z = y @ contrasts

    def log_likelihood(covariances, draws, rng):
        # The last row of the factor of [[C, z], [z', huge]] is the whitened z.
        whole = np.full((len(covariances), y.size, y.size), 1e30)
        whole[:, :-1, :-1] = contrasts.T @ covariances @ contrasts
        whole[:, :-1, :-1] += draws["sigma"][:, None, None] ** 2 * np.eye(z.size)
        whole[:, -1, :-1] = whole[:, :-1, -1] = z
        root = np.linalg.cholesky(whole)
        logs = np.log(root.diagonal(0, 1, 2)[:, :-1]).sum(axis=1)
        return -logs - np.square(root[:, -1, :-1]).sum(axis=1) / 2

    return log_likelihood


def probit(y):
    """An unbiased estimate, from a few curves under each covariance. There is no intercept."""

    def log_likelihood(covariances, draws, rng):
        root = np.linalg.cholesky(covariances)
        eta = root @ rng.standard_normal((len(root), y.size, 8))
        return special.logsumexp(special.log_ndtr((2 * y - 1)[:, None] * eta).sum(axis=1), axis=1)

    return log_likelihood


def posterior(x, log_likelihood, priors, set_prior, size, rng):
    """Each input's inclusion probability, and the mean log of each parameter in `priors`.

    Each set has a proposal for the parameters' normal scores, which is tuned in a few rounds. Then
    about `size` fresh draws go mostly to the sets that seemed likely, and only those count.
    """
    sets, squares = every_set(x.shape[1]), np.square((x[:, None] - x) / x.std(axis=0))

    def batch(included, proposal):
        """Normal scores, the logs of the parameters in `priors`, and log importance weights."""
        scores = proposal.rvs(BATCH, rng).clip(-7, 7)
        shares = special.ndtr(scores.T)
        draws = {name: priors[name].ppf(own) for name, own in zip(priors, shares, strict=False)}
        scales = draws["lengthscale"][:, None] * np.exp(scores[:, len(priors) :])
        distances = np.tensordot(scales**-2, squares[..., included], (1, 2))
        sd = draws["sd"].clip(max=1e4)[:, None, None]
        logs = log_likelihood(sd**2 * (np.exp(-distances / 2) + 1e-11 * np.eye(len(x))), draws, rng)
        logs += stats.norm.logpdf(scores).sum(axis=1) - proposal.logpdf(scores)
        return scores, np.log(list(draws.values())), logs

    def tuned(included):
        d = len(priors) + included.sum()
        proposal = stats.multivariate_t(np.zeros(d), df=8)
        for _ in range(TUNING_ROUNDS):
            scores, _, logs = batch(included, proposal)
            weights = special.softmax(logs)
            while weights @ weights > 8 / BATCH:  # flattened, so that enough draws count
                weights = weights**0.8 / np.sum(weights**0.8)
            spread = np.cov(scores.T, aweights=weights) + 0.03 * np.eye(d)
            proposal = stats.multivariate_t(weights @ scores, spread, df=8)
        return proposal, np.exp(logs).mean()

    def integrals(included, proposal):
        _, parameters, logs = batch(included, proposal)
        return np.vstack([np.ones(BATCH), parameters]) @ np.exp(logs) / BATCH

    proposals, rough = zip(*map(tuned, sets), strict=True)
    counts = np.ceil(size / BATCH * set_prior * rough / (set_prior @ rough)).astype(int)
    table = set_prior[:, None] * [
        np.mean([integrals(*own) for _ in range(count)], axis=0)
        for *own, count in zip(sets, proposals, counts, strict=True)
    ]
    table /= table[:, 0].sum()
    return table[:, 0] @ sets, dict(zip(priors, table[:, 1:].sum(axis=0), strict=True))
