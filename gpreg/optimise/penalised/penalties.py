"""The penalties, as functions of the relevances w."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.formula.spec import PenaltySpec

GROUPING = 30  # a net's default λ₂, in units of what its other part charges the pilot


@dataclass(frozen=True, eq=False)
class Penalty:
    """`pilot` holds the unpenalised relevances, which give weights, thresholds and scales."""

    spec: PenaltySpec
    pilot: Floats
    screen: Mask | None = None  # the only inputs that may be used
    lam: float = 0.0
    lam2: float = 0.0

    def at(self, lam: float) -> Penalty:
        here = replace(self, lam=float(lam), lam2=self.spec.lam2 or 0.0)
        if not self.on_shares:
            return here
        return replace(here, lam2=GROUPING * float(here._pilot_charges().sum()))

    @property
    def on_shares(self) -> bool:
        """Whether this is a net whose ridge acts on w / Σw, as it does unless λ₂ is given.

        A ridge on w itself shrinks the total, which a larger sd makes up for. The fit then turns
        linear long before correlated inputs have begun to share their effect.
        """
        return self.spec.name.endswith("_net") and self.spec.lam2 is None

    @property
    def cusp(self) -> bool:
        """Whether the slope at zero is infinite, so that no gradient can bring an input in."""
        return self.spec.name.startswith("bridge") and self.lam > 0

    @property
    def allowed(self) -> Mask:
        if self.spec.name == "threshold":
            return self.pilot > self.lam
        if self.spec.name == "adaptive_lasso":
            return self.pilot > 0
        return np.ones(self.pilot.size, bool) if self.screen is None else self.screen

    def __call__(self, w: Floats, inputs: Integers) -> tuple[Floats, Floats]:
        """P(w) and the slopes of Σ P, for all the inputs in use and any others that are allowed.

        At a cusp, w must be positive.
        """
        (value, slope), lam2 = self._main(w, inputs), self.lam2
        if not self.on_shares:
            return value + lam2 * w**2, slope + 2 * lam2 * w
        if not (total := w.sum()):  # as if one had it all, so that a climb gains nothing by it
            return value + lam2 / max(w.size, 1), slope
        shares = w / total
        return value + lam2 * shares**2, slope + 2 * lam2 * (shares - shares @ shares) / total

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

    def _pilot_charges(self) -> Floats:
        inputs = np.flatnonzero(self.pilot)
        return self._main(self.pilot[inputs], inputs)[0]

    def grid(self, least: float, most: float, count: int) -> Floats:
        """From the λ that charges the pilot `least` to that which charges its top input `most`."""
        from scipy.optimize import brentq

        w = self.pilot[self.pilot > 0]
        if not w.size:
            return np.geomspace(least, most, count)
        if self.spec.name == "threshold":
            return np.geomspace(max(w.min(), 1e-6 * w.max()) / 2, w.max(), count)

        def at_charge(target: float, payers: slice | np.intp) -> float:
            def excess(log_lam: float) -> float:
                return float(self.at(np.exp(log_lam))._pilot_charges()[payers].sum() - target)

            return float(np.exp(brentq(excess, -150, 150)))

        return np.geomspace(at_charge(least, slice(None)), at_charge(most, w.argmax()), count)
