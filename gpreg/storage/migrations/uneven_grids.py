"""Before format 4, an imputed column with a few unevenly spaced values was taken as continuous."""

from gpreg.design.expressions.evaluator import FORMAT_3
from gpreg.storage.archive import Record


def keep_even_grids(record: Record) -> None:
    if record["model"]["missing"] == "impute":
        record["model"]["formula"]["constants"].append([FORMAT_3, True])
