"""The Hilbert-space basis (Solin and Särkkä 2020) of the PyMC and NumPyro peers."""

from typing import Any

import numpy as np


class Basis:
    """The first `m` Laplacian eigenfunctions on [centre - half_width, centre + half_width]."""

    def __init__(self, centre: float, half_width: float, m: int) -> None:
        self.left = centre - half_width
        self.half_width = half_width
        self.omega = np.pi * np.arange(1, m + 1) / (2 * half_width)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.sin((x[:, None] - self.left) * self.omega) / np.sqrt(self.half_width)

    def scales(self, lengthscale: Any, xp: Any) -> Any:
        """Prior sds of the weights under a unit-variance SE kernel, in the array library `xp`."""
        decay = xp.exp(-0.25 * (lengthscale * self.omega) ** 2)
        return xp.sqrt(np.sqrt(2 * np.pi) * lengthscale) * decay
