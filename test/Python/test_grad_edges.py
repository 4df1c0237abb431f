"""Derivatives where a formula has a kink, a pole or a tie. They are PyTorch's, if it has any."""

import numpy as np
import pytest
import shoal
from shoal import nn

from .programs import alone

INF, NAN = np.inf, np.nan

# The function, PyTorch's if it is defined there, the point and the gradient.
FIRST = [
    (np.max, lambda x: x.max(), [-INF, -INF], [0.5, 0.5]),
    (np.min, lambda x: x.min(), [INF], [1]),
    (np.max, lambda x: x.max(), [NAN, 1], [1, 0]),
    (lambda x: np.max(x[1:], initial=x[0]), None, [2, 2, 2], [0, 0.5, 0.5]),
    (lambda x: np.max(x[1:], initial=x[0]), None, [3, 2, 2], [1, 0, 0]),
    (np.linalg.norm, lambda x: x.norm(), [0, 0], [0, 0]),
    (np.std, lambda x: x.std(correction=0), [3, 3], [0, 0]),
    (np.prod, lambda x: x.prod(), [0, 2, 3], [6, 0, 0]),
    (lambda x: np.hypot(*x), None, [0, 0], [0, 0]),
    (lambda x: abs(x[0] + 1j * x[1]), lambda x: abs(x[0] + 1j * x[1]), [0, 0], [0, 0]),
    (lambda x: np.arctan2(*x), lambda x: x[0].atan2(x[1]), [0, 0], [0, 0]),
    (lambda x: np.copysign(*x), lambda x: x[0].copysign(x[1]), [0, -1], [0, 0]),
    (lambda x: x[0] % x[1], lambda x: x[0] % x[1], [4, -2], [1, 2]),
    (lambda x: x[0] ** x[1], lambda x: x[0] ** x[1], [0, 0], [0, 0]),
    (lambda x: x[0] ** x[1], lambda x: x[0] ** x[1], [0, -1], [-INF, -INF]),
    (lambda x: ((1j * x[0]) ** 0).real, lambda x: ((1j * x[0]) ** 0).real, [0], [0]),
    (lambda x: np.clip(*x), lambda x: x[0].clamp(x[1], x[2]), [0, 0, 1], [0.5, 0.5, 0]),
    (lambda x: np.logaddexp(*x), None, [-INF, -INF], [0.5, 0.5]),
    (lambda x: np.logaddexp(*x), lambda x: x[0].logaddexp(x[1]), [-INF, 0], [0, 1]),
]
# The same for the gradient of the gradient's first element.
SECOND = [
    (lambda x: np.logaddexp(*x), lambda x: x[0].logaddexp(x[1]), [3, 3], [0.25, -0.25]),
    (lambda x: np.logaddexp(*x), None, [-1000, 1000], [0, 0]),
    (lambda x: nn.softmax(x)[1], lambda x: x.softmax(0)[1], [0, 0, 0], [-1 / 27, -1 / 27, 2 / 27]),
    (lambda x: nn.cross_entropy(x, 0, vocabulary=2), None, [5, 5], [0.25, -0.25]),
    (np.prod, lambda x: x.prod(), [0, 0, 3], [0, 3, 0]),
    (np.linalg.norm, None, [0, 0], [0, 0]),
    (lambda x: np.hypot(*x), None, [0, 0], [0, 0]),
    (lambda x: x[0] ** x[1], None, [2, 0], [0, 0.5]),
]


@pytest.mark.parametrize("cases", [FIRST, SECOND], ids=["first", "second"])
def test_derivatives_at_edges(cases):
    def derive(f):
        return shoal.grad(f if cases is FIRST else lambda x: shoal.grad(f)(x)[0])

    def every(points):
        return np.concatenate([derive(case[0])(x) for case, x in zip(cases, points, strict=True)])

    found = alone(every, [np.array(case[2], float) for case in cases])
    np.testing.assert_allclose(found, np.concatenate([case[3] for case in cases]), atol=1e-15)


@pytest.mark.slow
@pytest.mark.parametrize("cases", [FIRST, SECOND], ids=["first", "second"])
def test_the_expected_derivatives_are_pytorchs(cases):
    torch = pytest.importorskip("torch")
    for _, f, point, expected in filter(lambda case: case[1], cases):
        x = torch.tensor(point, dtype=torch.float64, requires_grad=True)
        (slope,) = torch.autograd.grad(f(x), x, create_graph=True)
        (slope,) = [slope] if cases is FIRST else torch.autograd.grad(slope[0], x)
        np.testing.assert_allclose(slope.numpy(force=True), expected, atol=1e-15)


@pytest.mark.parametrize(("x", "expected"), [([-INF] * 2, [0.5, 0.5]), ([1, NAN], [0, 1])])
def test_a_maximum_across_replicas(x, expected):
    step = shoal.jit(shoal.grad(lambda x: shoal.all_reduce(x.max(), "max")), replicas=2)
    np.testing.assert_array_equal(np.ravel(step(np.array(x)[:, None])), expected)


def test_a_product_across_replicas_has_second_derivatives_at_zeros():
    def slopes(x):
        return shoal.all_reduce(shoal.grad(lambda x: shoal.all_reduce(x, "mul").sum())(x).sum())

    # The slopes of abc add up to bc + ac + ab.
    x = np.array([[0.0, 0, 2], [2, 0, 3], [5, 7, 4]])
    np.testing.assert_allclose(shoal.jit(shoal.grad(slopes), replicas=3)(x), x.sum(0) - x)
