"""Imports run one way, as docs/architecture.md says."""

import ast
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import gpreg

LAYERS = [  # each may import from itself and from those below it
    "__init__",
    "comparison sensitivity simulation sklearn validation",
    "model",
    "results plots",
    "storage",
    "conditioning",
    "mcmc optimise",
    "posterior",
    "marginal",
    "problem",
    "terms",
    "missing",
    "solvers",
    "kernels",
    "design",
    "formula",
    "families",
    "priors",
    "_cython",
    "errors parallel _memory _types",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
MOST_MODULES = 15
ROOT = Path(gpreg.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


@cache
def imports(module):
    """Of gpreg's own modules, including those inside functions and those for annotations."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {name if name in FILES else node.module for name in inner}
    return frozenset(name for name in names if name.partition(".")[0] == "gpreg")


def depth(module):
    return DEPTH[f"{module}.__init__".split(".")[1]]


def test_imports_run_one_way():
    graph = {module: imports(module) for module in FILES}
    assert "gpreg.problem.problem" in graph["gpreg.model"]
    assert [(a, b) for a in graph for b in graph[a] if depth(b) < depth(a)] == []
    TopologicalSorter(graph).prepare()  # raises on a cycle


def test_no_folder_is_crowded():
    """A compiled module's .pyx, .pxd and .pyi count as one."""
    sources = (path for path in ROOT.rglob("*") if path.suffix in (".py", ".pyx", ".pxd", ".pyi"))
    modules = {path.with_suffix("") for path in sources if path.stem != "__init__"}
    counts = Counter(module.parent for module in modules)
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}
