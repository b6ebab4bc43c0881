"""Before format 4, `gp(..., select=True)` had no `pool=`."""

from gpreg.storage.archive import Record
from gpreg.storage.migrations.r_meanings import parts


def add_no_pools(record: Record) -> None:
    for options in parts(record["model"]["formula"]["terms"], "selected_gp"):
        options["pool"] = False
