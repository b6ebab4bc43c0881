"""Small HTML displays for notebooks, in which users' text stays text."""

from html import escape

import pandas as pd

MAX_ROWS = 40


def without_maths(body: str) -> str:
    """Stop a notebook from reading what lies between two $ signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def display(heading: str, table: pd.DataFrame) -> str:
    """Lines of text over a table, of which a long one shows only its ends."""
    lines = "<br>\n".join(map(escape, heading.splitlines()))
    rows = table.to_html(max_rows=MAX_ROWS, float_format="{:.5g}".format, border=0)
    return without_maths(f"<p>{lines}</p>\n{rows}")
