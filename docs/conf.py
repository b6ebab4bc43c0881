"""Sphinx's settings. Build with `make docs`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))  # for saved_figures

project = "gpreg"
author = "the gpreg developers"
copyright = author

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_theme_options = {"page_width": "1150px"}

sphinx_gallery_conf = {
    "examples_dirs": "../vignettes",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "image_scrapers": ("saved_figures.scrape",),
    "within_subsection_order": "FileNameSortKey",
    "min_reported_time": float("inf"),
    "write_computation_times": False,
}
