"""StableHLO's ops on one device, each against XLA. A test compiles all its cases as one program."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shoal
from jax import lax

from .models import Data
from .peer import assert_close, check

SPECIAL = np.array([0, -0.0, 0.5, -1.5, 2.5, 1e-3, 70000.123, np.inf, -np.inf, np.nan], np.float32)


def each(*functions):
    return lambda *args: [f(*args) for f in functions]


def test_float_functions():
    unary = [lax.cbrt, lax.ceil, lax.floor, lax.expm1, lax.log1p, lax.logistic, lax.rsqrt, lax.tan]
    unary += [lax.sin, lax.cos, lax.erf, lax.erfc, lax.asinh, lax.cosh, lax.lgamma, lax.round]
    binary = [lax.atan2, lax.rem, lax.pow, lax.nextafter, partial(lax.clamp, -0.5)]
    x, y = Data().normal(2, 50)
    check(lambda x, y: [each(*unary)(x), each(*binary)(x, y)], x, y)


def test_special_floats_keep_their_bits():
    functions = [lax.sign, lax.round, jnp.rint, jnp.sort, lax.neg, lax.abs]
    functions += [partial(lax.reduce_precision, exponent_bits=e, mantissa_bits=7) for e in (5, 8)]

    def bits(x):
        results = [jnp.where(jnp.isnan(y), 7, y).view(jnp.int32) for y in each(*functions)(x)]
        return results, lax.is_finite(x), x.astype(jnp.int8), x.astype(bool), x[:, None] != x

    check(bits, SPECIAL)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32])
def test_integers(dtype):
    limits = np.iinfo(dtype)
    x = np.array([0, 1, 2, 7, 40, -1, -3, limits.min, limits.max]).astype(dtype)
    binary = [lax.div, lax.rem, lax.max, lax.lt, lax.ge, lax.shift_left, lax.bitwise_xor]
    binary += [lax.shift_right_logical, lax.shift_right_arithmetic]
    unary = [lax.clz, lax.population_count, lax.bitwise_not, lax.sign, lax.neg, jnp.float32]
    check(lambda x, y: (each(*binary)(x, y), each(*unary)(x)), *np.meshgrid(x, x))


def test_complex_numbers():
    def function(a, b):
        z = lax.complex(a, b) * np.array([1j, 2 - 1j, np.pi], np.complex64)
        return abs(z), jnp.exp(z).conj(), z.real, z.imag, z @ z.T, z.sum(0), 1 / z

    check(function, *Data().normal(2, 4, 3))


def test_bitcasts_change_the_width():
    x = Data().normal(3, 2)
    check(lambda x: [x.view(jnp.uint8), x.view(jnp.int16).view(jnp.uint32) + 1], x)


@pytest.mark.parametrize("size", [3, 600])
def test_constants_of_every_kind(size):
    values = np.resize(np.array([np.inf, -0.0, np.nan, 0.3, -1.5], np.float32), size)
    tables = [values.astype(kind) for kind in (jnp.bfloat16, np.float16, np.complex64, bool)]
    tables += [values.astype(jnp.float8_e5m2), np.full(size, -3, jnp.bfloat16)]
    check(lambda i: [jnp.asarray(x)[i] for x in tables], np.arange(size), tolerance=0)


def test_shapes():
    pads = [((1, 2, 0), (0, 0, 2)), ((-1, 1, 1), (2, -3, 2)), ((-3, -2, 1), (-9, 6, 0))]
    functions = [partial(lax.pad, padding_value=7.0, padding_config=pad) for pad in pads]
    functions += [
        lambda x: x[::-1, 1::2],
        lambda x: jnp.broadcast_to(x.T[:, None, :1], (2, 5, 3, 4)).reshape(10, 12),
        lambda x: jnp.concatenate([x[:0], x, x.T.reshape(4, 5)]),
        lambda x: (x[:0].sum(0), x[:, :0] @ x[:0], x[:0] + 1),
        lambda x: lax.optimization_barrier((x, x[0, 0])),
    ]
    check(each(*functions), Data().normal(4, 5))


def test_dynamic_slices_are_clamped():
    def function(x, starts):
        keep = {"allow_negative_indices": False}
        return [
            (
                lax.dynamic_slice(x, at, (2, 3), **keep),
                lax.dynamic_update_slice(x, -x[:2, :3], at, **keep),
            )
            for at in [*starts, (9, 1), (starts[0, 0].astype(np.uint8), np.uint8(200))]
        ]

    check(function, Data().normal(4, 5), np.array([[1, 1], [-5, 9], [3, -1]]))


def test_gathers():
    windows = lax.GatherDimensionNumbers((0, 3), (), (1, 0))

    def function(x, i):
        return [
            x[i],
            x[:, i[0]],
            x[i[0], i[1]],
            jnp.take(x, i, 1, fill_value=3),
            jnp.take_along_axis(x, i.T.astype(np.uint8), 1, mode="clip"),
            lax.gather(x, jnp.stack([i, i[::-1]], -1), windows, (2, 3), mode="clip"),
            jax.vmap(lambda row, at: lax.dynamic_slice(row, (at,), (2,)), (0, 0), 1)(x, i[0]),
        ]

    check(function, Data().normal(4, 5), np.array([[0, 3, 9, -2], [4, 1, 1, -8]]))


# Few rows are scattered into by one kernel, and many by a loop.
@pytest.mark.parametrize("rows", [4, 300])
def test_scatters(rows):
    windows = lax.ScatterDimensionNumbers((0, 2), (), (0, 1))

    def function(x, i, u):
        return [
            x.at[i].add(u),
            x.at[i].max(u),
            x.at[i[0, 1]].set(u[0, 0]),
            x.at[i[0], i[1]].multiply(u[0, 0, :3], unique_indices=True),
            x.T.at[:, i].add(jnp.moveaxis(u, 2, 0)),
            jax.vmap(lambda row, at: row.at[at].add(1))(x.T[:2], i),
            jax.vmap(lambda row, at: row.at[at].set(1))(x.T[:3], i[0]),
            lax.scatter_add(x, i.T, u[:, :, :2], windows, mode="drop"),
        ]

    data = Data()
    check(function, data.normal(rows, 5), np.array([[0, 2, 999], [3, 2, 0]]), data.normal(2, 3, 5))


def test_reductions():
    def function(x):
        return [
            x.max((0, 2)),
            x.prod(1),
            (x > 1).any(1),
            jnp.round(x).argmax(2),
            lax.reduce(x.view(jnp.int32), 0, lax.bitwise_xor, (1,)),
            lax.cummax(x, 1),
            lax.cumsum(x, 2, reverse=True),
            lax.cumlogsumexp(x, 1),
            lax.reduce_window(x, 0.0, lax.add, (1, 2, 3), (1, 2, 1), "SAME", (1, 2, 1), (1, 1, 2)),
        ]

    check(function, Data().normal(2, 5, 7))


def test_gradients_of_pools_that_overlap_or_tie():
    def loss(x, *window):
        return jnp.sin(lax.reduce_window(x, -jnp.inf, lax.max, *window)).sum()

    windows = [((3, 2), (2, 1), "SAME"), ((1, 2), (1, 3), "VALID")]
    check(lambda x: [jax.grad(loss)(x, *w) for w in windows], np.round(Data().normal(6, 7)))


def test_convolutions_and_their_gradients():
    def convolve(x, w, **keywords):
        y, pull = jax.vjp(partial(lax.conv_general_dilated, **keywords), x, w)
        return y, pull(y)

    def function(x, w):
        uneven = {"window_strides": (2, 1), "padding": ((2, -1), (0, 3))}
        return [
            convolve(x, w, lhs_dilation=(1, 2), rhs_dilation=(2, 1), **uneven),
            convolve(x, w[:, :2], feature_group_count=2, **uneven),
            lax.conv_transpose(
                x[0], w[:5, 0], (2,), "SAME", dimension_numbers=("NHC", "IHO", "HCN")
            ),
        ]

    check(function, Data().normal(2, 4, 6, 5), Data().normal(6, 4, 2, 3))


def test_sorts_are_stable():
    def function(x, y):
        return [jnp.argsort(x, 1), jnp.sort(y, 0), lax.sort((x, y), 1, num_keys=2), lax.top_k(x, 4)]

    check(function, Data().integers(5, 3, 37), Data().normal(3, 37))


def test_loops_and_branches():
    def function(x, count):
        return [
            lax.fori_loop(2, count, lambda i, x: x[::-1] * i, x),
            lax.while_loop(lambda c: c[0] < count, lambda c: (c[0] + 1, c[2], c[1]), (9, x, -x)),
            lax.while_loop(lambda c: c[0] < c[1], lambda c: (c[0] + 1, c[1] - 1), (0, count)),
            [lax.switch(count + n, [jnp.sin, jnp.cos, jnp.exp], x) for n in (-9, -4, 9)],
        ]

    check(function, Data().normal(3), 5)


def test_products_of_mixed_types():
    def function(a, b):
        half, small = a.astype(jnp.bfloat16), (a * 40).astype(jnp.int8)
        return [
            jnp.matmul(half, half.mT, preferred_element_type=jnp.float32),
            jnp.matmul(small, small.mT, preferred_element_type=jnp.int32),
            jnp.einsum("bij,jk->kbi", a, b),
            jnp.einsum("bij,bkj->ikb", a, a),
        ]

    check(function, Data().normal(2, 9, 8), Data().normal(8, 10))


def test_bf16_accumulates_in_f32():
    def function(x):
        zero, bins = jnp.bfloat16(0), jnp.zeros(4096, int)
        return [
            lax.reduce(x, zero, lax.add, (0,)),
            lax.dot(x, x),
            lax.dot(jnp.stack([x] * 2), jnp.stack([x] * 2, 1))[0, 1],
            lax.conv(x[None, None], x[None, None], (1,), "VALID")[0, 0, 0],
            lax.reduce_window(x, zero, lax.add, (4096,), (1,), "VALID")[0],
            lax.cumsum(x)[-1],
            *(jnp.zeros(size, x.dtype).at[bins].add(x)[0] for size in (2, 999)),
        ]

    ones = np.ones(4096, jnp.bfloat16)
    assert_close(shoal.from_jax(function, ones)(ones), [np.array(4096, jnp.bfloat16)] * 8, 0)


def test_doubles():
    with jax.enable_x64():
        check(lambda x: (jnp.exp(x).sum(), x.argsort()), np.linspace(3, 0, 9), tolerance=1e-14)
