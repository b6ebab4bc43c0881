from numpy.typing import ArrayLike

class Following:
    count: int
    def __init__(
        self,
        slots: ArrayLike,
        logged: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        centre: ArrayLike,
        rates: ArrayLike,
        slopes: ArrayLike,
    ) -> None: ...
