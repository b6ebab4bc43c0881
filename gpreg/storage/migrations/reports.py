"""A fit in format 1 goes on reporting the numbers that it did.

Its mean under a log link was the plain average of exp(η), even over Laplace's Gaussian, and its
coefficients left out the levels of `gp(x, by=)` curves.
"""

from gpreg.storage.archive import Record


def keep_reports(record: Record) -> None:
    record["fit"]["plain_reports"] = True
