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

extensions = [
    Extension(
        f"gpreg._cython.{source.stem}",
        [source.as_posix()],
        include_dirs=[np.get_include()],
        library_dirs=[str(Path(np.get_include()).parents[1] / "random" / "lib")],
        libraries=["npyrandom"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS,
    )
    for source in sorted(Path("gpreg/_cython").glob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": CORES}},
)
