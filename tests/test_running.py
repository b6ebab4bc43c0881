"""Seeds, cores, interruption, progress and the options of a run."""

import _thread
import inspect
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gpreg
from gpreg import _memory, validation
from gpreg.mcmc import schedule
from gpreg.parallel import Monitor, cores_allowed

FORMULAS = ["y ~ gp(x)", "ordinal(grade) ~ gp(x, kernel='matern12')"]
PATIENCE = 120  # seconds after which a wait counts as a hang

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")


def fit(formula=FORMULAS[0], **options):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 40)
    y = np.sin(x) + rng.normal(0, 0.5, x.size)
    data = {"x": x, "y": y, "grade": np.digitize(y, [-0.5, 0.5])}
    return gpreg.fit(formula, data, **{"draws": 50, "seed": 1} | options)


def script(options):
    """The command for a fit at the top level of a script, with no `__main__` guard."""
    source = f"""
import signal, numpy as np, gpreg
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
x = np.linspace(0, 6, 60)
y = np.sin(x) + np.random.default_rng(0).normal(0, 0.5, x.size)
gpreg.fit("y ~ gp(x)", dict(x=x, y=y), seed=1, **{options!r})
"""
    return [sys.executable, "-c", source]


def blas_limits():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(2, "blas"):
        if blas_limits() != {2}:
            pytest.skip("this BLAS has no thread limit to set")
        yield


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(
    ("backend", "n_jobs"), [("threading", 2), ("threading", 3), ("threading", None), ("loky", 2)]
)
def test_the_draws_depend_on_the_seed_alone(formula, backend, n_jobs):
    with joblib.parallel_config(backend):
        parallel = fit(formula, n_jobs=n_jobs)
    serial = fit(formula, n_jobs=1)
    pd.testing.assert_frame_equal(parallel.draws, serial.draws, check_exact=True)
    np.testing.assert_array_equal(parallel.predict(), serial.predict())


def test_seeds_and_chains_differ():
    sigmas = pd.concat([fit(seed=seed).draws["sigma"].unstack() for seed in (1, 2, None, None)])
    assert sigmas.iloc[:, -1].is_unique


@pytest.mark.parametrize("seed", [1, None])
def test_the_global_generator_is_untouched(seed):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    fit(FORMULAS[1], seed=seed).sample_predictive()
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_chains_use_one_blas_thread_and_give_the_rest_back(two_blas_threads, monkeypatch, n_jobs):
    seen = set()
    monkeypatch.setattr(Monitor, "advance", lambda *_: seen.update(blas_limits()))
    fit(n_jobs=n_jobs, warmup=0, chains=2)
    assert seen == {1}
    assert blas_limits() == {2}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupted_fit_gives_the_blas_threads_back(two_blas_threads, monkeypatch, n_jobs):
    def interrupt(monitor, sweeps):
        raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(n_jobs=n_jobs)
    assert blas_limits() == {2}


def test_fits_in_the_users_own_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fit, FORMULAS))
    for formula, result in zip(FORMULAS, together, strict=True):
        pd.testing.assert_frame_equal(result.draws, fit(formula).draws)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_long_fit(n_jobs):
    command = script({"warmup": 50_000_000, "progress": True, "n_jobs": n_jobs})
    with subprocess.Popen(command, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            shown = b""
            while b"iterations/s" not in shown.replace(b"? iterations/s", b""):  # no rate yet
                more = process.stderr.read(200)
                assert more, shown
                shown += more
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]
            assert process.returncode == -signal.SIGINT
        finally:
            process.kill()


def test_a_piped_script_prints_nothing():
    done = subprocess.run(script({}), capture_output=True, timeout=PATIENCE, check=True)
    assert done.stdout == done.stderr == b""


