"""The structured spike and slab: its prior, its compiled sampler's inputs, and its draws."""

from gpreg.selection.draws import Averaged, Visited
from gpreg.selection.prior import SpikeSlab

__all__ = ["Averaged", "SpikeSlab", "Visited"]
