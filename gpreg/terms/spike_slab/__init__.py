"""`spike_slab()`: linear terms among which a structured prior selects."""