@pytest.mark.parametrize(
    ("progress", "terminal", "shown"),
    [(True, False, True), (None, True, True), (None, False, False), (False, True, False)],
)
def test_the_progress_bar(capsys, monkeypatch, progress, terminal, shown):
    monkeypatch.setattr("gpreg.parallel.BAR_DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    fit(progress=progress)
    out, err = capsys.readouterr()
    assert ("Sampling" in err, out) == (shown, "")


@pytest.mark.parametrize("method", ["mcmc", "reml"])
def test_the_search_for_the_mode_shows_its_progress(capsys, method):
    fit(method=method, progress=True)
    assert "Finding the mode" in capsys.readouterr().err


def test_a_long_run_says_so_while_it_warms_up(monkeypatch):
    monkeypatch.setattr("gpreg.parallel.TIMED_FOR", 0.05)
    monkeypatch.setattr("gpreg.parallel.SEARCH_EVALUATIONS", 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match=r"roughly \d+ (minutes|hours).*fewer draws"):
            fit(warmup=5_000_000, chains=500, n_jobs=1)


def test_a_long_search_says_so_once_unless_it_is_to_be_quiet(monkeypatch):
    monkeypatch.setattr("gpreg.parallel.LONG_WAIT", 0)
    with pytest.warns(UserWarning, match="will take roughly.*solver basis.*fewer rows") as caught:
        fit(method="reml")
    assert len(caught) == 1 and "draws" not in str(caught[0].message)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit(method="reml", progress=False)


def test_a_model_too_large_for_memory_is_refused():
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    with pytest.raises(
        gpreg.DataError, match=r"240\.\d GB.*100,000 distinct inputs.*solver='auto'"
    ):
        gpreg.fit("y ~ gp(x)", {"x": x, "y": y}, solver="dense")


def test_too_few_draws_warn_at_the_callers_line(monkeypatch):
    monkeypatch.setattr(gpreg.Model, "fit", inspect.unwrap(gpreg.Model.fit))  # conftest wraps it
    with pytest.warns(gpreg.ConvergenceWarning, match="more draws") as caught:
        fit(draws=20)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(
    ("draws", "warmup", "chains"),
    [(1, None, 4), (50, 0, 4), (50, None, 1), (1, 0, 1), (2, 1, 1), (4, 7, 1), (5, 20, 2)],
)
def test_the_smallest_runs(formula, draws, warmup, chains):
    result = fit(formula, draws=draws, warmup=warmup, chains=chains, n_jobs=1)
    assert result.draws.index.tolist() == [(c, d) for c in range(chains) for d in range(draws)]
    assert np.isfinite(result.draws.to_numpy()).all()
    assert np.isfinite(result.predict().to_numpy()).all()
    assert "gp(x)" in str(result.summary())


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("draws", 0), ("draws", 10.5), ("draws", "100"), ("draws", True), ("chains", 0),
        ("warmup", -1), ("n_jobs", 0), ("n_jobs", 1.5), ("method", "nuts"), ("solver", "sparse"),
        ("missing", "omit"),
    ],
)  # fmt: skip
def test_a_bad_option_is_named(option, value):
    with pytest.raises(ValueError, match=option):
        fit(**{option: value})


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("method", ["mcmc", "map"])
def test_results_pickle(formula, method):
    result, new = fit(formula, method=method), {"x": [0.5, 7.0]}
    expected = result.predict(new)
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_series_equal(copy.params, result.params, check_exact=True)
    np.testing.assert_array_equal(copy.predict(new), expected)


@pytest.mark.parametrize("entry", [gpreg.fit, gpreg.Model])
@pytest.mark.parametrize("option", ["family", "link"])
def test_options_of_glm_are_pointed_to_the_formula(entry, option):
    with pytest.raises(TypeError, match=r"binary\(y, link='probit'\)"):
        entry("y ~ x", {"x": [1, 2, 3], "y": [0, 1, 0]}, **{option: "binomial"})
    named = inspect.signature(entry).parameters
    assert "priors" in named and option not in named


