"""The container: a zip of one JSON document and the .npy arrays that it refers to."""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpreg._types import Floats

Record: TypeAlias = dict[str, Any]  # JSON's values, any float, and arrays of numbers

FORMAT = 2
DOCUMENT = "gpreg.json"
# What reading or using a record raises when it is not as it was written.
FAULTS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError),
    *(RuntimeError, EOFError, zipfile.BadZipFile, zlib.error),
)


class StorageError(ValueError):
    """A fit cannot be saved, or a file cannot be opened as one."""


def write(path: Path, record: Record) -> None:
    """Any file already at the path stays as it is until the new one is complete."""
    arrays: dict[str, np.ndarray] = {}
    document = _flatten({"format": FORMAT, **record}, "arrays", arrays)
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(document, indent=1, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():  # draws hardly compress
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: Path) -> Record:
    with path.open("rb") as file:
        is_zip = file.read(4) == b"PK\x03\x04"
        foreign = StorageError(f"{path} is not a fit that gpreg saved.")
        if not is_zip:
            raise foreign
        try:
            with zipfile.ZipFile(file) as archive:
                if DOCUMENT not in archive.namelist():
                    raise foreign
                document = json.loads(archive.read(DOCUMENT))
                if document["format"] > FORMAT:
                    raise StorageError(
                        f"{path} was saved by a newer gpreg, in format {document['format']}, and "
                        f"this release reads up to format {FORMAT}. Upgrade gpreg."
                    )
                return dict(_inflate(document, archive))
        except StorageError:
            raise
        except (*FAULTS, OSError) as error:
            raise StorageError(f"{path} is damaged or incomplete: {error}") from error


def shaped(array: np.ndarray, *shape: int | None) -> Floats:
    """A file's array, checked before compiled code reads it. None stands for any length."""
    fits = all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=False))
    if array.ndim != len(shape) or not fits:
        raise ValueError(f"an array has the shape {array.shape}, and the model needs {shape}")
    return np.asarray(array, np.float64)


@contextmanager
def _replacing(path: Path) -> Iterator[io.BufferedWriter]:
    path = path.resolve()  # so that a link keeps pointing at the fit
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save the fit in.")
    partial = path.with_name(f".gpreg-{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if path.is_file():
                partial.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _flatten(value: Any, place: str, arrays: dict[str, np.ndarray]) -> Any:
    """As strict JSON, with each array moved to `arrays` under the name of its place."""
    match value:
        case np.ndarray():
            arrays[f"{place}.npy"] = value
            return {"npy": f"{place}.npy"}
        case dict():
            return {key: _flatten(item, f"{place}/{key}", arrays) for key, item in value.items()}
        case list() | tuple():
            return [_flatten(item, f"{place}/{k}", arrays) for k, item in enumerate(value)]
        case float() if not isfinite(value):
            return {"float": str(value)}
    return value.item() if isinstance(value, np.generic) else value


def _inflate(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"npy": name}:
            return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
        case {"float": text}:
            return float(text)
        case dict():
            return {key: _inflate(item, archive) for key, item in value.items()}
        case list():
            return [_inflate(item, archive) for item in value]
    return value
