"""Format 1 gave a stored left side a field for each family's arguments."""

from gpreg.storage.archive import Record


def gather_arguments(record: Record) -> None:
    if terms := record["model"]["formula"]["terms"]:
        side = terms["options"]["response"]["options"]
        trials, given = side.pop("trials"), {key: side.pop(key) for key in ("levels", "event")}
        side["family"] = {"family": side["family"]}
        side["extras"] = {"each": [] if trials is None else [trials]}
        side["options"] = {"each": [{"each": [k, v]} for k, v in given.items() if v is not None]}
