"""Python peers of the fitting workloads. They are deterministic, so a seed only counts a repeat."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import interpolate, optimize

from benchmarks.measure import Run, prediction_errors, timed
from benchmarks.workloads import Array, Split


def column(frame: pd.DataFrame, name: str) -> Array:
    return frame[name].to_numpy(dtype=float, copy=True)


def inputs(frame: pd.DataFrame) -> Array:
    return np.ascontiguousarray(frame.filter(regex="^x"), dtype=float)


def libkriging(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    """Its own defaults (a random start, length-scales under 10 ranges, 20 steps) stop short."""
    import pylibkriging

    pylibkriging.Optim.set_theta_upper_factor(1e3)
    pylibkriging.Optim.set_max_iteration(100)
    x, y = np.asfortranarray(inputs(data[0])), column(data[0], "y")
    for _ in seeds:
        start = {"theta": np.ones((1, x.shape[1]), order="F")}
        model, seconds = timed(
            pylibkriging.Kriging, y, x, "gauss", parameters=start, noise="nugget"
        )
        yield {"seconds": seconds, "loglik": model.logLikelihood()}


def sklearn_classifier(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    """Laplace's approximation with the logit link and a zero mean."""
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel

    x, y = inputs(data[0]), column(data[0], "y")
    kernel = ConstantKernel() * RBF(np.ones(x.shape[1]))
    for _ in seeds:
        model, seconds = timed(GaussianProcessClassifier(kernel, warm_start=True).fit, x, y)
        yield {"seconds": seconds, "loglik": model.log_marginal_likelihood_value_}


def celerite(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    """L-BFGS-B on finite differences, with the mean and the noise variance profiled out."""
    import celerite2

    t, y, t_new = column(data[0], "t"), column(data[0], "y"), column(data[1], "t")
    n = y.size
    y_and_ones = np.column_stack([y, np.ones(n)])
    gp = celerite2.GaussianProcess(celerite2.terms.Matern32Term(sigma=1, rho=1))

    def loglik(log_parameters: Array) -> float:
        ratio, lengthscale = np.exp(log_parameters)
        gp.kernel = celerite2.terms.Matern32Term(sigma=ratio**0.5, rho=lengthscale, eps=1e-4)
        gp.compute(t, diag=1.0, check_sorted=False)
        (yy, y1), (_, ones) = y_and_ones.T @ gp.apply_inverse(y_and_ones)
        noise_variance = (yy - y1**2 / ones) / n
        return -0.5 * (gp._log_det + n * (1 + np.log(2 * np.pi * noise_variance)))

    def fit() -> float:
        options = {"eps": 1e-6, "gtol": 1e-6}
        best = optimize.minimize(
            lambda p: -loglik(p) / n, np.zeros(2), method="L-BFGS-B", options=options
        )
        return loglik(best.x)

    def variances(chunk: int = 10) -> list[Array]:
        """Each needs a dense column of n covariances, hence the chunks."""
        starts = range(0, t_new.size, chunk)
        return [gp.condition(y, t=t_new[i : i + chunk]).variance for i in starts]

    for _ in seeds:
        maximum, seconds = timed(fit)
        yield {"seconds": seconds, "loglik": maximum, "predictive_sd": timed(variances)[1]}


def gpboost_vecchia(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    """Matérn 3/2 with 20 neighbours, by Fisher scoring."""
    import gpboost

    train, test = data

    def fit() -> gpboost.GPModel:
        model = gpboost.GPModel(
            gp_coords=inputs(train),
            cov_function="matern",
            cov_fct_shape=1.5,
            gp_approx="vecchia",
            num_neighbors=20,
            vecchia_ordering="random",
            num_parallel_threads=1,
        )
        params = {"optimizer_cov": "fisher_scoring"}
        model.fit(y=column(train, "y"), X=np.ones((len(train), 1)), params=params)
        return model

    for _ in seeds:
        model, seconds = timed(fit)
        prediction = model.predict(gp_coords_pred=inputs(test), X_pred=np.ones((len(test), 1)))
        yield {"seconds": seconds} | prediction_errors(test, prediction["mu"])


def gpboost_curves(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    """The mean is u plus 12 cubic B-splines with equally spaced knots on [-4, 4]."""
    import gpboost

    train, test = data
    knots = np.r_[[-4.0] * 3, np.linspace(-4, 4, 10), [4.0] * 3]

    def design(frame: pd.DataFrame) -> Array:
        basis = interpolate.BSpline.design_matrix(column(frame, "t"), knots, 3).toarray()
        return np.column_stack([column(frame, "u"), basis])

    def fit() -> gpboost.GPModel:
        model = gpboost.GPModel(
            gp_coords=column(train, "t"),
            cluster_ids=train["subject"].to_numpy(),
            cov_function="gaussian",
            num_parallel_threads=1,
        )
        model.fit(y=column(train, "y"), X=design(train))
        return model

    for _ in seeds:
        model, seconds = timed(fit)
        prediction = model.predict(
            gp_coords_pred=column(test, "t"),
            cluster_ids_pred=test["subject"].to_numpy(),
            X_pred=design(test),
        )
        yield {"seconds": seconds} | prediction_errors(test, prediction["mu"])
