"""Checks that hold throughout the tests."""

from functools import wraps

import pytest

import gpreg


@pytest.fixture(autouse=True, scope="session")
def named_solvers_run():
    """A test that names a solver shows nothing about it unless the fit ends up using it."""
    fit = gpreg.Model.fit

    @wraps(fit)
    def checked(model, *arguments, **options):
        results = fit(model, *arguments, **options)
        problem, plan = results.posterior.problem, results.posterior.fit.plan
        if problem.solver == "basis":
            assert not plan.structure, plan
        elif problem.solver != "auto" and any(p.layout.grid is None for p in problem.processes):
            assert str(plan.structure).lower().startswith(problem.solver.replace("_", " ")), plan
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpreg.Model, "fit", checked)
        yield
