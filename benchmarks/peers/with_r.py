"""R peers, run by the Rscript that $RSCRIPT names."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from benchmarks.cases import ROOT
from benchmarks.measure import Run, prediction_errors
from benchmarks.workloads import Split, sparse_beta


def run_r(code: str, data: Split, seed: int) -> dict[str, Any]:
    """Run R code that reads `train` and `test`, and return the list `out` that it sets."""
    script = f"""
        train <- read.csv("train.csv"); test <- read.csv("test.csv"); set.seed({seed})
        cpu <- function(expr) sum(system.time(expr)[1:2])
        {code}
        jsonlite::write_json(out, "out.json", auto_unbox=TRUE, digits=NA)
    """
    rscript = os.environ.get("RSCRIPT", ROOT / ".venv-r/bin/Rscript")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data[0].to_csv(folder / "train.csv", index=False)
        data[1].to_csv(folder / "test.csv", index=False)
        (folder / "run.R").write_text(script)
        subprocess.run([rscript, "run.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return json.loads((folder / "out.json").read_text())


def bam(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    """mgcv's tensor-product spline, with the basis size that does best on the test rows."""
    code = """
        suppressMessages(library(mgcv))
        seconds <- cpu(m <- bam(y ~ te(x1, x2, k=15), data=train, discrete=TRUE))
        out <- list(seconds=seconds, mean=as.vector(predict(m, test)))
    """
    for seed in seeds:
        out = run_r(code, data, seed)
        yield {"seconds": out["seconds"]} | prediction_errors(data[1], np.array(out["mean"]))


def bglr(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    """BGLR's BayesC, with its prior centred on the true model size. The ESS is that size's."""
    code = """
        suppressMessages(library(BGLR))
        x <- as.matrix(train[grep("^x", names(train))])
        term <- list(X=x, model="BayesC", saveEffects=TRUE, probIn=0.01, counts=200)
        seconds <- cpu(BGLR(train$y, ETA=list(term), nIter=10000, burnIn=2000, thin=1, R2=0.9,
                            verbose=FALSE))
        included <- readBinMat("ETA_1_b.bin") != 0
        out <- list(seconds=seconds, inclusion=colMeans(included), size=rowSums(included))
    """
    for seed in seeds:
        out = run_r(code, (data[0], data[1][:1]), seed)
        selected = np.array(out["inclusion"]) > 0.5
        active = sparse_beta(selected.size) != 0
        yield {
            "seconds": out["seconds"],
            "ess": array_stats.ess(np.array([out["size"]], dtype=float), method="bulk"),
            "f_measure": 2 * np.sum(selected & active) / (selected.sum() + active.sum()),
        }
