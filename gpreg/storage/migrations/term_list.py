"""In format 1 a stored specification had a field for each kind of term."""

from gpreg.storage.archive import Record


def list_terms(record: Record) -> None:
    if stored := record["model"]["formula"]["terms"]:
        options = stored["options"]
        terms = [x for key in ("nonlinear", "gps", "random") for x in options.pop(key)["each"]]
        options["terms"] = {"each": [*terms, *filter(None, [options.pop("spike_slab")])]}
