"""Chains and folds on a real dask cluster of local processes, against a serial run."""

import os
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info

import gpreg
from gpreg.parallel import run_all


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": True}
    # The scheduler serves HTTP even without a dashboard: keep that on the loopback address too.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(2, threads_per_worker=1, scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-2, 2, (2, 120))
    f = np.sin(2 * x) + 0.5 * z
    grade = np.digitize(2 * f + rng.logistic(size=x.size), [-1, 1])
    return pd.DataFrame({"x": x, "z": z, "y": f + rng.normal(0, 0.3, x.size), "grade": grade})


def on_cluster(client, function, *args, **options):
    """The result, and how many batches of tasks the workers report that they ran for it."""
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        result = function(*args, **options)
    return result, sum(task["status"] == "OK" for task in stream.data)


@pytest.mark.parametrize("left", ["y", "ordinal(grade)"])
def test_draws_are_those_of_a_serial_run(client, data, left):
    formula = f"{left} ~ z + gp(x)"
    serial = gpreg.fit(formula, data, seed=1, n_jobs=1)
    spread, batches = on_cluster(client, gpreg.fit, formula, data, seed=1)
    assert batches >= 4
    assert_frame_equal(spread.draws, serial.draws, check_exact=True)
    np.testing.assert_allclose(spread.predict(data), serial.predict(data), rtol=1e-10)


def test_cross_validation_scores_are_those_of_a_serial_run(client, data):
    arguments = "y ~ z + gp(x)", data, 3
    serial = gpreg.cross_validate(*arguments, seed=1, n_jobs=1)
    spread, batches = on_cluster(client, gpreg.cross_validate, *arguments, seed=1)
    assert batches >= 2
    assert_frame_equal(spread.pointwise, serial.pointwise, check_exact=True)


def test_tasks_run_in_the_workers_processes(client):
    pids, _ = on_cluster(client, run_all, lambda _: os.getpid(), range(4), None)
    assert set(pids) <= set(client.run(os.getpid).values()) - {os.getpid()}


def test_a_worker_process_uses_one_blas_thread():
    def threads(_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with joblib.parallel_config(backend="loky", inner_max_num_threads=2):
        assert run_all(threads, range(2), 2) == [{1}, {1}]


@pytest.mark.parametrize(("n_jobs", "in_this_thread"), [(None, True), (2, False)])
def test_the_configured_n_jobs_holds_unless_the_call_gives_one(n_jobs, in_this_thread):
    with joblib.parallel_config(n_jobs=1):
        threads = run_all(lambda _: threading.get_ident(), range(4), n_jobs)
    assert (set(threads) == {threading.get_ident()}) == in_this_thread
