"""Fit the mixture of t distributions from which chains propose θ."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from gpreg._cython.mcmc.t_mixture import TMixture
from gpreg._types import Floats, Integers
from gpreg.mcmc.warping import Warping

DEGREES = 10.0
TAIL_DEGREES = 3.0  # a component that keeps the ratio of posterior to proposal bounded
TAIL_SHARE = 0.06
# Where an emulator screens the proposals, the poor ones cost little and the tails can be generous.
WIDE_SHARE, WIDE_VARIANCE, FAR_SHARE = 0.12, 2.5, 0.08
MOST_COMPONENTS = 4
EM_STEPS = 8


@dataclass(frozen=True)
class Proposal:
    weights: Floats
    centres: Floats
    scales: Floats  # (components, d, d)
    degrees: Floats
    warping: Warping | None = None

    @classmethod
    def at_modes(cls, centres: Floats, covariances: Floats, log_heights: Floats) -> Proposal:
        """Laplace approximations, each with enough weight to be visited."""
        weights = softmax(log_heights + np.linalg.slogdet(covariances)[1] / 2) + 0.05
        return cls(weights / weights.sum(), centres, 1.2 * covariances, np.full(len(centres), 5.0))

    def compile(self) -> TMixture:
        roots = np.ascontiguousarray(np.linalg.cholesky(self.scales))
        warp = (self.warping or Warping.none(roots.shape[1])).compile()
        centres = np.ascontiguousarray(self.centres)
        return TMixture(self.weights, centres, roots, self.degrees, warp)

    def marginal(self, coordinates: Integers) -> Proposal:
        """Of a mixture without a warping."""
        scales = self.scales[:, coordinates][:, :, coordinates]
        return replace(self, centres=self.centres[:, coordinates], scales=scales)

    def widened(self, far: Floats) -> Proposal:
        """With a component for long tails, and one that has these further variances, for modes
        that the chains have yet to find."""
        centre = self.weights @ self.centres
        apart = self.centres - centre
        overall = np.tensordot(self.weights, self.scales + apart[:, None] * apart[..., None], 1)
        shares = [WIDE_SHARE, FAR_SHARE][: 1 + far.any()]
        scales = [WIDE_VARIANCE * overall, overall + np.diag(far)][: len(shares)]
        return Proposal(
            np.append((1 - sum(shares)) * self.weights, shares),
            np.vstack([self.centres, *[centre] * len(shares)]),
            np.concatenate([self.scales, scales]),
            np.append(self.degrees, [TAIL_DEGREES] * len(shares)),
            self.warping,
        )

    def scatter(self, rng: np.random.Generator) -> Floats:
        """A starting point."""
        return self.near(int(rng.choice(self.weights.size, p=self.weights)), rng)

    def near(self, turn: int, rng: np.random.Generator) -> Floats:
        """A point near the component whose turn this is."""
        k = turn % self.weights.size
        noise = rng.standard_normal(self.centres.shape[1])
        return self.centres[k] + np.linalg.cholesky(self.scales[k]) @ noise

    def refitted(
        self, thetas: Floats, effective_size: float, warping: Warping | None = None
    ) -> Proposal:
        """Fit to draws by EM, starting from these modes, with as many components as they support.

        The modes themselves stay in the result, in case the draws missed one.
        """
        n, d = thetas.shape
        if d == 0:
            return self
        if warping:
            undo = warping.compile().straightened
            straight = replace(self, centres=undo(self.centres)[0])
            return replace(straight.refitted(undo(thetas)[0], effective_size), warping=warping)
        shares = self.compile().memberships(thetas)[1]
        shares = shares[:, shares.sum(axis=0) >= min(0.02 * n, n / shares.shape[1])]
        affordable = effective_size / (6 * (d + 1) * (d + 2) / 2)
        while shares.shape[1] + 1 <= min(MOST_COMPONENTS, affordable):
            shares = _split_largest(thetas, shares)

        # Each scale matrix is shrunk towards that of its nearest mode, as if by d + 2 draws.
        shares = shares * min(1, effective_size / n)
        nearest = self.compile().memberships(shares.T @ thetas / shares.sum(axis=0)[:, None])[1]
        anchors = self.scales[nearest.argmax(axis=1)]
        fitted = _maximise(thetas, shares, shares, anchors)
        for _ in range(EM_STEPS if shares.shape[1] > 1 else 2):
            _, shares, distances = fitted.compile().memberships(thetas)
            shares = shares * min(1, effective_size / n) + 1e-9
            fitted = _maximise(
                thetas, shares, shares * (DEGREES + d) / (DEGREES + distances), anchors
            )

        centre = thetas.mean(axis=0)
        overall = np.cov(thetas.T).reshape(d, d) + 0.1 * anchors[0]
        return Proposal(
            np.r_[(1 - TAIL_SHARE - 0.02) * fitted.weights, TAIL_SHARE, 0.02 * self.weights],
            np.vstack([fitted.centres, centre, self.centres]),
            np.vstack([1.1 * fitted.scales, 1.3 * overall[None], self.scales]),
            np.r_[fitted.degrees, TAIL_DEGREES, self.degrees],
        )


def _maximise(thetas: Floats, shares: Floats, influence: Floats, anchors: Floats) -> Proposal:
    """The M step for t components, in which distant points have less influence."""
    counts, prior = shares.sum(axis=0), thetas.shape[1] + 2
    centres = influence.T @ thetas / influence.sum(axis=0)[:, None]
    deviations = thetas - centres[:, None]
    scatter = (deviations * influence.T[:, :, None]).transpose(0, 2, 1) @ deviations
    scales = (scatter + prior * anchors) / (counts + prior)[:, None, None]
    return Proposal(counts / counts.sum(), centres, scales, np.full(counts.size, DEGREES))


def _split_largest(thetas: Floats, shares: Floats) -> Floats:
    """Halve the heaviest component across the direction in which it is most skewed."""
    k = shares.sum(axis=0).argmax()
    weights = shares[:, k] / shares[:, k].sum()
    deviations = thetas - weights @ thetas
    values, vectors = np.linalg.eigh(deviations.T @ (weights[:, None] * deviations))
    white = deviations @ vectors / np.sqrt(np.maximum(values, 1e-12))
    side = white @ ((weights * np.square(white).sum(axis=1)) @ white)
    upper = shares[:, k] * (0.5 + 0.49 * np.sign(side))
    return np.column_stack([np.delete(shares, k, axis=1), upper, shares[:, k] - upper])
