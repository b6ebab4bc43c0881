"""The container: a zip of one JSON document and the .npy arrays that it refers to."""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isfinite, prod
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeAlias

import numpy as np

from gpreg._memory import COPIES, machine_bytes
from gpreg._types import Floats

Record: TypeAlias = dict[str, Any]  # JSON's values, any float, and arrays of numbers

FORMAT = 4
DOCUMENT = "gpreg.json"
# A file may expand to so many bytes, and so many times its size besides.
SPARE_BYTES, MOST_EXPANSION = 16_000_000, 100
MOST_DEPTH = 64  # of the record's lists and tables
# What reading or using a record raises when it is not as it was written.
FAULTS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError),
    *(RuntimeError, EOFError, MemoryError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error),
)


class StorageError(ValueError):
    """A fit cannot be saved, or a file cannot be opened as one."""


def write(path: Path, record: Record, check: Callable[[Record], object]) -> None:
    """Any file already at the path stays as it is until the new one is complete, and `check` has
    passed what was read back from it."""
    arrays: dict[str, np.ndarray] = {}
    document = _flatten({"format": FORMAT, **record}, "arrays", arrays)
    text = json.dumps(document, indent=1, allow_nan=False)
    # Draws hardly compress. Many repeated labels could compress too well to be loaded.
    modest = len(text) <= _most_bytes(sum(array.nbytes for array in arrays.values()))
    with _replacing(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            compression = zipfile.ZIP_DEFLATED if modest else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(DOCUMENT), text, compression)
            for name, array in arrays.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        file.flush()
        check(read(Path(file.name)))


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
                reader = _Reader(archive, path.stat().st_size)
                document = json.loads(reader.read(DOCUMENT))
                numbered = type(document["format"]) is int and document["format"] > 0
                require(numbered, "its format is not a positive whole number")
                if document["format"] > FORMAT:
                    raise StorageError(
                        f"{path} was saved by a newer gpreg, in format {document['format']}, and "
                        f"this release reads up to format {FORMAT}. Upgrade gpreg."
                    )
                return dict(reader.inflate(document))
        except StorageError:
            raise
        except (*FAULTS, OSError) as error:
            raise StorageError(f"{path} is damaged or incomplete: {error}") from error


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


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


class _Reader:
    """Reads no more than a file of this size may hold, whatever its headers claim."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self.archive, self.limit, self.used = archive, _most_bytes(size), 0

    def read(self, name: str) -> bytes:
        member = self.archive.getinfo(name)
        known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        require(known, f"{name} is compressed in a way that gpreg does not use")
        self.used += member.file_size
        if self.used > self.limit:
            raise StorageError(
                f"{self.archive.filename} expands to more than {self.limit / 1e6:,.0f} MB, the "
                f"limit for a saved fit of its size ({SPARE_BYTES / 1e6:g} MB and "
                f"{MOST_EXPANSION} times the file's own)."
            )
        if (needed := COPIES * self.used) > machine_bytes():
            raise StorageError(
                f"Loading {self.archive.filename} would take over {needed / 1e9:,.1f} GB of "
                f"memory, and this machine has {machine_bytes() / 1e9:,.1f} GB."
            )
        with self.archive.open(member) as file:
            return file.read(member.file_size + 1)  # read() alone would inflate without limit

    def array(self, name: str) -> np.ndarray:
        content = self.read(name)
        file, npy = io.BytesIO(content), np.lib.format
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
        require(not dtype.hasobject, f"{name} is pickled, and gpreg never sets allow_pickle")
        # An empty array can claim any length along its other axes.
        modest = all(0 <= length <= self.limit for length in shape) and dtype.itemsize > 0
        held = modest and prod(shape) * dtype.itemsize == len(content) - file.tell()
        require(held, f"{name} does not hold the array of shape {shape} that it claims")
        return npy.read_array(io.BytesIO(content), allow_pickle=False)

    def inflate(self, value: Any, depth: int = 0) -> Any:
        require(depth <= MOST_DEPTH, f"its record is nested more than {MOST_DEPTH} deep")
        match value:
            case {"npy": name}:
                return self.array(name)
            case {"float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case dict():
                return {key: self.inflate(item, depth + 1) for key, item in value.items()}
            case list():
                return [self.inflate(item, depth + 1) for item in value]
        return value


def _most_bytes(size: int) -> int:
    return SPARE_BYTES + MOST_EXPANSION * size
