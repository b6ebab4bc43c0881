"""In format 1 a mean under a log link was the plain average of exp(η), Laplace's η included."""

from gpreg.storage.archive import Record


def keep_plain_rates(record: Record) -> None:
    record["fit"]["plain_rates"] = True
