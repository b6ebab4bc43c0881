"""Records of earlier formats, rewritten so that they mean today what they meant then."""

from __future__ import annotations

from collections.abc import Callable

from gpreg.storage.archive import FORMAT, Record
from gpreg.storage.migrations.classes import add_no_classes
from gpreg.storage.migrations.left_side import gather_arguments
from gpreg.storage.migrations.new_gaps import keep_coarse_completions
from gpreg.storage.migrations.penalties import state_widening
from gpreg.storage.migrations.pools import add_no_pools
from gpreg.storage.migrations.r_meanings import keep_formula_meanings
from gpreg.storage.migrations.random_slopes import keep_intercepts_at_zero
from gpreg.storage.migrations.reports import keep_reports
from gpreg.storage.migrations.term_list import list_terms
from gpreg.storage.migrations.uneven_grids import keep_even_grids
from gpreg.storage.migrations.vecchia_reach import state_reach

# For each format, the steps that take its record to the next one. Each changes it in place.
_STEPS: dict[int, tuple[Callable[[Record], None], ...]] = {
    1: (
        list_terms,
        gather_arguments,
        keep_intercepts_at_zero,
        keep_formula_meanings,
        keep_reports,
        keep_coarse_completions,
        state_reach,
    ),
    2: (
        state_widening,
        add_no_classes,
    ),
    3: (add_no_pools, keep_even_grids),
}


def upgrade(record: Record) -> None:
    for version in range(record["format"], FORMAT):
        for step in _STEPS[version]:
            step(record)
