"""Show the vignettes' figures in the gallery, which by itself sees only pyplot's."""

from pathlib import Path

from sphinx_gallery.scrapers import figure_rst


def scrape(block, block_vars, gallery_conf):
    """Take the pictures that a block of code has just saved in output/."""
    saved = (Path(block_vars["src_file"]).parent / "output").glob("*.png")
    moved = [
        str(picture.replace(next(block_vars["image_path_iterator"])))
        for picture in sorted(saved, key=lambda each: each.stat().st_mtime_ns)
    ]
    return figure_rst(moved, gallery_conf["src_dir"])
