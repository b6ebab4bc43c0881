"""The terms that select by a spike and slab: `spike_slab()` and `gp(..., select=True)`."""
