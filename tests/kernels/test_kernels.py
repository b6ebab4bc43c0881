import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.gaussian_process import kernels as sk

from gpreg.design.arrays import GPTerm
from gpreg.errors import FormulaError
from gpreg.formula.spec import KernelFactor
from gpreg.kernels import kernel_layout

FIRST_SLOT = 2
KERNELS = [
    *["se", "matern12", "matern32", "matern52", "powexp", "rq", "spherical", "periodic", "linear"],
    *["matern:0.3", "matern:1", "matern:1.5", "matern:3.7", "powexp:2", "se + linear"],
    *["se * periodic", "linear * rq + matern32 + se * se"],
]
# 15 inputs go through matrix products, and fewer through passes over the columns.
CASES = [
    (kernel, d, ard)
    for kernel in KERNELS
    for d, ard in [(1, True), (3, False), (4, True), (6, True), (15, True), (15, False)]
    if kernel != "spherical" or d <= 3
]


def lay_out(kernel, x, ard=True, amplitude=1.3):
    def factor(text):
        name, _, shape = text.strip().partition(":")
        return KernelFactor(name, float(shape) if shape else None)

    spec = tuple(tuple(map(factor, product.split("*"))) for product in kernel.split("+"))
    inputs = tuple(f"x{q}" for q in range(x.shape[1]))
    term = GPTerm("gp", inputs, spec, ard, ("",) * len(inputs))
    return kernel_layout(term, x, FIRST_SLOT, amplitude)


def example(kernel, d, ard=True, n=70):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(n, d)) * rng.uniform(0.5, 2, d)
    x[5] = x[2]
    layout, parameters = lay_out(kernel, x, ard)
    values = [p.fixed or p.start * rng.uniform(0.7, 1.3) for p in parameters]
    return layout, parameters, np.array([np.nan] * FIRST_SLOT + values), x - layout.centre


def twin_factor(factor, values, a, b):
    scales = values[list(factor.slots)]
    shape = None if factor.shape_slot is None else values[factor.shape_slot]
    delta = a[:, None] - b[None]
    if factor.name == "linear":
        return (a * scales) @ b.T
    if factor.name == "periodic":
        return np.exp(-2 * (np.sin(np.pi * delta / shape) ** 2 / scales**2).sum(axis=2))
    d = np.linalg.norm(delta / scales, axis=2)
    if factor.name.startswith("matern"):
        nu = shape or int(factor.name[-2]) / 2
        r = np.sqrt(2 * nu) * np.where(d == 0, 1, d)
        return np.where(d == 0, 1, 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r))
    return {
        "se": lambda: np.exp(-(d**2) / 2),
        "powexp": lambda: np.exp(-(d**shape)),
        "rq": lambda: (1 + d**2 / (2 * shape)) ** -shape,
        "spherical": lambda: np.where(d < 1, 1 - 1.5 * d + 0.5 * d**3, 0),
    }[factor.name]()


def twin(layout, values, a, b):
    return sum(
        (1 if summand.sd_slot is None else values[summand.sd_slot] ** 2)
        * np.prod([twin_factor(factor, values, a, b) for factor in summand.factors], axis=0)
        for summand in layout.summands
    )


def symmetric_weights(n):
    weight = np.random.default_rng(0).normal(size=(n, n))
    return weight + weight.T


@pytest.mark.parametrize(("kernel", "d", "ard"), CASES)
def test_matches_numpy_twin_and_is_positive_semidefinite(kernel, d, ard):
    layout, _, values, x = example(kernel, d, ard)
    compiled, expected = layout.compile(), twin(layout, values, x, x)
    gram = compiled.matrix(values, x, nugget=0.1)
    assert_allclose(gram, expected * (1 + 0.1 * np.eye(len(x))), atol=1e-12)
    assert_allclose(compiled.matrix(values, x[:9], x), expected[:9], atol=1e-12)
    assert_allclose(compiled.matrix(values, x, x[3:4]), expected[:, 3:4], atol=1e-12)
    assert_allclose(compiled.variance(values, x), np.diag(expected))
    assert np.linalg.eigvalsh(compiled.matrix(values, x))[0] > -1e-11


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        ("se", lambda v: sk.RBF(v[0])),
        ("matern12", lambda v: sk.Matern(v[0], nu=0.5)),
        ("matern32", lambda v: sk.Matern(v[0], nu=1.5)),
        ("matern52", lambda v: sk.Matern(v[0], nu=2.5)),
        ("matern:3.7", lambda v: sk.Matern(v[0], nu=3.7)),
        ("rq", lambda v: sk.RationalQuadratic(v[0], alpha=v[2])),
        ("periodic", lambda v: sk.ExpSineSquared(v[0], periodicity=v[2])),
    ],
)
def test_matches_scikit_learn(kernel, reference):
    layout, _, values, x = example(kernel, 1)
    own = values[FIRST_SLOT:]
    assert_allclose(layout.compile().matrix(values, x), own[1] ** 2 * reference(own)(x), atol=1e-12)


@pytest.mark.parametrize(("kernel", "d", "ard"), CASES)
def test_gradient_matches_finite_differences(kernel, d, ard):
    layout, parameters, values, x = example(kernel, d, ard)
    compiled, weight = layout.compile(), symmetric_weights(len(x))
    gradient = compiled.gradient(values, x, np.tril(weight), nugget=0.1)
    assert not gradient[:FIRST_SLOT].any()
    for slot, parameter in list(enumerate(parameters, FIRST_SLOT))[:: -1 if d < 15 else -3]:
        if parameter.name.endswith(".nu"):
            continue
        up, down = values.copy(), values.copy()
        up[slot] *= 1 + 1e-6
        down[slot] *= 1 - 1e-6
        change = compiled.matrix(up, x, nugget=0.1) - compiled.matrix(down, x, nugget=0.1)
        power = -2 if parameter.kind == "lengthscale" else 1
        expected = (weight * change).sum() / (up[slot] ** power - down[slot] ** power)
        assert gradient[slot] == pytest.approx(expected, rel=1e-5, abs=1e-5), parameter.name


