"""The immutable specification of a model: what a formula says, before any data value is read."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class KernelFactor:
    """One named kernel. `shape` is its nu, gamma, alpha or period, where the formula gives one."""

    name: str
    shape: float | None = None


# A sum of products of factors.
KernelSpec: TypeAlias = tuple[tuple[KernelFactor, ...], ...]
