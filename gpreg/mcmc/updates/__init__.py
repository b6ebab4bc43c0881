"""The steps of a sweep that only some models need."""
