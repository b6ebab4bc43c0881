from gpreg._types import Floats

class Mixture:
    def __init__(
        self,
        weights: Floats,
        centres: Floats,
        roots: Floats,
        degrees: Floats,
        pivot: int,
        knots: Floats,
        bends: Floats,
    ) -> None: ...
    def memberships(self, thetas: Floats) -> tuple[Floats, Floats, Floats]: ...
