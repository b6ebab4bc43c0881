from gpreg._types import Floats, Integers, Matrix

def subtract_gram(matrix: Matrix, bases: Integers, panels: Floats) -> None: ...
def times_panels(
    matrix: Matrix,
    bases: Integers,
    ends: Integers,
    panels: Floats,
    rows: Integers,
    places: Integers,
) -> Floats: ...
def row_products(left: Floats, right: Floats, rows: Integers, places: Integers) -> Floats: ...
