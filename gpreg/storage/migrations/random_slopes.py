"""In format 1 a random intercept was held where its slopes' columns are zero, and not at their
means. That is still so when the intercept's sd has a prior of the user's."""

from gpreg.storage.archive import Record


def keep_intercepts_at_zero(record: Record) -> None:
    for parameter in record["model"]["parameters"]:
        parameter["chosen"] |= parameter["name"].endswith(").sd[Intercept]")
