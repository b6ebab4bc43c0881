"""Reading formulas: the term algebra, gp() options, responses and the errors for bad text."""

import pickle

import formulaic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpreg.errors import FormulaError
from gpreg.formula.spec import KernelFactor
from gpreg.terms.registry import parse


@pytest.mark.parametrize(
    "right",
    [
        "a*b - a",
        "a:b + c + b:a",
        "(a + b + c)^2 - a:c",
        "a/b + c",
        "(a + b)/(c*d) + (a + b:c + d)^3",
        "0 + a",
        "a - 1",
        "-1 + a*(b + log(c))",
        "I(a^2) + poly(b,2) + I(c**2):np.log(a)",
        "1",
    ],
)
def test_terms_are_formulaics(right):
    spec = parse(f"y ~ {right}")
    terms = ["1"] * spec.intercept + [":".join(a.text for a in term) for term in spec.linear]
    assert terms == [str(term) for term in formulaic.Formula(right)]


def test_spec_is_a_value():
    text = "ordinal(y, levels=['a', 'b']) ~ z*w + offset(log(e)) + gp(cols('x*'), kernel='rq')"
    spec = parse(text)
    assert len({spec, parse(text), pickle.loads(pickle.dumps(spec)), parse("y ~ z")}) == 2
    with pytest.raises(AttributeError):
        spec.intercept = False


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("log(y)", ("log(y)", "gaussian", "identity")),
        ("binary(y > 2)", ("y > 2", "binary", "logit")),
        ("ordinal(`a b`, link='probit')", ("a b", "ordinal", "probit")),
    ],
)
def test_response(left, expected):
    response = parse(f"{left} ~ x").response
    assert (response.expression.label, response.family.name, response.link) == expected


def test_kernels_are_multiplied_out_with_their_shapes():
    (gp,) = parse("y ~ gp(t, kernel='(se + matern) * periodic + rq', nu=2, period=2*6)").terms
    periodic = KernelFactor("periodic", 12.0)
    assert gp.kernel == (
        (KernelFactor("se"), periodic),
        (KernelFactor("matern", 2.0), periodic),
        (KernelFactor("rq"),),
    )


def test_options_may_name_constants():
    context = {"k": "periodic", "year": 365.25, "order": ["low", "high"]}
    spec = parse("ordinal(y, levels=order) ~ gp(t, kernel=k, period=year / 2, ard=FALSE)", context)
    assert spec.response.options == (("levels", ("low", "high")),)
    assert spec.terms[0].kernel == ((KernelFactor("periodic", 182.625),),)
    assert not spec.terms[0].ard


def test_labels():
    spec = parse(
        "y ~ gp(a,b, ard=False) + gp(c, name='trend') + gp(t) + "
        "gp(t, kernel='periodic', period=7) + gp(t, kernel='periodic', period=365)"
    )
    assert [gp.label for gp in spec.terms] == [
        "gp(a, b)",
        "trend",
        "gp(t, kernel='se')",
        "gp(t, kernel='periodic', period=7)",
        "gp(t, kernel='periodic', period=365)",
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y", "one ~"),
        ("~ x", "one ~"),
        ("y ~ x +", "missing after"),
        ("y ~ gp(x", "brackets"),
        ("y ~ a b", "backticks"),
        ("y ~ 2*x", r"I\(\)"),
        ("y ~ x^2", r"I\(x \^ 2\)"),
        ("y ~ x * (1 | g)", "own brackets"),
        ("y ~ x + 1 | g", "own brackets"),
        ("y ~ gp(x1 + x2)", r"gp\(x1, x2\).*gp\(I\(x1 \+ x2\)\)"),
        ("y ~ gp()", "inputs"),
        ("y ~ gp(x, x)", "different inputs"),
        ("y ~ z:gp(x)", "only be added"),
        ("y ~ log(gp(x))", "right side"),
        ("y ~ binary(x)", "left side"),
        ("y ~ gp(x) + gp(x)", "name="),
        ("y ~ gp(x, kernal='se')", "Did you mean 'kernel'"),
        ("y ~ gp(x, kernel='se', kernel='rq')", "twice"),
        ("y ~ gp(x, kernel='matern25')", "Did you mean 'matern"),
        ("y ~ gp(x, kernel='se - rq')", r"\+ and \*"),
        ("y ~ gp(x, kernel=se)", "quotes"),
        ("y ~ gp(x, kernel='matern')", "needs nu="),
        ("y ~ gp(x, kernel='periodic')", "needs period="),
        ("y ~ gp(x, kernel='powexp', gamma=2.5)", "at most 2"),
        ("y ~ gp(x, kernel='rq', alpha=-1)", "above 0"),
        ("y ~ gp(x, period=7)", "belongs to the 'periodic'"),
        ("y ~ gp(a, b, c, d, kernel='se * spherical')", "at most 3"),
        ("y ~ gp(x, ard='no')", "True or False"),
        ("binary(y, link='logti') ~ x", "Did you mean 'logit'"),
        ("binary(y, 'probit') ~ x", "by name"),
        ("ordinal(y, levels=[1, 1]) ~ x", "different values"),
        ("y ~ I((x).real)", "Cannot read"),
        ("y ~ I(x[0])", "Cannot read"),
        ("y ~ I([v for v in x])", "Cannot read"),
        ("y ~ I(x.__abs__())", "Cannot read"),
        ("y ~ I(f'{x}')", "Cannot read"),
        ("y ~ scale(x, _state=1)", "Cannot read"),
    ],
)
def test_errors_say_what_to_do(formula, message):
    with pytest.raises(FormulaError, match=message):
        parse(formula)


PIECES = "a b . 0 1 2 + - * : / ^ ( ) ( ) , = | ` ' gp( log( cols( offset( kernel= 'se' %in%"


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=7))
def test_any_text_is_a_spec_or_a_formula_error(pieces):
    text = "y ~ " + " ".join(pieces)
    try:
        spec = parse(text)
    except FormulaError:
        return
    assert hash(spec) == hash(parse(text))
