"""Compile in place with bounds checks and AddressSanitizer. `make test-memory` runs it on a copy.

Cython would also check `&view[i]`, which reads nothing, and is how an empty array or the end of one
is passed to C. Such addresses are exempt, and the sanitiser checks what is done with them.
"""

import multiprocessing
import os
import runpy
from unittest.mock import patch

from Cython.Compiler.ExprNodes import AmpersandNode

generate = AmpersandNode.generate_evaluation_code


def generate_unchecked(node, code):
    with patch.dict(code.globalstate.directives, boundscheck=False):
        generate(node, code)


AmpersandNode.generate_evaluation_code = generate_unchecked

if __name__ == "__main__":
    os.environ["GPREG_CHECKED"] = "1"
    multiprocessing.set_start_method("fork")  # so that Cython's workers have the change
    runpy.run_path("setup.py", run_name="__main__")
