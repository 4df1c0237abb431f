"""The derivative of all that can be traced, against finite differences of NumPy in f64."""

import math

import ml_dtypes
import numpy as np
import pytest
import shoal
from shoal._trace import kernel

SHAPE = (3, 4)
STEP = 1e-6
ROWS = np.array([[2, 0], [2, -1]])
MANY = np.arange(40) * 7 % 25


def traced(x):
    return isinstance(x, shoal.Traced)


def erf(x):
    return shoal.erf(x) if traced(x) else np.vectorize(math.erf)(x)


def scatter_add(x, rows, updates):
    if traced(x):
        return shoal.scatter_add(x, rows, updates)
    x = x.copy()
    np.add.at(x, rows, updates)
    return x


def loop(start, stop, body, carry):
    if traced(carry):
        return shoal.fori_loop(start, stop, body, carry)
    for i in range(start, stop):
        carry = body(i, carry)
    return carry


def cond(predicate, first, second):
    if traced(predicate):
        return shoal.cond(predicate, first, second)
    return first() if predicate else second()


def convolve(x, w, stride, dilation):
    length = (len(x) - (len(w) - 1) * dilation - 1) // stride + 1
    if not traced(x):
        return np.array([x[n * stride :: dilation][: len(w)] @ w for n in range(length)])
    inputs = [(x, [f"d0 * {stride} + d1 * {dilation}"]), (w, [1])]
    return kernel(lambda x, w, total: total + x * w, [length], inputs, reduce=w.shape, start=0.0)


def upsample(x, times):
    if not traced(x):
        return np.repeat(x, times)
    return kernel(lambda x: x, [x.size * times], [(x, [f"d0 floordiv {times}"])])


def decayed_sum(x):
    if not traced(x):
        return x @ 0.5 ** np.arange(x.shape[1])[::-1]
    body = lambda x, total: total * 0.5 + x  # noqa: E731
    return kernel(body, x.shape[:1], [(x, [0, 1])], reduce=x.shape[1:], start=0.0)


def of_complex(function):
    return lambda a, b: (lambda z: z.real + 2 * z.imag)(function(a + 1j * b, b - 0.5j * a))


def unary(*functions):
    return [lambda a, b, f=f: f(a) for f in functions]


# The arguments lie between 0.1 and 0.9. Each list is one program.
CASES = {
    "algebra": [
        *(np.add, np.subtract, np.multiply, np.divide, np.power, np.fmod, np.remainder),
        *(np.maximum, np.minimum, np.fmax, np.fmin, np.arctan2, np.hypot, np.logaddexp),
        *unary(np.negative, np.square, np.reciprocal, np.floor, np.rint, np.sign, np.deg2rad),
        lambda a, b: abs(a - b) * np.copysign(a, b - 0.5) + a // b,
        lambda a, b: np.where(a > b, a * a, b) + np.clip(a, 0.3, b),
        lambda a, b: np.logaddexp(a, a),
        lambda a, b: (a - b) ** 3 + (a * 0) ** 0 + 0.0**b,
    ],
    "functions": [
        *unary(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt),
        *unary(np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, erf),
        *unary(np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arctanh),
        lambda a, b: np.arccosh(a + 1),
    ],
    "complex": [
        *map(of_complex, [np.multiply, np.divide, np.power, np.inner]),
        *map(of_complex, unary(np.exp, np.log, np.sqrt, np.sin, np.cos, np.tan, np.tanh)),
        *map(of_complex, unary(np.expm1, np.log1p, np.conj, np.negative, np.sign, abs, np.sum)),
    ],
    "reductions": [
        *unary(np.sum, np.mean, np.max, np.prod, np.var, np.linalg.norm),
        lambda a, b: np.min(a, 0) * np.std(b, 0) + np.cumsum(a, 1) + np.cumprod(b, 0),
        lambda a, b: np.max(a, 1, initial=b[0, 0]) + np.sum(a, 1, initial=b[1, 1], where=b > 0.5),
        lambda a, b: np.prod(a * (b > 0.3), 1),
        lambda a, b: np.exp(a - a.max(1, keepdims=True)) / np.exp(b).sum(1, keepdims=True),
        lambda a, b: decayed_sum(a * b),
    ],
    "contractions": [
        lambda a, b: a @ b.T,
        lambda a, b: a.T @ a @ b[0],
        lambda a, b: np.outer(a, b),
        lambda a, b: np.einsum("ij,kj,kl->li", a, b, a),
        lambda a, b: np.einsum("ii->i", a[:, :3]) * np.einsum("ii", b[:, 1:]),
        lambda a, b: np.einsum("ij,kl->k", a, b),
        lambda a, b: a.reshape(2, 2, 3) @ b.reshape(1, 3, 4),
        lambda a, b: convolve(a.ravel(), b[0, :3], 1, 1),
        lambda a, b: convolve(a.ravel(), b[0, :3], 2, 3),
    ],
    "shapes": [
        *unary(np.flip, np.tril, np.transpose, np.ravel),
        lambda a, b: np.concatenate([a, b[:1], a[::2] * 2]),
        lambda a, b: np.stack([a, b], 1) + np.roll(a, 1, 1)[:, None],
        lambda a, b: np.multiply(*np.split(a, 2, 1)) + a[:, 1:3] + a[:, ::-2],
        lambda a, b: np.pad(a, 1, constant_values=b[0, 1]) + np.pad(b, 1, "reflect"),
        lambda a, b: np.tile(a, (2, 1)) * np.broadcast_to(b[0], (6, 4)),
        lambda a, b: np.concatenate([a[:0], b]) + a[:, :0].sum(),
    ],
    "gathers": [
        lambda a, b: a[ROWS] * b[ROWS, ROWS][..., None],
        lambda a, b: np.take(a, ROWS, 1),
        lambda a, b: np.take_along_axis(a, np.argmax(b, 1)[:, None], 1),
        lambda a, b: np.take_along_axis(np.tile(a, 7), np.tile(MANY, (3, 1)), 1),
        lambda a, b: np.tile(a, (9, 1))[MANY] * np.tile(b, 9)[:, MANY][:1, :, None],
        lambda a, b: a[np.argmax(b[0, :3])] * a[1, 2],
        lambda a, b: np.repeat(a, 2, 0),
        lambda a, b: upsample(a[0], 2) + upsample(np.tile(b, 2).ravel(), 3)[::9],
        lambda a, b: scatter_add(a, np.array([1, 1, 0]), a * b),
    ],
    "control": [
        lambda a, b: loop(0, 3, lambda i, h: np.tanh(h @ b.T @ a) + b[i], a),
        lambda a, b: loop(1, 3, lambda i, h: loop(0, i, lambda j, g: np.sin(g * b[j]), h), a),
        lambda a, b: loop(0, np.argmax(b[0]) + 1, lambda i, h: h * np.cos(h * a), b),
        lambda a, b: loop(2, 2, lambda i, h: h * b, a),
        lambda a, b: loop(0, 3, lambda i, h: a * i, b),
        lambda a, b: loop(0, 4, lambda i, t: t * a[0, i] + np.sin(t), b[1, 1]),
        lambda a, b: cond(a.sum() > 0, lambda: np.exp(a @ b.T), lambda: b @ b.T),
        lambda a, b: cond(a.sum() < 0, lambda: np.exp(a), lambda: b),
        lambda a, b: loop(
            0, 4, lambda i, h: cond(h[0, i] > 0.5, lambda: np.sin(h * a), lambda: h + b), a
        ),
    ],
}


