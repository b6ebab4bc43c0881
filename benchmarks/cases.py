"""The table of benchmarks: who runs each workload, the target, and what counts as right."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
SAMPLING_PYTHON = os.environ.get("GPREG_PEER_PYTHON", f"{ROOT}/.venv-sampling/bin/python")
FITTING_PYTHON = os.environ.get("GPREG_FITTING_PYTHON", f"{ROOT}/.venv-fitting/bin/python")


@dataclass(frozen=True)
class Runner:
    name: str
    function: str  # module:function, within this package
    python: str = sys.executable


@dataclass(frozen=True)
class Limit:
    """A bound on one figure of every run."""

    figure: str
    bound: float
    is_upper: bool = True
    any_data: bool = False  # otherwise the bound is known for data seed 0 only


@dataclass(frozen=True)
class Case:
    gpreg: Runner
    peer: Runner
    target: float  # how many times faster than the peer
    limits: tuple[Limit, ...] = ()
    sd_target: float | None = None  # the same, for the test rows' predictive sds


MCMC = Runner("gpreg", "with_gpreg:sample")
ML = Runner("gpreg", "with_gpreg:maximise")
ML_WITH_SDS = Runner("gpreg", "with_gpreg:maximise_with_sds")
SELECT = Runner("gpreg", "with_gpreg:select")
SCRIPT = Runner("gpreg", "scripts.runner:gpreg")

PYMC = Runner("PyMC", "peers.with_pymc:sample", SAMPLING_PYTHON)
NUMPYRO = Runner("NumPyro", "peers.with_numpyro:sample", SAMPLING_PYTHON)
BAMBI = Runner("Bambi", "scripts.runner:bambi", SAMPLING_PYTHON)
LIBKRIGING = Runner("libKriging", "peers.optimisers:libkriging", FITTING_PYTHON)
SKLEARN = Runner("scikit-learn", "peers.optimisers:sklearn_classifier", FITTING_PYTHON)
GPBOOST = Runner("GPBoost", "peers.optimisers:gpboost_curves", FITTING_PYTHON)
CELERITE = Runner("celerite2", "peers.optimisers:celerite", FITTING_PYTHON)
VECCHIA = Runner("GPBoost", "peers.optimisers:gpboost_vecchia", FITTING_PYTHON)
BAM = Runner("mgcv", "peers.with_r:bam")
BGLR = Runner("BGLR", "peers.with_r:bglr")

POSTERIOR = (Limit("mc_errors", 4), Limit("rhat", 1.01, any_data=True))
IMPUTED = Limit("imputed_rhat", 1.01, any_data=True)

CASES = {
    "cars": Case(MCMC, PYMC, 20, POSTERIOR),
    "ard": Case(MCMC, PYMC, 30, POSTERIOR),
    "binary": Case(MCMC, NUMPYRO, 20, POSTERIOR),
    "binary_logit": Case(MCMC, NUMPYRO, 20, POSTERIOR),
    "ordinal": Case(MCMC, PYMC, 40, POSTERIOR),
    "missing": Case(MCMC, PYMC, 20, (*POSTERIOR, IMPUTED)),
    "ard_ml": Case(ML, LIBKRIGING, 3, (Limit("loglik", -1485.9, is_upper=False),)),
    "classify": Case(ML, SKLEARN, 4, (Limit("loglik", -511.2, is_upper=False),)),
    "long_series": Case(
        ML_WITH_SDS, CELERITE, 2, (Limit("loglik", -75078.9, is_upper=False),), sd_target=100
    ),
    "long_series_1m": Case(ML_WITH_SDS, CELERITE, 2, sd_target=100),
    "spatial": Case(ML, VECCHIA, 3, (Limit("rmse_f", 0.046),)),
    "spatial_smooth": Case(ML, BAM, 1, (Limit("rmse_f", 0.035),)),
    "curves": Case(ML, GPBOOST, 3, (Limit("rmse", 0.058),)),
    "sparse": Case(SELECT, BGLR, 2, (Limit("f_measure", 1, is_upper=False),)),
    "script": Case(SCRIPT, BAMBI, 5),
}
