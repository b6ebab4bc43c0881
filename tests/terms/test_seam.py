"""A kind of term is known to its own modules and to the registry alone."""

import ast

from gpreg.terms.registry import KINDS
from tests.test_imports import FILES, imports

CLASSES = {kind for pair in KINDS.values() for kind in pair}
# The sampler of a term's own update is one of its modules, but lives among the other updates.
OWNERS = ("gpreg.terms.", "gpreg.mcmc.selecting")


def identifiers(source):
    nodes = ast.walk(ast.parse(source))
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name"}
    return {getattr(node, fields[type(node)]) for node in nodes if type(node) in fields}


def questions(source):
    """The names in it of a term's classes, or of an attribute that would hold one kind."""
    banned = {kind.__name__ for kind in CLASSES} | {"spike_slab", "nonlinear", "Candidates"}
    return identifiers(source) & banned


def test_no_other_module_names_a_kind_of_term():
    assert questions("if problem.spike_slab or isinstance(t, GP): ...") == {"spike_slab", "GP"}
    others = {name: path for name, path in FILES.items() if not name.startswith(OWNERS)}
    found = {name: questions(path.read_text(encoding="utf-8")) for name, path in others.items()}
    assert {name: own for name, own in found.items() if own} == {}


def test_the_seam_imports_no_kind_of_term():
    modules = {kind.__module__ for kind in CLASSES}
    assert modules <= imports("gpreg.terms.registry")
    for name in FILES:
        if name.startswith(("gpreg.problem", "gpreg.terms.base", "gpreg.terms.linear")):
            assert not modules & imports(name), name
