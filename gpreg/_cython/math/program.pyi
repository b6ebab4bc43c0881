from collections.abc import Sequence
from typing import Any

from gpreg._types import Floats, Integers

OPERATIONS: dict[str, int]

class Program:
    outputs: int
    def __init__(
        self, instructions: Sequence[tuple[str, tuple[int, ...], Any]], outputs: Sequence[int]
    ) -> None: ...
    def evaluate(
        self,
        parameters: Floats,
        completed: Floats,
        rows: Integers | None = None,
        gap: int = -1,
        candidates: Floats | None = None,
    ) -> Floats: ...
