"""Format 2 had no latent classes."""

from gpreg.storage.archive import Record


def add_no_classes(record: Record) -> None:
    record["fit"]["membership"] = record["fit"]["latent"]["classes"] = None
