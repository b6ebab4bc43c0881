"""Save a fit as one file of plain data, and open it again."""

from gpreg.storage.archive import StorageError
from gpreg.storage.files import read_fit, write_fit

__all__ = ["StorageError", "read_fit", "write_fit"]
