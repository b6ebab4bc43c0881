"""The sampler's decisions, without any sampling."""

from dataclasses import replace

import pytest

from gpreg.mcmc import schedule

MIXED = schedule.Run(
    draws=1000, chains=4, blocks=1, effort=1, worst_rhat=1.001, worst_ess=2000, operations=1e9,
    can_be_extended=True, can_have_candidates=False,
)  # fmt: skip


@pytest.mark.parametrize("given", [40, 150, 1001])
def test_a_given_warm_up_has_just_that_length(given):
    warmup = schedule.warmup(given, dimension=3, chains=4, sparing=False)
    assert sum(window.length for window in warmup.windows) + warmup.settling == given


def test_no_warm_up_has_no_windows():
    assert schedule.warmup(0, dimension=3, chains=4, sparing=False) == (0, [], 0)


@pytest.mark.parametrize(
    ("changes", "decision"),
    [
        ({}, ("stop", 1)),
        ({"worst_rhat": 1.05}, ("extend", 1.4)),
        ({"worst_rhat": 1.05, "draws": 100}, ("stop", 1)),
        ({"worst_ess": 380}, ("extend", 2.2)),
        ({"worst_ess": 380, "can_be_extended": False}, ("repeat", 2.2)),
        ({"worst_ess": 50}, ("repeat", 2.2)),
        ({"worst_ess": 150, "blocks": 6}, ("extend", 2.2)),
        ({"worst_ess": 50, "blocks": 6}, ("repeat", 2.2)),
        ({"worst_ess": 50, "can_have_candidates": True}, ("repeat with candidates", 1)),
        ({"worst_ess": 50, "effort": 25}, ("repeat", 40)),
        ({"worst_ess": 50, "effort": 40}, ("stop", 40)),
        ({"worst_ess": 50, "operations": 1e14}, ("stop", 1)),
    ],
)
def test_a_run_is_followed_by_the_least_work_that_should_do(changes, decision):
    assert schedule.decide(replace(MIXED, **changes)) == decision


@pytest.mark.parametrize(
    ("refreshed", "sparing", "effort"), [(1, False, 1), (1, True, 0.3), (0.2, True, 1.5)]
)
def test_a_first_run_moves_each_block_often_enough(refreshed, sparing, effort):
    assert schedule.first_effort(refreshed, sparing) == pytest.approx(effort)
