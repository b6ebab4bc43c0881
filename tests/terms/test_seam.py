"""A kind of term, family, basis, structure or update is known to its modules and registry alone."""

import ast
from functools import cache

import pytest

from gpreg.families import FAMILIES
from gpreg.mcmc.updates.registry import UPDATES
from gpreg.solvers.registry import BASES, STRUCTURES
from gpreg.terms.registry import KINDS
from tests.test_imports import FILES, imports

NAMED = ".kind", "family.name"
CLASSES = {kind for pair in KINDS.values() for kind in pair}
# A term's own update, report and plot are among its modules, but live in the layers above it.
OWNERS = (
    "gpreg.terms.",
    "gpreg.mcmc.classes.",
    "gpreg.posterior.classes.",
    "gpreg.mcmc.updates.input_moves",
    "gpreg.mcmc.updates.selecting",
    "gpreg.results.terms.inclusion",
    "gpreg.results.terms.selected_effects",
    "gpreg.plots.inclusion",
)
# For each other seam: its kinds by name, and the modules that may know them.
SEAMS = {
    "family": (FAMILIES, ("gpreg.families",)),
    # A drawn basis's own update is among its modules.
    "basis": (BASES, ("gpreg.solvers.bases.", "gpreg.solvers.registry", "gpreg.mcmc.crossed.")),
    "update": (
        {each.name: each for each in UPDATES},
        ("gpreg.mcmc.updates.registry",),
    ),
    "structure": (STRUCTURES, ("gpreg.solvers.structures.", "gpreg.solvers.registry")),
}


@cache
def nodes(source):
    return list(ast.walk(ast.parse(source)))


def identifiers(source):
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name"}
    return {getattr(node, fields[type(node)]) for node in nodes(source) if type(node) in fields}


def questions(source):
    """The names in it of a term's classes, or of an attribute that would hold one kind."""
    holders = {"spike_slab", "nonlinear", "Candidates", "averaged"}
    return identifiers(source) & (holders | {kind.__name__ for kind in CLASSES})


def sources(owners):
    """Of all other modules, but for the migrations, which must speak of what old files hold."""
    paths = FILES.items()
    skipped = *owners, "gpreg.storage.migrations"
    return {name: path.read_text("utf-8") for name, path in paths if not name.startswith(skipped)}


def compared_names(source):
    """The text with which it compares a `kind`, or a family's name."""
    found = set()
    for node in nodes(source):
        if isinstance(node, ast.Compare) and ast.unparse(node.left).endswith(NAMED):
            found |= {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
    return found


def fields_asked(source):
    """The attributes that it takes as true or false, or compares with None."""
    tests, narrowing = [], []
    for node in nodes(source):
        match node:
            case ast.Assert(test):
                narrowing.append(test)
            case ast.If(test) | ast.IfExp(test) | ast.UnaryOp(ast.Not(), test):
                tests.append(test)
            case ast.Compare(test, [ast.Is() | ast.IsNot()]) if node not in narrowing:
                tests.append(test)
            case ast.BoolOp(_, several) | ast.comprehension(ifs=several):
                tests += several
    return {test.attr for test in tests if isinstance(test, ast.Attribute)}


def test_no_other_module_names_a_kind_of_term():
    assert questions("if problem.spike_slab or isinstance(t, GP): ...") == {"spike_slab", "GP"}
    found = {name: questions(source) for name, source in sources(OWNERS).items()}
    assert {name: own for name, own in found.items() if own} == {}


def test_no_other_module_imports_from_a_kind_of_term():
    kinds = tuple({kind.__module__ for kind in CLASSES} | {"gpreg.terms.spike_slab"})
    assert any(each.startswith(kinds) for each in imports("gpreg.mcmc.updates.selecting"))
    pairs = [(name, each) for name in sources(OWNERS) for each in imports(name)]
    assert [(name, each) for name, each in pairs if each.startswith(kinds)] == []


def test_latent_classes_are_known_only_to_their_modules_the_design_and_the_saved_format():
    def marks(source):
        attributes = {x.attr for x in nodes(source) if isinstance(x, ast.Attribute)}
        names = identifiers(source) & {"Classes", "ClassPredictor", "Membership", "classified"}
        return names | attributes & {"classes", "membership"}

    assert marks("design.classes or isinstance(x, Membership)") == {"classes", "Membership"}
    own = {name for name in FILES if "classes" in name.split(".")}
    holders = {"design.arrays", "design.design", "storage.posterior", "storage.consistency"}
    # These list the kinds, or offer their reports by name.
    listing = {"terms.registry", "mcmc.updates.registry", "results.fitted", "comparison"}
    listing |= {"results.comparing.information", "plots.curves", "storage.migrations"}
    others = {name: source for name, source in sources(()).items() if name not in own}
    asking = {name for name, source in others.items() if marks(source)}
    importing = {name for name in others if imports(name) & own}
    assert asking <= {f"gpreg.{name}" for name in holders}
    assert importing <= {f"gpreg.{name}" for name in holders | listing}


def test_reports_do_not_tell_terms_apart_by_their_empty_fields():
    empty = {"kernel", "grid"}
    assert fields_asked("[x for x in a if not x.kernel or x.grid is None]") == empty
    for name, source in sources(()).items():
        if name.startswith(("gpreg.results", "gpreg.plots")):
            assert not fields_asked(source) & empty, name


@pytest.mark.parametrize("seam", SEAMS)
def test_no_other_module_imports_or_asks_for_a_kind(seam):
    assert compared_names("a.kind == 'table' or b.family.name in ['beta']") == {"table", "beta"}
    kinds, owners = SEAMS[seam]
    modules = {kind.__module__ for kind in kinds.values()}
    for name, source in sources(owners).items():
        assert not imports(name) & modules, name
        assert not compared_names(source) & set(kinds), name


def test_the_seam_imports_no_kind_of_term():
    modules = {kind.__module__ for kind in CLASSES}
    assert modules <= imports("gpreg.terms.registry")
    for name in FILES:
        if name.startswith(("gpreg.problem", "gpreg.terms.base", "gpreg.terms.linear")):
            assert not modules & imports(name), name
