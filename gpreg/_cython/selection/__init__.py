"""Updates of the spike and slab."""
