from gpreg._types import Floats, Integers

class Observations:
    size: int
    capacity: int
    sites: int
    def __init__(self, basis: Floats, site: Integers, sites: int) -> None: ...
    def observe(
        self, weights: Floats, response: Floats, summary: tuple[Floats, Floats] | None = None
    ) -> None: ...
    def observe_summary(
        self, summary: tuple[Floats, Floats], site_weights: Floats, total_weight: float
    ) -> None: ...
    def summary(self) -> tuple[Floats, Floats]: ...
