from collections.abc import Callable, Sequence

from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.math.program import Program
from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._cython.missing.absorber import Absorber
from gpreg._cython.missing.covariates import Covariates
from gpreg._cython.missing.slope_moves import SlopeMoves
from gpreg._types import Floats, Integers, Mask

class Wiring:
    def __init__(
        self,
        program: Program,
        gap: int,
        width: int,
        centres: Floats,
        scales: Floats,
        known: Floats,
        fixed: Sequence[int],
        sampled: Sequence[int],
        expansions: Sequence[int],
        dense: Sequence[int],
        linear_owners: Integers,
        expansion_owners: Sequence[int],
        absorber: Absorber | None,
    ) -> None: ...

class Batch:
    def __init__(
        self,
        wiring: Wiring,
        first: int,
        starts: Integers,
        rows: Integers,
        likelihood_of: Callable[[Integers], Likelihood | None],
        slope_moves: SlopeMoves | None,
    ) -> None: ...

class Imputer(Update):
    def __init__(
        self,
        target: Target,
        adapting: bool,
        covariates: Covariates,
        batches: Sequence[Batch],
        basis: Floats,
        site_inputs: Floats,
        missing: Mask,
    ) -> None: ...
