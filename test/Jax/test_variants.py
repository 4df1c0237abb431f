"""When `shoal.from_jax` traces a function again."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shoal
from jax import lax
from numpy.testing import assert_array_equal

from .programs import ALL, ROWS, on

X = np.arange(8, dtype=np.float32)


def test_a_new_shape_shares_the_state():
    shapes = []

    @on(2, (ALL, ROWS), ALL)
    def add(total, x):
        shapes.append(x.shape)
        return total + lax.psum(x.sum(), "i")

    step = shoal.from_jax(add, 0.0, X, donate_argnums=0)
    first = step(0.0, X)
    total = step(step(first, X[:4]), X)
    assert (float(total), shapes, first.storage.is_donated) == (62, [(4,), (2,)], True)
    with pytest.raises(ValueError, match=r"argument 'x': expected the shape \(8,\).*divisible"):
        step(total, X[:3])
    assert float(step(total, X.astype(np.float16))) == 90


def test_a_variant_keeps_the_mesh_and_the_shardings_of_the_example():
    mesh = jax.make_mesh((2,), ("i",))
    with jax.set_mesh(mesh):
        total = jax.shard_map(lambda x: lax.psum(x, "i"), out_specs=ALL)
        compiled = shoal.from_jax(total, jax.device_put(X, ROWS))
    assert_array_equal(compiled(X[:4]), X[:2] + X[2:4])


def test_pmap_donates():
    step = shoal.from_jax(jax.pmap(lambda x: x + 1, donate_argnums=0), X.reshape(2, 4))
    assert step.program.arguments[0].is_state


def test_a_change_is_seen_through_jaxs_caches():
    rate, table = 1.0, np.ones(8, np.float32)

    def body(i, x):
        return x * rate + table

    compiled = shoal.from_jax(jax.jit(lambda x: lax.fori_loop(0, 2, body, x)), X)
    assert_array_equal(compiled(X), X + 2)
    rate = 2.0
    assert_array_equal(compiled(X), 4 * X + 3)
    table[:] = 0
    assert_array_equal(compiled(X), 4 * X)


def test_a_change_within_a_static_argument_is_seen():
    class Config:
        rate = 1.0

    config = Config()
    compiled = shoal.from_jax(jax.jit(lambda x, c: x * c.rate, static_argnums=1), X, config)
    config.rate = 2.0
    assert_array_equal(compiled(X, config), 2 * X)


def test_the_precision_in_force_counts():
    compiled = shoal.from_jax(jnp.dot, X, X)
    first = compiled.program
    with jax.default_matmul_precision("highest"):
        assert float(compiled(X, X)) == X @ X
    assert compiled.program is not first


def test_a_write_to_a_reference_is_refused():
    total = jax.new_ref(jnp.zeros(8))

    def add(x):
        total[...] += x

    with pytest.raises(TypeError, match=r"jax\.Ref"):
        shoal.from_jax(add, X)


@pytest.mark.parametrize(
    ("dtype", "large"), [(np.int32, 2**40), (np.uint32, np.uint64(2**63)), (np.float32, 1e39)]
)
def test_a_64_bit_array_is_narrowed_only_if_it_fits(dtype, large):
    double = shoal.from_jax(lambda x: x * 2, np.ones(2, dtype))
    assert_array_equal(double(np.full(2, type(large)(3))), np.full(2, 6, dtype), strict=True)
    with pytest.raises(ValueError, match="argument 'x'"):
        double(np.full(2, large))
