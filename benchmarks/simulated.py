"""One simulated frame with a column for every family and term."""

import numpy as np
import pandas as pd
from scipy.special import expit

VISITS = 10  # rows for each subject


def additive(rows: int, seed: int) -> pd.DataFrame:
    """A slope in `z` and curves in `x1` and `x2`: the truth `f`, a number `y` and a `grade`."""
    rng = np.random.default_rng(seed)
    (x1, x2), z = rng.uniform(size=(2, rows)), rng.normal(size=rows)
    f = 0.5 * z + np.sin(7 * x1) + 0.5 * np.cos(5 * x2)
    y, grade = f + rng.normal(0, 0.5, rows), np.digitize(f + rng.logistic(size=rows), [-1, 0, 1])
    return pd.DataFrame({"z": z, "x1": x1, "x2": x2, "f": f, "y": y, "grade": grade})


def everything(rows: int, seed: int) -> pd.DataFrame:
    """Beside `additive`: other responses, subjects, gaps, 30 candidates `c_*` and a curve `s_*`."""
    frame, rng = additive(rows, seed), np.random.default_rng([seed, 1])
    f, y, x1 = (frame[name].to_numpy() for name in ("f", "y", "x1"))
    subject, rate = np.arange(rows) // VISITS, np.exp(f)
    level, slope, wave = rng.normal(0, 0.5, (3, subject[-1] + 1))[:, subject]
    candidates, scores = rng.normal(size=(rows, 30)), rng.normal(size=(rows, 3))
    curves = scores @ np.cos(np.outer([1, 2, 3], np.linspace(0, np.pi, 30)))
    columns = {
        "heavy": f + 0.5 * rng.standard_t(3, rows),
        "event": rng.random(rows) < expit(f),
        "trials": 10,
        "successes": rng.binomial(10, expit(f)),
        "count": rng.poisson(rate),
        "spread": rng.negative_binomial(3, 3 / (3 + rate)),
        "amount": rng.gamma(4, rate / 4),
        "repeated": y + level + slope * x1 + wave * np.sin(6 * x1),
        "saturating": 15 * x1 / (1 + 5 * x1) + y - f,
        "sparse": np.sin(candidates[:, 0]) + candidates[:, 1] + y - f,
        "functional": np.sin(scores[:, 0]) + scores[:, 1] + y - f,
        "subject": subject,
        "arm": rng.choice(list("abc"), rows),
        "w": rng.uniform(0.5, 2, rows),
        "gappy": np.where(rng.random(rows) < 0.2, np.nan, x1),
    }
    columns |= {f"x{j}": rng.uniform(size=rows) for j in range(3, 9)}
    columns |= {f"c_{j}": column for j, column in enumerate(candidates.T)}
    columns |= {f"s_{j}": column for j, column in enumerate(curves.T)}
    return pd.concat([frame, pd.DataFrame(columns)], axis=1)