def total(y):
    return np.sum(y * np.cos(np.arange(y.size) + 1.0).reshape(y.shape))


def differences(loss, arguments):
    """Returns the central differences by each element of the array `arguments`."""
    steps = STEP * np.eye(arguments.size).reshape(-1, *arguments.shape)
    slopes = [(loss(*arguments + step) - loss(*arguments - step)) / (2 * STEP) for step in steps]
    return np.reshape(slopes, arguments.shape)


@pytest.mark.parametrize("family", CASES)
def test_gradients_match_finite_differences(family, rng):
    losses = [lambda a, b, f=f: total(f(a, b)) for f in CASES[family]]
    arguments = rng.uniform(0.1, 0.9, (2, *SHAPE))

    @shoal.jit(replicas=1)
    def gradients(a, b):
        return [np.stack(shoal.grad(loss, (0, 1))(a, b)) for loss in losses]

    for number, found in enumerate(gradients(*arguments[:, None])):
        expected = differences(losses[number], arguments)
        np.testing.assert_allclose(
            np.asarray(found)[0], expected, 1e-5, 1e-6, err_msg=f"case {number}"
        )


def test_second_derivatives_match_differences_of_the_first(rng):
    functions = [CASES[family][0] for family in ("contractions", "gathers", "control")]
    functions += [CASES["gathers"][4], CASES["control"][6], CASES["reductions"][9]]
    losses = [lambda a, b, f=f: total(np.sin(f(a, b))) for f in functions]
    slopes = [lambda a, b, f=f: total(shoal.grad(f)(a, b)) for f in losses]
    first = shoal.jit(lambda a, b: np.stack([f(a, b) for f in slopes]), replicas=1)
    second = shoal.jit(lambda a, b: [shoal.grad(f, (0, 1))(a, b) for f in slopes], replicas=1)
    arguments, direction = rng.uniform(0.1, 0.9, (2, 2, 1, *SHAPE))
    ahead, behind = (np.asarray(first(*arguments + h * direction))[0] for h in (STEP, -STEP))
    found = [np.vdot(np.array(pair), direction) for pair in second(*arguments)]
    np.testing.assert_allclose(found, (ahead - behind) / (2 * STEP), 1e-5, 1e-7)


def test_ties_share_the_cotangent_evenly():
    def loss(x):
        return x.max() + shoal.all_reduce(x[0], "max") + np.maximum(x[3], 0)

    step = shoal.jit(shoal.grad(lambda x: shoal.all_reduce(loss(x), "mean")), replicas=2)
    found = step(np.float32([[3, 3, 1, 0], [3, 4, 1, -1]]))
    np.testing.assert_array_equal(found, [[0.75, 0.25, 0, 0.25], [0.5, 0.5, 0, 0]])


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_gradients_accumulate_in_f32(half):
    def loss(w, b, x):
        return shoal.all_reduce(np.sum((x @ w.astype(half) + b).astype(np.float32)), "mean")

    annotations = (shoal.shared(), shoal.shared(), shoal.split(0))
    step = shoal.jit(shoal.grad(loss, (0, 1)), replicas=2, inputs=annotations)
    dw, db = step(np.ones((8, 8), np.float32), np.ones(8, half), np.ones((8192, 8), half))
    np.testing.assert_array_equal(dw, np.full((2, 8, 8), 4096, np.float32), strict=True)
    np.testing.assert_array_equal(db, np.full((2, 8), 4096, half), strict=True)
