"""Save a fit as one file of plain data, and open it again."""

from gpreg.storage.archive import StorageError
from gpreg.storage.files import load, save

__all__ = ["StorageError", "load", "save"]