def test_an_extended_run_keeps_every_other_draw_with_its_own_field(monkeypatch):
    rng = np.random.default_rng(0)
    data = {"id": np.arange(200) // 5, "y": rng.random(200) < np.repeat(rng.random(40), 5)}
    formula, options = "binary(y) ~ (1 | id)", {"draws": 500, "seed": 1}
    monkeypatch.setattr(schedule, "effort", lambda run: run.effort)
    short = gpreg.fit(formula, data, **options)
    monkeypatch.setattr(schedule, "effort", lambda run: 2)
    long = gpreg.fit(formula, data, **options)
    assert long.posterior.convergence.thin == 2
    np.testing.assert_array_equal(long.draws.loc[0][:248], short.draws.loc[0][:496:2])
    # Subjects' effects spread as their draw's sd says, only if each field is with its own draw.
    fit = long.posterior.fit
    assert np.corrcoef(fit.sites.values.std(axis=1), fit.values[:, -1])[0, 1] > 0.8


def test_a_generator_is_used_through_its_state():
    first, second = np.random.default_rng(1), np.random.default_rng(2)
    second.bit_generator.state = first.bit_generator.state
    draws = fit(seed=first).draws
    pd.testing.assert_frame_equal(draws, fit(seed=second).draws)
    assert first.random() != np.random.default_rng(1).random()
    assert not draws.equals(fit(seed=first).draws)

    first.bit_generator.state = second.bit_generator.state
    data = {"x": np.arange(20.0), "y": np.cos(np.arange(20))}
    one, other = (
        gpreg.cross_validate("y ~ x", data, 2, seed=rng, n_jobs=1, draws=50, chains=1).pointwise
        for rng in (first, second)
    )
    pd.testing.assert_frame_equal(one, other)


def test_negative_n_jobs_count_back_from_all_the_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    assert [cores_allowed(n) for n in (-1, -2, -100)] == [8, 7, 1]
    with joblib.parallel_config(n_jobs=-3):
        assert cores_allowed(None) == 6
    pd.testing.assert_frame_equal(fit(n_jobs=-8).draws, fit(n_jobs=1).draws)
    with pytest.raises(ValueError, match="n_jobs"):
        gpreg.cross_validate("y ~ 1", {"y": [1.0, 2, 4, 3]}, 2, n_jobs=0)


@pytest.mark.parametrize("options", [{"warmup": 5_000_000}, {"method": "reml"}])
def test_ctrl_c_stops_the_folds_that_are_running(monkeypatch, request, options):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    started, ended = threading.Barrier(2, _thread.interrupt_main), threading.Semaphore(0)

    def endless(*arguments, **given):
        started.wait(PATIENCE)
        try:
            while True:
                gpreg.fit(*arguments, **given)
        finally:
            ended.release()

    monkeypatch.setattr(validation, "fit", endless)
    data = {"x": np.arange(40.0), "y": np.cos(np.arange(40) ** 2)}
    with pytest.raises(KeyboardInterrupt):
        gpreg.cross_validate("y ~ gp(x)", data, 2, n_jobs=2, **options)
    assert ended.acquire(timeout=PATIENCE) and ended.acquire(timeout=PATIENCE)


def test_draws_beyond_memory_are_refused_before_they_are_made(monkeypatch):
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 1e8)
    result, many = fit(method="reml"), {"x": np.linspace(100, 200, 3000)}
    dense = fit(method="reml", solver="dense")
    for ask in (
        lambda: result.sample_predictive(size=10**10),
        lambda: result.effect("x", draws=True, size=10**10),
        lambda: dense.sample_predictive(many, size=1),
        lambda: gpreg.Model("y ~ 1", {"y": [1.0, 2, 4]}).sample_prior(10**10),
    ):
        with pytest.raises(gpreg.DataError, match=r"GB of memory, and this machine has 0\.1 GB"):
            ask()
    assert result.sample_predictive(many, size=1).size == 3000  # a smooth curve has a low rank
