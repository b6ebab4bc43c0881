"""In format 1 the specification and the fit had fields for particular kinds of term."""

from gpreg.storage.archive import Record


def list_terms(record: Record) -> None:
    record["fit"]["drawn"] = record["fit"].pop("spike_slab")
    if stored := record["model"]["formula"]["terms"]:
        options = stored["options"]
        terms = [x for key in ("nonlinear", "gps", "random") for x in options.pop(key)["each"]]
        options["terms"] = {"each": [*terms, *filter(None, [options.pop("spike_slab")])]}
