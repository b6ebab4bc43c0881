"""The emulators of θ's blocks, on a density that is known."""

import numpy as np
import pytest

from gpreg.mcmc.emulation import emulate
from gpreg.mcmc.proposal import Proposal

BLOCKS = np.array([0, 1]), np.array([2])
PROPOSALS = [Proposal.at_modes(np.zeros((1, d)), np.eye(d)[None], np.zeros(1)) for d in (2, 1)]


def some_moves(count):
    """From draws of the density to draws of the proposals."""
    rng = np.random.default_rng(0)
    a, b, c = rng.standard_normal((3, count))
    before = np.column_stack([a, np.tanh(a) + b / np.sqrt(2), c + 0.5])
    after = rng.standard_t(5, (count, 3))
    return np.column_stack([before, after, bent(after) - bent(before)])


def bent(x):
    return -(x[:, 0] ** 2 + 2 * (x[:, 1] - np.tanh(x[:, 0])) ** 2 + (x[:, 2] - 0.5) ** 2) / 2


def test_emulators_explain_most_of_what_the_proposals_miss():
    found = emulate(some_moves(1500), BLOCKS, PROPOSALS)
    point = np.ascontiguousarray(np.linspace(-1.5, 2, 20)[:, None])
    proposal = PROPOSALS[1].compile().memberships(point)[0]
    imitation = (
        proposal + found.each[1].compile().terms(point, proposal) @ found.each[1].coefficients
    )
    assert np.ptp(imitation + (point[:, 0] - 0.5) ** 2 / 2) < 0.2
    assert found.variance < 0.1


@pytest.mark.parametrize("count", [0, 20])
def test_too_few_moves_give_no_emulator(count):
    assert emulate(some_moves(count), BLOCKS, PROPOSALS) is None
