"""In format 1 the gaps of new rows had at most 100 completions, within the training rows' range."""

from gpreg.storage.archive import Record


def keep_coarse_completions(record: Record) -> None:
    if imputations := record["fit"]["latent"]["imputations"]:
        imputations["coarse"] = True
