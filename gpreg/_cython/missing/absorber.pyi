from gpreg._types import Integers

class Absorber:
    def __init__(
        self,
        width: int,
        longest: int,
        starts: Integers,
        blocks: Integers,
        member_starts: Integers,
        members: Integers,
        row_starts: Integers,
        rows: Integers,
        positions: Integers,
    ) -> None: ...
