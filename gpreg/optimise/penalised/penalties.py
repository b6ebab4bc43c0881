"""The penalties, as functions of the relevances w."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.formula.spec import PenaltySpec

NET_SHARE = 20  # by default a net's two parts are equal at this fraction of the total relevance
TAIL_SHARE = 0.25  # of a grid, at most, for the values of λ that remove the strongest inputs


@dataclass(frozen=True, eq=False)
class Penalty:
    """`pilot` holds the unpenalised relevances, which give weights, thresholds and scales."""

    spec: PenaltySpec
    pilot: Floats
    screened: bool = False  # only the pilot's inputs may be used
    lam: float = 0.0

    def at(self, lam: float) -> Penalty:
        return replace(self, lam=float(lam))

    @property
    def cusp(self) -> bool:
        """Whether the slope at zero is infinite, so that no gradient can bring an input in."""
        return self.spec.name.startswith("bridge") and self.lam > 0

    @property
    def allowed(self) -> Mask:
        if self.spec.name == "threshold":
            return self.pilot > self.lam
        confined = self.screened or self.spec.name == "adaptive_lasso"
        return self.pilot > 0 if confined else self.pilot >= 0

    @property
    def lam2(self) -> float:
        if self.spec.lam2 is not None or not self.spec.name.endswith("_net"):
            return self.spec.lam2 or 0.0
        typical = np.array([(self.pilot.sum() or 1) / NET_SHARE])
        return float(self._main(typical, np.zeros(1, np.intp))[0][0] / typical[0] ** 2)

    def __call__(self, w: Floats, inputs: Integers) -> tuple[Floats, Floats]:
        """P(w) and P'(w) for some allowed inputs. At a cusp, w must be positive."""
        (value, slope), lam2 = self._main(w, inputs), self.lam2
        return value + lam2 * w**2, slope + 2 * lam2 * w

    def _main(self, w: Floats, inputs: Integers) -> tuple[Floats, Floats]:
        name, lam, power, a = self.spec.name, self.lam, self.spec.power, self.spec.a
        if name == "threshold" or not lam:
            return 0 * w, 0 * w
        if name == "ridge":
            return lam * w**2, 2 * lam * w
        if name.startswith("bridge"):
            return lam * w**power, lam * power * w ** (power - 1)
        if name.startswith("scad"):
            bent = np.clip(w, lam, a * lam) - lam  # how far the slope has fallen, times a − 1
            value = lam * np.minimum(w, a * lam) - bent**2 / (2 * (a - 1))
            return value, lam - bent / (a - 1)
        slope = lam * self.pilot[inputs] ** -power if name == "adaptive_lasso" else lam + 0 * w
        return slope * w, slope

    def grid(self, least: float, most: float, count: int) -> Floats:
        """Values of λ, between those at which the pilot's inputs pay `least` and `most` each.

        Adaptive weights still spare the strongest input there, so the last few go on until it pays.
        """
        from scipy.optimize import brentq

        inputs = np.flatnonzero(self.pilot)
        if not inputs.size:
            return np.geomspace(least, most, count)
        w = self.pilot[inputs]
        if self.spec.name == "threshold":
            return np.geomspace(max(w.min(), 1e-6 * w.max()) / 2, w.max(), count)

        def at_charge(target: float, payers: slice | np.intp) -> float:
            def excess(log_lam: float) -> float:
                return float(self.at(np.exp(log_lam))._main(w, inputs)[0][payers].mean() - target)

            return float(brentq(excess, -150, 150))

        low, high = at_charge(least, slice(None)), at_charge(most, slice(None))
        top = max(high, at_charge(most, w.argmax()))
        bend = max((high - low) / (top - low), 1 - TAIL_SHARE)
        return np.exp(np.interp(np.linspace(0, 1, count), [0, bend, 1], [low, high, top]))
