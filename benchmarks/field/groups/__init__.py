"""Each module here is a group of the field trial, whose `CASES` are by name."""

from importlib import import_module
from pkgutil import iter_modules

GROUPS = {
    each.name: import_module(f"{__name__}.{each.name}").CASES for each in iter_modules(__path__)
}
CASES = {name: case for group in GROUPS.values() for name, case in group.items()}
assert len(CASES) == sum(map(len, GROUPS.values())), "Two cases have the same name."
