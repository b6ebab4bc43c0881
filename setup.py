"""Compile the Cython core. Everything else about the package is in pyproject.toml."""

import os
import sys
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

# No -march and no -ffast-math: wheels run on any CPU, and NaN and infinity keep their meaning.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]
CORES = os.cpu_count() or 1

# Set by tests/checked_build.py. Cython checks memoryviews' indices, and AddressSanitizer pointers.
CHECKED = os.environ.get("GPREG_CHECKED") == "1"
SANITIZER = ["-fsanitize=address", "-O2", "-g1"] if CHECKED else []

# Cython's memoryview code is compiled once, into this module, instead of into every one.
SHARED = "gpreg._cython._shared"

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[np.get_include()],
        library_dirs=[str(Path(np.get_include()).parents[1] / "random" / "lib")],
        libraries=["npyrandom"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + SANITIZER,
        extra_link_args=SANITIZER,
    )
    for source in sorted(Path("gpreg/_cython").rglob("*.pyx"))
]

if __name__ == "__main__":  # cythonize's worker processes may import this file
    setup(
        ext_modules=cythonize(
            [Extension(SHARED, [], extra_compile_args=FLAGS), *extensions],
            build_dir="build",
            nthreads=CORES,
            shared_utility_qualified_name=SHARED,
            compiler_directives={
                "language_level": 3,
                "boundscheck": CHECKED,
                "initializedcheck": CHECKED,
                "show_performance_hints": not CHECKED,
                "wraparound": False,
                "cdivision": True,
                "auto_pickle": False,
            },
        ),
        options={"build_ext": {"parallel": CORES}},
    )
