"""Before format 3, no penalised fit had its variances widened, and none saved a net's default λ₂.

That λ₂ bears only on the estimates and their covariance, which are saved, so it is left as zero.
"""

from gpreg.storage.archive import Record


def state_widening(record: Record) -> None:
    sparse = record["model"]["sparse"]
    if sparse and sparse["path"]:
        del sparse["path"]["screened"]
        sparse["path"].update(lam2=0.0, widening=None)
