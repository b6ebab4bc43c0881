"""In format 1 Vecchia's approximation could leave out its reach, when that was 1."""

from gpreg.storage.archive import Record


def state_reach(record: Record) -> None:
    structure = record["fit"]["plan"]["structure"]
    if structure and structure["kind"] == "vecchia":
        structure.setdefault("reach", 1)
