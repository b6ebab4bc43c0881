from gpreg._types import Floats

class Warp:
    def __init__(
        self,
        pivot: int,
        knots: Floats,
        slopes: Floats,
        middles: Floats,
        widths: Floats,
        skews: Floats,
    ) -> None: ...
    def straightened(self, thetas: Floats) -> tuple[Floats, Floats]: ...
