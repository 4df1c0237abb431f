"""What the transformer's tests leave out: splits that do not divide, other types and misuse."""

import ml_dtypes
import numpy as np
import pytest
import shoal
from numpy.testing import assert_allclose, assert_array_equal
from shoal import nn

ALL = shoal.ALL


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("side", [2, 3])
def test_summa_products_of_sizes_that_do_not_divide(side):
    mesh = shoal.Mesh(tensor=side * side)

    def blocks(height=None, width=None):
        rows, columns = mesh.group("rows"), mesh.group("columns")
        return shoal.split(0, columns, size=height) | shoal.split(1, rows, size=width)

    @shoal.jit(
        replicas=mesh.replicas,
        inputs=blocks(),
        outputs=(blocks(5, 11), blocks(5, 7), blocks(7, 11)),
    )
    def products(a, b, c):
        return nn.summa_ab(a, b, mesh), nn.summa_abt(c, b, mesh), nn.summa_atb(a, c, mesh)

    a, b, c = normal(5, 7), normal(7, 11), normal(5, 11)
    for found, expected in zip(products(a, b, c), (a @ b, c @ b.T, a.T @ c), strict=True):
        assert_allclose(found, expected, rtol=1e-12)


def test_a_replica_that_holds_only_padding_adds_nothing_to_a_softmax():
    @shoal.jit(replicas=4, inputs=(shoal.split(1), shoal.shared()), outputs=shoal.shared())
    def losses(logits, targets):
        return nn.cross_entropy(logits, targets, vocabulary=5, over=ALL, smoothing=0.2)

    # The padding's zeros would swamp these.
    logits, targets = normal(3, 5) - 1000, np.array([0, 4, 2])
    logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    assert_allclose(losses(logits, targets), -((0.8 * np.eye(5)[targets] + 0.04) * logs).sum(1))


def test_negative_targets_are_left_out_and_large_ones_stand_out():
    @shoal.jit(replicas=2, inputs=(shoal.split(1), shoal.shared()))
    def losses(logits, targets):
        def loss(logits):
            each = nn.cross_entropy(logits, targets, vocabulary=4, over=ALL)
            return each[:2].sum(), each

        return shoal.grad(loss, has_aux=True)(logits)

    slopes, each = map(np.asarray, losses(np.zeros((3, 4)), np.array([-100, 1, 4])))
    assert_allclose(each[0], [0, np.log(4), np.nan])
    assert_allclose(np.hstack(slopes)[:2], [[0, 0, 0, 0], [0.25, -0.75, 0.25, 0.25]])


def test_ids_out_of_range_give_nan_and_never_padding():
    @shoal.jit(replicas=3, inputs=(shoal.shared(), shoal.split(0)), outputs=shoal.shared())
    def look_up(ids, table):
        return nn.embedding(ids, table, vocabulary=7, over=ALL)

    table = normal(7, 2)
    found = np.asarray(look_up(np.int8([0, 3, 6, -1, -5, 7, 100]), table))
    assert_array_equal(found[:3], table[[0, 3, 6]])
    assert np.isnan(found[3:]).all()
    assert np.isnan(np.asarray(look_up(np.uint64([2**63]), table))).all()


def test_a_norm_over_a_width_that_does_not_divide():
    @shoal.jit(replicas=3, inputs=shoal.split(-1), outputs=shoal.split(-1, size=7))
    def norm(x, scale, bias):
        return nn.layer_norm(x, scale, bias, over=ALL, width=7)

    x, (scale, bias) = normal(4, 7) + 5, normal(2, 7)
    centred = x - x.mean(1, keepdims=True)
    assert_allclose(
        norm(x, scale, bias), centred / (x.var(1)[:, None] + 1e-5) ** 0.5 * scale + bias
    )


def test_bf16_stays_bf16():
    @shoal.jit(replicas=1, inputs=shoal.shared(), outputs=shoal.shared())
    def layers(x):
        x = nn.dropout(nn.gelu(nn.layer_norm(x, x[0], x[1])), 0.25, 1, shoal.shared())
        return nn.attention(x, x, x, heads=2, causal=True)

    x = normal(5, 8).astype(ml_dtypes.bfloat16)
    found = np.asarray(layers(x))
    assert found.dtype == x.dtype
    assert_allclose(found.astype(float), layers(x.astype(float)), atol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.attention(x, x, x, heads=3, over=ALL), "heads that 2 replicas divide"),
        (lambda x: nn.attention(x, x, x, heads=8, over=ALL), "features 4 heads divide"),
        (lambda x: nn.attention(x, x, x, heads=2, mask=np.zeros((4, 4))), "a mask that is true"),
        (lambda x: nn.layer_norm(x, 1, 0, over=ALL), "expected `width`"),
        (lambda x: nn.layer_norm(x, 1, 0, over=ALL, width=6), "a piece of 3, .* but got 6"),
        (lambda x: nn.column_linear(x, x.T, over=ALL, sequence=4), "a piece of 2, as a sequence"),
        (lambda x: nn.row_linear(x, x.T, over=ALL, sequence=8), "sequence of 8 tokens, but got 4"),
        (lambda x: nn.embedding(x, x, vocabulary=8, over=ALL), "integers as token ids"),
        (lambda x: nn.embedding([1], x > 0, vocabulary=4), "a table of floats"),
        (lambda x: nn.embedding([1], x, vocabulary=9, over=ALL), "a piece of 5, as a vocabulary"),
        (lambda x: nn.cross_entropy(x, [1], vocabulary=6), "a target for each row"),
        (lambda x: nn.cross_entropy(x, [1] * 4, vocabulary=6, smoothing=2), "from 0 to 1"),
    ],
)
def test_misuse_names_the_users_line(call, message):
    with pytest.raises((TypeError, ValueError), match=rf"test_layers.py:\d+: .*{message}"):
        shoal.jit(call, replicas=2).lower(np.ones((2, 4, 6), np.float32))
