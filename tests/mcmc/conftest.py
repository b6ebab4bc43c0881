import pytest

from gpreg.mcmc.chains import Phase


@pytest.fixture
def kept_phases(monkeypatch):
    """The phases run after warm-up, once for each chain, to show that a forced path was taken."""
    phases, run = [], Phase.__call__

    def recorded(phase, position):
        phases.extend([] if phase.adapting else [phase])
        return run(phase, position)

    monkeypatch.setattr(Phase, "__call__", recorded)
    return phases


@pytest.fixture
def kept_draws(monkeypatch):
    """What each chain recorded after warm-up."""
    records, run = [], Phase.__call__

    def recorded(phase, position):
        trace = run(phase, position)
        records.extend([] if phase.adapting else [trace.draws])
        return trace

    monkeypatch.setattr(Phase, "__call__", recorded)
    return records
