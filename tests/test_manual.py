"""The manual's examples run as printed, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
PATH = re.compile(r"`([\w/]+(?:/|\.py[xi]?|\.pxd))`")


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    titles = HEADING.findall(read(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.filterwarnings("error::gpreg.ConvergenceWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=lambda page: page.stem
)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, variables = read(page), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        lines_above = "\n" * text.count("\n", 0, example.start(1))  # for the traceback
        exec(compile(lines_above + example[1], page, "exec"), variables)


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in LINK.findall(read(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_architecture_page_names_files_that_exist():
    paths = set(PATH.findall(read(ROOT / "docs" / "architecture.md"))) - {"dist/"}  # not tracked
    assert {"model.py", "terms/", "_cython/mcmc/chain.pyx", "tests/oracle.py"} <= paths
    found = {path for path in paths if (ROOT / "gpreg" / path).exists() or (ROOT / path).exists()}
    assert paths - found == set()
