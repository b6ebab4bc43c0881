from gpreg._types import Floats, Integers

class Emulator:
    def __init__(
        self,
        centre: Floats,
        scale: Floats,
        monomials: Integers,
        coefficients: Floats,
        pivot: int,
        knot: float,
    ) -> None: ...
    def terms(self, thetas: Floats, proposals: Floats) -> Floats: ...
