"""Backward functions for blocks with collectives: transposes work, and Megatron's are refused."""

import numpy as np
import pytest
import shoal
from shoal import all_gather, all_reduce, reduce_scatter

TENSOR, DATA = shoal.consecutive(2), shoal.orthogonal(2)
WHOLE, PIECE = shoal.shared(), shoal.split(0, TENSOR)


def same(x):
    return x


def total(x):
    return all_reduce(x, over=TENSOR)


def gather(x):
    return all_gather(x, over=TENSOR)


def scatter(x):
    return reduce_scatter(x, over=TENSOR)


def cut(x):
    return shoal.slice(x, over=TENSOR)


def ring(x):
    return x + shoal.permute(x, [(0, 1), (1, 0)], over=TENSOR)


def gradients(function, annotation, argnums):
    def loss(x, w):
        return all_reduce(np.sum(np.sin(function(x, w))) * (1 + shoal.rank(DATA)))

    step = shoal.jit(shoal.grad(loss, argnums), replicas=4, inputs=(annotation, PIECE))
    return step(np.array([0.1, 0.2, 0.3, 0.4]), np.arange(8.0) / 8)


def block(before, after, to_dy, to_dx, to_dw=same):
    """`after(before(x) * w)`, with a backward function that has these collectives."""

    def forward(x, w):
        whole = before(x)
        return after(whole * w), (whole, w)

    def backward(saved, dy):
        dy = to_dy(dy)
        return to_dx(dy * saved[1]), to_dw(dy * saved[0])

    function = shoal.custom_vjp(lambda x, w: forward(x, w)[0])
    function.defvjp(forward, backward)
    return function


@pytest.mark.parametrize(
    ("annotation", "parts", "argnums"),
    [
        (WHOLE, (same, total, total, same), (0, 1)),
        (WHOLE, (same, total, ring, same), (0, 1)),
        (WHOLE, (same, gather, scatter, same), (0, 1)),
        (WHOLE, (same, scatter, gather, same), (0, 1)),
        (WHOLE, (total, same, same, total), (0, 1)),
        (PIECE, (gather, scatter, gather, scatter), (0, 1)),
        (PIECE, (gather, total, total, scatter), (0, 1)),
        (WHOLE, (same, total, same, total), (0,)),  # Megatron's, but right if `w` is frozen.
    ],
)
def test_a_right_backward_function_gives_the_compilers_gradient(annotation, parts, argnums):
    expected = gradients(lambda x, w: parts[1](parts[0](x) * w), annotation, argnums)
    for pair in zip(gradients(block(*parts), annotation, argnums), expected, strict=True):
        np.testing.assert_allclose(*pair)


@pytest.mark.parametrize(
    ("annotation", "parts", "argnums"),
    [
        (WHOLE, (same, total, same, total), (0, 1)),
        (WHOLE, (same, total, same, same), (0,)),
        (WHOLE, (same, gather, cut, total), (0, 1)),
        (WHOLE, (same, scatter, gather, total), (0,)),
        (PIECE, (gather, total, same, scatter), (0,)),
        (PIECE, (gather, gather, cut, scatter), (0,)),
        (WHOLE, (same, total, total, same, lambda dw: all_reduce(dw, over=DATA)), (1,)),
        (WHOLE, (same, all_reduce, total, same), (0,)),
    ],
)
def test_one_that_would_be_off_by_a_factor_is_refused(annotation, parts, argnums):
    with pytest.raises(shoal.Error, match=r"test_custom_vjp\.py.*forward pass, with no custom_vjp"):
        gradients(block(*parts), annotation, argnums)


def test_shares_may_be_added_to_other_cotangents_before_their_sum():
    def both(x, w):
        return total(x), total(x) * w

    function = shoal.custom_vjp(both)
    function.defvjp(
        lambda x, w: (both(x, w), (total(x), w)),
        lambda saved, dy: (total(dy[0] + dy[1] * saved[1]), dy[1] * saved[0]),
    )
    found, expected = (
        gradients(lambda x, w, f=f: sum(f(x, w[:2])), PIECE, 0) for f in (function, both)
    )
    np.testing.assert_allclose(found, expected)