@pytest.mark.parametrize("d", [3, 7000])
@pytest.mark.parametrize("active", [0, 2])
def test_an_infinite_lengthscale_drops_its_input_but_keeps_its_gradient(d, active):
    layout, _, values, x = example("se", d, n=20)
    values[FIRST_SLOT : FIRST_SLOT + d] = np.where(np.arange(d) < active, 1.5, np.inf)
    compiled, weight = layout.compile(), symmetric_weights(len(x))
    expected = twin(layout, values, x, x)
    assert_allclose(compiled.matrix(values, x), expected, atol=1e-12)
    slopes = -0.5 * np.einsum("ij,ijq->q", weight * expected, (x[:, None] - x[None]) ** 2)
    assert_allclose(compiled.gradient(values, x, weight)[FIRST_SLOT:-1], slopes, atol=1e-9)


def test_columns_longer_than_a_run():
    layout, _, values, x = example("se + linear", 2, n=1100)
    assert_allclose(layout.compile().matrix(values, x), twin(layout, values, x, x), atol=1e-12)


@pytest.mark.parametrize("kernel", [k for k in KERNELS if "linear" not in k and k != "periodic"])
def test_far_points_give_no_denormals_and_gaps_stay_gaps(kernel):
    layout, _, values, _ = example(kernel, 1)
    far = np.append(np.geomspace(1, 1e150, 2000), np.nan)[:, None]
    row = layout.compile().matrix(values, np.zeros((1, 1)), far)[0]
    assert np.all((row[:-1] == 0) | (row[:-1] > 1e-100))
    assert row[-2] < 1e-25
    assert np.isnan(row[-1])


def test_a_very_smooth_matern_is_accurate_where_the_bessel_function_overflows():
    mpmath = pytest.importorskip("mpmath")
    layout, _, _, _ = example("matern:100", 1)
    d = np.geomspace(1e-5, 3, 15)
    row = layout.compile().matrix(np.array([0, 0, 1, 1, 100.0]), np.zeros((1, 1)), d[:, None])
    radii = [mpmath.sqrt(200) * distance for distance in d]
    exact = [float(r**100 * mpmath.besselk(100, r) / 2**99 / mpmath.gamma(100)) for r in radii]
    assert_allclose(row[0], exact, rtol=1e-11)


@pytest.mark.parametrize(
    ("kernel", "d", "ard", "names"),
    [
        ("se", 1, True, "lengthscale sd"),
        ("rq", 2, True, "lengthscale[x0] lengthscale[x1] sd alpha"),
        ("se", 2, False, "lengthscale sd"),
        ("se + linear", 1, True, "lengthscale variance[x0] sd"),
        ("se * periodic:7", 1, True, "se.lengthscale periodic.lengthscale sd period"),
        ("se + se", 1, True, "se_1.lengthscale se_2.lengthscale se_1.sd se_2.sd"),
    ],
)
def test_parameter_names(kernel, d, ard, names):
    parameters = example(kernel, d, ard)[1]
    assert [p.name for p in parameters] == [f"gp.{name}" for name in names.split()]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("ard", [True, False])
def test_defaults_follow_the_units(kernel, ard):
    def typical_gram(x, amplitude):
        layout, parameters = lay_out(kernel, x, ard, amplitude)
        assert all(p.lower < p.start <= p.upper for p in parameters)
        values = np.array([0] * FIRST_SLOT + [p.fixed or p.prior.scale for p in parameters])
        return layout.compile().matrix(values, x - layout.centre)

    x = np.random.default_rng(1).normal(size=(12, 2))
    assert_allclose(typical_gram(1000 * x + 5e4, 30.0) / 900, typical_gram(x, 1.0), atol=1e-9)


def test_a_separable_kernel_is_the_product_over_its_inputs():
    layout, _, values, x = example("se * periodic", 3)
    layout = pickle.loads(pickle.dumps(layout))
    parts = [layout.on_input(q).compile().matrix(values, x[:, [q]]) for q in range(3)]
    assert layout.separable and layout.smooth
    assert_allclose(np.prod(parts, axis=0), twin(layout, values, x, x), atol=1e-12)
    assert not example("rq", 2)[0].separable
    assert not example("se + matern52", 2)[0].smooth


def test_scales_combine_as_squared_exponentials_do():
    values = np.array([0, 0, 3.0, 4.0, 1.0, 1.0])
    for kernel, expected in [("se + se", 3), ("se * se", 2.4), ("linear", np.inf)]:
        assert example(kernel, 1)[0].compile().scales(values) == pytest.approx([expected])


def test_no_points_and_wrong_shapes():
    layout, _, values, x = example("se", 2)
    compiled = layout.compile()
    assert compiled.matrix(values, x[:0], x).shape == (0, len(x))
    assert compiled.variance(values, x[:0]).shape == (0,)
    with pytest.raises(ValueError, match="points of shape"):
        compiled.matrix(values, x[:, :1])
    with pytest.raises(ValueError, match="values or more"):
        compiled.matrix(values[:-1], x)


@pytest.mark.parametrize(("kernel", "message"), [("spherical", "3 inputs"), ("matern", "nu=")])
def test_impossible_kernels_are_refused(kernel, message):
    with pytest.raises(FormulaError, match=message):
        example(kernel, 4)
